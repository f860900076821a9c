"""A hub's presence in one worker process: one link and one event loop, on which its runs are performed."""

import asyncio
import copy
import shutil
import tempfile
import threading
import time
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import distributed

from teamnb.agents import threads
from teamnb.agents.performing import perform
from teamnb.agents.scene import ending_for
from teamnb.cluster import models
from teamnb.cluster.desk import Desk
from teamnb.cluster.kit import RunOutfit, WorkerEngine
from teamnb.cluster.link import WorkerLink, enrol
from teamnb.cluster.protocol import NEEDS_SETUP, Start, Ticket
from teamnb.domain.errors import InvalidError, LimitError, TeamError
from teamnb.domain.records import Ending, Event
from teamnb.network.dialing import Credentials
from teamnb.store.transaction import Tx

_STREAM_SECONDS = 0.05
_WATCH_SECONDS = 0.25

_outposts: dict[str, Outpost] = {}
_opening = threading.Lock()


def carry_out(ticket: Ticket) -> bool:
    """The Dask task for a run. False if there was nothing to do, as when Dask runs it a second time."""
    worker = distributed.get_worker()
    # How many runs go at once is for the hub to say, and one that waits for another must not hold its thread.
    distributed.secede()
    with _opening:
        if ticket.hub not in _outposts or _outposts[ticket.hub].link.is_over:
            folder = Path(tempfile.mkdtemp(prefix="teamnb-", dir=worker.local_directory))
            try:
                if (credentials := enrol(ticket, worker.address, folder)) is None:
                    shutil.rmtree(folder)
                    return False
                _outposts[ticket.hub] = Outpost(ticket, credentials, folder)
            except TeamError:
                shutil.rmtree(folder)
                raise
        outpost = _outposts[ticket.hub]
    return outpost.submit(ticket).result()


class Outpost:
    def __init__(self, ticket: Ticket, credentials: Credentials, folder: Path) -> None:
        self._hub, self._folder = ticket.hub, folder
        self._tasks: dict[int, asyncio.Task[bool]] = {}
        self._started: set[int] = set()
        self._results: set[Future[bool]] = set()
        self._streamed: dict[int, tuple[list[str], int]] = {}
        self._stirred, self._renewed, self._ready = threading.Event(), 0.0, threading.Event()
        # Where the hub's own folder can be seen, its workspaces and attachments are used in place.
        is_shared = Path(ticket.home, "holders", ticket.hub).exists()
        self.link = WorkerLink(credentials, Path(ticket.home) if is_shared else folder, self._heed)
        self._engine = WorkerEngine(self.link)
        self._soon = self._engine.controller.soon
        self._ready.set()
        self.link.listeners.append(self._on_change)
        self._engine.controller.start()
        # Threads of their own, so that neither a busy loop nor a call that waits for the hub holds them up.
        for target in (self._pulse, self._watch):
            threading.Thread(target=target, name="teamnb outpost", daemon=True).start()

    def submit(self, ticket: Ticket) -> Future[bool]:
        self._results.add(result := Future[bool]())
        result.add_done_callback(self._results.discard)
        self._soon(self._begin, ticket, result)
        if self.link.closed:
            _settle(result, False)
        return result

    def _begin(self, ticket: Ticket, result: Future[bool]) -> None:
        def ended(task: asyncio.Task[bool]) -> None:
            del self._tasks[ticket.run]
            self._started.discard(ticket.run)
            _settle(result, not task.cancelled() and (task.exception() or task.result()))

        if ticket.run in self._tasks:
            _settle(result, False)
        else:
            self._tasks[ticket.run] = asyncio.create_task(self._run(ticket))
            self._tasks[ticket.run].add_done_callback(ended)

    async def _run(self, ticket: Ticket) -> bool:
        start = self.link.ask(Desk.start, ticket.run, ticket.secret)
        if start is None:
            return False
        self._started.add(ticket.run)
        try:
            ending = await self._perform(start)
        except (Exception, asyncio.CancelledError, GeneratorExit) as error:
            if ticket.run not in self._started or not self.link.usable:
                raise
            ending = ending_for(error)
        with suppress(TeamError):  # The run has been ended, and its result is refused.
            try:
                self.link.ask(Desk.finish, ticket.run, ending)
            except (LimitError, InvalidError) as error:
                self.link.ask(Desk.finish, ticket.run, ending_for(error))
        return True

    async def _perform(self, start: Start) -> Ending | None:
        claim, engine, settings = start.claim, self._engine, self.link.settings
        for name, value in start.settings.items():
            if getattr(settings, name) != value:
                setattr(settings, name, value)
        self._stirred.set()
        engine.shelf.quiet_until.learn(start.quiet)
        loaded = engine.shelf.ready(start.parcels)
        if loaded is None:
            loaded = await threads.in_thread(partial(engine.shelf.load, claim.run, start.parcels))
        stage = copy.copy(engine.stage)
        stage.outfit = RunOutfit(engine, claim, loaded)
        stage.room_for = partial(engine.room_for, stage.outfit)
        ending = await perform(stage, claim)
        model = claim.member.spec and claim.member.spec.model
        if ending and ending.reason == NEEDS_SETUP and model and model.keyed:
            return ending._replace(detail=f"{ending.detail} {models.where_keys_go(model)}")
        return ending

    def _heed(self, method: str, params: dict[str, Any]) -> None:
        self._ready.wait()
        if method == "stop":
            self._soon(self._stop, params["runs"])
        elif method == "quiet":
            self._engine.shelf.quiet_until.learn(params["seconds"])
        elif method == "events":
            # Those who listen to a store are shown a transaction, of which they read only the events.
            tx = Tx.__new__(Tx)
            tx.events = [Event(*each) for each in params["events"]]
            for listener in tuple(self.link.listeners):
                listener(tx)

    def _stop(self, runs: list[int]) -> None:
        for run in self._started.intersection(runs):
            self._started.remove(run)
            self._tasks[run].cancel()

    def _on_change(self, tx: Tx | None) -> None:
        if tx is None:  # The link has come back, or ended.
            self._renewed = 0
            self._stirred.set()

    def _pulse(self) -> None:
        while self.link.usable:
            self._stirred.clear()
            beat = self.link.settings.lease / 4
            with suppress(TeamError):
                if time.monotonic() - self._renewed >= beat:
                    self._renewed = time.monotonic()
                    self._soon(self._stop, self.link.ask(Desk.renew, list(self._started)))
                if pieces := self._new_text():
                    self.link.ask(Desk.stream, pieces)
            if self._started or self._streamed:
                time.sleep(min(_STREAM_SECONDS, beat))
            else:
                self._stirred.wait(self._renewed + beat - time.monotonic())

    def _new_text(self) -> list[tuple[int, int, list[str] | None]]:
        before, now = (
            self._streamed,
            {run: (text, len(text)) for run, text in self._engine.stage.streaming.copy().items()},
        )
        changes: list[tuple[int, int, list[str] | None]] = [(run, 0, None) for run in before.keys() - now.keys()]
        for run, (text, count) in now.items():
            sent = before[run][1] if run in before and before[run][0] is text else None
            if sent != count:
                changes.append((run, sent or 0, text[sent or 0 : count]))
        self._streamed = now
        return changes

    def _watch(self) -> None:
        """Once its hub has closed or gone, nothing of it is left running here."""
        while not self.link.is_over:
            time.sleep(_WATCH_SECONDS)
        self.link.close()
        self._engine.close()
        for result in tuple(self._results):
            _settle(result, False)
        with _opening:
            if _outposts.get(self._hub) is self:
                del _outposts[self._hub]
        shutil.rmtree(self._folder, ignore_errors=True)


def _settle(result: Future[bool], outcome: bool | BaseException) -> None:
    with suppress(InvalidStateError):
        result.set_exception(outcome) if isinstance(outcome, BaseException) else result.set_result(outcome)
