"""A replay spends nothing, so it pauses for its budget where the recording did.

Adding up the recorded costs would not do: which of many parallel calls fit under a cap depends on timing.
"""

import asyncio
import json
import math
from bisect import bisect
from collections.abc import Iterator

from teamnb.agents.scene import Halt
from teamnb.domain.budget import Budget
from teamnb.domain.replays import Caps, is_within
from teamnb.operations import replaying
from teamnb.operations.channel import Channel
from teamnb.operations.replaying import Pause
from teamnb.store.transaction import Tx

_NO_CAPS = (None, None, None)
_POLL = 0.05
# How long a room at a standstill waits for calls that came before the pause. Their tasks may have been edited out.
_GRACE = 3.0


class Pauses:
    """A recording's pauses for its budget, and the runs that have come to one."""

    def __init__(self, tx: Tx) -> None:
        self._budgets: list[tuple[int, Caps]] = [(0, _NO_CAPS)]
        self._pauses: list[Pause] = []
        self._held: set[int] = set()
        answers = tx.values("SELECT id FROM calls WHERE entry ORDER BY id")
        query = "SELECT id, kind, data FROM events WHERE room = ? AND kind IN ('budget_set', 'room_paused') ORDER BY id"
        for id, kind, stored in tx.cursor(query, tx.actor.room):
            data = json.loads(stored or "{}")
            if kind == "budget_set":
                budget = Budget(data.get("usd"), data.get("tokens"), data.get("runs"))
                self._budgets.append((id, (budget.usd, budget.tokens, budget.runs)))
            elif data.get("why") == "budget":
                self._pauses.append(Pause(id, self._budgets[-1][1], str(data.get("reason")), bisect(answers, id)))

    def before_call(self, call: int) -> Iterator[Pause]:
        """Those that a recorded call was made after, and only with a larger budget."""
        budget = self._budgets[bisect(self._budgets, call, key=lambda each: each[0]) - 1][1]
        return (each for each in self._pauses if each.event < call and not is_within(budget, each.budget))

    def before_end(self, end: int | None) -> Iterator[Pause]:
        """Those that may have kept a task from making another call, given the event that ended it, if one did."""
        return (each for each in self._pauses if each.event < (end or math.inf) and each.budget != _NO_CAPS)

    async def hold(self, channel: Channel, pauses: Iterator[Pause]) -> None:
        """Return once the room's budget is larger than it was at each. Otherwise the room pauses, and the run ends."""
        clock, run = asyncio.get_running_loop().time, channel.actor.run or 0
        try:
            for pause in pauses:
                self._held.add(run)
                moved = clock()
                while hold := channel.call(replaying.replay_hold, pause, list(self._held), clock() - moved > _GRACE):
                    if hold.stop:
                        raise Halt(hold.stop)
                    moved = moved if hold.is_still else clock()
                    await asyncio.sleep(_POLL)
        finally:
            self._held.discard(run)
