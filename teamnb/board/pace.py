"""Keeping a view's reading to a small share of the time, however large or busy the room."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any


class Pace:
    """Rests after each piece of work, for a multiple of what that work cost."""

    def __init__(self, rest: Callable[[float], float]) -> None:
        self._rest = rest
        self._due = 0.0

    @property
    def rested(self) -> bool:
        return time.monotonic() >= self._due

    @contextmanager
    def working(self) -> Iterator[None]:
        began = time.thread_time()
        yield
        self._due = time.monotonic() + self._rest(time.thread_time() - began)


def prompt_pace() -> Pace:
    """For work whose size has a bound, and that a reader is watching for."""
    return Pace(lambda cost: min(60 * cost, 1))


class Section:
    """A part of the picture that is read whole, and sent when it differs from what was sent last.

    Args:
        read: Gives its value, as JSON data.
        drifts: It can change with no event in the ledger, so it is also read now and then.
    """

    def __init__(self, read: Callable[[], Any], drifts: bool = False) -> None:
        self._read, self._drifts = read, drifts
        self._pace = Pace(lambda cost: min(200 * cost, 0.8 + 20 * cost))
        self._drift = Pace(lambda cost: max(2, 1000 * cost))
        self._event = -1
        self.value: Any = None

    def load(self, event: int) -> bool:
        """Read it now. True if it changed."""
        with self._pace.working(), self._drift.working():
            before, self.value, self._event = self.value, self._read(), event
            return bool(before != self.value)

    def outdate(self) -> None:
        self._event = -1

    def follow(self, event: int) -> bool:
        """Read it if the ledger has moved on and it has rested. True if it changed."""
        due = self._pace.rested if event != self._event else self._drifts and self._drift.rested
        return due and self.load(event)
