"""The waits in this process, so that a commit wakes only those that it concerns."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from teamnb.store.transaction import Tx

_ENDS = tuple(f"_{state}" for state in ("completed", "needs_help", "failed", "cancelled"))


class Waits:
    def __init__(self) -> None:
        self.count = 0
        self._by_task: dict[int, list[Callable[[int], None]]] = {}
        self._lock = threading.Lock()

    @contextmanager
    def following(self, ids: list[int], on_end: Callable[[int], None]) -> Iterator[None]:
        """Call `on_end` with each of these tasks that this process ends, on whichever thread does it."""
        with self._lock:
            self.count += 1
            for id in ids:
                self._by_task.setdefault(id, []).append(on_end)
        try:
            yield
        finally:
            with self._lock:
                self.count -= 1
                for id in ids:
                    self._by_task[id].remove(on_end)
                    if not self._by_task[id]:
                        del self._by_task[id]

    def note(self, tx: Tx) -> None:
        if self._by_task:
            for event in tx.events:
                if event.task and event.kind.endswith(_ENDS):
                    for on_end in tuple(self._by_task.get(event.task, ())):
                        on_end(event.task)
