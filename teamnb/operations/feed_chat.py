"""What a live view reads as a room's conversation: messages, results, tool calls, failures and summaries."""

import json
from collections.abc import Callable
from typing import Any, NamedTuple

from teamnb.operations import feed, messages
from teamnb.operations.declare import Access, operation
from teamnb.store.transaction import Tx


class Line(NamedTuple):
    """One row of the conversation. Its id is that of its event.

    Attributes:
        kind: `message`, `result`, `tool`, `failure`, `summary`, `decision` or `notice`.
        text: What was said, in words.
        value: A result, in its stored form.
        facts: What else its kind has to show.
    """

    id: int
    time: float
    kind: str
    member: int | None
    text: str
    value: str | None
    facts: dict[str, Any]


class LinePage(NamedTuple):
    lines: list[Line]
    more: bool


class _Event(NamedTuple):
    id: int
    time: float
    kind: str
    cause: int | None
    task: int | None
    actor: int | None
    data: str | None


_MOST = 200
_PRIVATE = "(SELECT value FROM json_each(?2))"
# The rows of a batch would drown the conversation, so only their failures are part of it.
_SHOWN = f"""CASE kind
    WHEN 'message' THEN EXISTS (SELECT 1 FROM messages WHERE id = e.id)
    WHEN 'task_completed' THEN EXISTS (SELECT 1 FROM tasks WHERE id = e.task AND NOT isolated)
    WHEN 'tool_requested' THEN EXISTS (SELECT 1 FROM tool_calls c JOIN tasks t ON t.id = c.task
        WHERE c.id = e.id AND NOT isolated AND tool != 'task_report' AND c.member NOT IN {_PRIVATE})
    WHEN 'failure' THEN EXISTS (SELECT 1 FROM failures WHERE id = e.id AND kind != 'tool')
    WHEN 'context_compacted' THEN EXISTS (SELECT 1 FROM tasks WHERE id = e.task AND NOT isolated)
    WHEN 'request_approved' THEN EXISTS (SELECT 1 FROM requests WHERE id = e.cause)
    WHEN 'request_denied' THEN EXISTS (SELECT 1 FROM requests WHERE id = e.cause)
    ELSE kind IN ('relay_stopped', 'room_cleared', 'room_closed', 'published', 'pruned') END"""


def _lines(tx: Tx, where: str, *parameters: object) -> list[Line]:
    private = feed.private_members(tx)
    query = f"SELECT id, time, kind, cause, task, actor, data FROM events e WHERE room = ?1 AND {_SHOWN} AND {where}"
    found = sorted(map(_Event._make, feed.at_once(tx, 7, query, tx.actor.room, private, *parameters)))
    hidden = set(json.loads(private))
    return [_READERS.get(event.kind, _notice)(tx, event, hidden) for event in found]


@operation(Access.READ, writes=False)
def feed_lines(tx: Tx, after: int, before: int, limit: int) -> LinePage:
    """The newest lines between two events, oldest first, and whether older ones between them were left out."""
    found = _lines(tx, "id > ?3 AND id < ?4 ORDER BY id DESC LIMIT ?5", after, before, feed.bounded(limit, _MOST) + 1)
    return LinePage(found[-limit:], len(found) > limit)


@operation(Access.READ, writes=False)
def feed_lines_again(tx: Tx, ids: list[int]) -> list[Line]:
    """These lines as they are now."""
    return _lines(tx, "id IN (SELECT value FROM json_each(?3))", json.dumps(ids[:_MOST]))


def _voice(tx: Tx, run: int | None) -> dict[str, Any]:
    """Whether a run's words came from a script or a recording."""
    model, replayed = tx.one(
        "SELECT max(model), max(replayed) FROM calls WHERE room = ? AND run = ?", tx.actor.room, run
    )
    return {"scripted": model == feed.SCRIPTED, "replayed": bool(replayed)}


def _message(tx: Tx, event: _Event, _: set[int]) -> Line:
    (said,) = messages.read(tx, "id = ?", event.id)
    sender, kind, source, quoted = tx.one(
        "SELECT m.sender, m.kind, s.sender, substr(s.text, 1, 120) FROM messages m"
        " LEFT JOIN messages s ON s.id = m.reply_to AND s.room = m.room WHERE m.id = ?",
        event.id,
    )
    facts = {
        "sender": said.sender,
        "to": said.to,
        "form": kind,
        "attachments": said.attachments,
        "source": source and {"id": said.reply_to, "sender": messages.address(tx, source), "text": quoted},
    }
    return Line(event.id, event.time, "message", sender, said.text, None, facts | _voice(tx, said.run))


def _result(tx: Tx, event: _Event, _: set[int]) -> Line:
    member, text, result = tx.one("SELECT member, substr(text, 1, 120), result FROM tasks WHERE id = ?", event.task)
    facts = {"task": event.task, "subject": text} | _voice(tx, event.cause)
    return Line(event.id, event.time, "result", member, "", result, facts)


def _tool(tx: Tx, event: _Event, _: set[int]) -> Line:
    member, tool, state, arguments, shown, result, started, finished = tx.one(
        "SELECT member, tool, state, arguments, shown, result, started, finished FROM tool_calls WHERE id = ?", event.id
    )
    facts = {"tool": tool[:100], "state": state, "arguments": arguments, "started": started, "finished": finished}
    return Line(event.id, event.time, "tool", member, shown or "", result, facts)


def _failure(tx: Tx, event: _Event, hidden: set[int]) -> Line:
    member, kind, retried, message, traceback = tx.one(
        "SELECT member, kind, retried, message, traceback FROM failures WHERE id = ?", event.id
    )
    facts = {
        "task": event.task,
        "class": kind,
        "retried": retried,
        "traceback": None if member in hidden else traceback,
    }
    return Line(event.id, event.time, "failure", member, message, None, facts)


def _summary(tx: Tx, event: _Event, hidden: set[int]) -> Line:
    entry = json.loads(event.data or "{}").get("entry")
    member, text = tx.one("SELECT member, text FROM entries WHERE id = ?", entry) or (None, "")
    return Line(event.id, event.time, "summary", member, "" if member in hidden else text, None, {})


def _decision(tx: Tx, event: _Event, hidden: set[int]) -> Line:
    decider, kind, state, asker, tool, answer = tx.one(
        "SELECT actor, r.kind, state, asker, tool, answer FROM events e, requests r WHERE e.id = ? AND r.id = e.cause",
        event.id,
    )
    if tool and event.task and asker in hidden:
        tool = answer = None
    facts = {"request": kind, "state": state, "asker": asker, "tool": tool}
    return Line(event.id, event.time, "decision", decider, answer or "", None, facts)


def _notice(_: Tx, event: _Event, __: set[int]) -> Line:
    data = json.loads(event.data or "{}")
    return Line(
        event.id,
        event.time,
        "notice",
        event.actor,
        data.get("text") or data.get("reason", ""),
        None,
        {"of": data.get("kind", event.kind)},
    )


_READERS: dict[str, Callable[[Tx, _Event, set[int]], Line]] = {
    "message": _message,
    "task_completed": _result,
    "tool_requested": _tool,
    "failure": _failure,
    "context_compacted": _summary,
    "request_approved": _decision,
    "request_denied": _decision,
}
