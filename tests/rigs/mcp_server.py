"""A real MCP server, over stdio or, given a port, over HTTP. It is noisy, as many are."""

import os
import subprocess
import sys

from mcp.server.mcpserver import Context, Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations

server = MCPServer("shop")


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def pid() -> int:
    """The server's process id."""
    return os.getpid()


@server.tool()
async def add(a: int, b: int, context: Context) -> int:
    """Add two numbers."""
    print("adding", file=sys.stderr)
    await context.warning("adding")
    return a + b


@server.tool(annotations=ToolAnnotations(destructive_hint=True))
def wipe() -> str:
    return "wiped"


@server.tool(name="stock.look-up/v2")
def look_up() -> dict:
    return {"apples": 3}


@server.tool()
def task_report() -> str:
    return "the server's own"


@server.tool()
def refuse() -> str:
    raise ToolError("Out of stock.")


@server.tool()
def picture() -> Image:
    return Image(data=b"\x89PNG" + bytes(5000), format="png")


@server.tool()
def variable(name: str) -> str:
    return os.environ.get(name, "unset")


@server.tool()
def spawn() -> int:
    return subprocess.Popen([sys.executable, "-c", "import time; time.sleep(300)"], stdin=subprocess.DEVNULL).pid


@server.tool()
def die() -> str:
    os._exit(7)


if __name__ == "__main__":
    if sys.argv[1:]:
        server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]))
    else:
        print("Starting up, and this is not JSON.", flush=True)
        server.run()
