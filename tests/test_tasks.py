"""Tasks: dependencies, typed results, the classes of failure, and changing a task that exists."""

import asyncio
import sqlite3
import sys
from contextlib import closing

import pandas as pd
import pydantic
import pytest
from rigs import invariants
from rigs.executors import both_executors
from rigs.invariants import query
from rigs.members import Gate, echo, raising
from rigs.signals import Log

from teamnb import Hub, NeedsHelp, TeamError, TemporaryError


class Score(pydantic.BaseModel):
    value: int = pydantic.Field(ge=0)


@both_executors
def test_a_task_is_given_its_inputs_and_its_prerequisites_results_in_order(room):
    room.add("echo", run=echo)
    room.add("join", run=lambda turn: [turn.inputs["n"], *turn.results])
    a, b = room.assign("a", to="echo"), room.assign("b", to="echo", key="second")
    joined = room.assign("join", to="join", after=["second", a, b], inputs={"n": 1})
    assert room.wait()
    assert joined.result == [1, "b", "a", "b"]


@both_executors
def test_a_task_starts_when_its_own_prerequisites_complete_whatever_else_runs(room):
    room.add("slow", run=(gate := Gate()))
    room.add("echo", run=echo)
    slow, quick = room.assign("slow", to="slow"), room.assign("quick", to="echo")
    both = room.assign("both", to="echo", after=[slow, quick])
    assert room.assign("next", to="echo", after=quick).wait()
    assert (both.state, both.reason) == ("waiting", "It waits for 1 prerequisite.")
    gate.open()
    assert both.wait()


@both_executors
def test_dependants_of_a_failed_task_say_why_they_wait_and_go_on_after_a_reassignment(room):
    room.add("broken", run=raising(KeyError("price")))
    room.add("echo", run=echo)
    first = room.assign("first", to="broken")
    last = room.assign("last", to="echo", after=room.assign("middle", to="echo", after=first))
    outcome = last.wait()
    assert (bool(outcome), outcome.reason, last.state) == (False, "failed", "waiting")
    assert "KeyError: 'price'" in outcome.message
    with pytest.raises(TeamError, match=rf"state is waiting.*task {first.id} \(failed\)"):
        _ = last.result
    first.reassign("echo")
    assert room.wait()
    assert (last.result, first.assignee, first.attempts) == ("last", "echo", 1)


@pytest.mark.parametrize(
    ("error", "state", "attempts", "failures"),
    [
        (TemporaryError("why"), "failed", 2, [("technical", 1), ("technical", 0)]),
        (TimeoutError("why"), "failed", 2, [("technical", 1), ("technical", 0)]),
        (NeedsHelp("why"), "needs_help", 1, [("work", 0)]),
        (ValueError("why \ud800"), "failed", 1, [("error", 0)]),
        (SystemExit("why"), "failed", 1, [("error", 0)]),
        (StopIteration("why"), "failed", 1, [("error", 0)]),
        (asyncio.CancelledError("why"), "failed", 1, [("error", 0)]),
        (GeneratorExit("why"), "failed", 1, [("error", 0)]),
    ],
    ids=lambda each: type(each).__name__ if isinstance(each, BaseException) else "",
)
@both_executors
def test_only_technical_failures_are_retried(room, home, error, state, attempts, failures):
    room.add("member", run=raising(error))
    task = room.assign("try", to="member")
    assert room.wait().reason == ("needs_you" if state == "needs_help" else "failed")
    assert (task.state, task.attempts) == (state, attempts)
    assert query(home, "SELECT kind, retried FROM failures ORDER BY id") == failures
    with pytest.raises(TeamError, match=f"{state}.*(why|StopIteration)"):
        _ = task.result


@both_executors
def test_an_exception_is_stored_with_the_members_own_traceback(room, home):
    room.add("member", run=lambda turn: 1 / 0)
    room.assign("divide", to="member").wait()
    (traceback,) = query(home, "SELECT traceback FROM failures")
    assert "1 / 0" in traceback
    assert "controller.py" not in traceback


@both_executors
def test_an_async_member_cannot_take_the_controller_down_with_it(room):
    async def cancels_itself(turn):
        asyncio.current_task().cancel()
        await asyncio.sleep(60)

    async def exits(turn):
        async def leave():
            sys.exit(3)

        await asyncio.create_task(leave())

    for member in (cancels_itself, exits, echo):
        room.add(member.__name__, run=member)
    tasks = [room.assign("go", to=name) for name in ("cancels_itself", "exits", "echo")]
    assert room.wait(timeout=30).reason == "failed"
    assert [task.state for task in tasks] == ["failed", "failed", "completed"]


@both_executors
def test_the_delay_between_attempts_doubles(hub, room, home):
    def flaky(turn):
        if turn.attempt < 4:
            raise TemporaryError("busy")
        return turn.attempt

    hub.settings.max_attempts, hub.settings.retry_delay = 4, 0.05
    room.add("flaky", run=flaky)
    task = room.assign("try", to="flaky")
    assert room.wait()
    assert task.result == 4
    gaps = query(home, "SELECT started - lag(finished) OVER (ORDER BY id) FROM runs")[1:]
    assert all(gap >= least for gap, least in zip(gaps, (0.0499, 0.0999, 0.1999), strict=True))


@both_executors
def test_a_retry_has_fresh_attempts(room, home):
    room.add("member", run=raising(TemporaryError("down")))
    task = room.assign("try", to="member")
    room.wait()
    assert task.retry().wait().reason == "failed"
    assert query(home, "SELECT attempt FROM runs ORDER BY id") == [1, 2, 1, 2]


@both_executors
def test_the_leader_is_told_of_a_task_that_needs_help(room):
    heard = Log()
    room.add("boss", run=lambda turn: heard.append(turn.text), leader=True)
    room.add("member", run=raising(NeedsHelp("Which year?")))
    room.assign("Sum the sales", to="member")
    assert room.wait().reason == "needs_you"
    assert len(heard) == 1
    assert "Which year?" in heard[0]


@both_executors
def test_running_and_completed_tasks_cannot_be_retried(room):
    room.add("member", run=(gate := Gate()))
    task = room.assign("work", to="member")
    gate.reached()
    with pytest.raises(TeamError, match="Cancel it first"):
        task.retry()
    gate.open()
    room.wait()
    with pytest.raises(TeamError, match="rerun"):
        task.reassign("member")
    with pytest.raises(TeamError, match="has completed"):
        task.cancel()


@pytest.mark.parametrize(
    ("output", "returned", "result"),
    [
        (Score, {"value": 3}, Score(value=3)),
        (Score, '```json\n{"value": 3}```', Score(value=3)),
        (list[Score], [{"value": 1}], [Score(value=1)]),
        (int, "7", 7),
        ({"type": "array"}, [1], [1]),
    ],
)
@both_executors
def test_a_result_comes_back_as_its_output_type(room, output, returned, result):
    room.add("member", run=lambda turn: returned)
    task = room.assign("score", to="member", output=output)
    assert room.wait()
    assert task.result == result


def _asserts(result):
    raise AssertionError("no source given")


async def _objects(result):
    return "too low"


@pytest.mark.parametrize(
    ("contract", "reason"),
    [
        ({"output": Score}, "value: Input should be greater than or equal to 0"),
        ({"output": {"type": "string"}}, "is not of type 'string'"),
        ({"output": pd.DataFrame}, "must be a table"),
        ({"check": lambda result: False}, "did not accept"),
        ({"check": _asserts}, "no source given"),
        ({"check": _objects}, "too low"),
    ],
)
@both_executors
def test_a_rejected_result_needs_help_and_is_not_retried(room, home, contract, reason):
    room.add("member", run=lambda turn: {"value": -1})
    task = room.assign("score", to="member", **contract)
    assert room.wait().reason == "needs_you"
    assert reason in task.reason
    assert query(home, "SELECT stop_reason FROM runs") == ["bad_output"]


@both_executors
def test_a_result_that_cannot_be_stored_fails_its_task(room):
    room.add("member", run=lambda turn: {"file": sys.stdout})
    task = room.assign("work", to="member")
    assert room.wait().reason == "failed"
    assert "file" in task.reason


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"to": "ehco"}, "Did you mean 'echo'"),
        ({"to": "owner"}, "is a person"),
        ({"to": ["echo"]}, "one member's name"),
        ({"text": "  "}, "needs some text"),
        ({"text": None}, "must be text"),
        ({"text": "bad \ud800"}, "not valid Unicode"),
        ({"after": "frist"}, "Did you mean 'first'"),
        ({"after": [10**30]}, "No task"),
        ({"after": [1.5]}, "after= takes"),
        ({"key": "first", "after": "second"}, "cycle"),
        ({"key": ""}, "key="),
        ({"inputs": {"f": print}}, "f"),
        ({"output": 3}, "is a value"),
        ({"output": {"type": "strnig"}}, "not a valid JSON schema"),
        ({"output": Gate}, "no JSON schema"),
        ({"check": "positive"}, "must be a function"),
        ({"check": lambda: True}, "check= is called as"),
    ],
)
def test_a_bad_assignment_names_its_fault_and_changes_nothing(room, home, arguments, message):
    room.add("echo", run=echo)
    room.pause()
    room.assign("second", to="echo", key="second", after=room.assign("first", to="echo", key="first"))
    before = query(home, "SELECT * FROM events"), query(home, "SELECT * FROM tasks")
    with pytest.raises(TeamError, match=message):
        room.assign(**{"text": "new", "to": "echo"} | arguments)
    assert (query(home, "SELECT * FROM events"), query(home, "SELECT * FROM tasks")) == before


def test_a_task_of_another_room_is_no_prerequisite(hub, room):
    other = hub.room("Other")
    for each in (room, other):
        each.add("echo", run=echo)
    with pytest.raises(TeamError, match=r"No task \d+ in 'Lab'"):
        room.assign("here", to="echo", after=other.assign("there", to="echo"))


def test_the_invariants_notice_a_dependant_that_started_early(tmp_path):

    with Hub(home := tmp_path / "other") as hub:
        room = hub.room("Lab")
        room.add("echo", run=echo)
        first, second = room.assign("first", to="echo"), room.assign("second", to="echo")
        room.wait()
    invariants.check(home)
    with closing(sqlite3.connect(home / "teamnb.db")) as connection, connection:
        connection.execute("UPDATE tasks SET after = json_array(?) WHERE id = ?", (second.id, first.id))
    with pytest.raises(AssertionError, match="no dependant starts before"):
        invariants.check(home)
