"""Telling one cell execution from the next, and saying when results were reused."""

import threading
from datetime import datetime

from teamnb.api.notices import ipython, say
from teamnb.operations.assigning import Reached


class Execution:
    """What one cell execution, script run or member's run has been handed."""

    def __init__(self) -> None:
        self.taken: set[int] = set()
        self.reached: dict[bytes, Reached] = {}
        # Identical calls from two threads must each see what the other was handed.
        self.turn = threading.Lock()


class Executions:
    """In IPython each cell is an execution. Anywhere else, the hub's whole life is one."""

    def __init__(self) -> None:
        self.current = Execution()
        self._reused: list[float] = []
        self._shell = ipython()
        if self._shell:
            self._shell.events.register("pre_run_cell", self._begin_cell)
            self._shell.events.register("post_run_cell", self.announce_reuse)

    def _begin_cell(self, *_: object) -> None:
        self.current = Execution()

    def note_reuse(self, finished: float) -> None:
        self._reused.append(finished)

    def announce_reuse(self, *_: object) -> None:
        times, self._reused = self._reused, []
        if times:
            first, last = (datetime.fromtimestamp(each).strftime("%Y-%m-%d %H:%M") for each in (min(times), max(times)))
            count, them = ("1 stored result", "it") if len(times) == 1 else (f"{len(times):,} stored results", "them")
            when = first if first == last else f"{first} to {last}"
            say(f"teamnb reused {count} from {when}; task.rerun(), or a room with reuse=False, runs {them} afresh.")

    def close(self) -> None:
        self.announce_reuse()
        if self._shell:
            self._shell.events.unregister("pre_run_cell", self._begin_cell)
            self._shell.events.unregister("post_run_cell", self.announce_reuse)
