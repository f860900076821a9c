"""A handle on one task."""

from typing import Any

lazy import pandas

from teamnb.agents.contracts import NO_CONTRACT, Contract
from teamnb.api.arguments import name_of
from teamnb.api.outcome import Outcome
from teamnb.api.seat import Seat
from teamnb.api.showing import never_failing
from teamnb.api.waiting import Waiter
from teamnb.domain import values
from teamnb.domain.errors import NoResultError
from teamnb.domain.previews import excerpt, preview
from teamnb.domain.states import OPEN, TaskState
from teamnb.operations import assigning, tasks
from teamnb.operations.tasks import TaskStatus
lazy from teamnb.api.agent import Named
lazy from teamnb.frames import story


class Task:
    """A piece of tracked work. Its properties are read from the store each time.

    Attributes:
        id: Its number in frames and on the board.
        reused: It was stored already, so assigning it started nothing new.
    """

    __slots__ = ("_contract", "_seat", "id", "reused")

    def __init__(self, seat: Seat, id: int, reused: bool = False, contract: Contract = NO_CONTRACT) -> None:
        self._seat, self.id, self.reused, self._contract = seat, id, reused, contract

    @property
    def _awaited(self) -> list[int]:
        return [self.id]

    def _status(self) -> TaskStatus:
        return self._seat.channel.call(tasks.task_status, self.id)

    @property
    def state(self) -> TaskState:
        """`waiting`, `queued`, `running`, `completed`, `needs_help`, `failed` or `cancelled`."""
        return self._status().state

    @property
    def text(self) -> str:
        """What was asked."""
        return self._status().text

    @property
    def assignee(self) -> str:
        """The name of the member who has it now."""
        return self._status().assignee

    @property
    def attempts(self) -> int:
        """Attempts since it was assigned, or last retried by hand."""
        return self._status().attempts

    @property
    def reason(self) -> str | None:
        """Why it has not completed, where there is more to say than its state."""
        return self._status().reason

    @property
    def result(self) -> Any:
        """What its member reported. Raises `TeamError`, with the state and the reason, unless it completed."""
        status = self._status()
        if status.state != "completed":
            fix = "task.wait() waits for it." if status.state in OPEN else "task.retry() tries it again."
            reason = status.reason and f"{status.reason.rstrip('.')}."
            said = [f"Task {self.id} for {status.assignee} has no result: its state is {status.state}.", reason, fix]
            raise NoResultError(" ".join(filter(None, said)))
        return values.decode(status.result or "null")

    def wait(self, timeout: float | None = None) -> Outcome:
        """Wait for this task, as `room.wait(task)` does."""
        return Waiter(self._seat, self._awaited, timeout).block()

    def cancel(self) -> None:
        """Cancel it, and its run if it has one. Its dependants stay waiting."""
        self._seat.channel.call(tasks.task_cancel, self.id)

    def retry(self, advice: str | None = None) -> Task:
        """Try it again with fresh attempts. A model goes on from where it stopped, and is told `advice`."""
        return self._again(None, advice)

    def reassign(self, to: Named) -> Task:
        """Give it to another member, with fresh attempts."""
        return self._again(name_of(to, "to"), None)

    def _again(self, to: str | None, advice: str | None) -> Task:
        self._seat.channel.call(tasks.task_retry, self.id, to, advice)
        self._seat.gave([self.id])
        return self

    def rerun(self) -> Task:
        """Run it afresh. This handle, and the cell that assigned it, then stand for the new task."""
        outfit, has_code = self._seat.engine.outfit, self._contract is not NO_CONTRACT
        with outfit.assigning:
            self.id, self.reused = self._seat.channel.call(assigning.task_rerun, self.id, has_code), False
            if has_code:
                outfit.contracts[self.id] = self._contract
        self._seat.execution.taken.add(self.id)
        self._seat.gave([self.id])
        return self

    def story(self) -> pandas.DataFrame:
        """Everything that happened to it, in order, each event with its cause."""
        return story(self._seat.channel, self.id)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Task) and (other.id, other._seat.engine.store.path) == (
            self.id,
            self._seat.engine.store.path,
        )

    def __hash__(self) -> int:
        return hash(self.id)

    @never_failing
    def __repr__(self) -> str:
        status = self._status()
        detail = preview(status.result or "null", 300) if status.state == "completed" else status.reason
        head = f"Task {self.id} for {status.assignee}, {status.state}{' (reused)' * self.reused}: {status.text[:80]!r}"
        return f"<{head}" + (f"\n  {excerpt(detail, 600)}>" if detail else ">")
