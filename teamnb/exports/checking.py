"""Whether the rows from a file make a room: every later reader trusts the store that they are in."""

import re
import sqlite3
from collections.abc import Callable
from functools import cache
from typing import Annotated, Any, Literal, NotRequired, TypedDict, get_args

from pydantic import AfterValidator, TypeAdapter, ValidationError

from teamnb.domain import states
from teamnb.domain.inflation import Allowance
from teamnb.domain.records import AgentSpec, ModelSpec
from teamnb.operations import rows
from teamnb.operations.copying import EXPORTED
lazy from teamnb.agents.history import response_of
lazy from teamnb.domain.records import Entry

_STORED_FILE = re.compile(r"attachments(/(?!\.\.?(/|$))[^/\\:\0]+)+")
_RANGES = {
    "INTEGER": "typeof({0}) = 'integer' AND {0} BETWEEN -1e15 AND 1e15",
    "REAL": "typeof({0}) = 'real' AND {0} BETWEEN -1 AND 9e9",
    "TEXT": "typeof({0}) = 'text'",
}
_MEMBER_COLUMNS = {"member", "sender", "actor", "assigner", "asker", "addressee", "owner", "host", "leader", "sponsor"}
_WORDS: dict[tuple[str, str], Any] = {
    ("tasks", "state"): get_args(states.TaskState),
    ("tasks", "waits_for"): get_args(states.WaitsFor),
    ("runs", "state"): get_args(states.RunState),
    ("runs", "stop_reason"): states.STOP_REASONS,
    ("tool_calls", "state"): get_args(states.ToolState),
    ("members", "state"): states.MEMBER_MOVES,
    ("rooms", "paused"): states.PAUSE_LIFTED_BY,
    ("entries", "role"): ("user", "assistant", "tool", "summary"),
}
# Each query finds a row that breaks the rule.
_RULES = {
    "a room has no owner, or belongs to a room that belongs to another": """
        SELECT 1 FROM rooms r WHERE (SELECT count(*) FROM members WHERE room = r.id AND id IN (owner, host)) = 0
        OR owner IS NULL OR host IS NULL OR parent NOT IN (SELECT id FROM rooms WHERE parent IS NULL)""",
    "an event comes before its cause": "SELECT 1 FROM events WHERE cause >= id",
    "a message answers a later one": "SELECT 1 FROM messages WHERE reply_to >= id",
    "a message is for nobody known": """
        SELECT 1 FROM messages, json_each(recipients) WHERE value NOT IN (SELECT id FROM members)""",
    "a task's state and result disagree": """
        SELECT 1 FROM tasks WHERE kind = 'task' AND ((state = 'completed') != (result IS NOT NULL) OR text IS NULL)
        OR (state = 'waiting') != (waits_for IS NOT NULL) OR waits_for = 'prerequisites' AND after IS NULL""",
    "a task comes after one that is missing, or later": """
        SELECT 1 FROM tasks t, json_each(after) WHERE value >= t.id OR value NOT IN (SELECT id FROM tasks)""",
    "an entry lacks what its role needs": """
        SELECT 1 FROM entries WHERE role = 'summary' AND json_extract(data, '$.keeps') IS NULL
        OR role = 'tool' AND (json_extract(data, '$.tool') IS NULL OR json_extract(data, '$.id') IS NULL)""",
}


def _stored_file(path: str) -> str:
    if not _STORED_FILE.fullmatch(path):
        raise ValueError("it names a file outside the room")
    return path


def _response(stored: dict[str, Any]) -> dict[str, Any]:
    response_of(Entry(0, None, "assistant", "", {"response": stored}))
    return stored


_Files = list[Annotated[str, AfterValidator(_stored_file)]]


class _EntryData(TypedDict, total=False):
    tool: str
    id: str
    keeps: int
    withdraws: int
    tokens: int
    task: str | None
    history: str
    digest: str
    aside: str
    images: _Files
    response: Annotated[dict[str, Any], AfterValidator(_response)]


class _Tool(TypedDict):
    name: str
    description: str | None
    parameters: dict[str, Any]


class _Traits(TypedDict):
    window: int | None
    small: bool
    settings: dict[str, Any]


class _Setup(TypedDict):
    instructions: str
    tools: list[_Tool]
    settings: dict[str, Any]
    message: NotRequired[str]
    traits: NotRequired[_Traits]


_SHAPES: dict[tuple[str, str], Any] = {
    ("agents", "spec"): AgentSpec,
    ("rooms", "model"): ModelSpec,
    ("events", "data"): dict[str, Any],
    ("entries", "data"): _EntryData,
    ("setups", "data"): _Setup,
    ("messages", "recipients"): list[int],
    ("messages", "attachments"): _Files,
    ("tasks", "after"): list[int],
    ("tasks", "watching"): list[int] | Literal[None],
    ("runs", "waits_on"): list[int],
    **dict.fromkeys([("tasks", "inputs"), ("tasks", "result"), ("tool_calls", "result")]),
}
# A model wrote these, so they need not be JSON.
_UNPARSED = (("tool_calls", "arguments"), ("requests", "arguments"), ("tasks", "output"))


def check(db: sqlite3.Connection, room: int, allowance: Allowance) -> None:
    """Raise ValueError, saying what is wrong, or LimitError."""
    for table in EXPORTED:
        _check_columns(db, table)
    for (table, column), shape in _SHAPES.items():
        for (text,) in db.execute(f"SELECT {column} FROM {table} WHERE {column} IS NOT NULL"):
            try:
                parsed = allowance.parse(text)
                if shape:
                    _validator(shape)(text, parsed)
            except (ValidationError, TypeError, LookupError) as error:
                why = error.errors()[0]["msg"] if isinstance(error, ValidationError) else repr(error)
                raise ValueError(f"{table}.{column} is not as teamnb writes it ({why})") from None
    for table, column in _UNPARSED:
        for (text,) in db.execute(f"SELECT {column} FROM {table} WHERE length(CAST({column} AS BLOB)) > 100000"):
            allowance.take(25 * (text.count("[") + text.count("{")))
    for fault, query in _RULES.items():
        if db.execute(query).fetchone():
            raise ValueError(fault)
    if not db.execute("SELECT 1 FROM rooms r JOIN spending ON room = id WHERE id = ?", (room,)).fetchone():
        raise ValueError("it holds no room")


@cache
def _validator(shape: Any) -> Callable[[str, Any], object]:
    adapter = TypeAdapter(shape)
    if shape is AgentSpec:
        return lambda text, _: adapter.validate_python(rows.spec_from_json(text), strict=True)
    if shape is ModelSpec:
        return lambda _, parsed: adapter.validate_python(ModelSpec(**parsed), strict=True)
    return lambda _, parsed: adapter.validate_python(parsed, strict=True)


def _check_columns(db: sqlite3.Connection, table: str) -> None:
    tests = {}
    for name, kind in db.execute("SELECT name, type FROM pragma_table_info(?)", (table,)).fetchall():
        test = _RANGES.get(kind, "0").format(name)
        if name in _MEMBER_COLUMNS:
            test += f" AND {name} IN (SELECT id FROM members)"
        elif name == "room" and table != "agents":
            test += " AND room IN (SELECT id FROM rooms)"
        elif (table, name) in _WORDS:
            test += f" AND {name} IN ({', '.join(map(repr, _WORDS[table, name]))})"
        tests[name] = f"WHEN {name} IS NOT NULL AND NOT ({test}) THEN '{name}'"
    query = f"SELECT CASE {' '.join(tests.values())} END AS wrong FROM {table} WHERE wrong IS NOT NULL"
    if wrong := db.execute(query).fetchone():
        raise ValueError(f"{table}.{wrong[0]} holds a value that it cannot have")
