"""A room's budget: reserved before each model call and each run, so that parallel work cannot overrun it."""

import math
from typing import NamedTuple

from teamnb.domain.budget import Budget
from teamnb.domain.errors import InvalidError
from teamnb.domain.records import MemberRow, RoomRow
from teamnb.operations import pauses, rows
from teamnb.operations.declare import Access, operation
from teamnb.store.transaction import Tx

# With room for fewer output tokens than this, a call would be paid for and then cut off.
_SMALLEST_ANSWER = 32


class Quote(NamedTuple):
    """The most a call is expected to use, and the model's dollar prices for a token, if known."""

    input_tokens: int
    output_tokens: int
    input_price: float = 0
    output_price: float = 0
    priced: bool = True


class Reservation(NamedTuple):
    tokens: int = 0
    usd: float = 0
    max_output: int | None = None


@operation(Access.OWNER, when_closed=True)
def budget_set(tx: Tx, usd: float | None = None, tokens: int | None = None, runs: int | None = None) -> None:
    """Set the most this room may spend over its whole life."""
    budget, room = Budget(usd, tokens, runs), rows.room(tx)
    if room.parent:
        raise InvalidError(f"{room.name!r} shares the budget of {rows.paying_room(tx).name!r}. Set it there.")
    if budget == Budget(room.budget_usd, room.budget_tokens, room.budget_runs):
        return
    tx.update("rooms", room.id, budget_usd=budget.usd, budget_tokens=budget.tokens, budget_runs=budget.runs)
    for member in rows.members(tx):
        require_price(tx, member)
    tx.emit("budget_set", room.id, data=vars(budget))
    pauses.lift(tx, room.id, "budget")


def require_price(tx: Tx, member: MemberRow) -> None:
    room, model = rows.paying_room(tx, member.room), member.spec and member.spec.model
    if room.budget_usd is not None and model and not model.priced:
        raise InvalidError(_unpriced(room, member))
    meters = room.budget_usd is not None or room.budget_tokens is not None
    if meters and room.budget_runs is None and member.spec and member.spec.unmetered:
        raise InvalidError(
            f"The budget of {room.name!r} would not hold {member.name!r}, whose model calls the room does not see. "
            "Limit its runs too: teamnb.Budget(..., runs=20)."
        )


def _unpriced(room: RoomRow, member: MemberRow) -> str:
    model = member.spec and member.spec.model and member.spec.model.name
    return (
        f"{room.name!r} cannot have a dollar budget with the model {model!r}, whose price is not known. "
        "Use teamnb.Budget(tokens=...), or give the member price=(input, output) in dollars for a million tokens."
    )


def allow_run(tx: Tx, room_id: int) -> bool:
    """Count a run that is about to start, or refuse it. The room pauses once the runs it has paid for are over."""
    room = rows.paying_room(tx, room_id)
    if room.budget_runs is not None:
        others = tx.value("SELECT other_runs FROM spending WHERE room = ?", room.id)
        if not rows.count_one_more(tx, "runs", room.id, room.budget_runs - others, counted=room.id == room_id):
            if not _in_family(tx, room, "runs INDEXED BY one_live_run", "waits_on IS NULL"):
                _pause(tx, room, f"{room.budget_runs:,} runs")
            return False
    if room.id != room_id:
        tx.write("UPDATE spending SET other_runs = other_runs + 1 WHERE room = ?", room.id)
    return True


def _in_family(tx: Tx, room: RoomRow, table: str, condition: str = "1") -> bool:
    """Whether a row of this table is running in any room that shares the budget."""
    running = f"SELECT 1 FROM {table} WHERE room = ? AND state = 'running' AND {condition}"
    return any(tx.one(running, id) for id in rows.family(tx, room.id))


def reserve(tx: Tx, room: RoomRow, quote: Quote) -> Reservation | None:
    """Set aside what a call may use. If it does not fit, the room pauses, unless calls in flight may free enough."""
    if room.budget_usd is None and room.budget_tokens is None:
        return Reservation()
    usd, tokens = tx.one("SELECT usd, tokens FROM spending WHERE room = ?", room.id)
    affordable: dict[str, float] = {}
    if room.budget_tokens is not None:
        affordable[f"{room.budget_tokens:,} tokens"] = room.budget_tokens - tokens - quote.input_tokens
    if room.budget_usd is not None and not quote.priced:
        pauses.pause(tx, room.id, "budget", _unpriced(room, rows.caller(tx)))
        return None
    if room.budget_usd is not None and (quote.input_price or quote.output_price):
        left = room.budget_usd - usd - quote.input_tokens * quote.input_price
        affordable[f"${room.budget_usd:g}"] = (
            left / quote.output_price if quote.output_price else math.copysign(math.inf, left)
        )
    output = int(max(min([quote.output_tokens, *affordable.values()]), 0))
    if output < quote.output_tokens:
        if _in_family(tx, room, "calls INDEXED BY live_calls"):
            return None
        if output < _SMALLEST_ANSWER:
            _pause(tx, room, min(affordable, key=affordable.__getitem__))
            return None
    cost = quote.input_tokens * quote.input_price + output * quote.output_price
    charge(tx, room.id, quote.input_tokens + output, cost)
    return Reservation(quote.input_tokens + output, cost, output if affordable else None)


def charge(tx: Tx, room_id: int, tokens: int, usd: float) -> None:
    if tokens or usd:
        tx.write("UPDATE spending SET tokens = tokens + ?, usd = usd + ? WHERE room = ?", tokens, usd, room_id)


@operation(Access.RUN)
def budget_exhaust(tx: Tx) -> None:
    """Pause because an answer was cut off by what was left of the budget."""
    room = rows.paying_room(tx)
    if room.budget_tokens is None and room.budget_usd is None:
        return
    caps = [f"{room.budget_tokens:,} tokens"] if room.budget_tokens is not None else []
    _pause(tx, room, " and ".join(caps + ([f"${room.budget_usd:g}"] if room.budget_usd is not None else [])))


def _pause(tx: Tx, room: RoomRow, cap: str) -> None:
    reason = f"Its budget of {cap} has no room for another step. Raise it to go on: room.budget = teamnb.Budget(...)."
    pauses.pause(tx, room.id, "budget", reason)
