"""Runs that a hub hands to its cluster. A worker holds their leases as any other process would."""

import json

from teamnb.domain.records import Ending
from teamnb.operations import leases
from teamnb.operations.declare import Access, operation
from teamnb.store.transaction import Tx


@operation(Access.HUB)
def worker_start(tx: Tx, run: int, worker: str) -> bool:
    """Pass a live run's lease from this process to a worker. It is true once at most for each run."""
    ours = "UPDATE runs SET holder = ? WHERE id = ? AND state = 'running' AND holder = ?"
    if not tx.write(ours, worker, run, tx.holder.id).rowcount:
        return False
    # The hub keeps the worker's presence on its own machine, so the death of either is noticed at once.
    leases.register(tx, worker)
    return True


@operation(Access.HUB)
def worker_renew(tx: Tx, worker: str) -> None:
    leases.renew(tx, worker)


@operation(Access.HUB)
def workers_leave(tx: Tx, workers: list[str]) -> None:
    """The hub is closing, which costs their runs no attempt."""
    for worker in workers:
        leases.release(tx, worker, Ending("shutdown"))


@operation(Access.RUN, writes=False)
def tasks_unfinished(tx: Tx, ids: list[int]) -> list[int]:
    """Those of these tasks that are in the caller's room and may yet run."""
    query = "SELECT t.id FROM json_each(?) j CROSS JOIN tasks t ON t.id = j.value"
    return tx.values(f"{query} WHERE room = ? AND state != 'completed'", json.dumps(ids), tx.actor.room)
