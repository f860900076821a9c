"""Function members that assign work through `turn.room`, and wait for it inside their run."""

import asyncio

import pytest
from rigs.executors import both_executors
from rigs.invariants import query
from rigs.members import Gate, echo
from rigs.processes import until
from rigs.signals import Barrier

from teamnb import Budget, TemporaryError


def plain_boss(turn):
    tasks = [turn.room.assign(text, to="worker") for text in "abc"]
    turn.room.wait()
    return [task.result for task in tasks]


async def async_boss(turn):
    tasks = [await turn.room.aio.assign(text, to="worker") for text in "abc"]
    await asyncio.gather(*(turn.room.aio.wait(task) for task in tasks))
    return [task.result for task in tasks]


bosses = pytest.mark.parametrize("boss", [plain_boss, async_boss])


@both_executors
@bosses
def test_a_member_that_waits_lends_its_slot(hub, room, boss):
    hub.settings.max_concurrent_runs = 1
    room.add("boss", run=boss)
    room.add("worker", run=echo)
    task = room.assign("delegate", to="boss")
    assert room.wait(timeout=30)
    assert task.result == ["a", "b", "c"]


@both_executors
@bosses
def test_a_pause_does_not_fail_a_member_that_is_waiting(room, boss):
    room.add("boss", run=boss)
    room.add("worker", run=(gate := Gate()))
    task = room.assign("delegate", to="boss")
    gate.reached()
    room.pause()
    gate.open()
    assert (room.wait(timeout=30).reason, task.wait(timeout=30).reason) == ("paused", "paused")
    assert gate.entered == ["a"]
    room.resume()
    assert room.wait()
    assert (task.result, task.attempts) == (["a", "b", "c"], 1)


@both_executors
def test_a_spent_run_budget_pauses_a_room_whose_member_is_waiting(room):
    room.budget = Budget(runs=2)
    room.add("boss", run=plain_boss)
    room.add("worker", run=echo)
    task = room.assign("delegate", to="boss")
    assert room.wait(timeout=10).reason == "paused"
    room.budget = Budget(runs=4)
    assert room.wait()
    assert task.result == ["a", "b", "c"]


@both_executors
def test_a_second_attempt_finds_the_tasks_that_the_first_assigned(room):
    def boss(turn):
        results = plain_boss(turn)
        if turn.attempt == 1:
            raise TemporaryError("lost the connection")
        return results

    room.add("boss", run=boss)
    room.add("worker", run=(gate := Gate()))
    gate.open()
    assert room.assign("delegate", to="boss").wait()
    assert gate.entered == ["a", "b", "c"]


@both_executors
def test_cancelling_a_task_cancels_what_it_assigned(room, home):
    room.add("boss", run=plain_boss)
    room.add("worker", run=(gate := Gate()))
    task = room.assign("delegate", to="boss")
    until(lambda: query(home, "SELECT 1 FROM runs WHERE waits_on IS NOT NULL"))
    task.cancel()
    assert query(home, "SELECT state FROM tasks") == ["cancelled"] * 4
    gate.open()


@both_executors
def test_waiting_on_ones_own_inbox_returns_and_says_why(room):
    room.add("member", run=lambda turn: turn.text == "outer" and turn.room.assign("inner", to="member").wait().message)
    task = room.assign("outer", to="member")
    assert room.wait(timeout=30)
    assert "before the run that is waiting for it ends" in task.result


@both_executors
def test_two_members_that_wait_on_each_other_do_not_hang(room):
    together = Barrier(2)

    def member(turn):
        if turn.text != "favour":
            together.wait()
            return turn.room.assign("favour", to=turn.text).wait().reason

    room.add("a", run=member)
    room.add("b", run=member)
    tasks = room.assign("b", to="a"), room.assign("a", to="b")
    assert room.wait(timeout=30)
    assert "needs_you" in [task.result for task in tasks]


@both_executors
def test_two_members_that_ask_each_other_do_not_hang(room):
    def member(turn):
        other = {"start": "b", "for b": "a"}.get(turn.text)
        return turn.room.ask(other, f"for {other}").wait().reason if other else "answer"

    room.add("a", run=member)
    room.add("b", run=member)
    assert room.assign("start", to="a").wait(timeout=30)


@both_executors
def test_a_member_may_wait_on_an_assigner_that_is_merely_busy(room, home):
    gate = Gate()

    def boss(turn):
        if turn.text == "start":
            turn.room.assign("ask back", to="worker")
            gate(turn)

    room.add("boss", run=boss)
    room.add("worker", run=lambda turn: turn.room.assign("answer", to="boss").wait().reason)
    room.assign("start", to="boss")
    until(lambda: query(home, "SELECT 1 FROM tasks WHERE text = 'answer'"))
    assert room.wait(timeout=0.3).reason == "timeout"
    gate.open()
    assert room.wait()
    assert query(home, "SELECT result FROM tasks WHERE text = 'ask back'") == ['"done"']


@both_executors
def test_a_blocking_wait_in_an_async_member_is_refused(room):
    async def boss(turn):
        turn.room.wait()

    room.add("boss", run=boss)
    assert "await turn.room.aio.wait" in room.assign("delegate", to="boss").wait().message


@both_executors
def test_delegation_without_end_stops_at_its_limit(hub, room, home):
    hub.settings.max_delegated_tasks = 5
    room.add("member", run=lambda turn: turn.room.assign("again", to="member").id)
    room.assign("again", to="member")
    room.wait(timeout=30)
    assert query(home, "SELECT count(*) FROM tasks") == [6]
    assert "max_delegated_tasks" in query(home, "SELECT message FROM failures")[0]
