"""What a live view reads of a room's members: who they are, and what each is doing or waiting for."""

from typing import Any, NamedTuple

from teamnb.domain.records import MemberRow
from teamnb.domain.replays import portable
from teamnb.operations import agents, presence, rows
from teamnb.operations.declare import Access, may_see_inside, operation
from teamnb.operations.feed import SCRIPTED, at_once
from teamnb.store.transaction import Tx


class Activity(NamedTuple):
    """A member's foremost piece of open work.

    `step` is `model`, `provider` (waiting out a rate limit), `tool` or `code` while it runs, else what it waits for.
    """

    task: int
    kind: str
    text: str
    step: str
    since: float | None
    tool: str | None = None


class Definition(NamedTuple):
    """What the agent form edits. `model` is the agent's own, whatever its room overrides it with."""

    instructions: str
    model: str | None
    base_url: str | None
    tools: list[str]


class MemberCard(NamedTuple):
    """`presence` is `working`, `waiting`, `idle` or `offline` for an agent, and `person` for a person."""

    id: int
    name: str
    role: str
    state: str
    presence: str
    model: str | None = None
    scripted: bool = False
    permission: str | None = None
    leader: bool = False
    running: int = 0
    queued: int = 0
    activity: Activity | None = None
    definition: Definition | None = None


class LiveRun(NamedTuple):
    id: int
    member: int
    task: int
    message: int | None


_TEXT = "substr(coalesce(t.text, (SELECT text FROM messages WHERE id = t.message), ''), 1, 120)"
# With min(), SQLite takes the other columns from the row that has the minimum.
_RUNNING = f"""
    SELECT member, n, t_id, kind, text, started,
        (SELECT state FROM calls WHERE room = ?1 AND run = first ORDER BY id DESC LIMIT 1),
        (SELECT tool FROM tool_calls WHERE room = ?1 AND task = t_id AND state = 'running')
    FROM (SELECT r.member, count(*) n, min(r.id) first, t.id t_id, kind, {_TEXT} text, started
        FROM runs r INDEXED BY one_live_run JOIN tasks t ON t.id = task
        WHERE r.state = 'running' AND r.room = ?1 GROUP BY r.member)"""
_WAITING = f"""
    SELECT t.member, t.id, kind, {_TEXT}, coalesce(waits_for, iif(not_before IS NULL, 'turn', 'retry')),
        (SELECT time FROM events WHERE id = t.event)
    FROM members m JOIN tasks t ON t.id = coalesce(
        (SELECT max(q.task) FROM requests q JOIN tasks w ON w.id = q.task
            WHERE q.room = ?1 AND q.state = 'open' AND w.member = m.id AND w.waits_for = 'request'),
        (SELECT id FROM tasks WHERE room = ?1 AND state = 'queued' AND member = m.id LIMIT 1),
        (SELECT id FROM tasks WHERE room = ?1 AND state = 'waiting' AND member = m.id LIMIT 1))
    WHERE m.room = ?1"""
_STANDING = f"""
    SELECT id, (SELECT count(*) FROM tasks WHERE room = ?1 AND state = 'queued' AND member = m.id),
        {presence.IS_HELD}
    FROM members m WHERE room = ?1 ORDER BY id"""


@operation(Access.READ, writes=False)
def feed_members(tx: Tx) -> list[MemberCard]:
    """Everyone who is or was in the room, since events and messages still name those who left."""
    here = tx.actor.room
    running = {row[0]: row[1:] for row in at_once(tx, 8, _RUNNING, here)}
    waiting = {row[0]: Activity(*row[1:]) for row in at_once(tx, 6, _WAITING, here)}
    return [
        _card(tx, rows.member(tx, id), queued, bool(held), running.get(id), waiting.get(id))
        for id, queued, held in at_once(tx, 3, _STANDING, here, *presence.held_parameters(tx))
    ]


def _card(
    tx: Tx, member: MemberRow, queued: int, held: bool, running: list[Any] | None, waiting: Activity | None
) -> MemberCard:
    card, spec = MemberCard(member.id, member.name, member.role, member.state, "person"), member.spec
    if spec is None:
        return card
    inside = may_see_inside(tx, member)
    return card._replace(
        presence=presence.of_agent(tx, member, held, bool(running), bool(waiting)),
        model=portable(spec.model.name) if spec.model else None,
        scripted=spec.model is not None and spec.model.name == SCRIPTED,
        permission=spec.permission,
        leader=rows.room(tx).leader == member.id,
        running=running[0] if running else 0,
        queued=queued,
        activity=_doing(running, spec.model is not None, inside) if running else waiting,
        definition=_definition(tx, member) if inside else None,
    )


def _doing(running: list[Any], has_model: bool, inside: bool) -> Activity:
    _, task, kind, text, since, call, tool = running
    step = "tool" if tool else "provider" if call == "rate_limited" else "model" if has_model else "code"
    return Activity(task, kind, text, step, since, tool if inside else None)


def _definition(tx: Tx, member: MemberRow) -> Definition:
    own = agents.stored_spec(tx, member.agent)
    model = own.model
    return Definition(own.instructions, model.name if model else None, model.base_url if model else None, [*own.tools])


@operation(Access.READ, writes=False)
def feed_live_runs(tx: Tx) -> list[LiveRun]:
    """The runs in members' continuing contexts whose words the viewer may watch as they come."""
    query = (
        "SELECT r.id, r.member, task, message FROM runs r INDEXED BY one_live_run JOIN tasks t ON t.id = task"
        " WHERE r.state = 'running' AND r.room = ? AND lane = 0"
    )
    found = map(LiveRun._make, at_once(tx, 4, query, tx.actor.room))
    return sorted(run for run in found if may_see_inside(tx, rows.member(tx, run.member)))
