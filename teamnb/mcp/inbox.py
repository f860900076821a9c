"""The tool by which a client waits for its inbox, since MCP cannot wake one."""

from typing import Any

from pydantic import ValidationError

from teamnb.agents import offers
from teamnb.agents.contracts import describe_invalid
from teamnb.agents.outside.tools import Reply
from teamnb.domain.errors import InvalidError
from teamnb.operations import guide

# Many clients give up on a call after 60 s.
LONGEST_WAIT = 50.0
NOTHING = Reply("Nothing has come. Call inbox_wait again to keep waiting.")


def inbox_wait(_: object, timeout: float = LONGEST_WAIT) -> None:
    """Wait for your next task or messages, for `timeout` seconds and at most 50."""


OFFER = offers.from_signature(inbox_wait)


def seconds_in(arguments: dict[str, Any]) -> float:
    try:
        seconds: float = OFFER.parse(arguments)["timeout"]
    except ValidationError as error:
        raise InvalidError(f"inbox_wait: {describe_invalid(error)}.") from None
    if not seconds >= 0:
        raise InvalidError(f"timeout={seconds!r}: give a number of seconds, 0 or more.")
    return min(seconds, LONGEST_WAIT)


def guide_with(instructions: str) -> Reply:
    return Reply.of(f"{guide.LONG_FORM}\n\nOver MCP, this differs. {instructions}")
