"""Dispatch: starting runs while there are free slots, and recording how they end."""

import asyncio
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice

from teamnb.agents.scene import Stage, ending_for
from teamnb.domain.errors import DiskError, StoreError, TeamError
from teamnb.domain.records import Claim, Ending
from teamnb.operations import dispatch, leases, runs
from teamnb.operations.channel import Channel
from teamnb.runtime import crowding
from teamnb.runtime.background import Background
from teamnb.runtime.executor import Executor
from teamnb.runtime.keeper import Keeper
from teamnb.runtime.waits import Waits
from teamnb.store.transaction import Tx

_LANES_AT_ONCE = 64
# The runs that have begun get a turn before more do. If hundreds began at once, their connections would time out.
_STARTS_AT_ONCE = 16
_SHUTDOWN_SECONDS = 1.5
# While another thread submits work, ticks wait this long: taking turns at the store and the GIL would slow both.
_GATHER_SECONDS = 0.002
_LONGEST_GATHER = 0.05


class Controller:
    """Runs the work of the rooms that this process has been asked to run. Its thread starts with the first one."""

    def __init__(self, stage: Stage) -> None:
        self.stage, self._store = stage, stage.channel.store
        self.keeper, self.waits, self.executor = Keeper(self), Waits(), Executor()
        self._background = Background(self._main)
        self._loop, self.start, self.soon = self._background.loop, self._background.start, self._background.soon
        # Each is called after a commit, with the transaction, or with None when something else may have changed.
        self.watchers: set[Callable[[Tx | None], None]] = set()
        self.crash: BaseException | None = None
        # The last attempt to record and start runs failed, so what it was to do is still to be done.
        self.behind = False
        self.running: dict[int, tuple[Claim, asyncio.Task[None]]] = {}
        self._stopping = asyncio.Event()
        self._finished: list[tuple[int, Ending]] = []
        # Lanes that may have something to start, and members that any thread has found should join them.
        self._ready: dict[dispatch.Lane, None] = {}
        self._woken: deque[Iterable[int]] = deque()
        # Runs that take no slot: those that wait, with what each wait is for, and those that have reported.
        self._lent: dict[int, list[list[int]]] = {}
        self._holding_back: list[None] = []
        self._reported: set[int] = set()
        self._tick_due = False
        # Writes by people, in all and as of the last tick.
        self._submissions = self._ticked_at = 0
        self._store.listeners.append(self._on_commit)

    @property
    def in_background(self) -> bool:
        return self._background.is_current

    def is_busy(self, room: int) -> bool:
        return any(claim.task.room == room for claim, _ in tuple(self.running.values()))

    async def _main(self) -> None:
        keeping = asyncio.create_task(self.keeper.keep())
        await self._stopping.wait()
        keeping.cancel()
        with suppress(TeamError):
            self._settle_one_by_one()
            self.keeper.leave()
        for run in tuple(self.running):
            self.abandon(run)
        crowding.note(self, 0)
        await self.executor.wind_up()
        await self.stage.contexts.close()

    def close(self) -> None:
        self.keeper.held = frozenset()
        self._store.wind_down()
        self.soon(self._stopping.set)
        self._background.join(_SHUTDOWN_SECONDS)
        # A member that blocks the loop must not keep this process's runs from being handed back.
        with suppress(TeamError):
            self.keeper.leave()
        self.executor.close()

    def fail(self, error: BaseException) -> None:
        """Nothing prints from the background: a fault there is raised by the next wait."""
        self.crash = error
        self.notify(None)

    def forget_disk_fault(self) -> None:
        """What the disk refused is tried again, so if the fault is still there, it will be raised anew."""
        if isinstance(self.crash, DiskError):
            self.crash = None

    def raise_crash(self) -> None:
        crash, self.crash = self.crash, None
        if isinstance(crash, TeamError):
            raise crash
        if crash:
            raise TeamError(f"The controller failed in the background: {crash!r}. What was stored is safe.") from crash

    def notify(self, tx: Tx | None) -> None:
        for watcher in tuple(self.watchers):
            watcher(tx)

    def _on_commit(self, tx: Tx | None) -> None:
        if tx is None:
            self.keeper.nudge()
            self.notify(None)
            return
        self.keeper.note(tx)
        for run in tx.ended:
            if run == tx.actor.run:
                self._reported.add(run)
            # Seen from another thread, a run that has only just been claimed may not be in `running` yet.
            elif run in self.running or not self.in_background:
                self.soon(self.abandon, run)
        # A task that waits on another wakes nobody, but shows just as well that more are on their way.
        self._submissions += bool(tx.actor.member and not tx.actor.run)
        if tx.woken and not self.keeper.held.isdisjoint(tx.woken):
            self._woken.append(tx.woken)
            if not self._tick_due:
                self._tick_due = True
                self.soon(self._tick if tx.actor.run or self.watchers else self._gather)
        self.waits.note(tx)
        self.notify(tx)

    def _gather(self, seen: int = -1, waited: float = 0) -> None:
        if seen == self._submissions or waited > _LONGEST_GATHER:
            self._tick()
        else:
            self._loop.call_later(_GATHER_SECONDS, self._gather, self._submissions, waited + _GATHER_SECONDS)

    def hurry(self) -> None:
        """Start whatever can start, without waiting for more to be submitted."""
        self.soon(self._tick)

    def look_again(self) -> None:
        """Check every inbox, since another process may have queued work or let go of it."""
        self._woken.append(self.stage.channel.call(leases.holds_with_work))
        self._tick()

    def abandon(self, run: int) -> None:
        """Stop working on a run that has been ended from outside. Its slot is free at once."""
        if run not in self._reported and (running := self.running.pop(run, None)):
            running[1].cancel()
            self._tick_soon()

    @contextmanager
    def lending_slot(self, channel: Channel, ids: list[int]) -> Iterator[None]:
        """While the channel's run waits for these tasks, it does not count against `max_concurrent_runs`."""
        run = channel.actor.run or 0
        waits = self._lent.setdefault(run, [])
        waits.append(ids)
        try:
            channel.call(runs.run_wait_on, [id for each in waits for id in each])
            yield
        finally:
            waits.remove(ids)
            if not waits:
                self._lent.pop(run, None)
            with suppress(TeamError):  # The run has been ended.
                channel.call(runs.run_wait_on, [id for each in waits for id in each] if waits else None)

    @contextmanager
    def starting_nothing(self) -> Iterator[None]:
        self._holding_back.append(None)
        try:
            yield
        finally:
            self._holding_back.pop()
            self.hurry()

    def _tick_soon(self, gather: bool = False) -> None:
        if not self._tick_due:
            self._tick_due = True
            self._loop.call_soon(self._gather if gather else self._tick)

    def _tick(self) -> None:
        """Record the runs that have finished and start the next ones, in one transaction."""
        self._tick_due, self._ticked_at, held = False, self._submissions, self.keeper.held
        crowding.note(self, len(self.running))
        if self.behind:
            self._woken.append(sorted(held))
        while self._woken:
            for member in self._woken.popleft():
                self._ready[member, False] = self._ready[member, True] = None
        free = self._free_slots() if held and not self._holding_back else 0
        if self._stopping.is_set() or not (self._finished or (self._ready and free > 0)):
            return
        offered, starts = list(islice(self._ready, _LANES_AT_ONCE)), min(free, _STARTS_AT_ONCE)
        try:
            if self.behind:
                self._settle_one_by_one()
            claims, lanes = self.stage.channel.call(dispatch.runs_dispatch, self._finished, offered, starts)
        except Exception as error:
            self.behind = True
            self.fail(error)
            return
        self.behind, self._finished = False, []
        for lane in offered:
            del self._ready[lane]
        self._ready.update(dict.fromkeys(lanes))
        for claim in claims:
            self.running[claim.run] = (claim, self._loop.create_task(self._run(claim)))
        if self._ready and len(claims) < free:
            self._tick_soon()
        self.notify(None)

    def _free_slots(self) -> int:
        if self._reported:
            self._reported.intersection_update(self.running)
        resting = sum(run in self.running for run in {*self._lent, *self._reported})
        return self._store.settings.max_concurrent_runs - len(self.running) + resting

    def _settle_one_by_one(self) -> None:
        """An ending that cannot be recorded fails its own task, and holds up no other."""
        while self._finished:
            run, ending = self._finished[0]
            try:
                self._record(run, ending)
            except StoreError:
                raise
            except Exception as error:
                self._record(run, ending_for(error))
            del self._finished[0]

    def _record(self, run: int, ending: Ending) -> None:
        self.stage.channel.call(dispatch.runs_dispatch, [(run, ending)], [], 0)

    async def _run(self, claim: Claim) -> None:
        try:
            member = self.keeper.vetted(claim.member)
            if member is None:
                # Its definition has changed since this process last looked at what it holds.
                self.keeper.refresh()
                ending: Ending | None = Ending("shutdown")
            else:
                vetted = claim if member is claim.member else claim._replace(member=member)
                ending = await self.executor.perform(self.stage, vetted)
        except (asyncio.CancelledError, GeneratorExit) as error:
            if claim.run not in self.running or self._stopping.is_set():
                raise
            ending = ending_for(error)  # The member's own code cancelled it.
        if self.running.pop(claim.run, None) and ending:
            self._finished.append((claim.run, ending))
        self._tick_soon(gather=self._submissions != self._ticked_at and not self.watchers)
        if ending is None:
            self.notify(None)
