"""Lasting agents, and adding, changing and removing members."""

import threading

import pytest
from rigs.processes import until
from rigs.provider import Provider, call, hang
from rigs.talking import Cast, texts

import teamnb
from teamnb.domain.errors import ConflictError, InvalidError, LimitError, NotAllowedError, NotFoundError
from teamnb.testing import ScriptedModel


@pytest.fixture
def cast(provider):
    return Cast(provider)


def echo(turn):
    return turn.text


def test_a_lasting_agent_keeps_its_definition_and_what_it_was_told_across_a_restart(home, cast):
    with teamnb.Hub(home) as hub:
        ada = hub.agent("Ada", "Be brief.", **cast.model, permission="read", reasoning="low")
        ada.chat().say("The code word is pelican.").replies()
    with teamnb.Hub(home) as hub:
        ada = hub.agent("ada")
        assert (ada.name, ada.instructions, ada.permission, ada.reasoning) == ("Ada", "Be brief.", "read", "low")
        assert texts(ada.chat().say("What is the code word?").replies()) == ["ok"]
        assert len(hub.rooms()) == 1
    assert cast.told("Ada").count("pelican") == 1


def test_a_lasting_agent_has_a_context_of_its_own_in_each_room(hub, room, cast):
    ada = hub.agent("Ada", "", **cast.model)
    room.add(ada)
    ada.chat().say("A private matter").replies()
    room.say("A public matter").replies()
    assert "A public matter" in cast.told("Ada")
    assert "private matter" not in cast.told("Ada")


def test_an_agent_is_offline_until_its_code_is_bound_again(home):
    with teamnb.Hub(home) as hub:
        hub.agent("Ada", run=echo).chat()
    with teamnb.Hub(home) as hub:
        chat = hub.agent("Ada").chat()
        message = chat.say("Hello")
        assert chat.members()[1].state == "offline"
        assert chat.wait(message).reason == "needs_you"
        hub.agent("Ada", run=echo)
        assert texts(message.replies()) == ["Hello"]
        assert chat.members()[1].state == "idle"


def test_a_chat_is_usable_after_its_agent_was_removed_or_it_was_closed(hub):
    ada = hub.agent("Ada", run=echo)
    ada.chat().remove(ada)
    assert texts(ada.chat().say("Back?").replies()) == ["Back?"]
    ada.chat().close()
    assert texts(ada.chat().say("Again").replies()) == ["Again"]
    assert [each.name for each in hub.rooms()] == ["Chat with Ada", "Chat with Ada 2"]


def test_a_room_overrides_the_model_from_the_next_run_and_only_there(hub, room, cast):
    ada, release = hub.agent("Ada", "", **cast.model), threading.Event()
    room.add(ada)
    cast.script("Ada", hang(release, call("guide_read")), "own", then="own")
    first = room.say("One")
    until(lambda: cast.provider.open_streams)
    with Provider("override") as other:
        room.use_model("other", base_url=other.url)
        release.set()
        assert texts(first.replies()) == ["own"]
        assert texts(room.say("Two").replies()) == ["override"]
        assert texts(ada.chat().say("Three").replies()) == ["own"]
        room.use_model(None)
        assert texts(room.say("Four").replies()) == ["own"]


def test_an_agent_made_on_a_members_key_follows_a_change_of_its_model(home, provider):
    for model in ("first", "second"):
        with teamnb.Hub(home) as hub:
            room = hub.room("Lab")
            room.add("worker", model=model, base_url=provider.url, api_key="sk-kept-in-memory-only")
            assert room.wait(room.lead(f"A job on {model}"))
    assert [request.body["model"] for request in provider.requests] == ["first", "second"]


def test_removing_a_busy_member_closes_its_stream_and_the_rest_go_on(room, cast):
    cast.add(room, "busy", hang())
    cast.add(room, "other")
    running, queued = room.assign("One", to="busy"), room.assign("Two", to="busy")
    until(lambda: cast.provider.open_streams)
    room.remove("busy")
    assert room.wait(room.assign("Three", to="other"))
    assert (running.state, queued.state) == ("cancelled", "cancelled")
    until(lambda: cast.provider.disconnects)
    with pytest.raises(NotFoundError, match="Members: owner, other"):
        room.say("Hello", to="busy")


def test_a_removed_members_tasks_can_go_to_another(room, cast):
    cast.add(room, "busy", hang())
    room.add("heir", run=echo)
    first = room.assign("One", to="busy")
    second = room.assign("Two", to="busy", after=[first])
    until(lambda: cast.provider.open_streams)
    room.remove("busy", reassign_to="heir")
    assert room.wait(first, second)
    assert (first.result, second.result) == ("One", "Two")


def test_a_member_removed_without_interruption_finishes_its_run_and_starts_no_other(room, cast):
    release = threading.Event()
    cast.add(room, "busy", hang(release))
    running, queued = room.assign("One", to="busy"), room.assign("Two", to="busy")
    until(lambda: cast.provider.open_streams)
    room.remove("busy", interrupt=False)
    release.set()
    assert room.wait(running)
    assert queued.state == "cancelled"


def test_an_interrupted_member_goes_on_with_its_inbox(room, cast):
    cast.add(room, "busy", hang())
    running, queued = room.assign("One", to="busy"), room.assign("Two", to="busy")
    until(lambda: cast.provider.open_streams)
    room.interrupt("busy")
    assert room.wait(queued)
    assert running.state == "cancelled"


def test_a_renamed_member_keeps_its_id_and_context(room, cast):
    member = cast.add(room, "ann")
    cast.add(room, "bob")
    room.say("Remember the pelican", to="ann").replies()
    room.rename("ann", "Anna Lee")
    assert room.say("@anna lee well?").replies()[0].sender == member.name == "Anna Lee"
    assert cast.told("Anna Lee").count("pelican") == 1
    assert room.history()[0].to == ["Anna Lee"]
    with pytest.raises(ConflictError, match="already has a member"):
        room.rename("bob", "ANNA LEE")


def test_an_agent_cannot_rename_a_person(room):
    def boss(turn):
        with pytest.raises(NotAllowedError, match="only the owner"):
            turn.room.rename("owner", "nobody")
        return "refused"

    room.add("boss", run=boss, leader=True)
    task = room.lead("Go")
    assert room.wait(task)
    assert task.result == "refused"


def test_denied_tools_are_neither_shown_nor_run(room, cast, tmp_path):
    denied = ["write_file", "message_send"]
    cast.add(room, "ann", call("write_file", path="a.txt", text="x"), denied_tools=denied)
    cast.add(room, "bob")
    room.say("Go", to="ann").replies()
    assert "read_file" in cast.requests("ann")[0].tools
    assert not set(denied) & set(cast.requests("ann")[0].tools)
    assert "no such tool" in cast.results("ann")[0]
    assert not list(tmp_path.rglob("a.txt"))


def test_names_and_limits_are_checked_when_a_member_is_added(hub, room):
    with pytest.raises(ConflictError, match="a person"):
        room.add("Owner", run=echo)
    with pytest.raises(InvalidError, match="one owner"):
        room.add("ann", run=echo, role="owner")
    hub.settings.max_members = 2
    room.add("ann", model=ScriptedModel())
    with pytest.raises(LimitError, match="max_members"):
        room.add("bob", run=echo)
    assert [each.name for each in room.members()] == ["owner", "ann"]


def test_a_renamed_member_keeps_its_key_when_another_takes_its_name(room, provider, model):
    room.add("a", **model, api_key="the-first-members-key")
    room.rename("a", "b")
    for _ in range(2):
        room.add("a", **model, api_key="the-second-members-key")
    assert all(room.assign("Go", to=name).wait() for name in "ba")
    assert [request.key for request in provider.requests] == ["the-first-members-key", "the-second-members-key"]
