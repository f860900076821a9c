"""What happened in a room, in order, as the formats for readers tell it."""

import json
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

from teamnb.domain import replays
from teamnb.exports.copy import Copy
from teamnb.frames.building import parsed
from teamnb.operations import rows
from teamnb.operations.clauses import IS_STUCK
from teamnb.operations.feed import SCRIPTED

_TASK = "tasks WHERE room = ?1 AND kind = 'task'"
_STEPS = f"""
SELECT id, time, 'message', sender, recipients, text, attachments, run, kind FROM messages WHERE room = ?1
UNION ALL SELECT id, created, 'task', assigner, json_array(member), text, inputs, NULL, id FROM {_TASK}
UNION ALL SELECT event, finished, 'result', member, NULL, text, result,
    (SELECT max(id) FROM runs WHERE room = ?1 AND task = tasks.id), id FROM {_TASK} AND state = 'completed'
UNION ALL SELECT event, finished, 'end', member, NULL, reason, state, NULL, id FROM {_TASK}
    AND {IS_STUCK}
UNION ALL SELECT id, coalesce(started, finished), 'tool', member, NULL, shown, result, run,
    json_array(tool, state, arguments) FROM tool_calls WHERE room = ?1 AND tool != 'task_report'
UNION ALL SELECT id, time, 'failure', member, NULL, message, NULL, NULL, task FROM failures WHERE room = ?1 AND retried
UNION ALL SELECT id, created, 'request', asker, NULL, text, answer, NULL, state FROM requests
    WHERE room = ?1 AND kind != 'question'
ORDER BY 1
"""


class Step(NamedTuple):
    """One thing that was said or done.

    Attributes:
        kind: `message`, `task`, `result`, `tool`, `code` or `trouble`.
        who: The member.
        what: The rest of its heading, such as `assigned task 12 to writer`.
        text: Its prose, a tool's arguments, or the code.
        value: A value in its stored form: inputs, a result, or what a tool returned.
        note: Anything else: attachments, an error, a decision.
        files: The paths of its attachments.
    """

    kind: str
    time: float | None
    member: int | None
    who: str
    what: str
    text: str = ""
    value: str | None = None
    note: str = ""
    files: tuple[str, ...] = ()


class Member(NamedTuple):
    id: int
    name: str
    role: str
    runs_on: str
    is_agent: bool


def clock(moment: float | None, format: str = "%H:%M:%S") -> str:
    return "" if moment is None else time.strftime(format, time.gmtime(max(moment, 0)))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


class Conversation:
    def __init__(self, copy: Copy) -> None:
        self.db, self.room = copy.db, copy.room
        self.name, self.goal, self.state, self.summary, self._leader, self.began = self.one(
            "SELECT name, goal, state, summary, leader, created FROM rooms WHERE id = ?1"
        )
        everyone = "SELECT m.id, iif(room = ?1, '', r.name || '/') || m.name FROM members m JOIN rooms r ON r.id = room"
        self.names: dict[int | None, str] = dict(self.all(everyone))

    def all(self, sql: str) -> Iterator[Any]:
        return self.db.execute(sql, (self.room,))

    def one(self, sql: str) -> Any:
        return next(self.all(sql))

    def members(self) -> Iterator[Member]:
        (override,) = self.one("SELECT json_extract(model, '$.name') FROM rooms WHERE id = ?1")
        for id, name, role, state, stored in self.all(
            "SELECT m.id, m.name, role, state, spec FROM members m LEFT JOIN agents a ON a.id = agent"
            " WHERE m.room = ?1 AND state NOT IN ('pending', 'denied') ORDER BY m.id"
        ):
            model = stored and rows.spec_from_json(stored).model
            runs_on = (override or model.name) if model else "Python function" if stored else "person"
            role = "leader" if id == self._leader else role
            yield Member(id, name, role + ", left" * (state == "left"), runs_on, bool(stored))

    def totals(self) -> list[tuple[str, str]]:
        """Figures with their labels. What is unknown is never shown as 0."""
        tasks, done = self.one(f"SELECT count(*), total(state = 'completed') FROM {_TASK} AND NOT replaced")
        (messages,) = self.one("SELECT count(*) FROM messages WHERE room = ?1")
        calls, replayed, tokens, cost, unpriced = self.one(
            "SELECT count(*), total(replayed), sum(input_tokens + output_tokens),"
            " sum(iif(replayed OR cost < live_cost, NULL, cost)),"
            " total(cost IS NULL AND state IN ('completed', 'lost')) FROM calls WHERE room = ?1"
        )
        found = [(f"{int(done):,} of {tasks:,}", "tasks completed")] * bool(tasks)
        found += [(f"{messages:,}", "message" + "s" * (messages != 1))] * bool(messages)
        found += [(f"{calls:,}", "model call" + "s" * (calls != 1))] * bool(calls)
        found += [(f"{int(replayed):,}", "replayed from a recording")] * bool(replayed)
        if tokens:
            found.append((f"{tokens:,}", "tokens"))
        if cost is not None:
            found.append((f"${cost:,.4f}", "spent, at least" if unpriced else "spent"))
        return found

    def steps(self) -> Iterator[Step]:
        for _, moment, kind, member, to, text, value, run, detail in self.all(_STEPS):
            step = Step(kind, moment, member, self.names.get(member, "teamnb"), "", text or "")
            step = self._described(
                step, ", ".join(self.names.get(id, "?") for id in json.loads(to or "[]")), value, detail
            )
            yield step._replace(what=(step.what + self._voice(run)).strip())

    def _described(self, step: Step, to: str, value: Any, detail: Any) -> Step:
        if step.kind == "message":
            files = tuple(json.loads(value or "[]"))
            named = ", ".join(each.rpartition("/")[2] for each in files)
            verb = {"reply": "replied", "question": "put a question", "discussion": "opened a discussion"}.get(detail)
            what = f"{verb or 'wrote'}{to and (' among ' if detail == 'discussion' else ' to ') + to}"
            return step._replace(what=what, note=named and f"Attached: {named}", files=files)
        if step.kind == "task":
            return step._replace(what=f"assigned task {detail} to {to}", value=value)
        if step.kind == "result":
            return step._replace(what=f"completed task {detail}", text="", value=value)
        if step.kind == "tool":
            return _tool_call(step, value, *json.loads(detail))
        if step.kind == "request":
            return step._replace(kind="message", what=f"asked for a decision ({detail})", note=value or "")
        ended = {"needs_help": "needs help with", "failed": "failed", "cancelled": "was taken off"}
        what = f"{ended[value]} task {detail}" if step.kind == "end" else "was held up, and is to try again"
        return step._replace(kind="trouble", what=what, text="", note=step.text)

    def _voice(self, run: int | None) -> str:
        """Words that no live model wrote say so."""
        query = "SELECT max(replayed), max(model) FROM calls WHERE room = ? AND run = ?"
        replayed, model = self.db.execute(query, (self.room, run)).fetchone() if run else (0, None)
        return replays.SUFFIX if replayed else " (scripted)" * (model == SCRIPTED)


def _tool_call(step: Step, result: str | None, tool: str, state: str, arguments: str) -> Step:
    given, outcome = parsed(arguments), "" if state == "completed" else f" ({state})"
    step = step._replace(value=result, note="" if result else step.text)
    if tool == "run_python" and isinstance(given, dict) and isinstance(given.get("code"), str) and result:
        return step._replace(kind="code", what=f"ran code{outcome}", text=given["code"])
    return step._replace(what=f"called {tool}{outcome}", text=arguments)
