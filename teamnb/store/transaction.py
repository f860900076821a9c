"""One transaction: its queries, the events it adds to the ledger, and what the controller should do next."""

import json
import sqlite3
import time
from pathlib import Path
from typing import Any

from teamnb.domain import secrets
from teamnb.domain.records import Actor, Event, Holder
from teamnb.domain.settings import Settings

to_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


class Tx:
    """What an operation works on. State tables and the ledger change together or not at all."""

    __slots__ = (
        "_run", "actor", "cache", "deadline", "discarded", "ended", "events", "holder", "home", "last_event",
        "now", "settings", "woken",
    )  # fmt: skip

    def __init__(
        self,
        connection: sqlite3.Connection,
        home: Path,
        settings: Settings,
        holder: Holder,
        actor: Actor,
        cache: dict[Any, Any],
        last_event: int = 0,
    ) -> None:
        self._run = connection.execute
        self.home = home
        self.settings = settings
        self.holder = holder
        self.actor = actor
        self.now = time.time()
        # Facts about rooms, members, agents and holds. It is emptied whenever one of those tables changes.
        self.cache = cache
        self.last_event = last_event
        self.events: list[Event] = []
        # Members whose inbox may have work: only isolated (True), only in the continuing context (False), or either.
        self.woken: dict[int, bool | None] = {}
        # Runs that ended, and the next time something falls due.
        self.ended: list[int] = []
        self.deadline: float | None = None
        # Files to remove once it has committed.
        self.discarded: list[Path] = []

    def one(self, sql: str, *parameters: object) -> Any:
        return self._run(sql, parameters).fetchone()

    def all(self, sql: str, *parameters: object) -> list[Any]:
        return self._run(sql, parameters).fetchall()

    def cursor(self, sql: str, *parameters: object) -> sqlite3.Cursor:
        return self._run(sql, parameters)

    def value(self, sql: str, *parameters: object) -> Any:
        row = self._run(sql, parameters).fetchone()
        return None if row is None else row[0]

    def values(self, sql: str, *parameters: object) -> list[Any]:
        return [row[0] for row in self._run(sql, parameters)]

    def write(self, sql: str, *parameters: object) -> sqlite3.Cursor:
        """Every change goes through here, which is why no known key can reach the store."""
        if secrets.known:
            parameters = tuple(secrets.redact(each) if isinstance(each, str) else each for each in parameters)
        return self._run(sql, parameters)

    def insert(self, table: str, **row: object) -> int:
        marks = ", ".join("?" * len(row))
        return self.write(f"INSERT INTO {table} ({', '.join(row)}) VALUES ({marks})", *row.values()).lastrowid or 0

    def update(self, table: str, id: int, /, **changes: object) -> None:
        self.write(f"UPDATE {table} SET {' = ?, '.join(changes)} = ? WHERE id = ?", *changes.values(), id)

    def emit(
        self,
        kind: str,
        room: int,
        task: int | None = None,
        cause: int | None = None,
        data: dict[str, Any] | None = None,
    ) -> int:
        """Add an event and return its id. Unless told otherwise, the caller's run caused it."""
        self.last_event = id = self.last_event + 1
        _, member, run = self.actor
        text = secrets.redact(to_json(data)) if data else None
        self.events.append(Event(id, room, self.now, kind, member, cause or run, task, text))
        return id

    def due_at(self, moment: float) -> float:
        self.deadline = moment if self.deadline is None else min(self.deadline, moment)
        return moment
