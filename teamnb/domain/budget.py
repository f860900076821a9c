"""A cap on what a room may spend."""

import math
from dataclasses import dataclass
from numbers import Real

from teamnb.domain.errors import InvalidError


@dataclass(frozen=True)
class Budget:
    """The most a room may spend over its whole life. When it is spent the room pauses; raise it to go on.

    Args:
        usd: Dollars, by the providers' list prices. Refused if a member's model has no known price.
        tokens: Input and output tokens together.
        runs: Runs started.
    """

    usd: float | None = None
    tokens: int | None = None
    runs: int | None = None

    def __post_init__(self) -> None:
        for name, kind in (("usd", float), ("tokens", int), ("runs", int)):
            value = getattr(self, name)
            if value is None:
                continue
            if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) < math.inf:
                raise InvalidError(f"Budget({name}={value!r}): give a number, 0 or more, or None for no cap.")
            object.__setattr__(self, name, kind(float(value)))
