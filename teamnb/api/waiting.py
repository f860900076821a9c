"""Waiting for work, from a plain cell or from a coroutine."""

import asyncio
import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from teamnb.api.arguments import seconds_of
from teamnb.api.notices import say, without_traceback
from teamnb.api.outcome import Outcome
from teamnb.api.progress import Progress
from teamnb.api.seat import Seat
from teamnb.domain.errors import InvalidError, NetworkError, NotAllowedError
from teamnb.operations import pauses, rooms, standing
from teamnb.operations.standing import Verdict
from teamnb.runtime import polling
from teamnb.store.transaction import Tx

# A kernel notices an interrupt only when the waiting code wakes.
_TICK = 0.1
# Members that wait are woken when their tasks end here. For all else they share this many looks a second.
_LOOKS_A_SECOND = 200


class Waiter:
    """One wait: for some tasks, or with None, for the whole room."""

    def __init__(self, seat: Seat, ids: list[int] | None, timeout: float | None) -> None:
        timeout = seconds_of(timeout)
        self._seat, self._controller = seat, seat.engine.controller
        self._in_run = seat.channel.actor.run
        self._ids = sorted(seat.handed_out.ids) if ids is None and self._in_run else ids
        self._open = set(self._ids or ())
        self._began = time.monotonic()
        self._deadline = self._began + (math.inf if timeout is None else timeout)
        # A wait that will time out cannot be part of a deadlock.
        self._blocked_on = list(self._ids or ()) if timeout is None else []
        self._due = True
        self._next_look = 0.0
        self._wake: Callable[[], object] = lambda: None
        self._progress = Progress(seat, self._ids)

    def block(self) -> Outcome:
        if self._controller.in_background:
            raise InvalidError("This would block every run. In an `async def`, use `await turn.room.aio.wait(...)`.")
        woken = threading.Event()
        self._wake = woken.set
        with self._waiting():
            while (outcome := self._poll()) is None:
                woken.wait(self._pause())
                woken.clear()
        return outcome

    async def arrive(self) -> Outcome:
        woken, loop = asyncio.Event(), asyncio.get_running_loop()
        self._wake = lambda: loop.is_closed() or loop.call_soon_threadsafe(woken.set)
        with self._waiting():
            while (outcome := self._poll()) is None:
                with suppress(TimeoutError):
                    async with asyncio.timeout(self._pause()):
                        await woken.wait()
                woken.clear()
        return outcome

    def _pause(self) -> float:
        longest = max(_TICK, self._controller.waits.count / _LOOKS_A_SECOND) if self._in_run else self._gap()
        return max(min(longest, self._deadline - time.monotonic()), 0)

    def _gap(self) -> float:
        """The time between looks. Work that ends in this process, or on a hub elsewhere, wakes the wait itself."""
        told = self._in_run or self._seat.engine.store.remote or self._controller.keeper.runs_in(self._seat.id)
        return _TICK if told else min(polling.pause(self._began), _TICK)

    @contextmanager
    def _waiting(self) -> Iterator[None]:
        seat = self._seat
        with ExitStack() as stack:
            stack.enter_context(self._controller.waits.following(self._ids or [], self._on_end))
            if self._in_run:
                stack.enter_context(self._controller.lending_slot(seat.channel, self._blocked_on))
                self._controller.keeper.activate(seat.id)
            else:
                self._controller.watchers.add(self._on_change)
                stack.callback(self._controller.watchers.discard, self._on_change)
                stack.enter_context(self._as_a_person())
            self._controller.hurry()
            yield

    @contextmanager
    def _as_a_person(self) -> Iterator[None]:
        seat = self._seat
        seat.engine.executions.announce_reuse()
        self._controller.forget_disk_fault()
        try:
            with self._progress:
                self._controller.keeper.activate(seat.id, thorough=True)
                if seat.channel.call(rooms.room_status).paused == "interrupted":
                    with suppress(NotAllowedError):
                        seat.channel.call(pauses.room_resume, by_waiting=True)
                yield
        except (KeyboardInterrupt, asyncio.CancelledError) as interrupt:
            # A member who may not pause the room has only stopped waiting.
            with suppress(NotAllowedError, NetworkError):
                seat.channel.call(pauses.room_pause, interrupted=True)
                say(f"{seat.name!r} is paused: calls in flight finish and none start. room.wait() goes on from here.")
            without_traceback(interrupt, "KeyboardInterrupt")
            raise
        self._controller.keeper.prune(seat.id)

    def _on_end(self, task: int) -> None:
        self._open.discard(task)
        if not self._open:
            self._look_now()

    def _on_change(self, tx: Tx | None) -> None:
        """Called on whichever thread committed, so it only decides whether a look at the store is worth it."""
        if tx is None and (self._controller.crash or not self._controller.is_busy(self._seat.id)):
            self._look_now()

    def _look_now(self) -> None:
        self._due = True
        self._wake()

    def _poll(self) -> Outcome | None:
        if not self._in_run:
            self._controller.raise_crash()
        started = time.monotonic()
        if not (self._due or started >= min(self._next_look, self._deadline)):
            return None
        self._due = False
        verdict = self._verdict()
        if verdict is not None:
            self._note_reported(verdict)
            return Outcome(*verdict)
        if started >= self._deadline:
            return Outcome("timeout", "The work goes on in the background. Wait again, or room.pause() it.")
        self._progress.update()
        now = time.monotonic()
        # Looking at a large room is not free, so it may take only a small share of the time.
        self._next_look = now + max(self._gap() * 0.9, 20 * (now - started))
        return None

    def _note_reported(self, verdict: Verdict) -> None:
        """A later `room.wait()` still answers for work whose end this wait has not told of."""
        handed_out = self._seat.handed_out
        covered = self._ids is None or handed_out.ids.issubset(self._ids)
        if covered and verdict.reason != "paused" and not self._in_run:
            handed_out.waited = True

    def _verdict(self) -> Verdict | None:
        first = self._standing()
        if first is None or first.reason != "needs_you":
            return first
        # A member that has only just been added looks offline until this process has said that it holds it.
        self._controller.keeper.refresh()
        return self._standing()

    def _standing(self) -> Verdict | None:
        channel, handed_out = self._seat.channel, self._seat.handed_out
        if self._ids is None:
            return channel.call(standing.standing_of_room, handed_out.since, handed_out.ids)
        return channel.call(standing.standing_of_tasks, self._ids)
