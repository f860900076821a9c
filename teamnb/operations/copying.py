"""Reading all of a room's rows, as far as the caller may see them, for an export or a fork."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from teamnb.domain import replays, secrets
from teamnb.domain.errors import NotFoundError
from teamnb.domain.names import one_of
from teamnb.domain.records import Actor, ModelSpec
from teamnb.operations import files, presence, rows
from teamnb.operations.declare import Access, operation
from teamnb.operations.table_columns import TABLES
from teamnb.operations.table_filters import hidden_agents, inside
from teamnb.store.transaction import Tx, to_json

_MEMBERS = "IN (SELECT id FROM members WHERE room = ?1)"
_OWN = "x.room = ?1"
# Which rows of each table belong to a room. Invitations, leases and receipts are never copied.
EXPORTED = {
    "rooms": "x.id = ?1",
    "agents": "x.id IN (SELECT agent FROM members WHERE room = ?1)",
    "marks": f"x.member {_MEMBERS}",
    "entries": f"x.member {_MEMBERS}",
    **dict.fromkeys(("members", "spending", "roles", "events", "messages", "tasks", "runs", "setups", "calls"), _OWN),
    **dict.fromkeys(("tool_calls", "failures", "requests"), _OWN),
}
FORKED = EXPORTED | {"chains": _OWN, "dependencies": "x.prerequisite IN (SELECT id FROM tasks WHERE room = ?1)"}

# Besides what frames keep private, which is taken from their columns.
_PRIVATE_ROWS = {
    "entries": "{inside}",
    "tool_calls": "{inside}",
    "setups": "x.digest IN (SELECT setup FROM calls x WHERE room = ?1 AND {inside})",
}
_PRIVATE_COLUMNS = {
    ("agents", "spec"): "iif({inside}, x.spec, json_set(x.spec, '$.instructions', ''))",
    ("tasks", "note"): "iif({inside}, x.note, NULL)",
    ("tasks", "text"): "iif(x.kind != 'notice' OR {inside}, x.text, '')",
}
# They mean something only in this home folder.
_LOCAL = {"holder", "bound_by", "identity", "slot", "trial", "forked_from", "forked_at"}
_PAGE_ROWS, _PAGE_CHARACTERS = 5000, 2**20


class Rows(NamedTuple):
    """`rest` is the first and the last position that are still to be read, if any are."""

    columns: list[str]
    rows: list[tuple[Any, ...]]
    rest: tuple[int, int] | None


class Extent(NamedTuple):
    """What an export covers.

    Attributes:
        rooms: The room, and for its host, those that its agents made.
        last_event: It stays the same for as long as they are at rest.
        online: The agents that some process could run.
        outsiders: The id, name, agent, room and room name of each member of another room that they mention.
    """

    rooms: list[int]
    last_event: int
    online: list[int]
    outsiders: list[tuple[int, str, int | None, int, str]]


@operation(Access.READ, writes=False)
def copy_extent(tx: Tx) -> Extent:
    rooms = rows.answered_for(tx)
    agents = [member for room in rooms for member in rows.members(tx, room) if member.agent]
    among = "room IN (SELECT value FROM json_each(?1))"
    outsiders = tx.all(
        f"SELECT m.id, m.name, agent, r.id, r.name FROM members m JOIN rooms r ON r.id = room WHERE NOT {among}"
        f" AND m.id IN (SELECT actor FROM events WHERE {among} UNION SELECT sender FROM messages WHERE {among}"
        f" UNION SELECT value FROM messages, json_each(recipients) WHERE {among}"
        f" UNION SELECT assigner FROM tasks WHERE {among}"
        f" UNION SELECT addressee FROM requests WHERE {among} UNION SELECT asker FROM requests WHERE {among})",
        json.dumps(rooms),
    )
    last = max(tx.value("SELECT max(id) FROM events WHERE room = ?", room) or 0 for room in rooms)
    return Extent(rooms, last, [each.id for each in agents if presence.of(tx, each) != "offline"], outsiders)


def visible(tx: Tx, table: str) -> tuple[dict[str, str], str]:
    """The SQL for each column of a table `x`, and the test for its rows in room `?1`, less what is private."""
    shown = TABLES[table].columns if table in TABLES else ()
    private = {each.name: each.sql for each in shown if "{inside}" in each.sql}
    private |= {name: sql for (of, name), sql in _PRIVATE_COLUMNS.items() if of == table}
    test = _visible_agents(tx) if table == "agents" else inside(tx, TABLES[table].member if shown else "x.member")
    columns = {}
    for name, required in tx.all('SELECT name, "notnull" FROM pragma_table_info(?)', table):
        sql = private.get(name, f"x.{name}").replace("{inside}", test)
        columns[name] = f"coalesce({sql}, '')" if required and name in private else sql
    return columns, f"{FORKED[table]} AND {_PRIVATE_ROWS.get(table, '1').replace('{inside}', test)}"


def _visible_agents(tx: Tx) -> str:
    return f"x.id NOT IN ({', '.join(str(each.agent) for each in hidden_agents(tx))})"


@operation(Access.READ, writes=False)
def copy_rows(tx: Tx, room: int, table: str, span: tuple[int, int] | None = None) -> Rows:
    """A page of one table, with no key, address or folder of this machine in it. Pass its `rest` for the next."""
    _enter(tx, room)
    columns, where = visible(tx, one_of(table, EXPORTED, "table"))
    names = [name for name in columns if name not in _LOCAL]
    first, last = span or tx.one(f"SELECT min(rowid), max(rowid) FROM {table} x WHERE {EXPORTED[table]}", room)
    # By position, since an index on the room would have to be sorted anew for each page.
    query = f"SELECT x.rowid, {', '.join(map(columns.__getitem__, names))} FROM {table} x NOT INDEXED WHERE {where}"
    found: list[list[Any]] = []
    size = 0
    for position, *row in tx.cursor(f"{query} AND x.rowid BETWEEN ?2 AND ?3 ORDER BY x.rowid", room, first, last):
        if len(found) == _PAGE_ROWS or size > _PAGE_CHARACTERS:
            return Rows(names, list(_portable(tx, table, names, found)), (position, last))
        found.append(row)
        size += sum(len(cell) for cell in row if type(cell) is str)
    return Rows(names, list(_portable(tx, table, names, found)), None)


@operation(Access.READ, writes=False)
def copy_file(tx: Tx, room: int, message: int, path: str) -> bytes | None:
    """A message's file, unless it has since been deleted or changed, or is now known to hold a key."""
    _enter(tx, room)
    try:
        content = files.attachment_read(tx, message, path)
    except NotFoundError:
        return None
    return content if files.is_path_for(path, content) and not files.holds_key(content) else None


def _enter(tx: Tx, room: int) -> None:
    if room not in rows.answered_for(tx):
        raise NotFoundError(f"No room {room} belongs to {rows.room(tx).name!r}.")
    if room != tx.actor.room:
        tx.actor = Actor(room, rows.room(tx, room).host)


def _portable(tx: Tx, table: str, names: list[str], found: list[list[Any]]) -> Iterator[tuple[Any, ...]]:
    rewrites = [(at, _REWRITES[table, name]) for at, name in enumerate(names) if (table, name) in _REWRITES]
    home = str(tx.home)
    for row in found:
        for at, rewrite in rewrites:
            row[at] = row[at] and rewrite(row[at])
        yield tuple(without_home(secrets.redact(cell), home) if type(cell) is str else cell for cell in row)


def without_home(text: str, home: str) -> str:
    """`text` with `.teamnb` for the folder that holds the hub's own files."""
    for spelt in {home, json.dumps(home, ensure_ascii=False)[1:-1]} if "\\" in home else (home,):
        if spelt in text:
            text = re.sub(re.escape(spelt) + r"(?=[/\\]+(workspaces|attachments|teamnb\.db))", ".teamnb", text)
    return text


def _model(stored: dict[str, Any]) -> ModelSpec:
    spec = ModelSpec(**stored)
    return ModelSpec(replays.portable(spec.name), priced=spec.priced, price_in=spec.price_in, price_out=spec.price_out)


def _spec(stored: str) -> str:
    spec = rows.spec_from_json(stored)
    return rows.spec_to_json(spec._replace(model=spec.model and _model(spec.model._asdict()), workspace=None))


def _event_data(stored: str) -> str:
    if ".gguf" not in stored.lower() or not isinstance((data := json.loads(stored)).get("model"), str):
        return stored
    return to_json(data | {"model": replays.portable(data["model"])})


_REWRITES: dict[tuple[str, str], Any] = {
    ("agents", "spec"): _spec,
    ("rooms", "model"): lambda stored: to_json(_model(json.loads(stored))._asdict()),
    ("calls", "model"): replays.portable,
    ("events", "data"): _event_data,
}
