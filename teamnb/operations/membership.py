"""People coming and going: admission, being idle, leaving, handing over, and a room's end."""

from typing import Literal, NamedTuple

from teamnb.domain import names
from teamnb.domain.errors import ConflictError, InvalidError, NotFoundError
from teamnb.domain.records import MemberRow
from teamnb.operations import decisions, goals, members, requests, rooms, rows
from teamnb.operations.declare import Access, operation
from teamnb.store.transaction import Tx

# Every table that has a `room` column, but the ledger.
ROOM_TABLES = (
    *("spending", "members", "tasks", "chains", "links", "runs", "entries", "setups", "calls", "tool_calls"),
    *("failures", "requests", "messages", "roles"),
)


class Membership(NamedTuple):
    room: str
    name: str
    role: str
    state: str


@operation(Access.ANYONE, writes=False)
def membership_read(tx: Tx) -> Membership:
    """The caller's own standing: all that a pending member may know."""
    member = rows.caller(tx)
    return Membership(rows.room(tx).name, member.name, member.role, member.state)


def _admission(tx: Tx, name: str) -> int:
    knocking = dict(
        tx.all(
            "SELECT m.name, r.id FROM requests r JOIN members m ON m.id = asker"
            " WHERE r.room = ? AND r.state = 'open' AND kind = 'admission'",
            tx.actor.room,
        )
    )
    for each, request in knocking.items():
        if names.fold(each) == names.fold(name):
            return int(request)
    raise NotFoundError(f"Nobody named {name!r} is waiting to join. {names.suggestion(name, knocking, 'Pending')}")


@operation(Access.OWNER)
def member_admit(tx: Tx, name: str) -> None:
    """Let a pending member in."""
    requests.request_approve(tx, _admission(tx, name))


@operation(Access.OWNER)
def member_deny(tx: Tx, name: str, why: str = "") -> None:
    """Turn a pending member away."""
    requests.request_deny(tx, _admission(tx, name), why)


@operation(Access.READ)
def member_state(tx: Tx, state: Literal["idle", "active"]) -> None:
    """Say that you are idle, with nothing left to do, or active again. Work still reaches you."""
    member = rows.caller(tx)
    if names.one_of(state, ("idle", "active"), "state") != member.state:
        decisions.move_member(tx, member, state, f"member_{state}")


@operation(Access.ANYONE, when_closed=True)
def room_leave(tx: Tx) -> None:
    """Leave the room, with the agents you brought."""
    member = rows.caller(tx)
    if member.role == "owner":
        raise ConflictError("The owner leaves only after handing the room over: room.hand_over(member).")
    depart(tx, member, "member_left")


def depart(tx: Tx, member: MemberRow, event: str) -> None:
    if member.state in ("left", "denied"):
        return
    if member.agent:
        members.unseat(tx, member, interrupt=False)
        return
    for agent in rows.members(tx):
        if agent.sponsor == member.id:
            members.unseat(tx, agent)
    decisions.move_member(tx, member, "left", event)
    requests.withdraw_of(tx, member)


@operation(Access.OWNER, when_closed=True)
def room_hand_over(tx: Tx, to: str) -> None:
    """Make another person the owner. You become a supervisor."""
    heir, owner = rows.member_named(tx, to), rows.caller(tx)
    if heir.agent or heir.id == owner.id:
        raise InvalidError(f"A room's owner is a person, and the new one is someone else; {heir.name!r} will not do.")
    decisions.set_role(tx, owner, "supervisor")
    decisions.set_role(tx, heir, "owner")
    tx.update("rooms", tx.actor.room, owner=heir.id)
    # A letter that would have signed the former owner in must not outlive what it was made for.
    tx.write("UPDATE invitations SET revoked = 1 WHERE room = ? AND role = 'owner' AND used_by IS NULL", tx.actor.room)
    tx.emit("room_handed_over", tx.actor.room, data={"name": heir.name})


@operation(Access.OWNER, when_closed=True)
def goal_close(tx: Tx, summary: str = "") -> None:
    """Accept that the goal is achieved, which closes the room."""
    room = rows.room(tx)
    if room.goal_state != "closed":
        goals.check_move(tx, "close")
        rooms.room_close(tx, summary)


@operation(Access.OWNER, when_closed=True)
def room_archive(tx: Tx) -> None:
    """Put a closed room away. It stays readable."""
    room = rows.room(tx)
    if not rows.is_closed(tx):
        raise ConflictError(
            f"{room.name!r} is {room.state}. Close it first, with room.close(summary) or /team-goal-close."
        )
    if room.state != "archived":
        tx.update("rooms", room.id, state="archived")
        tx.emit("room_archived", room.id)


@operation(Access.OWNER, when_closed=True)
def room_destroy(tx: Tx) -> None:
    """Delete the room and all its records, and revoke its invitations."""
    room = rows.room(tx)
    rooms.cancel_open_work(tx, "The room was destroyed.")
    # Work in other rooms must not be left pointing at what is about to go.
    rooms.detach_from_other_rooms(tx)
    of_members = "IN (SELECT id FROM members WHERE room = ?1)"
    for table, where in (
        ("dependencies", "prerequisite IN (SELECT id FROM tasks WHERE room = ?1)"),
        ("entries", f"member {of_members}"),
        ("marks", f"member {of_members}"),
        ("holds", f"member {of_members}"),
        ("relays", f"sender {of_members} OR recipient {of_members}"),
        ("links", "other = ?1"),
        ("invitations", "room = ?1"),
        ("events", "room = ?1"),
    ):
        tx.write(f"DELETE FROM {table} WHERE {where}", room.id)
    own = "room = ?1 AND NOT EXISTS (SELECT 1 FROM members WHERE agent = agents.id AND members.room != ?1)"
    tx.write(f"DELETE FROM agents WHERE {own}", room.id)
    for table in ROOM_TABLES:
        tx.write(f"DELETE FROM {table} WHERE room = ?", room.id)
    tx.write("UPDATE rooms SET parent = NULL, paused = 'asked', pause_reason = ? WHERE parent = ?", _ORPHANED, room.id)
    tx.write("DELETE FROM rooms WHERE id = ?", room.id)
    tx.events.clear()
    tx.woken.clear()
    tx.emit("room_destroyed", 0, data={"room": room.id})


_ORPHANED = "The room whose budget it shared was destroyed. room.resume() goes on without one."
