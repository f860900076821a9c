"""Looking closely at one thing: a task's story, a member's context, or the request of one model call."""

from typing import NamedTuple

from teamnb.domain.errors import NotAllowedError, NotFoundError
from teamnb.domain.records import Entry
from teamnb.operations import contexts, rows
from teamnb.operations.clauses import NEWEST
from teamnb.operations.declare import Access, may_see_inside, operation
from teamnb.operations.table_columns import EVENTS, ROOM, Column
from teamnb.operations.table_filters import inside, members_named, one_in, rooms_in
from teamnb.operations.tables import Page, page_of
from teamnb.store.transaction import Tx

_DETAIL = """CASE
    WHEN x.kind = 'task_assigned' THEN (SELECT text FROM tasks WHERE id = x.id)
    WHEN x.kind = 'task_completed' THEN (SELECT result FROM tasks WHERE id = x.task)
    WHEN x.kind = 'message' THEN (SELECT text FROM messages WHERE id = x.id)
    WHEN x.kind = 'request_opened' THEN (SELECT text FROM requests WHERE id = x.id AND (tool IS NULL OR {inside}))
    WHEN x.kind GLOB 'request_*' THEN (SELECT answer FROM requests WHERE id = x.cause AND (tool IS NULL OR {asker}))
    WHEN x.kind = 'run_started' THEN (SELECT 'attempt ' || attempt FROM runs WHERE id = x.id)
    WHEN x.kind = 'call_started' THEN (SELECT model FROM calls WHERE id = x.id)
    WHEN NOT {inside} THEN NULL
    WHEN x.kind = 'call_finished' THEN
        (SELECT nullif(text, '') FROM calls c JOIN entries e ON e.id = entry WHERE c.id = x.cause)
    WHEN x.kind = 'tool_requested' THEN (SELECT tool || '(' || arguments || ')' FROM tool_calls WHERE id = x.id)
    WHEN x.kind = 'tool_finished' THEN (SELECT shown FROM tool_calls WHERE id = x.cause)
    ELSE coalesce(json_extract(x.data, '$.message'), json_extract(x.data, '$.reason'), json_extract(x.data, '$.text'))
END"""
STORY = (*EVENTS.columns, Column("detail", "text", _DETAIL, "The text, call, result or reason behind the event."))

# The task's own events, what its runs did elsewhere, how its subtasks ended, and the causes of all these.
_STORY_EVENTS = """
WITH own AS MATERIALIZED (
    SELECT id, cause FROM events WHERE room = ?1 AND id BETWEEN ?2 AND ?3 AND (
        task = ?2 OR cause IN (SELECT id FROM runs WHERE room = ?1 AND task = ?2)
    )
)
SELECT id FROM own UNION SELECT cause FROM own
UNION SELECT event FROM tasks WHERE parent = ?2 AND kind = 'task' AND finished NOT NULL"""

ENTRIES = (
    Column("entry", "id", "x.id", ""),
    Column("member", "member", "x.member", ""),
    Column("context", "id", "x.lane", ""),
    Column("task", "count", "(SELECT id FROM tasks WHERE id = x.task AND kind = 'task')", ""),
    Column("run", "count", "x.run", ""),
    Column("role", "word", "x.role", ""),
    Column("text", "text", "x.text", ""),
    Column("data", "json", "coalesce(x.data, '{}')", ""),
)


class CallRequest(NamedTuple):
    """What a call was made from: its setup as JSON, and its context. A `blind` one was sent without the images."""

    model: str
    purpose: str
    setup: str
    entries: list[Entry]
    max_tokens: int | None
    blind: bool


@operation(Access.READ, writes=False)
def story_read(tx: Tx, task: int) -> Page:
    row = rows.task_in_room(tx, task)
    last = row.event if row.state == "completed" else NEWEST
    columns = ", ".join(each.sql for each in STORY).replace("{inside}", inside(tx, "x.actor"))
    columns = columns.replace("{asker}", inside(tx, "asker"))
    query = f"SELECT {columns} FROM events x WHERE x.id IN ({_STORY_EVENTS}) AND +x.room = ?1 ORDER BY x.id"
    return page_of(tx, STORY, tx.all(query, row.room, row.id, last))


@operation(Access.READ, writes=False)
def context_read(tx: Tx, member: str, tasks: list[int] | None = None) -> Page:
    """Every entry of a member's contexts, retired ones included. With `tasks`, the contexts that those ran in."""
    return _context(tx, member, tasks, None)


@operation(Access.HUB, writes=False)
def hub_context_read(tx: Tx, member: str, tasks: list[int] | None = None, rooms: list[str] | None = None) -> Page:
    return _context(tx, member, tasks, rooms)


def _context(tx: Tx, name: str, tasks: list[int] | None, rooms: list[str] | None) -> Page:
    named = members_named(tx, [name], rooms_in(tx, rooms))
    visible = [id for id in named if not rows.member(tx, id).agent or may_see_inside(tx, rows.member(tx, id))]
    if not visible:
        raise _private(name)
    columns = ENTRIES if tx.actor.member else (*ENTRIES, ROOM)
    where = one_in(visible, "x.member")
    if tasks is not None:
        where += f" AND (x.member, x.lane) IN (SELECT member, lane FROM entries WHERE {one_in(tasks, 'task')})"
    query = f"SELECT {', '.join(each.sql for each in columns)} FROM entries x WHERE {where}"
    return page_of(tx, columns, tx.all(f"{query} ORDER BY x.member, x.lane, x.id"))


def _private(name: str) -> NotAllowedError:
    return NotAllowedError(f"The context of {name!r} is private to it and to the person who brought it.")


@operation(Access.READ, writes=False)
def call_request(tx: Tx, call: int) -> CallRequest:
    return _request(tx, call)


@operation(Access.HUB, writes=False)
def hub_call_request(tx: Tx, call: int) -> CallRequest:
    return _request(tx, call)


def _request(tx: Tx, call: int) -> CallRequest:
    row = tx.one(
        "SELECT c.member, lane, last_entry, model, purpose, s.data, t.id, json_extract(e.data, '$.max_tokens')"
        " FROM calls c JOIN runs r ON r.id = c.run LEFT JOIN tasks t ON t.id = r.task LEFT JOIN events e ON e.id = c.id"
        " LEFT JOIN setups s ON s.room = c.room AND s.digest = c.setup"
        f" WHERE c.id = ? AND {one_in(rooms_in(tx), 'c.room')}",
        call,
    )
    if row is None:
        raise NotFoundError(f"No model call {call}. frames.calls() lists them.")
    member, lane, last_entry, model, purpose, setup, task, cap = row
    if not may_see_inside(tx, rows.member(tx, member)):
        raise _private(rows.member(tx, member).name)
    # After a clear, the ids of erased entries are used again.
    if setup is None or task is None:
        raise NotFoundError(f"What call {call} sent was erased when its room was cleared.")
    blind = tx.value(
        "SELECT json_extract(data, '$.blind') FROM calls c JOIN entries e ON e.id = entry WHERE c.id = ?", call
    )
    return CallRequest(model, purpose, setup, contexts.entries(tx, member, lane, through=last_entry), cap, bool(blind))
