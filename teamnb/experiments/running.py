"""One trial, in one hub: from its settings to its stored result."""

import asyncio
import inspect
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from numbers import Real
from pathlib import Path
from typing import Any, Concatenate, NamedTuple, Self

from teamnb.agents.scene import describe
from teamnb.api.executions import Execution
from teamnb.api.hub import Hub
from teamnb.api.inside import engine_of, seat_of
from teamnb.api.room import Room
from teamnb.api.seat import Seat
from teamnb.domain import replays, values
from teamnb.domain.budget import Budget
from teamnb.domain.errors import ConflictError, InvalidError, TeamError
from teamnb.domain.records import Actor
from teamnb.experiments.grid import Trial
from teamnb.operations import pauses, trials
from teamnb.operations.channel import LocalChannel
from teamnb.operations.trials import Result
from teamnb.store.transaction import Tx


class Options(NamedTuple):
    """As the arguments of `teamnb.trials`."""

    budget: Budget | None = None
    retry: bool = False
    export: Path | None = None
    replay: Path | None = None
    # Runs a trial somewhere else, and leaves it in the room with this name.
    elsewhere: Callable[[Trial, str, Options, Stop], Result] | None = None


class Ran(NamedTuple):
    """A trial's result, and its room, which has its frames."""

    result: Result
    reused: bool
    room: Room


class Stop:
    """Interrupts trials. A thread cannot be, so its room is paused, and its function is cut off from the room."""

    def __init__(self) -> None:
        self.is_set = False
        self.lock = threading.Lock()
        self.running: dict[Room, float] = {}

    def set(self) -> None:
        with self.lock:
            self.is_set = True
            for room, began in self.running.items():
                with suppress(TeamError):
                    seat_of(room).channel.call(trials.trial_interrupt, time.monotonic() - began)

    def check(self) -> None:
        if self.is_set:
            raise ConflictError("The trials were interrupted. Call teamnb.trials again to go on.")


def run_trial(hub: Hub, fn: Callable[..., Any], trial: Trial, options: Options, stop: Stop | None = None) -> Ran:
    """Run a trial in a room of its own, or find its stored result. What `fn` raises is part of the result."""
    stop, recording = stop or Stop(), options.replay and options.replay / trial.file
    # For a replay, opening comes first: it sets aside a room that played another recording.
    name = hub.room(trial.room, replay=recording).name if recording else trial.room
    stored = engine_of(hub).channel.call(trials.trial_find, name, options.budget, options.retry)
    result = stored or (options.elsewhere and options.elsewhere(trial, name, options, stop))
    room = hub.room(name.removesuffix(replays.SUFFIX), replay=recording)
    ran = Ran(result or _run(room, fn, trial, options.budget, stop), stored is not None, room)
    if options.export:
        room.export(options.export / trial.file)
    return ran


def _run(room: Room, fn: Callable[..., Any], trial: Trial, budget: Budget | None, stop: Stop) -> Result:
    engine, id = seat_of(room).engine, seat_of(room).id
    with stop.lock:
        stop.check()
        if budget or room.budget != Budget():
            room.budget = budget
        seat_of(room).channel.call(pauses.room_resume)
        began = stop.running[room] = time.monotonic()
    engine.watched.add(id)  # The trials have one progress bar between them.
    value = error = None
    try:
        returned = fn(type(room)(_TrialSeat(seat_of(room), stop)), **trial.params)
        value = _stored(asyncio.run(returned) if inspect.iscoroutine(returned) else returned)
    except (Exception, SystemExit) as raised:
        error = describe(raised)
    finally:
        engine.watched.discard(id)
    with stop.lock:
        stop.check()
        del stop.running[room]
        result = seat_of(room).channel.call(trials.trial_end, value, error, time.monotonic() - began)
    # Starting each room takes time in proportion to the rooms that the process runs.
    engine.controller.keeper.active.discard(id)
    engine.controller.keeper.changed()
    return result


def _stored(returned: Any) -> str:
    named = isinstance(returned, Mapping) and all(isinstance(each, str) for each in returned)
    number = returned.item() if getattr(returned, "ndim", None) == 0 else returned
    if not named and not isinstance(number, Real):
        raise InvalidError(f"A trial returns a number, or a dict with text as keys, not {type(returned).__name__}.")
    return values.encode(dict(returned) if named else {"score": float(number)})


class _TrialChannel(LocalChannel):
    __slots__ = ("stop",)
    stop: Stop

    def call[**P, R](self, function: Callable[Concatenate[Tx, P], R], /, *args: P.args, **kwargs: P.kwargs) -> R:
        self.stop.check()
        return super().call(function, *args, **kwargs)

    def acting_as(self, actor: Actor) -> Self:
        channel = super().acting_as(actor)
        channel.stop = self.stop
        return channel


class _TrialSeat(Seat):
    """Each start of a trial is an execution of its own, so one that resumes finds the tasks that it had assigned."""

    def __init__(self, seat: Seat, stop: Stop) -> None:
        channel = _TrialChannel(seat.channel.store, seat.channel.actor)
        channel.stop = stop
        super().__init__(seat.engine, channel)
        self._own_execution = Execution()
