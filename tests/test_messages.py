"""Who a message reaches, what comes back, and what is kept."""

import threading

import pytest
from rigs.processes import until
from rigs.provider import call, error, hang
from rigs.talking import Cast, query, texts

import teamnb
from teamnb.domain.errors import ConflictError, InvalidError, LimitError, NotFoundError


@pytest.fixture
def cast(provider):
    return Cast(provider)


def echo(turn):
    return f"re: {turn.text}"


@pytest.fixture
def trio(room):
    for name in ("ann", "bob", "Code Reviewer"):
        room.add(name, run=echo)
    return room


def senders(message):
    return sorted(reply.sender for reply in message.replies())


def test_only_those_who_are_named_answer(trio):
    assert senders(trio.say("Hi", to=' "@ANN" ')) == ["ann"]
    assert senders(trio.say("@bob and @code reviewer, look")) == ["Code Reviewer", "bob"]
    assert senders(trio.say("What did @bob mean?", to=["ann", "Ann"])) == ["ann"]


@pytest.mark.parametrize("text", ["Hello", "Hello @all"])
def test_a_broadcast_has_a_result_for_each_agent(trio, text):
    trio.add("watcher", run=echo, role="observer")
    trio.pause()
    message = trio.say(text)
    states = {each.member: each.state for each in message.deliveries}
    assert states == {"ann": "queued", "bob": "queued", "Code Reviewer": "queued", "watcher": "recorded"}
    assert trio.history()[0].deliveries == message.deliveries
    assert texts(trio.history()) == [text]
    trio.resume()
    assert {(reply.reply_to, *reply.to) for reply in message.replies()} == {(message.id, "owner")}
    assert len(message.replies()) == 3


def test_a_room_can_send_what_names_nobody_to_its_leader(hub, trio):
    trio.add("bob", run=echo, leader=True)
    assert senders(hub.room("Lab", unaddressed="leader").say("Hello")) == ["bob"]


@pytest.mark.parametrize(("text", "to"), [("Hi", ["ann", "code reviwer"]), ("@ann @codereviwer hi", None)])
def test_a_misspelt_name_lists_the_members_and_queues_nothing(hub, trio, text, to):
    with pytest.raises(NotFoundError, match=r"Did you mean 'Code Reviewer'\? Members: owner, ann, bob, Code Reviewer"):
        trio.say(text, to=to)
    assert trio.history() == query(hub, "SELECT id FROM tasks") == []


def test_a_blank_or_oversized_message_is_refused(hub, trio):
    hub.settings.max_message_chars = 10
    with pytest.raises(InvalidError, match="needs some text"):
        trio.say(" \n")
    with pytest.raises(InvalidError, match="to= is empty"):
        trio.say("Hi", to=[])
    with pytest.raises(LimitError, match="max_message_chars"):
        trio.say("x" * 11)
    assert trio.history() == []


def test_each_reply_is_tied_to_its_own_message_in_order(trio):
    sent = [trio.say("Same" if number < 2 else "Other", to="ann") for number in range(3)]
    replies = [reply for message in reversed(sent) for reply in message.replies()][::-1]
    assert [reply.reply_to for reply in replies] == [message.id for message in sent]
    assert texts(replies) == ["re: Same", "re: Same", "re: Other"]
    assert [reply.id for reply in replies] == sorted(reply.id for reply in replies)


def test_one_members_failure_loses_no_other_reply_and_is_said(trio, cast, capsys):
    cast.add(trio, "broken", then=error(500, "The server is on fire."))
    assert len(trio.say("Hello").replies()) == 3
    assert "on fire" in "".join(capsys.readouterr())


def test_a_key_sends_once_even_after_the_roster_changes_or_the_room_closes(trio):
    first = trio.say("Hello", key="k")
    assert trio.say("Hello", key="k").deliveries == first.deliveries
    trio.wait()
    trio.add("late", run=echo)
    trio.remove("bob")
    trio.close()
    again = trio.say("Hello", key="k")
    assert (again.id, len(again.replies()), len(trio.history())) == (first.id, 3, 4)


@pytest.mark.parametrize(("text", "to"), [("Other", "ann"), ("Hi", "bob"), ("Hi", ["ann", "late"]), ("Hi", None)])
def test_a_key_with_other_text_or_recipients_is_a_conflict(trio, text, to):
    trio.say("Hi", to="ann", key="k")
    trio.add("late", run=echo)
    with pytest.raises(ConflictError, match="Use another key"):
        trio.say(text, to=to, key="k")


def test_history_comes_in_pages_and_reading_clears_unread(trio):
    for number in range(5):
        trio.say(str(number), to="ann").replies()
    assert trio.unread == 5
    assert texts(trio.history(before=trio.say("5", to="owner").id - 1, limit=1)) == ["re: 4"]
    trio.say("6", to="ann").replies()
    assert trio.unread == 1
    pages = [trio.history(limit=4)]
    while pages[0]:
        pages.insert(0, trio.history(before=pages[0][0], limit=4))
    assert [len(page) for page in pages] == [0, 1, 4, 4, 4]
    assert (pages[1][0].text, trio.unread) == ("0", 0)


@pytest.mark.parametrize("arguments", [{"limit": 0}, {"limit": "5"}, {"before": "yesterday"}])
def test_history_refuses_a_bad_page(room, arguments):
    with pytest.raises(InvalidError):
        room.history(**arguments)


def test_a_run_sees_the_last_unseen_messages_once_and_can_page_back(hub, room, cast):
    hub.settings.history_in_prompt = 2
    cast.add(room, "ann")
    room.add("bob", run=lambda turn: None)
    notes = [room.say(f"note-{number}", to="bob") for number in range(4)]
    room.say("First", to="ann").replies()
    room.say("Second", to="ann").replies()
    assert [cast.told("ann").count(note.text) for note in notes] == [0, 0, 1, 1]
    cast.script("ann", call("history_read", before=notes[2].id))
    room.say("Third", to="ann").replies()
    assert [cast.told("ann").count(note.text) for note in notes] == [1, 1, 1, 1]


def test_a_burst_of_messages_reaches_a_model_once_each(room, cast):
    cast.add(room, "ann")
    room.pause()
    sent = [room.say(f"note-{number}") for number in range(3)]
    room.resume()
    assert room.wait()
    assert [cast.told("ann").count(each.text) for each in sent] == [1, 1, 1]


def test_members_share_messages_but_not_instructions_or_tool_traces(room, cast):
    def lookup() -> str:
        return "private trace"

    cast.add(room, "ann", call("lookup"), "public answer", instructions="private orders", tools=[lookup])
    cast.add(room, "bob", [call("history_read"), call("room_read"), call("task_read")], leader=True)
    room.say("Go", to="ann").replies()
    room.say("And you?", to="bob").replies()
    assert "public answer" in cast.told("bob")
    assert "private trace" not in cast.told("bob")
    assert "private orders" not in cast.told("bob")


def test_a_message_taken_by_a_killed_process_is_in_the_context_once(home, scripts, cast):
    cast.script("ann", hang())
    code = """
        import sys, teamnb
        room = teamnb.room("Lab")
        room.add("ann", model="scripted", base_url=sys.argv[1])
        room.say("The pelican has landed").replies()
    """
    script = scripts.start(code, cast.provider.url)
    until(lambda: cast.provider.open_streams, 60, explain=script.describe)
    script.kill()
    with teamnb.Hub(home) as hub:
        assert hub.room("Lab").wait()
        assert texts(hub.room("Lab").history()) == ["The pelican has landed", "ok"]
    assert cast.told("ann").count("pelican") == 1


def test_a_message_claimed_but_not_yet_in_the_context_survives_a_kill(home, scripts, cast):
    code = """
        import sys, threading, teamnb
        from teamnb.agents import loop

        async def stall(*arguments):
            print("claimed")
            threading.Event().wait()

        loop.run_model = stall
        room = teamnb.room("Lab")
        room.add("ann", model="scripted", base_url=sys.argv[1])
        room.say("The pelican has landed").replies()
    """
    scripts.start(code, cast.provider.url).wait_for("claimed").kill()
    with teamnb.Hub(home) as hub:
        assert hub.room("Lab").wait()
    assert [request.text.count("pelican") for request in cast.provider.requests] == [1]


def test_speakers_in_a_discussion_take_turns_and_hear_each_other(room, cast):
    cast.add(room, "ann", "a-one", "a-two")
    cast.add(room, "bob", "b-one", "b-two")
    cast.add(room, "cy")
    assert texts(room.discuss("Tabs?", among=["ann", "bob"]).replies()) == ["a-one", "b-one", "a-two", "b-two"]
    assert [cast.told("bob").count(said) for said in ("a-one", "b-one", "a-two")] == [1, 1, 1]
    assert not cast.requests("cy")


def test_a_discussion_keeps_its_order_when_a_speaker_is_removed_or_fails(hub, room, cast):
    release = threading.Event()
    cast.add(room, "ann", hang(release, "a-one"), "a-two")
    cast.add(room, "gone")
    room.add("broken", run=lambda turn: 1 / 0)
    cast.add(room, "cy", "c-one", "c-two")
    topic = room.discuss("Tabs?")
    until(lambda: cast.provider.open_streams)
    room.remove("gone")
    assert query(hub, "SELECT count(*) FROM tasks WHERE state = 'waiting'") == [(5,)]
    release.set()
    assert texts(topic.replies()) == ["a-one", "c-one", "a-two", "c-two"]


@pytest.mark.parametrize("arguments", [{"rounds": 0}, {"rounds": 1.5}, {"among": ["owner"]}, {"among": []}])
def test_a_discussion_that_cannot_be_held_is_refused(trio, arguments):
    with pytest.raises(InvalidError):
        trio.discuss("Tabs?", **arguments)
    assert trio.history() == []


def test_nothing_cleared_comes_back_through_a_prompt(room, cast):
    cast.add(room, "ann", "pelican noted", hang())
    cast.add(room, "bob", leader=True)
    room.say("The word is pelican", to="ann").replies()
    room.wait(room.assign("Spell pelican", to="bob", key="pelican"))
    room.assign("Draw a pelican", to="ann")
    until(lambda: len(cast.provider.requests) == 3)
    room.clear()
    assert (room.history(), room.unread) == ([], 0)
    cast.script("bob", [call("history_read"), call("task_read"), call("room_read")])
    assert len(room.say("What was said?").replies()) == 2
    assert not [request for request in cast.provider.requests[3:] if "pelican" in str(request.body)]


def test_a_closed_room_is_read_only_and_keeps_its_history(trio):
    def stuck(turn):
        raise teamnb.NeedsHelp("Which one?")

    trio.add("stuck", run=stuck)
    task = trio.assign("Go", to="stuck")
    trio.say("Hi", to="ann")
    trio.wait()
    trio.close("All done.")
    trio.close()
    assert task.state == "cancelled"
    changes = [lambda: trio.say("More"), lambda: trio.ask("ann", "?"), lambda: trio.add("cy", run=echo), trio.clear]
    for change in changes:
        with pytest.raises(ConflictError, match="closed"):
            change()
    assert texts(trio.history()) == ["Hi", "re: Hi"]
