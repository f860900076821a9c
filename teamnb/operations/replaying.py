"""A room that replays a recording: opening it, and recording the calls that it did not have to make."""

import hashlib
import json
from typing import NamedTuple

from teamnb.domain import names, replays
from teamnb.domain.records import Entry, TaskRow
from teamnb.operations import calls, contexts, inbox, pauses, rooms, rows
from teamnb.operations.budgets import Quote
from teamnb.operations.calls import Answer, Permit, Setup, Usage
from teamnb.operations.clauses import NEWEST
from teamnb.operations.declare import Access, live_run, operation, require_at_home
from teamnb.operations.table_filters import AMONG
from teamnb.operations.transitions import can_finish
from teamnb.store.transaction import Tx


class Work(NamedTuple):
    """A task or delivery. `key` is the same for the same work in any room, and `code` fingerprints its tools."""

    id: int
    key: str
    code: str
    replays: int | None


class Progress(NamedTuple):
    """What a member has been told for one task: its entries, and the tool, state and result of its latest calls."""

    entries: list[Entry]
    calls: list[tuple[str, str, str | None]]


class Child(NamedTuple):
    """A task that another assigned. `state` is None while it is open, and `heard` once its end has been told."""

    name: str
    state: str | None
    result: str | None
    heard: bool


@operation(Access.HUB)
def replay_open(tx: Tx, name: str, recording: str, afresh: bool) -> str:
    """Find or create the room that replays a recording in place of `name`. Returns its own name."""
    name = names.clean(name, "room").removesuffix(replays.SUFFIX)[:85] + replays.SUFFIX
    found = tx.one("SELECT id, replay FROM rooms WHERE folded = ?", names.fold(name))
    if found and found[1] == recording and not afresh:
        return name
    if found:
        set_aside(tx, found[0])
    tx.update("rooms", rooms.create(tx, name), replay=recording)
    return name


def set_aside(tx: Tx, room: int) -> None:
    """Free the names of a room and of those that its agents made, for a fresh start. Nothing is deleted."""
    for id in rows.family(tx, room):
        was = rows.room(tx, id).name
        name = rooms.free_name(tx, was)
        tx.update("rooms", id, name=name, folded=names.fold(name))
        tx.emit("room_updated", id, data={"name": name, "was": was})


def work_in(tx: Tx, room: int, after: int) -> list[Work]:
    """The work of a room and of those that its agents made, in the order it was given."""
    query = (
        "SELECT t.id, substr(t.definition, 13), t.replays, t.kind,"
        " (SELECT name FROM members WHERE id = coalesce("
        "   (SELECT member FROM runs WHERE room = t.room AND task = t.id ORDER BY id LIMIT 1), t.member)),"
        " iif(t.kind = 'notice', '', coalesce(t.text, m.text)),"
        " iif(p.kind = 'task' AND t.kind != 'notice', p.text, NULL)"
        " FROM tasks t LEFT JOIN messages m ON m.id = t.message LEFT JOIN tasks p ON p.id = t.parent"
        f" WHERE t.id > ? AND +t.room {AMONG} ORDER BY t.id"
    )
    found = tx.cursor(query, max(after, room), json.dumps(rows.family(tx, room)))
    return [
        Work(id, hashlib.blake2b(ascii(facts).encode(), digest_size=12).hexdigest(), code or "", recorded)
        for id, code, recorded, *facts in found
    ]


def progress_of(tx: Tx, room: int, task: int, member: int, through: int = NEWEST) -> Progress:
    """From the member's last answer on, or else from the task's start."""
    own = "FROM entries WHERE task = ? AND member = ? AND id <= ?"
    answer = tx.value(f"SELECT max(id) {own} AND role = 'assistant'", task, member, through) or 0
    query = (
        f"SELECT id, task, role, text, data {own} AND role = 'user'"
        " AND (id > ? OR json_extract(data, '$.opening')) ORDER BY id"
    )
    found = tx.all(query, task, member, through, answer)
    asked = "SELECT tool, state, shown FROM tool_calls WHERE room = ? AND task = ? AND entry = ? ORDER BY id"
    entries = [Entry(id, task, role, text, json.loads(data or "{}")) for id, task, role, text, data in found]
    return Progress(entries, tx.all(asked, room, task, answer))


class Standing(NamedTuple):
    """Where a replayed run stands. `played` counts the recorded steps that it has had for its task."""

    # The room, and how often it has been cleared.
    place: tuple[int, int]
    room_name: str
    played: int
    progress: Progress


@operation(Access.RUN, writes=False)
def replay_standing(tx: Tx) -> Standing:
    require_at_home(tx, "replay a recording")
    run, room = live_run(tx), rows.paying_room(tx)
    query = (
        "SELECT count(*) FROM runs r CROSS JOIN calls c ON c.room = r.room AND c.run = r.id"
        " WHERE r.room = ? AND task = ? AND r.member = ? AND c.state IN ('completed', 'failed')"
    )
    played = tx.value(query, run.room, run.task, run.member)
    place = room.id, rows.member(tx, room.host).epoch
    return Standing(place, room.name, played, progress_of(tx, run.room, run.task, run.member))


@operation(Access.RUN, writes=False)
def replay_work(tx: Tx, after: int) -> list[Work]:
    require_at_home(tx, "replay a recording")
    return work_in(tx, rows.paying_room(tx).id, after)


@operation(Access.RUN)
def replay_align(tx: Tx, recorded: list[Child]) -> list[Child] | None:
    """Make the tasks that the caller assigned stand, to its knowledge, as they did in the recording.

    Returns how they stand, or None if the caller must first wait for some. A replay is quicker or slower than its
    recording, and a leader that heard more or less than it did then would take another path.
    """
    require_at_home(tx, "replay a recording")
    own = live_run(tx).task
    children = rows.tasks(tx, "parent = ? AND kind = 'task' ORDER BY id", own)
    pairs = list(zip(children, recorded, strict=False))
    if awaited := [task.id for task, then in pairs if then.state and _is_behind(tx, task, then)]:
        tx.update("tasks", own, watching=json.dumps(awaited))
        return None
    for task in (task for task, then in pairs if not then.heard):
        tx.write("UPDATE tasks SET heard = 0 WHERE id = ? AND NOT replaced", task.id)
    result = "SELECT coalesce(result, json_quote(reason)) FROM tasks WHERE id = ?"
    return [Child(then.name, task.state, tx.value(result, task.id), then.heard) for task, then in pairs]


def _is_behind(tx: Tx, task: TaskRow, then: Child) -> bool:
    untold = tx.value("SELECT event > heard FROM tasks WHERE id = ?", task.id)
    return can_finish(tx, task) or (then.heard and bool(untold))


@operation(Access.RUN)
def replay_notice(tx: Tx, text: str, another: bool) -> None:
    """Change what the caller's notice will say, and if asked, queue an empty one behind it."""
    require_at_home(tx, "replay a recording")
    task = rows.task(tx, live_run(tx).task)
    tx.update("tasks", task.id, text=text)
    if another:
        inbox.deliver(tx, rows.caller(tx), "notice", inbox.Chain(task.origin, True), text="", parent=task.parent)


class Pause(NamedTuple):
    """A recorded pause for the budget. `answers` counts those that models had given by then."""

    event: int
    budget: replays.Caps
    reason: str
    answers: int


class Hold(NamedTuple):
    """The run must `stop`, or else ask again shortly. The room `is_still` once all its runs are held."""

    stop: str | None
    is_still: bool


@operation(Access.RUN)
def replay_hold(tx: Tx, pause: Pause, held: list[int], overdue: bool) -> Hold | None:
    """Keep the caller from going past a recorded pause, unless the budget is now larger.

    The room pauses once all its runs are `held`, and all that was answered before the pause has been, or is `overdue`.
    """
    require_at_home(tx, "replay a recording")
    room = rows.paying_room(tx)
    if not replays.is_within((room.budget_usd, room.budget_tokens, room.budget_runs), pause.budget):
        return None
    family = json.dumps(rows.family(tx, room.id))
    live = f"SELECT id FROM runs INDEXED BY one_live_run WHERE state = 'running' AND waits_on IS NULL AND room {AMONG}"
    is_still = set(tx.values(live, family)).issubset(held)
    answers = f"SELECT count(entry) FROM calls WHERE room {AMONG}"
    if is_still and (overdue or tx.value(answers, family) >= pause.answers):
        pauses.pause(tx, room.id, "budget", pause.reason)
    return Hold(calls.hold_up(tx), is_still)


@operation(Access.RUN)
def replay_begin(tx: Tx, recorded: int, model: str, purpose: str, setup: Setup) -> Permit:
    """Begin a call that a recorded task will answer. It reserves nothing, and costs nothing."""
    require_at_home(tx, "replay a recording")
    run = live_run(tx)
    last = tx.value("SELECT max(id) FROM entries WHERE member = ? AND lane = ?", run.member, run.lane) or 0
    permit = calls.call_begin(tx, model, purpose, setup, last, Quote(0, 0))
    if permit.call:
        tx.update("calls", permit.call, replayed=1, cost=0)
        tx.update("tasks", run.task, replays=recorded)
    return permit


@operation(Access.RUN)
def replay_end(tx: Tx, call: int, usage: Usage, answer: Answer | None, summary: tuple[str, int] | None = None) -> None:
    """End it with an answer, or with a summary and the first entry that this keeps."""
    require_at_home(tx, "replay a recording")
    calls.call_end(tx, call, Usage(), answer)
    tx.update("calls", call, live_cost=usage.cost, **usage._replace(cost=0, replayed=True)._asdict())
    if summary:
        contexts.context_compact(tx, *summary)


@operation(Access.ANYONE, writes=False)
def replay_digest(tx: Tx) -> str | None:
    """Which recording the caller's room replays, if any."""
    return rows.paying_room(tx).replay
