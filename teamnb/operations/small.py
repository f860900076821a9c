"""What the embedded model's prompts depend on, besides its context."""

from typing import NamedTuple

from teamnb.operations import rows
from teamnb.operations.declare import Access, live_run, operation
from teamnb.store.transaction import Tx


class Footing(NamedTuple):
    """Whom a run can ask and what for, how many tasks the member has assigned, and whether this one lacks facts."""

    colleagues: dict[str, str]
    assigned: int
    fell_short: bool


@operation(Access.RUN, writes=False)
def small_footing(tx: Tx, leads: bool) -> Footing:
    run = live_run(tx)
    colleagues = {
        each.name: each.spec.description or " ".join(each.spec.tools).replace("_", " ")
        for each in (rows.members(tx) if leads else ())
        if each.spec and each.id != run.member and each.state == "active" and each.role != "observer"
    }
    assigned = "SELECT count(*) FROM tasks WHERE room = ? AND assigner = ? AND kind = 'task'"
    # Each member's latest task stands for its earlier ones, and each tool's latest call likewise.
    latest = (
        "SELECT state, max(id) FROM tasks WHERE parent = ?2 AND kind = 'task' GROUP BY member UNION ALL"
        " SELECT state, max(id) FROM tool_calls WHERE room = ?1 AND task = ?2 AND tool != 'task_report' GROUP BY tool"
    )
    fell_short = any(state != "completed" for state, _ in tx.all(latest, run.room, run.task))
    return Footing(colleagues, tx.value(assigned, run.room, run.member) if leads else 0, fell_short)
