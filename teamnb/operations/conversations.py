"""Recording an agent whose loop runs outside. Its own tool calls have no entry until they end."""

import json
from contextlib import suppress
from typing import Any, NamedTuple

from teamnb.domain.errors import InvalidError, NotFoundError
from teamnb.domain.records import ToolCallRow
from teamnb.domain.states import TOOL_FINISHED, ToolState
from teamnb.operations import contexts, toolcalls, vetting
from teamnb.operations.declare import Access, live_run, operation
from teamnb.store.transaction import Tx

_NO_RESULT = "No result was recorded. It may or may not have taken effect."


class Bookmark(NamedTuple):
    """The id under which the agent keeps this context's conversation, and the context's last entry."""

    session: str | None
    last_entry: int


@operation(Access.RUN, writes=False)
def conversation_find(tx: Tx, keeper: str) -> Bookmark:
    """`keeper` identifies the program, so that neither another one nor a copy of the room takes its id."""
    run = live_run(tx)
    mine = "FROM entries WHERE member = ? AND lane = ?"
    latest = f"{mine} AND json_extract(data, '$.keeper') = ? ORDER BY id DESC LIMIT 1"
    session = tx.value(f"SELECT json_extract(data, '$.session') {latest}", run.member, run.lane, keeper)
    return Bookmark(session, tx.value(f"SELECT max(id) {mine}", run.member, run.lane) or 0)


@operation(Access.RUN)
def conversation_keep(tx: Tx, keeper: str, session: str, note: str) -> None:
    vetting.labels(keeper, session, note)
    contexts.append(tx, live_run(tx), "user", note, {"keeper": keeper, "session": session})


@operation(Access.RUN)
def conversation_say(tx: Tx, text: str) -> None:
    contexts.append(tx, live_run(tx), "assistant", text)


@operation(Access.RUN, writes=False)
def step_read(tx: Tx, call: int) -> ToolCallRow:
    row = tx.one(f"{contexts.SELECT_TOOL_CALL} WHERE id = ? AND member = ?", call, tx.actor.member)
    if row is None:
        raise NotFoundError(f"No tool call {call} is yours.")
    return ToolCallRow._make(row)


def _vet(provider_id: str, tool: str, arguments: str) -> None:
    """The arguments may be shown in a request, whose readers expect an object."""
    vetting.labels(provider_id, tool)
    with suppress(ValueError, RecursionError):
        if isinstance(json.loads(arguments), dict):
            return
    raise InvalidError("A call's arguments must be a JSON object.")


@operation(Access.RUN)
def step_open(tx: Tx, provider_id: str, tool: str, arguments: str, entry: dict[str, Any] | None = None) -> ToolCallRow:
    """Record a call that is about to be made. One of the room's tools comes with the `entry` that asks for it."""
    run = live_run(tx)
    _vet(provider_id, tool, arguments)
    id = tx.insert(
        "tool_calls",
        entry=contexts.append(tx, run, "assistant", "", entry) if entry else 0,
        id=tx.emit("tool_requested", run.room, run.task, run.id, {"tool": tool[:100]}),
        room=run.room, task=run.task, run=run.id, member=run.member, state="pending",
        provider_id=provider_id, tool=tool, arguments=arguments, started=tx.now,
    )  # fmt: skip
    return step_read(tx, id)


@operation(Access.RUN)
def step_ask(tx: Tx, call: int | None, provider_id: str, tool: str, arguments: str) -> int:
    """The call to decide on when the agent asks for leave: the same one if a person has approved it already."""
    run = live_run(tx)
    _vet(provider_id, tool, arguments)
    approved = "SELECT id, arguments FROM tool_calls WHERE room = ? AND task = ? AND member = ? AND state = 'approved'"
    for id, earlier in tx.all(f"{approved} AND entry = 0 AND tool = ?", run.room, run.task, run.member, tool):
        if json.loads(earlier) == json.loads(arguments):
            if call:
                tx.write("DELETE FROM tool_calls WHERE id = ? AND state = 'pending'", step_read(tx, call).id)
            return int(id)
    if call is None or step_read(tx, call).state != "pending":
        return step_open(tx, provider_id, tool, arguments).id
    tx.update("tool_calls", call, tool=tool, arguments=arguments)
    return call


@operation(Access.RUN)
def step_close(tx: Tx, call: int, state: ToolState, output: str, result: str, entry: dict[str, Any]) -> None:
    """Record one of the agent's own calls together with its result, which keeps the context valid."""
    run, row = live_run(tx), step_read(tx, call)
    if row.state in TOOL_FINISHED:
        return
    toolcalls.tool_end(tx, call, state, output, result)
    tx.update("tool_calls", call, entry=contexts.append(tx, run, "assistant", "", entry))
    contexts.answer_last_calls(tx, run)


@operation(Access.RUN)
def steps_settle(tx: Tx) -> None:
    """Deal with the agent's own calls from a turn that is over, so that it can be told how they stand."""
    run = live_run(tx)
    for call in contexts.untold_calls(tx, run):
        if call.entry or call.state in TOOL_FINISHED:
            continue
        if call.state == "approved":
            tx.update("tool_calls", call.id, told=1)
            note = f"A person approved your call {call.tool}({call.arguments}). It has not run: make it again."
            contexts.append(tx, run, "user", note)
        else:
            toolcalls.tool_end(tx, call.id, "failed", "It was not allowed." if call.state == "asking" else _NO_RESULT)
