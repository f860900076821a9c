"""Whether a wait is over, and why."""

import json
from collections.abc import Container
from typing import Literal, NamedTuple

from teamnb.domain.previews import excerpt
from teamnb.domain.records import TaskRow
from teamnb.domain.states import STUCK
from teamnb.operations import chains, rows
from teamnb.operations.declare import Access, operation
from teamnb.operations.tasks import why_not_done
from teamnb.store.transaction import Tx

Reason = Literal["done", "failed", "needs_you", "paused", "timeout"]

_UNFINISHED = "('waiting', 'queued', 'running', 'needs_help', 'failed', 'cancelled')"
_SHOWN = 5
# The given tasks, their prerequisites, and the tasks and questions that they wait on, however indirectly.
_INVOLVED = """id IN (
WITH RECURSIVE involved(id) AS (
    SELECT value FROM json_each(?)
    UNION SELECT value FROM involved JOIN tasks USING (id), json_each(after) WHERE waits_for = 'prerequisites'
    UNION SELECT child.id FROM involved JOIN tasks t USING (id) JOIN tasks child ON child.parent = t.id
        WHERE t.state IN ('waiting', 'needs_help')
) SELECT id FROM involved) AND +state != 'completed'"""


class Verdict(NamedTuple):
    reason: Reason
    message: str = ""


@operation(Access.READ, writes=False)
def standing_of_room(tx: Tx, since: int = 0, handed_out: Container[int] = ()) -> Verdict | None:
    """None while anything can move. Setbacks count if they came after the event `since`, or are `handed_out`."""
    here = tx.actor.room
    places = [here, *chains.rooms_reached(tx, here)]
    if any(_moving(tx, room) for room in places):
        return None
    unfinished = [
        task
        for room in places
        for task in rows.tasks(tx, f"room = ? AND state IN {_UNFINISHED} AND NOT replaced ORDER BY id", room)
        if task.state == "queued" or task.waits_for == "request" or (room == here and _counts(task, since, handed_out))
    ]
    return _verdict(tx, unfinished, questions=True)


def _counts(task: TaskRow, since: int, handed_out: Container[int]) -> bool:
    # What an agent assigned is that agent's to deal with, unless it is left needing a person.
    own = task.parent is None or task.state == "needs_help" or task.kind != "task"
    return own and (task.event > since or task.id in handed_out)


@operation(Access.READ, writes=False)
def standing_of_tasks(tx: Tx, ids: list[int]) -> Verdict | None:
    """None while these tasks may still complete without a person."""
    wanted = json.dumps(ids)
    unfinished = rows.tasks(tx, "id IN (SELECT value FROM json_each(?)) AND +state != 'completed'", wanted)
    if not unfinished:
        found = tx.value("SELECT count(*) FROM tasks WHERE id IN (SELECT value FROM json_each(?))", wanted)
        return Verdict("done") if found == len(set(ids)) else Verdict("failed", "The room was cleared.")
    if any(task.state == "running" for task in unfinished):
        return None
    involved = rows.tasks(tx, _INVOLVED, wanted)
    if any(_can_move(tx, task) for task in involved):
        return None
    verdict = _verdict(tx, involved)
    # A person is wanted only once the rest of the team has done what it can. A member's own wait is part of that.
    if verdict.reason != "failed" and not tx.actor.run and _moving(tx, tx.actor.room):
        return None
    return verdict


def _moving(tx: Tx, room: int) -> bool:
    if tx.one("SELECT 1 FROM tasks WHERE room = ? AND state = 'running'", room):
        return True
    return not rows.pausing_room(tx, room) and bool(
        tx.one(
            "SELECT 1 FROM members m WHERE room = ?1 AND EXISTS (SELECT 1 FROM holds WHERE member = m.id)"
            " AND EXISTS (SELECT 1 FROM tasks WHERE room = ?1 AND state = 'queued' AND member = m.id)"
            " UNION ALL SELECT 1 FROM tasks WHERE not_before IS NOT NULL AND +room = ?1 AND +state = 'waiting'",
            room,
        )
    )


def _can_move(tx: Tx, task: TaskRow) -> bool:
    if task.state == "running":
        return True
    if rows.pausing_room(tx, task.room):
        return False
    if task.state != "queued":
        return task.not_before is not None
    return _held(tx, task.member) and (bool(task.isolated) or task.member not in _members_waiting_on_caller(tx))


def _held(tx: Tx, member: int) -> bool:
    if ("held", member) not in tx.cache:
        tx.cache["held", member] = bool(tx.one("SELECT 1 FROM holds WHERE member = ?", member))
    return bool(tx.cache["held", member])


def _members_waiting_on_caller(tx: Tx) -> set[int]:
    """Members whose one run at a time is the caller's, or is above it and cannot end before it."""
    busy, task = set(), rows.own_task(tx)
    while task:
        if task.state == "running" and not task.isolated:
            busy.add(task.member)
        task = rows.task(tx, task.parent) if task.parent and task.kind == "task" else None
    return busy


def _verdict(tx: Tx, unfinished: list[TaskRow], questions: bool = False) -> Verdict:
    queued = [task for task in unfinished if task.state == "queued" or task.not_before]
    for id in dict.fromkeys(task.room for task in queued):
        if room := rows.pausing_room(tx, id):
            return Verdict("paused", f"{room.name!r} is paused. {room.pause_reason}")
    needs = [_offline(tx, member) for member in dict.fromkeys(task.member for task in queued)]
    asking = {task.id for task in unfinished if task.waits_for == "request"}
    for room_id in dict.fromkeys([tx.actor.room, *(task.room for task in unfinished)]):
        for task, text in tx.all("SELECT task, text FROM requests WHERE room = ? AND state = 'open'", room_id):
            if task in asking or (questions and room_id == tx.actor.room):
                needs.append(f"{excerpt(text, 300)} (see room.requests())")
    stalled = [task for task in unfinished if task.state == "needs_help" or task.waits_for == "code"]
    if needs or stalled:
        return Verdict("needs_you", _listed(needs[:_SHOWN] + _described(tx, stalled), len(needs) + len(stalled)))
    failed = [task for task in unfinished if task.state in STUCK] or unfinished
    return Verdict("failed", _listed(_described(tx, failed), len(failed))) if failed else Verdict("done")


def _offline(tx: Tx, member: int) -> str:
    name = rows.member(tx, member).name
    if _held(tx, member):
        return f"{name!r} has work queued behind the run that is waiting for it."
    return f"{name!r} is offline: no running process holds its code or key. Run the cell that adds it again."


def _described(tx: Tx, tasks: list[TaskRow]) -> list[str]:
    return [
        f"{task.kind.capitalize()} {task.id} for {rows.member(tx, task.member).name} "
        f"({task.state}): {excerpt(why_not_done(tx, task) or '', 600)}"
        for task in tasks[:_SHOWN]
    ]


def _listed(lines: list[str], total: int) -> str:
    return "\n".join(lines + [f"And {total - len(lines):,} more."] * (total > len(lines)))


@operation(Access.READ, writes=False)
def open_count(tx: Tx, ids: list[int] | None) -> tuple[int, int]:
    """How many of these tasks, or of all in the room's inboxes, are open, and how many there are."""
    is_open = "state IN ('waiting', 'queued', 'running')"
    where, parameter = (
        ("room = ?", tx.actor.room) if ids is None else ("id IN (SELECT value FROM json_each(?))", json.dumps(ids))
    )
    count, total = tx.one(f"SELECT total({is_open}), count(*) FROM tasks WHERE {where}", parameter)
    return int(count), total
