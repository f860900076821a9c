"""What the owner's decision on an admission or a proposed role brings about."""

import json

from teamnb.domain.errors import ConflictError
from teamnb.domain.records import MemberRow
from teamnb.domain.states import MEMBER_MOVES
from teamnb.operations import rows
from teamnb.store.transaction import Tx

ROLE_PROPOSAL = "role_propose"


def is_the_owners(tx: Tx, request: int) -> bool:
    """Whether a request is about the team itself, and not about a call or a question."""
    return bool(
        tx.one(
            "SELECT 1 FROM requests WHERE id = ? AND (kind = 'admission' OR tool = ? AND task IS NULL)",
            request,
            ROLE_PROPOSAL,
        )
    )


def apply(tx: Tx, request: int, approved: bool) -> None:
    kind, asker, arguments = tx.one("SELECT kind, asker, arguments FROM requests WHERE id = ?", request)
    if kind == "admission":
        _admit(tx, rows.member(tx, asker), approved)
        return
    role, state = json.loads(arguments)["name"], "approved" if approved else "denied"
    tx.write("UPDATE roles SET state = ? WHERE room = ? AND name = ?", state, tx.actor.room, role)
    tx.emit(f"role_{state}", tx.actor.room, cause=request, data={"role": role})
    # A member proposes the role that it means to fill.
    member = rows.member(tx, asker)
    if approved and member.role in ("contributor", "reviewer"):
        set_role(tx, member, role)


def _admit(tx: Tx, member: MemberRow, approved: bool) -> None:
    if approved:
        rows.check_place(tx, member.room)
    move_member(tx, member, "active" if approved else "denied", "member_added" if approved else "member_denied")


def move_member(tx: Tx, member: MemberRow, state: str, event: str) -> None:
    if state not in MEMBER_MOVES[member.state]:
        raise ConflictError(f"{member.name!r} is {member.state}, so it cannot become {state}.")
    tx.update("members", member.id, state=state)
    tx.emit(event, member.room, data={"member": member.id, "name": member.name, "role": member.role})


def set_role(tx: Tx, member: MemberRow, role: str) -> None:
    if role != member.role:
        tx.update("members", member.id, role=role)
        tx.emit("member_updated", member.room, data={"member": member.id, "name": member.name, "role": role})
