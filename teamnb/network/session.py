"""One member's connection, on the server: its calls, and telling it when its room changes."""

import asyncio
from contextlib import suppress
from functools import partial
from typing import Any

from websockets.asyncio.server import ServerConnection
from websockets.exceptions import ConnectionClosed

from teamnb.domain.errors import NotAllowedError, TeamError
from teamnb.domain.records import Actor, Holder
from teamnb.network import calls, protocol
from teamnb.network.calls import Call, failure
from teamnb.operations import invitations, remote, rows, wire
from teamnb.operations.declare import Operation, authorise
from teamnb.store.database import Store
from teamnb.store.transaction import Tx

_READS_AT_ONCE = 2


class Session:
    def __init__(self, store: Store, socket: ServerConnection, key: str, member: Actor, client: str) -> None:
        self._store, self._socket, self._key = store, socket, key
        self.room, self._member = member.room, member
        self.client = f"{member.member}-{client}"
        self.superseded = False
        self._admitted = False
        self._changed = asyncio.Event()
        self._check_access = True
        self._newest = 0
        self._reads = asyncio.Semaphore(_READS_AT_ONCE)

    def tell(self, newest: int | None, access: bool) -> None:
        """Changes pile into one notification, so a member that does not read costs nothing more."""
        self._newest = newest or self._newest
        self._check_access |= access
        if access or self._admitted:
            self._changed.set()

    async def serve(self) -> None:
        with suppress(ConnectionClosed):
            if not await self._still_a_member():
                return
            await self._socket.send(calls.hello(self._member, self._store.settings))
            async with asyncio.TaskGroup() as group:
                pushing = group.create_task(self._push())
                with suppress(ConnectionClosed):
                    async for frame in self._socket:
                        if self.superseded:
                            break
                        await self._take(frame, group)
                pushing.cancel()

    async def _push(self) -> None:
        with suppress(ConnectionClosed):
            while await self._changed.wait():
                self._changed.clear()
                if self._check_access and not await self._still_a_member():
                    return
                await self._socket.send(calls.notice("changed", event=self._newest if self._admitted else 0))

    async def _still_a_member(self) -> bool:
        def state(tx: Tx) -> str:
            return rows.member(tx, invitations.key_holder(tx, self._key).member or 0).state

        self._check_access = False
        try:
            self._admitted = self._store.read(Actor(), state) != "pending"
        except NotAllowedError as error:
            await self._socket.send(calls.notice("ended", reason=str(error)))
            await self._socket.close(protocol.ENDED)
            return False
        self._socket.protocol.max_message_size = (
            self._store.settings.max_frame_bytes if self._admitted else protocol.SMALL_FRAME
        )
        return True

    async def _take(self, frame: str | bytes, group: asyncio.TaskGroup) -> None:
        if isinstance(call := calls.read(frame), str):
            await self._socket.send(call)
            return
        try:
            declared = wire.operation_named(call.method)
        except TeamError as error:
            await self._socket.send(failure(call.id, error, calls.NO_SUCH_METHOD))
            return
        if declared.writes:
            # Writes are taken in the order they were sent. Yielding after each lets the other members have a turn.
            await self._socket.send(self._answer(call, declared))
            await asyncio.sleep(0)
        else:
            await self._reads.acquire()
            group.create_task(self._read(call, declared))

    async def _read(self, call: Call, declared: Operation) -> None:
        try:
            with suppress(ConnectionClosed):
                await self._socket.send(await asyncio.to_thread(self._answer, call, declared))
        finally:
            self._reads.release()

    def _answer(self, call: Call, declared: Operation) -> str:
        try:
            run = self._store.write if declared.writes else self._store.read
            result = run(Actor(), partial(self._work, call, declared))
        except TeamError as error:
            return failure(call.id, type(error)(str(error).replace(str(self._store.home), "(the hub)")), calls.REFUSED)
        except Exception as error:
            # Its text may hold the hub's paths or other members' data.
            return failure(
                call.id, TeamError(f"The hub could not do {call.method}: {type(error).__name__}."), calls.INTERNAL
            )
        return calls.success(call.id, result)

    def _work(self, call: Call, declared: Operation, tx: Tx) -> str:
        code: Any = {agent: (stored, partial(str, now)) for agent, (stored, now) in call.holding.code.items()}
        tx.holder = Holder(self.client, code, set(call.holding.models), remote=True)
        tx.actor = remote.identify(tx, self._key, call.run)

        def work() -> str:
            authorise(tx, declared)
            return wire.dump(declared.function(tx, **wire.form_of(declared.function).read_arguments(call.params)))

        return remote.once(tx, call.id, call.oldest, work) if declared.writes else work()
