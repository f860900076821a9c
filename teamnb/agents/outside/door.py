"""Where one outside agent's relay reaches the room's tools. Its secret is what makes a call that member's."""

import asyncio
import secrets
import sys
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any, cast

from mcp.server.stdio import stdio_server

from teamnb.agents.outside import relay, serving
from teamnb.domain import tokens

_KNOCK_SECONDS = 10


class _Stream:
    """A connection in the shape of the text files that MCP's stdio transport reads and writes."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer

    async def __aiter__(self) -> AsyncIterator[str]:
        async for line in self._reader:
            yield line.decode(errors="replace")

    async def write(self, text: str) -> None:
        self._writer.write(text.encode())

    async def flush(self) -> None:
        await self._writer.drain()


class Door:
    """`command` and `env` start a stdio MCP server, which is the one transport that every agent supports."""

    def __init__(self, counter: serving.Counter) -> None:
        self._server = serving.server_of(counter)
        self._listener: asyncio.Server | None = None
        self._visits: set[asyncio.Task[None]] = set()
        self.env = {relay.SECRET: secrets.token_hex(32)}
        self.command: list[str] = []

    async def open(self) -> None:
        self._listener = await asyncio.start_server(self._admit, "127.0.0.1", 0, limit=serving.LARGEST_MESSAGE)
        self.command = [sys.executable, "-I", "-S", relay.__file__, str(self._listener.sockets[0].getsockname()[1])]

    def _admit(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        visit = asyncio.create_task(self._serve(reader, writer))
        self._visits.add(visit)
        visit.add_done_callback(self._visits.discard)
        visit.add_done_callback(lambda _: writer.close())

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        secret, stream = self.env[relay.SECRET], cast(Any, _Stream(reader, writer))
        with suppress(Exception):  # A broken connection is the agent's to deal with.
            if tokens.matches(await asyncio.wait_for(reader.readexactly(len(secret)), _KNOCK_SECONDS), secret):
                async with stdio_server(stream, stream) as (incoming, outgoing):
                    await self._server.run(incoming, outgoing, self._server.create_initialization_options())

    def close(self) -> None:
        if self._listener:
            self._listener.close()
        for visit in self._visits:
            visit.cancel()
