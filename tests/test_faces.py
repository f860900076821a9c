"""Goals, admission, roles and questions. Every face must give the same results and the same errors."""

from contextlib import contextmanager

import pytest
from rigs.faces import FACES

import teamnb
from teamnb.domain.errors import ConflictError, InvalidError, NotAllowedError, NotFoundError


@pytest.fixture(params=FACES, ids=lambda face: face.__name__)
def face(request, parties):
    return request.param(parties)


@pytest.fixture
def owner(face):
    return face.owner()


@pytest.fixture
def bob(face, room):
    bob = face.person("bob")
    room.admit("bob")
    return bob


@contextmanager
def refused(kind, message):
    with pytest.raises(teamnb.TeamError) as refusal:
        yield
    assert (refusal.type, str(refusal.value)) == (kind, message)


def only_the_owner(operation):
    return refused(NotAllowedError, f"Only the owner may call {operation} in 'Lab', and 'bob' is contributor.")


def standing(room, name):
    return next((each.role, each.state) for each in room.status().members if each.name == name)


def test_a_goal_goes_through_its_states_and_the_room_follows(room, owner, bob):
    with refused(ConflictError, "'Lab' has no goal. The owner sets one with /team-goal-set."):
        owner("goal_share")
    for who, operation, arguments, states in [
        (owner, "goal_set", {"goal": "Ship it"}, ("proposed", "forming")),
        (owner, "goal_share", {}, ("shared", "active")),
        (bob, "goal_publish", {"kind": "decision", "text": "Use SQLite"}, ("shared", "active")),
        (bob, "goal_publish", {"kind": "start"}, ("in_progress", "active")),
        (bob, "goal_publish", {"kind": "blocked", "text": "No data"}, ("blocked", "blocked")),
        (bob, "goal_publish", {"kind": "update", "text": "Still none"}, ("blocked", "blocked")),
        (bob, "goal_publish", {"kind": "resumed"}, ("in_progress", "active")),
        (bob, "goal_publish", {"kind": "achieved"}, ("achieved", "active")),
        (owner, "goal_publish", {"kind": "refine", "text": "Shorter"}, ("refining", "active")),
        (bob, "goal_publish", {"kind": "progress"}, ("in_progress", "active")),
        (bob, "goal_publish", {"kind": "achieved"}, ("achieved", "active")),
        (owner, "goal_close", {"summary": "Shipped"}, ("closed", "completed")),
        (owner, "room_archive", {}, ("closed", "archived")),
    ]:
        who(operation, **arguments)
        assert (room.goal_state, room.state) == states, (operation, arguments)
    assert (room.goal, room.summary) == ("Ship it", "Shipped")
    assert "Ship it" in bob("status_read")
    with refused(ConflictError, "'Lab' is closed, so it is read-only. Open a room with another name."):
        bob("goal_publish", kind="update", text="Late")


def test_a_goal_refuses_moves_out_of_turn(room, owner, bob):
    with only_the_owner("goal_set"):
        bob("goal_set", goal="Mine")
    owner("goal_set", goal="Ship it")
    hint = "The owner shares it first, with /team-goal-share."
    with refused(ConflictError, f"The goal is proposed, and `resumed` needs it to be blocked. {hint}"):
        bob("goal_publish", kind="resumed")
    with refused(ConflictError, f"The goal is proposed, and `close` needs it to be achieved. {hint}"):
        owner("goal_close")
    with refused(ConflictError, "'Lab' is forming. Close it first, with room.close(summary) or /team-goal-close."):
        owner("room_archive")
    with refused(InvalidError, "This needs some text, to say what is to be done or what has happened."):
        bob("goal_publish", kind="update")
    for operation in ("goal_share", "goal_close", "room_archive"):
        with only_the_owner(operation):
            bob(operation)
    assert "published" not in set(room.frames.events().kind)


def test_publishing_to_an_agent_wakes_it_unless_that_is_turned_off(hub, room, bob):
    room.add("echo", run=lambda turn: turn.text)
    bob("goal_publish", kind="update", text="Check the tests", to="echo")
    assert room.wait()
    assert room.frames.tasks().result.tolist() == ["Check the tests"]
    hub.room("Lab", auto_execute=False)
    bob("goal_publish", kind="update", text="And the docs", to="echo")
    assert len(room.frames.tasks()) == 1


def test_the_owner_admits_and_denies(room, face, owner, bob):
    carol = face.person("carol", "observer")
    face.person("dan")
    with refused(NotAllowedError, "Only a member may call status_read in 'Lab', and 'carol' is pending."):
        carol("status_read")
    with only_the_owner("member_admit"):
        bob("member_admit", name="carol")
    owner("member_admit", name="Carol")
    owner("member_deny", name="dan", why="Not now")
    assert [each.name for each in room.status().members] == ["owner", "bob", "carol"]
    assert "carol" in carol("status_read")
    message = "Only a member who is not an observer may call goal_publish in 'Lab', and 'carol' is observer."
    with refused(NotAllowedError, message):
        carol("goal_publish", kind="update", text="Hi")
    with refused(NotFoundError, "No invitation 999 in 'Lab'. room.invitations() lists them."):
        owner("invitation_revoke", invitation=999)
    unused = room.invite()
    owner("invitation_revoke", invitation=unused.id)
    assert unused.state == "revoked"


def test_roles_are_proposed_approved_denied_and_edited(room, owner, bob):
    bob("role_set", role="reviewer")
    assert standing(room, "bob") == ("reviewer", "active")
    bob("role_set", role="contributor")
    bob("role_propose", name="scribe", description="Takes notes")
    bob("role_propose", name="jester")
    with refused(ConflictError, "The role 'scribe' is already proposed."):
        bob("role_propose", name="Scribe")
    with only_the_owner("role_approve"):
        bob("role_approve", name="scribe")
    with refused(NotAllowedError, "A room has one owner. Only they can change that, with room.hand_over(member)."):
        bob("role_set", role="owner")
    owner("role_deny", name="jester", why="No")
    owner("role_approve", name="scribe")
    owner("role_update", name="scribe", description="Keeps the minutes")
    assert room.roles()[5:] == [("scribe", "Keeps the minutes", "approved"), ("jester", "", "denied")]
    assert standing(room, "bob") == ("scribe", "active")
    owner("role_set", role="supervisor", member="bob")
    assert standing(room, "bob") == ("supervisor", "active")


def test_only_the_one_asked_answers_and_they_wait_until_then(room, owner, bob):
    bob("member_state", state="idle")
    assert standing(room, "bob") == ("contributor", "idle")
    owner("question_put", to="bob", text="Which day?")
    (question,) = room.requests()
    assert standing(room, "bob") == ("contributor", "waiting")
    with refused(NotAllowedError, f"Question {question.id} was put to 'bob', and only they can answer it."):
        owner("request_answer", request=question.id, text="Monday")
    bob("request_answer", request=question.id, text="Friday")
    assert (question.response, standing(room, "bob")) == ("Friday", ("contributor", "idle"))
    with refused(ConflictError, f"Request {question.id} was already answered."):
        bob("request_answer", request=question.id, text="Sunday")


def test_sync_gives_each_member_each_event_once(room, owner, bob):
    room.say("First words")
    assert "First words" in bob("room_sync")
    room.say("Second words")
    again = bob("room_sync")
    assert ("First words" in again, "Second words" in again) == (False, True)
    assert "First words" in owner("room_sync")


def test_the_owner_leaves_only_after_handing_over(room, owner, bob):
    with refused(ConflictError, "The owner leaves only after handing the room over: room.hand_over(member)."):
        owner("room_leave")
    owner("room_hand_over", to="bob")
    assert (standing(room, "bob"), room.me.role) == (("owner", "active"), "supervisor")
    owner("room_leave")
    bob("goal_set", goal="Go on alone")
    assert room.me.state == "left"
