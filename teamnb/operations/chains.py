"""Bounds on what agents can set off from one request by a person."""

from teamnb.domain.errors import LimitError
from teamnb.domain.records import TaskRow
from teamnb.operations.clauses import IS_OPEN
from teamnb.store.transaction import Tx


def begin(tx: Tx, origin: int, room: int) -> None:
    """Note the room in which a chain began, unless that is known."""
    tx.write("INSERT OR IGNORE INTO chains (origin, room) VALUES (?, ?)", origin, room)


def _count(tx: Tx, origin: int, room: int, column: str, limit: int) -> bool:
    begin(tx, origin, room)
    update = f"UPDATE chains SET {column} = {column} + 1 WHERE origin = ? AND {column} < ?"
    return bool(tx.write(update, origin, limit).rowcount)


def count_delegation(tx: Tx, parent: TaskRow) -> None:
    limit = tx.settings.max_delegated_tasks
    if not _count(tx, parent.origin, parent.room, "delegated", limit):
        raise LimitError(
            f"Agents have assigned or retried {limit} tasks for this request, which is max_delegated_tasks. "
            "Finish with what there is, or ask the person."
        )


def count_relay(tx: Tx, origin: int, room: int) -> bool:
    """Count one agent waking another. False once the exchange has used up `max_relays`."""
    return _count(tx, origin, room, "relays", tx.settings.max_relays)


def link(tx: Tx, origin: int, room: int) -> None:
    """Note that a chain has reached a room, so that waiting where it began covers the work there."""
    tx.write("INSERT OR IGNORE INTO links SELECT room, ?2 FROM chains WHERE origin = ?1 AND room != ?2", origin, room)


def rooms_reached(tx: Tx, room: int) -> list[int]:
    """Other rooms with open work that this room's requests set off."""
    return tx.values(
        "SELECT other FROM links WHERE room = ?1 AND EXISTS (SELECT 1 FROM tasks t JOIN chains c USING (origin)"
        f" WHERE t.room = other AND t.{IS_OPEN} AND c.room = ?1)",
        room,
    )
