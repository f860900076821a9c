"""An MCP server over whatever lists tools and answers calls."""

import logging
from importlib.metadata import version
from typing import Any, Protocol

import mcp_types as types
from mcp.server.lowlevel import Server

from teamnb.agents.offers import Offer
from teamnb.agents.outside.tools import Reply
from teamnb.domain.errors import TeamError
from teamnb.operations.declare import OPERATIONS

NAME = "teamnb"
# Room for a result of max_result_chars in which every character is escaped.
LARGEST_MESSAGE = 32 * 2**20

# It would print into whichever cell is running. Logging that the user set up still gets it.
logging.getLogger("mcp").addHandler(logging.NullHandler())


class Counter(Protocol):
    async def offered(self) -> list[Offer]: ...
    async def call(self, name: str, arguments: dict[str, Any]) -> Reply: ...


def server_of(counter: Counter, instructions: str | None = None) -> Server[Any]:
    async def list_tools(*_: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[_described(offer) for offer in await counter.offered()])

    async def call_tool(_: object, params: types.CallToolRequestParams) -> types.CallToolResult:
        try:
            reply = await counter.call(params.name, params.arguments or {})
        except TeamError as error:
            reply = Reply.refusing(error)
        return types.CallToolResult(
            content=[types.TextContent(text=reply.text)],
            structured_content={"error": reply.error, "message": reply.text}
            if reply.error
            else {"result": reply.value},
            is_error=bool(reply.error),
        )

    return Server(
        NAME, version=version("teamnb"), instructions=instructions, on_list_tools=list_tools, on_call_tool=call_tool
    )


def _described(offer: Offer) -> types.Tool:
    definition = offer.definition
    reads = offer.operation is not None and not OPERATIONS[offer.operation].writes
    return types.Tool(
        name=definition.name,
        description=definition.description,
        input_schema=definition.parameters_json_schema,
        annotations=types.ToolAnnotations(read_only_hint=True) if reads else None,
    )
