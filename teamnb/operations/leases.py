"""Leases and deadlines: which process holds what, and what happens when time runs out."""

import json
import socket
from typing import NamedTuple

from teamnb.domain.errors import NotAllowedError
from teamnb.domain.records import Ending, MemberRow
from teamnb.operations import chains, presence, reports, requests, rows, runs
from teamnb.operations.declare import Access, operation
from teamnb.operations.transitions import move
from teamnb.store.transaction import Tx

ROSTER_CHANGES = frozenset({"member_added", "member_updated", "member_removed", "member_left", "room_model_set"})

# A timed wait that began after the present shows that the clock was put back. It ends, or it would last that long too.
_WAIT_BEGAN = "coalesce((SELECT time FROM events WHERE id = event), created)"
_LAST_WAIT_BEGAN = f"SELECT {_WAIT_BEGAN} FROM tasks WHERE not_before IS NOT NULL ORDER BY not_before DESC LIMIT 1"
_CLOCK_SLACK = 5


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
    renew(tx, tx.holder.id)


def renew(tx: Tx, holder: str) -> None:
    tx.write("UPDATE holders SET expires = ?1 + ?2, lease = ?2 WHERE id = ?3", tx.now, tx.settings.lease, holder)


def register(tx: Tx, holder: str) -> None:
    machine, lease = "" if tx.holder.remote else socket.gethostname(), tx.settings.lease
    tx.write("INSERT OR REPLACE INTO holders VALUES (?, ?, ?, ?)", holder, machine, tx.now + lease, lease)


@operation(Access.HOLDER)
def holder_hold(tx: Tx, members: list[int]) -> int:
    """Say which members this process can and will run. Returns the number of holds of all processes."""
    register(tx, tx.holder.id)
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


@operation(Access.HOLDER, writes=False)
def holds_with_work(tx: Tx) -> list[int]:
    """The members that this process holds and that have something in their inboxes."""
    return tx.values(
        "SELECT m.id FROM holds CROSS JOIN members m ON m.id = member WHERE holder = ?"
        " AND EXISTS (SELECT 1 FROM tasks WHERE room = m.room AND state = 'queued' AND member = m.id)",
        tx.holder.id,
    )


@operation(Access.HOLDER)
def holder_leave(tx: Tx) -> None:
    """A clean shutdown: its runs go back to their inboxes and cost no attempt."""
    release(tx, tx.holder.id, Ending("shutdown"))


def release(tx: Tx, holder: str, ending: Ending) -> None:
    for run in runs.live_runs(tx, "holder = ?", holder):
        runs.finish(tx, run, ending)
    tx.woken.update(dict.fromkeys(tx.values("SELECT member FROM holds WHERE holder = ?", holder)))
    tx.write("DELETE FROM holds WHERE holder = ?", holder)
    tx.write("DELETE FROM holders WHERE id = ?", holder)


def lost_holders(tx: Tx) -> dict[str, str]:
    others = tx.all("SELECT id, expires, lease FROM holders WHERE id != ?", tx.holder.id)
    silent = tx.holder.vigil.silent({id: (expires, lease) for id, expires, lease in others}, tx.now)
    lost = dict.fromkeys(silent, "The process that held this run stopped renewing its lease.")
    dead = presence.dead_holders(tx) if others else ()
    return lost | dict.fromkeys(dead, "The process that held this run died.")


@operation(Access.HOLDER, writes=False)
def hub_outlook(tx: Tx, seen: int) -> Outlook:
    last_event, registered, holds, *deadlines = tx.one(
        "SELECT (SELECT max(id) FROM events), (SELECT 1 FROM holders WHERE id = ?), (SELECT count(*) FROM holds),"
        " (SELECT min(not_before) FROM tasks WHERE not_before IS NOT NULL),"
        " (SELECT min(expires) FROM requests WHERE state = 'open' AND expires IS NOT NULL)",
        tx.holder.id,
    )
    if (tx.value(_LAST_WAIT_BEGAN) or 0) > tx.now + _CLOCK_SLACK:
        deadlines.append(tx.now)
    deadline = min((each for each in deadlines if each is not None), default=None)
    since = "SELECT 1 FROM events WHERE id > ? AND kind IN (SELECT value FROM json_each(?))"
    changed = seen > 0 and last_event > seen and tx.one(since, seen, json.dumps(list(ROSTER_CHANGES)))
    if tx.holder.remote:
        # The process that serves the hub does the sweeping.
        last_event = tx.value("SELECT max(id) FROM events WHERE room = ?", tx.actor.room)
        return Outlook(last_event, bool(changed), False, bool(registered), holds, None)
    return Outlook(last_event or 0, bool(changed), bool(lost_holders(tx)), bool(registered), holds, deadline)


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
    for holder, why in lost_holders(tx).items():
        release(tx, holder, Ending("lease_lost", why))
    due = f"not_before IS NOT NULL AND (not_before <= ? OR {_WAIT_BEGAN} > ?)"
    for task in rows.tasks(tx, due, tx.now, tx.now + _CLOCK_SLACK):
        if task.state == "waiting":
            move(tx, task, "queued", task.event)
        else:
            tx.update("tasks", task.id, not_before=None)
            tx.woken[task.member] = None
            # The process that runs its member may be another, which learns of changes from the ledger.
            tx.emit("retry_due", task.room, task.id, task.event)
    requests.expire(tx)
