"""Declaring an operation, and the one place that decides who may call it."""

from collections.abc import Callable
from enum import Enum
from typing import Any, NamedTuple

from teamnb.domain.errors import ConflictError, LeaseLostError, NotAllowedError
from teamnb.domain.records import MemberRow, RunRow
from teamnb.domain.states import PRESENT
from teamnb.operations import rows
from teamnb.store.transaction import Tx


class Access(Enum):
    """What a caller must be. Each value finishes the sentence "Only ... may do this"."""

    HUB = "the hub itself"
    HOLDER = "the hub, or a person for the agents they brought"
    ANYONE = "someone who has asked to join"
    RUN = "a run that holds its lease"
    READ = "a member"
    SPEAK = "a member who is not an observer"
    ASSIGN = "a member acting on a person's request"
    MANAGE = "the owner, a supervisor, or the leader acting on a person's request"
    DECIDE = "a person who owns or supervises the room"
    OWNER = "the owner"


class Operation(NamedTuple):
    function: Callable[..., Any]
    access: Access
    writes: bool
    when_closed: bool
    leased: bool


OPERATIONS: dict[Callable[..., Any], Operation] = {}


def operation[F: Callable[..., Any]](
    access: Access, *, writes: bool = True, when_closed: bool = False, leased: bool = True
) -> Callable[[F], F]:
    """Declare `function(tx, ...)` as something a channel can call.

    Args:
        access: Who may call it.
        writes: False if it only reads.
        when_closed: It may be called in a closed room, and checks for itself before it changes anything.
        leased: False if it deals with a run that has ended for itself.
    """

    def declare(function: F) -> F:
        OPERATIONS[function] = Operation(function, access, writes, when_closed or not writes, leased and writes)
        return function

    return declare


def is_for_the_owner(name: str | None) -> bool:
    return any(each.access is Access.OWNER and each.function.__name__ == name for each in tuple(OPERATIONS.values()))


def authorise(tx: Tx, declared: Operation) -> None:
    access = declared.access
    if tx.actor.member is None:
        if access not in (Access.HUB, Access.HOLDER):
            raise NotAllowedError(f"Only {access.value} may call {declared.function.__name__}.")
        return
    member = rows.caller(tx)
    if declared.leased and tx.actor.run:
        live_run(tx)
    if not allowed(tx, member, access):
        raise _refusal(tx, member, access, f"call {declared.function.__name__}")
    if not declared.when_closed and access not in (Access.RUN, Access.HOLDER):
        require_open(tx)


def require(tx: Tx, access: Access, what: str) -> None:
    """For the part of an operation that takes more than the operation itself does."""
    if not allowed(tx, rows.caller(tx), access):
        raise _refusal(tx, rows.caller(tx), access, what)


def _refusal(tx: Tx, member: MemberRow, access: Access, what: str) -> NotAllowedError:
    standing = member.role if member.state in PRESENT else member.state
    return NotAllowedError(
        f"Only {access.value} may {what} in {rows.room(tx).name!r}, "
        f"and {member.name!r} is {standing}{_without_request(tx, member)}."
    )


def allowed(tx: Tx, member: MemberRow, access: Access) -> bool:
    if access is Access.RUN:
        return tx.actor.run is not None
    if access is Access.ANYONE:
        return member.room == tx.actor.room
    if member.room != tx.actor.room or member.state not in PRESENT or access is Access.HUB:
        return False
    if access is Access.HOLDER:
        return member.agent is None and member.role != "observer"
    if member.role == "owner" or access is Access.READ:
        return True
    if member.role == "observer" or access is Access.OWNER:
        return False
    if access is Access.SPEAK:
        return True
    if access is Access.DECIDE:
        return member.role == "supervisor" and member.agent is None
    in_charge = member.role == "supervisor" or rows.room(tx).leader == member.id
    return (access is Access.ASSIGN or in_charge) and has_authority(tx, member)


def has_authority(tx: Tx, member: MemberRow) -> bool:
    """Authority comes from people: a person has it, and a run has it if a person's request stands behind it."""
    if member.agent is None:
        return True
    task = rows.own_task(tx)
    return bool(task and task.authority)


def _without_request(tx: Tx, member: MemberRow) -> str:
    return "" if has_authority(tx, member) else ", with no person's request behind this run"


def may_see_inside(tx: Tx, member: MemberRow) -> bool:
    """Instructions, contexts, tool calls and tracebacks are for the member itself and the person who brought it."""
    viewer = tx.actor.member
    if viewer is None:
        return member.sponsor is None
    return viewer in (member.id, keeper_of(tx, member))


def keeper_of(tx: Tx, member: MemberRow) -> int:
    """The person on whose machine, and with whose keys, a member works. For a person, that is themselves."""
    if member.agent is None:
        return member.id
    return member.sponsor or rows.room(tx, member.room).host


def is_at_home(tx: Tx) -> bool:
    """Whether the caller is this home folder's user or one of their agents. Others reach nothing beyond their room."""
    return tx.actor.member is None or keeper_of(tx, rows.caller(tx)) == rows.room(tx).host


def require_at_home(tx: Tx, what: str) -> None:
    if not is_at_home(tx):
        raise NotAllowedError(f"{rows.caller(tx).name!r} is a guest in {rows.room(tx).name!r}, and so cannot {what}.")


def live_run(tx: Tx) -> RunRow:
    """The caller's run, if it still holds its lease."""
    run = rows.run(tx)
    if run is None or run.state != "running":
        why = run.stop_reason if run else "erased"
        raise LeaseLostError(f"Run {tx.actor.run} has ended ({why}), so nothing more is taken from it.")
    return run


def require_open(tx: Tx, room_id: int | None = None) -> None:
    if rows.is_closed(tx, room_id):
        raise ConflictError(
            f"{rows.room(tx, room_id).name!r} is closed, so it is read-only. Open a room with another name."
        )
