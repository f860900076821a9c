"""The executor that hands a hub's runs to Dask workers."""

import asyncio
import time
from contextlib import suppress
from typing import Any

from teamnb.agents import connections, threads
from teamnb.agents.code import Code, Outside
from teamnb.agents.connections import Connection
from teamnb.agents.contracts import Contract
from teamnb.agents.scene import Halt, Stage, ending_for
from teamnb.api.engine import Engine
from teamnb.cluster import clients, models
from teamnb.cluster.desk import Desk, Handout, Office
from teamnb.cluster.listener import Listener
from teamnb.cluster.placing import Placer
from teamnb.cluster.protocol import Ticket
from teamnb.cluster.shipping import Packer
from teamnb.domain.errors import InvalidError, TeamError
from teamnb.domain.records import Claim, Ending, Event, ModelSpec
from teamnb.operations import leases, workers
from teamnb.runtime.executor import Executor
from teamnb.store.transaction import Tx

_WATCH_SECONDS = 0.1
_CONTRACT_POLL = 0.005
# A worker ends its child processes on some of these.
_ROOM_NEWS = ("room_", "member_removed")
_TASK_ENDS = ("_completed", "_needs_help", "_failed", "_cancelled")


class OnCluster(Executor):
    def __init__(self, engine: Engine, client: Any) -> None:
        client = clients.checked(client)
        self._engine, self._office = engine, Office(engine, Packer(engine.outfit))
        self._listener = Listener(self._office, clients.interface(client.scheduler.address, engine.store.settings))
        self._placer = Placer(self._office, client)
        self._serving: list[asyncio.Task[None]] = []
        engine.store.listeners.append(self._on_commit)

    def connect(
        self, model: Any, base_url: str | None, api_key: Any, price: tuple[float, float] | None, held_as: str
    ) -> tuple[ModelSpec, Connection | None]:
        return models.connect(model, base_url, api_key, price, held_as)

    def check(self, given: Code | Contract) -> None:
        if not (isinstance(given, Code) and isinstance(given.function, Outside)):
            self._office.packer.check(given)

    async def perform(self, stage: Stage, claim: Claim) -> Ending | None:
        if not self._serving:
            self._serving = [asyncio.create_task(each) for each in (self._listener.serve(), self._watch())]
        try:
            spec = claim.member.spec and claim.member.spec.model
            is_built = spec and not connections.is_embedded(spec.name, spec.base_url)
            connection = await stage.outfit.connection(spec) if spec and is_built else None
            # A replay's recording is on this machine, and so are an outside agent's program and its login.
            if (connection and connection.loop) or isinstance(stage.outfit.code(claim.member).function, Outside):
                return await super().perform(stage, claim)
            await self._await_contract(claim)
            parcels = await threads.in_thread(lambda: self._office.packer.for_run(claim, connection))
            return await self._hand_out(Handout(claim, parcels))
        except InvalidError as error:
            # It could be sent when it was given, so what it reads has changed since, or is changing now.
            return Ending("temporary_failure", str(error))
        except Exception as error:
            return ending_for(error)

    async def _await_contract(self, claim: Claim) -> None:
        """A worker sends a task's contract just after it has assigned the task."""
        outfit, deadline = self._engine.outfit, time.monotonic() + self._engine.store.settings.lease
        outfit.contract(claim)  # This waits for an assignment that is under way here.
        while claim.task.bound_by and claim.task.id not in outfit.contracts:
            if time.monotonic() > deadline:
                raise Halt("temporary_failure", "The worker that assigned this task never sent its check.")
            await asyncio.sleep(_CONTRACT_POLL)

    async def _hand_out(self, handout: Handout) -> Ending | None:
        run, store, listener = handout.claim.run, self._engine.store, self._listener
        ticket = Ticket(store.holder.id, listener.address, listener.authority.pem, str(store.home), run, handout.secret)
        # Dask forgets a task, and so stops running it again, once nothing refers to its future.
        futures: list[object] = []
        self._office.handouts[run] = handout
        try:
            await self._placer.place(handout, ticket, futures.append)
            return await handout.ending
        finally:
            futures.clear()
            del self._office.handouts[run]
            if handout.desk:
                handout.desk.release(run)

    async def _watch(self) -> None:
        """A worker that has hung up, and that its scheduler has lost too, is dead. Any other has its lease."""
        desks = self._office.desks
        while True:
            await asyncio.sleep(_WATCH_SECONDS)
            for key, desk in [each for each in desks.items() if not each[1].socket]:
                if desk.address not in await self._placer.workers() and self._placer.has_scheduler and not desk.socket:
                    self._bury(desks.pop(key))

    def _bury(self, desk: Desk) -> None:
        desk.presence.close()
        with suppress(TeamError):  # The keeper sweeps too, and reports what goes wrong.
            self._engine.channel.call(leases.hub_sweep)
        # A run that had reported was not swept.
        for run in desk.runs:
            desk.finish(run, None)

    def _on_commit(self, tx: Tx | None) -> None:
        if tx and self._office.desks:
            waiting = any(desk.waits for desk in tuple(self._office.desks.values()))
            news = [e for e in tx.events if e.kind.startswith(_ROOM_NEWS) or (waiting and e.kind.endswith(_TASK_ENDS))]
            if news:
                self._engine.controller.soon(self._spread, news)

    def _spread(self, events: list[Event]) -> None:
        for desk in self._office.desks.values():
            # Of what a task ended with, a worker needs nothing.
            own = [e._replace(data=None) if e.task else e for e in events if not e.room or e.room in desk.rooms]
            if own:
                desk.tell("events", events=own)

    async def wind_up(self) -> None:
        for each in self._serving:
            each.cancel()
        await asyncio.gather(*self._serving, return_exceptions=True)

    def close(self) -> None:
        desks = list(self._office.desks.values())
        with suppress(TeamError):
            self._engine.channel.call(workers.workers_leave, [desk.holder for desk in desks])
        for desk in desks:
            desk.presence.close()
        self._listener.socket.close()
