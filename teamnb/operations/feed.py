"""What a live view reads of a room as a whole: its standing, its totals, its ledger and its runs."""

import json
from typing import Any, NamedTuple

from teamnb.domain.records import RoomRow
from teamnb.operations import messages, rows
from teamnb.operations.declare import Access, allowed, may_see_inside, operation
from teamnb.store.transaction import Tx

NEWEST = 2**62


class Outline(NamedTuple):
    """A room, and what the viewer may do in it: any of `speak`, `manage` and `decide`."""

    room: RoomRow
    me: int
    may: list[str]
    closed: bool
    pause_reason: str | None
    unread: int


class Totals(NamedTuple):
    """`tokens`, `usd` and `runs` are those that count against the budget. `unpriced` and `replayed` count calls."""

    tasks: dict[str, int]
    tokens: int
    usd: float
    runs: int
    unpriced: int
    replayed: int
    budget_tokens: int | None
    budget_usd: float | None
    budget_runs: int | None
    shared_with: str | None


class EventPage(NamedTuple):
    """Events, oldest first, as a JSON array of `[id, time, kind, member, cause, task, subject, data]`.

    It stays text from SQLite to the browser, so that following a busy ledger takes no time from the controller.
    """

    rows: str
    first: int
    last: int
    size: int


class RunBar(NamedTuple):
    id: int
    member: int
    task: int
    state: str
    stop_reason: str | None
    started: float
    finished: float | None


def at_once(tx: Tx, width: int, query: str, *parameters: object) -> list[list[Any]]:
    """A query's rows, fetched in one step. Row by row, each would wait its turn behind a computing cell."""
    names = ", ".join(f"c{number}" for number in range(width))
    packed = f"WITH found({names}) AS ({query}) SELECT json_group_array(json_array({names})) FROM found"
    found: list[list[Any]] = json.loads(tx.value(packed, *parameters))
    return found


def private_members(tx: Tx) -> str:
    """The ids, as JSON, of the room's agents whose insides the viewer may not see."""
    ids = at_once(tx, 1, "SELECT id FROM members WHERE room = ? AND agent IS NOT NULL", tx.actor.room)
    return json.dumps([id for (id,) in ids if not may_see_inside(tx, rows.member(tx, id))])


@operation(Access.READ, writes=False)
def feed_outline(tx: Tx) -> Outline:
    me, closed, pausing = rows.caller(tx), rows.is_closed(tx), rows.pausing_room(tx)
    may = [each.name.lower() for each in (Access.SPEAK, Access.MANAGE, Access.DECIDE) if allowed(tx, me, each)]
    reason = pausing.pause_reason if pausing else None
    return Outline(rows.room(tx), me.id, [] if closed else may, closed, reason, messages.unread(tx, me.room, me.id))


@operation(Access.READ, writes=False)
def feed_totals(tx: Tx) -> Totals:
    here, payer = tx.actor.room, rows.paying_room(tx)
    by_state = "SELECT state, count(*) FROM tasks WHERE room = ? AND kind = 'task' AND NOT replaced GROUP BY state"
    tokens, usd, runs = tx.one(
        "SELECT tokens - held_tokens, usd - held_usd, other_runs + (SELECT count(*) FROM runs WHERE room = ?1)"
        " FROM spending, (SELECT total(reserved_tokens) held_tokens, total(reserved_usd) held_usd"
        " FROM calls WHERE room = ?1 AND state = 'running') WHERE room = ?1",
        payer.id,
    )
    unpriced, replayed = tx.one(
        "SELECT total(state = 'completed' AND cost IS NULL), total(replayed) FROM calls WHERE room = ?", here
    )
    return Totals(
        dict(at_once(tx, 2, by_state, here)),
        int(tokens),
        max(usd, 0),
        runs,
        int(unpriced),
        int(replayed),
        payer.budget_tokens,
        payer.budget_usd,
        payer.budget_runs,
        None if payer.id == here else payer.name,
    )


def events(tx: Tx, chosen: str, *parameters: object) -> EventPage:
    """The events that follow `WHERE` in `chosen`. Each names the member whose run it is, if it has no actor."""
    query = f"""
        SELECT json_group_array(json_array(id, time, kind, member, cause, task, subject, json(data))),
            coalesce(min(id), 0), coalesce(max(id), 0), count(*)
        FROM (
            SELECT e.id, e.time, e.kind, e.cause, e.task,
                coalesce(CASE WHEN e.kind = 'run_started' THEN (SELECT member FROM runs WHERE id = e.id) END,
                    e.actor, (SELECT member FROM runs WHERE id = e.cause)) member,
                CASE WHEN e.kind = 'message' THEN (SELECT substr(text, 1, 200) FROM messages WHERE id = e.id)
                    ELSE (SELECT substr(text, 1, 80) FROM tasks WHERE id = e.task AND kind = 'task') END subject,
                CASE WHEN e.actor IN (SELECT value FROM json_each(?))
                    AND (e.kind LIKE 'tool%' OR json_extract(e.data, '$.kind') = 'tool') THEN NULL
                    WHEN length(e.data) > 2000 AND json_type(e.data, '$.text') = 'text'
                    THEN json_set(e.data, '$.text', substr(json_extract(e.data, '$.text'), 1, 1000) || '…')
                    ELSE e.data END data
            FROM (SELECT * FROM events WHERE {chosen}) e ORDER BY e.id
        )"""
    return EventPage._make(tx.one(query, private_members(tx), *parameters))


@operation(Access.READ, writes=False)
def feed_events_after(tx: Tx, after: int, limit: int) -> EventPage:
    """The oldest events that are newer than `after`."""
    return events(tx, "room = ? AND id > ? ORDER BY id LIMIT ?", tx.actor.room, after, limit)


@operation(Access.READ, writes=False)
def feed_events_before(tx: Tx, before: int, limit: int) -> EventPage:
    """The newest events that are older than `before`."""
    return events(tx, "room = ? AND id < ? ORDER BY id DESC LIMIT ?", tx.actor.room, before, limit)


@operation(Access.READ, writes=False)
def feed_erased(tx: Tx, after: int) -> bool:
    """Whether anything that a view may hold has been erased since the event `after`."""
    erasing = "SELECT 1 FROM events WHERE room = ? AND id > ? AND kind = 'room_cleared'"
    return bool(tx.one(erasing, tx.actor.room, after))


def runs(tx: Tx, chosen: str, *parameters: object) -> list[RunBar]:
    query = (
        "SELECT id, member, task, state, stop_reason, started, finished"
        f" FROM runs WHERE id IN (SELECT id FROM runs WHERE {chosen}) ORDER BY id"
    )
    return [RunBar._make(row) for row in at_once(tx, len(RunBar._fields), query, *parameters)]


@operation(Access.READ, writes=False)
def feed_runs(tx: Tx, limit: int) -> list[RunBar]:
    """The newest runs, oldest first."""
    return runs(tx, "room = ? ORDER BY id DESC LIMIT ?", tx.actor.room, limit)
