"""Creating tasks, and knowing one again when a cell is re-run."""

import hashlib
import json
from typing import NamedTuple

from teamnb.domain import values
from teamnb.domain.errors import ConflictError, InvalidError, LimitError
from teamnb.domain.records import MemberRow, TaskRow
from teamnb.domain.states import OPEN
from teamnb.operations import chains, pauses, rows, runs, tasks, vetting
from teamnb.operations.declare import Access, allowed, is_at_home, operation, require_open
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
    is_row: bool = False


class Reached(NamedTuple):
    """How far one cell execution or script run has got among identical tasks, so that each call gets its own.

    Attributes:
        since: The last event before it first asked for one.
        furthest: The highest slot that it has been handed.
        slots: The last slot that it was handed under each definition of the member.
    """

    since: int
    furthest: int
    slots: dict[str, int]


class Assigned(NamedTuple):
    id: int
    reused: bool = False
    finished: float | None = None


class Submitted(NamedTuple):
    """`reached` has the entries that changed, by identity, for the execution's next call."""

    assigned: list[Assigned]
    reached: dict[bytes, Reached]


@operation(Access.ASSIGN, when_closed=True)
def tasks_submit(tx: Tx, drafts: list[Draft], reuse: bool, reached: dict[bytes, Reached]) -> Submitted:
    """Assign all of these or none, handing back each stored task that is the same."""
    changed: dict[bytes, Reached] = {}
    return Submitted([_submit(tx, draft, reuse, reached, changed) for draft in drafts], changed)


@operation(Access.ASSIGN, writes=False)
def task_identities(tx: Tx, drafts: list[Draft]) -> list[bytes]:
    """The entries of `reached` that these drafts need, for a caller that cannot send them all."""
    return list({_identity(draft, *_parties(tx, draft)) for draft in drafts if draft.key is None})


def _parties(tx: Tx, draft: Draft) -> tuple[MemberRow, list[TaskRow], TaskRow | None]:
    if tx.holder.remote:
        vetting.labels(draft.key, draft.code)
        vetting.stored_value(tx, draft.inputs, "The task's inputs")
        vetting.output_type(tx, draft.output)
    rows.check_length(tx, draft.text, "The task's text")  # Before it is hashed.
    return tasks.assignee(tx, draft.to), [rows.task_in_room(tx, each) for each in draft.after], rows.own_task(tx)


def _submit(tx: Tx, draft: Draft, reuse: bool, before: dict[bytes, Reached], changed: dict[bytes, Reached]) -> Assigned:
    member, after, parent = _parties(tx, draft)
    if draft.review and not parent and not (member.spec and member.spec.model):
        raise InvalidError("review=True needs a leader with a model: a function's assignments wait for no approval.")
    identity, definition = _identity(draft, member, after, parent), rows.definition(tx, member)
    reached = changed.get(identity) or before.get(identity) or Reached(tx.last_event, 0, {})
    stored, slot = _find(tx, identity, definition, reached)
    if draft.key is not None:
        _replace_predecessors(tx, draft.key, after, stored if reuse else None)
    if stored and reuse:
        assigned = _reuse(tx, stored, draft, definition)
    else:
        if stored:
            tx.update("tasks", stored.id, identity=None, replaced=1)
        assigned = Assigned(create(tx, draft, member, after, parent, identity, definition, slot))
    if assigned.finished is None and not tx.actor.run:
        pauses.lift(tx, member.room, "work")
    if draft.key is None:  # A key always names one task.
        slot = slot or assigned.id
        changed[identity] = Reached(reached.since, max(reached.furthest, slot), reached.slots | {definition: slot})
    return assigned


def _identity(draft: Draft, member: MemberRow, after: list[TaskRow], parent: TaskRow | None) -> bytes:
    inputs = draft.inputs and values.canonical(draft.inputs)
    # The ids stay legible, ahead of the digest, so that a fork can renumber them.
    ids = ascii((member.id, parent and parent.id, *(each.id for each in after))).encode()
    ids = ids.translate(None, b" ()")
    return ids + hashlib.blake2b(ascii((draft.text, inputs, *draft[4:])).encode(), digest_size=16).digest()


# A task that has not begun will run under the present definition, whatever it was assigned under. So one that the
# execution has gone past, and that was made or run since, may be one that it was handed under another definition.
_NEXT_STORED = """SELECT id, slot FROM tasks t INDEXED BY tasks_by_identity
WHERE identity = ?1 AND slot > ?2 AND (assigner = ?6 OR parent NOT NULL) AND CASE WHEN slot > ?3
    THEN definition = ?4 OR key IS NULL AND attempts = 0 AND state IN ('waiting', 'queued')
    ELSE definition = ?4 AND id <= ?5
        AND NOT EXISTS (SELECT 1 FROM runs WHERE room = t.room AND task = t.id AND id > ?5)
END ORDER BY slot LIMIT 1"""


def _find(tx: Tx, identity: bytes, definition: str, reached: Reached) -> tuple[TaskRow | None, int | None]:
    """The caller's first stored task with this identity that the execution has not had yet."""
    last = reached.slots.get(definition, 0)
    row = tx.one(_NEXT_STORED, identity, last, reached.furthest, definition, reached.since, tx.actor.member)
    return (rows.task(tx, row[0]), row[1]) if row else (None, None)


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
        if not _may_replace(tx, old):
            raise ConflictError(f"Task {old.id} has the key {key!r}, and another member assigned it. Use another key.")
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


def _may_replace(tx: Tx, task: TaskRow) -> bool:
    return rows.is_assigner(tx, task.id) or is_at_home(tx) or allowed(tx, rows.caller(tx), Access.MANAGE)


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
    for each in after:
        _require_a_task(each)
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
        id, member.room, member.id, "waiting" if pending else "queued", "prerequisites" if pending else None,
        len(pending), draft.isolated, draft.review, parent and parent.id, parent.origin if parent else id,
        draft.code and tx.holder.id, definition, draft.key, identity, slot or id, tx.actor.member, tx.now,
        to_json([each.id for each in after]) if after else None, draft.output, draft.text, draft.inputs,
    )  # fmt: skip
    if draft.is_row:
        tx.update("tasks", id, is_row=1)
    for prerequisite in pending:
        tx.write("INSERT INTO dependencies VALUES (?, ?)", prerequisite, id)
    if not pending:
        tx.woken[member.id] = None
    return id


def _require_a_task(row: TaskRow) -> None:
    if row.kind != "task":
        raise InvalidError(f"{row.id} is the delivery of a {row.kind}, which has no result. Name a task.")


@operation(Access.ASSIGN)
def task_rerun(tx: Tx, task: int, has_code: bool = False) -> int:
    """Run a task afresh. A completed one keeps its result, and a new task takes its place."""
    old = tasks.own_or_managed(tx, task)
    _require_a_task(old)
    if old.state != "completed":
        tasks.task_retry(tx, old.id)
        return old.id
    text, after, inputs, output, identity, slot, is_row = tx.one(
        "SELECT text, after, inputs, output, identity, slot, is_row FROM tasks WHERE id = ?", old.id
    )
    member = tasks.assignee(tx, rows.member(tx, old.member).name)
    flags = bool(old.isolated), bool(old.review), bool(is_row)
    draft = Draft(text, member.name, (), inputs, output, old.bound_by, old.key, *flags)
    prerequisites = [rows.task(tx, id) for id in json.loads(after or "[]")]
    tx.update("tasks", old.id, identity=None, replaced=1)
    if old.key is not None:
        tasks.require_key_free(tx, old)
    new = create(tx, draft, member, prerequisites, rows.own_task(tx), identity, rows.definition(tx, member), slot)
    if old.bound_by and not has_code:
        tx.update("tasks", new, bound_by="nobody")
    pauses.lift(tx, old.room, "work")
    return new
