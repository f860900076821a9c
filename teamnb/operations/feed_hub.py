"""What a live view reads of a whole hub: its rooms and its lasting agents."""

from typing import NamedTuple

from teamnb.domain.replays import portable
from teamnb.operations import agents
from teamnb.operations.clauses import IS_PRESENT
from teamnb.operations.declare import Access, operation
from teamnb.operations.feed import SCRIPTED, at_once
from teamnb.store.transaction import Tx


class RoomCard(NamedTuple):
    """`unread` is the owner's count. `direct` is the agent whose one-to-one room it is."""

    id: int
    name: str
    goal: str | None
    state: str
    paused: str | None
    direct: int | None
    agents: int
    running: int
    requests: int
    unread: int
    changed: float | None


class AgentCard(NamedTuple):
    id: int
    name: str
    description: str
    model: str | None
    scripted: bool
    permission: str


_ROOMS = f"""
    SELECT id, name, substr(goal, 1, 200), state, paused, direct,
        (SELECT count(*) FROM members WHERE room = r.id AND agent IS NOT NULL AND {IS_PRESENT}),
        (SELECT count(*) FROM tasks WHERE room = r.id AND state = 'running'),
        (SELECT count(*) FROM requests WHERE room = r.id AND state = 'open'),
        (SELECT count(*) FROM messages WHERE room = r.id AND sender != r.owner
            AND id > coalesce((SELECT read FROM marks WHERE member = r.owner), 0)),
        (SELECT time FROM events WHERE room = r.id ORDER BY id DESC LIMIT 1)
    FROM rooms r ORDER BY id"""


@operation(Access.HUB, writes=False)
def feed_rooms(tx: Tx) -> list[RoomCard]:
    return [RoomCard._make(row) for row in at_once(tx, len(RoomCard._fields), _ROOMS)]


@operation(Access.HUB, writes=False)
def feed_agents(tx: Tx) -> list[AgentCard]:
    cards = []
    for id, name, spec in agents.lasting_agents(tx):
        model = portable(spec.model.name) if spec.model else None
        cards.append(AgentCard(id, name, spec.description[:200], model, model == SCRIPTED, spec.permission))
    return cards


@operation(Access.HUB, writes=False)
def feed_last_event(tx: Tx) -> int:
    return int(tx.value("SELECT max(id) FROM events") or 0)
