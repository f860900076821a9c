"""What a member's kernel is told of those before it."""

from teamnb.operations.declare import Access, live_run, operation
from teamnb.store.transaction import Tx

# A call that was denied, or whose arguments were refused, has no result.
_RAN = """
    SELECT 1 FROM (SELECT DISTINCT task FROM entries WHERE member = ?2 AND lane = ?3) e
    CROSS JOIN tool_calls c ON c.room = ?1 AND c.task = e.task
    WHERE c.member = ?2 AND tool = 'run_python' AND (result NOT NULL OR state = 'interrupted') LIMIT 1"""


@operation(Access.RUN, writes=False)
def code_has_run(tx: Tx) -> bool:
    """Whether an earlier call in the caller's context may have left variables."""
    run = live_run(tx)
    return bool(tx.one(_RAN, run.room, run.member, run.lane))
