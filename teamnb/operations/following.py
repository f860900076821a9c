"""Keeping up with a room: its status now, and what has happened since a member last asked."""

import json
from typing import Any, NamedTuple

from teamnb.domain.previews import excerpt
from teamnb.operations import presence, requests, rows
from teamnb.operations.declare import Access, operation
from teamnb.operations.requests import RequestRow
from teamnb.operations.table_columns import EVENT_DATA
from teamnb.operations.table_filters import inside
from teamnb.store.transaction import Tx

_PAGE = 500


class Presence(NamedTuple):
    name: str
    role: str
    state: str


class Status(NamedTuple):
    """A room as it is now. `tasks` counts them by state."""

    room: str
    state: str
    paused: str | None
    goal: str | None
    goal_state: str | None
    members: list[Presence]
    tasks: dict[str, int]
    requests: list[RequestRow]

    def __repr__(self) -> str:
        lines = [
            f"{self.room}: {self.state}" + (f", paused. {self.paused}" if self.paused else ""),
            self.goal and f"Goal ({self.goal_state}): {self.goal}",
            "Members: " + ", ".join(f"{name} ({role}, {state})" for name, role, state in self.members),
            "Tasks: " + (", ".join(f"{count:,} {state}" for state, count in self.tasks.items()) or "none"),
            *(
                f"Request {each.id} ({each.kind}{f' to {each.to}' if each.to else ''}): {excerpt(each.text, 600)}"
                for each in self.requests[:20]
            ),
        ]
        return "\n".join(filter(None, lines))


class Happening(NamedTuple):
    id: int
    time: float
    kind: str
    actor: str | None
    task: int | None
    data: dict[str, Any]

    def __repr__(self) -> str:
        facts = [f"task {self.task}"] * bool(self.task) + [
            f"{key}: {str(value)[:300]}" for key, value in self.data.items()
        ]
        return (
            f"{self.id} {self.kind}"
            + (f" by {self.actor}" if self.actor else "")
            + (f" ({', '.join(facts)})" if facts else "")
        )


class Sync(NamedTuple):
    """The room's status, and the events since the last sync. With `more`, syncing again gives the next page."""

    status: Status
    events: list[Happening]
    more: bool

    def __repr__(self) -> str:
        events = "\n".join(map(repr, self.events)) or "Nothing new."
        return f"{self.status!r}\n\n{events}" + "\nThere is more: sync again." * self.more


@operation(Access.READ, writes=False)
def status_read(tx: Tx) -> Status:
    """Read the room's state, goal, members, task counts and open requests."""
    room, pausing = rows.room(tx), rows.pausing_room(tx)
    pending = tx.all("SELECT name, role, state FROM members WHERE room = ? AND state = 'pending'", room.id)
    return Status(
        room.name,
        room.state,
        pausing and pausing.pause_reason,
        room.goal,
        room.goal_state,
        [Presence(each.name, each.role, presence.of(tx, each)) for each in rows.members(tx)]
        + list(map(Presence._make, pending)),
        dict(tx.all("SELECT state, count(*) FROM tasks WHERE room = ? AND kind = 'task' GROUP BY state", room.id)),
        requests.request_list(tx),
    )


@operation(Access.READ, when_closed=True)
def room_sync(tx: Tx) -> Sync:
    """Read the room's status and the events since you last did. It takes nothing from your inbox."""
    shown = EVENT_DATA.replace("{inside}", inside(tx, "x.actor"))
    query = (
        f"SELECT x.id, x.time, x.kind, actor, task, {shown}, m.text FROM events x LEFT JOIN messages m USING (id)"
        " WHERE x.room = ? AND x.id > (SELECT synced FROM marks WHERE member = ?) ORDER BY x.id LIMIT ?"
    )
    found = tx.all(query, tx.actor.room, tx.actor.member, _PAGE + 1)
    events = [
        Happening(id, time, kind, actor and rows.member(tx, actor).name, task, _details(tx, data, said))
        for id, time, kind, actor, task, data, said in found[:_PAGE]
    ]
    if events:
        tx.write("UPDATE marks SET synced = ? WHERE member = ?", events[-1].id, tx.actor.member)
    return Sync(status_read(tx), events, len(found) > _PAGE)


def _details(tx: Tx, data: str | None, said: str | None) -> dict[str, Any]:
    details: dict[str, Any] = json.loads(data) if data else {}
    if isinstance(details.get("to"), int):
        details["to"] = rows.member(tx, details["to"]).name
    return details if said is None else details | {"text": said}


@operation(Access.READ, writes=False)
def sync_due(tx: Tx) -> bool:
    newer = "SELECT 1 FROM events WHERE room = ? AND id > (SELECT synced FROM marks WHERE member = ?)"
    return bool(tx.one(newer, tx.actor.room, tx.actor.member))
