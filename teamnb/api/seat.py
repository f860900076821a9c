"""One member's place in one room: what a Room, and every handle it gives out, acts through."""

from collections.abc import Iterable

from teamnb.agents.contracts import NO_CONTRACT, Contract
from teamnb.api.engine import Engine, HandedOut
from teamnb.operations import assigning, rooms
from teamnb.operations.assigning import Assigned, Draft, Execution
from teamnb.operations.channel import Channel


class Seat:
    def __init__(self, engine: Engine, channel: Channel, reuse: bool = True) -> None:
        self.engine, self.channel, self.reuse = engine, channel, reuse
        self.id = channel.actor.room
        # A run is an execution of its own: its next attempt finds the tasks that this one assigned.
        self._own_execution = Execution(reuse) if channel.actor.run else None
        self.handed_out = HandedOut() if channel.actor.run else engine.handed_out.setdefault(self.id, HandedOut())

    @property
    def name(self) -> str:
        return self.channel.call(rooms.room_status).name

    @property
    def execution(self) -> Execution:
        return self._own_execution or self.engine.executions.current(self.reuse)

    def streaming(self) -> dict[int, str]:
        """For each run in this process whose model is answering, the text so far."""
        return {run: "".join(pieces) for run, pieces in tuple(self.engine.stage.streaming.items())}

    def submit(self, draft: Draft, contract: Contract) -> Assigned:
        if contract is NO_CONTRACT:
            assigned = self.channel.call(assigning.task_submit, draft, self.execution)
        else:
            with self.engine.outfit.assigning:
                assigned = self.channel.call(assigning.task_submit, draft, self.execution)
                if assigned.finished is None:
                    self.engine.outfit.contracts[assigned.id] = contract
        self.took(assigned)
        return assigned

    def took(self, assigned: Assigned) -> None:
        if assigned.finished is not None and not self._own_execution:
            self.engine.executions.note_reuse(assigned.finished)
        self.gave([assigned.id], start=assigned.finished is None)

    def gave(self, ids: Iterable[int | None], start: bool = True) -> None:
        """Note work that this process has just given the room, and run the room."""
        handed_out = self.handed_out
        if handed_out.waited:
            handed_out.waited, handed_out.ids, handed_out.since = (
                False,
                set(),
                self.channel.call(rooms.last_event),
            )
        handed_out.ids.update(filter(None, ids))
        if start:
            self.engine.controller.keeper.activate(self.id)
