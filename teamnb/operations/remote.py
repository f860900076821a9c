"""Calls that come over the network: who is calling, and doing each write once however often it is sent."""

from collections.abc import Callable
from typing import NamedTuple

from teamnb.domain.errors import LeaseLostError, NotAllowedError
from teamnb.domain.records import Actor
from teamnb.operations import invitations, rows
from teamnb.operations.declare import Access, keeper_of, operation
from teamnb.store.transaction import Tx

_RECEIPT_DAYS = 30
_ACCESS_CHANGES = (
    "member_added", "member_denied", "member_left", "member_removed", "invitation_revoked", "room_destroyed",
)  # fmt: skip


class Changes(NamedTuple):
    """What has happened since an event: each room's newest event, and whether anyone's access may have changed."""

    last_event: int
    rooms: dict[int, int]
    access: bool


def identify(tx: Tx, key: str, run: int | None) -> Actor:
    """The member that a key stands for, or with `run`, the agent of theirs whose run it is."""
    person = invitations.key_holder(tx, key)
    if run is None:
        return person
    found = rows.run(tx, run)
    if found is None:
        raise LeaseLostError(f"Run {run} has ended (erased), so nothing more is taken from it.")
    holder = tx.value("SELECT holder FROM runs WHERE id = ?", run)
    if keeper_of(tx, rows.member(tx, found.member)) != person.member or holder not in (None, tx.holder.id):
        raise NotAllowedError(f"Run {run} is not one of yours.")
    return Actor(found.room, found.member, run)


def once(tx: Tx, call: int, oldest_unanswered: int, work: Callable[[], str]) -> str:
    """The answer to a write: the earlier one if the caller has sent it before."""
    client = tx.holder.id
    answer: str | None = tx.value("SELECT answer FROM receipts WHERE client = ? AND call = ?", client, call)
    if answer is None:
        answer = work()
        tx.write("DELETE FROM receipts WHERE client = ? AND call < ?", client, oldest_unanswered)
        tx.write("INSERT INTO receipts VALUES (?, ?, ?, ?)", client, call, tx.now, answer)
    return answer


@operation(Access.HUB)
def receipts_expire(tx: Tx) -> None:
    tx.write("DELETE FROM receipts WHERE time < ?", tx.now - _RECEIPT_DAYS * 86_400)


@operation(Access.HUB, writes=False)
def changes_since(tx: Tx, seen: int | None) -> Changes:
    if seen is None:
        return Changes(tx.value("SELECT coalesce(max(id), 0) FROM events"), {}, False)
    found = tx.all(
        f"SELECT room, max(id), max(kind IN {_ACCESS_CHANGES}) FROM events NOT INDEXED WHERE id > ? GROUP BY room", seen
    )
    newest = {room: id for room, id, _ in found}
    return Changes(max(newest.values(), default=seen), newest, any(access for _, _, access in found))
