"""The socket on which a hub hears its workers. Its authority lives in memory, so their credentials end with it."""

import asyncio
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError
from websockets.asyncio.server import ServerConnection, serve
from websockets.exceptions import ConnectionClosed
from websockets.typing import Subprotocol

from teamnb.agents import threads
from teamnb.cluster.desk import VERBS, Desk, Office
from teamnb.domain.errors import TeamError
from teamnb.domain.records import Actor
from teamnb.network import calls, certificates, protocol
from teamnb.network.calls import Call, failure, notice
from teamnb.network.protocol import Address
from teamnb.network.server import answer_knock, key_of
from teamnb.operations import wire
from teamnb.operations.declare import Access
from teamnb.runtime.listening import listen, reachable_name

_CLOSE_SECONDS = 0.25


class _Knock(BaseModel):
    run: int
    secret: str
    worker: str
    request: str


class Listener:
    """It is served on the controller's loop, which has no member's code to run."""

    def __init__(self, office: Office, interface: Address) -> None:
        self._office, self._settings = office, office.engine.store.settings
        reachable = reachable_name(interface.host)
        host = reachable if reachable == interface.host else self._settings.server_name or reachable
        with tempfile.TemporaryDirectory() as folder:
            self.authority = certificates.Authority(Path(folder))
            self._tls = certificates.server_context(self.authority, self.authority.server_file([host]), None)
        self.socket = listen(*interface)
        self.address = Address(host, self.socket.getsockname()[1])

    async def serve(self) -> None:
        """Until it is cancelled."""
        async with serve(
            self._connected,
            sock=self.socket,
            ssl=self._tls,
            subprotocols=[Subprotocol(protocol.SUBPROTOCOL)],
            max_size=protocol.SMALL_FRAME,
            compression=None,
            close_timeout=_CLOSE_SECONDS,
            # Its lease says whether a worker is alive.
            ping_timeout=None,
            server_header=None,
            logger=protocol.log,
        ):
            try:
                await asyncio.Future()
            finally:
                for desk in self._office.desks.values():
                    desk.tell("ended", reason="The hub has closed.")
                await asyncio.sleep(0)

    async def _connected(self, connection: ServerConnection) -> None:
        assert connection.request
        desk = self._office.desks.get(key_of(connection) or "")
        with suppress(ConnectionClosed):
            if connection.request.path == protocol.JOIN_PATH:
                await answer_knock(connection, self._enrol)
            elif desk is None:
                await connection.send(notice("ended", reason="This process is not one of the hub's workers."))
            else:
                await self._attend(desk, connection)

    def _enrol(self, frame: str | bytes) -> dict[str, str]:
        """Certify a key that a worker has made, if it shows the ticket of a run that is waiting for one."""
        with suppress(ValidationError, TeamError):
            knock = _Knock.model_validate_json(frame)
            if self._office.waiting(knock.run, knock.secret):
                key = certificates.key_in_request(knock.request)
                if (digest := certificates.key_digest(key)) not in self._office.desks:
                    self._office.desks[digest] = Desk(self._office, knock.worker)
                return {"certificate": self.authority.member_certificate(key)}
        return {"error": "No run is waiting for this ticket.", "authority": self.authority.pem}

    async def _attend(self, desk: Desk, connection: ServerConnection) -> None:
        desk.socket, desk.outbox = connection, asyncio.Queue()
        connection.protocol.max_message_size = self._settings.max_frame_bytes
        desk.outbox.put_nowait(calls.hello(Actor(), self._settings))
        try:
            async with asyncio.TaskGroup() as group:
                sending = group.create_task(_send(desk.outbox, connection))
                with suppress(ConnectionClosed):
                    async for frame in connection:
                        # A call still on its way over an earlier socket must not land after those sent again.
                        if desk.socket is not connection:
                            break
                        _take(desk, frame, group)
                        await asyncio.sleep(0)
                sending.cancel()
        finally:
            if desk.socket is connection:
                desk.socket = None


async def _send(outbox: asyncio.Queue[str], connection: ServerConnection) -> None:
    with suppress(ConnectionClosed):
        while True:
            await connection.send(await outbox.get())


def _take(desk: Desk, frame: str | bytes, group: asyncio.TaskGroup) -> None:
    desk.heard = time.monotonic()
    if isinstance(call := calls.read(frame), str):
        desk.outbox.put_nowait(call)
        return
    declared = wire.by_name().get(call.method)
    if declared and not declared.writes and declared.access is not Access.RUN:
        # A member may read a whole table, and no other run should wait for that.
        group.create_task(_read(desk, call))
        return
    while desk.receipts and (first := next(iter(desk.receipts))) < call.oldest:
        del desk.receipts[first]
    if call.id not in desk.receipts:
        desk.receipts[call.id] = _answer(desk, call)
    desk.outbox.put_nowait(desk.receipts[call.id])


async def _read(desk: Desk, call: Call) -> None:
    answer = await threads.in_thread(lambda: _answer(desk, call))
    desk.outbox.put_nowait(answer)


def _answer(desk: Desk, call: Call) -> str:
    try:
        return calls.success(call.id, wire.dump(_result(desk, call)))
    except TeamError as error:
        return failure(call.id, error, calls.REFUSED)
    except Exception as error:
        return failure(call.id, TeamError(f"The hub could not do {call.method}: {error!r}."), calls.INTERNAL)


def _result(desk: Desk, call: Call) -> Any:
    """An operation is called as the run's member, exactly as if the run were in this process."""
    if verb := VERBS.get(call.method):
        return verb(desk, **wire.form_of(verb).read_arguments(call.params))
    function = wire.operation_named(call.method).function
    return desk.channel_for(call.run).call(function, **wire.form_of(function).read_arguments(call.params))
