"""Each warning sign appears where it should, with its evidence, and not in healthy work."""

import pytest

import teamnb
from teamnb.domain.errors import InvalidError
from teamnb.testing import ScriptedModel, call, report


def fetch(page: int):
    if page < 0:
        raise ValueError("no such page")
    return f"page {page}"


def run(room, *steps):
    room.add("reader", model=ScriptedModel(*steps), tools=[fetch])
    task = room.assign("read", to="reader")
    room.wait()
    return task


def evidence(room, sign):
    (ids,) = room.frames.warnings(sign=sign).evidence
    return room.frames.events(id=ids).kind.tolist()


def test_healthy_work_has_no_signs(room):
    run(room, *(call("fetch", page=page) for page in (1, -1, 2, 3, 4)), "That is all.", report(), "Hello.")
    room.say("thanks").replies()
    room.close()
    assert room.frames.warnings().empty


def test_the_same_call_three_times_is_a_repeated_step(room):
    task = run(room, *(call("fetch", page=page) for page in (1, 2, 1, 3, 1)), report("ok"))
    assert room.frames.warnings()[["sign", "member", "task"]].to_numpy().tolist() == [
        ["repeated_step", "reader", task.id]
    ]
    assert evidence(room, "repeated_step") == ["tool_requested"] * 3
    assert room.frames.warnings(times=4).empty
    assert room.frames.warnings(member="owner").empty


def test_turns_that_learn_nothing_are_no_progress(room):
    run(room, *(call("fetch", page=page) for page in (1, -1, 1, -2, 2)), report("ok"))
    assert room.frames.warnings().sign.tolist() == ["no_progress"]
    assert evidence(room, "no_progress") == ["call_started"] * 3


def test_agents_who_only_talk_make_no_progress(room):
    for name, other in (("ping", "pong"), ("pong", "ping")):
        room.add(name, run=lambda turn, to=other: turn.room.say(turn.text + "!", to=to) and None)
    room.say("go", to="ping")
    room.wait()
    assert set(evidence(room, "no_progress")) == {"message"}


def test_closing_a_room_on_open_work_is_a_sign(room):
    room.add("worker", run=lambda turn: "ok")
    room.pause()
    room.assign("given up earlier", to="worker").cancel()
    task = room.assign("never done", to="worker")
    room.close()
    assert room.frames.warnings().task.tolist() == [task.id]
    assert evidence(room, "closed_with_open_work") == ["task_cancelled", "room_closed"]


def test_reporting_success_over_a_failed_subtask_is_a_sign(room):
    def stuck(turn):
        raise teamnb.NeedsHelp("no idea")

    room.add("worker", run=stuck)
    room.add("boss", run=lambda turn: turn.room.assign("part", to="worker").wait().reason)
    task = room.assign("whole", to="boss")
    room.wait()
    assert room.frames.warnings(task=task).member.tolist() == ["boss"]
    assert evidence(room, "closed_with_open_work") == ["task_assigned", "task_completed"]


def test_success_after_a_failed_tool_call_is_a_sign(room):
    run(room, call("fetch", page=-1), report("It went well."))
    assert evidence(room, "success_after_failed_tool") == ["tool_requested", "task_completed"]


def test_admitting_the_failure_is_not(room):
    run(room, call("fetch", page=-1), report("No such page.", "needs_help"))
    assert room.frames.warnings().empty


def test_a_message_is_unread_until_its_recipient_runs(room):
    room.add("worker", run=lambda turn: "ok")
    room.pause()
    message = room.say("stop!", to="worker")
    assert room.frames.warnings()[["sign", "member", "evidence"]].to_numpy().tolist() == [
        ["unread_message", "worker", [message.id]]
    ]
    room.resume()
    room.wait()
    assert room.frames.warnings().empty


def test_unknown_signs_and_thresholds_are_refused(room):
    with pytest.raises(InvalidError, match="Did you mean 'no_progress'"):
        room.frames.warnings(sign="noprogress")
    with pytest.raises(InvalidError, match="times=1"):
        room.frames.warnings(times=1)
