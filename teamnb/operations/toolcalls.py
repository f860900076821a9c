"""Tool calls: each is marked before it begins and recorded when it ends, so none is repeated silently."""

import json
from typing import Any, NamedTuple

from teamnb.domain import names, values
from teamnb.domain.errors import ConflictError, InvalidError, NotAllowedError, NotFoundError
from teamnb.domain.previews import preview
from teamnb.domain.records import Actor, Ending, RunRow, ToolCallRow, plain
from teamnb.domain.states import TOOL_FINISHED, ToolState
from teamnb.operations import calls, contexts, messages, reports, requests, rows, runs, tools, vetting
from teamnb.operations.declare import OPERATIONS, Access, authorise, live_run, operation, require_at_home
from teamnb.store.transaction import Tx
lazy from teamnb.operations import wire

# An invalid result goes back to the model this many times.
_SECOND_CHANCES = 2


class Gate(NamedTuple):
    """What must happen before a tool runs. `ask` is the kind of request that a person has to approve."""

    ask: str | None = None
    repeatable: bool = False
    expires: bool = False


def _call(tx: Tx, id: int) -> ToolCallRow:
    """One of the caller's own calls, for the task that its run is on."""
    own = "WHERE id = ? AND (member, task) = (SELECT member, task FROM runs WHERE id = ?)"
    row = tx.one(f"{contexts.SELECT_TOOL_CALL} {own}", id, tx.actor.run)
    if row is None:
        raise NotFoundError(f"No tool call {id} belongs to this run's task.")
    return ToolCallRow._make(row)


def _due_call(tx: Tx, id: int) -> ToolCallRow:
    row = _call(tx, id)
    if row.state in TOOL_FINISHED:
        raise ConflictError(f"Tool call {id} is already {row.state}.")
    return row


def _is_asking(tx: Tx, run: RunRow, call: int) -> bool:
    asked = "SELECT 1 FROM requests WHERE room = ? AND state = 'open' AND task = ? AND tool_call = ?"
    return bool(tx.one(asked, run.room, run.task, call))


@operation(Access.RUN)
def tool_begin(tx: Tx, call: int, gate: Gate) -> str | None:
    """Mark a call as begun, or return the stop reason that holds it up."""
    run, row = live_run(tx), _due_call(tx, call)
    names.one_of(gate.ask or "approval", ("approval", "proposal"), "kind of request")
    if _is_asking(tx, run, call):
        return "request"
    if stop := calls.hold_up(tx):
        return stop
    who = f"{rows.caller(tx).name}'s call to {row.tool}"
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
    names.one_of(state, ("pending", *sorted(TOOL_FINISHED)), "state for a call to end in")
    vetting.stored_value(tx, result, "The tool's result")
    if row.shown and state != "pending":
        shown = f"{row.shown}\n{shown}"
    tx.update(
        "tool_calls", call, state=state, shown=None if state == "pending" else shown, result=result, finished=tx.now
    )
    tx.emit("tool_finished", run.room, run.task, call, {"tool": row.tool[:100], "state": state})
    if traceback:
        runs.record_failure(tx, run, "tool", Ending("error", f"{row.tool}: {shown}", traceback))


@operation(Access.RUN)
def tool_operate(tx: Tx, call: int, gate: Gate, limit: int) -> str | None:
    """Make a call of a tool that is an operation. It and its record commit together, so no crash leaves it in doubt.

    The tool and its arguments are the stored ones, which are what a person is asked to approve.
    """
    row = _call(tx, call)
    function = tools.TOOLS[names.one_of(row.tool, tools.TOOLS, "team tool")]
    room, arguments = _arguments(function, row.arguments)
    owners = OPERATIONS[function].access is Access.OWNER
    if stop := tool_begin(tx, call, Gate("proposal") if owners else gate):
        return stop
    own = tx.actor
    if owners:
        _require_approved(tx, row)
    if room:
        tx.actor = _seat_in(tx, room)
    if owners:
        tx.actor = tx.actor._replace(member=rows.room(tx).owner)
    authorise(tx, OPERATIONS[function])
    result = values.encode(plain(function(tx, **arguments)))
    tx.actor = own
    tool_end(tx, call, "completed", "Done." if result == "null" else preview(result, limit), result)
    return None


def _require_approved(tx: Tx, row: ToolCallRow) -> None:
    """The call's own state is not enough: its run can have changed the call while a request for it was open."""
    latest = "SELECT state, tool, arguments FROM requests WHERE room = ? AND tool_call = ? ORDER BY id DESC"
    if tx.one(latest, tx.actor.room, row.id) != ("approved", row.tool, row.arguments):
        raise NotAllowedError(f"The owner has not approved this call of {row.tool}.")


def _arguments(function: Any, stored: str) -> tuple[str, dict[str, Any]]:
    """The room that a call is for, if it names one, and the arguments that its operation takes."""
    try:
        given = {**json.loads(stored.strip() or "{}")}
    except ValueError, TypeError, RecursionError:
        raise InvalidError("The arguments must be a JSON object.") from None
    return str(given.get("room") or ""), wire.form_of(function).read_arguments(given, lenient=True)


def _seat_in(tx: Tx, room: str) -> Actor:
    if names.fold(room) != names.fold(rows.room(tx).name):
        require_at_home(tx, "act in other rooms")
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
    if not _is_asking(tx, run, _due_call(tx, call).id):
        messages.ask(tx, to or rows.member(tx, rows.room(tx).owner).name, text, call)
        tx.update("tool_calls", call, state="asking", started=tx.now)
    return "request"


@operation(Access.RUN)
def tool_report(tx: Tx, call: int, ending: Ending) -> None:
    """Record a report, and settle the task with it."""
    run = live_run(tx)
    names.one_of(ending.reason, reports.REPORTED, "outcome")
    ending = vetting.ending(tx, run, ending)
    tx.update("tool_calls", _call(tx, call).id, started=tx.now)
    tool_end(tx, call, "completed", "Recorded.", ending.detail if ending.reason == "completed" else None)
    change = (
        "UPDATE tool_calls SET state = 'denied', shown = 'Not run: the task had been reported.'"
        " WHERE room = ? AND task = ? AND state = 'pending'"
    )
    tx.write(change, run.room, run.task)
    contexts.answer_last_calls(tx, run)
    if ending.reason == "temporary_failure":
        tx.update("tasks", run.task, note="This is a new attempt.")
    runs.finish(tx, run, ending)


@operation(Access.RUN)
def result_reject(tx: Tx, call: int | None, reason: str) -> bool:
    """Send a result back to the model with the reason. False, and the task needs help, once its chances are used."""
    run = live_run(tx)
    rows.check_length(tx, reason, "The reason")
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
