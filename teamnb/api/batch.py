"""A handle on the tasks of one `room.map`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import batched
from numbers import Integral
from typing import Any

lazy import pandas

from teamnb.agents.contracts import Contract
from teamnb.api.arguments import text_of
from teamnb.api.notices import say
from teamnb.api.outcome import Outcome
from teamnb.api.seat import Seat
from teamnb.api.showing import never_failing
from teamnb.api.task import Task
from teamnb.api.waiting import Waiter
from teamnb.domain.errors import InvalidError
from teamnb.operations import batches
from teamnb.operations.assigning import Assigned
lazy from teamnb.frames.outputs import joined

# Rows to a transaction: enough to spread the commit, and few enough that runs are not kept waiting to write.
CHUNK = 500


def chunks[T](items: Sequence[T], size: int = CHUNK) -> Iterator[list[T]]:
    return map(list, batched(items, size, strict=False))


def cancel_rows(seat: Seat, ids: list[int]) -> int:
    # Newest first, so that a slot freed by one chunk cannot start a row of the next.
    return sum(seat.channel.call(batches.batch_cancel, chunk) for chunk in chunks(sorted(ids, reverse=True)))


def _roughly(usd: float) -> str:
    if usd < 0.0001:
        return "under $0.0001" if usd else "no cost"
    return f"about ${usd:,.{2 if usd >= 1 else 4}f}"


@dataclass(frozen=True)
class Estimate:
    """What a whole batch would use, if its other rows are like those that are done. What is unknown is None.

    Attributes:
        rows: How many rows it is for.
        done: How many it is based on: those that completed, failed or need help.
        tokens: Input and output tokens for all the rows.
        cost: US dollars for all the rows.
        spent: US dollars that the done rows are known to have cost; in a replay, when they were recorded.
    """

    rows: int
    done: int
    tokens: int | None
    cost: float | None
    spent: float | None

    def __repr__(self) -> str:
        cost = "cost unknown" if self.cost is None else _roughly(self.cost)
        tokens = "tokens unknown" if self.tokens is None else f"about {self.tokens:,} tokens"
        return f"Estimate for {self.rows:,} rows, from {self.done:,} done: {cost}, {tokens}"


class Batch:
    """The tasks of one `room.map`, one for each row. `batch.frame()` waits, and gives the results.

    Attributes:
        reused: How many rows were stored already, so that mapping them started nothing new.
    """

    def __init__(
        self, seat: Seat, table: pandas.DataFrame, assigned: list[Assigned], output: Any, contract: Contract
    ) -> None:
        self._seat, self._table, self._output, self._contract = seat, table, output, contract
        self._awaited = [each.id for each in assigned]
        self._reused = bytes(each.reused for each in assigned)
        self.reused = sum(self._reused)

    def frame(self, *, wait: bool = True, timeout: float | None = None) -> pandas.DataFrame:
        """The input with its results: every row, in the same order and with the same index.

        The input's columns come first, then `result` or one column for each field of `output=`, then `state`,
        `error` (why a row has no result) and `task` (its id in the frames). An input column whose name is taken
        gets the suffix `_input`; an output field called `state`, `error` or `task` gets `_output`.

        Args:
            wait: With False, show the rows as they stand.
            timeout: The most seconds to wait. The work goes on after it.
        """
        outcome = self.wait(timeout) if wait else None
        statuses = self._seat.channel.call(batches.batch_rows, self._awaited)
        short = sum(each.state != "completed" for each in statuses)
        if outcome is not None and short and not self._seat.channel.actor.run:
            fix = "batch.retry() tries them again." if outcome.reason == "failed" else outcome.message.split("\n")[0]
            say(f"{short:,} of {len(self):,} rows have no result: see `state` and `error`. {fix}")
        return joined(self._table, statuses, self._output, self._contract.schema)

    def wait(self, timeout: float | None = None) -> Outcome:
        """Wait for the rows, as `room.wait(batch)` does. A long wait shows a progress bar."""
        return Waiter(self._seat, self._awaited, timeout).block()

    def counts(self) -> dict[str, int]:
        """How many rows are in each state now."""
        return self._seat.channel.call(batches.batch_counts, self._awaited)

    def estimate(self, rows: int | None = None) -> Estimate:
        """Project the whole cost from the rows done so far, with any work that they delegated. It does not wait.

        Args:
            rows: Project for this many rows instead, such as the length of the table that this is a sample of.
        """
        if rows is not None and not (isinstance(rows, Integral) and rows >= 0):
            raise InvalidError(f"rows={rows!r}: give the number of rows to project for, such as len(table).")
        total = len(self) if rows is None else int(rows)
        spent = self._seat.channel.call(batches.batch_spent, self._awaited)
        # Rows that made no model call cost nothing, which is not the same as a cost that is unknown.
        paying = total * spent.with_calls / max(spent.done, 1)
        tokens = round(paying * spent.tokens / spent.with_tokens) if spent.with_tokens else None
        cost = paying * spent.cost / spent.with_cost if spent.with_cost else None
        return Estimate(total, spent.done, tokens, cost, spent.cost if spent.with_cost else None)

    def retry(self, advice: str | None = None) -> Batch:
        """Try again the rows that failed, need help or were cancelled. A model is told `advice`."""
        advice = None if advice is None else text_of(advice, "The advice")
        for ids in chunks(self._awaited):
            self._seat.gave(self._seat.channel.call(batches.batch_retry, ids, advice))
        return self

    def cancel(self) -> int:
        """Cancel the rows that have not finished, and say how many. Results so far are kept."""
        return cancel_rows(self._seat, self._awaited)

    @property
    def tasks(self) -> list[Task]:
        """Each row's task, in the order of the rows."""
        pairs = zip(self._awaited, self._reused, strict=True)
        return [Task(self._seat, id, bool(reused), self._contract) for id, reused in pairs]

    def __len__(self) -> int:
        return len(self._awaited)

    @never_failing
    def __repr__(self) -> str:
        states = ", ".join(f"{count:,} {state}" for state, count in self.counts().items()) or "nothing to do"
        return f"<Batch of {len(self):,} rows: {states}{f' ({self.reused:,} reused)' * bool(self.reused)}>"
