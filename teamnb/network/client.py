"""A channel to a hub elsewhere. It reconnects by itself, and sends again whatever was not answered."""

import itertools
import math
import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Concatenate

from pydantic_core import from_json
from websockets.exceptions import WebSocketException
from websockets.sync.client import ClientConnection

from teamnb.domain import secrets
from teamnb.domain.errors import LimitError, NetworkError, NotAllowedError, StoreError, TeamError
from teamnb.domain.records import Actor, Holder
from teamnb.domain.settings import Settings
from teamnb.network import protocol
from teamnb.network.dialing import Credentials, dial
from teamnb.operations import wire
from teamnb.operations.channel import Channel, Site
from teamnb.operations.declare import OPERATIONS, Access, Operation
from teamnb.runtime.background import THREAD_NAME
from teamnb.store.transaction import Tx

_LONGEST_BACKOFF = 2.0
_HELLO_SECONDS = 10
# A glance outwaits only an outage as short as this.
_BLINK = 1.0


@dataclass
class _Pending:
    frame: str
    glance: bool
    answered: threading.Event = field(default_factory=threading.Event)
    answer: dict[str, Any] | None = None


class Link:
    """One socket, shared by every thread of this process that calls the hub. `home` is this machine's own."""

    remote = True
    deleted = False

    def __init__(self, credentials: Credentials, settings: Settings) -> None:
        assert credentials.identity
        self.credentials, self.settings = credentials, settings
        self.path, self.home = credentials.identity, credentials.identity.parent
        self.holder = Holder(os.urandom(8).hex(), remote=True)
        # Each is called, with no transaction to show, when the room has changed or may have.
        self.listeners: list[Callable[[Tx | None], None]] = []
        self.closed = self._winding_down = False
        self._ids = itertools.count(1)
        self._pending: dict[int, _Pending] = {}
        # Guards the socket and `_pending`, so that calls go out in the order of their ids.
        self._sending = threading.Lock()
        self._socket: ClientConnection | None = None
        self._ended: TeamError | None = None
        self._lost: tuple[float, str] | None = None
        self._retry_now = threading.Event()
        self._connect()
        threading.Thread(target=self._listen, name="teamnb link", daemon=True).start()

    def _connect(self) -> None:
        socket = dial(self.credentials, protocol.ROOM_PATH, self.holder.id)
        try:
            hello = from_json(socket.recv(_HELLO_SECONDS))["params"]
        except (WebSocketException, TimeoutError) as error:
            socket.close()
            raise NetworkError(f"The hub at {self.credentials.address} did not answer: {error}.") from None
        if "reason" in hello:
            raise NotAllowedError(hello["reason"])
        self.actor = Actor(hello["room"], hello["member"])
        for name in protocol.SHARED_SETTINGS:
            setattr(self.settings, name, hello["settings"][name])
        with self._sending:
            self._socket, self._lost = socket, None
            for pending in self._pending.values():
                self._send(pending)

    def _send(self, pending: _Pending) -> None:
        # If the socket has gone, the listener finds that out, and this is sent again over the next.
        with suppress(WebSocketException, OSError):
            if self._socket:
                self._socket.send(pending.frame)

    def _listen(self) -> None:
        while self._socket and not (self.closed or self._ended):
            with suppress(WebSocketException, OSError, ValueError, LookupError):
                for frame in self._socket:
                    self._receive(from_json(frame))
            self._drop_socket()
            self._reconnect()
        self._drop_socket()
        for pending in tuple(self._pending.values()):
            pending.answered.set()
        self._changed()

    def _drop_socket(self) -> None:
        socket, self._socket = self._socket, None
        if socket:
            socket.close()
            if socket.protocol.close_code == 1009:
                self._ended = LimitError("The hub closed the connection on a call that was too large. Join again.")

    def _receive(self, message: dict[str, Any]) -> None:
        if message.get("method") == "ended":
            self._ended = NotAllowedError(message["params"]["reason"])
        elif message.get("method") == "changed":
            self._changed()
        elif pending := self._pending.get(message["id"]):
            pending.answer = message
            pending.answered.set()

    def _changed(self) -> None:
        for callback in tuple(self.listeners):
            callback(None)

    def _reconnect(self) -> None:
        since, delay = time.monotonic(), 0.02
        self._lost = (since, "The connection was lost.")
        while not (self.closed or self._ended):
            try:
                self._connect()
            except NetworkError as error:
                self._lost = (since, str(error))
                self._retry_now.wait(delay)
                self._retry_now.clear()
                delay = min(delay * 2, 0.25 if self._pending else _LONGEST_BACKOFF)
            except TeamError as error:
                self._ended = error
            else:
                self._changed()
                return

    def request(self, method: str, params: str, run: int | None, declared: Operation, glance: bool = False) -> Any:
        self._check_usable()
        holding = {
            "code": {agent: (stored, now()) for agent, (stored, now) in tuple(self.holder.code.items())},
            "models": list(self.holder.models),
        }
        # This machine's keys are not the hub's to store.
        rest = secrets.redact(
            f'"method":"{method}","params":{params},"run":{run or "null"},"holding":{wire.dump(holding)}}}'
        )
        if (size := len(rest.encode()) + 100) > self.settings.max_frame_bytes:
            raise LimitError(
                f"This call has {size:,} bytes, and the hub's max_frame_bytes is {self.settings.max_frame_bytes:,}."
            )
        with self._sending:
            id = next(self._ids)
            oldest = next(iter(self._pending), id)
            pending = self._pending[id] = _Pending(f'{{"jsonrpc":"2.0","id":{id},"oldest":{oldest},{rest}', glance)
            self._send(pending)
        try:
            answer = self._await(pending, declared.writes, patient=bool(run) or _is_controller(declared))
        finally:
            with self._sending:
                del self._pending[id]
        if error := answer.get("error"):
            raise wire.error_named(error["data"]["type"], error["message"])
        return answer["result"]

    def _await(self, pending: _Pending, writes: bool, patient: bool) -> dict[str, Any]:
        started = time.monotonic()
        if self._lost:
            self._retry_now.set()
        while not pending.answered.wait(0.1) or pending.answer is None:
            self._check_usable()
            lost = self._lost
            if lost and pending.glance and time.monotonic() - lost[0] > _BLINK:
                raise NetworkError(lost[1])
            limit = 0 if self._winding_down else math.inf if patient else self.settings.reconnect_timeout
            if lost and time.monotonic() - max(started, lost[0]) > limit:
                doubt = " This change may or may not have been made." * (writes and lost[0] > started)
                raise NetworkError(
                    f"{lost[1]} Gave up after reconnect_timeout ({self.settings.reconnect_timeout:g} s).{doubt}"
                )
        return pending.answer

    def _check_usable(self) -> None:
        if self._ended:
            raise type(self._ended)(*self._ended.args)
        if self.closed:
            raise StoreError("This room's connection is closed. Join it again with teamnb.join(letter, name=...).")

    @property
    def usable(self) -> bool:
        return not (self.closed or self._ended)

    def wind_down(self) -> None:
        self._winding_down = True

    def close(self) -> None:
        self.closed = True
        self._retry_now.set()
        if socket := self._socket:
            socket.close()


def _is_controller(declared: Operation) -> bool:
    """Runs and their controller outwait any outage: giving up would lose a paid answer, or a claim."""
    return declared.access is Access.HOLDER and threading.current_thread().name == THREAD_NAME


class RemoteChannel(Channel):
    """The hub decides who is calling from the certificate. Of the actor, only its run is sent."""

    store: Link

    def call[**P, R](self, function: Callable[Concatenate[Tx, P], R], /, *args: P.args, **kwargs: P.kwargs) -> R:
        return self._request(function, args, kwargs, glance=False)

    def glance[**P, R](self, function: Callable[Concatenate[Tx, P], R], /, *args: P.args, **kwargs: P.kwargs) -> R:
        return self._request(function, args, kwargs, glance=True)

    def _request[R](self, function: Callable[..., R], args: tuple[Any, ...], kwargs: dict[str, Any], glance: bool) -> R:
        form = wire.form_of(function)
        params = form.write_arguments(args, kwargs)
        result: R = form.read_result(
            self.store.request(function.__name__, params, self.actor.run, OPERATIONS[function], glance)
        )
        return result


def connect(credentials: Credentials, settings: Settings) -> RemoteChannel:
    link = Link(credentials, replace(settings))
    return RemoteChannel(link, link.actor)


def is_usable(link: Site, credentials: Credentials) -> bool:
    return isinstance(link, Link) and link.usable and link.credentials == credentials
