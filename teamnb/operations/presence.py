"""Whether a member is working, waiting, idle or offline."""

import json
import socket

from teamnb.domain.records import MemberRow
from teamnb.domain.states import PRESENT
from teamnb.store.home import has_died
from teamnb.store.transaction import Tx

# Whether a process holds the member `m`, given `held_parameters` from ?2 on. A process that has died keeps its
# holds until another sweeps them, and those in an exported file have no process.
IS_HELD = """EXISTS (SELECT 1 FROM holds LEFT JOIN holders h ON h.id = holder
    WHERE member = m.id AND (holder = ?3 OR coalesce(expires > ?2, 1))
    AND holder NOT IN (SELECT value FROM json_each(?4)))"""
_HAS = "EXISTS (SELECT 1 FROM tasks WHERE room = m.room AND state = '{}' AND member = m.id)"
_FACTS = (
    f"SELECT {IS_HELD}, {_HAS.format('running')}, {_HAS.format('queued')} OR {_HAS.format('waiting')}"
    " FROM members m WHERE id = ?1"
)


def dead_holders(tx: Tx) -> list[str]:
    """The processes on this machine that have gone without leaving."""
    here = tx.values("SELECT id FROM holders WHERE machine = ? AND id != ?", socket.gethostname(), tx.holder.id)
    return [id for id in here if has_died(tx.home, id)]


def held_parameters(tx: Tx) -> tuple[float, str, str]:
    return tx.now, tx.holder.id, json.dumps(dead_holders(tx))


def of(tx: Tx, member: MemberRow) -> str:
    """An agent is working, waiting, offline or idle. A person is waiting while a question to them is open."""
    if member.state not in PRESENT:
        return member.state
    if member.agent is None:
        asked = "SELECT 1 FROM requests WHERE room = ? AND state = 'open' AND addressee = ?"
        return "waiting" if tx.one(asked, member.room, member.id) else member.state
    return of_agent(tx, member, *tx.one(_FACTS, member.id, *held_parameters(tx)))


def of_agent(tx: Tx, member: MemberRow, held: bool, running: bool, waiting: bool) -> str:
    """For a caller that has read these facts of a whole room at once."""
    if not held and (running or not tx.holder.can_run(member)):
        return "offline"
    return "working" if running else "waiting" if waiting else "idle"
