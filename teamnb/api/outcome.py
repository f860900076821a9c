"""How a wait ended."""

from dataclasses import dataclass

from teamnb.operations.standing import Reason


@dataclass(frozen=True)
class Outcome:
    """True only when the work is done.

    Attributes:
        reason: `done`, `failed`, `needs_you`, `paused` or `timeout`.
        message: What stands in the way, and what to do about it.
    """

    reason: Reason
    message: str = ""

    def __bool__(self) -> bool:
        return self.reason == "done"

    def __repr__(self) -> str:
        return f"Outcome: {self.reason}" + (f"\n{self.message}" if self.message else "")
