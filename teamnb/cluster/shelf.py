"""What a worker keeps from one run to the next: loaded parcels, connections, and providers' rate limits."""

import threading
import time
from typing import Any

from teamnb.agents.connections import Connection
from teamnb.cluster import models, parcels, shipping
from teamnb.cluster.desk import Desk
from teamnb.cluster.link import WorkerLink
from teamnb.cluster.protocol import Recent
from teamnb.domain.records import ModelSpec


class QuietUntil(dict[str, float]):
    """A rate limit that one worker meets holds back the others too. Machines share no clock, so seconds are sent."""

    def __init__(self, link: WorkerLink) -> None:
        self._link = link

    def __setitem__(self, provider: str, until: float) -> None:
        super().__setitem__(provider, until)
        self._link.ask(Desk.back_off, provider, until - time.monotonic())

    def learn(self, seconds: dict[str, float]) -> None:
        for provider, left in seconds.items():
            super().__setitem__(provider, max(self.get(provider, 0), time.monotonic() + left))


class Shelf:
    def __init__(self, link: WorkerLink) -> None:
        self._link, self._loading = link, threading.Lock()
        self._slots: Recent[str, tuple[str, Any]] = Recent()
        self._connections: Recent[ModelSpec, Connection] = Recent()
        self.quiet_until = QuietUntil(link)

    def ready(self, digests: dict[str, str]) -> dict[str, Any] | None:
        """What these parcels hold, by kind, if all of them are here already."""
        found = {slot: self._slots.get(slot, ("", None)) for slot in digests}
        if any(found[slot][0] != digest for slot, digest in digests.items()):
            return None
        return {slot.partition(" ")[0]: value for slot, (_, value) in found.items()}

    def load(self, run: int, digests: dict[str, str]) -> dict[str, Any]:
        """The same, fetching those that are not. It may import, so it is for a thread."""
        loaded = {}
        with self._loading:
            for slot, digest in digests.items():
                kept = self._slots.get(slot)
                if kept is None or kept[0] != digest:
                    kept = self._slots[slot] = digest, parcels.unpack(self._link.ask(Desk.parcel, run, slot))
                loaded[slot.partition(" ")[0]] = kept[1]
        return loaded

    def load_classes(self, run: int, stored: str) -> None:
        if named := shipping.classes_named_in([stored]):
            self.load(run, self._link.ask(Desk.classes, run, list(named)))

    def connection(self, spec: ModelSpec, model: object) -> Connection:
        """With no model object, the environment is read, and read again once its key has been refused."""
        kept = self._connections.get(spec)
        if kept is None or (kept.refused if model is None else kept.model is not model):
            kept = self._connections[spec] = (
                models.from_environment(spec) if model is None else models.from_object(spec, model)
            )
        return kept
