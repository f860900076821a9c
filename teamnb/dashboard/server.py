"""The dashboard's HTTP server. It answers GET, and changes nothing."""

import json
import socket
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Self
from urllib.parse import parse_qsl

from teamnb.dashboard import page
from teamnb.dashboard.guard import TOKEN_HEADER, Guard
from teamnb.dashboard.homes import Homes
from teamnb.dashboard.viewers import Viewers
from teamnb.domain import tokens
from teamnb.domain.errors import InvalidError, NotFoundError, TeamError
from teamnb.domain.hosts import bracketed
from teamnb.runtime.listening import listen, reachable_name


class _Server(ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, listener: socket.socket, guard: Guard, viewers: Viewers) -> None:
        super().__init__(listener.getsockname(), _Handler, bind_and_activate=False)
        self.socket.close()
        self.socket = listener
        self.guard, self.calls = guard, {"begin": viewers.begin, "next": viewers.next, "look": viewers.look}


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = 30

    def do_GET(self) -> None:
        guard, (path, _, rest) = self.server.guard, self.path.partition("?")
        query, hosts = dict(parse_qsl(rest)), self.headers.get_all("Host", [])
        route = path.removeprefix(guard.prefix) if path.startswith(guard.prefix) else None
        if len(hosts) != 1 or not guard.knows(hosts[0]):
            self._reply(403, "The dashboard does not answer to that host name. Use the address that it printed.")
        elif not tokens.matches(self.headers.get(TOKEN_HEADER) or query.get("token", ""), guard.token):
            self._reply(401, "The token is missing or wrong. Use the whole address that the dashboard printed.")
        elif route == "" or f"{path}/" == guard.prefix:
            self._page(route == "", rest)
        elif route and route in self.server.calls:
            self._call(route, query)
        else:
            self._reply(404, f"Nothing is here. The dashboard is at {guard.prefix}")

    def _page(self, has_slash: bool, query: str) -> None:
        # The page finds its calls relative to itself.
        if has_slash:
            self._reply(200, page.html(), "text/html")
        else:
            self._reply(307, "", location=f"{self.server.guard.prefix}?{query}")

    def _call(self, route: str, query: dict[str, str]) -> None:
        try:
            self._reply(200, json.dumps(self.server.calls[route](query)), "application/json")
        except TeamError as error:
            self._reply({NotFoundError: 404, InvalidError: 400}.get(type(error), 503), str(error))

    def _refuse(self) -> None:
        self._reply(405, "The dashboard only reads.", allow="GET")

    do_POST = do_PUT = do_PATCH = do_DELETE = _refuse

    def _reply(self, status: int, text: str, kind: str = "text/plain", **extra: str) -> None:
        body = text.encode(errors="replace")
        headers = {
            "Content-Type": f"{kind}; charset=utf-8",
            "Content-Length": str(len(body)),
            "Content-Security-Policy": page.policy(),
            "Cache-Control": "no-store",
            "Referrer-Policy": "no-referrer",
            "X-Content-Type-Options": "nosniff",
        }
        self.send_response(status)
        for name, value in (headers | extra).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def handle(self) -> None:
        with suppress(ConnectionError):
            super().handle()

    def log_message(self, format: str, *args: object) -> None:
        """Addresses hold the token, so they are not logged."""


class Dashboard:
    """A dashboard that is being served. `url` holds its token, so treat it as a password."""

    def __init__(self, homes: Homes, host: str, port: int, prefix: str, allow_remote: bool, token: str | None) -> None:
        guard, self._homes = Guard(host, prefix, allow_remote, token), homes
        self._server = _Server(listen(host, port), guard, Viewers(homes))
        self.port, self.token = self._server.socket.getsockname()[1], guard.token
        self._address = f"http://{bracketed(reachable_name(host))}:{self.port}{guard.prefix}"
        self.url = f"{self._address}?token={guard.token}"
        threading.Thread(target=self._server.serve_forever, args=[0.2], name="teamnb-dashboard", daemon=True).start()

    def close(self) -> None:
        """Stop serving."""
        self._server.shutdown()
        self._server.server_close()
        self._homes.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Dashboard at {self._address}; .url has its token>"
