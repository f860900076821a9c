"""JSONL in OpenAI's chat format: a line for what the room shared, then a line for each model context."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain, groupby
from typing import Any

from teamnb.agents.history import response_of, text_of
from teamnb.domain.records import Entry
from teamnb.exports import markdown
from teamnb.exports.conversation import Conversation
from teamnb.exports.copy import Copy
from teamnb.store.transaction import to_json

Message = dict[str, Any]

# JSON allows these in a string, but many readers take them for the end of a line.
_BREAKS = {ord(each): ascii(each)[1:-1].replace("\\x", "\\u00") for each in "\x85\u2028\u2029"}


def write(copy: Copy) -> Iterator[str]:
    conversation = Conversation(copy)
    yield from _line(_shared(conversation), [])
    contexts = conversation.all(
        "SELECT member, lane, id, task, role, text, data FROM entries"
        " WHERE member IN (SELECT id FROM members WHERE room = ?1) AND role != 'summary' ORDER BY member, lane, id"
    )
    setups = _setups(conversation)
    for (member, lane), found in groupby(contexts, key=lambda row: row[:2]):
        instructions, tools = setups.get((member, lane), (None, {}))
        entries = (Entry(id, task, role, text, json.loads(data or "{}")) for *_, id, task, role, text, data in found)
        system = [{"role": "system", "content": instructions}] if instructions else []
        yield from _line(chain(system, _context(entries, conversation.names[member])), list(tools.values()))


def _line(messages: Iterable[Message], tools: list[Any]) -> Iterator[str]:
    count = 0
    for count, message in enumerate(messages, 1):
        yield ('{"messages":[' if count == 1 else ",") + to_json(message).translate(_BREAKS)
    if count:
        offered = [{"type": "function", "function": each} for each in tools]
        yield "]" + f',"tools":{to_json(offered)}'.translate(_BREAKS) * bool(tools) + "}\n"


def _name(name: str) -> str:
    """The format allows few characters in a name."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)[:64]


def _shared(conversation: Conversation) -> Iterator[Message]:
    agents = {id for (id,) in conversation.db.execute("SELECT id FROM members WHERE agent")}
    for step in conversation.steps():
        if step.kind in ("message", "task", "result"):
            content = markdown.shown(step.value or "null") if step.kind == "result" else step.text
            yield {
                "role": "assistant" if step.member in agents else "user",
                "name": _name(step.who),
                "content": content,
            }


def _setups(conversation: Conversation) -> dict[tuple[int, int], tuple[str, dict[str, Any]]]:
    """For each context, its latest instructions and every tool that it was offered."""
    stored = dict(conversation.all("SELECT digest, data FROM setups WHERE room = ?1"))
    parsed: dict[str, Any] = {}
    found: dict[tuple[int, int], tuple[str, dict[str, Any]]] = {}
    for member, lane, digest in conversation.all(
        "SELECT e.member, lane, setup FROM calls c JOIN entries e ON e.id = last_entry"
        " WHERE c.room = ?1 AND purpose != 'summary' GROUP BY 1, 2, 3 ORDER BY max(c.id)"
    ):
        if digest in stored:
            setup = parsed[digest] = parsed.get(digest) or json.loads(stored[digest])
            earlier = found.get((member, lane), ("", {}))[1]
            found[member, lane] = setup["instructions"], earlier | {each["name"]: each for each in setup["tools"]}
    return found


def _context(entries: Iterable[Entry], name: str) -> Iterator[Message]:
    unanswered: list[str] = []
    for entry in entries:
        if entry.role == "tool":
            unanswered = [id for id in unanswered if id != entry.data["id"]]
            yield {"role": "tool", "tool_call_id": entry.data["id"], "content": entry.text}
        elif entry.role == "user":
            yield {"role": "user", "content": text_of(entry)}
        else:
            calls = response_of(entry).tool_calls
            unanswered = [call.tool_call_id for call in calls]
            asked = [
                {
                    "id": call.tool_call_id,
                    "type": "function",
                    "function": {"name": call.tool_name, "arguments": call.args},
                }
                for call in calls
            ]
            message: Message = {
                "role": "assistant",
                "name": _name(name),
                "content": entry.text or (None if calls else ""),
            }
            yield message | ({"tool_calls": asked} if calls else {})
    for id in unanswered:
        yield {"role": "tool", "tool_call_id": id, "content": "No result: the model had not been told one yet."}
