"""The room that one trial runs in, and what is kept of how it went."""

import json
from typing import NamedTuple

from teamnb.domain import names
from teamnb.domain.budget import Budget
from teamnb.operations import pauses, replaying, rooms, rows
from teamnb.operations.declare import Access, operation, require_at_home
from teamnb.operations.table_columns import UNKNOWN_USAGE
from teamnb.operations.table_filters import AMONG
from teamnb.store.transaction import Tx, to_json

_OURS = f"room {AMONG}"


class Result(NamedTuple):
    """How a trial ended. `value` is in its stored form. A total is None if any part of it is unknown."""

    room: str
    value: str | None
    error: str | None
    stop_reason: str
    seconds: float
    calls: int
    input_tokens: int | None
    output_tokens: int | None
    cost: float | None
    live_cost: float | None
    replayed: bool


@operation(Access.HUB)
def trial_find(tx: Tx, name: str, budget: Budget | None, retry: bool) -> Result | None:
    """The stored result of the trial in this room, or None with the way cleared for the trial to run."""
    found = tx.one("SELECT id, trial FROM rooms WHERE folded = ?", names.fold(name))
    if found is None:
        return None
    room, result = rows.room(tx, found[0]), found[1] and Result(**json.loads(found[1]))
    if result:
        spent = Budget(room.budget_usd, room.budget_tokens, room.budget_runs)
        has_more = result.stop_reason == "budget" and spent != (budget or Budget())
        if not has_more and (result.stop_reason == "completed" or not retry):
            return result
    # Tasks are found again by a function that starts over, but its messages would be sent twice.
    has_spoken = tx.one("SELECT 1 FROM messages WHERE room = ? AND sender = ?", room.id, room.host)
    if has_spoken or (result and result.stop_reason not in ("budget", "provider")):
        replaying.set_aside(tx, room.id)
    else:
        tx.update("rooms", room.id, trial=None)
    return None


@operation(Access.OWNER, when_closed=True)
def trial_end(tx: Tx, value: str | None, error: str | None, seconds: float) -> Result:
    """Keep how the caller's trial went, and stop any work that it left open."""
    require_at_home(tx, "run trials")
    room, family = rows.room(tx), json.dumps(rows.family(tx, tx.actor.room))
    reason = _stop_reason(tx, family, error)
    if tx.one(f"SELECT 1 FROM tasks WHERE {_OURS} AND state IN ('queued', 'running')", family) and not room.paused:
        rooms.room_stop(tx)
    totals = ", ".join(
        f"iif(total({UNKNOWN_USAGE.format(each)}), NULL, coalesce(sum({each}), 0))"
        for each in ("input_tokens", "output_tokens", "cost", "live_cost")
    )
    calls, inputs, outputs, cost, live = tx.one(f"SELECT count(*), {totals} FROM calls c WHERE {_OURS}", family)
    result = Result(
        room.name, value, error, reason, seconds + _earlier(tx), calls, inputs, outputs, cost, live, bool(room.replay)
    )
    tx.update("rooms", room.id, trial=to_json(result._asdict()))
    tx.emit("trial_finished", room.id, data={"stop_reason": reason, "seconds": seconds})
    return result


@operation(Access.OWNER, when_closed=True)
def trial_interrupt(tx: Tx, seconds: float) -> None:
    """Start nothing more for the caller's trial, and keep the time that it has taken so far."""
    require_at_home(tx, "run trials")
    pauses.room_pause(tx)
    tx.emit("trial_interrupted", tx.actor.room, data={"seconds": seconds})


def _earlier(tx: Tx) -> float:
    query = "SELECT total(json_extract(data, '$.seconds')) FROM events WHERE room = ? AND kind GLOB 'trial_*'"
    return float(tx.value(query, tx.actor.room))


def _stop_reason(tx: Tx, family: str, error: str | None) -> str:
    """What lies behind an error or a poor score comes first, since a limit must not pass for a finished trial."""
    if (paused := rows.room(tx).paused) in ("budget", "provider"):
        return str(paused)
    stuck: str | None = tx.value(
        "SELECT (SELECT stop_reason FROM runs WHERE room = t.room AND task = t.id ORDER BY id DESC) FROM tasks t"
        f" WHERE {_OURS} AND state IN ('needs_help', 'failed') AND NOT replaced AND parent IS NULL ORDER BY id",
        family,
    )
    if stuck:
        return stuck
    if tx.one(f"SELECT 1 FROM requests WHERE {_OURS} AND state = 'open'", family):
        return "request"
    is_open = tx.one(f"SELECT 1 FROM tasks WHERE {_OURS} AND state IN ('queued', 'running') AND kind = 'task'", family)
    return "error" if error else "unfinished" if is_open else "completed"
