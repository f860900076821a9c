"""Streamable HTTP, for callers that have the bearer token and name this server in Host and Origin."""

import hashlib
import os
import secrets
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
from teamnb.domain import hosts, tokens
from teamnb.runtime.listening import listen
from teamnb.store.home import write_atomically

TOKEN_VARIABLE = "TEAMNB_MCP_TOKEN"
_LOOPBACK = ("127.0.0.1", "localhost", "::1")


def token_for(home: Path, member: str) -> tuple[str, str]:
    """The token, and where it is. Each member's is its own, and lasts, so that a client is set up only once."""
    place = TOKEN_VARIABLE
    if (token := os.environ.get(TOKEN_VARIABLE)) is None:
        file = home / f"mcp-{hashlib.sha256(member.encode()).hexdigest()[:12]}.token"
        if not file.exists():
            write_atomically(file, secrets.token_urlsafe(32).encode())
        token, place = file.read_text(), str(file)
    return tokens.checked(token.strip(), f"The token in {place}"), place


def _guarded(app: ASGIApp, token: str) -> ASGIApp:
    async def guard(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "lifespan":
            scheme, _, given = Headers(scope=scope).get("authorization", "").partition(" ")
            if scheme.lower() != "bearer" or not tokens.matches(given.encode("latin-1"), token):
                text = "Send the token of this `teamnb mcp` in the header `Authorization: Bearer TOKEN`."
                return await PlainTextResponse(text, 401, {"WWW-Authenticate": "Bearer"})(scope, receive, send)
        await app(scope, receive, send)

    return guard


class Endpoint:
    """It listens from the start, so a client can connect as soon as `url` is known."""

    def __init__(self, server: Server[Any], token: str, host: str, port: int, names: Iterable[str] = ()) -> None:
        self._socket = listen(host, port)
        port = self._socket.getsockname()[1]
        self.url, self.is_private = f"http://{hosts.bracketed(host)}:{port}/mcp", hosts.is_loopback(host)
        known = [hosts.bracketed(name) for name in (*_LOOPBACK, host, *names)]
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
