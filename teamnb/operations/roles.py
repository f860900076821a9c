"""Roles: the built-in ones, those that members propose, and who has which."""

from typing import NamedTuple

from teamnb.domain import names
from teamnb.domain.errors import ConflictError, InvalidError, NotAllowedError, NotFoundError
from teamnb.domain.states import ROLES
from teamnb.operations import decisions, requests, rows
from teamnb.operations.declare import Access, operation, require
from teamnb.store.transaction import Tx, to_json

_MOST = 100
_MEANINGS = (
    "Sets, shares and closes the goal; admits, invites, sets roles, archives and destroys.",
    "Also approves calls, pauses and stops, and manages members and their tasks.",
    "Talks, publishes, assigns work and brings agents.",
    "As a contributor, to check the others' work.",
    "Only reads.",
)


class Role(NamedTuple):
    name: str
    description: str
    state: str


def _normal(role: str) -> str:
    return names.clean(role, "role").strip("\"'").lower()


@operation(Access.READ, writes=False)
def role_list(tx: Tx) -> list[Role]:
    """List the roles."""
    custom = tx.all("SELECT name, description, state FROM roles WHERE room = ? ORDER BY id", tx.actor.room)
    return [Role(name, meaning, "built in") for name, meaning in zip(ROLES, _MEANINGS, strict=True)] + list(
        map(Role._make, custom)
    )


def usable(tx: Tx, role: str) -> str:
    """A role that can be given: built in or approved, and not the owner's."""
    role = _normal(role)
    if role == "owner":
        raise NotAllowedError("A room has one owner. Only they can change that, with room.hand_over(member).")
    known = [each.name for each in role_list(tx) if each.state in ("built in", "approved") and each.name != "owner"]
    if role not in known:
        raise NotFoundError(
            f"No approved role {role!r}; /team-role-propose asks for one. {names.suggestion(role, known, 'Roles')}"
        )
    return role


@operation(Access.SPEAK)
def role_set(tx: Tx, role: str, member: str | None = None) -> None:
    """Take a role. Only the owner sets another member's, or makes a supervisor."""
    chosen, role = rows.member_named(tx, member) if member else rows.caller(tx), usable(tx, role)
    if chosen.id != tx.actor.member or role == "supervisor":
        require(tx, Access.OWNER, "set another member's role, or make a supervisor")
    if chosen.role == "owner":
        raise ConflictError("The owner takes another role only by handing the room over: room.hand_over(member).")
    decisions.set_role(tx, chosen, role)


@operation(Access.SPEAK)
def role_propose(tx: Tx, name: str, description: str = "") -> int:
    """Propose a new role. If the owner approves it, it becomes yours."""
    name, known = _normal(name), {each.name: each.state for each in role_list(tx)}
    rows.check_length(tx, description, "The description")
    if known.get(name, "denied") != "denied":
        raise ConflictError(f"The role {name!r} is already {known[name]}.")
    if len(known) >= _MOST:
        raise InvalidError(f"A room can have {_MOST} roles. Use one of those it has.")
    id = tx.emit("role_proposed", tx.actor.room, data={"role": name})
    tx.write("INSERT OR REPLACE INTO roles VALUES (?, ?, ?, ?, 'proposed')", id, tx.actor.room, name, description)
    text = f"{rows.caller(tx).name} proposes the role {name!r}. {description[:1000]}".strip()
    arguments = to_json({"name": name, "description": description})
    return requests.open_request(tx, "proposal", text, tool=decisions.ROLE_PROPOSAL, arguments=arguments)


def _proposal(tx: Tx, name: str) -> int:
    query = (
        "SELECT json_extract(arguments, '$.name'), id FROM requests WHERE room = ? AND state = 'open' AND tool = ?"
        " AND task IS NULL"
    )
    asked = dict(tx.all(query, tx.actor.room, decisions.ROLE_PROPOSAL))
    if _normal(name) not in asked:
        raise NotFoundError(f"No proposed role {name!r}. {names.suggestion(name, asked, 'Proposed')}")
    return int(asked[_normal(name)])


@operation(Access.OWNER)
def role_approve(tx: Tx, name: str) -> None:
    """Approve a proposed role."""
    requests.request_approve(tx, _proposal(tx, name))


@operation(Access.OWNER)
def role_deny(tx: Tx, name: str, why: str = "") -> None:
    """Deny a proposed role."""
    requests.request_deny(tx, _proposal(tx, name), why)


@operation(Access.OWNER)
def role_update(tx: Tx, name: str, description: str) -> None:
    """Change what a custom role is described as."""
    rows.check_length(tx, description, "The description")
    change = "UPDATE roles SET description = ? WHERE room = ? AND name = ?"
    if not tx.write(change, description, tx.actor.room, _normal(name)).rowcount:
        custom = (each.name for each in role_list(tx) if each.state != "built in")
        raise NotFoundError(f"No custom role {name!r}. {names.suggestion(name, custom, 'Custom roles')}")
    tx.emit("role_updated", tx.actor.room, data={"role": _normal(name), "text": description})
