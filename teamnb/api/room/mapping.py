"""A task for each row of a table."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

lazy import pandas

from teamnb.agents.contracts import NO_CONTRACT, Contract
from teamnb.api.agent import Named
from teamnb.api.arguments import name_of, text_of
from teamnb.api.batch import CHUNK, Batch, cancel_rows, chunks
from teamnb.api.notices import say
from teamnb.api.room.base import RoomBase
from teamnb.operations import batches
from teamnb.operations.assigning import Assigned, Draft
lazy from teamnb.frames.inputs import drafts_for, table_of


class Mapping(RoomBase):
    def map(
        self,
        frame: "pandas.DataFrame | pandas.Series[Any]",
        template: str,
        *,
        to: Named,
        output: Any = None,
        check: Callable[..., Any] | None = None,
        missing: str = "(missing)",
        replace: bool | None = None,
    ) -> Batch:
        """Give a member one task for each row. They run side by side in the background, each in a fresh context.

        Mapping again reuses the stored rows and runs only those that are new or changed, wherever they now are
        in the table. `batch.frame()` waits, and gives the results beside the input.

        Args:
            frame: The table.
            template: Each task's text, with `{column}` or `{column:.2f}` for a cell, and `{{` and `}}` for braces.
                A model is sent this text and no other cell. A function also gets the whole row, as `turn.inputs`.
            to: The member.
            output: Each result's type, as in `assign`. The fields of a pydantic model become columns.
            check: A function that can reject a result, as in `assign`.
            missing: What the text says in place of a missing value.
            replace: Whether to cancel the member's other unfinished rows, and isolated tasks with no key, from
                earlier cells or script runs. Unset, they are cancelled if they had come to a halt, as after an
                interrupt or a restart, so that editing a batch does not pay for its old version too.
        """
        table = table_of(frame)
        contract = NO_CONTRACT if output is None and check is None else Contract(output, check)
        target = self._call(batches.batch_target, name_of(to, "to"))
        common = Draft("", target.name, output=contract.stored, code=contract.code, isolated=True)
        drafts = drafts_for(table, text_of(template, "The template"), text_of(missing, "missing="), target, common)
        # Where a limit may refuse some rows, one transaction makes it refuse them all.
        at_risk = len(drafts) > target.room_for or self._seat.channel.actor.run
        replacing = bool(self._leftovers(target.name)) and (
            self._call(batches.batch_dormant, target.name) if replace is None else replace
        )
        assigned: list[Assigned] = []
        # Which of the old rows are asked for again is known only at the end, and they are first in line.
        with self._seat.engine.controller.starting_nothing() if replacing else nullcontext():
            for chunk in chunks(drafts, max(len(drafts), 1) if at_risk else CHUNK):
                assigned += self._seat.submit(chunk, contract)
            self._deal_with_leftovers(target.name, replacing)
        return Batch(self._seat, table, assigned, output, contract)

    def _leftovers(self, member: str) -> list[int]:
        if self._seat.channel.actor.run:
            return []
        taken = self._seat.execution.taken
        return [id for id in self._call(batches.batch_leftovers, member) if id not in taken]

    def _deal_with_leftovers(self, member: str, cancel: bool) -> None:
        if not (leftovers := self._leftovers(member)):
            return
        had = f"{member} had {len(leftovers):,} other unfinished rows from earlier"
        if cancel:
            cancel_rows(self._seat, leftovers)
            say(f"{had}, which are now cancelled. Mapping them again, or their batch.retry(), goes on with them.")
        else:
            say(f"{had}, which will run too. If this batch takes their place, map it again with replace=True.")
