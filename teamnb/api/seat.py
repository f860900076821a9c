"""One member's place in one room: what a Room, and every handle it gives out, acts through."""

from collections.abc import Iterable

from teamnb.agents.contracts import NO_CONTRACT, Contract
from teamnb.api.engine import Engine, HandedOut
from teamnb.api.executions import Execution
from teamnb.operations import assigning, membership, rooms
from teamnb.operations.assigning import Assigned, Draft
from teamnb.operations.channel import Channel


class Seat:
    def __init__(self, engine: Engine, channel: Channel, reuse: bool = True) -> None:
        self.engine, self.channel, self.reuse = engine, channel, reuse
        self.id = channel.actor.room
        # A run is an execution of its own: its next attempt finds the tasks that this one assigned.
        self._own_execution = Execution() if channel.actor.run else None
        self.handed_out = HandedOut() if channel.actor.run else engine.handed_out.setdefault(self.id, HandedOut())

    @property
    def name(self) -> str:
        return self.channel.call(membership.membership_read).room

    @property
    def execution(self) -> Execution:
        return self._own_execution or self.engine.executions.current

    def shares_room_with(self, other: Seat) -> bool:
        """Ids repeat from hub to hub. Which hub is at the far end of a connection cannot be told from here."""
        here, there = self.engine.store, other.engine.store
        return self.id == other.id and (here.path == there.path or here.remote or there.remote)

    def streaming(self) -> dict[int, str]:
        """For each run in this process whose model is answering, the text so far."""
        return {run: "".join(pieces) for run, pieces in tuple(self.engine.stage.streaming.items())}

    def submit(self, drafts: list[Draft], contract: Contract) -> list[Assigned]:
        """Assign all of these, or none."""
        if contract is NO_CONTRACT:
            assigned = self._store(drafts)
        else:
            self.engine.controller.executor.check(contract)
            with self.engine.outfit.assigning:
                assigned = self._store(drafts)
                self.engine.outfit.contracts.update((each.id, contract) for each in assigned if each.finished is None)
        start = False
        for each in assigned:
            if each.finished is None:
                start = True
            elif not self._own_execution:
                self.engine.executions.note_reuse(each.finished)
        self.gave([each.id for each in assigned], start)
        return assigned

    def _store(self, drafts: list[Draft]) -> list[Assigned]:
        execution, call = self.execution, self.channel.call
        with execution.turn:
            reached = execution.reached
            if reached and self.channel.store.remote:
                reached = {each: reached[each] for each in call(assigning.task_identities, drafts) if each in reached}
            assigned, changed = call(assigning.tasks_submit, drafts, self.reuse, reached)
            execution.reached.update(changed)
            execution.taken.update([each.id for each in assigned])
        return assigned

    def gave(self, ids: Iterable[int | None], start: bool = True) -> None:
        """Note work that this process has just given the room, and run the room."""
        handed_out = self.handed_out
        if handed_out.waited:
            handed_out.since = self.channel.call(rooms.last_event)
            handed_out.waited, handed_out.ids = False, set()
        handed_out.ids.update(filter(None, ids))
        if start:
            self.engine.controller.keeper.activate(self.id)
