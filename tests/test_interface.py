"""The public interface as a whole: its names, its docstrings, and whose handles it takes."""

import asyncio
import inspect

import pytest
from rigs.members import Gate, echo

import teamnb

CLASSES = [each for name in teamnb.__all__ if inspect.isclass(each := getattr(teamnb, name))]
COLUMNS = {
    "members": "name role state model permission",
    "messages": "id time sender to text reply_to run",
    "tasks": "id text assignee state after attempts result created finished",
    "runs": "id member task attempt state stop_reason started finished duration input_tokens output_tokens cost",
    "calls": "id run member model purpose input_tokens cached_tokens output_tokens cost duration replayed",
    "tool_calls": "id run member tool arguments result state duration",
    "failures": "id time member task run kind message retried traceback",
    "events": "id time kind actor cause data",
    "transcript": "position run role text tool",
    "warnings": "sign member task evidence",
}


def public(kind, test):
    return {name: each for name, each in inspect.getmembers(kind, test) if not name.startswith("_")}


def test_every_public_name_has_a_docstring():
    found = {name: getattr(teamnb, name) for name in teamnb.__all__}
    for kind in CLASSES:
        own = public(kind, lambda each: inspect.isfunction(each) or isinstance(each, property))
        found |= {f"{kind.__name__}.{name}": each for name, each in own.items()}
    assert [name for name, each in found.items() if not each.__doc__] == []


def test_every_signature_can_be_shown_without_the_extras(scripts):
    scripts.run("""
        import inspect, sys
        sys.modules.update(dict.fromkeys("cryptography distributed matplotlib mcp websockets".split()))
        import teamnb
        found = [getattr(teamnb, name) for name in teamnb.__all__]
        found += [each for kind in found if inspect.isclass(kind) for name, each in inspect.getmembers(kind)
                  if not name.startswith("_")]
        for each in found:
            if inspect.isfunction(each := getattr(each, "fget", each)) or each is teamnb.Hub:
                inspect.signature(each)
    """)


def test_a_function_may_be_annotated_with_names_that_are_not_defined(hub, room):
    def member(turn: Later):  # noqa: F821
        return 1

    def check(result: Later):  # noqa: F821
        return result == 1

    def trial(room: Later, size: Later):  # noqa: F821
        return size

    room.add("a", run=member)
    assert room.assign("Go", to="a", check=check, output=frozendict(type="integer")).wait()
    assert list(teamnb.trials(trial, {"size": [2]}, hub=hub).score) == [2]


def test_every_method_of_a_room_can_be_awaited(room):
    assert public(room.aio, inspect.iscoroutinefunction).keys() == public(teamnb.Room, inspect.isfunction).keys()
    assert repr(asyncio.run(room.aio.board())) == "<Board of 'Lab'>"


def test_frames_keep_the_columns_that_users_rely_on(hub, room):
    room.add("echo", run=echo)
    for name, columns in COLUMNS.items():
        arguments = ["echo"] * (name == "transcript")
        assert set(columns.split()) <= set(getattr(room.frames, name)(*arguments))
        assert {"room", *columns.split()} <= set(getattr(hub.frames, name)(*arguments))


@pytest.fixture
def twins(tmp_path):
    """A room in each of two hubs. Given the same calls, they hand out the same ids."""
    with teamnb.Hub(tmp_path / "here") as here, teamnb.Hub(tmp_path / "there") as there:
        yield here.room("Lab"), there.room("Lab")


def test_a_wait_refuses_another_hubs_task_with_the_same_id(twins):
    here, there = twins
    here.add("member", run=echo)
    there.add("member", run=(gate := Gate()))
    own, other = (room.assign("work", to="member") for room in twins)
    assert own.id == other.id
    with pytest.raises(teamnb.TeamError, match="takes this room's tasks"):
        here.wait(other)
    gate.open()


def test_requests_of_two_hubs_are_not_equal(twins):
    own, other = (room.propose_role("editor") for room in twins)
    assert own.id == other.id
    assert twins[0].requests() == [own] != [other]


def test_handles_can_be_shown_after_their_hub_has_closed(home):
    with teamnb.Hub(home) as hub:
        room = hub.room("Lab")
        handles = [room, room.add("a", run=lambda turn: 1), room.assign("x", to="a"), room.invite()]
    assert all("is closed" in repr(each) for each in handles)


def test_a_model_file_that_is_not_there_is_refused_when_its_member_is_added(room):
    with pytest.raises(teamnb.TeamError, match="does not exist"):
        room.add("a", model="local:/nowhere/model.gguf")
    assert [member.name for member in room.members()] == ["owner"]


def test_a_name_that_begins_with_a_tilde_and_is_no_user_is_just_a_name(tmp_path):
    with teamnb.Hub("~draft") as hub:
        room = hub.room("Lab")
        room.add("a", run=lambda turn: "Hello", workspace="~work")
        room.say("Hi").replies()
        room.export("~lab.jsonl")
    assert {"~draft", "~lab.jsonl"} <= {path.name for path in tmp_path.iterdir()}
    assert "Hello" in teamnb.read_transcript("~lab.jsonl").text.tolist()
