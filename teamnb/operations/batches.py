"""Many tasks at once: the rows of `room.map`. A batch is only a list of task ids, and is not itself stored."""

import json
from typing import NamedTuple

from teamnb.domain.states import STUCK
from teamnb.operations import leases, rows, tables, tasks
from teamnb.operations.clauses import IS_OPEN
from teamnb.operations.declare import Access, operation
from teamnb.operations.table_columns import UNKNOWN_USAGE
from teamnb.operations.table_filters import AMONG
from teamnb.store.transaction import Tx

_OURS = f"id {AMONG} AND +room = ? AND kind = 'task'"
# Each row's task, with whatever it assigned or set off, however indirectly.
_SPENT = f"""
WITH RECURSIVE work(row, id, room) AS (
    SELECT id, id, room FROM tasks WHERE {_OURS}
    UNION SELECT row, child.id, child.room FROM work JOIN tasks child ON child.parent = work.id
), spent AS (
    SELECT row, sum(c.input_tokens + c.output_tokens) AS tokens, sum(c.live_cost) AS cost,
        total({UNKNOWN_USAGE.format("input_tokens")}) AS no_tokens,
        total({UNKNOWN_USAGE.format("live_cost")}) AS no_cost
    FROM work CROSS JOIN runs r ON r.room = work.room AND r.task = work.id
    CROSS JOIN calls c ON c.room = r.room AND c.run = r.id GROUP BY row
)
SELECT total(NOT no_tokens AND tokens NOT NULL), total(CASE WHEN NOT no_tokens THEN tokens END),
    total(NOT no_cost AND cost NOT NULL), total(CASE WHEN NOT no_cost THEN cost END), count(*) FROM spent
"""


class Target(NamedTuple):
    """What has to be known before a batch is drafted. `room_for` is how many more tasks the room can take."""

    name: str
    is_function: bool
    max_chars: int
    room_for: int
    max_tasks: int


class RowStatus(NamedTuple):
    """`result` is in its stored form."""

    id: int
    state: str
    reason: str | None
    result: str | None


class Spent(NamedTuple):
    """What the `done` rows used. Tokens and cost are totals over the rows that are counted beside them."""

    done: int
    with_tokens: int
    tokens: int
    with_cost: int
    cost: float
    with_calls: int


@operation(Access.ASSIGN, writes=False)
def batch_target(tx: Tx, to: str) -> Target:
    member = tasks.assignee(tx, to)
    held = tx.value("SELECT count(*) FROM tasks WHERE room = ? AND kind = 'task'", member.room)
    is_function = bool(member.spec and member.spec.model is None)
    most = tx.settings.max_tasks
    return Target(member.name, is_function, tx.settings.max_message_chars, most - held, most)


@operation(Access.READ, writes=False)
def batch_leftovers(tx: Tx, to: str) -> list[int]:
    """Open rows that the caller has given this member."""
    query = (
        f"SELECT id FROM tasks WHERE room = ? AND {IS_OPEN} AND member = ?"
        " AND isolated = 1 AND assigner = ? AND +parent IS NULL AND +key IS NULL AND after IS NULL"
    )
    found = tx.values(query, tx.actor.room, rows.member_named(tx, to).id, tx.actor.member)
    return sorted(found)


@operation(Access.READ, writes=False)
def batch_dormant(tx: Tx, to: str) -> bool:
    """Whether a member's work stands still, and not because someone paused the room meaning to resume it."""
    if pausing := rows.pausing_room(tx):
        return pausing.paused != "asked"
    holders = tx.values("SELECT holder FROM holds WHERE member = ?", rows.member_named(tx, to).id)
    return not set(holders).difference(leases.lost_holders(tx))


@operation(Access.READ, writes=False)
def batch_rows(tx: Tx, ids: list[int]) -> list[RowStatus]:
    """Each task's status, in the order given."""
    query = f"SELECT id, state, result FROM tasks WHERE {_OURS}"
    found = {id: (state, result) for id, state, result in tx.cursor(query, json.dumps(ids), tx.actor.room)}
    why = tables.reasons(tx, [id for id, (state, _) in found.items() if state != "completed"])
    return [
        RowStatus(id, found[id][0], why.get(id), found[id][1])
        if id in found
        else RowStatus(id, "cancelled", "The room was cleared.", None)
        for id in ids
    ]


@operation(Access.READ, writes=False)
def batch_counts(tx: Tx, ids: list[int]) -> dict[str, int]:
    """How many of these tasks are in each state. One that was cleared away counts as cancelled."""
    query = f"SELECT state, count(*) FROM tasks WHERE {_OURS} GROUP BY state"
    counts = dict(tx.all(query, json.dumps(ids), tx.actor.room))
    gone = len(ids) - sum(counts.values())
    return counts | ({"cancelled": counts.get("cancelled", 0) + gone} if gone else {})


@operation(Access.READ, writes=False)
def batch_spent(tx: Tx, ids: list[int]) -> Spent:
    query = f"SELECT id FROM tasks WHERE {_OURS} AND +state IN ('completed', 'needs_help', 'failed')"
    done = tx.values(query, json.dumps(ids), tx.actor.room)
    with_tokens, tokens, with_cost, cost, with_calls = tx.one(_SPENT, json.dumps(done), tx.actor.room)
    return Spent(len(done), int(with_tokens), int(tokens), int(with_cost), cost, with_calls)


@operation(Access.ASSIGN)
def batch_retry(tx: Tx, ids: list[int], advice: str | None = None) -> list[int]:
    """Give fresh attempts to those that failed, need help or were cancelled, and say which they are."""
    stuck = [task.id for task in rows.tasks(tx, _OURS, json.dumps(ids), tx.actor.room) if task.state in STUCK]
    for id in stuck:
        tasks.task_retry(tx, id, None, advice)
    return stuck


@operation(Access.ASSIGN)
def batch_cancel(tx: Tx, ids: list[int]) -> int:
    """Cancel those that are open, and say how many."""
    query = f"SELECT id FROM tasks WHERE {_OURS} AND +{IS_OPEN}"
    unfinished = tx.values(query, json.dumps(ids), tx.actor.room)
    for id in unfinished:
        tasks.task_cancel(tx, id)
    return len(unfinished)
