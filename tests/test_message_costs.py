"""What talking costs: the size of prompts, their stable prefix, and growth with history."""

import itertools
import json
import sqlite3

import pytest
from rigs.provider import call
from rigs.talking import Cast, query, step

import teamnb
from teamnb.testing import ScriptedModel

NAMES = ["researcher", "implementer", "reviewer", "writer"]


@pytest.fixture
def cast(provider):
    return Cast(provider)


def added(request, own):
    return len(json.dumps(request.messages)) + len(json.dumps(request.body["tools"])) - len(own)


@pytest.mark.parametrize("give", ["assign", "say"])
@pytest.mark.parametrize(("size", "limit"), [(1, 1500), (4, 3000)])
def test_a_workers_first_request_adds_little_to_the_users_own_words(hub, cast, give, size, limit):
    room = hub.room("Release Lab")
    for name in NAMES[:size]:
        cast.add(room, name, instructions="Find what changed.")
    getattr(room, give)("List the changes", to="researcher")
    assert room.wait()
    assert added(cast.provider.requests[0], "Find what changed.List the changes") < limit


def test_a_chat_starts_small_and_the_guide_brings_the_other_tools_for_good(hub, cast):
    chat = hub.agent("researcher", "", **cast.model).chat()
    cast.script("researcher", call("guide_read"))
    chat.say("Hello").replies()
    chat.say("Again").replies()
    first, second, third = cast.provider.requests
    assert added(first, "Hello") < 1500
    assert "needs_help" in cast.results("researcher")[0]
    assert {"history_read", "room_list", "question_ask", "team_propose"} <= set(second.tools)
    assert third.tools == second.tools


def test_each_request_begins_with_the_whole_of_the_previous_one(room, cast):
    cast.add(room, "worker", "In prose.")
    cast.add(room, "talker")
    hire = call("member_add", name="extra", instructions="Help.")
    plan = call("task_assign", tasks=[step("a", "worker"), step("b", "worker", "a")])
    cast.add(room, "boss", hire, call("room_create", name="Side"), plan, call("task_wait"), leader=True)
    for number in range(2):
        room.say(f"Note {number}", to="talker").replies()
        assert room.wait(room.lead(f"Job {number}"))
    for name, count in {"worker": 3, "talker": 2, "boss": 6}.items():
        assert len(cast.requests(name)) == count
        for earlier, later in itertools.pairwise(cast.requests(name)):
            assert later.messages[: len(earlier.messages)] == earlier.messages
            assert later.body["tools"] == earlier.body["tools"]


def test_the_digest_ends_the_prompt(hub, cast):
    room = hub.room("Lab", goal="Ship it")
    cast.add(room, "ann", call("question_ask", text="When?"), role="reviewer")
    cast.add(room, "bob")
    room.wait(room.assign("Plan", to="ann"))
    room.say("Status?", to="bob").replies()
    assert cast.told("bob").split("Status?\n\n[Digest]\n")[1].splitlines() == [
        "Room Lab: active",
        "Goal: Ship it",
        "Members: owner (a person); ann (reviewer, waiting); bob (contributor, you)",
        "Last events: task waiting, message, delivery queued",
        "Open question: ann to owner",
    ]


def test_the_store_grows_in_step_with_the_messages(hub, room):
    def size_after(count):
        for _ in range(count):
            room.say("x" * 200)
        assert room.wait()
        return query(hub, "PRAGMA page_count")[0][0]

    model = ScriptedModel(then=lambda prompt: model.prompts.clear() or "y" * 200)
    room.add("ann", model=model, context_window=8000)
    first = size_after(500)
    assert size_after(500) <= 2.2 * first
    assert query(hub, "SELECT count(*) FROM messages") == [(2000,)]
    assert query(hub, "SELECT count(*) FROM calls WHERE purpose = 'reply'") == [(1000,)]


def test_a_message_after_ten_thousand_takes_no_more_work_than_an_early_one(home, monkeypatch):
    steps, connect = itertools.count(), sqlite3.connect

    def counting(*arguments, **options):
        connection = connect(*arguments, **options)
        connection.set_progress_handler(lambda: next(steps) * 0, 10)
        return connection

    def work():
        before = next(steps)
        room.say("Hello", to="ann").replies()
        room.wait()
        room.history(limit=5)
        return next(steps) - before

    monkeypatch.setattr(sqlite3, "connect", counting)
    with teamnb.Hub(home) as hub:
        room = hub.room("Lab")
        room.add("ann", model=ScriptedModel(then="Hello."))
        room.add("bob", run=lambda turn: "Noted.")
        early = max(work() for _ in range(5))
        for _ in range(5000):
            room.say("Note", to="bob")
        assert room.wait()
        # A single scan of the history would take thousands of these steps.
        assert 20 < early < 1000
        assert work() < early + 500
