"""Waiting on a room, holding it back, and ending it."""

from collections.abc import Iterable
from typing import Any

from teamnb.api.agent import Named
from teamnb.api.arguments import budget_of, name_of, several, text_of
from teamnb.api.message import Message
from teamnb.api.outcome import Outcome
from teamnb.api.request import Request
from teamnb.api.room.base import RoomBase
from teamnb.api.task import Task
from teamnb.api.waiting import Waiter
from teamnb.domain.budget import Budget
from teamnb.domain.errors import InvalidError
from teamnb.operations import budgets, pauses, rooms

Awaited = Task | Message | Request


class Control(RoomBase):
    @property
    def paused(self) -> bool:
        """Whether it is held back: by `pause()`, `stop()`, an interrupt, its budget or a provider."""
        return self._call(rooms.room_status).paused is not None

    @property
    def budget(self) -> Budget:
        """The most it may spend over its whole life. Setting a higher one lets a room that has spent it go on."""
        row = self._call(rooms.room_status)
        return Budget(row.budget_usd, row.budget_tokens, row.budget_runs)

    @budget.setter
    def budget(self, budget: Budget | None) -> None:
        self._call(budgets.budget_set, **vars(budget_of(budget) or Budget()))

    def wait(self, *tasks: Awaited | Iterable[Awaited], timeout: float | None = None) -> Outcome:
        """Wait for some tasks, or for all the room's work. It returns as soon as nothing more can happen without you.

        Interrupting it pauses the room, and the next wait goes on. A timeout leaves the work running.
        """
        return self._waiter(tasks, timeout).block()

    def _waiter(self, awaited: tuple[Any, ...], timeout: float | None) -> Waiter:
        ids = []
        for each in (item for group in awaited for item in ([group] if hasattr(group, "_awaited") else several(group))):
            if not hasattr(each, "_awaited") or not self._seat.shares_room_with(each._seat):
                raise InvalidError(
                    f"wait() takes this room's tasks, and {each!r} is not one. For seconds, use timeout=."
                )
            ids += each._awaited
        return Waiter(self._seat, ids if awaited else None, timeout)

    def pause(self) -> None:
        """Let calls in flight finish, and start no more until `resume()`."""
        self._call(pauses.room_pause)

    def resume(self) -> None:
        """Go on after a pause, a stop or a restart."""
        self._seat.engine.controller.keeper.activate(self._seat.id, thorough=True)
        self._call(pauses.room_resume)

    def stop(self) -> None:
        """Cancel the runs in flight, and their tasks. Nothing more starts until `resume()` or new work."""
        self._call(rooms.room_stop)

    def compact(self, member: Named | None = None, *, timeout: float | None = None) -> Outcome:
        """Summarise the older part of one member's context, or of everyone's, and wait for that."""
        return self._compaction(member, timeout).block()

    def _compaction(self, member: Named | None, timeout: float | None) -> Waiter:
        ids = self._call(rooms.room_compact, None if member is None else name_of(member, "member"))
        self._seat.gave(ids)
        return Waiter(self._seat, ids, timeout)

    def clear(self) -> None:
        """Cancel the runs, and erase the messages, tasks and contexts. Members and usage records stay."""
        self._call(rooms.room_clear)

    def close(self, summary: str = "", *, cancel: Task | str | Iterable[Task | str] = ()) -> None:
        """Close the room for good, cancelling any open work. It stays readable.

        An agent must name each open task in `cancel`, as a task or by its key. A person need not.
        """
        named = [str(each.id if isinstance(each, Task) else each) for each in several(cancel)]
        self._call(rooms.room_close, text_of(summary, "The summary"), named)
