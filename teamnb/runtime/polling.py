"""How often to look for the writes of other processes that share a home folder, which send no word of them."""

import time

_LONGEST = 0.1
_SHORTEST = 0.004


def pause(since: float) -> float:
    """One write tends to bring another, so looks are close together at first, and spread out while it stays quiet."""
    return min(max((time.monotonic() - since) / 4, _SHORTEST), _LONGEST)
