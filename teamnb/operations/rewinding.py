"""Putting a fork's rows back as they stood at its last event. They were copied as they stand now."""

import json
from collections.abc import Iterator
from itertools import groupby
from typing import Any

from teamnb.domain.states import OPEN, STOP_REASONS, TASK_MOVES, TOOL_FINISHED
from teamnb.store.transaction import Tx

_FRESH_STARTS = ("task_assigned", "task_retried", "task_reassigned")


def rewind(tx: Tx, room: int, moment: float) -> None:
    """Undo what came after `moment`. A task that changed later has 0 as its event."""
    later = "WHERE room = ?1 AND finished > ?2"
    for change in (
        f"runs SET state = 'running', stop_reason = NULL, finished = NULL {later}",
        f"requests SET state = 'open', answer = NULL, finished = NULL {later}",
        "calls SET state = 'running', entry = NULL, finished = NULL, input_tokens = NULL, cached_tokens = NULL,"
        f" output_tokens = NULL, cost = NULL, live_cost = NULL {later}",
    ):
        tx.write(f"UPDATE {change}", room, moment)
    changed = set(tx.values("SELECT id FROM tasks WHERE room = ? AND NOT event", room))
    for task, facts in list(_tasks_as_told(tx, room)):
        tx.update("tasks", task, **facts)
    _count_prerequisites(tx, room)
    for task in changed:
        _rewind_tool_calls(tx, room, task, moment)
        _rewind_watch(tx, room, task)


def _tasks_as_told(tx: Tx, room: int) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each task that changed later, as its events leave it."""
    ledger = tx.cursor(
        "SELECT task, id, time, kind, data FROM events WHERE room = ?1"
        " AND task IN (SELECT id FROM tasks WHERE room = ?1 AND NOT event) ORDER BY task, id",
        room,
    )
    for task, events in groupby(ledger, key=lambda event: event[0]):
        facts: dict[str, Any] = dict.fromkeys(("result", "note", "not_before"))
        facts |= {"attempts": 0, "resuming": 0, "rejections": 0, "reassigned": 0}
        for _, id, time, kind, data in events:
            _apply(facts, id, time, kind, json.loads(data or "{}"))
        yield task, facts


def _apply(facts: dict[str, Any], id: int, time: float, kind: str, data: dict[str, Any]) -> None:
    subject, _, state = kind.partition("_")
    if kind == "result_rejected":
        facts["rejections"] += 1
    if kind in _FRESH_STARTS:
        state = "queued"
        facts |= {"attempts": 0, "resuming": 0, "rejections": 0} | ({"member": data["to"]} if "to" in data else {})
        facts["reassigned"] |= kind == "task_reassigned"
    elif kind == "run_started":
        state = "running"
        facts |= {"attempts": facts["attempts"] + (not facts["resuming"]), "resuming": 0}
    elif subject not in ("task", "delivery") or state not in TASK_MOVES:
        return
    stop = STOP_REASONS.get(data.get("stop_reason", ""))
    if stop and stop.run == "suspended":
        facts["resuming"] = 1
    # Any other wait is found again when the task comes to start.
    waits_for = stop.waits_for if stop and state == "waiting" else None
    facts |= {"state": "queued" if state == "waiting" and not waits_for else state, "waits_for": waits_for, "event": id}
    facts |= {"finished": None, "reason": None} if state in OPEN else {"finished": time, "reason": data.get("reason")}


def _count_prerequisites(tx: Tx, room: int) -> None:
    # A discussion goes on when one speaker fails.
    for task, pending in tx.all(
        "SELECT task, sum(p.state != 'completed' AND (p.kind != 'discussion' OR p.finished IS NULL))"
        " FROM tasks p JOIN dependencies ON prerequisite = p.id WHERE p.room = ? GROUP BY task",
        room,
    ):
        tx.update("tasks", task, pending=pending)
    waiting = "state = 'waiting', waits_for = 'prerequisites'"
    tx.write(f"UPDATE tasks SET {waiting} WHERE room = ? AND state = 'queued' AND pending", room)


def _rewind_tool_calls(tx: Tx, room: int, task: int, moment: float) -> None:
    for id, member, entry, state, started, finished in tx.all(
        "SELECT id, member, entry, state, started, finished FROM tool_calls WHERE room = ? AND task = ?", room, task
    ):
        # The context is told of a call in the first entry after its end.
        query = (
            "SELECT 1 FROM entries e JOIN events v ON v.id = event WHERE e.task = ? AND member = ? AND e.id > ?"
            " AND v.time >= ?"
        )
        told = tx.one(query, task, member, entry, finished or 0)
        if state in TOOL_FINISHED and (finished <= moment if finished else told):
            tx.update("tool_calls", id, told=bool(told))
            continue
        asked = "SELECT id, state FROM requests WHERE room = ? AND task = ? AND tool_call = ? ORDER BY id DESC"
        request, decision = tx.one(asked, room, task, id) or (0, None)
        began = started is not None and started <= moment and decision != "open"
        if began and request:
            began = started >= tx.value("SELECT created FROM requests WHERE id = ?", request)
        state = "interrupted" if began else {None: "pending", "approved": "approved"}.get(decision, "asking")
        tx.update(
            "tool_calls",
            id,
            state=state,
            started=started if began else None,
            finished=None,
            shown=None,
            result=None,
            told=0,
        )


def _rewind_watch(tx: Tx, room: int, task: int) -> None:
    """A task that has not been told how the tasks it assigned went is still to be told."""
    last_told = tx.value(
        "SELECT max(event) FROM entries WHERE task = ? AND role = 'user' AND json_extract(data, '$.opening') IS NULL",
        task,
    )
    tx.write("UPDATE tasks SET heard = 0 WHERE parent = ? AND heard > ? AND NOT replaced", task, last_told or 0)
    slept = tx.value("SELECT max(id) FROM runs WHERE room = ? AND task = ? AND stop_reason = 'delegated'", room, task)
    tx.update("tasks", task, watching="null" if slept and slept > (last_told or 0) else None)
