"""Whole trials on workers."""

import os
import signal
import threading

import pytest
from rigs import invariants
from rigs.processes import until
from rigs.provider import call, report
from rigs.signals import Flag, Log

import teamnb

pytestmark = pytest.mark.cluster


@pytest.fixture
def hub(home):
    with teamnb.Hub(home) as hub:
        yield hub
    invariants.check(home)


def relay(room, steps):
    room.add("counter", run=lambda turn: 1 + sum(turn.results))
    last = ()
    for _ in range(steps):
        last = room.assign("Count", to="counter", after=last)
    room.say("Hello", to="counter")
    room.wait()
    return {"count": last.result, "pid": os.getpid()}


def test_trials_run_on_the_workers_and_their_rooms_come_back_as_if_run_here(hub, executor, cluster):
    hub.room("Before").add("other", run=print)
    there = teamnb.trials(relay, {"steps": [1, 3]}, repeats=2, hub=hub, cluster=executor)
    here = teamnb.trials(relay, {"steps": [1, 3]}, repeats=2, hub=hub, name="here")
    assert set(there.pid) == set(cluster.workers)
    same = ["steps", "repeat", "count", "stop_reason", "calls", "reused"]
    assert there[same].equals(here[same])
    frames = [hub.room(found.room.iloc[-1]).frames for found in (there, here)]
    for name, columns in (("tasks", ["text", "assignee", "result"]), ("messages", ["sender", "text"])):
        assert getattr(frames[0], name)()[columns].equals(getattr(frames[1], name)()[columns])
    tasks = frames[0].tasks()
    assert [list(each) for each in tasks.after] == [[], [tasks.id[0]], [tasks.id[1]]]
    assert len(hub.rooms()) == 9
    for cluster_given in (executor, None):
        again = teamnb.trials(relay, {"steps": [1, 3]}, repeats=2, hub=hub, cluster=cluster_given)
        assert (again.reused.all(), list(again.pid)) == (True, list(there.pid))


def test_usage_contexts_and_files_come_back_and_can_be_replayed_there(hub, executor, provider, model, tmp_path):
    def write(room, text):
        room.add("writer", **model, price=(1, 1))
        room.assign(text, to="writer").wait()
        return len(room.say("Look", to="writer", attach=[("a.txt", b"attached")]).replies())

    provider.script(call("write_file", path="out/note", text="kept"), report("Written"))
    live = teamnb.trials(write, {"text": ["Write"]}, hub=hub, cluster=executor, export=tmp_path / "tapes")
    room = hub.room(live.room[0])
    assert (live.calls[0], live.cost[0]) == (3, pytest.approx(room.frames.calls().cost.sum()))
    assert "Wrote 4 characters." in list(room.frames.transcript("writer").text)
    assert (room.members()[1].workspace / "out" / "note").read_text() == "kept"
    assert [each.read_bytes() for each in hub.home.glob("attachments/*/*")] == [b"attached"]
    replayed = teamnb.trials(write, {"text": ["Write"]}, hub=hub, cluster=executor, replay=tmp_path / "tapes")
    assert (replayed.replayed[0], replayed.stop_reason[0], len(provider.requests)) == (True, "completed", 3)
    assert [each.name for each in hub.rooms()] == [live.room[0], replayed.room[0]]


def test_errors_and_budgets_are_rows_and_a_retry_keeps_the_earlier_room(hub, executor):
    large = os.urandom(200_000)

    def trial(room, steps):
        return len(large) / steps and relay(room, steps)

    options = {"hub": hub, "cluster": executor, "budget": teamnb.Budget(runs=2)}
    for retry in (False, True):
        found = teamnb.trials(trial, {"steps": [0, 1, 5]}, retry=retry, **options)
        assert list(found.stop_reason) == ["error", "completed", "budget"]
        assert list(found.reused) == [False, retry, False]
    assert "ZeroDivisionError" in found.error[0]
    assert len(hub.rooms()) == 5


def test_nothing_starts_unless_everything_can_be_sent(hub, executor):
    lock = threading.Lock()
    with pytest.raises(teamnb.TeamError, match=r"The function .* reaches `lock`"):
        teamnb.trials(lambda room: lock.locked(), {}, hub=hub, cluster=executor)
    with pytest.raises(teamnb.TeamError, match=r"The setting .* reaches `lock`"):
        teamnb.trials(lambda room, fn: 1, {"fn": [len, lambda: lock]}, hub=hub, cluster=executor)
    assert hub.rooms() == []


def test_an_interrupt_stops_the_trials_on_the_workers(hub, executor):
    began, cut_off = Flag(), Flag()

    def endless(room):
        try:
            while True:
                began.set()
                room.wait()
        finally:
            cut_off.set()

    threading.Thread(target=lambda: began.wait(60) and os.kill(os.getpid(), signal.SIGINT), daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        teamnb.trials(endless, {}, hub=hub, cluster=executor)
    assert cut_off.wait(30)


@pytest.mark.parametrize(("on_lost", "stop_reason", "starts"), [("retry", "completed", 2), ("fail", "lease_lost", 1)])
def test_a_trial_whose_worker_dies_starts_again_only_as_the_settings_say(
    hub, cluster, executor, on_lost, stop_reason, starts
):
    hub.settings.on_lost, began = on_lost, Log()

    def fragile(room):
        began.append(os.getpid())
        return len(began) > 1 or threading.Event().wait(120)

    killer = threading.Thread(target=lambda: cluster.kill(until(lambda: list(began))[0]))
    killer.start()
    found = teamnb.trials(fragile, {}, hub=hub, cluster=executor)
    killer.join()
    assert (found.stop_reason[0], len(began), found.cost.isna()[0]) == (stop_reason, starts, on_lost == "fail")
    again = teamnb.trials(fragile, {}, hub=hub, cluster=executor)
    assert (again.stop_reason[0], again.reused[0], len(hub.rooms())) == ("completed", on_lost == "retry", 1)
