"""Members going: being interrupted, being removed, and leaving."""

from teamnb.domain.errors import ConflictError, InvalidError
from teamnb.domain.records import MemberRow, TaskRow
from teamnb.operations import decisions, members, requests, rows, runs, tasks
from teamnb.operations.declare import Access, operation, require
from teamnb.store.transaction import Tx


@operation(Access.MANAGE)
def member_interrupt(tx: Tx, name: str) -> None:
    """Cancel what a member is doing now."""
    for run in runs.live_runs(tx, "member = ? AND id IS NOT ?", members.agent_named(tx, name).id, tx.actor.run):
        runs.cancel(tx, rows.task(tx, run.task), f"It was interrupted by {rows.caller(tx).name}.")


@operation(Access.SPEAK)
def member_remove(tx: Tx, name: str, reassign_to: str | None = None, interrupt: bool = True) -> None:
    """Remove a member. Its open tasks go to `reassign_to`, or are cancelled."""
    member = rows.member_named(tx, name)
    if member.agent is None:
        require(tx, Access.OWNER, "remove a person")
    elif member.sponsor != tx.actor.member:
        require(tx, Access.MANAGE, "remove an agent that another brought")
    heir = tasks.assignee(tx, reassign_to) if reassign_to else None
    if member.id in (tx.actor.member, heir and heir.id):
        raise InvalidError(f"{member.name!r} cannot be removed by itself, or take over its own tasks.")
    depart(tx, member, "member_removed", heir, interrupt)


@operation(Access.ANYONE, when_closed=True)
def room_leave(tx: Tx) -> None:
    """Leave the room, with the agents you brought."""
    member = rows.caller(tx)
    if member.role == "owner":
        raise ConflictError("The owner leaves only after handing the room over: room.hand_over(member).")
    depart(tx, member, "member_left", interrupt=False)


def depart(tx: Tx, member: MemberRow, event: str, heir: MemberRow | None = None, interrupt: bool = True) -> None:
    if member.state in ("left", "denied"):
        return
    for agent in rows.members(tx):
        # The host's agents stay: they run in the hub, which is still there.
        if agent.sponsor == member.id:
            depart(tx, agent, event, heir if heir and heir.sponsor != member.id else None)
    decisions.move_member(tx, member, "left", event)
    if rows.room(tx).leader == member.id:
        tx.update("rooms", member.room, leader=None)
    states = "'waiting', 'queued', 'needs_help'" + ", 'running'" * interrupt
    for task in rows.tasks(tx, f"room = ? AND state IN ({states}) AND member = ? ORDER BY id", member.room, member.id):
        _release(tx, rows.task(tx, task.id), heir, f"{member.name} was removed from the room.")
    if member.agent is None:
        requests.withdraw_of(tx, member)


def _release(tx: Tx, task: TaskRow, heir: MemberRow | None, why: str) -> None:
    """Pass on, or cancel, one piece of a removed member's work."""
    if task.kind == "discussion" and task.pending:
        # The next speaker still waits for the one before.
        before = tx.value("SELECT prerequisite FROM dependencies WHERE task = ?", task.id)
        tx.write("UPDATE dependencies SET prerequisite = ? WHERE prerequisite = ?", before, task.id)
    passes_on = heir is not None and task.kind == "task"
    # A task that is only handed over is no news to whoever waits for it.
    if not passes_on or task.state == "running" or task.waits_for == "tasks":
        runs.cancel(tx, task, why)
    if heir and passes_on:
        tx.woken[heir.id] = None
        tasks.begin_again(tx, rows.task(tx, task.id), heir)
