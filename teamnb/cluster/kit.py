"""What a run finds on a worker in place of the hub's memory: an outfit, and an engine behind `turn.room`."""

import copy
import itertools
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, Concatenate, NoReturn, Self, cast

from teamnb.agents import connections
from teamnb.agents.code import Code
from teamnb.agents.connections import Connection
from teamnb.agents.contracts import Contract
from teamnb.agents.outfit import Outfit
from teamnb.api.engine import Engine
from teamnb.api.room import Room
from teamnb.api.seat import Seat
from teamnb.cluster import models, shipping
from teamnb.cluster.desk import Desk
from teamnb.cluster.link import WorkerLink
from teamnb.cluster.shelf import Shelf
from teamnb.domain.errors import NotAllowedError, TeamError
from teamnb.domain.records import AgentSpec, Claim, Holder, ModelSpec
from teamnb.network.client import RemoteChannel
from teamnb.operations.channel import Channel
from teamnb.runtime.controller import Controller
from teamnb.runtime.executor import Executor
from teamnb.store.transaction import Tx

_wait_numbers = itertools.count()


class _Passing(Executor):
    """What a run defines here is passed to the hub, for whichever worker comes to need it."""

    def connect(self, *given: Any) -> tuple[ModelSpec, Connection | None]:
        return models.connect(*given)

    def check(self, given: Code | Contract) -> None:
        shipping.pack_code(given) if isinstance(given, Code) else shipping.pack_contract(given)


class _Controller(Controller):
    """It lends its loop to the runs that the hub's controller has started, and starts none of its own."""

    async def _main(self) -> None:
        await self._stopping.wait()
        await self.stage.contexts.close()

    def _on_commit(self, tx: Tx | None) -> None:
        if tx:
            self.waits.note(tx)

    def hurry(self) -> None:
        pass

    def fail(self, error: BaseException) -> None:
        cast(WorkerLink, self.stage.channel.store).ask(Desk.fault, type(error).__name__, str(error))

    @contextmanager
    def lending_slot(self, channel: Channel, ids: list[int]) -> Iterator[None]:
        link, run, wait = cast(WorkerLink, channel.store), channel.actor.run or 0, next(_wait_numbers)
        link.ask(Desk.wait_begin, run, wait, ids)
        try:
            yield
        finally:
            with suppress(TeamError):  # The run has been ended.
                link.ask(Desk.wait_end, run, wait)


class _NoHub:
    def __getattr__(self, name: str) -> NoReturn:
        raise NotAllowedError("A run on a worker acts only in its own room. Do this in the hub's process.")


class WorkerEngine(Engine):
    controller_type = _Controller

    def __init__(self, link: WorkerLink) -> None:
        super().__init__(RemoteChannel(link, link.actor), lambda engine, channel: None, _NoHub())
        self.link, self.shelf, self.run = link, Shelf(link), 0
        self.controller.keeper.passive, self.controller.executor = True, _Passing()
        self.outfit.quiet_until = self.shelf.quiet_until

    def room_for(self, outfit: Outfit, channel: Channel) -> Room:
        """A run's `turn.room`."""
        engine = copy.copy(self)
        engine.outfit, engine.run = outfit, channel.actor.run or 0
        return Room(Seat(engine, _ReadingClasses(self.link, channel.actor).using(self.shelf)))

    def bind(self, agent: int, code: Code, spec: AgentSpec, room: int | None) -> None:
        self.link.ask(Desk.hold_code, self.run, agent, spec, shipping.pack_code(code))


class _ReadingClasses(RemoteChannel):
    """Fetches the classes of a task's result before that is decoded."""

    def using(self, shelf: Shelf) -> Self:
        self._shelf = shelf
        return self

    def acting_as(self, actor: Any) -> Self:
        return super().acting_as(actor).using(self._shelf)

    def call[**P, R](self, function: Callable[Concatenate[Tx, P], R], /, *args: P.args, **kwargs: P.kwargs) -> R:
        answer = super().call(function, *args, **kwargs)
        if isinstance(stored := getattr(answer, "result", None), str):
            self._shelf.load_classes(self.actor.run or 0, stored)
        return answer


class _Contracts(dict[int, Contract]):
    """Passes the contracts of the tasks that a run assigns to the hub."""

    def __init__(self, link: WorkerLink, run: int) -> None:
        self._link, self._run = link, run

    def __setitem__(self, id: int, contract: Contract) -> None:
        self.update([(id, contract)])

    def update(self, pairs: Any) -> None:
        for contract, group in itertools.groupby(pairs, key=lambda pair: pair[1]):
            self._link.ask(Desk.hold_contract, self._run, [id for id, _ in group], shipping.pack_contract(contract))


class RunOutfit(Outfit):
    """One run's own, since another on this worker may have begun with an earlier version of the same code."""

    def __init__(self, engine: WorkerEngine, claim: Claim, loaded: dict[str, Any]) -> None:
        super().__init__(Holder(""))
        self._engine, self._run, self._loaded = engine, claim.run, loaded
        self.quiet_until, self.contracts = engine.shelf.quiet_until, _Contracts(engine.link, claim.run)
        if "code" in loaded and claim.member.spec:
            self._code[claim.member.spec.borrows_from or claim.member.agent] = loaded["code"]

    def contract(self, claim: Claim) -> Contract:
        return self._loaded.get("contract") or super().contract(claim)

    async def connection(self, spec: ModelSpec) -> Connection:
        if connections.is_embedded(spec.name, spec.base_url):
            models.require_file(spec)
            return await self._engine.outfit.connection(spec)
        return self._engine.shelf.connection(spec, self._loaded.get("model"))

    @contextmanager
    def using(self, connection: Connection | None) -> Iterator[None]:
        yield
        if connection:
            parcel = shipping.pack_model(connection) if isinstance(connection, shipping.Given) else None
            self._engine.link.ask(Desk.hold_model, self._run, connection.spec, parcel)
