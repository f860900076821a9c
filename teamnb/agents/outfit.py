"""All that this process holds for running members and that the store cannot keep."""

import asyncio
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from teamnb.agents import connections
from teamnb.agents.code import Code, Outside
from teamnb.agents.connections import Connection
from teamnb.agents.contracts import NO_CONTRACT, Contract
from teamnb.domain.records import Claim, Holder, MemberRow, ModelSpec


class Outfit:
    """Code by agent, connections by model, and contracts by task."""

    def __init__(self, holder: Holder) -> None:
        self.holder = holder
        self._code: dict[int | None, Code] = {}
        self._connections: dict[ModelSpec, Connection] = {}
        self._starting = asyncio.Lock()
        self.contracts: dict[int, Contract] = {}
        # Held from storing a task until its contract is in place, since its run can start in between.
        self.assigning = threading.Lock()
        # For each provider that sent a 429, the loop's time at which to call it again.
        self.quiet_until: dict[str, float] = {}
        # If set, the only members that this process runs, whatever else it could.
        self.only: frozenset[int] | None = None

    def bind(self, agent: int, code: Code, fingerprint: str | None) -> None:
        self._code[agent] = code
        elsewhere = isinstance(code.function, Outside) and not code.function.runs_here
        if code.fingerprint and fingerprint and not elsewhere:
            self.holder.code[agent] = (fingerprint, code.fingerprint.current)
        else:
            self.holder.code.pop(agent, None)

    def unbind(self, agent: int) -> bool:
        return self.holder.code.pop(agent, None) is not None

    def code(self, member: MemberRow) -> Code:
        assert member.spec
        if member.spec.borrows_from:
            lent = self._code[member.spec.borrows_from].offers
            return Code(offers={name: lent[name] for name in member.spec.tools if name in lent})
        return self._code[member.agent] if member.spec.code else Code()

    @contextmanager
    def using(self, connection: Connection | None) -> Iterator[None]:
        """Put a connection in place before the change that needs it, and take it back if that is refused."""
        if connection is None:
            yield
            return
        before = self._connections.get(connection.spec)
        self._put(connection.spec, connection)
        try:
            yield
        except BaseException:
            self._put(connection.spec, before)
            raise

    def key_for(self, spec: ModelSpec) -> str | None:
        """The key that was given for a model, if this process holds it."""
        connection = self._connections.get(spec) if spec.held_as else None
        return connection.key if connection else None

    def share(self, spec: ModelSpec, other: ModelSpec) -> None:
        """Let a copy of a member use the key or model object that this process holds for the original."""
        if spec in self._connections and other not in self._connections:
            self._put(other, replace(self._connections[spec], spec=other))

    def _put(self, spec: ModelSpec, connection: Connection | None) -> None:
        if connection:
            self._connections[spec] = connection
            self.holder.models.add(spec)
        else:
            self._connections.pop(spec, None)
            self.holder.models.discard(spec)

    def ready_for(self, member: MemberRow) -> bool:
        """Whether this process has the member's code and key. A key may come from the environment."""
        if not self.holder.can_run(member) or (self.only is not None and member.id not in self.only):
            return False
        spec = member.spec and member.spec.model
        if spec is None or spec in self._connections or connections.is_embedded(spec.name, spec.base_url):
            return True
        return self._reconnect(spec)

    def _reconnect(self, spec: ModelSpec) -> bool:
        if connection := connections.reconnect(spec):
            self._put(spec, connection)
        return connection is not None

    async def connection(self, spec: ModelSpec) -> Connection:
        if spec.held_as is None and spec in self._connections and self._connections[spec].refused:
            self._reconnect(spec)
        if spec not in self._connections:
            async with self._starting:
                if spec not in self._connections:
                    self._put(spec, await connections.start_embedded(spec))
        return self._connections[spec]

    def contract(self, claim: Claim) -> Contract:
        if not claim.output and not claim.task.bound_by:
            return NO_CONTRACT
        with self.assigning:
            return self.contracts.get(claim.task.id) or Contract.from_stored(claim.output)
