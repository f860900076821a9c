"""What one message of another tool's log says, who sent it, and the tools that it calls or answers."""

import json
from collections.abc import Iterator
from typing import Any

from teamnb.frames.building import parsed

_AUTOGEN_ROLES = {
    "SystemMessage": "system",
    "UserMessage": "user",
    "FunctionExecutionResultMessage": "tool",
    "ToolCallExecutionEvent": "tool",
    "CodeExecutionEvent": "tool",
}


def described(messages: list[Any]) -> Iterator[dict[str, Any]]:
    """A row for each item, even one that is not shaped like a message."""
    # Logs reuse ids, so a result belongs to the latest call with its id.
    tool_of: dict[str | None, str | None] = {}
    for raw in messages:
        message = raw if isinstance(raw, dict) else {"content": raw}
        role, calls, content = _role(message), list(_calls(message)), message.get("content")
        tool_of |= {call["id"]: call["name"] for call in calls}
        answers = list(_answers(message, role))
        tools = [call["name"] for call in calls] or [name or tool_of.get(id) for id, name in answers]
        tool = ", ".join(dict.fromkeys(filter(None, tools))) or None
        sender = message.get("name") or message.get("source") or (tool if role in ("tool", "function") else None)
        yield {
            "sender": _string(sender or role),
            "role": role,
            "text": _text(message.get("refusal") if content is None else content),
            "tool_calls": calls,
            "tool": tool,
            "tool_call_id": ", ".join(id for id, _ in answers if id) or None,
            "raw": raw,
        }


def _string(value: Any) -> str | None:
    return value if value is None or isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _role(message: dict[str, Any]) -> str | None:
    if "role" in message or not isinstance(message.get("type"), str):
        role = _string(message.get("role"))
        return role and role.strip().lower()
    return _AUTOGEN_ROLES.get(message["type"], "user" if message.get("source") == "user" else "assistant")


def _parts(value: Any) -> list[dict[str, Any]]:
    return [each for each in (value if isinstance(value, list) else [value]) if isinstance(each, dict)]


def _is_call(part: dict[str, Any]) -> bool:
    return part.get("type") == "tool_use" or {"name", "arguments"} <= part.keys()


def _calls(message: dict[str, Any]) -> Iterator[dict[str, Any]]:
    # AutoGen's summary of tool results lists again the calls that an earlier message made.
    listed = None if message.get("type") == "ToolCallSummaryMessage" else message.get("tool_calls")
    content = message.get("content")
    inline = filter(_is_call, _parts(content)) if isinstance(content, list) else ()
    for call in (*_parts(listed), *_parts(message.get("function_call")), *inline):
        body = next(iter(_parts(call.get("function") or call.get("custom"))), call)
        arguments = next((body[key] for key in ("arguments", "input", "args") if key in body), None)
        arguments = parsed(arguments) if isinstance(arguments, str) else arguments
        yield {"id": _string(call.get("id")), "name": _string(body.get("name")), "arguments": arguments}


def _answers(message: dict[str, Any], role: str | None) -> Iterator[tuple[str | None, str | None]]:
    """The id and the tool, where given, of each call whose result this is."""
    results = [part for part in _parts(message.get("content")) if "call_id" in part or "tool_use_id" in part]
    for part in results:
        yield _string(part.get("call_id", part.get("tool_use_id"))), _string(part.get("name"))
    if not results and role in ("tool", "function"):
        yield _string(message.get("tool_call_id")), _string(message.get("name"))


def _text(content: Any) -> str | None:
    if not isinstance(content, list):
        return _part_text(content) if isinstance(content, dict) and "text" in content else _string(content)
    texts = [text for text in map(_part_text, content) if text is not None]
    return "\n".join(texts) if texts else None


def _part_text(part: Any) -> str | None:
    if not isinstance(part, dict):
        return _string(part)
    if key := next((key for key in ("text", "refusal", "content") if key in part), None):
        return _text(part[key])
    # An image, a sound or a call stays in `raw`. Anything else is data, such as the rows that a tool returned.
    is_attachment = "type" in part or part.keys() == {"data"}
    return None if is_attachment or _is_call(part) else _string(part)
