"""Moving a task from state to state, and everything that follows from a move."""

import json
from typing import Any

from teamnb.domain.errors import ConflictError
from teamnb.domain.records import TaskRow
from teamnb.domain.states import OPEN, TASK_MOVES, TaskState, WaitsFor
from teamnb.operations import rows
from teamnb.store.transaction import Tx


def move(
    tx: Tx,
    task: TaskRow,
    state: TaskState,
    cause: int | None = None,
    data: dict[str, Any] | None = None,
    *,
    kind: str | None = None,
    waits_for: WaitsFor | None = None,
    not_before: float | None = None,
    **changes: object,
) -> int:
    """Change a task's state, with other columns if given, and return the event that records it."""
    if state not in TASK_MOVES[task.state]:
        raise ConflictError(f"Task {task.id} is {task.state}, so it cannot become {state}.")
    kind = kind or ("task_" if task.kind == "task" else "delivery_") + state
    event = tx.emit(kind, task.room, task.id, cause, data)
    if state not in OPEN or task.state not in OPEN:
        changes["finished"] = None if state in OPEN else tx.now
    if not_before != task.not_before:
        changes["not_before"] = not_before and tx.due_at(not_before)
    tx.update("tasks", task.id, state=state, waits_for=waits_for, event=event, **changes)
    if state != "running":
        # Whether it joined the inbox or left it, what comes first there may have changed.
        tx.woken[task.member] = None
    if task.waits_for == "request":
        withdraw_requests(tx, task)
    # A discussion goes on when one speaker fails.
    if state == "completed" or (task.kind == "discussion" and task.state in OPEN and state not in OPEN):
        _release_dependants(tx, task, event)
    if task.parent and state not in OPEN:
        wake_for_news(tx, rows.task(tx, task.parent), event)
    return event


def enqueue(tx: Tx, task: TaskRow, cause: int | None = None, kind: str | None = None, **changes: Any) -> int:
    """Put a task in its member's inbox, or back to waiting if it still has prerequisites."""
    if task.pending:
        return move(tx, task, "waiting", cause, kind=kind, waits_for="prerequisites", **changes)
    return move(tx, task, "queued", cause, kind=kind, **changes)


def _release_dependants(tx: Tx, task: TaskRow, event: int) -> None:
    for dependant in rows.tasks(tx, "id IN (SELECT task FROM dependencies WHERE prerequisite = ?)", task.id):
        if dependant.pending == 1 and dependant.state == "waiting":
            move(tx, dependant, "queued", event, pending=0)
        else:
            tx.update("tasks", dependant.id, pending=dependant.pending - 1)


def withdraw_requests(tx: Tx, task: TaskRow) -> None:
    asked = "SELECT id FROM requests WHERE room = ? AND state = 'open' AND task = ?"
    for request in tx.values(asked, task.room, task.id):
        tx.update("requests", request, state="withdrawn", finished=tx.now)
        tx.emit("request_withdrawn", task.room, task.id, request)


def has_news(tx: Tx, parent: TaskRow) -> bool:
    """Whether a task that waits on those it assigned should go on: one went wrong, or none can still finish."""
    watched = json.loads(tx.value("SELECT watching FROM tasks WHERE id = ?", parent.id) or "null")
    moving = False
    for id, state, unheard, waits_for, after in tx.all(
        "SELECT id, state, event > heard, waits_for, after FROM tasks"
        " WHERE parent = ? AND kind = 'task' AND state != 'completed'",
        parent.id,
    ):
        if state in ("needs_help", "failed") and unheard:
            return True
        if state in OPEN and (watched is None or id in watched):
            moving = moving or waits_for != "prerequisites" or not blockers(tx, json.loads(after))
    return not moving


def wake_for_news(tx: Tx, parent: TaskRow, cause: int) -> None:
    if parent.waits_for == "tasks" and has_news(tx, parent):
        move(tx, parent, "queued", cause)


# The given tasks, and whatever those that wait are waiting on, however indirectly.
NEEDED = """
WITH RECURSIVE needed(id) AS (
    SELECT value FROM json_each(?)
    UNION SELECT value FROM needed JOIN tasks USING (id), json_each(after) WHERE waits_for = 'prerequisites'
)"""


def blockers(tx: Tx, after: list[int]) -> list[tuple[int, TaskState]]:
    """Of these prerequisites and theirs, those that will not complete unless somebody steps in."""
    return tx.all(
        f"{NEEDED} SELECT id, state FROM needed JOIN tasks USING (id)"
        " WHERE state IN ('needs_help', 'failed', 'cancelled') ORDER BY id",
        json.dumps(after),
    )
