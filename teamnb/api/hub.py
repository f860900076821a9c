"""A home folder and the controller that runs it."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, Unpack

from teamnb.api.agent import Agent
from teamnb.api.arguments import budget_of, text_of
from teamnb.api.defining import Options, define
from teamnb.api.engine import Engine
from teamnb.api.invitation import Invitation
from teamnb.api.replaying import open_replay, room_at
from teamnb.api.room import Room
from teamnb.api.seat import Seat
from teamnb.api.showing import shown_if_dropped
from teamnb.domain import letters, names
from teamnb.domain.budget import Budget
from teamnb.domain.errors import InvalidError
from teamnb.domain.extras import require_extra
from teamnb.domain.records import Actor, Holder
from teamnb.domain.settings import Settings, load_settings
from teamnb.operations import agents, invitations, rooms
from teamnb.operations.channel import Channel, LocalChannel
from teamnb.store.database import Store
lazy from teamnb import board
lazy from teamnb.board import Board
lazy from teamnb.cluster.executor import OnCluster
lazy from teamnb.frames import HubFrames
lazy from teamnb.network import client, memberships
lazy from teamnb.network.dialing import Credentials
lazy from teamnb.network.server import Server

if TYPE_CHECKING:
    from distributed import Client

Home = str | os.PathLike[str] | None


def resolve_home(home: Home) -> Path:
    if not isinstance(home, str | os.PathLike | None):
        raise InvalidError(f"home= takes the path of a folder, not {type(home).__name__}.")
    return Path(os.path.expanduser(home or os.environ.get("TEAMNB_HOME") or ".teamnb")).resolve()


class Hub:
    """One home folder, with its rooms and agents. Opening it, or a room in it, spends nothing.

    Args:
        home: The folder. Unset, it is `TEAMNB_HOME`, or else `./.teamnb`.
        cluster: A Dask `distributed.Client`. Runs then execute on its workers, with the workers' own keys.
        **settings: Any of `teamnb.Settings`, such as `max_attempts=3`.
    """

    def __init__(self, home: Home = None, *, cluster: "Client | None" = None, **settings: Any) -> None:
        checked = load_settings(settings, os.environ)
        self._channel = LocalChannel(Store(resolve_home(home), checked, Holder(os.urandom(6).hex())), Actor())
        self._engine, self._call = self._engine_on(self._channel), self._channel.call
        self._server: Server | None = None
        self._joined: dict[Path, Engine] = {}
        if cluster is not None:
            self._use(cluster)

    def _use(self, cluster: "Client") -> None:
        try:
            require_extra("dask", "cluster=", "distributed", "websockets", "cryptography")
            self._engine.controller.executor = OnCluster(self._engine, cluster)
        except BaseException:
            self.close()
            raise

    def _engine_on(self, channel: Channel) -> Engine:
        return Engine(channel, lambda engine, channel: room_at(Seat(engine, channel)), self)

    @property
    def home(self) -> Path:
        """The folder that holds its database and workspaces."""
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
        auto_execute: bool | None = None,
        replay: str | os.PathLike[str] | None = None,
        pace: bool | float = False,
    ) -> Room:
        """Open a room, or create it. What is not given stays as it was stored.

        Args:
            name: Its name in this hub.
            goal: What it is for. It is shared at once, and every run is told.
            budget: The most it may spend over its whole life.
            reuse: With False, every task runs afresh, even if the same one is stored.
            unaddressed: Who answers a message that names nobody: `"all"` agents, or the `"leader"`.
            auto_execute: With False, publishing with an assignee only records it, and makes no task.
            replay: A `.teamnb` file whose recorded answers stand in for the models, with no key and no cost. Tools
                really run. The room is `"<name> (replay)"`, apart from the live one.
            pace: For a replay: True streams each answer as slowly as it was recorded, and 4 four times as fast.
        """
        goal = None if goal is None else text_of(goal, "The goal")
        if replay is not None:
            name = open_replay(self._engine, name, replay, pace, afresh=not reuse)
        return self._room_of(
            self._call(rooms.room_open, name, goal, budget_of(budget), unaddressed, auto_execute), reuse
        )

    def _room_of(self, owner: Actor, reuse: bool = True) -> Room:
        return room_at(Seat(self._engine, self._engine.channel.acting_as(owner), reuse))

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
            return self._agent(self._call(agents.agent_read, name).name)
        spec, code, connection = define(
            engine,
            f"0/{names.fold(name)}",
            instructions or "",
            model,
            base_url,
            api_key,
            tools,
            run,
            permission,
            options,
            lasting=name,
        )
        with engine.outfit.using(connection):
            id = self._call(agents.agent_define, name, spec)
        engine.bind(id, code, spec, None)
        return self._agent(name)

    def _agent(self, name: str) -> Agent:
        return Agent(self._engine.channel, name, lambda name: self._room_of(self._call(rooms.chat_open, name)))

    def agents(self) -> list[Agent]:
        """The lasting agents, oldest first."""
        return [self._agent(row.name) for row in self._call(agents.agent_rows)]

    @property
    def frames(self) -> HubFrames:
        """The frames of every room together, with a `room` column."""
        return HubFrames(self._engine.channel)

    @shown_if_dropped
    def board(self) -> Board:
        """Every room and agent, with unread counts. Open a room from it, or start one."""
        return board.of_hub(self)

    def serve(self, host: str = "127.0.0.1", port: int = 0) -> "Server":
        """Let invited members connect, over mutual TLS, while this hub is open. It returns at once.

        Args:
            host: The address to listen on. `"0.0.0.0"` is every interface.
            port: With 0, the port that it had last time, or else a free one.
        """
        if self._server and not self._server.closed:
            if self._server.listens_on(host, port):
                return self._server
            self._server.close()
        self._server = Server(self._channel, host, port)
        self._engine.dependants.append(self._server.close)
        # Leases and deadlines need looking after even while no room of this process's own is running.
        self._engine.controller.keeper.activate_all([])
        return self._server

    def join(self, letter: str | Invitation, *, name: str, address: str | None = None) -> Room:
        """Ask to join a room. You are `pending`, and can do nothing, until its owner admits you.

        The membership is remembered in this home folder, so the same call later gives the same room.

        Args:
            letter: A letter from `room.invite()`, or a token from a kernel that shares this home folder.
            name: What you are called in the room.
            address: `"host:port"` to connect to, if not the one in the letter, as through a tunnel.
        """
        read = letters.read(letter.letter if isinstance(letter, Invitation) else text_of(letter, "The letter"))
        name = names.clean(name, "member")
        if read.host is None:
            return self._room_of(self._call(invitations.invitation_accept, read.secret, name))
        return self._room_elsewhere(memberships.enrol(self.home, read, name, address))

    def _room_elsewhere(self, credentials: Credentials) -> Room:
        assert credentials.identity
        engine = self._joined.get(credentials.identity)
        if engine is None or not client.is_usable(engine.store, credentials):
            if engine:
                engine.close()
            engine = self._joined[credentials.identity] = self._engine_on(client.connect(credentials, self.settings))
            self._engine.dependants.append(engine.close)
            engine.controller.keeper.passive = self._engine.controller.keeper.passive
        return Room(Seat(engine, engine.channel))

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


def default_hub(home: Home = None) -> Hub:
    """The hub that `teamnb.room` uses: the one at `TEAMNB_HOME`, or else at `./.teamnb`."""
    home = resolve_home(home)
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
    auto_execute: bool | None = None,
    replay: str | os.PathLike[str] | None = None,
    pace: bool | float = False,
) -> Room:
    options: dict[str, Any] = {"unaddressed": unaddressed, "auto_execute": auto_execute, "replay": replay, "pace": pace}
    return default_hub().room(name, goal=goal, budget=budget, reuse=reuse, **options)


def join(letter: str | Invitation, *, name: str, address: str | None = None) -> Room:
    return default_hub().join(letter, name=name, address=address)


room.__doc__, join.__doc__ = Hub.room.__doc__, Hub.join.__doc__
