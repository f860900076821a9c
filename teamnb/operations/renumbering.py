"""Copying a room's rows under new ids, as far as one event."""

import json
import re
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable
from typing import Any

from teamnb.domain.records import ModelSpec
from teamnb.operations import copying, rows
from teamnb.store.transaction import Tx, to_json

# What a column refers to, by its name. A link to something that is not copied is kept, or with `LOOSE`, dropped.
LINKS = {
    "id", "room", "agent", "member", "owner", "host", "leader", "sponsor", "actor", "sender", "asker", "addressee",
    "assigner", "task", "prerequisite", "lane", "origin", "slot", "message", "run", "tool_call",
}  # fmt: skip
LOOSE = {"cause", "parent", "reply_to", "copy_of"}
CURSORS = {"event", "heard", "seen", "read", "synced"}
ENTRY_LINKS = {"entry", "last_entry"}
_LISTS = {"after", "watching", "recipients"}
_BY_ID = ("members", "roles", "events", "messages", "tasks", "runs", "calls", "tool_calls", "failures", "requests")
_SO_FAR = dict.fromkeys(_BY_ID, "x.id <= ?2") | {
    "agents": "x.id IN (SELECT agent FROM members WHERE room = ?1 AND id <= ?2)",
    "marks": "x.member <= ?2",
    "entries": "x.event <= ?2",
    "dependencies": "x.task <= ?2",
    # What began a chain may have been pruned, or cleared from another room.
    "chains": "x.origin <= ?2 AND ?1 IN (SELECT room FROM tasks WHERE id = x.origin"
    " UNION ALL SELECT room FROM messages WHERE id = x.origin)",
}
_DIGEST_BYTES = 16


class Numbers:
    """New ids in the order of the old, with no gaps: one offset would double the ledger's ids with each fork."""

    def __init__(self, old: Iterable[int], first: int) -> None:
        self._old, self._first = array("q", old), first
        self.last = first + len(self._old) - 1

    def find(self, id: int) -> int | None:
        at = bisect_left(self._old, id)
        return self._first + at if at < len(self._old) and self._old[at] == id else None

    def keep(self, id: int) -> int:
        return self.find(id) or id

    def up_to(self, id: int) -> int:
        at = bisect_right(self._old, id)
        return at and self._first + at - 1

    def onward(self, id: int) -> int:
        return self._first + bisect_left(self._old, id)


class Copier:
    def __init__(self, tx: Tx, through: int) -> None:
        self._tx, self._source, self._through = tx, tx.actor.room, through
        every = " UNION ".join(self._select(table, "x.id") for table in ("rooms", "agents", *_BY_ID))
        self.ids = Numbers(self._column(f"{every} ORDER BY 1"), tx.last_event + 1)
        first_entry = tx.value("SELECT coalesce(max(id), 0) + 1 FROM entries")
        self._entries = Numbers(self._column(self._select("entries", "x.id") + " ORDER BY 1"), first_entry)
        self.room = self.ids.keep(self._source)

    def _select(self, table: str, columns: str) -> str:
        where = copying.visible(self._tx, table)[1]
        return f"SELECT {columns} FROM {table} x WHERE {where} AND {_SO_FAR.get(table, '?2')}"

    def _column(self, query: str) -> Iterable[int]:
        return (id for (id,) in self._tx.cursor(query, self._source, self._through))

    def copy(self, table: str, **fixed: object) -> None:
        """Copy a table's rows, with these columns set outright."""
        columns = copying.visible(self._tx, table)[0]
        if table == "agents":  # A lasting agent may have the name of one of the room's own.
            columns["folded"] = "iif(x.room, x.folded, ' ' || x.id)"
        query = self._select(table, ", ".join(columns.values()))
        self._insert(table, list(columns), self._tx.cursor(query, self._source, self._through), fixed)

    def _insert(self, table: str, columns: list[str], found: Iterable[Iterable[Any]], fixed: dict[str, object]) -> None:
        changes = [self._change(table, name, fixed) for name in columns]
        insert = f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({', '.join('?' * len(columns))})"
        for row in found:
            self._tx.write(insert, *(each(cell) if each else cell for each, cell in zip(changes, row, strict=True)))

    def _change(self, table: str, name: str, fixed: dict[str, object]) -> Callable[[Any], Any] | None:
        if name in fixed:
            return lambda _: fixed[name]
        special: dict[tuple[str, str], Callable[[Any], Any] | None] = {
            ("entries", "id"): self._entries.keep,
            ("entries", "data"): self._entry_data,
            ("events", "data"): self._event_data,
            ("failures", "message"): None,
            ("agents", "spec"): self._spec,
            ("rooms", "model"): lambda stored: to_json(self.model(ModelSpec(**json.loads(stored)))._asdict()),
            ("tasks", "identity"): self.identity,
            # 0 marks what happened after the fork.
            **{("tasks", each): lambda id: self.ids.up_to(id) * (id <= self._through) for each in ("event", "heard")},
        }
        usual = (
            (LINKS, self.ids.keep),
            (LOOSE, self.ids.find),
            (CURSORS, self.ids.up_to),
            (ENTRY_LINKS, self._entries.up_to),
            (_LISTS, self._list),
        )
        change = special.get((table, name), next((each for names, each in usual if name in names), None))
        return change and (lambda cell: cell and change(cell))

    def _list(self, stored: str) -> str:
        ids = json.loads(stored)
        return to_json(ids and list(map(self.ids.keep, ids)))

    def _event_data(self, stored: str) -> str:
        data = json.loads(stored)
        links = {"to": self.ids.keep, "member": self.ids.keep, "entry": self._entries.up_to}
        return to_json(data | {name: link(data[name]) for name, link in links.items() if type(data.get(name)) is int})

    def _entry_data(self, stored: str) -> str:
        data = json.loads(stored)
        return to_json(
            data | {name: self._entries.onward(data[name]) for name in ("keeps", "withdraws") if name in data}
        )

    def identity(self, old: bytes) -> bytes:
        ids, digest = old[:-_DIGEST_BYTES], old[-_DIGEST_BYTES:]
        return re.sub(rb"\d+", lambda found: b"%d" % self.ids.keep(int(found[0])), ids) + digest

    def model(self, spec: ModelSpec) -> ModelSpec:
        """Agents that hold a key under one name follow each other's changes, so the fork needs names of its own."""
        _, slash, name = (spec.held_as or "").partition("/")
        return spec._replace(held_as=spec.held_as and f"{self.room}{slash}{name}")

    def _spec(self, stored: str) -> str:
        spec = rows.spec_from_json(stored)
        lender = spec.borrows_from and self.ids.keep(spec.borrows_from)
        return rows.spec_to_json(spec._replace(model=spec.model and self.model(spec.model), borrows_from=lender))
