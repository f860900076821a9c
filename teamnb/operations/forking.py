"""A new room that begins as a copy of another, as that stood at one event."""

import json
import math
from typing import NamedTuple

from teamnb.domain import names
from teamnb.domain.budget import Budget
from teamnb.domain.errors import ConflictError, InvalidError, NotAllowedError, NotFoundError
from teamnb.domain.records import Actor, Ending, MemberRow, RoomRow
from teamnb.domain.states import GOAL_MOVES, ROOM_STATE_FOR_GOAL
from teamnb.operations import agents, copying, rewinding, rooms, rows, runs, transitions
from teamnb.operations.clauses import IS_OPEN, NEWEST
from teamnb.operations.declare import Access, operation
from teamnb.operations.renumbering import Copier
from teamnb.operations.table_filters import AMONG
from teamnb.store.transaction import Tx

_GOAL_STATES = {f"goal_{state}": state for _, state in GOAL_MOVES.values()}
_PRUNED = "Records that a fork at {} needs have been pruned. Fork at a later event."


class Fork(NamedTuple):
    """A fork's host, to act as, and what the process must carry over to it.

    Attributes:
        agents: Each agent of the original, with its copy.
        tasks: Each task that is to run again in the fork, as the ids of the original and of the copy.
        is_new: False if the fork was there already.
    """

    host: Actor
    agents: list[tuple[MemberRow, MemberRow]]
    tasks: list[tuple[int, int]]
    is_new: bool


@operation(Access.READ, when_closed=True)
def room_fork(tx: Tx, name: str, at: int | None = None) -> Fork:
    """Make a fork, or find the one that the same call made before."""
    source, name = rows.room(tx), names.clean(name, "room")
    if tx.actor.member != source.host:
        raise NotAllowedError(f"Only the person whose hub {source.name!r} is in may fork it. room.export() copies it.")
    found = tx.one("SELECT id, forked_from, forked_at FROM rooms WHERE folded = ?", names.fold(name))
    if found and found[1] == source.id and (at is None or _last_with(tx, at)[0] == found[2]):
        return Fork(Actor(found[0], rows.room(tx, found[0]).host), _pairs(tx, source.id, found[0]), [], False)
    if found:
        what = f"a fork of {source.name!r} at event {found[2]}" if found[1] == source.id else "another room"
        raise ConflictError(f"{name!r} is already {what}. Give this fork another name.")
    through, moment = _last_with(tx, rooms.last_event(tx) if at is None else at)
    moment = math.inf if through == rooms.last_event(tx) else moment
    _check_possible(tx, source, through, moment)
    spent, copier = _spent_by(tx, through, moment), _copy(tx, source, name, through)
    fork = copier.room
    tasks = [(id, copier.ids.keep(id)) for id in _to_run_again(tx, through)]
    _restore_identities(tx, copier, through)
    _restore_team(tx, copier, through)
    rewinding.rewind(tx, fork, moment)
    _carry_pruning(tx, fork, through)
    host = tx.actor = Actor(fork, copier.ids.keep(source.host))
    _restate_budget(tx, source.id, through)
    tx.emit("room_forked", fork, data={"from": source.name, "at": through})
    _settle(tx, fork)
    others = "max(?3 - (SELECT count(*) FROM runs WHERE room = ?4), 0)"
    tx.write(f"UPDATE spending SET usd = ?1, tokens = ?2, other_runs = {others} WHERE room = ?4", *spent, fork)
    return Fork(host, _pairs(tx, source.id, fork), tasks, True)


@operation(Access.HUB)
def fork_bind(tx: Tx, ids: list[int]) -> None:
    """Say that this process holds these tasks' checks."""
    for id in ids:
        tx.write("UPDATE tasks SET bound_by = ? WHERE id = ? AND bound_by IS NOT NULL", tx.holder.id, id)


def _last_with(tx: Tx, at: int) -> tuple[int, float]:
    """The last of the events that were committed together with one, and their time. Between them, no state exists."""
    moment = tx.value("SELECT time FROM events WHERE id = ? AND room = ?", min(max(at, 0), NEWEST), tx.actor.room)
    if moment is None:
        raise NotFoundError(f"No event {at} in {rows.room(tx).name!r}. Give an id from room.frames.events().")
    for id, time in tx.cursor("SELECT id, time FROM events WHERE room = ? AND id > ? ORDER BY id", tx.actor.room, at):
        if time != moment:
            break
        at = id
    return at, moment


def _check_possible(tx: Tx, source: RoomRow, through: int, moment: float) -> None:
    rooms.require_space(tx, "A fork", 1, sum(bool(each.agent) for each in rows.members(tx)))
    if tx.one("SELECT 1 FROM events WHERE room = ? AND id > ? AND kind = 'room_cleared'", source.id, through):
        raise InvalidError(f"{source.name!r} was cleared after event {through}, so what it held then is gone.")
    lost = "SELECT 1 FROM tasks WHERE room = ?1 AND id <= ?2 AND event > ?2 AND id NOT IN (SELECT id FROM events)"
    if tx.one(lost, source.id, through):
        raise InvalidError(_PRUNED.format(through))
    # Runs, calls and requests are put back by the time at which they ended.
    out_of_order = (
        "SELECT 1 FROM events WHERE room = ?1 AND (id > ?2) != (time > ?3)"
        " UNION ALL SELECT 1 FROM runs WHERE room = ?1 AND (id > ?2) != (started > ?3)"
    )
    if tx.one(out_of_order, source.id, through, moment):
        raise InvalidError(
            f"The clock was put back around event {through}, so what had ended by then cannot be told. "
            "Fork at another event."
        )


def _copy(tx: Tx, source: RoomRow, name: str, through: int) -> Copier:
    copier, payer = Copier(tx, through), rows.paying_room(tx)
    fixed: dict[str, dict[str, object]] = {
        "rooms": {"name": name, "folded": names.fold(name), "forked_from": source.id, "forked_at": through}
        | dict.fromkeys(("parent", "direct", "summary", "paused", "pause_reason", "trial"))
        | {each: getattr(payer, each) for each in ("replay", "budget_usd", "budget_tokens", "budget_runs")},
        "agents": {"room": copier.room},
        "runs": {"holder": None, "waits_on": None},
    }
    for table in copying.FORKED:
        copier.copy(table, **fixed.get(table, {}))
    tx.last_event = copier.ids.last
    tx.write("UPDATE tasks SET bound_by = 'nobody' WHERE room = ? AND bound_by IS NOT NULL", copier.room)
    return copier


def _carry_pruning(tx: Tx, fork: int, through: int) -> None:
    """What was pruned later is missing from the fork too. Work that was open then must not depend on it."""
    if not tx.one("SELECT 1 FROM events WHERE room = ? AND id > ? AND kind = 'pruned'", tx.actor.room, through):
        return
    broken = (
        f"SELECT 1 FROM tasks t WHERE room = ?1 AND {IS_OPEN} AND (message NOT IN (SELECT id FROM messages)"
        " AND message NOT NULL OR attempts AND NOT EXISTS (SELECT 1 FROM runs WHERE room = ?1 AND task = t.id))"
    )
    if tx.one(broken, fork):
        raise InvalidError(_PRUNED.format(through))
    tx.emit("pruned", fork)


def _to_run_again(tx: Tx, through: int) -> list[int]:
    unfinished = "room = ?1 AND id <= ?2 AND (state != 'completed' OR event > ?2)"
    return tx.values(
        f"SELECT id FROM tasks WHERE {unfinished} AND coalesce(output, bound_by) NOT NULL", tx.actor.room, through
    )


def _restore_identities(tx: Tx, copier: Copier, through: int) -> None:
    """A task whose place was taken after the fork's last event has it back."""
    successors = tx.all("SELECT slot, identity, key FROM tasks WHERE room = ? AND id > ?", tx.actor.room, through)
    identities = {copier.ids.find(slot): identity for slot, identity, _ in successors if identity}
    keys = {key for *_, key in successors if key is not None}
    for id, slot in tx.all("SELECT max(id), slot FROM tasks WHERE room = ? AND slot GROUP BY slot", copier.room):
        if slot in identities:
            tx.update("tasks", id, identity=copier.identity(identities[slot]), replaced=0)
    for id, key in tx.all("SELECT max(id), key FROM tasks WHERE room = ? AND key NOT NULL GROUP BY key", copier.room):
        if key in keys:
            tx.update("tasks", id, replaced=0)


def _restore_team(tx: Tx, copier: Copier, through: int) -> None:
    """The members, leader and goal of that time. Definitions stay as they are now, as does the code in memory."""
    fork = copier.room
    query = "SELECT kind, data FROM events WHERE room = ? AND id > ? AND kind IN ('member_removed', 'leader_set')"
    later = tx.all(query, tx.actor.room, through)
    for data in (json.loads(data) for kind, data in later if kind == "member_removed"):
        back = "UPDATE OR IGNORE members SET state = 'active', folded = ? WHERE id = ?"
        tx.write(back, names.fold(data["name"]), copier.ids.find(data["member"]))
    own = "SELECT folded FROM members WHERE agent = agents.id AND members.room = ?1"
    tx.write(f"UPDATE OR IGNORE agents SET folded = ({own}) WHERE room = ?1", fork)
    room = rows.room(tx, fork)
    goal, goal_state, leader = room.goal, room.goal_state, room.leader
    if through < rooms.last_event(tx) and tx.one("SELECT 1 FROM events WHERE id = ?", fork):
        goal = goal_state = None
    for kind, data in tx.all(
        "SELECT kind, data FROM events WHERE room = ? AND (kind GLOB 'goal_*' OR kind = 'leader_set') ORDER BY id", fork
    ):
        if kind == "goal_set":
            goal, goal_state = json.loads(data)["text"], "proposed"
        elif kind == "leader_set" and later:
            named = rows.members_by_name(tx, fork).get(names.fold(json.loads(data)["name"]))
            leader = named.id if named else leader
        goal_state = _GOAL_STATES.get(kind, goal_state)
    # A fork is for going on, so that of a closed room is open.
    goal_state = "achieved" if goal_state == "closed" else goal_state
    leader = leader if leader in [each.id for each in rows.members(tx, fork)] else None
    state = ROOM_STATE_FOR_GOAL.get(goal_state or "", "active")
    tx.update("rooms", fork, goal=goal, goal_state=goal_state, state=state, leader=leader, owner=room.host)
    tx.update("members", room.host, role="owner", state="active")


def _restate_budget(tx: Tx, source: int, through: int) -> None:
    """A replay reads budgets from the ledger, and the fork's may not be the last one that it copied."""
    changed = "SELECT 1 FROM events WHERE room = ? AND id > ? AND kind = 'budget_set'"
    if rows.room(tx, source).parent or tx.one(changed, source, through):
        room = rows.room(tx)
        tx.emit("budget_set", room.id, data=vars(Budget(room.budget_usd, room.budget_tokens, room.budget_runs)))


def _settle(tx: Tx, fork: int) -> None:
    """Cut the fork loose from what goes on in the original, and from its guests."""
    for run in runs.live_runs(tx, "room = ?", fork):
        sleeps = "SELECT 1 FROM tool_calls WHERE room = ? AND task = ? AND run = ? AND tool = 'task_wait'"
        was_leaving = tx.one(f"{sleeps} AND state = 'completed'", fork, run.task, run.id)
        runs.finish(tx, run, Ending("delegated" if was_leaving else "shutdown"))
    host = rows.room(tx).host
    guests = "room = ?1 AND id != ?2 AND (agent IS NULL OR sponsor IS NOT NULL)"
    outside = (
        f"member IN (SELECT id FROM members WHERE {guests}) OR assigner NOT IN (SELECT id FROM members WHERE room = ?1)"
    )
    tx.write("UPDATE tasks SET origin = id WHERE room = ?1 AND origin < ?1", fork)
    # A reply to a message from another room would go to that room.
    for task in rows.tasks(tx, f"room = ?1 AND {IS_OPEN} AND ({outside})", fork, host):
        runs.cancel(tx, task, "It came from, or was for, someone who is not in this fork.")
    change = (
        "UPDATE requests SET state = 'withdrawn', finished = ?3 WHERE room = ?1 AND state = 'open' AND task IS NULL"
        f" AND EXISTS (SELECT 1 FROM members WHERE {guests} AND id IN (asker, addressee))"
    )
    tx.write(change, fork, host, tx.now)
    tx.write(
        f"UPDATE members SET state = 'left', role = iif(role = 'owner', 'supervisor', role) WHERE {guests}", fork, host
    )
    for task in rows.tasks(tx, "room = ? AND state = 'waiting' AND waits_for = 'tasks'", fork):
        transitions.wake_for_news(tx, task, task.event)
    # That money was spent once, by the original.
    tx.write("UPDATE calls SET cost = 0 WHERE room = ?", fork)


def _spent_by(tx: Tx, through: int, moment: float) -> tuple[float, int, int]:
    """The dollars, tokens and runs that had counted against the budget, in every room that shares it."""
    payer = rows.paying_room(tx).id
    family = json.dumps(rows.family(tx, payer))
    # Later charges are taken off the total, since earlier calls may have been pruned.
    later_usd, later_tokens = tx.one(
        "SELECT total(coalesce(live_cost, reserved_usd)),"
        " total(coalesce(input_tokens + output_tokens, reserved_tokens))"
        f" FROM calls WHERE room {AMONG} AND NOT replayed AND state NOT IN ('failed', 'rate_limited')"
        " AND (id > ? OR finished IS NULL OR finished > ?)",
        *(family, through, moment),
    )
    later_runs = tx.value(f"SELECT count(*) FROM runs WHERE room {AMONG} AND id > ?", family, through)
    usd, tokens, count = tx.one(
        "SELECT usd, tokens, other_runs + (SELECT count(*) FROM runs WHERE room = ?1) FROM spending WHERE room = ?1",
        payer,
    )
    return max(usd - later_usd, 0), max(tokens - int(later_tokens), 0), count - later_runs


def _pairs(tx: Tx, source: int, fork: int) -> list[tuple[MemberRow, MemberRow]]:
    """Agents of the same name, each with its own model rather than its room's."""

    def by_name(room: int) -> dict[str, MemberRow]:
        ids = tx.values("SELECT id FROM members WHERE room = ? AND agent AND sponsor IS NULL ORDER BY id", room)
        found = (rows.member(tx, id) for id in ids)
        return {each.name: each._replace(spec=agents.stored_spec(tx, each.agent)) for each in found}

    originals = by_name(source)
    return [(originals[name], copy) for name, copy in by_name(fork).items() if name in originals]
