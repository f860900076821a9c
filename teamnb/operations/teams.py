"""Building and reading teams from plain language. The docstrings are what models are shown."""

from collections.abc import Sequence
from typing import Literal, TypedDict

from teamnb.domain import names
from teamnb.domain.errors import ConflictError, InvalidError, LimitError, NotAllowedError
from teamnb.domain.previews import excerpt
from teamnb.domain.records import Actor, AgentSpec, ModelSpec
from teamnb.domain.states import PERMISSIONS
from teamnb.operations import agents, assigning, briefing, members, presence, rooms, rows
from teamnb.operations.assigning import Draft
from teamnb.operations.clauses import IS_CLOSED, NEWEST
from teamnb.operations.declare import Access, operation, require_at_home
from teamnb.store.transaction import Tx

Permission = Literal["read", "workspace", "full"]
_LISTED = 50


class Recruit(TypedDict):
    name: str
    instructions: str


def _like_caller(tx: Tx, instructions: str, permission: str | None, tools: Sequence[str]) -> AgentSpec:
    """A new agent gets its maker's model and limits, and no tool or permission that its maker lacks."""
    agent = rows.caller(tx).agent
    own = agents.stored_spec(tx, agent) if agent else AgentSpec()
    for tool in tools:
        names.one_of(tool, own.tools, "tool of yours to share named")
    return own._replace(
        instructions=instructions,
        description="",
        model=own.model or ModelSpec(tx.settings.model),
        code=None,
        tools=tuple(tools),
        borrows_from=(own.borrows_from or (agent if own.code else None)) if tools else None,
        permission=permission or min(own.permission, "workspace", key=PERMISSIONS.index),
        workspace=None,
    )


@operation(Access.MANAGE)
def member_add(
    tx: Tx,
    name: str,
    instructions: str,
    role: str | None = None,
    permission: Permission | None = None,
    tools: Sequence[str] = (),
) -> str:
    """Create an agent in this room, on your model. `tools` shares some of the tools you were given."""
    if present := rows.members_by_name(tx, tx.actor.room).get(names.fold(name)):
        return f"{present.name} is already a member, and stays as it is."
    member = members.member_define(tx, name, _like_caller(tx, instructions, permission, tools), role)
    return f"Added {member.name}."


@operation(Access.MANAGE)
def member_attach(tx: Tx, agent: str, role: str | None = None) -> str:
    """Bring one of the hub's lasting agents into this room."""
    return f"{members.member_seat(tx, agent, role).name} is a member."


@operation(Access.MANAGE)
def member_update(
    tx: Tx,
    name: str,
    instructions: str | None = None,
    role: str | None = None,
    permission: Permission | None = None,
    new_name: str | None = None,
) -> None:
    """Change a member's instructions, role, permission or name."""
    member = rows.member_named(tx, name)
    if member.agent is None or member.id == tx.actor.member:
        raise InvalidError(f"{member.name!r} is a person, or is yourself. Name another agent.")
    spec = agents.stored_spec(tx, member.agent)
    members.check_grant(tx, spec)
    changes = {"instructions": instructions, "permission": permission}
    changed = spec._replace(**{field: value for field, value in changes.items() if value is not None})  # type: ignore[arg-type]
    if changed != spec:
        if rows.caller(tx).agent and tx.value("SELECT room FROM agents WHERE id = ?", member.agent) != member.room:
            raise NotAllowedError(f"{member.name!r} also works in other rooms, so only a person may change it.")
        members.check_grant(tx, changed)
        agents.redefine(tx, member.agent, changed)
    members.seat(tx, member.name, member.agent, role, leader=False)
    if new_name:
        members.member_rename(tx, member.name, new_name)


@operation(Access.MANAGE)
def room_create(tx: Tx, name: str, goal: str | None = None) -> str:
    """Create another room, which you lead. Then give `room` to your other tools to act there."""
    return f"You lead {rows.room(tx, _found_room(tx, name, goal).room).name}."


def _found_room(tx: Tx, name: str, goal: str | None) -> Actor:
    require_at_home(tx, "create rooms")
    founder, payer, name = rows.caller(tx), rows.paying_room(tx).id, names.clean(name, "room")
    if id := rows.find_room(tx, name):
        room = rows.room(tx, id)
        if room.parent != payer or not room.leader or rows.member(tx, room.leader).agent != founder.agent:
            raise ConflictError(f"There is already a room named {room.name!r}. Choose another name.")
        return Actor(id, room.leader, tx.actor.run)
    if founder.agent is None:
        raise InvalidError("A person opens a room with hub.room(name).")
    if len(rows.family(tx, payer)) > tx.settings.max_delegated_tasks:
        raise LimitError("Agents have made as many rooms from this one as max_delegated_tasks allows.")
    rows.check_length(tx, goal or "", "The goal")
    id = rooms.create(tx, name, parent=payer)
    leader = members.join(tx, id, founder.name, founder.agent, "contributor")
    tx.update("rooms", id, leader=leader, goal=goal, goal_state=goal and "shared", model=rows.room(tx).model)
    return Actor(id, leader, tx.actor.run)


@operation(Access.SPEAK)
def team_propose(tx: Tx, name: str, goal: str, members: list[Recruit]) -> str:
    """Ask the person for a team to do `goal`."""
    parent = rows.own_task(tx)
    if not (parent and parent.authority):
        raise NotAllowedError("A team can be proposed only in answer to a person.")
    own, tx.actor = tx.actor, _found_room(tx, rooms.free_name(tx, names.clean(name, "room")), goal)
    for recruit in members:
        member_add(tx, recruit["name"], recruit["instructions"])
    made, leader = rows.room(tx), rows.caller(tx)
    assigning.create(tx, Draft(goal, leader.name, key="goal", review=bool(parent.review)), leader, [], parent)
    tx.actor = own
    return f"The person agreed. The team is at work in the room {made.name}, and you will be told its result."


@operation(Access.READ, writes=False)
def room_read(tx: Tx) -> str:
    """Read the room's goal, members and state."""
    return briefing.digest(tx)


@operation(Access.READ, writes=False)
def member_presence(tx: Tx, member: int) -> str:
    return presence.of(tx, members.member_read(tx, member))


@operation(Access.READ, writes=False)
def room_list(tx: Tx) -> str:
    """List other rooms and agents."""
    require_at_home(tx, "list other rooms")
    open_rooms = f"SELECT id FROM rooms WHERE id != ? AND NOT {IS_CLOSED} ORDER BY id DESC LIMIT ?"
    lines = [
        f"Room {rows.room(tx, id).name}: "
        f"{', '.join(each.name for each in rows.members(tx, id)[:_LISTED] if each.agent)}"
        for id in tx.values(open_rooms, tx.actor.room, _LISTED)
    ]
    lines += [
        f"Agent {each.name} {each.spec.description[:200]}".strip() for each in agents.lasting_agents(tx)[:_LISTED]
    ]
    hint = f"Message a member as room/member. Each list stops at {_LISTED}."
    return "\n".join([*lines, hint]) if lines else "There are none."


@operation(Access.READ, writes=False)
def history_read(tx: Tx, before: int | None = None) -> str:
    """Read the room's messages, or those before an id."""
    page = "SELECT id, sender, text FROM messages WHERE room = ? AND id < ? ORDER BY id DESC LIMIT 10"
    found = tx.all(page, tx.actor.room, min(abs(before or NEWEST), NEWEST))
    lines = [
        f"{id} {briefing.speaker(tx, who)}:\n{briefing.quoted(excerpt(text, 2000))}"
        for id, who, text in reversed(found)
    ]
    return "\n".join(lines) or "There are no earlier messages."
