"""A team: its members, tasks and messages."""

from functools import cached_property
from typing import TYPE_CHECKING

from teamnb.api.room.control import Control
from teamnb.api.room.talk import Talk
from teamnb.api.room.views import Views
from teamnb.api.room.work import Work
from teamnb.operations import members, rooms

if TYPE_CHECKING:
    from teamnb.api.aio import AsyncRoom


class Room(Work, Talk, Control, Views):
    """A team: members, a goal, messages, tasks and one timeline. Get one with `teamnb.room(name)`."""

    @property
    def goal(self) -> str | None:
        return self._call(rooms.room_status).goal

    @property
    def state(self) -> str:
        """`active`, or `completed` once it is closed."""
        return self._call(rooms.room_status).state

    @property
    def summary(self) -> str | None:
        """What it was closed with."""
        return self._call(rooms.room_status).summary

    @cached_property
    def aio(self) -> "AsyncRoom":
        """The same methods, awaitable: `await room.aio.wait()`."""
        from teamnb.api.aio import AsyncRoom

        return AsyncRoom(self)

    def __repr__(self) -> str:
        row, team = self._call(rooms.room_status), self._call(members.member_rows)
        agents = ", ".join(each.name for each in team if each.agent) or "no agents yet"
        return f"<Room {row.name!r}, {'paused' if row.paused else row.state}: {agents}>"
