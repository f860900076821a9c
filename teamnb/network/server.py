"""Serving a hub: the listening socket, joining, and following the ledger for everyone who is connected."""

import asyncio
import json
import re
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from pathlib import Path

from pydantic import BaseModel, ValidationError
from websockets.asyncio.server import ServerConnection, serve
from websockets.exceptions import ConnectionClosed
from websockets.http11 import Request, Response
from websockets.typing import Subprotocol

from teamnb.domain.errors import InvalidError, SetupError, TeamError
from teamnb.domain.records import Actor
from teamnb.network import certificates, protocol
from teamnb.network.protocol import Address
from teamnb.network.session import Session
from teamnb.operations import invitations, membership, remote
from teamnb.operations.channel import LocalChannel
from teamnb.runtime.listening import listen, reachable_name
from teamnb.store.transaction import Tx

# How soon a write by another process that shares the home folder is pushed.
_POLL_SECONDS = 0.05
_JOIN_SECONDS = 10
_CLIENT_ID = re.compile(r"[0-9a-f]{8,32}")


class _Knock(BaseModel):
    secret: str
    name: str
    request: str


class Server:
    """A hub that is being served, in the background, until it is closed.

    Attributes:
        host: The name or address that letters give.
        port: The port it listens on.
    """

    def __init__(self, channel: LocalChannel, host: str, port: int) -> None:
        if not (isinstance(host, str) and host and isinstance(port, int) and 0 <= port < 65536):
            raise InvalidError(
                f"Cannot serve on host={host!r}, port={port!r}. Give an address, and a port from 0 to 65535."
            )
        self._channel, self._interface = channel, host
        settings = channel.store.settings
        self._authority = certificates.Authority(channel.store.home)
        self.host = settings.server_name or reachable_name(host)
        own_file = settings.tls_certificate or self._authority.server_file([self.host, "localhost", "127.0.0.1", "::1"])
        self._tls = certificates.server_context(self._authority, own_file, settings.tls_key)
        trusted = _read_authority(settings.tls_authority) if settings.tls_certificate else self._authority.pem
        self._listener = _listen(host, port, channel.call(invitations.server_port))
        self.port: int = self._listener.getsockname()[1]
        channel.call(invitations.server_record, self.host, self.port, trusted)
        channel.call(remote.receipts_expire)
        self._sessions: dict[str, Session] = {}
        self._loop = asyncio.new_event_loop()
        self._stopping, self._written = asyncio.Event(), asyncio.Event()
        self._seen = channel.call(remote.changes_since, None).last_event
        channel.store.listeners.append(self._on_commit)
        self._thread = threading.Thread(target=self._run, name="teamnb server", daemon=True)
        self._thread.start()

    @property
    def url(self) -> str:
        return str(Address(self.host, self.port))

    @property
    def closed(self) -> bool:
        return not self._thread.is_alive()

    def listens_on(self, host: str, port: int) -> bool:
        return host == self._interface and port in (0, self.port)

    def close(self) -> None:
        """Stop listening. Members reconnect by themselves if it is served again on the same port."""
        if self._on_commit in self._channel.store.listeners:
            self._channel.store.listeners.remove(self._on_commit)
            self._loop.call_soon_threadsafe(self._stopping.set)
            self._thread.join(1.5)

    def __enter__(self) -> Server:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Server at {self.url}, {'closed' if self.closed else f'{len(self._sessions)} connected'}>"

    def _on_commit(self, tx: Tx | None) -> None:
        if tx and tx.events and not self._written.is_set():
            with suppress(RuntimeError):  # The loop has closed.
                self._loop.call_soon_threadsafe(self._written.set)

    def _run(self) -> None:
        self._loop.set_exception_handler(lambda _, context: protocol.log.debug("%s", context))
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._main())

    async def _main(self) -> None:
        async with serve(
            self._connected,
            sock=self._listener,
            ssl=self._tls,
            process_request=self._screen,
            subprotocols=[Subprotocol(protocol.SUBPROTOCOL)],
            max_size=protocol.SMALL_FRAME,
            max_queue=2,
            compression=None,
            close_timeout=1,
            # A member's kernel can be busy for as long as a lease without having gone.
            ping_timeout=self._channel.store.settings.lease,
            server_header=None,
            logger=protocol.log,
        ):
            following = asyncio.create_task(self._follow())
            await self._stopping.wait()
            following.cancel()

    async def _follow(self) -> None:
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(_POLL_SECONDS):
                    await self._written.wait()
            self._written.clear()
            with suppress(TeamError):  # A store that cannot be read is reported to each call.
                self._spread(self._channel.call(remote.changes_since, self._seen))

    def _spread(self, changes: remote.Changes) -> None:
        self._seen = changes.last_event
        if changes.rooms:
            for session in self._sessions.values():
                if changes.access or session.room in changes.rooms:
                    session.tell(changes.rooms.get(session.room), changes.access)

    def _screen(self, connection: ServerConnection, request: Request) -> Response | None:
        """Refuse, with the reason, before a socket is opened."""
        if protocol.SUBPROTOCOL not in "".join(request.headers.get_all("Sec-WebSocket-Protocol")):
            return connection.respond(
                HTTPStatus.BAD_REQUEST,
                f"This is a teamnb hub, which speaks {protocol.SUBPROTOCOL}. Use teamnb.join(letter).",
            )
        if request.path == protocol.JOIN_PATH:
            return None
        key = key_of(connection)
        if key is None:
            return connection.respond(
                HTTPStatus.UNAUTHORIZED, "No client certificate was given. Join with a letter to get one."
            )
        try:
            self._channel.call(invitations.key_holder, key)
        except TeamError as error:
            return connection.respond(HTTPStatus.FORBIDDEN, str(error))
        return None

    async def _connected(self, connection: ServerConnection) -> None:
        assert connection.request
        if connection.request.path == protocol.JOIN_PATH:
            await answer_knock(connection, self._join)
            return
        key, client = key_of(connection) or "", "".join(connection.request.headers.get_all(protocol.CLIENT_HEADER))
        member: Actor = self._channel.call(invitations.key_holder, key)
        session = Session(
            self._channel.store, connection, key, member, client if _CLIENT_ID.fullmatch(client) else connection.id.hex
        )
        # A call still on its way over an earlier socket must not land after the ones sent again over this one.
        if earlier := self._sessions.get(session.client):
            earlier.superseded = True
        self._sessions[session.client] = session
        try:
            await session.serve()
        finally:
            if self._sessions.get(session.client) is session:
                del self._sessions[session.client]

    def _join(self, frame: str | bytes) -> dict[str, str]:
        try:
            knock = _Knock.model_validate_json(frame)
            key = certificates.key_in_request(knock.request)
            member = self._channel.call(
                invitations.invitation_accept, knock.secret, knock.name, certificates.key_digest(key)
            )
            room = self._channel.acting_as(member).call(membership.membership_read).room
        except ValidationError:
            return {
                "error": "This is not a request to join.",
                "type": InvalidError.__name__,
                "authority": self._authority.pem,
            }
        except TeamError as error:
            return {"error": str(error), "type": type(error).__name__}
        return {"certificate": self._authority.member_certificate(key), "room": room}


async def answer_knock(connection: ServerConnection, answer: Callable[[str | bytes], dict[str, str]]) -> None:
    """Take the one frame that a caller with no certificate may send."""
    with suppress(ConnectionClosed, TimeoutError):
        await connection.send(json.dumps(answer(await asyncio.wait_for(connection.recv(), _JOIN_SECONDS))))


def key_of(connection: ServerConnection) -> str | None:
    certificate = connection.transport.get_extra_info("ssl_object").getpeercert(binary_form=True)
    return certificates.key_in_certificate(certificate) if certificate else None


def _read_authority(path: str | None) -> str | None:
    try:
        return Path(path).read_text(encoding="ascii") if path else None
    except (OSError, ValueError) as error:
        raise SetupError(f"Cannot read tls_authority={path!r} as a PEM certificate: {error}.") from None


def _listen(host: str, port: int, last_port: int | None) -> socket.socket:
    if not port and last_port:
        # Members and letters know the hub by the port that it had before.
        with suppress(SetupError):
            return listen(host, last_port)
    return listen(host, port)
