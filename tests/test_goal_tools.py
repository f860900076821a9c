"""Goal, role, state and admission operations, given to an agent by name."""

import pytest
from rigs.provider import call, report

from teamnb.operations.tools import BY_NAME

NAMES = [each.__name__ for each in BY_NAME]


def results(provider):
    return [message["content"] for message in provider.requests[-1].messages if message["role"] == "tool"]


def test_an_agent_has_them_only_when_given_them(room, provider, model):
    room.add("plain", **model)
    room.add("given", **model, tools=NAMES)
    assert room.assign("Go", to="plain").wait()
    assert room.assign("Go", to="given").wait()
    assert not set(NAMES) & set(provider.requests[0].tools)
    assert set(NAMES) <= set(provider.requests[1].tools)


def test_an_agent_publishes_syncs_and_proposes_a_role(hub, provider, model):
    room = hub.room("Lab", goal="Ship it")
    room.add("a", **model, tools=NAMES)
    room.add("b", run=lambda turn: "checked")
    provider.script(
        [call("goal_publish", kind="start", text="Check it", to="b"), call("role_propose", name="scribe")],
        [call("status_read"), call("room_sync"), call("role_list"), call("member_state", state="idle")],
        call("role_set", role="supervisor"),
    )
    assert room.assign("Go", to="a").wait()
    status, sync, roles, _, refusal = results(provider)[2:7]
    assert '"goal_state":"in_progress"' in status
    assert "published" in sync
    assert "scribe" in roles
    assert "Only the owner" in refusal
    assert room.frames.tasks().result.tolist() == ["ok", "checked"]


@pytest.mark.parametrize("approved", [True, False])
def test_what_is_the_owners_to_do_waits_for_the_owner(hub, room, provider, model, approved):
    bob = hub.join(room.invite(reusable=True), name="bob")
    room.add("a", **model, tools=["member_admit", "goal_set"], permission="full")
    provider.script([call("member_admit", name="bob"), call("goal_set", goal="Ship it")], report("done"))
    task = room.assign("Go", to="a")
    assert task.wait().reason == "needs_you"
    assert (bob.me.state, room.goal) == ("pending", None)
    for request in room.requests()[1:]:
        request.approve() if approved else request.deny()
    assert task.wait()
    assert (bob.me.state, room.goal) == (("active", "Ship it") if approved else ("pending", None))


def test_an_agent_never_gets_a_letter_that_signs_the_owner_in(room, provider, model):
    room.add("a", **model, tools=["invitation_create"])
    provider.script(call("invitation_create", myself=True))
    task = room.assign("Go", to="a")
    task.wait()
    room.requests()[0].approve()
    assert task.wait()
    assert "never given to an agent" in results(provider)[0]
    assert room.invitations() == []
