"""The hub's side of one worker process: the runs that it has in hand, and what it may ask for them."""

import asyncio
import os
import time
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field
from typing import Any, cast

from teamnb.agents.connections import Connection
from teamnb.api.engine import Engine
from teamnb.cluster.parcels import Parcel
from teamnb.cluster.protocol import Start
from teamnb.cluster.shipping import Given, Packer, SealedCode, SealedContract
from teamnb.domain import tokens
from teamnb.domain.errors import LeaseLostError, NotAllowedError
from teamnb.domain.fingerprints import Fingerprint
from teamnb.domain.records import AgentSpec, Claim, Ending, ModelSpec
from teamnb.network.calls import notice
from teamnb.operations import members, wire, workers
from teamnb.operations.channel import Channel
from teamnb.store.home import Presence


@dataclass(eq=False)
class Handout:
    """A run that has been claimed for the cluster."""

    claim: Claim
    parcels: dict[str, Parcel]
    secret: str = field(default_factory=lambda: os.urandom(16).hex())
    desk: Desk | None = None
    started: asyncio.Event = field(default_factory=asyncio.Event)
    ending: asyncio.Future[Ending | None] = field(default_factory=asyncio.Future)
    waits: dict[int, ExitStack] = field(default_factory=dict)


@dataclass
class Office:
    """What all the desks of a hub share."""

    engine: Engine
    packer: Packer
    handouts: dict[int, Handout] = field(default_factory=dict)
    # By the digest of the key that each worker made.
    desks: dict[str, Desk] = field(default_factory=dict)

    def waiting(self, run: int, secret: str) -> Handout | None:
        handout = self.handouts.get(run)
        return handout if handout and not handout.desk and tokens.matches(secret, handout.secret) else None


class Desk:
    def __init__(self, office: Office, address: str) -> None:
        self._office, self._engine, self._call = office, office.engine, office.engine.channel.call
        self.address, self.holder = address, os.urandom(8).hex()
        self.presence = Presence(self._engine.store.home, self.holder)
        self.runs: dict[int, Handout] = {}
        self.rooms: set[int] = set()
        self.waits = 0
        # When it last called, and the lease by which it paces its heartbeat.
        self.heard, self.lease = time.monotonic(), self._engine.store.settings.lease
        self.outbox: asyncio.Queue[str] = asyncio.Queue()
        self.socket: object = None
        # The answers to writes that the worker may not have had.
        self.receipts: dict[int, str] = {}

    def tell(self, method: str, **params: object) -> None:
        if self.socket:
            self.outbox.put_nowait(notice(method, **params))

    def _held(self, run: int | None) -> Handout:
        if run not in self.runs:
            raise LeaseLostError(f"Run {run} has ended or is not this worker's, so nothing more is taken from it.")
        return self.runs[run]

    def channel_for(self, run: int | None) -> Channel:
        return self._engine.stage.channel_for(self._held(run).claim)

    def release(self, run: int) -> None:
        handout = self.runs.pop(run)
        self._engine.stage.streaming.pop(run, None)
        for wait in handout.waits.values():
            wait.close()
        if handout.ending.cancelled() or not handout.ending.done():
            self.tell("stop", runs=[run])

    def start(self, run: int, secret: str) -> Start | None:
        """None if the run is over, or if any worker has started it already."""
        handout = self._office.waiting(run, secret)
        if handout is None or not self._call(workers.worker_start, run, self.holder):
            return None
        handout.desk, self.runs[run] = self, handout
        handout.started.set()
        self.lease = self._engine.store.settings.lease
        self.rooms.add(handout.claim.task.room)
        now, quiet_until = time.monotonic(), self._engine.outfit.quiet_until
        quiet = {provider: until - now for provider, until in quiet_until.items() if until > now}
        digests = {slot: parcel.digest for slot, parcel in handout.parcels.items()}
        return Start(handout.claim, digests, asdict(self._engine.store.settings), quiet)

    def parcel(self, run: int, slot: str) -> bytes:
        return self._held(run).parcels[slot].content

    def classes(self, run: int, named: list[tuple[str, str]]) -> dict[str, str]:
        """The digests of the parcels with these classes, which a run has met in another task's result."""
        handout = self._held(run)
        parcels = self._office.packer.classes(set(named), handout.claim)
        handout.parcels |= parcels
        return {slot: parcel.digest for slot, parcel in parcels.items()}

    def finish(self, run: int, ending: Ending | None) -> None:
        if not (future := self._held(run).ending).done():
            future.set_result(ending)

    def renew(self, runs: list[int]) -> list[int]:
        """The heartbeat. Returns those of these runs that are over, in case word of that was lost."""
        if self.runs:
            self._call(workers.worker_renew, self.holder)
        return [run for run in runs if run not in self.runs]

    def stream(self, pieces: list[tuple[int, int, list[str] | None]]) -> None:
        """For each run: how many pieces of its model's text stand, and those that follow, or None at the end."""
        streaming = self._engine.stage.streaming
        for run, kept, more in pieces:
            if more is None and run in self.runs:
                streaming.pop(run, None)
            elif more is not None and run in self.runs:
                streaming.setdefault(run, [])[kept:] = more

    def back_off(self, provider: str, seconds: float) -> None:
        quiet_until = self._engine.outfit.quiet_until
        if self.runs and time.monotonic() + seconds > quiet_until.get(provider, 0):
            quiet_until[provider] = time.monotonic() + seconds
            for desk in self._office.desks.values():
                desk.tell("quiet", seconds={provider: seconds})

    def fault(self, kind: str, message: str) -> None:
        """Have the hub's next wait raise what a run is waiting out, such as a full disk."""
        if self.runs:
            self._engine.controller.fail(wire.error_named(kind, message))

    def wait_begin(self, run: int, wait: int, ids: list[int]) -> None:
        """A member waits inside its run, which meanwhile takes none of the hub's slots."""
        controller = self._engine.controller
        stack = self._held(run).waits[wait] = ExitStack()
        self._count_wait(1)
        stack.callback(self._count_wait, -1)
        stack.enter_context(controller.lending_slot(self.channel_for(run), ids))
        controller.hurry()

    def _count_wait(self, change: int) -> None:
        self.waits += change

    def wait_end(self, run: int, wait: int) -> None:
        self._held(run).waits.pop(wait).close()

    def hold_code(self, run: int, agent: int, spec: AgentSpec, parcel: Parcel) -> None:
        """Keep the code of a member that a run has added."""
        channel = self.channel_for(run)
        if all(each.agent != agent for each in channel.call(members.member_rows)):
            raise NotAllowedError(f"Agent {agent} is not in the room of run {run}.")
        code = SealedCode(parcel=parcel, fingerprint=_Settled(spec.code) if spec.code else None)
        self._engine.bind(agent, code, spec, channel.actor.room)

    def hold_model(self, run: int, spec: ModelSpec, parcel: Parcel | None) -> None:
        """Keep a model that a run has chosen. No model is called here, so its connection has none."""
        room, nothing = self.channel_for(run).actor.room, cast(Any, None)
        if spec.held_as and spec.held_as.partition("/")[0] != str(room):
            raise NotAllowedError(f"That model is not one of the room of run {run}.")
        with self._engine.outfit.using(Given(spec, nothing, parcel=parcel) if parcel else Connection(spec, nothing)):
            self._engine.controller.keeper.changed(room)

    def hold_contract(self, run: int, ids: list[int], parcel: Parcel) -> None:
        """Keep the output type and check of tasks that a run has assigned."""
        contract = SealedContract()
        contract.parcel = parcel
        unfinished = self.channel_for(run).call(workers.tasks_unfinished, ids)
        self._engine.outfit.contracts.update(dict.fromkeys(unfinished, contract))


class _Settled(Fingerprint):
    """Sealed code reads nothing in this process, so its fingerprint stays what the worker said."""

    def __init__(self, digest: str) -> None:
        self._digest = digest

    def current(self) -> str:
        return self._digest


# What a worker may ask for besides operations.
VERBS: dict[str, Any] = {
    f"desk.{verb.__name__}": verb
    for verb in (
        Desk.start, Desk.parcel, Desk.classes, Desk.finish, Desk.renew, Desk.stream, Desk.back_off, Desk.fault,
        Desk.wait_begin, Desk.wait_end, Desk.hold_code, Desk.hold_model, Desk.hold_contract,
    )
}  # fmt: skip
