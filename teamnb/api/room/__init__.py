"""A team: its members, tasks and messages."""

from functools import cached_property

from teamnb.api.room.control import Control
from teamnb.api.room.goal import Goal
from teamnb.api.room.mapping import Mapping
from teamnb.api.room.people import People
from teamnb.api.room.sharing import Sharing
from teamnb.api.room.talk import Talk
from teamnb.api.room.views import Views
from teamnb.api.room.work import Work
from teamnb.api.showing import never_failing
from teamnb.domain.extras import require_extra
from teamnb.domain.states import PRESENT
from teamnb.operations import members, rooms
lazy from teamnb import commands
lazy from teamnb.api.aio import AsyncRoom
lazy from teamnb.frames.plots import Plots


class Room(Work, Mapping, Talk, Control, Goal, People, Views, Sharing):
    """A team: members, a goal, messages, tasks and one timeline. Get one with `teamnb.room(name)`."""

    @property
    def state(self) -> str:
        """`forming` while its goal is only proposed, `active`, `blocked`, `completed` once closed, or `archived`."""
        return self._call(rooms.room_status).state

    @property
    def summary(self) -> str | None:
        """What it was closed with."""
        return self._call(rooms.room_status).summary

    def command(self, line: str) -> str:
        """Run a slash command, such as `"/team-status"`, and return its answer. `"/team-help"` lists them."""
        return commands.run(line, self)

    @property
    def plot(self) -> "Plots":
        """Charts with matplotlib: `room.plot.timeline()`, `.cost()` and `.failures()`."""
        require_extra("lab", "room.plot", "matplotlib")
        return Plots(self.frames, self.name)

    @cached_property
    def aio(self) -> AsyncRoom:
        """The same methods, awaitable: `await room.aio.wait()`."""
        return AsyncRoom(self)

    @never_failing
    def __repr__(self) -> str:
        if (me := self.me).state not in PRESENT:
            return f"<Room {me.room!r}: {me.name} is {me.state}>"
        row, team = self._call(rooms.room_status), self._call(members.member_rows)
        agents = ", ".join(each.name for each in team if each.agent) or "no agents yet"
        return f"<Room {row.name!r}, {'paused' if row.paused else row.state}: {agents}>"
