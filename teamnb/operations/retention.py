"""Pruning old rows, only when a `keep_*` setting asks for it. Each pruning leaves a marker in the ledger."""

from teamnb.operations import files
from teamnb.operations.clauses import IS_OPEN
from teamnb.operations.declare import Access, operation
from teamnb.store.transaction import Tx

_SETTLED = f"NOT EXISTS (SELECT 1 FROM tasks t WHERE {{}} AND t.{IS_OPEN})"


@operation(Access.HUB)
def room_prune(tx: Tx, room: int) -> None:
    settings = tx.settings
    old = f"room = ? AND id <= ? AND {_SETTLED.format('t.message = messages.id')}"
    others = {
        "runs": _prune_runs(tx, room, _oldest_to_drop(tx, "runs", room, settings.keep_runs)),
        "messages": files.delete_messages(tx, old, room, _oldest_to_drop(tx, "messages", room, settings.keep_messages)),
    }
    pruned = {table: count for table, count in others.items() if count}
    if settings.keep_events and (pruned or _oldest_to_drop(tx, "events", room, settings.keep_events)):
        # The marker takes one of the places, so that pruning again finds nothing to do.
        through = _oldest_to_drop(tx, "events", room, settings.keep_events - 1)
        pruned["events"] = tx.write("DELETE FROM events WHERE room = ? AND id <= ?", room, through).rowcount
    if pruned:
        tx.emit("pruned", room, data=pruned)


def _oldest_to_drop(tx: Tx, table: str, room: int, keep: int | None) -> int:
    if keep is None:
        return 0
    return tx.value(f"SELECT id FROM {table} WHERE room = ? ORDER BY id DESC LIMIT 1 OFFSET ?", room, keep) or 0


def _prune_runs(tx: Tx, room: int, through: int) -> int:
    if not through:
        return 0
    old = f"room = ?1 AND id <= ?2 AND {_SETTLED.format('t.id = runs.task')}"
    for table, also in (("calls", ""), ("failures", ""), ("tool_calls", " AND told")):
        tx.write(
            f"DELETE FROM {table} WHERE room = ?1 AND run IN (SELECT id FROM runs WHERE {old}){also}", room, through
        )
    count = tx.write(f"DELETE FROM runs WHERE {old}", room, through).rowcount
    tx.write("UPDATE spending SET other_runs = other_runs + ? WHERE room = ?", count, room)
    tx.cache.clear()  # It may hold the room's count of runs.
    return count
