"""A recorded room, as the steps that each member's model took for each task."""

import json
from collections import defaultdict
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

from teamnb.agents.replay.comparing import NEWS
from teamnb.agents.replay.holding import Pauses
from teamnb.domain.records import Ending
from teamnb.domain.states import STUCK
from teamnb.operations import replaying, rows
from teamnb.operations.calls import Answer, Usage
from teamnb.operations.replaying import Child, Progress, Work
from teamnb.store.transaction import Tx

# Runs that a provider ended. One that was paused or lost went on later as if nothing had happened.
_REFUSALS = ("provider_error", "timeout", "rate_limit", "request_rejected", "context_overflow", "refused", "max_tokens")
_ENDS = {f"task_{state}": state for state in ("completed", *STUCK)}
_MOVES = (*_ENDS, "task_retried", "task_reassigned")
_KEPT_DATA = ("tokens", "response", "cut", "blind")


class Step(NamedTuple):
    """One recorded call. It led to the `entry`, which is an answer or a summary, or else to the run's `ending`."""

    call: int
    member: int
    model: str
    purpose: str
    setup: str
    last_entry: int
    usage: Usage
    seconds: float
    entry: int | None
    ending: Ending | None = None


class Recording:
    """Reads a store of its own, which holds nothing but the recorded room and those that its agents made."""

    def __init__(self, tx: Tx, digest: str, file: str) -> None:
        self._tx, self.digest, self.file = tx, digest, file
        self.room = rows.room(tx)
        tx.write("CREATE INDEX events_by_task ON events (task) WHERE task IS NOT NULL")
        self.work: dict[str, list[Work]] = defaultdict(list)
        for each in replaying.work_in(tx, self.room.id, 0):
            self.work[each.key].append(each)
        self.pauses = Pauses(tx)
        self.steps = lru_cache(4096)(self._steps)
        self.setup = lru_cache(256)(self._setup)
        # For each model, what its connection knew of it. For each member, its first model.
        self.traits: dict[str, dict[str, Any]] = {}
        self.models: dict[str, str] = {}
        for member, model, setup, _ in tx.all(
            "SELECT name, model, setup, min(c.id) FROM calls c JOIN members m ON m.id = member GROUP BY 1, 2 ORDER BY 4"
        ):
            self.traits.setdefault(model, self.setup(setup).get("traits", {}))
            self.models.setdefault(member, model)

    def _setup(self, digest: str) -> dict[str, Any]:
        stored = self._tx.value("SELECT data FROM setups WHERE digest = ?", digest)
        return dict(json.loads(stored)) if stored else {"instructions": "", "tools": [], "settings": {}}

    def _room_of(self, task: int) -> int:
        return int(self._tx.value("SELECT room FROM tasks WHERE id = ?", task) or 0)

    def _steps(self, task: int, name: str) -> list[Step]:
        room, steps = self._room_of(task), []
        query = (
            "SELECT r.id, member, stop_reason FROM runs r JOIN members m ON m.id = member"
            " WHERE r.room = ? AND task = ? AND name = ? ORDER BY r.id"
        )
        for run, member, reason in self._tx.all(query, room, task, name):
            steps += self._steps_of_run(room, task, run, member, reason)
        return steps

    def _steps_of_run(self, room: int, task: int, run: int, member: int, reason: str) -> list[Step]:
        tx, steps, step = self._tx, [], None
        query = "SELECT id, event FROM entries WHERE task = ? AND member = ? AND run = ? AND role = 'summary'"
        summaries = tx.all(query, task, member, run)
        lookup = (
            "SELECT id, model, purpose, setup, last_entry, coalesce(finished - started, 0), entry, input_tokens,"
            " cached_tokens, output_tokens, live_cost FROM calls WHERE room = ? AND run = ? ORDER BY id"
        )
        for id, model, purpose, setup, last, seconds, entry, *usage in reversed(tx.all(lookup, room, run)):
            is_last, step = step is None, Step(id, member, model, purpose, setup, last, Usage(*usage), seconds, entry)
            if purpose == "summary":
                # A summary that took several calls is played as the last of them.
                step = step._replace(entry=summaries.pop()[0] if summaries and summaries[-1][1] > id else None)
            if is_last and reason in _REFUSALS and not step.entry:
                query = "SELECT message FROM failures WHERE room = ? AND task = ? AND run = ? ORDER BY id DESC"
                step = step._replace(ending=Ending(reason, tx.value(query, room, task, run) or ""))
            if step.ending or tx.one("SELECT 1 FROM entries WHERE id = ?", step.entry):
                steps.append(step)
        return steps[::-1]

    def tasks_of(self, name: str) -> list[int]:
        query = "SELECT DISTINCT task FROM runs r JOIN members m ON m.id = member WHERE name = ? ORDER BY task"
        return self._tx.values(query, name)

    def notices(self) -> list[str]:
        return self._tx.values("SELECT coalesce(text, '') FROM tasks WHERE kind = 'notice' AND attempts ORDER BY id")

    def was_cut_off(self, task: int) -> bool:
        return bool(self._tx.one("SELECT 1 FROM events WHERE task = ? AND kind GLOB '*_cancelled'", task))

    def end_of(self, task: int) -> int | None:
        """The event that ended a task, unless the recording left it open."""
        end: int | None = self._tx.value("SELECT event FROM tasks WHERE id = ? AND finished NOT NULL", task)
        return end

    def version_of(self, task: int) -> tuple[str | None, str | None]:
        """The same for tasks with the same `output=`, whose member had not been edited in between."""
        return tuple(self._tx.one("SELECT definition, output FROM tasks WHERE id = ?", task))

    def progress(self, task: int, step: Step) -> Progress:
        return replaying.progress_of(self._tx, self._room_of(task), task, step.member, step.last_entry)

    def answer(self, step: Step) -> Answer:
        text, stored = self._tx.one("SELECT text, data FROM entries WHERE id = ?", step.entry)
        data = {name: value for name, value in json.loads(stored or "{}").items() if name in _KEPT_DATA}
        parts = data.get("response", {}).get("parts", ())
        asked = [each for each in parts if each.get("part_kind") == "tool-call"]
        return Answer(
            text, data, [(each.get("tool_call_id", ""), each["tool_name"], str(each.get("args"))) for each in asked]
        )

    def children(self, task: int, step: Step) -> list[Child]:
        """The tasks that a task had assigned, as they stood when this step's answer came."""
        tx = self._tx
        now = tx.value("SELECT event FROM entries WHERE id = ?", step.entry or step.last_entry) or 0
        query = (
            "SELECT max(event) FROM entries WHERE task = ? AND member = ? AND id <= ?"
            " AND role = 'user' AND instr(text, ?)"
        )
        told = tx.value(query, task, step.member, step.last_entry, NEWS)
        found = []
        for id, key, result in tx.all(
            "SELECT id, key, result FROM tasks WHERE parent = ? AND kind = 'task' AND id <= ? ORDER BY id", task, now
        ):
            moves = f"SELECT id, kind FROM events WHERE task = ? AND id <= ? AND kind IN {_MOVES} ORDER BY id DESC"
            event, kind = tx.one(moves, id, now) or (0, "")
            found.append(Child(str(key or id), _ENDS.get(kind), result, kind in _ENDS and event <= (told or 0)))
        return found

    @cached_property
    def said(self) -> set[str]:
        """Every line of every message."""
        return {line for (text,) in self._tx.cursor("SELECT text FROM messages") for line in text.splitlines()}
