"""People coming and going: admission, being idle, leaving, handing over, and a room's end."""

from typing import Literal, NamedTuple

from teamnb.domain import names
from teamnb.domain.errors import ConflictError, InvalidError, NotFoundError
from teamnb.domain.records import Actor
from teamnb.operations import decisions, goals, requests, rooms, rows
from teamnb.operations.declare import Access, is_at_home, operation
from teamnb.store.transaction import Tx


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
    rooms.erase_work(tx, "The room was destroyed.")
    of_members = "IN (SELECT id FROM members WHERE room = ?1)"
    for table, where in (
        ("marks", f"member {of_members}"),
        ("holds", f"member {of_members}"),
        ("relays", f"sender {of_members} OR recipient {of_members}"),
        ("links", "other = ?1"),
    ):
        tx.write(f"DELETE FROM {table} WHERE {where}", room.id)
    own = "room = ?1 AND NOT EXISTS (SELECT 1 FROM members WHERE agent = agents.id AND members.room != ?1)"
    tx.write(f"DELETE FROM agents WHERE {own}", room.id)
    for table in ("spending", "runs", "calls", "roles", "invitations", "events"):
        tx.write(f"DELETE FROM {table} WHERE room = ?", room.id)
    # Other rooms' records may name its members, so each stays as a bare id.
    tx.write(
        "UPDATE members SET room = 0, agent = NULL, name = '(gone)', folded = ' ' || id, state = 'left' WHERE room = ?",
        room.id,
    )
    tx.write("UPDATE rooms SET parent = NULL, paused = 'asked', pause_reason = ? WHERE parent = ?", _ORPHANED, room.id)
    tx.write("DELETE FROM rooms WHERE id = ?", room.id)
    tx.events[:] = [event for event in tx.events if event.room != room.id]
    tx.emit("room_destroyed", 0, data={"room": room.id})


_ORPHANED = "The room whose budget it shared was destroyed. room.resume() goes on without one."


@operation(Access.HUB, writes=False)
def room_names(tx: Tx) -> list[str]:
    return tx.values("SELECT name FROM rooms ORDER BY id")


@operation(Access.HUB, writes=False)
def seat_find(tx: Tx, room: str, name: str | None) -> Actor:
    """Whom this home folder's user acts as in a room: themselves, or a person who joined it under `name`."""
    found = rows.room_named(tx, room)
    if name is None:
        return Actor(found.id, found.host)
    people = dict(tx.all("SELECT name, id FROM members WHERE room = ? AND agent IS NULL ORDER BY id", found.id))
    id = next((id for each, id in reversed(people.items()) if names.fold(each) == names.fold(name)), None)
    if id is None:
        raise NotFoundError(f"Nobody joined {found.name!r} as {name!r}. {names.suggestion(name, people, 'People')}")
    return Actor(found.id, id)


@operation(Access.READ, writes=False)
def is_guest(tx: Tx) -> bool:
    return not is_at_home(tx)
