"""Housekeeping: which members this process holds, its heartbeat, deadlines, and what other processes did."""

import asyncio
import threading
import time
from contextlib import suppress
from typing import TYPE_CHECKING

from teamnb.agents import connections, embedded
from teamnb.domain.records import MemberRow
from teamnb.operations import leases, retention
from teamnb.store.home import Presence
from teamnb.store.transaction import Tx

if TYPE_CHECKING:
    from teamnb.runtime.controller import Controller

_POLL_SECONDS = 0.1
_NEW_WORK = ("task_assigned", "delivery_queued")


class Keeper:
    def __init__(self, controller: "Controller") -> None:
        self._controller = controller
        self._channel, self._store = controller.stage.channel, controller.stage.channel.store
        # The rooms that this process runs, and the members of them that it can run.
        self.active: set[int] = set()
        self.held: frozenset[int] = frozenset()
        self._prepared: set[int] = set()
        self._stale = False
        self._refreshing = threading.RLock()
        self._presence: Presence | None = None
        self._left = False
        self._wake = asyncio.Event()
        # Every event up to this one was either written here or has been acted on.
        self._seen = 0
        self._holds = 0
        self._renewed = 0.0

    def activate(self, room: int, thorough: bool = False) -> None:
        """Run a room's work from now on. In the foreground, this is also when the embedded model is fetched."""
        if room in self._prepared and not (self._stale or thorough):
            return
        rooms = self._channel.call(leases.rooms_to_run, room)
        if not self._controller.in_background:
            self._fetch_models(self._channel.call(leases.agents_in, rooms))
        with self._refreshing:
            self._presence = self._presence or Presence(self._store.home, self._store.holder.id)
            if self._stale or not self.active.issuperset(rooms) or thorough:
                self.active.update(rooms)
                self.refresh()
            self._prepared.add(room)
        if thorough:
            self._sweep_if_due(self._channel.call(leases.hub_outlook, self._seen))
        self._controller.start()

    def _fetch_models(self, members: list[MemberRow]) -> None:
        models = {member.spec.model for member in members if member.spec and self._store.holder.can_run(member)}
        for model in filter(None, models):
            if connections.is_embedded(model.name, model.base_url):
                embedded.prepare(model.name)

    def changed(self, room: int | None = None) -> None:
        """This process has gained or lost a member's code or key."""
        self._prepared.clear()
        if self.active and (room is None or room in self.active):
            self.refresh()

    def refresh(self) -> None:
        """Tell the store which members this process holds."""
        with self._refreshing:
            if self._left:
                return
            self._stale = False
            members = self._channel.call(leases.agents_in, list(self.active))
            self.held = frozenset(member.id for member in members if self._controller.stage.outfit.ready_for(member))
            self._holds = max(self._holds, self._channel.call(leases.holder_hold, sorted(self.held)))
            self._renewed = time.monotonic()

    def note(self, tx: Tx) -> None:
        """See what one of this process's transactions means for housekeeping."""
        if tx.events and tx.events[0].id == self._seen + 1:
            self._seen = tx.last_event
        for event in tx.events:
            if event.kind == "task_completed":
                self._controller.stage.outfit.contracts.pop(event.task or 0, None)
            elif event.kind in leases.ROSTER_CHANGES:
                self._stale |= event.room in self.active
            elif event.room not in self.active and event.kind in _NEW_WORK and (tx.actor.run or not tx.actor.member):
                # A run has given work to another room.
                self.active.add(event.room)
                self._stale = True
        if self._stale or tx.deadline is not None:
            self._controller.soon(self._wake.set)

    async def keep(self) -> None:
        while True:
            self._wake.clear()
            try:
                pause = self._round()
            except Exception as error:
                self._controller.behind, pause = True, 1.0
                self._controller.fail(error)
            with suppress(TimeoutError):
                async with asyncio.timeout(pause):
                    await self._wake.wait()

    def _round(self) -> float:
        """Returns the seconds until the next round."""
        outlook = self._channel.call(leases.hub_outlook, self._seen)
        # A process that leaves writes no event, but work that was left to it may now fall to this one.
        foreign = outlook.last_event > self._seen or outlook.holds < self._holds
        self._seen, self._holds = max(self._seen, outlook.last_event), outlook.holds
        if self._stale or outlook.roster_changed or not outlook.registered:
            self.refresh()
        if time.monotonic() - self._renewed > self._store.settings.lease / 4:
            self._heartbeat()
        self._sweep_if_due(outlook)
        if foreign or self._controller.behind:
            for run in self._channel.call(leases.runs_ended, list(self._controller.running)):
                self._controller.abandon(run)
            self._controller.look_again()
        until_deadline = _POLL_SECONDS if outlook.deadline is None else outlook.deadline - time.time()
        return max(min(_POLL_SECONDS, until_deadline, self._store.settings.lease / 4), 0.001)

    def _sweep_if_due(self, outlook: leases.Outlook) -> None:
        if outlook.lost or (outlook.deadline is not None and outlook.deadline <= time.time()):
            self._channel.call(leases.hub_sweep)

    def _heartbeat(self) -> None:
        self._channel.call(leases.holder_renew)
        self._renewed = time.monotonic()
        for room in tuple(self.active):
            self.prune(room)

    def prune(self, room: int) -> None:
        settings = self._store.settings
        if settings.keep_events or settings.keep_messages or settings.keep_runs:
            self._channel.call(retention.room_prune, room)

    def leave(self) -> None:
        if self._left or self._presence is None:
            return
        self._left = True
        try:
            self._channel.call(leases.holder_leave)
        finally:
            self._presence.close()
