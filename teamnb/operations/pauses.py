"""Pausing a room and lifting the pause."""

from teamnb.domain.states import PAUSE_LIFTED_BY, Pause, Trigger
from teamnb.operations import rows
from teamnb.operations.declare import Access, operation
from teamnb.store.transaction import Tx


def pause(tx: Tx, room_id: int, kind: Pause, reason: str) -> bool:
    """Pause a room, once: only a person's own pause replaces one that is in force."""
    current = rows.room(tx, room_id).paused
    if current == kind or (current and kind != "asked" and current != "interrupted"):
        return False
    tx.update("rooms", room_id, paused=kind, pause_reason=reason)
    tx.emit("room_paused", room_id, data={"why": kind, "reason": reason})
    return True


def lift(tx: Tx, room_id: int, trigger: Trigger) -> None:
    """Resume a room, if `trigger` is what its pause was waiting for."""
    current = rows.room(tx, room_id).paused
    if current and trigger in PAUSE_LIFTED_BY[current]:
        tx.update("rooms", room_id, paused=None, pause_reason=None)
        tx.emit("room_resumed", room_id)
        rows.wake_all(tx, room_id)


@operation(Access.DECIDE, when_closed=True)
def room_pause(tx: Tx, interrupted: bool = False) -> None:
    """Let calls in flight finish, and start no more."""
    if interrupted:
        pause(tx, tx.actor.room, "interrupted", "The wait was interrupted. room.wait() goes on from here.")
    else:
        pause(tx, tx.actor.room, "asked", "It was paused on request. room.resume() goes on from here.")


@operation(Access.DECIDE, when_closed=True)
def room_resume(tx: Tx, by_waiting: bool = False) -> None:
    """Go on after a pause or a stop."""
    lift(tx, tx.actor.room, "wait" if by_waiting else "resume")
