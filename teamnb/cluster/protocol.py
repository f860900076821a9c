"""What a hub and its workers agree on, beyond the calls that any member elsewhere can make."""

from collections.abc import Hashable
from typing import Any, NamedTuple

from teamnb.domain.records import Claim
from teamnb.network.protocol import Address

# The stop reason for what only a person can put right. It pauses the room once, and costs no attempt.
NEEDS_SETUP = "provider_account"
_MOST_KEPT = 512


class Ticket(NamedTuple):
    """All that goes through Dask for a run. Its secret is good for one start, and while the run waits for one."""

    hub: str
    address: Address
    authority: str
    home: str
    run: int
    secret: str


class Start(NamedTuple):
    """What the worker that starts a run is given.

    Attributes:
        parcels: The digest of each parcel that the run needs, by slot.
        quiet: For each provider that sent a 429, the seconds left to wait.
    """

    claim: Claim
    parcels: dict[str, str]
    settings: dict[str, Any]
    quiet: dict[str, float]


class Recent[K: Hashable, V](dict[K, V]):
    """Keeps only the entries that were set last."""

    def __setitem__(self, key: K, value: V) -> None:
        self.pop(key, None)
        super().__setitem__(key, value)
        if len(self) > _MOST_KEPT:
            del self[next(iter(self))]
