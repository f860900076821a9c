"""Moving a task from state to state, and everything that follows from a move."""

import json
from typing import Any

from teamnb.domain.errors import ConflictError
from teamnb.domain.records import TaskRow
from teamnb.domain.states import OPEN, STUCK, TASK_MOVES, TaskState, WaitsFor
from teamnb.operations import rows
from teamnb.store.transaction import Tx

_BLOCKERS_NAMED = 5
_DEPENDANTS = f"{rows.SELECT_TASK} JOIN dependencies ON task = id WHERE prerequisite = ? ORDER BY task"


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
        lane = bool(task.isolated)
        tx.woken[task.member] = lane if tx.woken.get(task.member, lane) == lane else None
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
    for dependant in map(TaskRow._make, tx.all(_DEPENDANTS, task.id)):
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
    children = "FROM tasks INDEXED BY tasks_by_parent WHERE parent = ?1 AND kind = 'task' AND state IN"
    if tx.one(f"SELECT 1 {children} ('needs_help', 'failed') AND event > heard", parent.id):
        return True
    watching = "(SELECT watching FROM tasks WHERE id = ?1)"
    watched = f"(coalesce({watching}, 'null') = 'null' OR id IN (SELECT value FROM json_each({watching})))"
    if tx.one(f"SELECT 1 {children} ('queued', 'running') AND {watched}", parent.id):
        return False
    waiting = tx.values(f"SELECT id {children} ('waiting') AND {watched}", parent.id)
    stuck = blockers_of_each(tx, waiting)
    return all(stuck.get(id) for id in waiting)


def wake_for_news(tx: Tx, parent: TaskRow, cause: int) -> None:
    if parent.waits_for == "tasks" and has_news(tx, parent):
        move(tx, parent, "queued", cause)


# The given tasks, and whatever those that wait are waiting on, however indirectly.
NEEDED = """
WITH RECURSIVE needed(id) AS (
    SELECT value FROM json_each(?)
    UNION SELECT value FROM needed JOIN tasks USING (id), json_each(after) WHERE waits_for = 'prerequisites'
)"""


def blockers(tx: Tx, task: int) -> list[tuple[int, TaskState]]:
    """The first of a task's prerequisites, and of theirs, that will not complete unless somebody steps in."""
    return blockers_of_each(tx, [task]).get(task, [])


def blockers_of_each(tx: Tx, ids: list[int]) -> dict[int, list[tuple[int, TaskState]]]:
    """For those of these tasks that wait on prerequisites. Asking for each would walk a long chain many times."""
    stuck: dict[int, list[tuple[int, TaskState]]] = {}
    found: dict[int, list[tuple[int, TaskState]]] = {}
    query = f"{NEEDED} SELECT id, state, waits_for, after FROM needed JOIN tasks USING (id) ORDER BY id"
    for id, state, waits_for, after in tx.all(query, json.dumps(ids)) if ids else ():
        if state in STUCK:
            stuck[id] = [(id, state)]
        elif waits_for == "prerequisites":
            inherited = {each for earlier in json.loads(after) for each in stuck.get(earlier, ())}
            stuck[id] = found[id] = sorted(inherited)[:_BLOCKERS_NAMED]
    return found


def can_finish(tx: Tx, task: TaskRow) -> bool:
    """Whether a task may still complete without anybody stepping in."""
    if task.waits_for != "prerequisites":
        return task.state in OPEN
    return not blockers(tx, task.id)
