"""The parts of an open hub, wired together."""

import atexit
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from teamnb.agents.code import Code
from teamnb.agents.live import LiveContexts
from teamnb.agents.outfit import Outfit
from teamnb.agents.scene import Stage
from teamnb.api.executions import Executions
from teamnb.domain import secrets
from teamnb.domain.records import Actor, Holder
from teamnb.domain.settings import Settings
from teamnb.operations.channel import Channel
from teamnb.runtime.controller import Controller
from teamnb.store.database import Store

_open: list["Engine"] = []


@dataclass
class HandedOut:
    """The work given since the last wait returned: what `room.wait()` answers for, besides all that is open."""

    ids: set[int] = field(default_factory=set)
    since: int = 0
    waited: bool = True


class Engine:
    def __init__(self, home: Path, settings: Settings, room_for: Callable[["Engine", Channel], Any], hub: Any) -> None:
        self.hub = hub
        secrets.remember_environment(os.environ)
        self.store = Store(home, settings, Holder(os.urandom(6).hex()))
        self.channel = Channel(self.store, Actor())
        self.outfit = Outfit(self.store.holder)
        self.stage = Stage(
            self.channel, self.outfit, LiveContexts(settings), lambda channel: room_for(self, channel), {}
        )
        self.controller = Controller(self.stage)
        self.executions = Executions()
        self.handed_out: dict[int, HandedOut] = {}
        # The rooms that have a board on screen.
        self.watched: set[int] = set()
        _open.append(self)
        atexit.register(self.close)

    def bind(self, agent: int, code: Code, fingerprint: str | None, room: int | None) -> None:
        self.outfit.bind(agent, code, fingerprint)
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

    def close(self) -> None:
        if self not in _open:
            return
        _open.remove(self)
        atexit.unregister(self.close)
        self.executions.close()
        self.controller.close()
        self.store.close()
