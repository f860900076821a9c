"""Planning several tasks at once, and following them. The docstrings are what models are shown."""

import json
from graphlib import CycleError, TopologicalSorter
from typing import NotRequired, TypedDict

from teamnb.domain.errors import ConflictError, InvalidError, LimitError
from teamnb.domain.previews import excerpt
from teamnb.operations import assigning, briefing, rows, runs
from teamnb.operations import tasks as task_rules
from teamnb.operations.assigning import Draft
from teamnb.operations.declare import Access, live_run, operation
from teamnb.operations.transitions import can_finish
from teamnb.store.transaction import Tx

_LONGEST_KEY = 200


class Step(TypedDict):
    key: str
    text: str
    to: str
    after: NotRequired[list[str]]


def in_order(steps: list[Step]) -> list[Step]:
    """The steps with each after its prerequisites, or an error for a repeated key or a cycle."""
    by_key = {step["key"]: step for step in steps}
    if len(by_key) < len(steps) or not steps:
        raise InvalidError("A plan needs at least one task, and each task needs a key of its own.")
    sorter = TopologicalSorter(dict.fromkeys(by_key, ()))
    for key, step in by_key.items():
        sorter.add(key, *(each for each in step.get("after") or () if each in by_key))
    try:
        return [by_key[key] for key in sorter.static_order()]
    except CycleError as error:
        raise InvalidError(
            f"The plan has a cycle: {' -> '.join(error.args[1])}. Take one of these out of `after`."
        ) from None


@operation(Access.ASSIGN)
def task_assign(tx: Tx, tasks: list[Step]) -> str:
    """Give members tasks: a whole plan at once. `key` is a short name, `text` says all the member needs to know,
    and `after` lists the keys whose results it needs first.
    """
    parent = rows.own_task(tx)
    inputs = parent and tx.value(f"SELECT {rows.MODELS_INPUTS} FROM tasks WHERE id = ?", parent.id)
    for step in in_order(tasks):
        key = step["key"]
        _free_key(tx, key)
        member = task_rules.assignee(tx, step["to"])
        after = [rows.task_in_room(tx, each) for each in step.get("after") or ()]
        if parent and (member.id == parent.member or parent.id in [each.id for each in after]):
            raise InvalidError(f"Task {key!r} is for yourself, or waits for you. Give it to another member.")
        draft = Draft(step["text"], member.name, inputs=inputs, key=key, review=bool(parent and parent.review))
        assigning.create(tx, draft, member, after, parent)
    return f"Assigned {', '.join(step['key'] for step in tasks)}. You will be told the results."


def _free_key(tx: Tx, key: str) -> None:
    """A new task under the key of one of the caller's that went wrong takes its place."""
    if not 0 < len(key.strip()) <= _LONGEST_KEY:
        raise InvalidError(f"A task's key is a short name, of 1 to {_LONGEST_KEY} characters.")
    for old in rows.tasks(tx, "room = ? AND key = ? AND +state != 'completed' AND NOT replaced", tx.actor.room, key):
        if not rows.is_assigner(tx, old.id) or can_finish(tx, old):
            raise ConflictError(f"A task with the key {key!r} is {old.state}. Wait for it, or use another key.")
        runs.cancel(tx, old, "A new task with the same key replaced it.")
        tx.write("UPDATE tasks SET replaced = 1, heard = event WHERE id = ?", old.id)


@operation(Access.RUN)
def task_wait(tx: Tx, tasks: list[str] | None = None, timeout: float | None = None) -> str:
    """Sleep until the tasks you assigned, or just these, finish or one goes wrong. `timeout` is in seconds."""
    own = live_run(tx).task
    if timeout is not None and not 0 < timeout < 10**9:
        raise InvalidError("timeout must be a number of seconds above 0.")
    mine = dict(tx.all("SELECT key, id FROM tasks WHERE parent = ? AND kind = 'task' ORDER BY id", own))
    if not mine or (unknown := [key for key in tasks or () if key not in mine]):
        which = f"no task {unknown[0]!r}. Yours: {', '.join(map(str, mine))}" if mine else "no tasks"
        raise InvalidError(f"You have assigned {which}.")
    watched = [mine[key] for key in tasks or mine]
    # Each wait ends the run and so escapes max_steps: one that could go on for ever is refused.
    if not any(_worth_waiting_for(tx, id) for id in watched):
        raise ConflictError("There is nothing to wait for: you have been told how those tasks stand.")
    slept = "SELECT count(*) FROM runs WHERE room = ? AND task = ? AND stop_reason = 'delegated'"
    if timeout and tx.value(slept, tx.actor.room, own) >= tx.settings.max_steps:
        raise LimitError(f"You have waited {tx.settings.max_steps} times, which is max_steps. Leave out `timeout`.")
    tx.update("tasks", own, watching=json.dumps(watched if tasks else None))
    return "Waiting."


def _worth_waiting_for(tx: Tx, id: int) -> bool:
    return can_finish(tx, rows.task(tx, id)) or bool(tx.value("SELECT event > heard FROM tasks WHERE id = ?", id))


@operation(Access.READ, writes=False)
def task_read(tx: Tx, task: str | None = None) -> str:
    """Read one task with its result and runs, or list the newest."""
    if task is None:
        newest = rows.tasks(tx, "room = ? AND kind = 'task' ORDER BY id DESC LIMIT 40", tx.actor.room)
        return "\n".join(briefing.describe(tx, newest[::-1], 120)) or "There are no tasks."
    row = rows.task_in_room(tx, task)
    text = excerpt(tx.value("SELECT text FROM tasks WHERE id = ?", row.id) or "", 2000)
    tries = tx.all("SELECT member, attempt, state, stop_reason FROM runs WHERE room = ? AND task = ?", row.room, row.id)
    lines = [
        f"Run by {rows.member(tx, who).name}, attempt {attempt}: {why or state}" for who, attempt, state, why in tries
    ]
    return "\n".join([f"Task: {text}", *lines[-10:], *briefing.describe(tx, [row], 100_000)])
