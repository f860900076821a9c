"""Finding the conversations in a log's records by their shape, whatever their keys are called."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from teamnb.domain.errors import LimitError

_BODY = {"content", "tool_calls", "function_call", "refusal"}
_ROLES = ("system", "developer", "user", "assistant", "tool", "function")
_DEEPEST = 30
_WIDE, _MOST_COPIES = 100, 5_000_000


class Conversation(NamedTuple):
    """`record` is what the objects around it hold, apart from conversations."""

    messages: list[Any]
    key: str | None = None
    record: Any = None


def is_message(value: Any) -> bool:
    if not isinstance(value, dict):
        return False
    if isinstance(value.get("role"), str):
        return value["role"].strip().lower() in _ROLES or not _BODY.isdisjoint(value)
    kind = value.get("type")
    is_autogen = (isinstance(kind, str) and kind.endswith(("Message", "Event"))) or "StructuredMessage[" in str(kind)
    return is_autogen and ("content" in value or "source" in value)


def conversations(records: Iterable[tuple[int, Any]], file: str, barren: list[str]) -> list[Conversation]:
    """A file's conversations. The places of records that hold none are added to `barren`."""
    found: list[Conversation] = []
    loose = Conversation([], None, {})
    for line, whole in records:
        # A JSON file that is a list of records is read as JSONL would be.
        listed = isinstance(whole, list) and not any(map(is_message, whole))
        for index, record in enumerate(whole if listed else [whole]):
            inner = [] if _speaks(record) else _within(record, (), 0)
            if inner:
                found += inner
            elif message := _lone_message(record):
                # A file with one message to a line is one conversation.
                found += [loose] * (not loose.messages)
                loose.messages.append(message)
            elif not _is_empty(record):
                barren.append(f"{file} line {line}" + f" item {index}" * listed)
    return found


def _is_empty(record: Any) -> bool:
    return all(each == [] for each in record.values()) if isinstance(record, dict) else record == []


def _speaks(record: Any) -> bool:
    """Whether a record is surely a message, and not one that describes a conversation with a `role` of its own."""
    return is_message(record) and record.get("role", "user") in _ROLES and not _BODY.isdisjoint(record)


def _lone_message(record: Any) -> Any:
    """A record that is a message, or that wraps one. The wrapper's fields are kept with it."""
    if is_message(record):
        return record
    keys = [key for key, value in record.items() if is_message(value)] if isinstance(record, dict) else []
    return {key: value for key, value in record.items() if key != keys[0]} | record[keys[0]] if len(keys) == 1 else None


def _within(node: Any, path: tuple[str, ...], depth: int) -> list[Conversation]:
    if isinstance(node, list) and any(map(is_message, node)):
        return [Conversation(node, ".".join(path) or None, {})]
    if depth > _DEEPEST or not isinstance(node, list | dict):
        return []
    if isinstance(node, list):
        return [each for item in node for each in _within(item, path, depth + 1)]
    if isinstance(node.get("agent_states"), dict):
        return list(_autogen_team(node, path, depth))
    inner = {key: _within(value, (*path, key), depth + 1) for key, value in node.items()}
    rest = {key: value for key, value in node.items() if not inner[key]}
    # Each conversation gets a copy of the fields around it, so a small file could fill any memory.
    if len(rest) > _WIDE and len(rest) * (count := sum(map(len, inner.values()))) > _MOST_COPIES:
        raise LimitError(f"One record has {len(rest):,} fields around {count:,} conversations. Split it into several.")
    return [each._replace(record=rest | each.record) for found in inner.values() for each in found]


def _autogen_team(team: dict[str, Any], path: tuple[str, ...], depth: int) -> Iterator[Conversation]:
    """A team's state holds its conversation once in the manager's thread, and again in each agent's context."""
    rest = {key: value for key, value in team.items() if key != "agent_states"}
    found = _within(team["agent_states"], (*path, "agent_states"), depth + 1)
    threads = [each for each in found if (each.key or "").endswith(".message_thread")]
    for each in threads or found:
        yield each._replace(record=each.record | rest)
