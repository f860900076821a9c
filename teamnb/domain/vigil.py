"""Telling that another process has stopped renewing its lease, without trusting the clock."""

from typing import NamedTuple


class _Watched(NamedTuple):
    expires: float
    looked: float
    silence: float


class Vigil:
    """Counts only the silence that this process was awake to see.

    After a laptop's sleep or a jump of the clock, every lease looks expired, though each holder is about to renew.
    """

    def __init__(self) -> None:
        self._watched: dict[str, _Watched] = {}

    def silent(self, leases: dict[str, tuple[float, float]], now: float) -> set[str]:
        """Of these holders, each with its lease's end and length, those whose leases are lost."""
        watched, lost = {}, set()
        for holder, (expires, lease) in leases.items():
            before, silence = self._watched.get(holder), 0.0
            if before and before.expires == expires:
                silence = before.silence + min(max(now - before.looked, 0), lease / 8)
            watched[holder] = _Watched(expires, now, silence)
            # A live holder renews every quarter of its lease.
            if silence >= (lease / 2 if expires < now else lease):
                lost.add(holder)
        self._watched = watched
        return lost
