"""Tokens and letters: making, listing, revoking and using them."""

import secrets
from typing import NamedTuple

from teamnb.domain import letters, names
from teamnb.domain.errors import InvalidError, LimitError, NotAllowedError, NotFoundError
from teamnb.domain.letters import Letter
from teamnb.domain.records import Actor
from teamnb.operations import departures, members, requests, roles, rows
from teamnb.operations.declare import Access, operation, require_open
from teamnb.store.transaction import Tx


class InvitationRow(NamedTuple):
    id: int
    kind: str
    state: str
    role: str
    name: str | None
    expires: float | None


class Issued(NamedTuple):
    id: int
    letter: str


@operation(Access.OWNER)
def invitation_create(
    tx: Tx,
    role: str | None = None,
    name: str | None = None,
    reusable: bool = False,
    myself: bool = False,
    hours: float = 168,
) -> Issued:
    """Make a single-use letter, or a reusable token. A letter for `myself` signs the owner in from elsewhere."""
    if not 0 < hours < 10**6:
        raise InvalidError(f"hours={hours!r}: give how long the letter lasts, as a number above 0.")
    if (reusable and name) or (myself and (reusable or role or name)):
        raise InvalidError("A reusable token is for no one name, and a letter for yourself has your role and name.")
    if myself and tx.actor.run:
        raise NotAllowedError("A letter that signs the owner in is never given to an agent.")
    role = "owner" if myself else roles.usable(tx, role or "contributor")
    secret, kind = secrets.token_urlsafe(24), "token" if reusable else "letter"
    id = tx.emit("invitation_created", tx.actor.room, data={"kind": kind, "role": role})
    tx.insert(
        "invitations",
        id=id, room=tx.actor.room, kind=kind, digest=letters.digest(secret), role=role,
        name=name and names.clean(name, "member"), member=tx.actor.member if myself else None,
        created=tx.now, expires=None if reusable else tx.now + hours * 3600,
    )  # fmt: skip
    server = None if reusable else tx.one("SELECT host, port, authority FROM server")
    return Issued(id, letters.write(Letter(secret, *(server or ()))))


_STATE = (
    "CASE WHEN revoked THEN 'revoked' WHEN used_by NOT NULL THEN 'used'"
    " WHEN expires < ?1 THEN 'expired' ELSE 'open' END"
)
_SELECT = f"SELECT id, kind, {_STATE}, role, name, expires FROM invitations WHERE room = ?2"


@operation(Access.OWNER, writes=False)
def invitation_list(tx: Tx) -> list[InvitationRow]:
    """List the room's tokens and letters."""
    return list(map(InvitationRow._make, tx.all(f"{_SELECT} ORDER BY id", tx.now, tx.actor.room)))


@operation(Access.OWNER, writes=False)
def invitation_read(tx: Tx, invitation: int) -> InvitationRow:
    row = tx.one(f"{_SELECT} AND id = ?3", tx.now, tx.actor.room, invitation)
    if row is None:
        raise NotFoundError(f"No invitation {invitation} in {rows.room(tx).name!r}. room.invitations() lists them.")
    return InvitationRow._make(row)


@operation(Access.OWNER, when_closed=True)
def invitation_revoke(tx: Tx, invitation: int) -> None:
    """Revoke a token or a letter. Whoever joined with a letter is removed, and their connection closes."""
    if invitation_read(tx, invitation).state == "revoked":
        return
    tx.update("invitations", invitation, revoked=1)
    tx.emit("invitation_revoked", tx.actor.room, cause=invitation)
    room, member = rows.room(tx), tx.value("SELECT member FROM invitations WHERE id = ?", invitation)
    if member and member not in (room.owner, room.host):
        departures.depart(tx, rows.member(tx, member), "member_removed")


@operation(Access.HUB)
def invitation_accept(tx: Tx, secret: str, name: str, key: str | None = None) -> Actor:
    """Ask to join. `key` is the digest of a remote joiner's public key. The same joiner again is the same member."""
    query = f"SELECT id, room, kind, {_STATE}, role, name, member, used_by FROM invitations WHERE digest = ?2"
    row = tx.one(query, tx.now, letters.digest(secret))
    if row is None:
        hint = "" if key else " On another machine, you need a letter that was made after hub.serve()."
        raise NotFoundError(
            f"This invitation is not from this hub, or its room was destroyed. Ask for a new one.{hint}"
        )
    id, room, kind, state, role, intended, member, used_by = row
    name = names.clean(name, "member")
    joiner = key or f"here:{names.fold(name)}"
    if state == "used" and used_by == joiner:
        return Actor(room, member)
    if state != "open":
        why = {"used": "has been used already, and works only once", "expired": "has expired", "revoked": "was revoked"}
        raise NotAllowedError(f"This {kind} {why[state]}. Ask the room's owner for a new one.")
    if kind == "token" and key:
        raise NotAllowedError("A token works only in kernels that share the hub's home folder. Ask for a letter.")
    if key and tx.one("SELECT 1 FROM invitations WHERE used_by = ?", key):
        raise NotAllowedError("This key already belongs to a member. Each membership needs its own.")
    if intended and names.fold(intended) != names.fold(name):
        raise NotAllowedError(f"This letter is for {intended!r}. Join with name={intended!r}.")
    member = member or (kind == "token" and _came_by_token(tx, room, name)) or _knock(tx, room, name, role, id)
    if kind == "letter":
        tx.update("invitations", id, member=member, used_by=joiner)
    return Actor(room, member)


def _came_by_token(tx: Tx, room: int, name: str) -> int | None:
    query = (
        "SELECT m.id FROM members m JOIN rooms r ON r.id = room WHERE room = ? AND m.folded = ? AND agent IS NULL"
        " AND m.id != host AND m.state != 'left'"
        " AND m.id NOT IN (SELECT member FROM invitations WHERE room = r.id AND member)"
    )
    found: int | None = tx.value(query, room, names.fold(name))
    return found


def _knock(tx: Tx, room: int, name: str, role: str, invitation: int) -> int:
    require_open(tx, room)
    members.free_name(tx, room, name)
    if tx.value("SELECT count(*) FROM members WHERE room = ? AND state = 'pending'", room) >= tx.settings.max_members:
        raise LimitError(
            "As many are waiting to join this room as max_members allows. Ask its owner to decide on them."
        )
    id = tx.emit("member_pending", room, cause=invitation, data={"name": name, "role": role})
    tx.insert("members", id=id, room=room, name=name, folded=names.fold(name), role=role, state="pending")
    tx.insert("marks", member=id)
    tx.actor = Actor(room, id)
    requests.open_request(tx, "admission", f"{name} asks to join as {role}.")
    return id


@operation(Access.HUB, writes=False)
def key_holder(tx: Tx, key: str) -> Actor:
    """The member that a certificate's key stands for, as long as it still does."""
    row = tx.one("SELECT room, member, revoked FROM invitations WHERE used_by = ?", key)
    if row is None:
        raise NotAllowedError("This certificate belongs to no member here. Its room may have been destroyed.")
    state = rows.member(tx, row[1]).state
    if row[2] or state in ("denied", "left"):
        why = "was revoked" if row[2] else "was denied by the owner" if state == "denied" else "has ended"
        raise NotAllowedError(
            f"Your membership of {rows.room(tx, row[0]).name!r} {why}. Ask its owner for a new letter."
        )
    return Actor(row[0], row[1])


@operation(Access.HUB)
def server_record(tx: Tx, host: str, port: int, authority: str | None) -> None:
    tx.write("INSERT OR REPLACE INTO server VALUES (1, ?, ?, ?)", host, port, authority)


@operation(Access.HUB, writes=False)
def server_port(tx: Tx) -> int | None:
    port: int | None = tx.value("SELECT port FROM server")
    return port
