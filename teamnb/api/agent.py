"""Handles on lasting agents, and on members of a room."""

from collections.abc import Callable
from pathlib import Path

from teamnb.api.seat import Seat
from teamnb.api.showing import never_failing
from teamnb.domain import names
from teamnb.domain.errors import SetupError
from teamnb.domain.records import AgentSpec
from teamnb.operations import agents, members, replaying, teams
from teamnb.operations.channel import Channel
lazy from teamnb.agents import workspace
lazy from teamnb.api.room import Room


def _described(spec: AgentSpec | None) -> str:
    if spec is None:
        return "a person"
    return f"{spec.model.name if spec.model else 'a function'}, permission {spec.permission}"


class Agent:
    """An agent that lasts, and can be in several rooms, with a separate context in each."""

    def __init__(self, channel: Channel, name: str, open_chat: Callable[[str], Room]) -> None:
        self._channel, self.name, self._open_chat = channel, name, open_chat

    def _spec(self) -> AgentSpec:
        return self._channel.call(agents.agent_read, self.name).spec

    @property
    def instructions(self) -> str:
        """What it is told in every call."""
        return self._spec().instructions

    @property
    def model(self) -> str | None:
        """Its model's name, or None for a function."""
        model = self._spec().model
        return model.name if model else None

    @property
    def permission(self) -> str:
        """What it may do unasked: `read`, `workspace` or `full`."""
        return self._spec().permission

    @property
    def reasoning(self) -> str | None:
        """The reasoning effort that it asks its model for, if any."""
        return self._spec().reasoning

    @property
    def workspace(self) -> Path:
        """Its folder, created if need be."""
        row = self._channel.call(agents.agent_read, self.name)
        return workspace.folder_for(self._channel.store.home, row.id, row.spec)

    def chat(self) -> Room:
        """Its one-to-one room."""
        self._require_model()
        return self._open_chat(self.name)

    def _require_model(self, room: Channel | None = None) -> None:
        """Raise what `hub.agent` kept back, unless the room is a replay, which needs no model."""
        lack = self._channel.store.holder.lacking.get(names.fold(self.name))
        if lack and not (room and room.call(replaying.replay_digest)):
            raise SetupError(f"{lack} Then define {self.name!r} again with hub.agent(...).")

    @never_failing
    def __repr__(self) -> str:
        return f"<Agent {self.name}: {_described(self._spec())}>"


class Member:
    """An agent or a person in a room. It can be passed wherever a member's name can."""

    def __init__(self, seat: Seat, id: int) -> None:
        self._seat, self.id = seat, id

    @property
    def name(self) -> str:
        """What it is called in `to=` and after `@`."""
        return self._seat.channel.call(members.member_read, self.id).name

    @property
    def role(self) -> str:
        """A built-in role, such as `contributor`, or a custom one."""
        return self._seat.channel.call(members.member_read, self.id).role

    @property
    def state(self) -> str:
        """`idle`, `working`, `waiting`, `left`, or `offline` if no process holds its code. A person is `active`."""
        return self._seat.channel.call(teams.member_presence, self.id)

    @property
    def workspace(self) -> Path:
        """Its folder, created if need be."""
        channel = self._seat.channel
        return workspace.folder_of(channel.store.home, channel.call(members.member_read, self.id))

    @never_failing
    def __repr__(self) -> str:
        row = self._seat.channel.call(members.member_read, self.id)
        return f"<Member {row.name}: {row.role}, {_described(row.spec)}>"


type Named = str | Agent | Member
