"""Warning signs: patterns in a room's records that often go with a team failing. Each names its evidence."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from teamnb.domain.errors import InvalidError
from teamnb.domain.names import one_of
from teamnb.domain.previews import excerpt
from teamnb.operations.clauses import IS_CLOSED
from teamnb.operations.declare import Access, operation
from teamnb.operations.table_columns import ROOM, Column
from teamnb.operations.table_filters import inside, members_named, one_in, rooms_in
from teamnb.operations.tables import Page, page_of
from teamnb.store.transaction import Tx

WARNINGS = (
    Column("sign", "word", "", "The rule that matched."),
    Column("member", "member", "", "Whom it is about."),
    Column("task", "count", "", "The task that it is about."),
    Column("evidence", "list", "", "The ids of the events that show it, for `frames.events(id=...)`."),
    Column("detail", "text", "", "What was seen, in a sentence."),
)
_TASK = "CASE t.kind WHEN 'task' THEN t.id END"


class Sighting(NamedTuple):
    room: int
    member: int | None
    task: int | None
    evidence: list[int]
    detail: str


class Search(NamedTuple):
    """SQL tests on the table `x`, and how many times make a pattern."""

    here: str
    visible: str
    times: int


def _repeated_step(tx: Tx, search: Search) -> Iterator[Sighting]:
    for room, member, task, tool, ids in tx.all(
        f"SELECT x.room, x.member, {_TASK}, tool, json_group_array(x.id) FROM tool_calls x JOIN tasks t ON t.id = task"
        f" WHERE {search.here} AND {search.visible} GROUP BY x.task, x.member, tool,"
        " CASE WHEN json_valid(arguments) THEN json(arguments) ELSE arguments END HAVING count(*) >= ?",
        search.times,
    ):
        calls = sorted(json.loads(ids))
        yield Sighting(room, member, task, calls, f"It called {tool} {len(calls)} times with the same arguments.")


def _no_progress(tx: Tx, search: Search) -> Iterator[Sighting]:
    yield from _fruitless_turns(tx, search)
    yield from _only_talk(tx, search)


def _fruitless_turns(tx: Tx, search: Search) -> Iterator[Sighting]:
    """Model turns in a row in which no tool call gave a result that the task had not had already."""
    turns = tx.cursor(
        f"SELECT r.task, x.room, x.member, {_TASK}, x.id, o.state, o.tool, o.arguments, o.shown FROM calls x"
        " JOIN runs r ON r.id = x.run JOIN tasks t ON t.id = r.task"
        " LEFT JOIN tool_calls o ON o.room = x.room AND o.task = r.task AND o.entry = x.entry"
        f" WHERE {search.here} AND {search.visible} AND x.entry NOT NULL ORDER BY r.task, x.member, x.id"
    )
    for (_, room, member, task), steps in groupby(turns, itemgetter(0, 1, 2, 3)):
        seen: set[tuple[str, ...]] = set()
        streaks: list[list[int]] = [[]]
        for call, made in groupby(steps, itemgetter(4)):
            gained = {step[6:] for step in made if step[5] not in (None, "failed", "denied", "rejected")} - seen
            seen |= gained
            if gained:
                streaks.append([])
            else:
                streaks[-1].append(call)
        for calls in (each for each in streaks if len(each) >= search.times):
            yield Sighting(room, member, task, calls, f"{len(calls)} model turns in a row gave no new tool result.")


def _only_talk(tx: Tx, search: Search) -> Iterator[Sighting]:
    """Agents waking each other, back and forth, with none using a tool or assigning a task."""
    exchanges: dict[tuple[int, int], list[tuple[int, int, int]]] = defaultdict(list)
    for room, origin, *woken in tx.all(
        "SELECT x.room, origin, m.id, x.member, EXISTS (SELECT 1 FROM tasks WHERE parent = x.id AND kind = 'task')"
        " OR EXISTS (SELECT 1 FROM tool_calls WHERE room = x.room AND task = x.id AND tool != 'message_send')"
        " FROM tasks x JOIN messages m ON m.id = x.message JOIN members s ON s.id = m.sender"
        f" WHERE {search.here} AND x.kind = 'message' AND s.agent NOT NULL AND attempts ORDER BY x.id"
    ):
        exchanges[room, origin].append(tuple(woken))
    for (room, origin), turns in exchanges.items():
        task = tx.value(f"SELECT {_TASK} FROM tasks t WHERE id = ?", origin)
        for worked, group in groupby(turns, itemgetter(2)):
            messages, members, _ = zip(*group, strict=True)
            # A broadcast wakes many at once, which is no exchange.
            if not worked and len(members) - len(set(members)) >= 2 * (search.times - 1):
                detail = f"Agents woke each other {len(members)} times in a row, and none used a tool."
                yield Sighting(room, members[-1], task, sorted(set(messages)), detail)


def _closed_with_open_work(tx: Tx, search: Search) -> Iterator[Sighting]:
    for room, member, closing, moment in tx.all(
        "SELECT x.room, actor, x.id, time FROM events x WHERE kind = 'room_closed'"
        f" AND x.room IN (SELECT id FROM rooms WHERE {IS_CLOSED}) AND {search.here}"
    ):
        # Closing cancels what is open in its own transaction, so those tasks end at the same moment.
        cut_short = "SELECT id, event FROM tasks WHERE room = ? AND state = 'cancelled' AND kind = 'task'"
        for task, event in tx.all(f"{cut_short} AND finished = ? AND NOT replaced", room, moment):
            yield Sighting(room, member, task, [event, closing], "The room was closed while this task was open.")
    for room, member, task, event, children in tx.all(
        "SELECT x.room, x.member, x.id, x.event, json_group_array(c.id) FROM tasks c JOIN tasks x ON x.id = c.parent"
        f" WHERE c.parent NOT NULL AND {search.here} AND x.state = 'completed' AND x.kind = 'task' AND c.kind = 'task'"
        " AND NOT c.replaced AND (c.event > x.event OR c.state NOT IN ('completed', 'cancelled')) GROUP BY x.id"
    ):
        ids = sorted(json.loads(children))
        detail = f"It was reported completed when {len(ids)} of the tasks that it assigned had not completed."
        yield Sighting(room, member, task, [*ids, event], detail)


def _success_after_failed_tool(tx: Tx, search: Search) -> Iterator[Sighting]:
    for room, member, task, event, tools, ids in tx.all(
        "SELECT x.room, x.member, t.id, t.event, group_concat(DISTINCT tool), json_group_array(x.id)"
        " FROM tool_calls x JOIN tasks t ON t.id = x.task AND t.member = x.member"
        f" WHERE {search.here} AND {search.visible} AND x.state IN ('failed', 'rejected', 'interrupted')"
        " AND t.state = 'completed' AND t.kind = 'task' AND tool != 'task_report' AND NOT EXISTS ("
        "SELECT 1 FROM tool_calls WHERE room = x.room AND task = x.task AND tool = x.tool AND id > x.id"
        " AND entry > x.entry AND state = 'completed') GROUP BY t.id"
    ):
        detail = f"It was reported completed, though a call to {excerpt(tools, 200)} failed and no later one worked."
        yield Sighting(room, member, task, [*sorted(json.loads(ids)), event], detail)


def _unread_message(tx: Tx, search: Search) -> Iterator[Sighting]:
    """One that is queued behind its recipient's present run is about to be read."""
    for room, member, ids in tx.all(
        "SELECT x.room, r.id, json_group_array(x.id) FROM messages x, json_each(x.recipients) j"
        " CROSS JOIN members r ON r.id = j.value AND r.room = x.room AND r.agent NOT NULL AND r.id != x.sender"
        f" WHERE {search.here} AND coalesce((SELECT min(t.state != 'completed' AND NOT EXISTS ("
        "  SELECT 1 FROM runs WHERE room = t.room AND task = t.id) AND (t.state = 'cancelled' OR NOT EXISTS ("
        "  SELECT 1 FROM tasks WHERE room = t.room AND state = 'running' AND member = t.member)))"
        "  FROM tasks t WHERE t.message = x.id AND +t.member = r.id),"
        " x.id > (SELECT seen FROM marks WHERE member = r.id)) GROUP BY r.id"
    ):
        messages = sorted(json.loads(ids))
        yield Sighting(room, member, None, messages, f"It has not been shown {len(messages)} of the messages to it.")


SIGNS: dict[str, Callable[[Tx, Search], Iterator[Sighting]]] = {
    "repeated_step": _repeated_step,
    "no_progress": _no_progress,
    "closed_with_open_work": _closed_with_open_work,
    "success_after_failed_tool": _success_after_failed_tool,
    "unread_message": _unread_message,
}


@operation(Access.READ, writes=False)
def warnings_read(tx: Tx, among: dict[str, list[int | str]], times: int = 3) -> Page:
    """The signs in the room, in the order of their last evidence. `among` may choose by sign, member and task."""
    return _warnings(tx, among, times)


@operation(Access.HUB, writes=False)
def hub_warnings_read(tx: Tx, among: dict[str, list[int | str]], times: int = 3) -> Page:
    return _warnings(tx, among, times)


def _warnings(tx: Tx, among: dict[str, list[int | str]], times: int) -> Page:
    if type(times) is not int or not 2 <= times < 2**31:
        raise InvalidError(f"times={times!r}: give how many repeats make a sign, 2 or more.")
    places = rooms_in(tx, among.get("room"))
    members = set(members_named(tx, among["member"], places)) if "member" in among else None
    tasks = set(among["task"]) if "task" in among else None
    search = Search(one_in(places, "x.room"), inside(tx, "x.member"), times)
    seen = [
        (max(each.evidence), (sign, each.member, each.task, json.dumps(each.evidence), each.detail, each.room))
        for sign in dict.fromkeys(one_of(each, SIGNS, "sign") for each in among.get("sign", SIGNS))
        for each in SIGNS[sign](tx, search)
        if (members is None or each.member in members) and (tasks is None or each.task in tasks)
    ]
    columns = WARNINGS if tx.actor.member else (*WARNINGS, ROOM)
    return page_of(tx, columns, [row[: len(columns)] for _, row in sorted(seen, key=itemgetter(0))])
