"""The background loop: it starts runs, records how they end, and keeps this process's leases."""

import asyncio
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from teamnb.agents.performing import perform
from teamnb.agents.scene import Stage
from teamnb.domain.errors import StoreError
from teamnb.domain.records import Actor, Claim, Ending
from teamnb.operations import rows, runs
from teamnb.runtime.keeper import Keeper
from teamnb.store.transaction import Tx

_HUB = Actor()
_SHUTDOWN_SECONDS = 1.5
# Work submitted from another thread waits this long, so that a loop of submissions is not slowed by the runs.
_GATHER_SECONDS = 0.002
_LONGEST_GATHER = 0.05


class Controller:
    """Runs the work of the rooms that this process has been asked to run. Its thread starts with the first one."""

    def __init__(self, stage: Stage) -> None:
        self.stage, self._store = stage, stage.channel.store
        self.keeper = Keeper(self)
        # Each is called after a commit, with the transaction, or with None when something else may have changed.
        self.watchers: set[Callable[[Tx | None], None]] = set()
        self.crash: BaseException | None = None
        self.running: dict[int, tuple[Claim, asyncio.Task[None]]] = {}
        self._loop = asyncio.new_event_loop()
        self._loop.set_exception_handler(self._on_loop_error)
        self._thread = threading.Thread(target=self._serve, name="teamnb controller", daemon=True)
        self._starting = threading.Lock()
        self._stopping = asyncio.Event()
        self._finished: list[tuple[Claim, Ending]] = []
        # Members whose continuing context, and whose isolated tasks, may have something to start.
        self._ready: tuple[dict[int, None], dict[int, None]] = ({}, {})
        self._lent: set[int] = set()
        self._tick_due = False
        self._submissions = 0
        self._store.listeners.append(self._on_commit)

    def start(self) -> None:
        with self._starting:
            if self._thread.ident is None:
                self._thread.start()

    @property
    def in_background(self) -> bool:
        return threading.get_ident() == self._thread.ident

    def is_busy(self, room: int) -> bool:
        return any(claim.task.room == room for claim, _ in tuple(self.running.values()))

    def soon(self, callback: Callable[..., object], *arguments: object) -> None:
        with suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(callback, *arguments)

    def _serve(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._main())

    async def _main(self) -> None:
        keeping = asyncio.create_task(self.keeper.keep())
        await self._stopping.wait()
        keeping.cancel()
        with suppress(StoreError):
            self._store.write(_HUB, self._settle)
            self.keeper.leave()
        for _, task in self.running.values():
            task.cancel()
        await self.stage.contexts.close()

    def close(self) -> None:
        self.keeper.held = frozenset()
        if self._thread.ident is None:
            self._loop.close()
            return
        self.soon(self._stopping.set)
        if not self.in_background:
            self._thread.join(_SHUTDOWN_SECONDS)
        # A member that blocks the loop must not keep this process's runs from being handed back.
        with suppress(StoreError):
            self.keeper.leave()

    def _on_loop_error(self, _: asyncio.AbstractEventLoop, context: dict[str, object]) -> None:
        """Nothing prints from the background. A fault in one of our callbacks surfaces in the next wait."""
        error = context.get("exception")
        if isinstance(error, BaseException) and "teamnb" in repr(context.get("handle", "")):
            self.fail(error)

    def fail(self, error: BaseException) -> None:
        self.crash = error
        self.notify(None)

    def notify(self, tx: Tx | None) -> None:
        for watcher in tuple(self.watchers):
            watcher(tx)

    def _on_commit(self, tx: Tx) -> None:
        self.keeper.note(tx)
        for run in tx.ended:
            if run != tx.actor.run and run in self.running:
                self.soon(self.abandon, run)
        if tx.woken and self.keeper.held:
            self._mark_ready(tx)
            self._submissions += 1
            if not self._tick_due:
                self._tick_due = True
                self.soon(self._tick if tx.actor.run or self.watchers else self._gather)
        self.notify(tx)

    def _mark_ready(self, tx: Tx) -> None:
        # Only ever called inside a transaction or its listener, so the store's lock guards `_ready`.
        for lane in self._ready:
            lane.update(tx.woken)
        tx.woken.clear()

    def _gather(self, seen: int = -1, waited: float = 0) -> None:
        if seen == self._submissions or waited > _LONGEST_GATHER:
            self._tick()
        else:
            self._loop.call_later(_GATHER_SECONDS, self._gather, self._submissions, waited + _GATHER_SECONDS)

    def hurry(self) -> None:
        """Start whatever can start, without waiting for more to be submitted."""
        self.soon(self._tick)

    def abandon(self, run: int) -> None:
        """Stop working on a run that has been ended from outside. Its slot is free at once."""
        if running := self.running.pop(run, None):
            running[1].cancel()
            self._tick_soon()

    @contextmanager
    def lending_slot(self, run: int) -> Iterator[None]:
        """While a run waits for others, it does not count against `max_concurrent_runs`."""
        self._lent.add(run)
        self.hurry()
        try:
            yield
        finally:
            self._lent.discard(run)

    def _tick_soon(self) -> None:
        if not self._tick_due:
            self._tick_due = True
            self._loop.call_soon(self._tick)

    def _tick(self, wake_all: bool = False) -> None:
        """Record the runs that have finished and start the next ones, in one transaction."""
        self._tick_due = False
        if self._stopping.is_set() or not (wake_all or self._finished or any(self._ready)):
            return
        try:
            claims = self._store.write(_HUB, lambda tx: self._settle_and_claim(tx, wake_all))
        except Exception as error:
            self.fail(error)
            return
        self._finished.clear()
        for claim in claims:
            self.running[claim.run] = (claim, self._loop.create_task(self._run(claim)))
        self.notify(None)

    def look_again(self) -> None:
        """Check every member: another process may have queued work, or the last transaction may have failed."""
        self._tick(wake_all=True)

    def _settle(self, tx: Tx) -> None:
        for claim, ending in self._finished:
            run = rows.run(tx, claim.run)
            # Otherwise it was stopped or reclaimed meanwhile, and a late result is refused.
            if run and run.state == "running":
                tx.actor = Actor(run.room, run.member, run.id)
                runs.finish(tx, run, ending)
                if ending.reason == "completed":
                    self.stage.outfit.contracts.pop(run.task, None)
        tx.actor = _HUB

    def _settle_and_claim(self, tx: Tx, wake_all: bool) -> list[Claim]:
        self._settle(tx)
        if wake_all:
            tx.woken.update(dict.fromkeys(sorted(self.keeper.held)))
        self._mark_ready(tx)
        claims: list[Claim] = []
        free = tx.settings.max_concurrent_runs + len(self._lent) - len(self.running)
        # Continuing contexts go first and members take turns, so that one large batch starves nobody.
        for isolated, ready in enumerate(self._ready):
            while ready and len(claims) < free:
                id = next(iter(ready))
                del ready[id]
                if claim := id in self.keeper.held and self._claim(tx, id, bool(isolated)):
                    claims.append(claim)
                    if isolated:
                        ready[id] = None
        return claims

    def _claim(self, tx: Tx, member_id: int, isolated: bool) -> Claim | None:
        member = rows.member(tx, member_id)
        if not self.stage.outfit.ready_for(member):
            return None
        tx.actor = Actor(member.room, member.id)
        claim = runs.start(tx, member, isolated)
        tx.actor = _HUB
        return claim

    async def _run(self, claim: Claim) -> None:
        try:
            ending = await perform(self.stage, claim)
        except StoreError as error:
            self.fail(error)
            ending = Ending("shutdown")
        if self.running.pop(claim.run, None) and ending:
            self._finished.append((claim, ending))
        self._tick_soon()
        if ending is None:
            self.notify(None)
