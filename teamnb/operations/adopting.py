"""Taking in the rooms of a trial that ran in a hub of its own, under new ids."""

import json
import sqlite3
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from teamnb.domain import names
from teamnb.domain.records import Actor
from teamnb.operations import copying, membership, replaying, rooms, rows
from teamnb.operations.declare import Access, operation
from teamnb.operations.renumbering import Copier, Numbers
from teamnb.operations.trials import Result
from teamnb.store.transaction import Tx


class Adopted(NamedTuple):
    """`agents` has each agent's old id, with its new one."""

    result: Result
    agents: dict[int, int]


class _Mover(Copier):
    """Copies the whole of another store, in which ids run from 1 with no gap that matters."""

    def __init__(self, tx: Tx, source: Tx, room: int) -> None:
        self._tx, self._reading, self._source = tx, source, room
        self._through = source.value("SELECT max(id) FROM events")
        self.ids = Numbers(range(1, self._through + 1), tx.last_event + 1)
        last_entry = "SELECT coalesce(max(id), 0) FROM entries"
        self._entries = Numbers(range(1, source.value(last_entry) + 1), tx.value(last_entry) + 1)
        self.room = self.ids.keep(room)

    def move(self, table: str) -> None:
        columns = self._reading.values("SELECT name FROM pragma_table_info(?)", table)
        self._insert(table, columns, self._rows(table, columns), {})

    def _rows(self, table: str, columns: list[str]) -> Iterable[Iterable[object]]:
        for row in self._reading.cursor(f"SELECT {', '.join(columns)} FROM {table}"):
            cells = dict(zip(columns, row, strict=True))
            if table == "rooms":  # Agents in two trials may well give their rooms the same name.
                name = cells["name"] if cells["id"] == self._source else rooms.free_name(self._tx, cells["name"])
                cells |= {"name": name, "folded": names.fold(name)}
            elif table == "agents" and not cells["room"]:
                cells |= {"room": self._source, "folded": f" {cells['id']}"}
            yield cells.values()


@operation(Access.HUB)
def trial_adopt(tx: Tx, database: str, name: str) -> Adopted:
    """Copy in the store at `database`, whose room `name` holds a finished trial."""
    with closing(sqlite3.connect(database)) as connection:
        source = Tx(connection, Path(database).parent, tx.settings, tx.holder, Actor(), {})
        room, result = source.one("SELECT id, trial FROM rooms WHERE folded = ?", names.fold(name))
        _make_way(tx, name)
        counts = source.one("SELECT (SELECT count(*) FROM rooms), (SELECT count(*) FROM agents)")
        rooms.require_space(tx, f"The trial {name!r}", *counts)
        mover = _Mover(tx, source, room)
        for table in copying.FORKED:
            mover.move(table)
        tx.last_event = mover.ids.last
        agents = {id: mover.ids.keep(id) for id in source.values("SELECT id FROM agents")}
    return Adopted(Result(**json.loads(result)), agents)


def _make_way(tx: Tx, name: str) -> None:
    """An earlier start of the trial is kept under another name, unless its room was only ever opened."""
    room = rows.find_room(tx, name)
    if room is None:
        return
    if len(rows.members(tx, room)) > 1 or tx.one("SELECT 1 FROM events WHERE room = ? AND kind GLOB 'trial_*'", room):
        replaying.set_aside(tx, room)
    else:
        tx.actor = Actor(room, rows.room(tx, room).owner)
        membership.room_destroy(tx)
        tx.actor = Actor()
