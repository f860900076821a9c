"""A member's context. It only grows, and it is always valid: every tool call in it gets its result."""

import json
from typing import Any, NamedTuple

from teamnb.domain.records import Entry, RunRow, TaskRow, ToolCallRow, columns
from teamnb.domain.states import TOOL_FINISHED
from teamnb.operations import briefing, messages, rows
from teamnb.operations.clauses import NEWEST
from teamnb.operations.declare import Access, allowed, live_run, operation
from teamnb.store.transaction import Tx, to_json

SELECT_TOOL_CALL = f"SELECT {columns(ToolCallRow)} FROM tool_calls"
_NO_RESULT = {
    "interrupted": "No result: the call was interrupted, and may or may not have taken effect.",
    "asking": "No result yet: the call waits for a decision.",
}


class Position(NamedTuple):
    """Where a run stands: the entries it has not loaded, and the tool calls it must finish before it goes on."""

    entries: list[Entry]
    calls: list[ToolCallRow]
    outstanding: bool


class Situation(NamedTuple):
    """What decides the tools that a run is offered."""

    agents: int
    leader: bool
    leads: bool
    leads_elsewhere: bool
    direct: bool
    attachments: list[str]


@operation(Access.RUN, writes=False)
def context_situation(tx: Tx) -> Situation:
    member, task = rows.caller(tx), rows.task(tx, live_run(tx).task)
    elsewhere = "SELECT 1 FROM rooms r JOIN members m ON m.id = leader WHERE agent = ? AND parent = ? AND r.id != ?"
    attached = tx.value("SELECT attachments FROM messages WHERE id = ?", task.message)
    return Situation(
        sum(each.agent is not None for each in rows.members(tx)),
        rows.room(tx).leader == member.id,
        allowed(tx, member, Access.MANAGE),
        bool(task.authority and tx.one(elsewhere, member.agent, rows.paying_room(tx).id, member.room)),
        rows.room(tx).direct is not None and bool(task.authority),
        json.loads(attached or "[]"),
    )


@operation(Access.RUN)
def context_advance(tx: Tx, loaded: int, limit: int, files: dict[str, Any] | None = None) -> Position:
    """Add whatever the member is due to be told, and say what comes next. It is safe to call at any point.

    Args:
        loaded: The last entry that the caller has.
        limit: The characters that a model may be shown of the values in one entry.
        files: For a message's attachments: a `note` that lists them, and the `images` among them.
    """
    run = live_run(tx)
    task = rows.task(tx, run.task)
    calls = untold_calls(tx, run)
    if task.kind == "compaction":
        answer_last_calls(tx, run)
    elif not tx.one("SELECT 1 FROM entries WHERE task = ? AND member = ?", task.id, run.member):
        _begin(tx, run, task, limit, files or {})
    elif all(call.state in TOOL_FINISHED for call in calls):
        _carry_on(tx, run, task, limit)
        calls = []
    return Position(entries(tx, run.member, run.lane, loaded), calls, briefing.has_outstanding(tx, task.id))


def _begin(tx: Tx, run: RunRow, task: TaskRow, limit: int, files: dict[str, Any]) -> None:
    parts = [briefing.opening(tx, task, limit), files.get("note"), _take_note(tx, task)]
    data = {
        "opening": True,
        "history": "" if task.isolated else briefing.unseen_messages(tx, task, limit),
        "digest": briefing.digest(tx),
        "images": files.get("images"),
        **_loose_ends(tx, run),
    }
    append(tx, run, "user", "\n\n".join(filter(None, parts)), {key: value for key, value in data.items() if value})


def _loose_ends(tx: Tx, run: RunRow) -> dict[str, Any]:
    """What must not carry over from the context's previous task: its orders, or a prompt that cannot be sent."""
    previous = _last_entry(tx, run)[1]
    latest = "SELECT stop_reason FROM runs WHERE room = ? AND task = ? ORDER BY id DESC LIMIT 1"
    if tx.value(latest, run.room, previous) in ("request_rejected", "context_overflow"):
        answered = "SELECT id FROM entries WHERE member = ? AND lane = ? AND role = 'assistant' ORDER BY id DESC"
        return {"withdraws": (tx.value(f"{answered} LIMIT 1", run.member, run.lane) or 0) + 1}
    if tx.value("SELECT state FROM tasks WHERE id = ?", previous) in ("cancelled", "failed"):
        return {"aside": "[The work above was called off. Do not go on with it.]"}
    return {}


def _carry_on(tx: Tx, run: RunRow, task: TaskRow, limit: int) -> None:
    """Tell a task that has begun what happened since: results, advice, news."""
    interleaved = _last_entry(tx, run)[1] != task.id
    answer_last_calls(tx, run)
    parts = [f"Back to this:\n{briefing.opening(tx, task, limit)}"] if interleaved else []
    for call in untold_calls(tx, run):
        parts.append(f"Your earlier call {call.tool}({call.arguments}) ended: {call.shown}")
        tx.update("tool_calls", call.id, told=1)
    parts.append(_take_note(tx, task))
    # News comes only at the start of a run, so that each batch of it wakes the member once.
    if news := tx.value("SELECT watching FROM tasks WHERE id = ?", task.id) and not _has_called(tx, run):
        parts.append(briefing.news(tx, task, limit))
        tx.update("tasks", task.id, watching=None)
    if text := "\n\n".join(filter(None, parts)):
        append(tx, run, "user", text, {"news": True} if news else None)


def _has_called(tx: Tx, run: RunRow) -> bool:
    return bool(tx.one("SELECT 1 FROM calls WHERE room = ? AND run = ?", run.room, run.id))


def _take_note(tx: Tx, task: TaskRow) -> str:
    note = tx.value("SELECT note FROM tasks WHERE id = ?", task.id)
    if note:
        tx.update("tasks", task.id, note=None)
    return f"{note}\nGo on with the task." if note else ""


def untold_calls(tx: Tx, run: RunRow) -> list[ToolCallRow]:
    where = "WHERE room = ? AND task = ? AND member = ? AND NOT told ORDER BY id"
    return [ToolCallRow._make(row) for row in tx.all(f"{SELECT_TOOL_CALL} {where}", run.room, run.task, run.member)]


def _last_entry(tx: Tx, run: RunRow) -> tuple[int, int | None, str]:
    last = "SELECT id, task, role FROM entries WHERE member = ? AND lane = ? ORDER BY id DESC LIMIT 1"
    return tx.one(last, run.member, run.lane) or (0, None, "")


def answer_last_calls(tx: Tx, run: RunRow) -> None:
    """If the context ends in tool calls, give each its result, or say why there is none."""
    entry, task, role = _last_entry(tx, run)
    if role != "assistant":
        return
    asked = tx.all(f"{SELECT_TOOL_CALL} WHERE room = ? AND task = ? AND entry = ? ORDER BY id", run.room, task, entry)
    for call in map(ToolCallRow._make, asked):
        finished = call.state in TOOL_FINISHED
        text = call.shown or "" if finished else _NO_RESULT.get(call.state, "No result: the call was not made.")
        insert(tx, run._replace(task=task or 0), "tool", text, {"tool": call.tool, "id": call.provider_id})
        if finished:
            tx.update("tool_calls", call.id, told=1)


def append(tx: Tx, run: RunRow, role: str, text: str, data: dict[str, Any] | None = None) -> int:
    answer_last_calls(tx, run)
    return insert(tx, run, role, text, data)


def insert(tx: Tx, run: RunRow, role: str, text: str, data: dict[str, Any] | None) -> int:
    return tx.insert(
        "entries",
        room=run.room, member=run.member, lane=run.lane, task=run.task, run=run.id,
        event=tx.last_event, role=role, text=text, data=to_json(data) if data else None,
    )  # fmt: skip


def entries(tx: Tx, member: int, lane: int, after: int = 0, through: int = NEWEST) -> list[Entry]:
    """A context's entries. From the start, those that its latest summary has retired are left out."""
    if not after:
        lookup = (
            "SELECT json_extract(data, '$.keeps') FROM entries INDEXED BY summaries"
            " WHERE member = ? AND lane = ? AND role = 'summary' AND id <= ? ORDER BY id DESC LIMIT 1"
        )
        kept = tx.value(lookup, member, lane, through)
        after = (kept or 1) - 1
    query = (
        "SELECT id, task, role, text, data FROM entries"
        " WHERE member = ? AND lane = ? AND id > ? AND id <= ? ORDER BY id"
    )
    found = tx.all(query, member, lane, after, through)
    return [Entry(id, task, role, text, json.loads(data) if data else {}) for id, task, role, text, data in found]


@operation(Access.RUN)
def context_prompt(tx: Tx, text: str, closing: bool = False) -> None:
    """Add a line from the controller to the caller's context."""
    append(tx, live_run(tx), "user", text, {"closing": True} if closing else None)


@operation(Access.RUN, writes=False)
def context_prose(tx: Tx) -> str | None:
    """The caller's latest answer for its task that called no tool, even if a summary has retired it."""
    run = live_run(tx)
    query = (
        "SELECT text FROM entries e WHERE task = ?1 AND member = ?2 AND role = 'assistant' AND text != ''"
        " AND json_extract(data, '$.cut') IS NULL"
        " AND id NOT IN (SELECT entry FROM tool_calls WHERE room = ?3 AND task = ?1) ORDER BY id DESC LIMIT 1"
    )
    prose: str | None = tx.value(query, run.task, run.member, run.room)
    return prose


@operation(Access.RUN)
def context_compact(tx: Tx, summary: str, keeps: int) -> None:
    """Retire the entries before `keeps` in favour of a summary. The task in hand stays, word for word."""
    run = live_run(tx)
    began = tx.one(
        "SELECT id, text FROM entries WHERE task = ? AND member = ? ORDER BY id LIMIT 1", run.task, run.member
    )
    data: dict[str, Any] = {"keeps": keeps} | ({"task": began[1]} if began and began[0] < keeps else {})
    entry = append(tx, run, "summary", summary, data)
    tx.emit("context_compacted", run.room, run.task, data={"entry": entry})


@operation(Access.RUN, writes=False)
def run_sender(tx: Tx, task: int) -> str:
    """Who sent the message, or assigned the task, that a run is for."""
    query = "SELECT coalesce(sender, assigner) FROM tasks t LEFT JOIN messages m ON m.id = message WHERE t.id = ?"
    sender = tx.value(query, rows.task_in_room(tx, task).id)
    return messages.address(tx, sender or rows.room(tx).owner)
