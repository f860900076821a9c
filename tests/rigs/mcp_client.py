"""The `mcp` package's own client, for tests that are not coroutines."""

import os
import sys
from contextlib import ExitStack

from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters

from teamnb.operations.wire import error_named


def command(home, *arguments):
    """`teamnb mcp` on stdio."""
    words = ["-m", "teamnb", "mcp", "--home", str(home), *map(str, arguments)]
    return StdioServerParameters(command=sys.executable, args=words, env=dict(os.environ))


class McpClient:
    """Connects to a `command(...)`, a transport, or a server from `teamnb.mcp` in this process."""

    def __init__(self, server, **options):
        self._server, self._options, self._open = server, options, ExitStack()

    def __enter__(self):
        with ExitStack() as stack:
            self._portal = stack.enter_context(start_blocking_portal())
            client = Client(self._server, **self._options)
            self._client = stack.enter_context(self._portal.wrap_async_context_manager(client))
            self._open = stack.pop_all()
        return self

    def __exit__(self, *exception):
        self._open.close()

    def tools(self):
        return {tool.name: tool for tool in self._portal.call(self._client.list_tools).tools}

    def start(self, tool, /, **arguments):
        """A future of the call's raw result. Cancelling it cancels the call."""
        return self._portal.start_task_soon(self._client.call_tool, tool, arguments)

    def __call__(self, tool, /, **arguments):
        """The tool's result. A failure is raised as the error that it names."""
        result = self.start(tool, **arguments).result()
        if result.is_error:
            raise error_named(result.structured_content["error"], result.content[0].text)
        return result.structured_content["result"]
