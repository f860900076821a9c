"""What a live view reads of a room as a whole: its standing, its totals, its ledger and its runs."""

import json
from itertools import islice
from typing import Any, NamedTuple

from teamnb.domain.errors import InvalidError
from teamnb.domain.records import RoomRow
from teamnb.operations import messages, requests, rooms, rows
from teamnb.operations.declare import Access, allowed, is_at_home, may_see_inside, operation
from teamnb.operations.table_columns import EVENT_DATA
from teamnb.store.transaction import Tx

MOST_EVENTS = 20_000
# The name of `teamnb.testing.ScriptedModel`.
SCRIPTED = "function:scripted"


class Outline(NamedTuple):
    """A room, and what the viewer may do in it: any of `speak`, `manage`, `decide` and `add` (agents)."""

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
    last: int
    size: int


class OpenRequests(NamedTuple):
    """The first few, with those that the viewer decides or answers ahead of the rest."""

    rows: list[requests.RequestRow]
    mine: list[int]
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
    may += ["add"] * allowed(tx, me, Access.MANAGE if is_at_home(tx) else Access.ASSIGN)
    reason = pausing.pause_reason if pausing else None
    unread = messages.unread(tx, me.room, me.id)
    return Outline(rooms.room_status(tx), me.id, [] if closed else may, closed, reason, unread)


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


# The controller is the actor of no event, so an event of a run is put down to that run's member.
_EVENTS = f"""
    SELECT json_group_array(json_array(id, time, kind, member, cause, task, subject, json(
            CASE WHEN length(data) > 2000 AND json_type(data, '$.text') = 'text'
            THEN json_set(data, '$.text', substr(json_extract(data, '$.text'), 1, 1000) || '…') ELSE data END))),
        coalesce(max(id), 0), count(*)
    FROM (
        SELECT id, time, kind, cause, task,
            coalesce(CASE WHEN kind = 'run_started' THEN (SELECT member FROM runs WHERE id = x.id) END,
                actor, (SELECT member FROM runs WHERE id = x.cause)) member,
            CASE WHEN kind = 'message' THEN (SELECT substr(text, 1, 200) FROM messages WHERE id = x.id)
                ELSE (SELECT substr(text, 1, 80) FROM tasks WHERE id = x.task AND kind = 'task') END subject,
            {EVENT_DATA.format(inside="coalesce(x.actor, 0) NOT IN (SELECT value FROM json_each(?))")} data
        FROM (SELECT * FROM events WHERE {{chosen}}) x ORDER BY id LIMIT -1
    )"""


def events(tx: Tx, chosen: str, *parameters: object) -> EventPage:
    """The events that the condition `chosen` picks."""
    return EventPage._make(tx.one(_EVENTS.format(chosen=chosen), private_members(tx), *parameters))


def bounded(limit: int, most: int) -> int:
    if not 1 <= limit <= most:
        raise InvalidError(f"limit={limit!r}: give a number from 1 to {most:,}.")
    return limit


@operation(Access.READ, writes=False)
def feed_events_after(tx: Tx, after: int, limit: int) -> EventPage:
    """The oldest events that are newer than `after`."""
    return events(tx, "room = ? AND id > ? ORDER BY id LIMIT ?", tx.actor.room, after, bounded(limit, MOST_EVENTS))


@operation(Access.READ, writes=False)
def feed_events_before(tx: Tx, before: int, limit: int) -> EventPage:
    """The newest events that are older than `before`."""
    return events(
        tx, "room = ? AND id < ? ORDER BY id DESC LIMIT ?", tx.actor.room, before, bounded(limit, MOST_EVENTS)
    )


@operation(Access.READ, writes=False)
def feed_erased(tx: Tx, after: int) -> bool:
    """Whether anything that a view may hold has been erased since the event `after`."""
    erasing = "SELECT 1 FROM events WHERE room = ? AND id > ? AND kind = 'room_cleared'"
    return bool(tx.one(erasing, tx.actor.room, after))


@operation(Access.READ, writes=False)
def feed_requests(tx: Tx, limit: int) -> OpenRequests:
    found = requests.request_list(tx)
    mine = list(islice((row for row in found if requests.decides(tx, row.id)), bounded(limit, 1000)))
    ids = [row.id for row in mine]
    others = islice((row for row in found if row.id not in ids), limit - len(mine))
    return OpenRequests([*mine, *others], ids, len(found))


def runs(tx: Tx, chosen: str, *parameters: object) -> list[RunBar]:
    query = (
        "SELECT id, member, task, state, stop_reason, started, finished"
        f" FROM runs WHERE id IN (SELECT id FROM runs WHERE {chosen}) ORDER BY id"
    )
    return [RunBar._make(row) for row in at_once(tx, len(RunBar._fields), query, *parameters)]


@operation(Access.READ, writes=False)
def feed_runs(tx: Tx, limit: int) -> list[RunBar]:
    """The newest runs, oldest first."""
    return runs(tx, "room = ? ORDER BY id DESC LIMIT ?", tx.actor.room, bounded(limit, 10_000))
