"""Housekeeping: which members this process holds, its heartbeat, deadlines, and what other processes did."""

import asyncio
import math
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from weakref import WeakValueDictionary

from teamnb.agents import connections, embedded
from teamnb.agents.contracts import Contract
from teamnb.domain.errors import NotAllowedError
from teamnb.domain.records import AgentSpec, MemberRow
from teamnb.operations import leases, retention
from teamnb.runtime import polling
from teamnb.store.home import Presence
from teamnb.store.transaction import Tx
lazy from teamnb.runtime.controller import Controller

_NEW_WORK = ("task_assigned", "delivery_queued")
_WORK_AGAIN = ("task_queued", "task_retried", "task_reassigned", "room_resumed")


def _embedded_model(member: MemberRow | None) -> str | None:
    model = member and member.spec and member.spec.model
    return model.name if model and connections.is_embedded(model.name, model.base_url) else None


class Keeper:
    def __init__(self, controller: Controller) -> None:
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
        self._held_in: dict[int, list[int]] = {}
        # Rooms whose members have changed, and rooms with no member to fetch a model or find a key for.
        self._stale: set[int] = set()
        self._complete: set[int] = set()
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
        self._others_wrote = -math.inf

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
        outlook = self._channel.call(leases.hub_outlook, self._seen) if thorough else None
        if outlook and (outlook.roster_changed or not outlook.registered):
            self._stale.update(self.active)
        if self._stale or not (self._registered and self._complete.issuperset(rooms)):
            self._prepare(rooms)
        self._prepared.update(wanted)
        if outlook:
            self._sweep_if_due(outlook)
        self._controller.start()

    def _prepare(self, rooms: list[int]) -> None:
        if not self._controller.in_background:
            for member in self._channel.call(leases.agents_in, rooms):
                if model := _embedded_model(self.vetted(member)):
                    embedded.prepare(model)
        with self._refreshing:
            if not (self._registered or self._store.remote):
                self._presence = Presence(self._store.home, self._store.holder.id)
            self._registered = True
            self.active.update(rooms)
            self.refresh(rooms)

    def vetted(self, member: MemberRow) -> MemberRow | None:
        """A member as this process would run it, or None if it cannot."""
        if self._store.remote:
            # A hub elsewhere can give work, but must not choose the model, tools or permission that run here.
            spec = self.specs.get(member.agent)
            if spec is None or member.spec is None or member.spec.code != spec.code or spec.code is None:
                return None
            member = member._replace(spec=spec._replace(instructions=member.spec.instructions))
        return member if self._controller.stage.outfit.ready_for(member) else None

    def runs_in(self, room: int) -> bool:
        return room in self._held_in

    def changed(self, room: int | None = None) -> None:
        """This process has gained or lost a member's code or key."""
        self._prepared.clear()
        if self.active and (room is None or room in self.active):
            self.refresh(None if room is None else [room])

    def refresh(self, rooms: Iterable[int] | None = None) -> None:
        """Tell the store which members this process holds, having looked again at these rooms, or at all."""
        with self._refreshing:
            if self._left or not self._registered:
                return
            wanted = self._stale.union({*self.active, *self._held_in} if rooms is None else rooms)
            self._stale -= wanted
            self._complete -= wanted
            complete = wanted & self.active
            found: dict[int, list[int]] = {}
            for member in self._channel.call(leases.agents_in, list(complete)):
                if vetted := self.vetted(member):
                    found.setdefault(member.room, []).append(member.id)
                if not vetted or _embedded_model(vetted):
                    complete.discard(member.room)
            self._held_in = {room: ids for room, ids in self._held_in.items() if room not in wanted} | found
            self.held = frozenset().union(*self._held_in.values())
            self._holds = max(self._holds, self._channel.call(leases.holder_hold, sorted(self.held)))
            self._complete |= complete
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
                self._stale.update(self.active)
            elif event.kind in leases.ROSTER_CHANGES:
                self._stale.update(self.active & {event.room} if event.room else self.active)
            elif event.room not in self.active and self._is_ours_to_start(tx, event.kind):
                self.active.add(event.room)
                self._stale.add(event.room)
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
        if foreign:
            self._others_wrote = time.monotonic()
        if outlook.roster_changed:
            self._prepared.clear()
        if outlook.roster_changed or not outlook.registered:
            self.refresh()
        elif self._stale:
            self.refresh([])
        if time.monotonic() - self._renewed > self._store.settings.lease / 4:
            self._heartbeat()
        self._sweep_if_due(outlook)
        if foreign or self._controller.behind:
            for run in self._channel.call(leases.runs_ended, list(self._controller.running)):
                self._controller.abandon(run)
            self._controller.look_again()
        until_deadline = math.inf if outlook.deadline is None else outlook.deadline - time.time()
        # A hub elsewhere says when something changes.
        poll = math.inf if self._store.remote else polling.pause(self._others_wrote)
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
