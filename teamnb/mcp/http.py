"""Streamable HTTP, for callers that have the bearer token and name this server in Host and Origin."""

import hashlib
import hmac
import os
import secrets
import socket
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import uvicorn
from mcp.server.lowlevel import Server
from mcp.server.transport_security import TransportSecuritySettings
from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from teamnb.agents.outside.serving import LARGEST_MESSAGE
from teamnb.domain.errors import InvalidError, SetupError
from teamnb.store.home import write_atomically

TOKEN_VARIABLE = "TEAMNB_MCP_TOKEN"
_SHORTEST_TOKEN = 16
_LOOPBACK = ("127.0.0.1", "localhost", "::1")


def token_for(home: Path, member: str) -> tuple[str, str]:
    """The token, and where it is. Each member's is its own, and lasts, so that a client is set up only once."""
    place = TOKEN_VARIABLE
    if (token := os.environ.get(TOKEN_VARIABLE)) is None:
        file = home / f"mcp-{hashlib.sha256(member.encode()).hexdigest()[:12]}.token"
        if not file.exists():
            write_atomically(file, secrets.token_urlsafe(32).encode())
        token, place = file.read_text(), str(file)
    if len(token.strip()) < _SHORTEST_TOKEN:
        raise InvalidError(f"The token in {place} is too short to be safe. Use {_SHORTEST_TOKEN} characters or more.")
    return token.strip(), place


def _guarded(app: ASGIApp, token: str) -> ASGIApp:
    async def guard(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "lifespan":
            scheme, _, given = Headers(scope=scope).get("authorization", "").partition(" ")
            if scheme.lower() != "bearer" or not hmac.compare_digest(given.encode("latin-1"), token.encode()):
                text = "Send the token of this `teamnb mcp` in the header `Authorization: Bearer TOKEN`."
                return await PlainTextResponse(text, 401, {"WWW-Authenticate": "Bearer"})(scope, receive, send)
        await app(scope, receive, send)

    return guard


def _bracketed(host: str) -> str:
    return f"[{host}]" if host.count(":") > 1 and not host.startswith("[") else host


class Endpoint:
    """It listens from the start, so a client can connect as soon as `url` is known."""

    def __init__(self, server: Server[Any], token: str, host: str, port: int, names: Iterable[str] = ()) -> None:
        try:
            self._socket = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
        except (OSError, OverflowError) as error:
            raise SetupError(f"Cannot listen on {host}:{port}: {error}. Choose another --host or --port.") from None
        port = self._socket.getsockname()[1]
        self.url, self.is_private = f"http://{_bracketed(host)}:{port}/mcp", host in _LOOPBACK
        known = [_bracketed(name) for name in (*_LOOPBACK, host, *names)]
        app = server.streamable_http_app(
            json_response=True,
            json_cancel_on_disconnect=True,
            stateless_http=True,
            max_request_body_size=LARGEST_MESSAGE,
            transport_security=TransportSecuritySettings(
                # A tunnel can arrive under any port. A page on another port is another site, however.
                allowed_hosts=[*known, *(f"{name}:*" for name in known)],
                allowed_origins=[f"http://{name}:{port}" for name in known],
            ),
        )
        self._server = uvicorn.Server(uvicorn.Config(_guarded(app, token), log_level="warning", ws="none"))

    async def serve(self) -> None:
        await self._server.serve([self._socket])
