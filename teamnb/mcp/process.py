"""The life of a `teamnb mcp` process."""

import asyncio
import signal
import sys
import threading
from collections.abc import Coroutine
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from typing import Any

from mcp.server.stdio import stdio_server

from teamnb.mcp import Served, http


def serve_stdio(member: Served) -> None:
    async def serve() -> None:
        async with stdio_server() as (incoming, outgoing):
            await member.server.run(incoming, outgoing, member.server.create_initialization_options())

    _until_stopped(serve())


def serve_http(home: Path, member: Served, host: str, port: int, names: list[str]) -> None:
    token, place = http.token_for(home, member.place)
    endpoint = http.Endpoint(member.server, token, host, port, names)
    print(f"Serving MCP at {endpoint.url} with the bearer token in {place}", flush=True)
    if not endpoint.is_private:
        print("teamnb: This is plain HTTP. Put TLS or a tunnel in front of it.", file=sys.stderr, flush=True)
    _until_stopped(endpoint.serve())


def _until_stopped(serving: Coroutine[Any, Any, None]) -> None:
    """Serve on another thread, since a read of stdin cannot be interrupted and the hub must still be closed."""
    over: Future[None] = Future()

    def serve() -> None:
        try:
            over.set_result(asyncio.run(serving))
        except BaseException as error:
            over.set_exception(error)

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    threading.Thread(target=serve, name="teamnb mcp", daemon=True).start()
    with suppress(KeyboardInterrupt):
        over.result()
