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
        SELECT task FROM runs WHERE state = 'completed' GROUP BY task HAVING count(*) > 1""",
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


def _connect(home):
    return closing(sqlite3.connect(f"{(home / 'teamnb.db').as_uri()}?mode=ro", uri=True, timeout=30))


def query(home, sql, *parameters):
    """Rows from a home's store, read as a user would. One column comes back as a plain list."""
    with _connect(home) as connection:
        return [row[0] if len(row) == 1 else row for row in connection.execute(sql, parameters)]


def check(home):
    """Fail, naming each rule that the store breaks. It may be in use, since one snapshot is read."""
    __tracebackhide__ = True
    with _connect(home) as connection:
        connection.execute("BEGIN")
        assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        pruned = connection.execute("SELECT 1 FROM events WHERE kind = 'pruned'").fetchone()
        rules = _ALWAYS if pruned else _ALWAYS | _UNTIL_PRUNED
        broken = {rule: rows for rule, sql in rules.items() if (rows := connection.execute(sql).fetchmany(5))}
    assert not broken, f"The store breaks these rules, in these rows: {broken}"
