"""What must be true of a store at every moment, whatever has been done to it."""

import sqlite3
from contextlib import closing

# Each query lists the rows that break its rule.
_ALWAYS = {
    "a context has one live run at most": """
        SELECT member, lane FROM runs WHERE state = 'running' GROUP BY 1, 2 HAVING count(*) > 1""",
    "a running task has one live run, by its member": """
        SELECT id FROM tasks t WHERE state = 'running' AND 1 !=
            (SELECT count(*) FROM runs WHERE room = t.room AND task = t.id AND state = 'running' AND member = t.member)
    """,
    "a live run has a running task and a registered holder": """
        SELECT id FROM runs WHERE state = 'running'
            AND (task NOT IN (SELECT id FROM tasks WHERE state = 'running') OR holder NOT IN (SELECT id FROM holders))
    """,
    "a run has a stop reason and an end exactly when it is over": """
        SELECT id FROM runs
        WHERE (state = 'running') != (stop_reason IS NULL) OR (state = 'running') != (finished IS NULL)""",
    "a task is completed by one run at most": """
        SELECT task FROM runs WHERE state = 'completed' GROUP BY room, task HAVING count(*) > 1""",
    "a task has a result exactly when it has completed": """
        SELECT id FROM tasks WHERE kind = 'task' AND (state = 'completed') != (result IS NOT NULL)""",
    "a task says what it waits for exactly when it waits": """
        SELECT id FROM tasks WHERE (state = 'waiting') != (waits_for IS NOT NULL)""",
    "no dependant starts before its prerequisites have completed": """
        SELECT r.id FROM runs r JOIN tasks t ON t.id = r.task, json_each(t.after) a JOIN tasks p ON p.id = a.value
        WHERE t.kind = 'task' AND (p.state != 'completed' OR p.event > r.id)""",
    "a task's count of open prerequisites is right": """
        SELECT id FROM tasks t WHERE kind = 'task' AND pending !=
            (SELECT count(DISTINCT p.id) FROM json_each(t.after) a JOIN tasks p ON p.id = a.value
             WHERE p.state != 'completed')""",
    "no task waits for prerequisites that have all completed": """
        SELECT id FROM tasks WHERE waits_for = 'prerequisites' AND pending = 0""",
    "a task's latest event gives its state": """
        SELECT t.id, t.state, e.kind FROM tasks t JOIN events e ON e.id = t.event
        WHERE e.task IS NOT t.id OR CASE WHEN t.state IN ('waiting', 'queued')
            THEN e.kind GLOB '*_completed' OR e.kind GLOB '*_failed' OR e.kind GLOB '*_cancelled'
                OR e.kind GLOB '*_needs_help' OR e.kind = 'run_started'
            ELSE e.kind NOT GLOB iif(t.state = 'running', 'run_started', '*_' || t.state) END""",
    "a cause comes before its effect": "SELECT id FROM events WHERE cause >= id",
}
# Stricter rules, which a store that a test has edited by hand or copied from another need not keep.
_STEPS = {
    "only a live run has a call or a tool in flight": """
        SELECT id FROM (SELECT id, run FROM calls WHERE state = 'running'
            UNION ALL SELECT id, run FROM tool_calls WHERE state = 'running')
        WHERE run NOT IN (SELECT id FROM runs WHERE state = 'running')""",
    "a task that waits for a decision has an open request": """
        SELECT id FROM tasks WHERE waits_for = 'request'
            AND id NOT IN (SELECT task FROM requests WHERE state = 'open' AND task NOT NULL)""",
    "an open request holds up an open task": """
        SELECT id FROM requests WHERE state = 'open' AND task NOT NULL
            AND task NOT IN (SELECT id FROM tasks WHERE state IN ('waiting', 'queued', 'running'))""",
    "an open question to an agent is in its inbox": """
        SELECT r.id FROM requests r JOIN members m ON m.id = addressee WHERE r.state = 'open' AND agent AND NOT EXISTS
            (SELECT 1 FROM tasks WHERE message = r.message AND state IN ('waiting', 'queued', 'running'))""",
    "an open delivery has its message": """
        SELECT id FROM tasks WHERE state IN ('waiting', 'queued', 'running')
            AND message NOT IN (SELECT id FROM messages) AND message NOT NULL""",
    "no work waits for a member who has left": """
        SELECT t.id FROM tasks t JOIN members m ON m.id = member
        WHERE t.state IN ('waiting', 'queued') AND m.state = 'left'""",
    "a task that waits for those it assigned has one that is open": """
        SELECT id FROM tasks t WHERE waits_for = 'tasks' AND NOT EXISTS
            (SELECT 1 FROM tasks WHERE parent = t.id AND state IN ('waiting', 'queued', 'running'))""",
    "a key names one open task": """
        SELECT key FROM tasks WHERE key NOT NULL AND NOT replaced AND state IN ('waiting', 'queued', 'running')
        GROUP BY room, key HAVING count(*) > 1""",
    "a context goes on only after each tool call has its result": """
        SELECT id FROM (SELECT e.id, count(*) AS asked, member, lane, (
            SELECT min(id) FROM entries n WHERE (member, lane) = (e.member, e.lane) AND n.id > e.id AND role != 'tool'
        ) AS next FROM entries e JOIN (SELECT entry FROM tool_calls) ON entry = e.id GROUP BY e.id) a
        WHERE next AND asked >
            (SELECT count(*) FROM entries WHERE (member, lane) = (a.member, a.lane) AND id > a.id AND id < next)""",
}
_STEPS_UNTIL_PRUNED = {
    "calls and the ledger's are the same": """
        SELECT id FROM (SELECT id FROM calls UNION ALL SELECT id FROM events WHERE kind = 'call_started')
        GROUP BY id HAVING count(*) != 2""",
    "a tool starts again only when approved again, unless it is repeatable": """
        SELECT c.id FROM tool_calls c JOIN (
            SELECT cause, count(*) AS starts FROM events WHERE kind = 'tool_started' GROUP BY cause HAVING starts > 1
        ) ON cause = c.id WHERE tool != 'repeatable'
            AND starts > 1 + (SELECT count(*) FROM requests WHERE tool_call = c.id AND state = 'approved')""",
}
_UNTIL_PRUNED = {
    "each task's events are in the ledger": """
        SELECT id FROM tasks WHERE id NOT IN (SELECT id FROM events) OR event NOT IN (SELECT id FROM events)""",
    "runs and the ledger's starts are the same": """
        SELECT id FROM (SELECT id FROM runs UNION ALL SELECT id FROM events WHERE kind = 'run_started')
        GROUP BY id HAVING count(*) != 2""",
    "a completed task has a completed run": """
        SELECT id FROM tasks WHERE kind = 'task' AND state = 'completed'
            AND id NOT IN (SELECT task FROM runs WHERE state = 'completed')""",
}
_SPENT = """
    SELECT id, usd, tokens, other_runs + (SELECT count(*) FROM runs WHERE room = r.id),
        budget_usd, budget_tokens, budget_runs FROM rooms r JOIN spending ON room = id WHERE parent IS NULL"""
# A call that began before there was a budget is not held to it.
_UNRESERVED = """
    SELECT 1 FROM events e JOIN calls c ON c.id = cause
    WHERE e.id > ? AND kind = 'call_finished' AND NOT reserved_tokens"""
_OVERTAKEN = """
    SELECT r.id FROM runs r JOIN tasks t ON (t.member, t.isolated, t.state) = (r.member, 0, 'queued')
    WHERE r.id > ? AND r.lane = 0 AND t.id < r.task AND t.event < r.id"""


def _connect(home):
    return closing(sqlite3.connect(f"{(home / 'teamnb.db').as_uri()}?mode=ro", uri=True, timeout=30))


def query(home, sql, *parameters):
    """Rows from a home's store, read as a user would. One column comes back as a plain list."""
    with _connect(home) as connection:
        return [row[0] if len(row) == 1 else row for row in connection.execute(sql, parameters)]


def _check_rules(connection, always, until_pruned):
    __tracebackhide__ = True
    pruned = connection.execute("SELECT 1 FROM events WHERE kind = 'pruned'").fetchone()
    rules = always if pruned else always | until_pruned
    broken = {rule: rows for rule, sql in rules.items() if (rows := connection.execute(sql).fetchmany(5))}
    assert not broken, f"The store breaks these rules, in these rows: {broken}"


def check(home, strict=False):
    """Fail, naming each rule that the store breaks. It may be in use, since one snapshot is read."""
    __tracebackhide__ = True
    with _connect(home) as connection:
        connection.execute("BEGIN")
        assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        _check_rules(connection, _ALWAYS, _UNTIL_PRUNED)
        if strict:
            _check_rules(connection, _STEPS, _STEPS_UNTIL_PRUNED)


class Watch:
    """The strict rules, and those that compare a store with what it was when last checked."""

    def __init__(self):
        self._results, self._spent, self._last = {}, {}, 0

    def check(self, db):
        __tracebackhide__ = True
        _check_rules(db, _ALWAYS | _STEPS, _UNTIL_PRUNED | _STEPS_UNTIL_PRUNED)
        for id, *result in db.execute("SELECT id, state, result FROM tasks"):
            assert self._results.get(id, result) == result, f"Task {id} had completed, and has changed."
            if result[0] == "completed":
                self._results[id] = result
        for room, *facts in db.execute(_SPENT):
            spent, caps = facts[:3], facts[3:]
            if db.execute(_UNRESERVED, [self._last]).fetchone():
                caps[:2] = None, None
            for now, before, cap in zip(spent, self._spent.get(room, spent), caps, strict=True):
                assert cap is None or now <= max(cap, before) + 1e-9, f"Room {room} overran its budget: {facts}"
            self._spent[room] = spent
        assert not db.execute(_OVERTAKEN, [self._last]).fetchall(), "A run overtook earlier work in its inbox."
        (last,) = db.execute("SELECT max(id) FROM events").fetchone()
        assert last >= self._last, "Ids would be used again."
        self._last = last
