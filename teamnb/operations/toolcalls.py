"""Tool calls: each is marked before it begins and recorded when it ends, so none is repeated silently."""

from collections.abc import Callable
from typing import Any, NamedTuple

from teamnb.domain import values
from teamnb.domain.errors import NotAllowedError
from teamnb.domain.previews import excerpt, preview
from teamnb.domain.records import Actor, Ending, RunRow, ToolCallRow
from teamnb.domain.states import ToolState
from teamnb.operations import calls, contexts, messages, requests, rows, runs
from teamnb.operations.declare import OPERATIONS, Access, authorise, live_run, operation
from teamnb.store.transaction import Tx

# An invalid result goes back to the model this many times.
_SECOND_CHANCES = 2


class Gate(NamedTuple):
    """What must happen before a tool runs. `ask` is the kind of request that a person has to approve."""

    ask: str | None = None
    repeatable: bool = False
    expires: bool = False


def _call(tx: Tx, id: int) -> ToolCallRow:
    return ToolCallRow._make(tx.one(f"{contexts.SELECT_TOOL_CALL} WHERE id = ?", id))


def _is_asking(tx: Tx, run: RunRow, call: int) -> bool:
    asked = "SELECT 1 FROM requests WHERE room = ? AND state = 'open' AND task = ? AND tool_call = ?"
    return bool(tx.one(asked, run.room, run.task, call))


@operation(Access.RUN)
def tool_begin(tx: Tx, call: int, gate: Gate) -> str | None:
    """Mark a call as begun, or return the stop reason that holds it up."""
    run, row = live_run(tx), _call(tx, call)
    if _is_asking(tx, run, call):
        return "request"
    if stop := calls.hold_up(tx):
        return stop
    who = f"{rows.caller(tx).name}'s call {row.tool}({excerpt(row.arguments, 2000)})"
    if row.state == "interrupted" and not gate.repeatable:
        kind, text = (
            "approval",
            f"{who} began, but its result was not recorded, so it may have taken effect. Run it again?",
        )
    elif row.state == "asking" or (gate.ask and row.state != "approved"):
        kind, text = gate.ask or "approval", f"{who} needs approval."
    else:
        tx.update("tool_calls", call, state="running", run=run.id, started=tx.now)
        tx.emit("tool_started", run.room, run.task, call, {"tool": row.tool})
        return None
    expires = tx.due_at(tx.now + tx.settings.proposal_timeout) if gate.expires else None
    requests.open_request(
        tx, kind, text, run.task, tool_call=call, tool=row.tool, arguments=row.arguments, expires=expires
    )
    tx.update("tool_calls", call, state="asking")
    return "request"


@operation(Access.RUN)
def tool_end(
    tx: Tx, call: int, state: ToolState, shown: str, result: str | None = None, traceback: str | None = None
) -> None:
    """Record how a call ended: the whole result, and what the model sees of it. `pending` lets it be tried again."""
    run, row = live_run(tx), _call(tx, call)
    if row.shown and state != "pending":
        shown = f"{row.shown}\n{shown}"
    tx.update(
        "tool_calls",
        call,
        state=state,
        shown=None if state == "pending" else shown,
        result=result,
        finished=tx.now,
    )
    tx.emit("tool_finished", run.room, run.task, call, {"tool": row.tool[:100], "state": state})
    if traceback:
        runs.record_failure(tx, run, "tool", Ending("error", f"{row.tool}: {shown}", traceback))


@operation(Access.RUN)
def tool_operate(
    tx: Tx,
    call: int,
    gate: Gate,
    function: Callable[..., Any],
    arguments: dict[str, Any],
    room: str | None,
    limit: int,
) -> str | None:
    """Call an operation as a tool. It and its record commit together, so a crash cannot leave it in doubt."""
    if stop := tool_begin(tx, call, gate):
        return stop
    own = tx.actor
    if room:
        tx.actor = _seat_in(tx, room)
    authorise(tx, OPERATIONS[function])
    result = values.encode(function(tx, **arguments))
    tx.actor = own
    tool_end(tx, call, "completed", "Done." if result == "null" else preview(result, limit), result)
    return None


def _seat_in(tx: Tx, room: str) -> Actor:
    there, agent = rows.room_named(tx, room), rows.caller(tx).agent
    member = next((each for each in rows.members(tx, there.id) if each.agent == agent), None)
    # A request made in one room carries no authority into another that merely has the same agent.
    if member is None or rows.paying_room(tx, there.id).id != rows.paying_room(tx).id:
        raise NotAllowedError(f"You can act only in this room and in those you created from it, not in {there.name!r}.")
    return Actor(there.id, member.id, tx.actor.run)


@operation(Access.RUN)
def tool_ask(tx: Tx, call: int, text: str, to: str | None) -> str:
    """Put a question whose answer will be the call's result."""
    run = live_run(tx)
    if not _is_asking(tx, run, call):
        messages.question_put(tx, to or rows.member(tx, rows.room(tx).owner).name, text, call)
        tx.update("tool_calls", call, state="asking", started=tx.now)
    return "request"


@operation(Access.RUN)
def tool_report(tx: Tx, call: int, ending: Ending) -> None:
    """Record a report, and settle the task with it."""
    run = live_run(tx)
    tx.update("tool_calls", call, started=tx.now)
    tool_end(tx, call, "completed", "Recorded.", ending.detail if ending.reason == "completed" else None)
    tx.write(
        "UPDATE tool_calls SET state = 'denied', shown = 'Not run: the task had been reported.'"
        " WHERE room = ? AND task = ? AND state = 'pending'",
        *(run.room, run.task),
    )
    contexts.answer_last_calls(tx, run)
    if ending.reason == "temporary_failure":
        tx.update("tasks", run.task, note="This is a new attempt.")
    runs.finish(tx, run, ending)


@operation(Access.RUN)
def result_reject(tx: Tx, call: int | None, reason: str) -> bool:
    """Send a result back to the model with the reason. False, and the task needs help, once its chances are used."""
    run = live_run(tx)
    told = f"The result was rejected: {reason}\nPut it right and report again."
    if call:
        tool_end(tx, call, "rejected", told)
    else:
        contexts.append(tx, run, "user", told)
    tx.write("UPDATE tasks SET rejections = rejections + 1 WHERE id = ?", run.task)
    if tx.value("SELECT rejections FROM tasks WHERE id = ?", run.task) <= _SECOND_CHANCES:
        tx.emit("result_rejected", run.room, run.task, data={"reason": reason[:500]})
        return True
    runs.finish(tx, run, Ending("bad_output", f"The result was rejected {_SECOND_CHANCES + 1} times: {reason}"))
    return False


@operation(Access.RUN, writes=False)
def tools_fell_short(tx: Tx, ids: list[int]) -> bool:
    """Whether any of these calls failed or was denied."""
    return any(_call(tx, id).state in ("failed", "denied") for id in ids)


@operation(Access.RUN, writes=False)
def tool_history(tx: Tx) -> list[tuple[str, str, str]]:
    """The tool, arguments and result of each call that completed for the caller's task."""
    run = live_run(tx)
    done = "SELECT tool, arguments, result FROM tool_calls WHERE room = ? AND task = ? AND state = 'completed'"
    return tx.all(f"{done} AND result NOT NULL ORDER BY id", run.room, run.task)
