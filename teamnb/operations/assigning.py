"""Creating tasks, and knowing one again when a cell is re-run."""

import hashlib
import json
from dataclasses import dataclass, field
from typing import NamedTuple

from teamnb.domain import values
from teamnb.domain.errors import InvalidError, LimitError
from teamnb.domain.records import MemberRow, TaskRow
from teamnb.domain.states import OPEN
from teamnb.operations import chains, pauses, rows, runs, tasks
from teamnb.operations.declare import Access, operation, require_open
from teamnb.operations.transitions import NEEDED, enqueue
from teamnb.store.transaction import Tx, to_json


class Draft(NamedTuple):
    """A task to assign. Values are in their stored form; `code` fingerprints its check and validators."""

    text: str
    to: str
    after: tuple[int | str, ...] = ()
    inputs: str | None = None
    output: str | None = None
    code: str | None = None
    key: str | None = None
    isolated: bool = False
    review: bool = False


@dataclass
class Execution:
    """What one cell execution or script run has been handed, so that identical calls get distinct tasks."""

    reuse: bool = True
    taken: set[int] = field(default_factory=set)
    reached: dict[tuple[bytes, str], int] = field(default_factory=dict)


class Assigned(NamedTuple):
    id: int
    reused: bool = False
    finished: float | None = None


@operation(Access.ASSIGN, when_closed=True)
def task_submit(tx: Tx, draft: Draft, execution: Execution) -> Assigned:
    """Assign a task, or hand back the stored one that is the same."""
    member = tasks.assignee(tx, draft.to)
    after = [rows.task_in_room(tx, each) for each in draft.after]
    parent = rows.own_task(tx)
    if draft.review and not parent and not (member.spec and member.spec.model):
        raise InvalidError("review=True needs a leader with a model: a function's assignments wait for no approval.")
    identity = _identity(draft, member, after, parent)
    definition = rows.definition(tx, member)
    stored, slot = _find(tx, identity, definition, draft.key, execution)
    if draft.key is not None:
        _replace_predecessors(tx, draft.key, after, stored if execution.reuse else None)
    if stored and execution.reuse:
        assigned = _reuse(tx, stored, draft, definition)
    else:
        if stored:
            tx.update("tasks", stored.id, identity=None, replaced=1)
        assigned = Assigned(create(tx, draft, member, after, parent, identity, definition, slot))
    if assigned.finished is None and not tx.actor.run:
        pauses.lift(tx, member.room, "work")
    execution.taken.add(assigned.id)
    execution.reached[identity, definition] = slot or assigned.id
    return assigned


def _identity(draft: Draft, member: MemberRow, after: list[TaskRow], parent: TaskRow | None) -> bytes:
    inputs = draft.inputs and values.canonical(draft.inputs)
    facts = (member.id, parent and parent.id, [each.id for each in after], draft.text, inputs, *draft[4:])
    return hashlib.blake2b(ascii(facts).encode(), digest_size=16).digest()


def _find(
    tx: Tx, identity: bytes, definition: str, key: str | None, execution: Execution
) -> tuple[TaskRow | None, int | None]:
    """The first stored task with this identity that the execution has not had yet. A key always names one task."""
    # A task that has not begun will run under the present definition, whatever it was assigned under.
    for id, slot in tx.cursor(
        "SELECT id, slot FROM tasks WHERE identity = ? AND slot > ?"
        " AND (definition = ? OR key IS NULL AND attempts = 0 AND state IN ('waiting', 'queued')) ORDER BY slot",
        *(identity, 0 if key else execution.reached.get((identity, definition), 0), definition),
    ):
        if key or id not in execution.taken:
            return rows.task(tx, id), slot
    return None, None


def _reuse(tx: Tx, task: TaskRow, draft: Draft, definition: str) -> Assigned:
    if task.state == "completed":
        return Assigned(task.id, True, tx.value("SELECT finished FROM tasks WHERE id = ?", task.id))
    if draft.code or task.definition != definition:
        tx.update("tasks", task.id, definition=definition, bound_by=draft.code and tx.holder.id)
    if task.waits_for == "code":
        enqueue(tx, task)
    elif task.state == "cancelled":
        require_open(tx)
        tasks.begin_again(tx, task)
    tx.woken[task.member] = None
    return Assigned(task.id, task.definition == definition and task.state != "cancelled")


def _replace_predecessors(tx: Tx, key: str, after: list[TaskRow], kept: TaskRow | None) -> None:
    same_key = f"{rows.SELECT_TASK} INDEXED BY tasks_by_key WHERE room = ? AND key = ? AND NOT replaced"
    for old in map(TaskRow._make, tx.all(same_key, tx.actor.room, key)):
        if kept and old.id == kept.id:
            return
        needs = json.dumps([each.id for each in after])
        if old.state != "completed" and tx.one(f"{NEEDED} SELECT 1 FROM needed WHERE id = ?", needs, old.id):
            raise InvalidError(
                f"Task {key!r} would have to come after itself, which is a cycle. Change `after`, or use another key."
            )
        tx.update("tasks", old.id, replaced=1)
        if old.state in OPEN or old.state == "needs_help":
            runs.cancel(tx, old, "A changed task with the same key replaced it.")
    if kept:
        tx.update("tasks", kept.id, replaced=0)


def create(
    tx: Tx,
    draft: Draft,
    member: MemberRow,
    after: list[TaskRow],
    parent: TaskRow | None,
    identity: bytes | None = None,
    definition: str | None = None,
    slot: int | None = None,
) -> int:
    require_open(tx, member.room)
    if not draft.text.strip():
        raise InvalidError("A task needs some text that says what to do.")
    rows.check_length(tx, draft.text, "The task's text")
    if not rows.count_one_more(tx, "tasks", member.room, tx.settings.max_tasks):
        raise LimitError(f"This room has {tx.settings.max_tasks:,} tasks, which is max_tasks. Raise that setting.")
    if parent:
        chains.count_delegation(tx, parent)
        chains.link(tx, parent.origin, member.room)
    pending = {each.id for each in after if each.state != "completed"}
    id = tx.emit("task_assigned", member.room, tx.last_event + 1, data={"to": member.id})
    tx.write(
        "INSERT INTO tasks (id, room, member, kind, state, waits_for, pending, isolated, review, event, parent, origin,"
        " authority, bound_by, definition, key, identity, slot, assigner, created, after, output, text, inputs)"
        " VALUES (?1, ?, ?, 'task', ?, ?, ?, ?, ?, ?1, ?, ?, 1, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        *(id, member.room, member.id, "waiting" if pending else "queued", "prerequisites" if pending else None),
        *(len(pending), draft.isolated, draft.review, parent and parent.id, parent.origin if parent else id),
        *(draft.code and tx.holder.id, definition, draft.key, identity, slot or id, tx.actor.member, tx.now),
        *(to_json([each.id for each in after]) if after else None, draft.output, draft.text, draft.inputs),
    )
    for prerequisite in pending:
        tx.write("INSERT INTO dependencies VALUES (?, ?)", prerequisite, id)
    if not pending:
        tx.woken[member.id] = None
    return id


@operation(Access.ASSIGN)
def task_rerun(tx: Tx, task: int, has_code: bool = False) -> int:
    """Run a task afresh. A completed one keeps its result, and a new task takes its place."""
    old = rows.task_in_room(tx, task)
    if old.state != "completed":
        tasks.task_retry(tx, old.id)
        return old.id
    text, after, inputs, output, identity, slot = tx.one(
        "SELECT text, after, inputs, output, identity, slot FROM tasks WHERE id = ?", old.id
    )
    member = tasks.assignee(tx, rows.member(tx, old.member).name)
    draft = Draft(text, member.name, (), inputs, output, old.bound_by, old.key, bool(old.isolated), bool(old.review))
    prerequisites = [rows.task(tx, id) for id in json.loads(after or "[]")]
    tx.update("tasks", old.id, identity=None, replaced=1)
    new = create(tx, draft, member, prerequisites, rows.own_task(tx), identity, rows.definition(tx, member), slot)
    if old.bound_by and not has_code:
        tx.update("tasks", new, bound_by="nobody")
    pauses.lift(tx, old.room, "work")
    return new
