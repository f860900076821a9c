"""Sets of states, and other things that many queries say, as SQL."""

from collections.abc import Iterable

from teamnb.domain import states

# An id above any that the ledger will reach.
NEWEST = 2**62


def state_in(*groups: Iterable[str]) -> str:
    return f"state IN ({', '.join(repr(state) for group in groups for state in sorted(group))})"


IS_OPEN = state_in(states.OPEN)
IS_STUCK = state_in(states.STUCK)
IS_PRESENT = state_in(states.PRESENT)
IS_CLOSED = state_in(states.CLOSED)
