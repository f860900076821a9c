"""What a wait returns, and that it always does."""

import asyncio
import shutil

import pytest
from rigs.executors import both_executors
from rigs.invariants import query
from rigs.members import Gate, echo, raising
from rigs.processes import until

import teamnb
from teamnb import NeedsHelp, TeamError
from teamnb.operations import runs


def test_an_empty_room_is_done(room):
    assert room.wait().reason == room.wait([]).reason == "done"


@both_executors
def test_a_timeout_leaves_the_work_running(room):
    room.add("member", run=(gate := Gate()))
    task = room.assign("work", to="member")
    outcome = room.wait(timeout=0.05)
    assert (bool(outcome), outcome.reason, room.paused) == (False, "timeout", False)
    gate.open()
    until(lambda: task.state == "completed")


@pytest.mark.parametrize("arguments", [{"timeout": -1}, {"timeout": "5"}, {"timeout": float("nan")}])
def test_a_bad_timeout_is_refused(room, arguments):
    with pytest.raises(TeamError, match="number of seconds"):
        room.wait(**arguments)
    with pytest.raises(TeamError, match="use timeout="):
        room.wait(5)


@both_executors
def test_a_person_is_wanted_only_once_the_rest_have_finished(room):
    room.add("asker", run=raising(NeedsHelp("Which year?")))
    room.add("worker", run=(gate := Gate()))
    stuck, other = room.assign("ask", to="asker"), room.assign("work", to="worker")
    assert stuck.wait(timeout=0.2).reason == "timeout"
    gate.open()
    outcome = stuck.wait()
    assert (outcome.reason, other.state) == ("needs_you", "completed")
    assert "Which year?" in outcome.message


@both_executors
def test_a_failure_counts_until_a_wait_has_told_of_it(room):
    room.add("broken", run=raising(ValueError("no")))
    room.add("echo", run=echo)
    failed = room.assign("fail", to="broken")
    assert room.assign("first", to="echo").wait()
    until(lambda: failed.state == "failed")
    room.assign("second", to="echo")
    assert room.wait().reason == room.wait().reason == "failed"
    room.assign("third", to="echo")
    assert room.wait()


def test_work_for_a_member_whose_code_nobody_holds_needs_you(home):
    with teamnb.Hub(home) as hub:
        hub.room("Lab").add("echo", run=echo)
    with teamnb.Hub(home) as hub:
        room = hub.room("Lab")
        task = room.assign("work", to="echo")
        for outcome in (room.wait(), task.wait()):
            assert outcome.reason == "needs_you"
            assert "'echo' is offline" in outcome.message
        room.add("echo", run=echo)
        assert room.wait()


def test_a_task_whose_check_nobody_holds_is_not_run_unchecked(home):
    with teamnb.Hub(home) as hub:
        room = hub.room("Lab")
        room.add("echo", run=echo)
        room.pause()
        room.assign("work", to="echo", check=str.isalpha)
    with teamnb.Hub(home) as hub:
        room = hub.room("Lab")
        room.add("echo", run=echo)
        room.resume()
        assert "holds its check" in room.wait().message
        assert room.assign("work", to="echo", check=str.isalpha).wait()
        assert query(home, "SELECT count(*) FROM tasks") == [1]


@both_executors
def test_waiting_can_be_awaited_while_the_callers_loop_goes_on(room):
    async def main():
        await room.aio.add("member", run=(gate := Gate()))
        task = await room.aio.assign("work", to="member")
        asyncio.get_running_loop().call_later(0.05, gate.open)
        return await room.aio.wait(task), task.result

    outcome, result = asyncio.run(main())
    assert (outcome.reason, result) == ("done", "work")


def test_cancelling_an_awaited_wait_pauses_the_room(room, capsys):
    room.add("member", run=(gate := Gate()))
    room.assign("work", to="member")
    with pytest.raises(TimeoutError):
        asyncio.run(asyncio.wait_for(room.aio.wait(), 0.2))
    assert room.paused
    assert "is paused" in capsys.readouterr().err
    gate.open()


@pytest.mark.parametrize("wait", ["room.wait()", "await room.aio.wait()"])
def test_interrupting_a_cell_pauses_the_room_and_the_next_wait_goes_on(kernel, home, wait):
    kernel.run("""
        import threading, teamnb
        go, room = threading.Event(), teamnb.room("Lab")
        room.add("member", run=lambda turn: go.wait())
        tasks = [room.assign(str(n), to="member") for n in range(200)]
    """)
    kernel.start(wait)
    until(lambda: kernel.outputs.displays or kernel.outputs.stderr)  # The progress bar.
    kernel.interrupt()
    assert "'Lab' is paused" in kernel.finish().stdout
    kernel.run("go.set()")
    until(lambda: query(home, "SELECT 1 FROM tasks WHERE state = 'completed'"))
    assert query(home, "SELECT count(*) FROM runs") == [1]
    assert kernel.run(wait).value == "Outcome: done"
    assert query(home, "SELECT count(*) FROM runs") == [200]


def test_a_crash_in_the_background_is_raised_by_the_wait_and_the_next_one_goes_on(room, monkeypatch):
    start, faults = runs.start, [RuntimeError("a bug")]

    def faulty(*arguments):
        if faults:
            raise faults.pop()
        return start(*arguments)

    monkeypatch.setattr(runs, "start", faulty)
    room.add("echo", run=echo)
    room.assign("work", to="echo")
    until(lambda: not faults)
    with pytest.raises(TeamError, match=r"failed in the background.*a bug"):
        until(lambda: room.wait() is None)
    assert room.wait(timeout=30)


def test_an_ending_that_cannot_be_recorded_holds_up_no_other_task(room, monkeypatch):
    finish = runs.finish

    def faulty(tx, run, ending):
        if ending.detail == '"poison"':
            raise RuntimeError("a bug")
        finish(tx, run, ending)

    monkeypatch.setattr(runs, "finish", faulty)
    room.add("echo", run=echo)
    poison, other = room.assign("poison", to="echo"), room.assign("other", to="echo")
    until(lambda: other.state == "completed")
    assert (poison.state, poison.reason) == ("failed", "RuntimeError: a bug")


def test_deleting_the_home_folder_ends_a_wait(home):
    with teamnb.Hub(home) as hub:
        room = hub.room("Lab")
        room.add("member", run=lambda turn: shutil.rmtree(home))
        with pytest.raises(TeamError, match="was deleted"):
            room.assign("work", to="member").wait(timeout=30)


def test_nothing_prints_from_the_background_even_at_exit(scripts):
    script = scripts.run("""
        import asyncio, time, teamnb

        async def untidy(turn):
            async def fail():
                raise ValueError("never awaited")
            asyncio.create_task(fail())
            await asyncio.sleep(0.01)

        async def sleeps(turn):
            await asyncio.sleep(600)

        room = teamnb.room("Lab")
        members = {"sleeps": sleeps, "blocks": lambda turn: time.sleep(600), "fails": lambda turn: 1 / 0}
        for name, member in members.items():
            room.add(name, run=member)
            room.assign("go", to=name)
        room.add("untidy", run=untidy)
        assert room.assign("go", to="untidy").wait()
    """)
    assert (script.stdout, script.stderr) == ("", "")
