"""The slash commands. Each calls one method of a room or hub, and words the answer."""

import re
from typing import Self

from teamnb.api.hub import Hub
from teamnb.api.room import Room
from teamnb.domain import names
from teamnb.domain.errors import InvalidError


class Reply(str):
    """A command's answer. After one that creates or joins a room, `room` is that room."""

    room: Room | None = None

    def about(self, room: Room) -> Self:
        self.room = room
        return self

    def __repr__(self) -> str:
        return str(self)


def team_create(hub: Hub, name: str, *, goal: str | None = None) -> str:
    """Create a room that you own, or open it."""
    room = hub.room(name)
    if goal:
        room.set_goal(goal)
    return Reply(f"You are in {room.name!r}, which is {room.state}.").about(room)


def team_join(hub: Hub, token: str, name: str) -> str:
    """Ask to join a room with a token."""
    room = hub.join(token, name=name)
    me = room.me
    state = "The owner has yet to admit you." if me.state == "pending" else f"You are {me.state}."
    return Reply(f"You are {me.name!r} in {me.room!r}, as {me.role}. {state}").about(room)


def team_import(hub: Hub, letter: str, name: str) -> str:
    """Ask to join a room with a letter."""
    return team_join(hub, letter, name)


def team_status(room: Room) -> str:
    """Show the room's state, goal, members, tasks and open requests."""
    return repr(room.status())


def team_sync(room: Room) -> str:
    """Show the status, and what has happened since you last synced."""
    return repr(room.sync())


def team_goal_set(room: Room, goal: str) -> str:
    """Propose the room's goal."""
    room.set_goal(goal)
    return _goal(room)


def team_goal_share(room: Room) -> str:
    """Share the goal, which makes the room active."""
    room.share_goal()
    return _goal(room)


def team_goal_close(room: Room, summary: str = "") -> str:
    """Accept an achieved goal, which closes the room."""
    room.close_goal(summary)
    return _goal(room)


def _goal(room: Room) -> str:
    return f"The goal is {room.goal_state}, and the room is {room.state}."


def team_publish(room: Room, kind: str, text: str = "", *, to: str | None = None) -> str:
    """Publish start, progress, blocked, resumed, achieved, refine, decision or update. With --to it is a task."""
    task = room.publish(kind.lower(), text, to=to)  # type: ignore[arg-type]
    parts = [
        f"Published {kind.lower()}.",
        room.goal and _goal(room),
        task and f"Task {task.id} is for {task.assignee}.",
    ]
    return " ".join(filter(None, parts))  # type: ignore[arg-type]


def _request_id(who: str) -> int | None:
    return int(who.removeprefix("#")) if re.fullmatch(r"#?[0-9]{1,18}", who) else None


def team_approve(room: Room, who: str) -> str:
    """Admit a pending member by name, or approve a request by its number."""
    if id := _request_id(who):
        room.request(id).approve()
        return f"Request {id} is approved."
    room.admit(who)
    return f"{who} is admitted."


def team_deny(room: Room, who: str, why: str = "") -> str:
    """Turn a pending member away, or deny a request by its number."""
    if id := _request_id(who):
        room.request(id).deny(why)
        return f"Request {id} is denied."
    room.deny(who, why)
    return f"{who} is denied."


def team_invite(
    room: Room,
    role: str | None = None,
    *,
    name: str | None = None,
    token: bool = False,
    myself: bool = False,
    hours: float = 168,
) -> str:
    """Make a single-use letter, or with --token, a reusable token for kernels that share this home folder."""
    invitation = room.invite(role=role, name=name, reusable=token, myself=myself, hours=hours)
    return f"Invitation {invitation.id}. Whoever has it can ask to join, so do not publish it:\n{invitation.letter}"


def team_invitations(room: Room) -> str:
    """List the tokens and letters."""
    return "\n".join(map(repr, room.invitations())) or "There are none."


def team_revoke(room: Room, invitation: int) -> str:
    """Revoke a token or letter. Whoever joined with a letter is removed."""
    room.revoke(invitation)
    return f"Invitation {invitation} is revoked."


def team_roles(room: Room) -> str:
    """List the roles."""
    return "\n".join(f"{name} ({state}): {description}" for name, description, state in room.roles())


def team_role_set(room: Room, role: str, member: str | None = None) -> str:
    """Take a role, or as the owner, give one to a member."""
    room.set_role(role, member)
    return f"{member or room.me.name} has the role {role}."


def team_role_propose(room: Room, role: str, description: str = "") -> str:
    """Propose a custom role, which becomes yours if the owner approves."""
    return f"Request {room.propose_role(role, description).id} asks the owner for the role {role}."


def team_role_approve(room: Room, role: str) -> str:
    """Approve a proposed role."""
    room.approve_role(role)
    return f"The role {role} is approved."


def team_role_deny(room: Room, role: str, why: str = "") -> str:
    """Deny a proposed role."""
    room.deny_role(role, why)
    return f"The role {role} is denied."


def team_role_update(room: Room, role: str, description: str) -> str:
    """Change a custom role's description."""
    room.update_role(role, description)
    return f"The role {role} is updated."


def team_state(room: Room, state: str) -> str:
    """Say that you are idle or active."""
    room.set_state(state.lower())  # type: ignore[arg-type]
    return f"You are {room.me.state}."


def team_ask(room: Room, member: str, question: str) -> str:
    """Put a question that only that member can answer."""
    request = room.ask(member, question)
    return f"Question {request.id} is put to {request.to}."


def team_respond(room: Room, question: int, answer: str) -> str:
    """Answer a question that was put to you, by its number."""
    room.request(question).answer(answer)
    return f"Question {question} is answered."


def team_leave(room: Room) -> str:
    """Leave the room, with the agents you brought."""
    room.leave()
    return "You have left."


def team_hand_over(room: Room, member: str) -> str:
    """Make another person the owner."""
    room.hand_over(member)
    return f"{member} is the owner."


def team_archive(room: Room) -> str:
    """Put a closed room away."""
    room.archive()
    return "The room is archived."


def team_destroy(room: Room, name: str) -> str:
    """Delete the room and all its records for good. Give its name, to be sure."""
    if names.fold(name) != names.fold(room.name):
        raise InvalidError(f"This room is {room.name!r}, not {name!r}. Nothing was destroyed.")
    room.destroy()
    return "The room is destroyed."


def compact(room: Room, member: str | None = None) -> str:
    """Summarise the older part of one member's context, or of everyone's."""
    outcome = room.compact(member, timeout=0)
    return "Compacting, in the background." if outcome.reason == "timeout" else outcome.message or "Done."


def stop(room: Room) -> str:
    """Cancel the runs in flight."""
    room.stop()
    return "Stopped. /resume, or new work, starts the room again."


def pause(room: Room) -> str:
    """Let calls in flight finish, and start no more."""
    room.pause()
    return "Paused."


def resume(room: Room) -> str:
    """Go on after a pause or a stop."""
    room.resume()
    return "Resumed."


def clear(room: Room) -> str:
    """Erase the room's messages, tasks and contexts."""
    room.clear()
    return "Cleared."


ALL = (
    team_create, team_join, team_import, team_status, team_sync, team_goal_set, team_goal_share, team_goal_close,
    team_publish, team_approve, team_deny, team_invite, team_invitations, team_revoke, team_roles, team_role_set,
    team_role_propose, team_role_approve, team_role_deny, team_role_update, team_state, team_ask, team_respond,
    team_leave, team_hand_over, team_archive, team_destroy, compact, stop, pause, resume, clear,
)  # fmt: skip
