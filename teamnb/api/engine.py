"""The parts of an open hub, wired together."""

import atexit
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from teamnb.agents.code import Code
from teamnb.agents.live import LiveContexts
from teamnb.agents.outfit import Outfit
from teamnb.agents.scene import Stage
from teamnb.api.executions import Executions
from teamnb.domain import secrets
from teamnb.domain.records import AgentSpec
from teamnb.operations import rooms
from teamnb.operations.channel import Channel
from teamnb.runtime.controller import Controller

_open: list[Engine] = []


@dataclass
class HandedOut:
    """The work given since the last wait returned: what `room.wait()` answers for, besides all that is open."""

    ids: set[int] = field(default_factory=set)
    since: int = 0
    waited: bool = True


class Engine:
    controller_type = Controller

    def __init__(self, channel: Channel, room_for: Callable[[Engine, Channel], Any], hub: Any) -> None:
        secrets.remember_environment(os.environ)
        self.channel, self.store, self.hub = channel, channel.store, hub
        self.outfit = Outfit(self.store.holder)
        contexts = LiveContexts(self.store.settings)
        self.stage = Stage(channel, self.outfit, contexts, lambda channel: room_for(self, channel), {})
        # What else must be closed with it, such as a server.
        self.dependants: list[Callable[[], None]] = []
        self.controller = self.controller_type(self.stage)
        self.stage.report = self.controller.fail
        self.executions = Executions()
        self.handed_out: dict[int, HandedOut] = {}
        # The rooms that have a board on screen.
        self.watched: set[int] = set()
        _open.append(self)
        atexit.register(self.close)

    def bind(self, agent: int, code: Code, spec: AgentSpec, room: int | None) -> None:
        self.outfit.bind(agent, code, spec.code)
        self.controller.keeper.specs[agent] = spec
        self.controller.keeper.changed(room)
        # Re-running `hub = Hub()` leaves the earlier hub open, and it must not go on with the earlier closures.
        for other in _open:
            if (
                other is not self
                and other.store.path == self.store.path
                and not other.store.deleted
                and other.outfit.unbind(agent)
            ):
                other.controller.keeper.changed()

    def run_every_room(self) -> None:
        """Run the work of all the open rooms that there are now, and raise any fault from the background."""
        self.controller.keeper.activate_all(self.channel.call(rooms.open_room_ids))
        self.controller.raise_crash()

    def close(self) -> None:
        if self not in _open:
            return
        _open.remove(self)
        atexit.unregister(self.close)
        for close in self.dependants:
            close()
        self.executions.close()
        self.controller.close()
        self.store.close()
