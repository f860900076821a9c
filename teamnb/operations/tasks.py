"""Tasks that exist: reading, cancelling, retrying and reassigning them."""

from typing import Any, NamedTuple

from teamnb.domain.errors import ConflictError, InvalidError, NotAllowedError
from teamnb.domain.records import MemberRow, TaskRow
from teamnb.domain.states import TaskState
from teamnb.operations import chains, pauses, rows, runs
from teamnb.operations.declare import Access, allowed, operation
from teamnb.operations.transitions import blockers, enqueue, wake_for_news
from teamnb.store.transaction import Tx

_WAITING_FOR = {
    "request": "It waits for a decision: see room.requests().",
    "tasks": "It waits for the tasks that it assigned.",
    "gap": "It waits for agent_message_gap to pass.",
    "code": "No running process holds its check or output class. Run the cell that assigned it again.",
}


class TaskStatus(NamedTuple):
    """A task as a person asks about it. `result` is in its stored form."""

    id: int
    key: str | None
    text: str
    assignee: str
    state: TaskState
    attempts: int
    reason: str | None
    result: str | None


@operation(Access.READ, writes=False)
def task_status(tx: Tx, task: int | str) -> TaskStatus:
    row = rows.task_in_room(tx, task)
    text, result = tx.one("SELECT text, result FROM tasks WHERE id = ?", row.id)
    name = rows.member(tx, row.member).name
    return TaskStatus(row.id, row.key, text or "", name, row.state, row.attempts, why_not_done(tx, row), result)


def why_not_done(tx: Tx, task: TaskRow, stuck: list[tuple[int, TaskState]] | None = None) -> str | None:
    """Finding a task's blockers walks its whole chain, so a caller with many tasks can give them as `stuck`."""
    if task.state in ("completed", "running"):
        return None
    if task.state == "queued":
        if room := rows.pausing_room(tx, task.room):
            return f"The room is paused. {room.pause_reason}"
        return "It waits to be tried again." if task.not_before and task.attempts else None
    if task.waits_for != "prerequisites":
        reason = tx.value("SELECT reason FROM tasks WHERE id = ?", task.id)
        return _WAITING_FOR[task.waits_for] if task.waits_for else str(reason)
    stuck = blockers(tx, task.id) if stuck is None else stuck
    if stuck:
        return f"It cannot start because of {', '.join(f'task {id} ({state})' for id, state in stuck)}."
    return f"It waits for {task.pending} prerequisite{'s' * (task.pending > 1)}."


def assignee(tx: Tx, name: str) -> MemberRow:
    member = rows.member_named(tx, name)
    if member.role == "observer":
        raise InvalidError(f"{member.name!r} is an observer, who only reads. Give the task to another member.")
    if member.agent is None:
        agents = ", ".join(each.name for each in rows.members(tx) if each.agent) or "none yet; use room.add(...)"
        raise InvalidError(f"{member.name!r} is a person, and tasks go to agents. Agents: {agents}.")
    return member


def own_or_managed(tx: Tx, reference: int | str) -> TaskRow:
    task = rows.task_in_room(tx, reference)
    if not rows.is_assigner(tx, task.id) and not allowed(tx, rows.caller(tx), Access.MANAGE):
        raise NotAllowedError(f"Only whoever assigned task {task.id}, or {Access.MANAGE.value}, may change it.")
    return task


@operation(Access.ASSIGN)
def task_cancel(tx: Tx, task: int | str) -> None:
    """Cancel a task."""
    row = own_or_managed(tx, task)
    if row.state == "completed":
        raise ConflictError(f"Task {row.id} has completed, so there is nothing to cancel.")
    runs.cancel(tx, row, f"It was cancelled by {rows.caller(tx).name}.")


@operation(Access.ASSIGN)
def task_retry(tx: Tx, task: int | str, to: str | None = None, advice: str | None = None) -> None:
    """Try a task again, with advice, or reassign it `to` another member."""
    row = own_or_managed(tx, task)
    if row.state in ("running", "completed"):
        fix = "Cancel it first." if row.state == "running" else "task.rerun() runs it afresh."
        raise ConflictError(f"Task {row.id} is {row.state}, so it cannot be retried or reassigned. {fix}")
    member = assignee(tx, to or rows.member(tx, row.member).name)
    rows.check_length(tx, advice or "", "The advice")
    require_key_free(tx, row)
    changes: dict[str, Any] = {"replaced": 0}
    if parent := rows.own_task(tx):
        chains.count_delegation(tx, parent)
        # Whoever sets it going again hears how it went.
        if row.parent and row.id not in _lineage(tx, parent):
            changes["parent"] = parent.id
    else:
        pauses.lift(tx, row.room, "work")
    tx.woken[member.id] = None
    begin_again(tx, row, member, advice, **changes)
    if row.parent and "parent" in changes:  # It may be all that its earlier parent was waiting for.
        wake_for_news(tx, rows.task(tx, row.parent), tx.last_event)


def require_key_free(tx: Tx, task: TaskRow) -> None:
    """A task that another has replaced cannot be open beside it."""
    others = "SELECT id FROM tasks INDEXED BY tasks_by_key WHERE room = ? AND key = ? AND NOT replaced AND id != ?"
    if task.key is not None and (newer := tx.value(f"{others} AND state != 'completed'", task.room, task.key, task.id)):
        raise ConflictError(f"Task {newer} has taken the key {task.key!r} from task {task.id}. Use that task.")


def _lineage(tx: Tx, task: TaskRow) -> list[int]:
    ids = [task.id]
    while task.parent:
        task = rows.task(tx, task.parent)
        ids.append(task.id)
    return ids


def begin_again(
    tx: Tx, task: TaskRow, member: MemberRow | None = None, advice: str | None = None, **changes: Any
) -> None:
    """Give a task fresh attempts. Its member is told why, if it had already begun."""
    pruned = "SELECT 1 FROM tasks WHERE id = ? AND message NOT NULL AND message NOT IN (SELECT id FROM messages)"
    if tx.one(pruned, task.id):
        raise ConflictError(f"The message of delivery {task.id} has been pruned. Say it again.")
    reason = tx.value("SELECT reason FROM tasks WHERE id = ?", task.id)
    moved = member is not None and member.id != task.member
    note = " ".join(filter(None, [None if moved or not reason else f"The last try ended: {reason}", advice]))
    if member and moved:
        changes |= {"member": member.id, "reassigned": 1, "data": {"to": member.id}}
    kind = "task_reassigned" if moved else "task_retried"
    enqueue(tx, task, kind=kind, attempts=0, resuming=0, rejections=0, reason=None, note=note or None, **changes)
