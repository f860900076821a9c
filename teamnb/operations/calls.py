"""Model calls: each is budgeted before it is made, and has one usage row."""

from typing import Any, NamedTuple

from teamnb.domain import names, replays
from teamnb.domain.errors import InvalidError, NotFoundError
from teamnb.operations import budgets, contexts, rows, vetting
from teamnb.operations.budgets import Quote
from teamnb.operations.declare import Access, live_run, operation
from teamnb.store.transaction import Tx


class Setup(NamedTuple):
    """What a call sends besides the context, as JSON, and a digest of that."""

    digest: str
    data: str


class Permit(NamedTuple):
    """Leave to make a call. With no `call`, either the run must `stop` for now, or it should ask again shortly."""

    call: int | None = None
    max_output: int | None = None
    stop: str | None = None


class Usage(NamedTuple):
    """What a provider reported. What it did not report is None, never 0."""

    input_tokens: int | None = None
    cached_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None
    replayed: bool = False


class Answer(NamedTuple):
    """A model's response. Each of `calls` is the provider's id, the tool and the arguments as sent."""

    text: str
    data: dict[str, Any]
    calls: list[tuple[str, str, str]]


def hold_up(tx: Tx) -> str | None:
    """The stop reason for a run that is about to start something, if its room is paused."""
    room = rows.pausing_room(tx)
    return room and ("budget" if room.paused == "budget" else "paused")


def _own_digest(tx: Tx, digest: str) -> str:
    """A guest's setups are kept apart, or naming another's digest would read its instructions and summaries."""
    sponsor = rows.caller(tx).sponsor
    return f"{sponsor}:{digest}" if sponsor else digest


def _reservation(tx: Tx, call: int) -> tuple[int, float]:
    """What was set aside for a call, which must be this run's and still in flight."""
    own = "SELECT reserved_tokens, reserved_usd FROM calls WHERE id = ? AND run = ? AND state = 'running'"
    reserved: tuple[int, float] | None = tx.one(own, call, tx.actor.run)
    if reserved is None:
        raise NotFoundError(f"This run has no model call {call} in flight.")
    return reserved


@operation(Access.RUN)
def call_begin(tx: Tx, model: str, purpose: str, setup: Setup, last_entry: int, quote: Quote) -> Permit:
    run = live_run(tx)
    vetting.figures(quote)
    vetting.labels(model, purpose, setup.digest)
    if rows.caller(tx).sponsor and not quote.priced and rows.paying_room(tx).budget_usd is not None:
        raise InvalidError(f"This room has a dollar budget, and the price of {model!r} is not known. Give price=.")
    setup = setup._replace(digest=_own_digest(tx, setup.digest))
    reserved = None if hold_up(tx) else budgets.reserve(tx, rows.paying_room(tx), quote)
    if reserved is None:
        return Permit(stop=hold_up(tx))
    cap = {"max_tokens": reserved.max_output} if reserved.max_output else {}
    id = tx.emit("call_started", run.room, run.task, data={"purpose": purpose, **cap})
    tx.write("INSERT OR IGNORE INTO setups (room, digest, data) VALUES (?, ?, ?)", run.room, *setup)
    tx.insert(
        "calls",
        id=id, room=run.room, run=run.id, member=run.member, model=replays.portable(model), purpose=purpose,
        state="running", setup=setup.digest, last_entry=last_entry, started=tx.now,
        reserved_tokens=reserved.tokens, reserved_usd=reserved.usd,
    )  # fmt: skip
    return Permit(id, reserved.max_output)


@operation(Access.RUN)
def call_end(tx: Tx, call: int, usage: Usage, answer: Answer | None) -> None:
    """Record a response. Its answer joins the context, and its tool calls become due."""
    run = live_run(tx)
    vetting.figures(usage)
    tokens, usd = _reservation(tx, call)
    # Where the provider reported nothing, the reservation stands.
    used = tokens if usage.input_tokens is None else usage.input_tokens + (usage.output_tokens or 0)
    budgets.charge(tx, rows.paying_room(tx).id, used - tokens, 0 if usage.cost is None else usage.cost - usd)
    event = tx.emit("call_finished", run.room, run.task, call)
    entry = answer and contexts.insert(tx, run, "assistant", answer.text, answer.data)
    tx.update("calls", call, state="completed", entry=entry, finished=tx.now, live_cost=usage.cost, **usage._asdict())
    for provider_id, tool, arguments in answer.calls if answer else ():
        tx.insert(
            "tool_calls",
            id=tx.emit("tool_requested", run.room, run.task, event, {"tool": tool[:100]}),
            room=run.room, task=run.task, run=run.id, member=run.member, entry=entry,
            provider_id=provider_id, tool=tool, state="pending", arguments=arguments,
        )  # fmt: skip


@operation(Access.RUN)
def call_end_summary(tx: Tx, call: int, usage: Usage, summary: str | None) -> None:
    """Record the response to a call for a summary, which does not join the context yet."""
    call_end(tx, call, usage, None)
    room, digest = tx.one("SELECT room, setup FROM calls WHERE id = ?", call)
    tx.write("UPDATE setups SET answer = ? WHERE room = ? AND digest = ?", summary, room, digest)


@operation(Access.RUN, writes=False)
def call_summary(tx: Tx, digest: str) -> str | None:
    """The summary that a call with this setup gave, if one did."""
    query = "SELECT answer FROM setups WHERE room = ? AND digest = ?"
    summary: str | None = tx.value(query, live_run(tx).room, _own_digest(tx, digest))
    return summary


@operation(Access.RUN)
def call_fail(tx: Tx, call: int, state: str, wait: float | None = None) -> None:
    """Record a call with no response. Unless it is `lost`, it was not billed, and its reservation is returned."""
    run = live_run(tx)
    names.one_of(state, ("failed", "rate_limited", "lost"), "state for a call to end in")
    vetting.figures([wait and min(wait, 10**9)])
    tokens, usd = _reservation(tx, call)
    if state != "lost":
        budgets.charge(tx, rows.paying_room(tx).id, -tokens, -usd)
    tx.update("calls", call, state=state, finished=tx.now)
    tx.emit(f"call_{state}", run.room, run.task, call, None if wait is None else {"seconds": wait})


@operation(Access.RUN, writes=False)
def call_hold_up(tx: Tx) -> str | None:
    return hold_up(tx)
