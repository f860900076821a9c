"""Reading a room's records, or the whole hub's, as rows for frames."""

import json
import re
from operator import itemgetter
from typing import Any, NamedTuple

from teamnb.domain import replays
from teamnb.domain.errors import InvalidError
from teamnb.domain.names import one_of
from teamnb.domain.records import TaskRow
from teamnb.operations import presence, rows, tasks
from teamnb.operations.declare import Access, may_see_inside, operation
from teamnb.operations.table_columns import ROOM, TABLES, Column
from teamnb.operations.table_filters import AMONG, Selection, conditions, inside
from teamnb.operations.transitions import blockers_of_each
from teamnb.store.transaction import Tx

_NAMED_IN_DATA = re.compile(r'"to":(\d+)')


class Page(NamedTuple):
    """Rows in the order of a table's columns, and the names behind the ids in them.

    Attributes:
        members: The id, room and name of each member mentioned, by id.
        rooms: The id and name of each room mentioned, by id.
        room: The one room that the rows are from. With None, each row ends in its own.
    """

    rows: list[tuple[Any, ...]]
    members: list[tuple[int, int, str]]
    rooms: list[tuple[int, str]]
    room: int | None


@operation(Access.READ, writes=False)
def table_read(tx: Tx, name: str, selection: Selection) -> Page:
    """Rows of one of the room's tables, oldest first."""
    return _read(tx, name, selection)


@operation(Access.HUB, writes=False)
def hub_table_read(tx: Tx, name: str, selection: Selection) -> Page:
    """Rows of one table from every room, oldest first."""
    return _read(tx, name, selection)


def _read(tx: Tx, name: str, selection: Selection) -> Page:
    table = TABLES[one_of(name, TABLES, "table")]
    if selection.limit is not None and not 0 <= selection.limit < 2**63:
        raise InvalidError(f"limit={selection.limit!r}: give the number of newest rows to keep, 0 or more.")
    where, parameters = conditions(tx, name, selection)
    columns = table.columns if tx.actor.member else (*table.columns, ROOM)
    order = "ORDER BY x.id" if selection.limit is None else f"ORDER BY x.id DESC LIMIT {selection.limit:d}"
    query = f"SELECT {', '.join(each.sql for each in columns)} FROM {table.source} WHERE {where}"
    if "{inside}" in query:
        query = query.replace("{inside}", inside(tx, table.member))
    found = tx.all(f"{query} {'GROUP BY x.id' * table.grouped} {order}", *parameters)
    if selection.limit is not None:
        found.reverse()
    if name in _WORKED_OUT:
        facts, names = _WORKED_OUT[name](tx, found), [each.name for each in columns]
        found = [tuple(map(facts[row[0]].get, names, row, strict=False)) if row[0] in facts else row for row in found]
    return page_of(tx, columns, found)


def page_of(tx: Tx, columns: tuple[Column, ...], found: list[tuple[Any, ...]]) -> Page:
    mentioned: set[int | None] = set()
    places: set[int] = set()
    for index, column in enumerate(columns):
        distinct = map(itemgetter(index), found)
        if column.type == "room":
            places.update(distinct)
        elif column.type == "member":
            mentioned.update(distinct)
        elif column.type == "members":
            mentioned.update(id for ids in set(distinct) if ids for id in json.loads(ids))
        elif column.type == "data":
            mentioned.update(map(int, set(_NAMED_IN_DATA.findall("".join(filter(None, distinct))))))
    members = tx.all(f"SELECT id, room, name FROM members WHERE id {AMONG} ORDER BY id", json.dumps(list(mentioned)))
    places.update(room for _, room, _ in members)
    rooms = tx.all(f"SELECT id, name FROM rooms WHERE id {AMONG} ORDER BY id", json.dumps(list(places)))
    return Page(found, members, rooms, tx.actor.room if tx.actor.member else None)


def _member_facts(tx: Tx, found: list[Any]) -> dict[int, dict[str, Any]]:
    facts: dict[int, dict[str, Any]] = {}
    for member in (rows.member(tx, row[0]) for row in found):
        facts[member.id] = {"state": presence.of(tx, member), "kind": "person"}
        if spec := member.spec:
            is_inside = may_see_inside(tx, member)
            facts[member.id] |= {
                "kind": "model" if spec.model else "function",
                "model": spec.model and (spec.model.name if is_inside else replays.portable(spec.model.name)),
                "permission": spec.permission,
                "tools": json.dumps(spec.tools),
                "instructions": spec.instructions if is_inside else None,
            }
    return facts


def _task_facts(tx: Tx, found: list[Any]) -> dict[int, dict[str, Any]]:
    state = TABLES["tasks"].columns.index(TABLES["tasks"].column("state"))
    unfinished = [row[0] for row in found if row[state] != "completed"]
    return {id: {"reason": reason} for id, reason in reasons(tx, unfinished).items()}


def reasons(tx: Tx, ids: list[int]) -> dict[int, str]:
    """Why each of these tasks has not completed, for those with more to say than their state."""
    stuck = blockers_of_each(tx, ids)
    found = map(TaskRow._make, tx.cursor(f"{rows.SELECT_TASK} WHERE id {AMONG}", json.dumps(ids)))
    return {task.id: why for task in found if (why := tasks.why_not_done(tx, task, stuck.get(task.id)))}


# Columns that SQL alone cannot fill, because a rule elsewhere decides them.
_WORKED_OUT = {"members": _member_facts, "tasks": _task_facts}
