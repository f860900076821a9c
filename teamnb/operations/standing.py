"""Whether a wait is over, and why."""

import json
from collections.abc import Set
from typing import Literal, NamedTuple

from teamnb.domain.fingerprints import MCP_CLIENT, Fingerprint
from teamnb.domain.previews import excerpt
from teamnb.domain.records import TaskRow
from teamnb.domain.states import OPEN, STUCK
from teamnb.operations import chains, requests, rows
from teamnb.operations.clauses import IS_OPEN, state_in
from teamnb.operations.declare import Access, is_at_home, live_run, operation, require_at_home
from teamnb.operations.tasks import why_not_done
from teamnb.store.transaction import Tx

Reason = Literal["done", "failed", "needs_you", "paused", "timeout"]

_UNFINISHED = state_in(OPEN, STUCK)
_LIVE = "runs INDEXED BY one_live_run WHERE state = 'running'"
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
def standing_of_room(tx: Tx, since: int = 0, handed_out: Set[int] = frozenset()) -> Verdict | None:
    """None while anything can move. Setbacks count if they came after the event `since`, or are `handed_out`."""
    here = tx.actor.room
    places = [here, *chains.rooms_reached(tx, here)] if is_at_home(tx) else [here]
    if any(_moving(tx, room) for room in places):
        return None
    unfinished = [
        task
        for room in places
        for task in rows.tasks(tx, f"room = ? AND {_UNFINISHED} AND NOT replaced ORDER BY id", room)
        if _held_up(task) or task.waits_for == "request" or (room == here and _counts(task, since, handed_out))
    ]
    return _verdict(tx, unfinished, questions=True)


def _counts(task: TaskRow, since: int, handed_out: Set[int]) -> bool:
    # What an agent assigned is that agent's to deal with, unless it is left needing a person.
    own = task.parent is None or task.state == "needs_help" or task.kind != "task"
    return own and (task.event > since or task.id in handed_out)


@operation(Access.READ, writes=False)
def standing_of_tasks(tx: Tx, ids: list[int]) -> Verdict | None:
    """None while these tasks may still complete without a person."""
    own, wanted = live_run(tx).id if tx.actor.run else None, _visible(tx, ids)
    unfinished = rows.tasks(tx, "id IN (SELECT value FROM json_each(?)) AND +state != 'completed'", wanted)
    if not unfinished:
        found = tx.value("SELECT count(*) FROM tasks WHERE id IN (SELECT value FROM json_each(?))", wanted)
        return Verdict("done") if found == len(set(ids)) else Verdict("failed", "The room was cleared.")
    if any(task.state == "running" and _can_move(tx, task, own) for task in unfinished):
        return None
    involved = rows.tasks(tx, _INVOLVED, wanted)
    if any(_can_move(tx, task, own) for task in involved):
        return None
    verdict = _verdict(tx, [task for task in involved if task.room == tx.actor.room or is_at_home(tx)])
    if own:
        # A member sits out a pause. Were it told, it would find no result, and a pause would fail its task.
        return None if verdict.reason == "paused" else verdict
    # A person is wanted only once the rest of the team has done what it can.
    return None if verdict.reason != "failed" and _moving(tx, tx.actor.room) else verdict


def _visible(tx: Tx, ids: list[int]) -> str:
    """These tasks as JSON, if the caller may ask about them: a guest knows only of its own room."""
    wanted = json.dumps(ids)
    elsewhere = "SELECT 1 FROM tasks WHERE id IN (SELECT value FROM json_each(?)) AND +room != ?"
    if not is_at_home(tx) and tx.one(elsewhere, wanted, tx.actor.room):
        require_at_home(tx, "ask about another room's tasks")
    return wanted


def _held_up(task: TaskRow) -> bool:
    """Once nothing can move, these are the tasks that a pause or an absent member keeps from going on."""
    return task.state in ("queued", "running")


def _moving(tx: Tx, room: int) -> bool:
    if rows.pausing_room(tx, room):
        return bool(tx.one(f"SELECT 1 FROM {_LIVE} AND room = ? AND waits_on IS NULL", room))
    return bool(
        tx.one(
            "SELECT 1 FROM tasks WHERE room = ?1 AND state = 'running'"
            " UNION ALL SELECT 1 FROM members m WHERE room = ?1 AND EXISTS (SELECT 1 FROM holds WHERE member = m.id)"
            " AND EXISTS (SELECT 1 FROM tasks WHERE room = ?1 AND state = 'queued' AND member = m.id)"
            " UNION ALL SELECT 1 FROM tasks WHERE not_before IS NOT NULL AND +room = ?1 AND +state = 'waiting'",
            room,
        )
    )


def _can_move(tx: Tx, task: TaskRow, own: int | None) -> bool:
    """Whether a task can get further while the caller, and its run `own` if it is one, does nothing but wait."""
    if rows.pausing_room(tx, task.room):
        return task.state == "running" and _run_in_lane(tx, task)[1] is None
    if not _held_up(task):
        return task.not_before is not None
    return (task.state == "running" or _held(tx, task.member)) and not (own and _stands_behind(tx, task, own))


def _held(tx: Tx, member: int) -> bool:
    if ("held", member) not in tx.cache:
        tx.cache["held", member] = bool(tx.one("SELECT 1 FROM holds WHERE member = ?", member))
    return bool(tx.cache["held", member])


def _run_in_lane(tx: Tx, task: TaskRow) -> tuple[int | None, str | None]:
    """The task's live run or the one that it is queued behind, and what that run is blocked on."""
    lane = task.id if task.isolated else 0
    return tx.one(f"SELECT id, waits_on FROM {_LIVE} AND member = ? AND lane = ?", task.member, lane) or (None, None)


def _stands_behind(tx: Tx, task: TaskRow, own: int) -> bool:
    """Whether a task cannot end before the run `own` does, through any chain of inboxes and waits."""
    pending, seen = [task], set()
    while pending:
        run, waits_on = _run_in_lane(tx, pending.pop())
        if run == own:
            return True
        if waits_on and run not in seen:
            seen.add(run)
            pending += filter(_held_up, rows.tasks(tx, _INVOLVED, waits_on))
    return False


def _verdict(tx: Tx, unfinished: list[TaskRow], questions: bool = False) -> Verdict:
    queued = [task for task in unfinished if _held_up(task) or task.not_before]
    for id in dict.fromkeys(task.room for task in queued):
        if room := rows.pausing_room(tx, id):
            return Verdict("paused", f"{room.name!r} is paused. {room.pause_reason}")
    needs = [_offline(tx, member) for member in dict.fromkeys(task.member for task in queued)]
    asking = {task.id for task in unfinished if task.waits_for == "request"}
    for room_id in dict.fromkeys([tx.actor.room, *(task.room for task in unfinished)]):
        for id, task, kind in tx.all("SELECT id, task, kind FROM requests WHERE room = ? AND state = 'open'", room_id):
            # Someone who is waiting to join holds up no work.
            if task in asking or (questions and room_id == tx.actor.room and kind == "question"):
                needs.append(_request(tx, room_id, id))
    stalled = [task for task in unfinished if task.state == "needs_help" or task.waits_for == "code"]
    if needs or stalled:
        return Verdict("needs_you", _listed(needs[:_SHOWN] + _described(tx, stalled), len(needs) + len(stalled)))
    failed = [task for task in unfinished if task.state in STUCK] or unfinished
    return Verdict("failed", _listed(_described(tx, failed), len(failed))) if failed else Verdict("done")


def _request(tx: Tx, room: int, request: int) -> str:
    where = "" if room == tx.actor.room else f" of {rows.room(tx, room).name!r}"
    first, *rest = excerpt(requests.text_as_shown(tx, room, request), 3000).split("\n")
    return "\n".join([f"{first} (see room.requests(){where})", *rest])


def _offline(tx: Tx, member: int) -> str:
    name = rows.member(tx, member).name
    if _held(tx, member):
        return f"{name!r} cannot get to this work before the run that is waiting for it ends."
    spec = rows.member(tx, member).spec
    if spec and spec.code == Fingerprint(MCP_CLIENT).current():
        return (
            f"{name!r} is offline: no MCP client waits for its work. Start one on `teamnb mcp` that calls inbox_wait."
        )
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
    where, parameter = (
        ("room = ?", tx.actor.room) if ids is None else ("id IN (SELECT value FROM json_each(?))", _visible(tx, ids))
    )
    count, total = tx.one(f"SELECT total({IS_OPEN}), count(*) FROM tasks WHERE {where}", parameter)
    return int(count), total
