"""Checking what comes from another machine, before it is stored where others will read it."""

import json
import math
from collections.abc import Iterable

from teamnb.domain import names, previews, values
from teamnb.domain.errors import InvalidError, LimitError
from teamnb.domain.records import Ending, RunRow
from teamnb.domain.states import STOP_REASONS
from teamnb.operations import rows
from teamnb.store.transaction import Tx
lazy from teamnb.domain.inflation import Allowance

# Only the hub ends a run for these reasons.
_THE_HUBS = ("cancelled", "stopped")
_CLAIMABLE = [reason for reason in STOP_REASONS if reason not in _THE_HUBS]
_LONGEST_REASON = 200_000
_LONGEST_LABEL = 1000
_LARGEST_FIGURE = 2**40


def stored_value(tx: Tx, text: str | None, what: str) -> None:
    """A value must be readable, and must not unpack to far more than a call may hold."""
    if text is None or not tx.holder.remote:
        return
    try:
        Allowance(16 * tx.settings.max_frame_bytes).parse(text)
        if not tx.value("SELECT json_valid(?)", text) or text != text.strip():
            raise ValueError("it is not plain JSON")
        values.decode(text)
        previews.preview(text, 200)
    except LimitError:
        raise LimitError(f"{what} would unpack to over four times max_frame_bytes. Send less.") from None
    except Exception as error:  # Whatever reading it raises here, it would raise in everyone's frames.
        raise InvalidError(f"{what} is not a stored value that the hub can read: {str(error)[:200]}") from None


def output_type(tx: Tx, text: str | None) -> None:
    if text is None or not tx.holder.remote:
        return
    rows.check_length(tx, text, "The output type")
    stored_value(tx, text, "The output type")
    match json.loads(text):
        case {"frame": True} | {"schema": dict(), "class": str() | None}:
            return
    raise InvalidError("The output type is not one that output= stores.")


def labels(*texts: str | None) -> None:
    if any(len(text) > _LONGEST_LABEL for text in texts if text):
        raise LimitError(f"A key, or the name of a model or a purpose, can have {_LONGEST_LABEL:,} characters.")


def figures(numbers: Iterable[float | None]) -> None:
    for number in numbers:
        if number is not None and not 0 <= number < _LARGEST_FIGURE:
            raise InvalidError(f"Tokens, prices and waits are numbers from 0 up, and {number!r} is out of range.")


def ending(tx: Tx, run: RunRow, said: Ending) -> Ending:
    """How a run ends, given how its process says that it did."""
    member = rows.member(tx, run.member)
    if member.sponsor and said.reason == "provider_account":
        # One guest's bad key is no reason to pause everybody else.
        said = said._replace(reason="needs_help")
    if not tx.holder.remote:
        return said
    names.one_of(said.reason, _CLAIMABLE, "stop reason")
    if said.reason == "completed":
        is_task = tx.value("SELECT kind FROM tasks WHERE id = ?", run.task) == "task"
        rows.check_length(tx, said.detail, "The result", "max_result_chars" if is_task else "max_message_chars")
        stored_value(tx, said.detail, "The result")
    elif said.reason == "delegated" and said.detail:
        figures([_number(said.detail)])
    elif len(said.detail) + len(said.traceback or "") > _LONGEST_REASON:
        raise LimitError(f"A reason and its traceback can have {_LONGEST_REASON:,} characters. Shorten them.")
    return said


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan
