"""A home folder and the controller that runs it."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, Unpack

from teamnb.api.agent import Agent
from teamnb.api.arguments import budget_of, text_of
from teamnb.api.defining import Options, define
from teamnb.api.engine import Engine
from teamnb.api.room import Room
from teamnb.api.seat import Seat
from teamnb.domain import names
from teamnb.domain.budget import Budget
from teamnb.domain.errors import InvalidError
from teamnb.domain.records import Actor
from teamnb.domain.settings import Settings, load_settings
from teamnb.operations import members, rooms

if TYPE_CHECKING:
    from teamnb.board import Board
    from teamnb.frames import HubFrames

Home = str | os.PathLike[str] | None


def _resolve(home: Home) -> Path:
    if not isinstance(home, str | os.PathLike | None):
        raise InvalidError(f"home= takes the path of a folder, not {type(home).__name__}.")
    return Path(home or os.environ.get("TEAMNB_HOME") or ".teamnb").expanduser().resolve()


class Hub:
    """One home folder, with its rooms and agents. Opening it, or a room in it, spends nothing.

    Args:
        home: The folder. Unset, it is `TEAMNB_HOME`, or else `./.teamnb`.
        **settings: Any of `teamnb.Settings`, such as `max_attempts=3`.
    """

    def __init__(self, home: Home = None, **settings: Any) -> None:
        checked = load_settings(settings, os.environ)
        self._engine = Engine(_resolve(home), checked, lambda engine, channel: Room(Seat(engine, channel)), self)
        self._call = self._engine.channel.call

    @property
    def home(self) -> Path:
        return self._engine.store.home

    @property
    def settings(self) -> Settings:
        """They can be changed while the hub runs: `hub.settings.max_steps = 100`."""
        return self._engine.store.settings

    def room(
        self,
        name: str,
        *,
        goal: str | None = None,
        budget: Budget | None = None,
        reuse: bool = True,
        unaddressed: str | None = None,
    ) -> Room:
        """Open a room, or create it. What is not given stays as it was stored.

        Args:
            name: Its name in this hub.
            goal: What it is for. Every run is told.
            budget: The most it may spend over its whole life.
            reuse: With False, every task runs afresh, even if the same one is stored.
            unaddressed: Who answers a message that names nobody: `"all"` agents, or the `"leader"`.
        """
        goal = None if goal is None else text_of(goal, "The goal")
        return self._room_of(self._call(rooms.room_open, name, goal, budget_of(budget), unaddressed), reuse)

    def _room_of(self, owner: Actor, reuse: bool = True) -> Room:
        return Room(Seat(self._engine, self._engine.channel.acting_as(owner), reuse))

    def rooms(self) -> list[Room]:
        """Every room, oldest first."""
        return [self._room_of(owner) for owner in self._call(rooms.room_owners)]

    def agent(
        self,
        name: str,
        instructions: str | None = None,
        *,
        model: Any = None,
        base_url: str | None = None,
        api_key: str | None = None,
        tools: Iterable[Any] = (),
        run: Callable[..., Any] | None = None,
        permission: str = "workspace",
        **options: Unpack[Options],
    ) -> Agent:
        """Define or update an agent for several rooms, with the arguments of `room.add`. A name alone finds one."""
        name, engine = names.clean(name, "agent"), self._engine
        if (
            instructions is None
            and not (model or base_url or api_key or tools or run or options)
            and permission == "workspace"
        ):
            return self._agent(self._call(members.agent_read, name).name)
        spec, code, connection = define(
            self.settings,
            f"0/{names.fold(name)}",
            instructions or "",
            model,
            base_url,
            api_key,
            tools,
            run,
            permission,
            options,
        )
        with engine.outfit.using(connection):
            id = self._call(members.agent_define, name, spec)
        engine.bind(id, code, spec.code, None)
        return self._agent(name)

    def _agent(self, name: str) -> Agent:
        return Agent(self._engine.channel, name, lambda name: self._room_of(self._call(rooms.chat_open, name)))

    def agents(self) -> list[Agent]:
        """The lasting agents, oldest first."""
        return [self._agent(row.name) for row in self._call(members.agent_rows)]

    @property
    def frames(self) -> "HubFrames":
        """The frames of every room together, with a `room` column."""
        from teamnb.frames import HubFrames

        return HubFrames(self._engine.channel)

    def board(self) -> "Board":
        """Every room and agent, with unread counts. Open a room from it, or start one."""
        from teamnb import board

        return board.of_hub(self)

    def close(self) -> None:
        """Stop the controller. Runs in flight go back to their inboxes, and cost no attempt."""
        self._engine.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Hub at {self.home}{', closed' * self._engine.store.closed}>"


_defaults: dict[Path, Hub] = {}


def default_hub() -> Hub:
    """The hub that `teamnb.room` uses: the one at `TEAMNB_HOME`, or else at `./.teamnb`."""
    home = _resolve(None)
    hub = _defaults.get(home)
    if hub is None or hub._engine.store.closed or hub._engine.store.deleted:
        if hub:
            hub.close()
        hub = _defaults[home] = Hub(home)
    return hub


def room(
    name: str,
    *,
    goal: str | None = None,
    budget: Budget | None = None,
    reuse: bool = True,
    unaddressed: str | None = None,
) -> Room:
    return default_hub().room(name, goal=goal, budget=budget, reuse=reuse, unaddressed=unaddressed)


room.__doc__ = Hub.room.__doc__
