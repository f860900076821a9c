"""Leases and deadlines: which process holds what, and what happens when time runs out."""

import json
import socket
from typing import NamedTuple

from teamnb.domain.errors import NotAllowedError
from teamnb.domain.records import Ending, MemberRow
from teamnb.operations import chains, reports, requests, rows, runs
from teamnb.operations.declare import Access, operation
from teamnb.operations.transitions import move
from teamnb.store.home import has_died
from teamnb.store.transaction import Tx

ROSTER_CHANGES = frozenset({"member_added", "member_updated", "member_removed", "member_left", "room_model_set"})


class Outlook(NamedTuple):
    """What a controller needs to know between transactions."""

    last_event: int
    roster_changed: bool
    lost: bool
    registered: bool
    holds: int
    deadline: float | None


@operation(Access.HOLDER)
def holder_renew(tx: Tx) -> None:
    """The heartbeat. A late one still counts if nobody has reclaimed the runs."""
    tx.write("UPDATE holders SET expires = ? WHERE id = ?", tx.now + tx.settings.lease, tx.holder.id)


@operation(Access.HOLDER)
def holder_hold(tx: Tx, members: list[int]) -> int:
    """Say which members this process can and will run. Returns the number of holds of all processes."""
    tx.write(
        "INSERT OR REPLACE INTO holders VALUES (?, ?, ?)",
        tx.holder.id,
        "" if tx.holder.remote else socket.gethostname(),
        tx.now + tx.settings.lease,
    )
    held = set(tx.values("SELECT member FROM holds WHERE holder = ?", tx.holder.id))
    for member in held.difference(members):
        tx.write("DELETE FROM holds WHERE member = ? AND holder = ?", member, tx.holder.id)
    for member in members:
        if member not in held:
            if not runs.is_kept(tx, member):
                raise NotAllowedError(f"Member {member} is not an agent of yours.")
            tx.write("INSERT INTO holds VALUES (?, ?)", member, tx.holder.id)
            tx.woken[member] = None
    return int(tx.value("SELECT count(*) FROM holds"))


@operation(Access.HOLDER)
def holder_leave(tx: Tx) -> None:
    """A clean shutdown: its runs go back to their inboxes and cost no attempt."""
    _release(tx, tx.holder.id, Ending("shutdown"))


def _release(tx: Tx, holder: str, ending: Ending) -> None:
    for run in runs.live_runs(tx, "holder = ?", holder):
        runs.finish(tx, run, ending)
    tx.woken.update(dict.fromkeys(tx.values("SELECT member FROM holds WHERE holder = ?", holder)))
    tx.write("DELETE FROM holds WHERE holder = ?", holder)
    tx.write("DELETE FROM holders WHERE id = ?", holder)


def _lost_holders(tx: Tx) -> dict[str, str]:
    lost = {}
    for id, machine, expires in tx.all("SELECT id, machine, expires FROM holders WHERE id != ?", tx.holder.id):
        if machine == socket.gethostname() and has_died(tx.home, id):
            lost[id] = "The process that held this run died."
        elif expires < tx.now:
            lost[id] = "The process that held this run stopped renewing its lease."
    return lost


@operation(Access.HOLDER, writes=False)
def hub_outlook(tx: Tx, seen: int) -> Outlook:
    last_event, registered, holds, *deadlines = tx.one(
        "SELECT (SELECT max(id) FROM events), (SELECT 1 FROM holders WHERE id = ?), (SELECT count(*) FROM holds),"
        " (SELECT min(not_before) FROM tasks WHERE not_before IS NOT NULL),"
        " (SELECT min(expires) FROM requests WHERE state = 'open' AND expires IS NOT NULL)",
        tx.holder.id,
    )
    deadline = min((each for each in deadlines if each is not None), default=None)
    since = "SELECT 1 FROM events WHERE id > ? AND kind IN (SELECT value FROM json_each(?))"
    changed = seen > 0 and last_event > seen and tx.one(since, seen, json.dumps(list(ROSTER_CHANGES)))
    if tx.holder.remote:
        # The process that serves the hub does the sweeping.
        last_event = tx.value("SELECT max(id) FROM events WHERE room = ?", tx.actor.room)
        return Outlook(last_event, bool(changed), False, bool(registered), holds, None)
    return Outlook(last_event or 0, bool(changed), bool(_lost_holders(tx)), bool(registered), holds, deadline)


@operation(Access.HOLDER, writes=False)
def rooms_to_run(tx: Tx, room: int) -> list[int]:
    """A room, and the others that must be running for its work to finish."""
    return [tx.actor.room] if tx.actor.member else [room, *chains.rooms_reached(tx, room)]


@operation(Access.HOLDER, writes=False)
def agents_in(tx: Tx, rooms: list[int]) -> list[MemberRow]:
    """The agents of these rooms that the caller may run."""
    existing = tx.values("SELECT id FROM rooms WHERE id IN (SELECT value FROM json_each(?))", json.dumps(rooms))
    return [member for room in existing for member in rows.members(tx, room) if runs.is_kept(tx, member.id)]


@operation(Access.HOLDER, writes=False)
def runs_ended(tx: Tx, ids: list[int]) -> list[int]:
    """Those of these runs that were ended by anything but their own report."""
    live = f"SELECT 1 FROM runs WHERE id = value AND (state = 'running' OR stop_reason IN {reports.REPORTED})"
    query = f"SELECT value FROM json_each(?1) WHERE NOT EXISTS ({live} AND ?2 IN (0, room))"
    return tx.values(query, json.dumps(ids), tx.actor.room)


@operation(Access.HUB)
def hub_sweep(tx: Tx) -> None:
    """Reclaim the runs of lost holders, and end the backoffs, timed waits and proposals that are due."""
    for holder, why in _lost_holders(tx).items():
        _release(tx, holder, Ending("lease_lost", why))
    for task in rows.tasks(tx, "not_before <= ?", tx.now):
        if task.state == "waiting":
            move(tx, task, "queued", task.event)
        else:
            tx.update("tasks", task.id, not_before=None)
            tx.woken[task.member] = None
            # The process that runs its member may be another, which learns of changes from the ledger.
            tx.emit("retry_due", task.room, task.id, task.event)
    requests.expire(tx)
