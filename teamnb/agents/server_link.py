"""One connection to an MCP server, with its process if it has one."""

import asyncio
import logging
import os
import tempfile
import threading
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from typing import IO, Any
from urllib.parse import urlsplit

from fastmcp.client.transports import StdioTransport
from fastmcp.exceptions import ToolError
from pydantic_ai.mcp import MCPToolset
from pydantic_ai.messages import BinaryContent, ToolReturn

from teamnb.agents import tether
from teamnb.agents.dispatching import Shown
from teamnb.domain import secrets, values
from teamnb.domain.errors import SetupError, TeamError
from teamnb.domain.previews import preview

_quiet_threads: set[str | None] = set()
_NOWHERE = logging.NullHandler()


def _is_from_elsewhere(record: logging.LogRecord) -> bool:
    return record.threadName not in _quiet_threads


def _keep_quiet() -> None:
    """Both libraries would print into whichever cell is running. Logging that the user set up still gets `mcp`'s."""
    _quiet_threads.add(threading.current_thread().name)
    logging.getLogger("mcp").addHandler(_NOWHERE)
    for handler in logging.getLogger("fastmcp").handlers:
        handler.addFilter(_is_from_elsewhere)


def label_of(server: Any) -> str:
    """What to call a server, without its arguments or its URL's path, which can hold keys."""
    transport = server.client.transport
    if isinstance(transport, StdioTransport):
        return " ".join(Path(each).name for each in [transport.command, *filter(os.path.isfile, transport.args[:1])])
    if url := getattr(transport, "url", None):
        return urlsplit(str(url)).netloc.rpartition("@")[2]
    return str(getattr(getattr(transport, "server", None), "name", type(transport).__name__))


class Link:
    """It uses a copy of the user's toolset, which may also serve other members, or the user's own event loop."""

    def __init__(self, source: Any) -> None:
        self.source = source
        self._toolset: Any = None
        self._log: IO[str] | None = None
        self._open = AsyncExitStack()
        self._turn = asyncio.Lock()
        self._closed = False

    async def tools(self) -> list[Any]:
        """Asked afresh for each run, which also finds a server that has died since the last."""
        async with self._turn:
            if self._closed:  # Nothing would be left to end a new process.
                raise SetupError(f"The MCP server {label_of(self.source)!r} was ended with its room.")
            if self._toolset:
                with suppress(Exception):
                    return await self._list()
                await self._disconnect()
            try:
                await self._connect()
                return await self._list()
            except Exception as error:
                problem = f"did not start: {self._explain(error)}"
                await self._disconnect()
                raise SetupError(
                    f"The MCP server {label_of(self.source)!r} {problem}\nCheck its command or URL, or give a slow one "
                    "more time with MCPToolset(init_timeout=...). Then retry the task."
                ) from None

    async def _list(self) -> list[Any]:
        chosen = getattr(self.source, "_kept_tools", None)  # MCPToolset(tools=[...]) offers only those.
        return list(await self._toolset.list_tools() if chosen is None else chosen)

    async def _connect(self) -> None:
        _keep_quiet()
        client = self.source.client.new()
        if isinstance(given := client.transport, StdioTransport):
            self._log = self._open.enter_context(tempfile.TemporaryFile("a+", errors="replace"))  # noqa: SIM115
            command, *arguments = tether.tied([given.command, *given.args])
            log: Any = given.log_file or self._log
            client.transport = StdioTransport(command, arguments, given.env, given.cwd, keep_alive=False, log_file=log)
            self._open.push_async_callback(client.transport.close)
        toolset: Any = MCPToolset(client, tool_error_behavior="error", cache_tools=False)
        self._toolset = await self._open.enter_async_context(toolset)

    def _explain(self, error: BaseException) -> str:
        while inner := error.exceptions[0] if isinstance(error, BaseExceptionGroup) else None:
            error = inner
        said = ""
        if self._log:
            size = os.fstat(self._log.fileno()).st_size
            self._log.seek(max(size - 1500, 0))
            said = self._log.read().strip()
        text = f"{str(error) or type(error).__name__}" + f"\nIts last output:\n{said}" * bool(said)
        if url := getattr(self.source.client.transport, "url", None):
            text = text.replace(str(url), label_of(self.source))
        return secrets.redact(text)

    async def call(self, name: str, arguments: dict[str, Any]) -> Any:
        if self._toolset is None:
            await self.tools()
        try:
            result = await self._toolset.direct_call_tool(name, arguments)
        except ToolError as error:
            return Shown(f"Error: {error}", None, failed=True)
        except Exception as error:
            problem = self._explain(error)
            with suppress(SetupError):  # If it has died, the next call finds it running again.
                await self.tools()
            raise TeamError(
                f"The call to the MCP server {label_of(self.source)!r} failed, and may have taken effect: {problem}"
            ) from None
        return _storable(result.return_value if isinstance(result, ToolReturn) else result)

    async def close(self) -> None:
        self._closed = True
        await self._disconnect()

    async def _disconnect(self) -> None:
        self._toolset = self._log = None
        with suppress(Exception):  # It may be gone already.
            await self._open.pop_all().aclose()


def _storable(result: Any) -> Any:
    """Images and other binary parts are recorded whole. A model is only told of them."""
    parts = result if isinstance(result, list) else [result]
    if not any(isinstance(each, BinaryContent) for each in parts):
        return result
    words = [
        f"[{each.media_type}, {len(each.data):,} bytes: recorded, not shown]"
        if isinstance(each, BinaryContent)
        else preview(values.encode(each), 100_000)
        for each in parts
    ]
    kept = [{"media_type": p.media_type, "data": p.data} if isinstance(p, BinaryContent) else p for p in parts]
    return Shown("\n".join(words), kept)
