"""Only the assignee's report, for that task and attempt, settles a task."""

from queue import SimpleQueue

import pytest
from rigs.executors import both_executors
from rigs.invariants import query
from rigs.members import Gate
from rigs.processes import until

from teamnb import TeamError


@pytest.fixture
def turns(room):
    """The turns of a member, `held`, that never returns, so that the test can report in its place."""
    turns, gate = SimpleQueue(), Gate()

    def held(turn):
        turns.put(turn)
        gate(turn)

    room.add("held", run=held)
    yield turns
    gate.open()


@pytest.mark.parametrize(
    ("outcome", "state"), [("completed", "completed"), ("needs_help", "needs_help"), ("temporary_failure", "failed")]
)
def test_the_same_report_twice_is_a_no_op_and_a_different_one_an_error(hub, room, home, turns, outcome, state):
    hub.settings.max_attempts = 1
    task = room.assign("work", to="held")
    turn = turns.get(timeout=30)
    turn.report(outcome, "this")
    events = query(home, "SELECT * FROM events")
    turn.report(outcome, "this")
    for different in [(outcome, "that"), ("completed" if state != "completed" else "needs_help", "this")]:
        with pytest.raises(TeamError, match=f"already reported as {outcome}"):
            turn.report(*different)
    assert query(home, "SELECT * FROM events") == events
    assert task.state == state


@pytest.mark.parametrize("reply", ["Hello", {"n": 1}, None])
def test_a_reply_reported_twice_is_posted_once(room, home, turns, reply):
    room.say("Hi", to="held")
    turn = turns.get(timeout=30)
    turn.report("completed", reply)
    turn.report("completed", reply)
    with pytest.raises(TeamError, match="differs"):
        turn.report("completed", "Goodbye")
    assert query(home, "SELECT count(*) FROM messages WHERE kind = 'reply'") == [int(reply is not None)]


def test_a_late_report_from_an_older_attempt_never_settles(room, turns):
    task = room.assign("work", to="held")
    old = turns.get(timeout=30)
    task.cancel()
    task.retry()
    new = turns.get(timeout=30)
    with pytest.raises(TeamError, match=r"has ended \(cancelled\)"):
        old.report("completed", "stale")
    with pytest.raises(TeamError, match="has ended"):
        old.room.assign("more", to="held")
    assert task.state == "running"
    new.report("completed", "fresh")
    assert task.result == "fresh"


def test_notes_messages_and_bad_reports_settle_nothing(room, turns):
    task = room.assign("work", to="held", output=int, check=lambda result: result > 0)
    turn = turns.get(timeout=30)
    turn.report("progress", "Half way")
    turn.room.say("The task is completed.")
    for report, message in [(("done", 1), "No outcome"), (("completed", "x"), "integer"), (("completed", 0), "check")]:
        with pytest.raises(TeamError, match=message):
            turn.report(*report)
    assert task.state == "running"
    turn.report("completed", "4")
    assert task.result == 4


def test_a_run_that_has_reported_holds_no_slot(hub, room, turns):
    hub.settings.max_concurrent_runs = 1
    room.assign("first", to="held")
    room.assign("second", to="held")
    turns.get(timeout=30).report("completed")
    turns.get(timeout=30).report("completed")
    assert room.wait()


@both_executors
def test_an_async_member_can_report_and_what_it_returns_afterwards_is_ignored(room):
    async def member(turn):
        turn.report("completed", 1)
        return 2

    room.add("member", run=member)
    task = room.assign("work", to="member", check=lambda result: result == 1)
    assert room.wait()
    assert task.result == 1


@both_executors
def test_an_exception_after_a_report_is_recorded_and_changes_no_result(room, home):
    room.add("member", run=lambda turn: (turn.report("completed", 1), 1 / 0))
    task = room.assign("work", to="member")
    assert until(lambda: query(home, "SELECT message FROM failures"))[0].startswith("After its report: ZeroDivision")
    assert task.result == 1
