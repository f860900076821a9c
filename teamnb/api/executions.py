"""Telling one cell execution from the next, and saying when results were reused."""

from datetime import datetime

from teamnb.api.notices import ipython, say
from teamnb.operations.assigning import Execution


class Executions:
    """In IPython each cell is an execution. Anywhere else, the hub's whole life is one."""

    def __init__(self) -> None:
        self._current: dict[bool, Execution] = {}
        self._reused: list[float] = []
        self._shell = ipython()
        if self._shell:
            self._shell.events.register("pre_run_cell", self._begin_cell)
            self._shell.events.register("post_run_cell", self.announce_reuse)

    def current(self, reuse: bool) -> Execution:
        if reuse not in self._current:
            # Rooms with and without reuse must not hand out each other's tasks.
            other = self._current.get(not reuse)
            self._current[reuse] = Execution(reuse, other.taken, other.reached) if other else Execution(reuse)
        return self._current[reuse]

    def _begin_cell(self, *_: object) -> None:
        self._current = {}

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
