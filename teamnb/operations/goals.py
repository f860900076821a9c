"""A room's goal, and what members publish about it."""

from typing import get_args

from teamnb.domain import names
from teamnb.domain.errors import ConflictError, InvalidError
from teamnb.domain.states import GOAL_MOVES, ROOM_STATE_FOR_GOAL, Publication
from teamnb.operations import assigning, messages, pauses, rows, tasks
from teamnb.operations.declare import Access, operation, require, require_open
from teamnb.store.transaction import Tx

_NEXT_STEP = {
    "proposed": "The owner shares it first, with /team-goal-share.",
    "blocked": "Publish `resumed` first.",
    "achieved": "The owner closes it, or a member publishes `refine`.",
}


@operation(Access.OWNER, when_closed=True)
def goal_set(tx: Tx, goal: str) -> None:
    """Propose what the room is for. The room is forming until the goal is shared."""
    if goal == rows.room(tx).goal:
        return
    require_open(tx)
    rows.check_length(tx, goal, "The goal")
    if not goal.strip():
        raise InvalidError("A goal needs some text.")
    tx.update("rooms", tx.actor.room, goal=goal, goal_state="proposed", state=ROOM_STATE_FOR_GOAL["proposed"])
    tx.emit("goal_set", tx.actor.room, data={"text": goal})


@operation(Access.OWNER)
def goal_share(tx: Tx) -> None:
    """Share the goal with the members, which makes the room active."""
    move(tx, "share")


def declare(tx: Tx, goal: str) -> None:
    """Set and share a goal at once. The same one again keeps the state it has reached."""
    if goal != rows.room(tx).goal:
        require(tx, Access.OWNER, "set the goal")
        goal_set(tx, goal)
        move(tx, "share")


def check_move(tx: Tx, action: str) -> str:
    """The state that an action would put the goal in."""
    room, (allowed_from, state) = rows.room(tx), GOAL_MOVES[action]
    if room.goal_state is None:
        raise ConflictError(f"{room.name!r} has no goal. The owner sets one with /team-goal-set.")
    if room.goal_state not in allowed_from:
        hint = _NEXT_STEP.get(room.goal_state, "")
        needed = " or ".join(sorted(allowed_from))
        raise ConflictError(f"The goal is {room.goal_state}, and `{action}` needs it to be {needed}. {hint}".strip())
    return state


def move(tx: Tx, action: str, cause: int | None = None) -> None:
    room, state = rows.room(tx), check_move(tx, action)
    if state != room.goal_state:
        tx.update("rooms", room.id, goal_state=state, state=ROOM_STATE_FOR_GOAL.get(state, "active"))
        tx.emit(f"goal_{state}", room.id, cause=cause)


@operation(Access.SPEAK)
def goal_publish(tx: Tx, kind: Publication, text: str = "", to: str | None = None) -> int | None:
    """Put news on the timeline. All but decision and update move the goal. With `to`, it is that member's task."""
    names.one_of(kind, get_args(Publication), "kind of publication")
    rows.check_length(tx, text, "The text")
    assignee = rows.member_named(tx, to) if to else None
    if not text.strip() and (assignee or kind not in GOAL_MOVES):
        raise InvalidError("This needs some text, to say what is to be done or what has happened.")
    data = {"kind": kind, "text": text} | ({"to": assignee.id} if assignee else {})
    event = tx.emit("published", tx.actor.room, data=data)
    if kind in GOAL_MOVES:
        move(tx, kind, event)
    if assignee is None or not rows.room(tx).auto_execute:
        return None
    if assignee.agent is None:
        messages.post(tx, text, [assignee.name])
        return None
    require(tx, Access.ASSIGN, "publish with an assignee")
    if not tx.actor.run:
        pauses.lift(tx, tx.actor.room, "work")
    return assigning.create(
        tx, assigning.Draft(text, assignee.name), tasks.assignee(tx, assignee.name), [], rows.own_task(tx)
    )
