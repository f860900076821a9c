"""Processes that are killed or frozen, and several that share one home folder."""

import json
import os
import signal

import portalocker
import pytest
from rigs import invariants
from rigs.invariants import query
from rigs.processes import until

from teamnb.store.home import has_died

# A chain of argv[1] tasks that log their numbers. The first attempt at task N blocks while the file `hang-N` exists.
CHAIN = """
    import pathlib, sys, time, teamnb

    def step(turn):
        with open("log", "a") as log:
            print(turn.text, file=log)
        if pathlib.Path(f"hang-{turn.text}").exists() and turn.attempt == 1:
            print("hanging")
            while pathlib.Path(f"hang-{turn.text}").exists():
                time.sleep(0.01)
            return -1000
        return sum(turn.results) + 1

    room = teamnb.room("Lab")
    room.add("even", run=step)
    room.add("odd", run=step)
    last = ()
    for n in range(1, int(sys.argv[1]) + 1):
        last = room.assign(str(n), to="odd" if n % 2 else "even", after=last)
    print("assigned")
    outcome = room.wait()
    print(outcome.reason, last.result if outcome else outcome.message, [each.name for each in room.members()])
"""


@pytest.fixture(autouse=True)
def _store_is_sound(home):
    yield
    if home.exists():
        invariants.check(home)


def hanging(scripts, length, at, **where):
    (scripts.cwd / f"hang-{at}").touch()
    return scripts.start(CHAIN, length, **where).wait_for("assigned").wait_for("hanging")


def logged(scripts):
    return [int(line) for line in (scripts.cwd / "log").read_text().split()]


@pytest.mark.parametrize(("length", "at"), [(5, 3), (500, 300)])
def test_a_killed_chain_goes_on_at_once_and_repeats_only_the_task_in_flight(scripts, home, length, at):
    long_lease = {"TEAMNB_LEASE": "3600"}
    hanging(scripts, length, at, env=long_lease).kill()
    invariants.check(home)
    assert f"done {length} ['owner', 'even', 'odd']" in scripts.run(CHAIN, length, env=long_lease).stdout
    assert logged(scripts) == [*range(1, at + 1), *range(at, length + 1)]
    assert query(home, "SELECT kind, retried FROM failures") == [("technical", 1)]


def test_kills_at_arbitrary_moments_repeat_one_task_each_at_most(scripts, home):
    many = {"TEAMNB_MAX_ATTEMPTS": "10"}
    (scripts.cwd / "log").touch()
    for reached in (1, 200, 400):
        script = scripts.start(CHAIN, 1000, env=many)
        until(lambda reached=reached: len(logged(scripts)) >= reached, explain=script.describe)
        script.kill()
    assert "done 1000" in scripts.run(CHAIN, 1000, env=many).stdout
    assert 1000 <= len(logged(scripts)) <= 1003


def test_with_on_lost_fail_a_killed_task_is_not_repeated(scripts):
    hanging(scripts, 3, 2).kill()
    stdout = scripts.run(CHAIN, 3, env={"TEAMNB_ON_LOST": "fail"}).stdout
    assert "failed" in stdout
    assert "The process that held this run died" in stdout
    assert logged(scripts) == [1, 2]


def test_a_process_that_is_already_waiting_takes_over_from_one_that_dies(scripts):
    first = hanging(scripts, 3, 2)
    second = scripts.start(CHAIN, 3).wait_for("assigned")
    first.kill()
    assert "done 3" in second.wait().stdout


def freeze(script, home):
    """SIGSTOP a script between two of its transactions."""
    with open(home / "write.lock", "ab") as turn:
        portalocker.lock(turn, portalocker.LOCK_EX)
        os.kill(script.pid, signal.SIGSTOP)
        os.waitpid(script.pid, os.WUNTRACED)


def test_a_frozen_process_loses_its_lease_and_its_late_result_is_refused(scripts, home):
    frozen = hanging(scripts, 3, 2, env={"TEAMNB_LEASE": "0.5"})
    freeze(frozen, home)
    assert "done 3" in scripts.run(CHAIN, 3).stdout
    (scripts.cwd / "hang-2").unlink()
    os.kill(frozen.pid, signal.SIGCONT)
    assert "done 3" in frozen.wait().stdout
    assert "stopped renewing" in query(home, "SELECT message FROM failures")[0]
    assert logged(scripts) == [1, 2, 2, 3]


def test_an_expired_lease_that_nobody_reclaimed_is_renewed(scripts, home):
    frozen = hanging(scripts, 1, 1, env={"TEAMNB_LEASE": "0.2"})
    freeze(frozen, home)
    until(lambda: query(home, "SELECT 1 FROM holders WHERE expires < (julianday() - 2440587.5) * 86400"))
    os.kill(frozen.pid, signal.SIGCONT)
    (scripts.cwd / "hang-1").unlink()
    assert "done -1000" in frozen.wait().stdout
    assert query(home, "SELECT * FROM failures") == []


def test_restarting_a_kernel_costs_no_attempt(kernel, home):
    kernel.run("""
        import time, teamnb
        room = teamnb.room("Lab")
        room.add("member", run=lambda turn: time.sleep(600))
        room.assign("work", to="member")
    """)
    until(lambda: query(home, "SELECT 1 FROM runs"))
    kernel.restart()
    assert query(home, "SELECT stop_reason FROM runs") == ["shutdown"]


def test_four_processes_share_one_room_and_no_task_runs_twice(scripts, home):
    code = """
        import sys, teamnb

        def note(turn):
            with open("log", "a") as log:
                print(turn.text, file=log)

        room = teamnb.room("Lab")
        room.add("member", run=note)
        for n in range(500):
            room.assign(str(int(sys.argv[1]) * 500 + n), to="member", isolated=n % 2)
        assert room.wait()
    """
    writers = [scripts.start(code, n) for n in range(4)]
    until(lambda: (scripts.cwd / "log").exists(), explain=writers[0].describe)
    while any(writer.returncode is None for writer in writers):
        invariants.check(home)
    assert [writer.wait().stderr for writer in writers] == [""] * 4
    assert sorted(logged(scripts)) == list(range(2000))
    assert query(home, "SELECT count(*) FROM events WHERE kind = 'task_completed'") == [2000]


def test_each_process_runs_only_the_members_whose_code_it_holds(scripts, room):
    other = scripts.start("""
        import os, time, teamnb
        room = teamnb.room("Lab")
        room.add("there", run=lambda turn: os.getpid())
        room.resume()
        print("ready")
        time.sleep(600)
    """).wait_for("ready")
    room.add("here", run=lambda turn: [*turn.results, os.getpid()])
    task = room.assign("pid", to="here", after=room.assign("pid", to="there"))
    assert room.wait()
    assert task.result == [other.pid, os.getpid()]
    other.kill()
    assert "'there' is offline" in room.assign("again", to="there").wait(timeout=30).message


def test_a_killed_process_s_member_is_offline_before_anything_waits(room, scripts):
    other = scripts.start("""
        import time, teamnb
        room = teamnb.room("Lab")
        room.add("there", run=lambda turn: 1)
        room.assign("Go", to="there").wait()
        print("ready")
        time.sleep(600)
    """).wait_for("ready")
    assert room.members()[1].state == "idle"
    other.kill()
    assert room.members()[1].state == "offline"


def test_a_few_rounds_of_the_crash_soak_lose_and_repeat_nothing(scripts):
    script = scripts.run("import json, rigs.soak; print(json.dumps(rigs.soak.soak(5)))", timeout=600)
    totals = json.loads(script.stdout)
    assert totals["rounds"] == 5
    assert totals["runs_killed"]
    assert totals["compactions"]


def test_two_processes_that_sleep_past_their_leases_lose_no_run(scripts, home):
    short = {"TEAMNB_LEASE": "4"}
    working = hanging(scripts, 1, 1, env=short)
    watching = scripts.start(CHAIN, 1, env=short).wait_for("assigned")
    until(lambda: len(query(home, "SELECT * FROM holders")) == 2)
    freeze(working, home)
    freeze(watching, home)
    until(lambda: not query(home, "SELECT 1 FROM holders WHERE expires > (julianday() - 2440587.5) * 86400"))
    # The one with nothing to do wakes first, and has a look round before the other does.
    before = query(home, "SELECT max(expires) FROM holders")
    os.kill(watching.pid, signal.SIGCONT)
    until(lambda: query(home, "SELECT max(expires) FROM holders") != before)
    os.kill(working.pid, signal.SIGCONT)
    (scripts.cwd / "hang-1").unlink()
    assert "done -1000" in watching.wait().stdout
    assert logged(scripts) == [1]


FORKING = """
    import os, sys, time, teamnb
    room = teamnb.room("Lab")
    room.add("member", run=lambda turn: time.sleep(600))
    task = room.assign("work", to="member")
    while task.state != "running":
        time.sleep(0.01)
"""


def test_a_forked_child_that_exits_takes_nothing_from_its_parent(scripts, home):
    scripts.start(f"""{FORKING}
    if not os.fork():
        try:
            teamnb.Hub()
        except teamnb.TeamError as error:
            print(error)
        sys.exit()
    os.wait()
    print("alone")
    time.sleep(600)
    """).wait_for("was open in the process that forked").wait_for("alone")
    [holder] = query(home, "SELECT holder FROM runs WHERE state = 'running'")
    assert not has_died(home, holder)


def test_a_forked_child_that_outlives_its_parent_keeps_none_of_its_locks(scripts, home):
    parent = scripts.start(f"""{FORKING}
    if not (child := os.fork()):
        time.sleep(120)
        os._exit(0)
    print(child)
    teamnb.default_hub()._engine.store.write(None, lambda tx: (print("writing"), time.sleep(600)))
    """).wait_for("writing")
    try:
        parent.kill()
        with open(home / "write.lock", "ab") as turn:
            portalocker.lock(turn, portalocker.LOCK_EX | portalocker.LOCK_NB)
        assert has_died(home, *query(home, "SELECT holder FROM runs"))
    finally:
        os.kill(int(parent.stdout.split()[0]), signal.SIGKILL)
