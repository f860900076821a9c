"""A room's members: seating, renaming and reading them."""

import json

from teamnb.domain import names, replays
from teamnb.domain.errors import ConflictError, InvalidError, NotAllowedError, NotFoundError
from teamnb.domain.records import AgentSpec, MemberRow, ModelSpec
from teamnb.domain.states import PERMISSIONS
from teamnb.operations import agents, budgets, rows
from teamnb.operations.declare import (
    Access,
    is_at_home,
    may_see_inside,
    operation,
    require,
    require_at_home,
    require_open,
)
from teamnb.store.transaction import Tx


def join(tx: Tx, room: int, name: str, agent: int | None, role: str, sponsor: int | None = None) -> int:
    """Make a member. An agent that had left comes back with the same id and context."""
    rows.check_place(tx, room)
    earlier = tx.one("SELECT id, agent FROM members WHERE room = ? AND folded = ?", room, names.fold(name))
    event = tx.emit("member_added", room, data={"name": name, "role": role})
    if agent and earlier and earlier[1] == agent:
        tx.update("members", earlier[0], name=name, role=role, state="active")
        return int(earlier[0])
    free_name(tx, room, name)
    tx.insert(
        "members",
        id=event,
        room=room,
        agent=agent,
        name=name,
        folded=names.fold(name),
        role=role,
        state="active",
        sponsor=sponsor,
    )
    tx.insert("marks", member=event)
    return event


def free_name(tx: Tx, room: int, name: str) -> None:
    """Let a name that only a former member has be used again."""
    taken = "SELECT 1 FROM members WHERE room = ? AND folded = ? AND state NOT IN ('left', 'denied')"
    if tx.one(taken, room, names.fold(name)):
        raise ConflictError(f"{rows.room(tx, room).name!r} already has a member named {name!r}. Choose another name.")
    tx.write("UPDATE members SET folded = ' ' || id WHERE room = ? AND folded = ?", room, names.fold(name))


def check_grant(tx: Tx, spec: AgentSpec) -> None:
    """An agent cannot give, or take charge of, more than it holds."""
    own = rows.caller(tx).spec
    if own and PERMISSIONS.index(names.one_of(spec.permission, PERMISSIONS, "permission")) > PERMISSIONS.index(
        own.permission
    ):
        raise NotAllowedError(
            f"{rows.caller(tx).name!r} has the permission {own.permission!r}, so it cannot grant {spec.permission!r}."
        )


@operation(Access.ASSIGN, when_closed=True)
def member_define(tx: Tx, name: str, spec: AgentSpec, role: str | None = None, leader: bool = False) -> MemberRow:
    """Add an agent of this room alone, or update the one with this name."""
    name = names.clean(name, "member")
    if leader or is_at_home(tx):
        require(tx, Access.MANAGE, "add a leader" if leader else "add or change the room's own agents")
    if not is_at_home(tx):
        _check_guests(tx, spec)
    check_grant(tx, spec)
    if kept := _as_agents_left_it(tx, name):
        return as_shown(tx, kept)
    present = rows.members_by_name(tx, tx.actor.room).get(names.fold(name))
    if present and tx.value("SELECT room FROM agents WHERE id = ?", present.agent) != tx.actor.room:
        what = "a person. Choose" if present.agent is None else "a lasting agent. Change it with hub.agent(), or choose"
        raise ConflictError(f"{present.name!r} in {rows.room(tx).name!r} is {what} another name.")
    if present and present.spec:
        agents.require_callers(tx, present.agent or 0)
        check_grant(tx, present.spec)
    return seat(tx, name, agents.define(tx, tx.actor.room, name, spec), role, leader)


@operation(Access.ASSIGN, writes=False)
def member_held_as(tx: Tx, name: str) -> str:
    """What to hold a member's key or model object as. One who had the name before keeps what was held for it."""
    folded = names.fold(names.clean(name, "member"))
    query = "SELECT folded, json_extract(spec, '$.model.held_as') FROM agents WHERE room = ?"
    held, plain = dict(tx.all(query, tx.actor.room)), f"{tx.actor.room}/{folded}"
    # No folded name holds a line break.
    choices = (f"{plain}\n{number}" if number else plain for number in range(len(held) + 1))
    if (own := held.get(folded)) and own.partition("\n")[0] == plain:
        return str(own)
    return next(each for each in choices if each not in held.values())


def _check_guests(tx: Tx, spec: AgentSpec) -> None:
    if rows.caller(tx).agent:
        require_at_home(tx, "create agents")
    rows.check_length(tx, rows.spec_to_json(spec._replace(instructions="", description="")), "The agent's definition")
    # Only a process that holds an agent's code runs it, which keeps a guest's agents off the hub's machine and keys.
    if spec.code is None or spec.borrows_from:
        raise NotAllowedError("A guest's agent runs in the guest's own kernel. Add it there, with room.add(...).")


@operation(Access.MANAGE, when_closed=True)
def member_seat(tx: Tx, agent: str, role: str | None = None, leader: bool = False) -> MemberRow:
    """Bring a lasting agent into this room."""
    require_at_home(tx, "bring in the hub's lasting agents")
    found = agents.lasting_agent(tx, agent)
    check_grant(tx, found.spec)
    return _as_agents_left_it(tx, found.name) or seat(tx, found.name, found.id, role, leader)


def _as_agents_left_it(tx: Tx, name: str) -> MemberRow | None:
    """A closed room's member that an agent changed or removed. The cell that first added it must still re-run."""
    if not rows.is_closed(tx):
        return None
    changes = (
        "SELECT data FROM events e JOIN members m ON m.id = actor"
        " WHERE e.room = ? AND kind IN ('member_updated', 'member_removed') AND agent"
    )
    for change in map(json.loads, tx.values(changes, tx.actor.room)):
        if "member" in change and names.fold(change.get("was", change["name"])) == names.fold(name):
            return rows.member(tx, change["member"])
    return None


def seat(tx: Tx, name: str, agent: int, role: str | None, leader: bool) -> MemberRow:
    room = rows.room(tx)
    role = role and _checked_role(tx, role)
    id = next((each.id for each in rows.members(tx) if each.agent == agent), None)
    if id is None:
        require_open(tx)
        id = join(tx, room.id, name, agent, role or "contributor", None if is_at_home(tx) else tx.actor.member)
    elif role and role != rows.member(tx, id).role:
        require_open(tx)
        tx.update("members", id, role=role)
        tx.emit("member_updated", room.id, data={"member": id, "name": name, "role": role})
    if leader and room.leader != id:
        require_open(tx)
        tx.update("rooms", room.id, leader=id)
        tx.emit("leader_set", room.id, data={"name": name})
    member = rows.member(tx, id)
    budgets.require_price(tx, member)
    return member


@operation(Access.MANAGE, when_closed=True)
def leader_find(tx: Tx) -> str | None:
    """The leader's name. A room with none gets one on the model of its first model member, if it has any."""
    if leader := rows.room(tx).leader:
        return rows.member(tx, leader).name
    if present := rows.members_by_name(tx, tx.actor.room).get("leader"):
        return seat(tx, present.name, agent_named(tx, "leader").agent or 0, None, leader=True).name
    models = [each.agent for each in rows.members(tx) if each.spec and each.spec.model and each.sponsor is None]
    if not models or not is_at_home(tx):
        return None
    like = agents.stored_spec(tx, models[0])
    return member_define(
        tx, "leader", AgentSpec(model=like.model, context_window=like.context_window), leader=True
    ).name


def _checked_role(tx: Tx, role: str) -> str:
    role = names.clean(role, "role").lower()
    if role == "owner":
        raise InvalidError("A room has one owner, who is a person. Use leader=True for an agent that runs the team.")
    if role == "supervisor" and rows.caller(tx).role != "owner":
        raise NotAllowedError("Only the owner may make a supervisor.")
    return role


def agent_named(tx: Tx, name: str) -> MemberRow:
    member = rows.member_named(tx, name)
    if member.spec is None:
        raise InvalidError(f"{member.name!r} is a person, not an agent.")
    return member


@operation(Access.MANAGE)
def member_rename(tx: Tx, name: str, new_name: str) -> None:
    """Give a member another name. Its id, work and context stay."""
    member, new_name = rows.member_named(tx, name), names.clean(new_name, "member")
    if member.agent is None and tx.actor.member not in (member.id, rows.room(tx).owner):
        raise NotAllowedError(f"{member.name!r} is a person, whom only the owner may rename.")
    folded = names.fold(new_name)
    if folded != names.fold(member.name):
        free_name(tx, member.room, new_name)
        tx.write("UPDATE agents SET folded = ' ' || id WHERE room = ? AND folded = ?", member.room, folded)
    tx.update("members", member.id, name=new_name, folded=folded)
    tx.write(
        "UPDATE agents SET name = ?, folded = ? WHERE id = ? AND room = ?", new_name, folded, member.agent, member.room
    )
    tx.emit("member_updated", member.room, data={"member": member.id, "name": new_name, "was": member.name})


@operation(Access.READ, writes=False)
def member_rows(tx: Tx) -> list[MemberRow]:
    return [as_shown(tx, each) for each in rows.members(tx)]


def as_shown(tx: Tx, member: MemberRow) -> MemberRow:
    """A member without what is private to it, unless the caller may see that."""
    if member.spec is None or may_see_inside(tx, member):
        return member
    model = member.spec.model and ModelSpec(replays.portable(member.spec.model.name))
    spec = AgentSpec(description=member.spec.description, model=model, permission=member.spec.permission)
    return member._replace(spec=spec, definition="")


@operation(Access.READ, writes=False)
def member_read(tx: Tx, member: int) -> MemberRow:
    found = rows.member(tx, member)
    if found.room != tx.actor.room:
        raise NotFoundError(f"No member {member} in {rows.room(tx).name!r}.")
    return as_shown(tx, found)
