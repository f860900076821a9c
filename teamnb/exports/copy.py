"""A room's rows in a database of their own, from which every format is written."""

import os
import sqlite3
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from teamnb.domain import secrets
from teamnb.domain.errors import ConflictError
from teamnb.operations import copying
from teamnb.operations.channel import Channel, LocalChannel
from teamnb.operations.declare import OPERATIONS, authorise
from teamnb.store.migrations import migrate
from teamnb.store.transaction import Tx

_TRIES = 3


class Copy:
    """`db` has the store's tables. Its `holds` lists the agents that were online."""

    def __init__(self, db: sqlite3.Connection, room: int, channel: Channel) -> None:
        self.db, self.room, self._channel = db, room, channel
        query = "SELECT value, room, m.id FROM messages m, json_each(attachments) ORDER BY m.id"
        # For the path of each attachment, a room and a message that has it.
        self.attached: dict[str, tuple[int, int]] = {path: (room, id) for path, room, id in db.execute(query)}

    def attachment(self, path: str) -> bytes | None:
        """A file's content never changes, so it need not be read at the same moment as the rows."""
        return self._channel.call(copying.copy_file, *self.attached[path], path)


def blank(path: Path | None = None) -> sqlite3.Connection:
    """An empty store. With no path, SQLite spills it to a file that has no name, and so cannot be left behind."""
    db = sqlite3.connect(path or "", isolation_level=None, check_same_thread=False)
    db.execute("PRAGMA synchronous = OFF")
    migrate(db, 0, path or Path())
    db.execute("BEGIN")
    return db


def insert(
    db: sqlite3.Connection, table: str, columns: Sequence[str], rows: Iterable[Sequence[Any]], verb: str = "INSERT"
) -> None:
    known = {name for (name,) in db.execute("SELECT name FROM pragma_table_info(?)", (table,))}
    if not known.issuperset(columns) or len(set(columns)) < len(columns):
        raise ValueError(f"its table {table!r} has columns that this teamnb does not know")
    db.executemany(f"{verb} INTO {table} ({', '.join(columns)}) VALUES ({', '.join('?' * len(columns))})", rows)


def copy_of(channel: Channel) -> Copy:
    """The room at one moment, however busy it is. From elsewhere, that takes a moment at which it is at rest."""
    secrets.remember_environment(os.environ)
    if isinstance(channel, LocalChannel):
        db, extent = channel.store.read(channel.actor, lambda tx: _fill(_caller_in(tx)))
        return Copy(db, extent.rooms[0], channel)
    for _ in range(_TRIES):
        db, extent = _fill(channel.call)
        if channel.call(copying.copy_extent).last_event == extent.last_event:
            return Copy(db, extent.rooms[0], channel)
        db.close()
    raise ConflictError("The room kept changing while it was read. Export it once it is at rest, or pause it first.")


def _caller_in(tx: Tx) -> Callable[..., Any]:
    """Calls operations as a channel does, but all on one snapshot."""
    actor = tx.actor

    def call(function: Callable[..., Any], *arguments: Any) -> Any:
        tx.actor = actor
        authorise(tx, OPERATIONS[function])
        return function(tx, *arguments)

    return call


def _fill(call: Callable[..., Any]) -> tuple[sqlite3.Connection, copying.Extent]:
    extent: copying.Extent = call(copying.copy_extent)
    db = blank()
    try:
        for room in extent.rooms:
            for table in copying.EXPORTED:
                page = call(copying.copy_rows, room, table)
                # An agent can be in several of the rooms.
                insert(db, table, page.columns, page.rows, "INSERT OR IGNORE")
                while page.rest:
                    page = call(copying.copy_rows, room, table, page.rest)
                    insert(db, table, page.columns, page.rows, "INSERT OR IGNORE")
        _close_off(db, extent)
    except BaseException:
        db.close()
        raise
    return db, extent


def _close_off(db: sqlite3.Connection, extent: copying.Extent) -> None:
    """Keep only the names of what lies outside the copy."""
    db.execute("UPDATE rooms SET parent = NULL WHERE id = ?", extent.rooms[:1])
    db.executemany("INSERT INTO holds VALUES (?, '')", [(member,) for member in extent.online])
    for id, name, agent, room, room_name in extent.outsiders:
        db.execute(
            "INSERT OR IGNORE INTO rooms (id, name, folded, state, owner, host, created)"
            " VALUES (?1, ?2, ' ' || ?1, 'archived', ?3, ?3, 0)",
            (room, room_name, id),
        )
        db.execute(
            "INSERT INTO members (id, room, agent, name, folded, role, state)"
            " VALUES (?1, ?2, ?3, ?4, ' ' || ?1, 'contributor', 'left')",
            (id, room, agent, name),
        )
