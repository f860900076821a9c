"""What a click does. Each names its target, since it may arrive long after it was made. The room decides the rest."""

from collections.abc import Callable, Sequence
from typing import Any

from teamnb.api.editing import edit_member
from teamnb.api.inside import seat_of
from teamnb.domain import names
from teamnb.domain.errors import ConflictError
from teamnb.operations import messages
lazy from teamnb.api.hub import Hub
lazy from teamnb.api.room import Room


def _say(room: Room, text: str, files: Sequence[tuple[str, bytes]] = ()) -> list[str]:
    """Returns why nobody will answer, if so."""
    deliveries = room.say(text, attach=files).deliveries
    return [] if any(each.id for each in deliveries) else [each.reason for each in deliveries if each.reason]


def _refuse_taken(name: str, taken: list[str], what: str) -> None:
    """`add`, `agent` and `room` update what has the name already, which a form for a new one must not do."""
    if names.fold(name) in map(names.fold, taken):
        raise ConflictError(f"There is already {what} named {name!r}. Choose another name.")


def _add_member(room: Room, name: str, instructions: str, **choices: Any) -> None:
    _refuse_taken(name, [member.name for member in room.members()], "a member")
    given = {each: choices[each] for each in ("model", "base_url", "role", "permission", "leader") if choices.get(each)}
    room.add(name, instructions, **given)


ROOM_ACTIONS: dict[str, Callable[..., Any]] = {
    "say": _say,
    "command": lambda room, text: str(room.command(text)),
    "read": lambda room, through: seat_of(room).channel.call(messages.unread_clear, through),
    "pause": lambda room: room.pause(),
    "resume": lambda room: room.resume(),
    "stop": lambda room: room.stop(),
    "approve": lambda room, request: room.request(request).approve(),
    "deny": lambda room, request, why: room.request(request).deny(why),
    "answer": lambda room, request, text: room.request(request).answer(text),
    "retry": lambda room, task, advice: room.task(task).retry(advice or None).id,
    "reassign": lambda room, task, to: room.task(task).reassign(to).id,
    "cancel": lambda room, task: room.task(task).cancel(),
    "add_member": _add_member,
    "edit_member": lambda room, member, changes: edit_member(seat_of(room), member, **changes),
    "remove_member": lambda room, member: room.remove(member),
}


def _add_agent(hub: Hub, name: str, instructions: str, **choices: Any) -> None:
    _refuse_taken(name, [agent.name for agent in hub.agents()], "an agent")
    given = {each: choices[each] for each in ("model", "base_url", "permission") if choices.get(each)}
    hub.agent(name, instructions, **given)


def _add_room(hub: Hub, name: str, goal: str, agents: list[str]) -> int:
    _refuse_taken(name, [room.name for room in hub.rooms()], "a room")
    chosen = [hub.agent(each) for each in agents]
    room = hub.room(name, goal=goal or None)
    for agent in chosen:
        room.add(agent)
    return seat_of(room).id


HUB_ACTIONS: dict[str, Callable[..., Any]] = {
    "add_agent": _add_agent,
    "add_room": _add_room,
    "start_chat": lambda hub, agent: seat_of(hub.agent(agent).chat()).id,
}
