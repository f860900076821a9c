"""Choosing a table's rows in SQL, and refusing a filter that could never match."""

import json
from collections.abc import Iterable
from typing import Any, NamedTuple, get_args

from teamnb.domain import states
from teamnb.domain.errors import NotFoundError
from teamnb.domain.names import fold, one_of, suggestion
from teamnb.domain.records import MemberRow
from teamnb.operations import rows
from teamnb.operations.declare import may_see_inside
from teamnb.operations.table_columns import TABLES
from teamnb.store.transaction import Tx

_WORDS: dict[tuple[str, str], Iterable[str]] = {
    ("tasks", "state"): get_args(states.TaskState),
    ("runs", "state"): get_args(states.RunState),
    ("runs", "stop_reason"): states.STOP_REASONS,
    ("calls", "state"): ("running", "completed", "failed", "rate_limited", "lost"),
    ("tool_calls", "state"): get_args(states.ToolState),
    ("failures", "kind"): get_args(states.FailureKind),
    ("requests", "state"): ("open", "approved", "denied", "answered", "withdrawn"),
}
AMONG = "IN (SELECT value FROM json_each(?))"


class Selection(NamedTuple):
    """Which rows to read. Times are microseconds since the epoch; `limit` keeps the newest rows.

    `among` gives, for `room`, `member` or a column of words or ids, the values that are wanted.
    """

    among: dict[str, list[int | str]]
    since: int | None = None
    until: int | None = None
    limit: int | None = None


def conditions(tx: Tx, name: str, selection: Selection) -> tuple[str, list[Any]]:
    """A WHERE clause and its parameters. A member's never reaches outside its room."""
    table, among = TABLES[name], dict(selection.among)
    places = rooms_in(tx, among.pop("room", None))
    tests: list[tuple[str, Any]] = []
    if places is not None:
        tests.append(("x.room = ?", places[0]) if len(places) == 1 else (f"x.room {AMONG}", json.dumps(places)))
    for key, wanted in among.items():
        if key == "member":
            tests.append((f"{table.member} {AMONG}", json.dumps(members_named(tx, wanted, places))))
            continue
        one_of(key, [each.name for each in table.columns if each.type in ("id", "count", "word")], "filter")
        for word in wanted if (name, key) in _WORDS else ():
            one_of(word, _WORDS[name, key], key)
        tests.append((f"({table.column(key).sql}) {AMONG}", json.dumps(wanted)))
    # Rounded as in the frames, so that a time taken from one selects its own row.
    for test, moment in ((">=", selection.since), ("<", selection.until)):
        if moment is not None:
            tests.append((f"{table.time} * 1e6 + 0.5 {test} ?", moment))
    return " AND ".join([table.where, *(sql for sql, _ in tests)]), [parameter for _, parameter in tests]


def rooms_in(tx: Tx, names: Iterable[int | str] | None = None) -> list[int] | None:
    """The rooms that a read covers, or None for all."""
    if tx.actor.member is not None:
        return [tx.actor.room]
    return None if names is None else [rows.room_named(tx, str(name)).id for name in names]


def one_in(ids: list[int] | None, column: str = "room") -> str:
    """SQL that is true where `column` is one of `ids`, and everywhere for None."""
    return "1" if ids is None else f"{column} IN ({', '.join(f'{id:d}' for id in ids)})"


def members_named(tx: Tx, names: Iterable[int | str], places: list[int] | None) -> list[int]:
    """Members who have left count, since their records stay."""
    known = tx.all(f"SELECT id, name FROM members WHERE {one_in(places)} ORDER BY id")
    ids = []
    for name in map(str, names):
        found = [id for id, each in known if fold(each) == fold(name)]
        if not found:
            place = repr(rows.room(tx, places[0]).name) if places and len(places) == 1 else "any of these rooms"
            raise NotFoundError(f"No member {name!r} in {place}. {suggestion(name, dict(known).values(), 'Members')}")
        ids += found
    return ids


def hidden_agents(tx: Tx) -> list[MemberRow]:
    """Those of the agents that a read covers which the caller may not see inside."""
    everyone = tx.values(f"SELECT id FROM members WHERE {one_in(rooms_in(tx))}")
    return [each for each in (rows.member(tx, id) for id in everyone) if each.agent and not may_see_inside(tx, each)]


def inside(tx: Tx, column: str) -> str:
    """SQL that is true where the caller may see inside the member in `column`."""
    hidden = hidden_agents(tx)
    return f"coalesce({column}, 0) NOT IN ({', '.join(str(each.id) for each in hidden)})" if hidden else "1"
