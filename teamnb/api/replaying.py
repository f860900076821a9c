"""A room whose models answer from a recording."""

import functools
import math
import os
from numbers import Real
from typing import Any
from weakref import WeakKeyDictionary

from teamnb.api.agent import Agent, Member
from teamnb.api.engine import Engine
from teamnb.api.room import Room
from teamnb.api.seat import Seat
from teamnb.domain import names, replays
from teamnb.domain.errors import InvalidError
from teamnb.operations import members, replaying
lazy from teamnb.agents.replay.playing import Player
lazy from teamnb.exports.recordings import recording_in

# With this in place of an address no key is looked for and no model fetched. The store never lets it be called.
_NOWHERE = "http://replay.invalid"
_players: WeakKeyDictionary[Engine, dict[str, Player]] = WeakKeyDictionary()


def open_replay(engine: Engine, name: str, file: str | os.PathLike[str], pace: object, afresh: bool) -> str:
    """Hold a recording in this process, and return the name of the room that replays it."""
    if not isinstance(pace, Real) or not 0 <= float(pace) < math.inf:
        raise InvalidError(f"pace={pace!r}: give True for the recorded pace, or a multiple of it such as 4.")
    recording = recording_in(file)
    player = _players.setdefault(engine, {}).setdefault(recording.digest, Player(recording))
    player.pace = float(pace)
    for model in recording.traits:
        _hold(engine, player, model)
    return engine.channel.call(replaying.replay_open, name, recording.digest, afresh)


def _hold(engine: Engine, player: Player, model: str) -> None:
    if replays.model(model, player.recording.digest) not in engine.store.holder.models:
        with engine.outfit.using(player.connection(model)):
            engine.controller.keeper.changed()


def room_at(seat: Seat) -> Room:
    """A room, as a replay if it is one whose recording this process holds."""
    is_held = seat.engine in _players and seat.channel.call(replaying.replay_digest) in _players[seat.engine]
    return _Replaying(seat) if is_held else Room(seat)


class _Replaying(Room):
    __doc__ = Room.__doc__

    @property
    def _player(self) -> Player:
        return _players[self._seat.engine][self._call(replaying.replay_digest) or ""]

    def _stand_in(self, model: Any) -> dict[str, Any]:
        """The arguments for a model of this name that needs no key, file or server."""
        if not isinstance(model, str) and not hasattr(model, "model_name"):
            raise InvalidError(f"model= takes a name or a pydantic-ai model, not {type(model).__name__}.")
        name = model.strip() if isinstance(model, str) else f"{model.system}:{model.model_name}"
        _hold(self._seat.engine, self._player, name)
        return {"model": name, "base_url": _NOWHERE, "api_key": None, "price": (0, 0)}

    @functools.wraps(Room.add)
    def add(self, name: Any, *args: Any, **options: Any) -> Member:
        if isinstance(name, Agent):
            member = super().add(name, *args, **options)
            spec = self._call(members.member_read, member.id).spec
            if spec and spec.model:
                _hold(self._seat.engine, self._player, spec.model.name)
            return member
        if options.get("run") is None:
            # The recording's own default may have come from its machine's settings.
            default = self._player.recording.models.get(
                names.clean(name, "member"), self._seat.engine.store.settings.model
            )
            options |= self._stand_in(default if options.get("model") is None else options["model"])
        return super().add(name, *args, **options)

    @functools.wraps(Room.use_model)
    def use_model(self, model: Any, **options: Any) -> None:
        super().use_model(**options | ({"model": None} if model is None else self._stand_in(model)))
