"""What a live view reads of tasks: a few cards for each state, and all there is to know of one."""

import json
import re
from typing import NamedTuple

from teamnb.domain.previews import preview
from teamnb.domain.replays import portable
from teamnb.domain.states import OPEN, TASK_MOVES
from teamnb.domain.tags import TAG
from teamnb.operations import feed, rows, tasks
from teamnb.operations.declare import Access, may_see_inside, operation
from teamnb.store.transaction import Tx


class TaskCard(NamedTuple):
    """`event` is its latest change of state, and `since` the time of that. `note` begins its result or its reason."""

    id: int
    key: str | None
    text: str
    member: int
    state: str
    waits_for: str | None
    attempts: int
    parent: int | None
    event: int
    since: float | None
    scripted: int | None
    replayed: int | None
    after: list[int]
    note: str | None


class Failure(NamedTuple):
    run: int
    message: str
    traceback: str | None


class TaskDetail(NamedTuple):
    """`inputs` and `result` are in their stored form. `story` is the `rows` of an `EventPage`."""

    card: TaskCard
    text: str
    reason: str | None
    inputs: str | None
    result: str | None
    models: list[str]
    runs: list[feed.RunBar]
    failures: list[Failure]
    story: str


MOST_CARDS = 2000
_NOTE = 160
_TABLE = re.compile(rf'\{{"{re.escape(TAG)}":"(?:frame|series)","rows":(\d{{1,18}}),')
_STORY = 500
_LAST_CALL = "FROM calls WHERE room = t.room AND run = (SELECT max(id) FROM runs WHERE room = t.room AND task = t.id)"
_CARDS = f"""
    SELECT id, key, substr(coalesce(text, (SELECT text FROM messages WHERE id = t.message), ''), 1, 200), member, state,
        waits_for, attempts, parent, event, (SELECT time FROM events WHERE id = t.event),
        (SELECT model = '{feed.SCRIPTED}' {_LAST_CALL}), (SELECT replayed {_LAST_CALL}), after,
        substr(iif(state = 'completed', result, reason), 1, {_NOTE * 4})
    FROM tasks t"""


def _cards(tx: Tx, where: str, *parameters: object) -> list[TaskCard]:
    found = feed.at_once(tx, len(TaskCard._fields), f"{_CARDS} WHERE {where}", *parameters)
    return [TaskCard._make((*row, json.loads(after or "[]"), _note(row[4], note))) for *row, after, note in found]


def _note(state: str, start: str | None) -> str | None:
    if state in OPEN or start in (None, "null") or not start:
        return None
    if state != "completed":
        return start[:_NOTE]
    if len(start) < _NOTE * 4:
        return preview(start, _NOTE * 4)[:_NOTE]
    # Only the start of a large result was read, so it cannot be parsed.
    if start[0] == '"':
        return start[1:_NOTE].replace("\\n", " ").replace('\\"', '"')
    if table := _TABLE.match(start):
        return f"A table of {int(table[1]):,} row{'s' * (table[1] != '1')}"
    return "A large result" if TAG in start else start[:_NOTE]


@operation(Access.READ, writes=False)
def feed_tasks(tx: Tx, limit: int) -> list[TaskCard]:
    """Up to `limit` tasks in each state: the next in line of those that are open, and the latest of the rest."""
    chosen = " UNION ALL ".join(
        f"SELECT * FROM (SELECT id FROM tasks WHERE room = ?1 AND state = '{state}' AND kind = 'task' AND NOT replaced"
        f" ORDER BY {'id' if state in OPEN else 'event DESC'} LIMIT ?2)"
        for state in TASK_MOVES
    )
    return _cards(tx, f"id IN ({chosen}) ORDER BY id", tx.actor.room, feed.bounded(limit, MOST_CARDS))


@operation(Access.READ, writes=False)
def feed_task(tx: Tx, task: int) -> TaskDetail:
    row, here = rows.task_in_room(tx, task), tx.actor.room
    (card,), status = _cards(tx, "id = ?", row.id), tasks.task_status(tx, row.id)
    failures = tx.all(
        "SELECT member, run, kind, message, traceback FROM failures WHERE room = ? AND task = ? ORDER BY id", here, task
    )
    query = (
        "SELECT DISTINCT model FROM calls"
        " WHERE room = ?1 AND run IN (SELECT id FROM runs WHERE room = ?1 AND task = ?2)"
    )
    models = tx.values(query, here, task)
    return TaskDetail(
        card,
        (status.text or card.text) if row.kind == "task" else card.text,
        status.reason,
        tx.value("SELECT inputs FROM tasks WHERE id = ?", task),
        status.result,
        [portable(model) for model in models],
        feed.runs(tx, "room = ? AND task = ?", here, task),
        [
            Failure(run, message, traceback if inside else None)
            for member, run, kind, message, traceback in failures
            if (inside := may_see_inside(tx, rows.member(tx, member))) or kind != "tool"
        ],
        feed.events(tx, "room = ? AND id >= ? AND task = ? ORDER BY id DESC LIMIT ?", here, task, task, _STORY).rows,
    )
