"""Starting and ending runs. Only this module creates attempts."""

import json

from teamnb.domain.records import Claim, Ending, MemberRow, RunRow, TaskRow
from teamnb.domain.states import PRESENT, STOP_REASONS, FailureKind, TaskState
from teamnb.operations import budgets, pauses, replies, rows, transitions
from teamnb.operations.clauses import IS_OPEN
from teamnb.operations.declare import Access, is_at_home, keeper_of, live_run, operation
from teamnb.operations.transitions import move
from teamnb.store.transaction import Tx, to_json

_LONGEST_BACKOFF = 60.0
_TEXT = "coalesce(text, (SELECT text FROM messages WHERE id = message))"
_INBOX = f"{rows.SELECT_TASK} WHERE room = ? AND state = 'queued' AND member = ?"
_FIRST_IN_LINE = (
    f"{_INBOX} AND isolated = 0"
    " AND NOT EXISTS (SELECT 1 FROM runs WHERE member = ?2 AND lane = 0 AND state = 'running') ORDER BY id LIMIT 1"
)
_FIRST_ISOLATED = f"{_INBOX} AND isolated = 1 AND not_before IS NULL ORDER BY id LIMIT 1"


def start(tx: Tx, member: MemberRow, isolated: bool) -> Claim | None:
    """Start a run on the next task in a member's inbox, if there is one that may start."""
    if rows.pausing_room(tx, member.room) or member.state not in PRESENT:
        return None
    task = _next_task(tx, member, isolated)
    if task is None or not budgets.allow_run(tx, member.room):
        return None
    attempt = task.attempts + (not task.resuming)
    # The result will be the work of the member as it is defined now, and must never be reused as any other's.
    definition = rows.definition(tx, member) if task.definition and not task.reassigned else task.definition
    run = move(tx, task, "running", task.event, kind="run_started", attempts=attempt, resuming=0, definition=definition)
    tx.write(
        "INSERT INTO runs (id, room, member, task, lane, attempt, state, holder, started)"
        " VALUES (?, ?, ?, ?, ?, ?, 'running', ?, ?)",
        run, task.room, member.id, task.id, task.id if isolated else 0, attempt, tx.holder.id, tx.now,
    )  # fmt: skip
    given = rows.MODELS_INPUTS if member.spec and member.spec.model else "inputs"
    text, inputs, output, after = tx.one(f"SELECT {_TEXT}, {given}, output, after FROM tasks WHERE id = ?", task.id)
    results = [tx.value("SELECT result FROM tasks WHERE id = ?", id) for id in json.loads(after)] if after else []
    return Claim(run, attempt, task, member, text, inputs, output, results)


def is_held(tx: Tx, member: int) -> bool:
    """Whether the calling process runs this member. One whose lease was reclaimed must register again first."""
    key = ("holds", member, tx.holder.id)
    if key not in tx.cache:
        tx.cache[key] = bool(tx.one("SELECT 1 FROM holds WHERE member = ? AND holder = ?", member, tx.holder.id))
    held: bool = tx.cache[key]
    return held


def is_kept(tx: Tx, member: int) -> bool:
    """Whether the caller may run this agent: the hub may run any, and a person those that they brought."""
    row = rows.member(tx, member)
    return row.agent is not None and tx.actor.member in (None, keeper_of(tx, row))


def _next_task(tx: Tx, member: MemberRow, isolated: bool) -> TaskRow | None:
    while row := tx.one(_FIRST_ISOLATED if isolated else _FIRST_IN_LINE, member.room, member.id):
        task = TaskRow._make(row)
        if task.not_before is not None:
            return None
        if task.bound_by in (None, tx.holder.id):
            return task
        if tx.one("SELECT 1 FROM holds WHERE member = ? AND holder = ?", member.id, task.bound_by):
            return None
        move(tx, task, "waiting", task.event, waits_for="code")
    return None


def finish(tx: Tx, run: RunRow, ending: Ending) -> None:
    """End a live run, and settle, retry or set aside its task as the stop reason says."""
    task, consequence = rows.task(tx, run.task), STOP_REASONS[ending.reason]
    change = "UPDATE runs SET state = ?, stop_reason = ?, finished = ?, holder = NULL WHERE id = ?"
    tx.write(change, consequence.run, ending.reason, tx.now, run.id)
    tx.ended.append(run.id)
    _wake_for_budget(tx, run.room)
    if ending.reason == "completed":
        result = ending.detail if task.kind == "task" else replies.post_reply(tx, task, run, ending.detail)
        move(tx, task, "completed", run.id, result=result)
        return
    _abandon_steps(tx, run)
    data = {"stop_reason": ending.reason} | ({"reason": ending.detail[:500]} if ending.detail else {})
    if rows.member(tx, run.member).state == "left" and consequence.task != "cancelled":
        transitions.withdraw_requests(tx, task)
        move(tx, task, "cancelled", run.id, data, reason="Its member was removed.")
        replies.leave_unanswered(tx, task, "Its member was removed.")
        return
    if consequence.run == "suspended":
        _suspend(tx, task, run, ending, data)
        return
    transitions.withdraw_requests(tx, task)
    if consequence.failure == "technical" and _may_retry(tx, task, ending):
        record_failure(tx, run, "technical", ending, retried=True)
        delay = min(tx.settings.retry_delay * 2 ** min(task.attempts - 1, 20), _LONGEST_BACKOFF)
        at_once = ending.reason == "lease_lost" or not tx.settings.retry_delay
        not_before = None if at_once else tx.now + max(delay, tx.settings.retry_delay)
        move(tx, task, "queued", run.id, data, not_before=not_before)
    else:
        if consequence.failure:
            record_failure(tx, run, consequence.failure, ending)
        move(tx, task, consequence.task, run.id, data, reason=ending.detail)
        if consequence.task == "needs_help":
            replies.tell_leader(tx, task, ending.detail)
        replies.leave_unanswered(tx, task, ending.detail)


def _may_retry(tx: Tx, task: TaskRow, ending: Ending) -> bool:
    given_up = ending.reason == "lease_lost" and tx.settings.on_lost == "fail"
    return task.attempts < tx.settings.max_attempts and not given_up


def _suspend(tx: Tx, task: TaskRow, run: RunRow, ending: Ending, data: dict[str, str]) -> None:
    waits_for = STOP_REASONS[ending.reason].waits_for
    if ending.reason == "provider_account" and pauses.pause(tx, run.room, "provider", ending.detail):
        record_failure(tx, run, "provider", ending, retried=True)
    # What it would wait for may have come while the run was still going.
    if waits_for == "tasks":
        tx.write("UPDATE tasks SET watching = coalesce(watching, 'null') WHERE id = ?", task.id)
        waits_for = None if transitions.has_news(tx, task) else waits_for
    asked = "SELECT 1 FROM requests WHERE room = ? AND state = 'open' AND task = ?"
    if waits_for == "request" and not tx.one(asked, run.room, task.id):
        waits_for = None
    timeout = tx.now + float(ending.detail) if waits_for == "tasks" and ending.detail else None
    state: TaskState = "waiting" if waits_for else "queued"
    move(tx, task, state, run.id, data, waits_for=waits_for, not_before=timeout, resuming=1)


def _abandon_steps(tx: Tx, run: RunRow) -> None:
    """Mark what was in flight. A lost call keeps its reservation, since the provider may have billed it."""
    change = "UPDATE calls SET state = 'lost', finished = ? WHERE room = ? AND run = ? AND state = 'running'"
    tx.write(change, tx.now, run.room, run.id)
    interruption = "UPDATE tool_calls SET state = 'interrupted' WHERE room = ? AND task = ? AND state = 'running'"
    tx.write(interruption, run.room, run.task)


def record_failure(tx: Tx, run: RunRow, kind: FailureKind, ending: Ending, retried: bool = False) -> None:
    id = tx.emit("failure", run.room, run.task, run.id, {"kind": kind, "message": ending.detail[:500]})
    tx.write(
        "INSERT INTO failures VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        id, run.room, tx.now, run.member, run.task, run.id, kind, retried, ending.detail, ending.traceback,
    )  # fmt: skip


def live_runs(tx: Tx, where: str, *parameters: object) -> list[RunRow]:
    query = f"{rows.SELECT_RUN} INDEXED BY one_live_run WHERE state = 'running' AND {where}"
    return [RunRow._make(row) for row in tx.all(query, *parameters)]


def cancel(tx: Tx, task: TaskRow, why: str) -> None:
    """Cancel a task in any state but completed, with its run and the open tasks that it assigned."""
    pending = [task]
    while pending:
        task = rows.task(tx, pending.pop().id)
        if task.state == "running":
            finish(tx, live_runs(tx, "member = ? AND task = ?", task.member, task.id)[0], Ending("cancelled", why))
        elif task.state != "cancelled":
            move(tx, task, "cancelled", data={"reason": why}, reason=why)
            replies.leave_unanswered(tx, task, why)
        pending += rows.tasks(tx, f"parent = ? AND kind = 'task' AND +{IS_OPEN}", task.id)


@operation(Access.RUN)
def run_wait_on(tx: Tx, ids: list[int] | None) -> None:
    """Say that the caller's run is blocked until these tasks end, or with None, that it is working again."""
    if ids and not is_at_home(tx):
        ids = [rows.task_in_room(tx, id).id for id in ids]
    tx.update("runs", tx.actor.run or 0, waits_on=None if ids is None else to_json(ids))
    _wake_for_budget(tx, tx.actor.room)


def _wake_for_budget(tx: Tx, room: int) -> None:
    """A room that has spent its runs pauses only when none of them is working."""
    if (payer := rows.paying_room(tx, room)).budget_runs is not None:
        rows.wake_all(tx, payer.id)


@operation(Access.RUN)
def run_progress(tx: Tx, note: str) -> None:
    """Put a note on the timeline. It settles nothing."""
    rows.check_length(tx, note, "The progress note")
    tx.emit("task_progress", tx.actor.room, live_run(tx).task, data={"text": note})
