"""Reading a tool call as the Agent Client Protocol describes it."""

import json
import re
from typing import Any

from teamnb.agents.offers import Offer
from teamnb.agents.outside.conversation import Step
from teamnb.agents.outside.serving import NAME

_LIKE = dict.fromkeys(("read", "search"), "read_file") | dict.fromkeys(("edit", "delete", "move"), "write_file")
# The protocol does not say which server a tool is from. Agents put it in the name, before or after the tool's.
_FROM_THE_ROOM = re.compile(rf"(?:Tool: )?(?:mcp(?:__|[_.]))?{NAME}(?:__|[_./])(\w+)|(\w+) \({NAME} MCP Server\)")


def is_the_rooms(call: dict[str, Any], offers: list[Offer]) -> bool:
    """The whole name must match, and the kind: the title of a shell command is whatever the model wrote."""
    if origin := _origin(call):
        return bool(origin.get("server_name") == NAME)
    match = _FROM_THE_ROOM.fullmatch(call.get("name") or call.get("title", ""))
    tool = match and (match[1] or match[2])
    return call.get("kind", "other") == "other" and any(offer.definition.name == tool for offer in offers)


def _origin(call: dict[str, Any]) -> dict[str, Any] | None:
    """Gemini CLI names the server in an extension."""
    match call.get("field_meta"):
        case {"gemini-cli": {"mcp": dict() as origin}}:
            return origin
    return None


def step_of(call: dict[str, Any]) -> Step:
    kind = call.get("kind", "other")
    diffs = [
        {key: each.get(key) for key in ("path", "old_text", "new_text")}
        for each in call.get("content", ())
        if each.get("type") == "diff"
    ]
    paths = list(dict.fromkeys(each["path"] for each in [*call.get("locations", ()), *diffs]))
    arguments = {"title": call.get("title"), "input": call.get("raw_input"), "paths": paths, "diffs": diffs}
    return Step(
        call["tool_call_id"],
        call.get("name") or (kind == "other" and call.get("title")) or kind,
        {key: value for key, value in arguments.items() if value},
        _LIKE.get(kind, "run_python"),
        paths,
    )


def output_of(call: dict[str, Any]) -> str:
    blocks = [each["content"] for each in call.get("content", ()) if each.get("type") == "content"]
    if texts := [block["text"] for block in blocks if block.get("type") == "text"]:
        return "\n".join(texts)
    raw = call.get("raw_output", "")
    return raw if isinstance(raw, str) else json.dumps(raw, ensure_ascii=False)
