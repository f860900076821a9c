"""A controller's turn: recording the runs that have finished and starting the next, in one transaction."""

from typing import NamedTuple

from teamnb.domain.errors import NotAllowedError
from teamnb.domain.records import Actor, Claim, Ending
from teamnb.operations import reports, rows, runs
from teamnb.operations.declare import Access, operation
from teamnb.store.transaction import Tx

# A member's continuing context (False) or its isolated tasks (True).
Lane = tuple[int, bool]


class Dispatched(NamedTuple):
    claims: list[Claim]
    # Lanes that may still have something to start, in the order of their turns.
    lanes: list[Lane]


@operation(Access.HOLDER)
def runs_dispatch(tx: Tx, finished: list[tuple[int, Ending]], lanes: list[Lane], free: int) -> Dispatched:
    caller = tx.actor
    for run, ending in finished:
        if caller.member and not _may_settle(tx, run):
            raise NotAllowedError(f"Run {run} is not one of yours.")
        reports.settle(tx, run, ending)
    ready = dict.fromkeys(lanes)
    for member, only in tuple(tx.woken.items()):
        if runs.is_held(tx, member):
            for isolated in (False, True) if only is None else (only,):
                ready[member, isolated] = None
            del tx.woken[member]
    claims: list[Claim] = []
    # Lanes take turns, so that one large batch starves nobody.
    while ready and len(claims) < free:
        member, isolated = lane = next(iter(ready))
        del ready[lane]
        if runs.is_held(tx, member) and tx.holder.can_run(row := rows.member(tx, member)):
            tx.actor = Actor(row.room, row.id)
            if claim := runs.start(tx, row, isolated):
                claims.append(claim)
                if isolated:
                    ready[lane] = None
    tx.actor = caller
    return Dispatched(claims, list(ready))


def _may_settle(tx: Tx, run: int) -> bool:
    row = tx.one("SELECT holder, member FROM runs WHERE id = ?", run)
    return row is None or row[0] == tx.holder.id or (row[0] is None and runs.is_kept(tx, row[1]))
