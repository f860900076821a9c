"""Which run starts when: inboxes, slots, fairness, pausing, stopping and run budgets."""

import asyncio
import gc

import pytest
from rigs.executors import both_executors
from rigs.invariants import query
from rigs.members import Gate, Sleeper, echo
from rigs.processes import until
from rigs.signals import Barrier, Flag, Log

import teamnb
from teamnb import Budget, TemporaryError


@both_executors
def test_a_member_takes_its_inbox_in_order_even_across_a_backoff(room):
    seen = Log()

    def member(turn):
        seen.append(turn.text)
        if (turn.text, turn.attempt) == ("3", 1):
            raise TemporaryError("again")

    room.add("member", run=member)
    for n in range(8):
        room.assign(str(n), to="member") if n % 2 else room.say(str(n), to="member")
    assert room.wait()
    assert "".join(seen) == "012334567"


@both_executors
def test_isolated_tasks_run_side_by_side(room):
    together = Barrier(5)
    room.add("member", run=lambda turn: together.wait())
    tasks = [room.assign("meet", to="member", isolated=n > 0) for n in range(5)]
    assert room.wait()
    assert sorted(task.result for task in tasks) == [0, 1, 2, 3, 4]


@both_executors
def test_max_concurrent_runs_holds_across_rooms(hub, home):
    hub.settings.max_concurrent_runs = 3
    gate, rooms = Gate(), [hub.room("A"), hub.room("B")]
    for room in rooms:
        room.add("member", run=gate)
        for n in range(10):
            room.assign(str(n), to="member", isolated=True)
    gate.reached(3)
    assert rooms[1].wait(timeout=0.1).reason == "timeout"
    assert len(gate.entered) == 3
    gate.open()
    assert all(room.wait() for room in rooms)


@pytest.mark.parametrize("batch_isolated", [True, False])
@pytest.mark.parametrize("other_isolated", [True, False])
@both_executors
def test_a_large_batch_does_not_starve_other_work(hub, room, home, batch_isolated, other_isolated):
    hub.settings.max_concurrent_runs = 1
    room.add("batch", run=echo)
    room.add("other", run=echo)
    room.pause()
    for n in range(50):
        room.assign(str(n), to="batch", isolated=batch_isolated)
    other = room.assign("urgent", to="other", isolated=other_isolated)
    room.resume()
    assert room.wait()
    assert other.id in query(home, "SELECT task FROM runs ORDER BY id LIMIT 3")


@both_executors
def test_pause_lets_the_run_in_flight_finish_and_starts_no_other(room):
    room.add("member", run=(gate := Gate()))
    first, second = room.assign("first", to="member"), room.assign("second", to="member")
    gate.reached()
    room.pause()
    gate.open()
    assert room.wait().reason == "paused"
    assert (first.state, second.state, room.wait().reason) == ("completed", "queued", "paused")
    assert "paused" in second.reason
    room.resume()
    assert room.wait()


@both_executors
def test_stop_frees_the_slot_of_a_run_that_blocks_for_ever_and_refuses_its_late_result(hub, room, home):
    hub.settings.max_concurrent_runs = 1
    gate, returned = Gate(), Flag()
    room.add("stuck", run=lambda turn: (gate(turn), returned.set()))
    room.add("echo", run=echo)
    stuck = room.assign("block", to="stuck")
    gate.reached()
    room.stop()
    assert stuck.state == "cancelled"
    assert room.assign("next", to="echo").wait()
    gate.open()
    assert returned.wait(30)
    assert room.assign("last", to="echo").wait()
    assert stuck.state == "cancelled"
    assert query(home, "SELECT stop_reason FROM runs ORDER BY id") == ["stopped", "completed", "completed"]


@both_executors
def test_cancelling_reaches_an_async_member_from_another_hub(room, home):
    sleeper = Sleeper()
    room.add("member", run=sleeper.member)
    task = room.assign("sleep", to="member")
    assert sleeper.began.wait(30)
    with teamnb.Hub(home) as other:
        other.room("Lab").task(task.id).cancel()
    assert sleeper.cancelled.wait(30)


@both_executors
def test_a_task_cancelled_as_its_run_starts_never_keeps_the_slot(hub, room):
    async def member(turn):
        await asyncio.sleep(120)

    hub.settings.max_concurrent_runs = 1
    room.add("member", run=member)
    room.add("echo", run=echo)
    for n in range(100):
        task = room.assign(str(n), to="member")
        while task.state == "queued":
            assert task.wait(timeout=0).reason == "timeout"
        task.cancel()
    assert room.assign("last", to="echo").wait(timeout=30)


@both_executors
def test_run_timeout_is_a_technical_failure(hub, room, home):
    hub.settings.run_timeout = 0.05
    room.add("member", run=(gate := Gate()))
    task = room.assign("block", to="member")
    assert room.wait().reason == "failed"
    assert "run_timeout" in task.reason
    assert query(home, "SELECT stop_reason FROM runs") == ["timeout", "timeout"]
    gate.open()


@both_executors
def test_a_run_budget_holds_across_parallel_runs_and_restarts_and_raising_it_goes_on(home, executor):
    def session(budget):
        with teamnb.Hub(home, cluster=executor) as hub:
            room = hub.room("Lab", budget=budget)
            room.add("echo", run=echo)
            for n in range(20):
                room.assign(str(n), to="echo", isolated=True)
            return room.wait(), query(home, "SELECT count(*) FROM runs")[0]

    for budget in (Budget(runs=7), None):
        outcome, runs = session(budget)
        assert (outcome.reason, runs) == ("paused", 7)
        assert "7 runs" in outcome.message
    outcome, runs = session(Budget(runs=20))
    assert (outcome.reason, runs) == ("done", 20)


@both_executors
def test_closing_a_hub_hands_its_runs_back_at_no_cost(home, executor):
    gate = Gate()
    for session in (1, 2, 3):
        with teamnb.Hub(home, cluster=executor, max_attempts=1) as hub:
            room = hub.room("Lab")
            room.add("member", run=gate)
            task = room.assign("work", to="member")
            gate.reached(session)
            if session == 3:
                gate.open()
                assert room.wait()
                assert task.attempts == 1
    assert query(home, "SELECT stop_reason FROM runs ORDER BY id") == ["shutdown", "shutdown", "completed"]
    assert query(home, "SELECT * FROM failures") == []


@both_executors
def test_opening_a_room_starts_nothing_until_it_is_resumed(home, executor):
    gate = Gate()
    with teamnb.Hub(home, cluster=executor) as hub:
        room = hub.room("Lab")
        room.add("member", run=gate)
        id = room.assign("work", to="member").id
        gate.reached()
    with teamnb.Hub(home, cluster=executor) as hub:
        room, other = hub.room("Lab"), hub.room("Other")
        room.add("member", run=gate)
        other.add("echo", run=echo)
        assert other.assign("Keep the controller going", to="echo").wait()
        assert room.task(id).state == "queued"
        gate.open()
        room.resume()
        until(lambda: room.task(id).state == "completed")


def test_full_collections_are_rarer_only_while_a_crowd_runs(hub, room):
    usual, hub.settings.max_concurrent_runs = gc.get_threshold(), 200
    room.add("member", run=Sleeper().member)
    for number in range(200):
        room.assign(str(number), to="member", isolated=True)
    until(lambda: gc.get_threshold() != usual)
    room.stop()
    until(lambda: gc.get_threshold() == usual)
