"""Housekeeping: which members this process holds, its heartbeat, deadlines, and what other processes did."""

import asyncio
import math
import threading
import time
from contextlib import suppress
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

from teamnb.agents import connections, embedded
from teamnb.agents.contracts import Contract
from teamnb.domain.errors import NotAllowedError
from teamnb.domain.records import AgentSpec, MemberRow
from teamnb.operations import leases, retention
from teamnb.store.home import Presence
from teamnb.store.transaction import Tx

if TYPE_CHECKING:
    from teamnb.runtime.controller import Controller

_POLL_SECONDS = 0.1
_NEW_WORK = ("task_assigned", "delivery_queued")
_WORK_AGAIN = ("task_queued", "task_retried", "task_reassigned", "room_resumed")


class Keeper:
    def __init__(self, controller: "Controller") -> None:
        self._controller = controller
        self._channel, self._store = controller.stage.channel, controller.stage.channel.store
        # The rooms that this process runs, and the members of them that it can run.
        self.active: set[int] = set()
        self.held: frozenset[int] = frozenset()
        # Each agent as this process defined it.
        self.specs: dict[int | None, AgentSpec] = {}
        # The contracts of completed tasks, while a handle holds them: a fork may run such a task again.
        self.past_contracts: WeakValueDictionary[int, Contract] = WeakValueDictionary()
        self._prepared: set[int] = set()
        self._stale = False
        self._refreshing = threading.RLock()
        self._presence: Presence | None = None
        self._registered = self._left = False
        # It starts no run, as in a process that is about to exit.
        self.passive = False
        self._wake = asyncio.Event()
        # Every event up to this one was either written here or has been acted on.
        self._seen = 0
        self._holds = 0
        self._renewed = 0.0

    def activate(self, room: int, thorough: bool = False) -> None:
        """Run a room's work from now on. In the foreground, this is also when the embedded model is fetched."""
        if room not in self._prepared or self._stale or thorough:
            self.activate_all([room], thorough)

    def activate_all(self, wanted: list[int], thorough: bool = False) -> None:
        # A member elsewhere that has brought no agent has nothing to run.
        if self.passive or (self._store.remote and not self._store.holder.code):
            return
        wanted = [room for room in wanted if room not in self._prepared or self._stale or thorough]
        if self._registered and not wanted:
            return
        rooms = [each for room in wanted for each in self._channel.call(leases.rooms_to_run, room)]
        if not self._controller.in_background:
            self._fetch_models(self._channel.call(leases.agents_in, rooms))
        with self._refreshing:
            if not (self._registered or self._store.remote):
                self._presence = Presence(self._store.home, self._store.holder.id)
            self._registered = True
            if self._stale or not self.active.issuperset(rooms) or thorough:
                self.active.update(rooms)
                self.refresh()
            self._prepared.update(wanted)
        if thorough:
            self._sweep_if_due(self._channel.call(leases.hub_outlook, self._seen))
        self._controller.start()

    def _fetch_models(self, members: list[MemberRow]) -> None:
        models = {member.spec.model for member in map(self.vetted, members) if member and member.spec}
        for model in filter(None, models):
            if connections.is_embedded(model.name, model.base_url):
                embedded.prepare(model.name)

    def vetted(self, member: MemberRow) -> MemberRow | None:
        """A member as this process would run it, or None if it cannot."""
        if self._store.remote:
            # A hub elsewhere can give work, but must not choose the model, tools or permission that run here.
            spec = self.specs.get(member.agent)
            if spec is None or member.spec is None or member.spec.code != spec.code or spec.code is None:
                return None
            member = member._replace(spec=spec._replace(instructions=member.spec.instructions))
        return member if self._controller.stage.outfit.ready_for(member) else None

    def changed(self, room: int | None = None) -> None:
        """This process has gained or lost a member's code or key."""
        self._prepared.clear()
        if self.active and (room is None or room in self.active):
            self.refresh()

    def refresh(self) -> None:
        """Tell the store which members this process holds."""
        with self._refreshing:
            if self._left or not self._registered:
                return
            self._stale = False
            members = self._channel.call(leases.agents_in, list(self.active))
            self.held = frozenset(member.id for member in members if self.vetted(member))
            self._holds = max(self._holds, self._channel.call(leases.holder_hold, sorted(self.held)))
            self._renewed = time.monotonic()

    def note(self, tx: Tx) -> None:
        """See what one of this process's transactions means for housekeeping."""
        if tx.events and tx.events[0].id == self._seen + 1:
            self._seen = tx.last_event
        for event in tx.events:
            if event.kind == "task_completed":
                if contract := self._controller.stage.outfit.contracts.pop(event.task or 0, None):
                    self.past_contracts[event.task or 0] = contract
            elif event.kind == "room_destroyed":
                self._stale = self._registered
            elif event.kind in leases.ROSTER_CHANGES:
                self._stale |= event.room in self.active
            elif event.room not in self.active and self._is_ours_to_start(tx, event.kind):
                self.active.add(event.room)
                self._stale = True
        if self._stale or tx.deadline is not None:
            self._controller.soon(self._wake.set)

    def _is_ours_to_start(self, tx: Tx, event: str) -> bool:
        """A run has given work to another room, or a member elsewhere has. A person here activates it themselves."""
        if tx.holder.remote:
            return self._registered and (event in _NEW_WORK or event in _WORK_AGAIN)
        return event in _NEW_WORK and bool(tx.actor.run or not tx.actor.member)

    def nudge(self) -> None:
        if self._registered:
            self._controller.soon(self._wake.set)

    async def keep(self) -> None:
        while True:
            self._wake.clear()
            try:
                pause = self._round()
            except NotAllowedError:
                # This process's membership has ended, and with it all that it held.
                self.held = frozenset()
                for run in tuple(self._controller.running):
                    self._controller.abandon(run)
                return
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
        if outlook.roster_changed:
            self._prepared.clear()
        if self._stale or outlook.roster_changed or not outlook.registered:
            self.refresh()
        if time.monotonic() - self._renewed > self._store.settings.lease / 4:
            self._heartbeat()
        self._sweep_if_due(outlook)
        if foreign or self._controller.behind:
            for run in self._channel.call(leases.runs_ended, list(self._controller.running)):
                self._controller.abandon(run)
            self._controller.look_again()
        until_deadline = math.inf if outlook.deadline is None else outlook.deadline - time.time()
        # A hub elsewhere says when something changes.
        poll = math.inf if self._store.remote else _POLL_SECONDS
        return max(min(poll, until_deadline, self._store.settings.lease / 4), 0.001)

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
        if not self._store.remote and (settings.keep_events or settings.keep_messages or settings.keep_runs):
            self._channel.call(retention.room_prune, room)

    def leave(self) -> None:
        if self._left or not self._registered:
            return
        self._left = True
        try:
            self._channel.call(leases.holder_leave)
        finally:
            if self._presence:
                self._presence.close()
