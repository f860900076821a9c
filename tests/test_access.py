"""Every operation against every role and member state, and the form that each takes on the wire."""

import inspect
import json
from pathlib import Path
from typing import get_type_hints

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from rigs.parties import run_of

import teamnb
from teamnb.domain.errors import ConflictError, NotAllowedError
from teamnb.domain.records import Actor
from teamnb.operations import wire
from teamnb.operations.declare import OPERATIONS, authorise

TABLE = {
    "hub": """agent_define agent_read agent_rows changes_since chat_open feed_agents feed_last_event feed_rooms
        fork_bind hub_call_request hub_context_read hub_sweep hub_table_read hub_warnings_read invitation_accept
        key_holder open_room_ids receipts_expire replay_open room_names room_open room_owners room_prune seat_find
        server_port server_record trial_find worker_renew worker_start workers_leave trial_adopt""",
    "knock": "membership_read replay_digest room_leave tools_offered",
    "read": """attachment_read batch_counts batch_dormant batch_leftovers batch_rows batch_spent
        call_request context_read
        copy_extent copy_file copy_rows feed_erased feed_events_after feed_events_before feed_lines feed_lines_again
        feed_live_runs feed_members feed_outline feed_requests feed_runs feed_task feed_tasks feed_totals
        history_read is_guest
        last_event member_model member_presence member_read member_rows member_state message_deliveries message_page
        message_replies open_count request_list request_read request_work role_list room_fork room_list room_read
        room_status room_sync standing_of_room standing_of_tasks status_read story_read sync_due table_read task_read
        task_status unread_clear unread_count warnings_read mail_take""",
    "speak": """goal_publish member_remove message_post message_send question_put request_answer request_approve
        request_deny role_propose role_set team_propose question_open""",
    "assign": """batch_cancel batch_retry batch_target member_define task_assign task_cancel task_identities
        member_held_as task_rerun task_retry tasks_submit""",
    "hold": """agent_operate agents_in holder_hold holder_leave holder_renew holds_with_work hub_outlook
        rooms_to_run runs_dispatch runs_ended""",
    "manage": """discussion_start leader_find member_add member_attach member_edit member_interrupt member_rename
        member_seat member_update room_close room_create""",
    "decide": "room_compact room_pause room_resume room_stop",
    "own": """budget_set goal_close goal_set goal_share invitation_create invitation_list invitation_read
        invitation_revoke member_admit member_deny role_approve role_deny role_update room_archive room_clear
        room_destroy room_hand_over room_use_model trial_end trial_interrupt""",
    "run": """budget_exhaust call_begin call_end call_end_summary call_fail call_hold_up call_summary context_advance
        context_compact context_prompt context_prose context_situation guide_read guide_was_read replay_align
        code_has_run replay_hold replay_notice
        replay_begin replay_end replay_standing replay_work result_reject run_progress run_report run_sender
        run_wait_on small_footing
        task_wait tool_ask tool_begin tool_end tool_history tool_operate tool_report tools_fell_short
        tasks_unfinished
        conversation_find conversation_keep conversation_say step_ask step_close step_open step_read steps_settle""",
}
WORKS = "knock read speak assign hold"
MAY = {
    "owner": f"{WORKS} manage decide own",
    "supervisor": f"{WORKS} manage decide",
    "contributor": WORKS,
    "reviewer": WORKS,
    "scribe": WORKS,
    "observer": "knock read",
}


def named(groups):
    return {name for group in groups.split() for name in TABLE[group].split()}


def let_through(channel):
    """Over RPC, with an argument that no operation takes, so that those which are allowed still change nothing."""
    found = set()
    for name, declared in wire.by_name().items():
        with pytest.raises(teamnb.TeamError) as refusal:
            channel.store.request(name, '{"no_such_argument":1}', channel.actor.run, declared)
        if "no_such_argument" in str(refusal.value):
            found.add(name)
        else:
            assert refusal.type in (NotAllowedError, ConflictError), (name, refusal.value)
    return found


def authorised(hub, actor):
    def passes(declared):
        try:
            hub._engine.store.read(actor, lambda tx: authorise(tx, declared))
        except NotAllowedError:
            return False
        return True

    return {name for name, declared in wire.by_name().items() if passes(declared)}


def test_the_table_has_every_operation_once_and_the_server_finds_them_all():
    listed = [name for names in TABLE.values() for name in names.split()]
    assert sorted(listed) == sorted(wire.by_name()) == sorted(function.__name__ for function in OPERATIONS)
    package = Path(teamnb.__file__).parent
    declaring = {path.parent.name for path in package.rglob("*.py") if "\n@operation(" in path.read_text()}
    assert declaring == {"operations"}


@pytest.mark.parametrize("role", MAY)
def test_what_each_role_may_call_in_each_state(hub, room, parties, role):
    room.propose_role("scribe").approve()
    guest = parties.knock("bob", "contributor" if role == "owner" else role)
    channel = guest._seat.channel

    def check(expected):
        assert let_through(channel) == authorised(hub, channel.actor) == named(expected)

    check("knock")
    room.admit("bob")
    if role == "owner":
        room.hand_over("bob")
    check(MAY[role])
    guest.set_state("idle")
    check(MAY[role])
    if role == "owner":
        guest.hand_over("owner")
    if role != "observer":
        room.ask("bob", "Well?")
    check(MAY["supervisor" if role == "owner" else role])
    guest.leave()
    assert let_through(channel) == set()
    assert authorised(hub, channel.actor) == named("knock")


def test_a_denied_member_may_call_nothing(hub, room, parties):
    channel = parties.knock("bob", "supervisor")._seat.channel
    room.deny("bob")
    assert let_through(channel) == set()
    assert authorised(hub, channel.actor) == named("knock")


def test_what_the_hub_and_a_guests_run_may_call(hub, room, parties):
    assert authorised(hub, Actor()) == named("hub hold")
    run, _ = run_of(parties.guest("bob"), room)
    assert let_through(run) == authorised(hub, run.actor) == named("knock read speak assign run")


def test_a_pending_member_reads_nothing_and_a_guest_stays_in_its_room_and_role(hub, room, parties):
    hub.room("Vault").add("keeper", run=str)
    guest = parties.knock("bob")
    assert repr(guest) == "<Room 'Lab': bob is pending>"
    for attempt in (guest.status, guest.history, guest.frames.events, lambda: guest.publish("update", "Hi")):
        with pytest.raises(NotAllowedError, match="'bob' is pending"):
            attempt()
    room.admit("bob")
    for attempt, why in [
        (lambda: guest.say("Hi", to="Vault/keeper"), "cannot reach other rooms"),
        (lambda: guest.set_role("owner"), "one owner"),
        (lambda: guest.set_role("supervisor"), "Only the owner"),
        (lambda: guest.hand_over("bob"), "Only the owner"),
        (lambda: guest.add("boss", run=str, leader=True), "add a leader"),
    ]:
        with pytest.raises(NotAllowedError, match=why):
            attempt()
    answer = parties.raw(guest).exchange(
        json.dumps({"jsonrpc": "2.0", "id": 1, "method": "room_status", "room": hub.room("Vault")._seat.id})
    )
    assert "Lab" in answer["result"]
    assert guest.me.role == "contributor"


def values_of(hint):
    """Any value of a type. Where the type says `Any`, that is JSON."""
    origin, parts = getattr(hint, "__origin__", None), getattr(hint, "__args__", ())
    kind = getattr(origin, "__name__", type(hint).__name__)
    if hint is float:
        return st.floats(allow_nan=False, allow_infinity=False)
    if str(hint) == "typing.Any":
        return st.none() | st.integers() | st.text(max_size=3)
    if hasattr(hint, "_fields"):
        return st.builds(hint, *map(values_of, get_type_hints(hint).values()))
    if kind in ("Union", "UnionType"):
        return st.one_of(*map(values_of, parts))
    if kind in ("list", "Sequence"):
        return st.lists(values_of(parts[0]), min_size=1, max_size=2)
    if kind == "Set":
        return st.sets(values_of(parts[0]), max_size=2)
    if kind == "dict":
        return st.dictionaries(*map(values_of, parts), min_size=1, max_size=2)
    if kind == "tuple":
        repeated = parts[-1] is ...
        return st.lists(values_of(parts[0]), max_size=2).map(tuple) if repeated else st.tuples(*map(values_of, parts))
    return st.from_type(hint)


@settings(derandomize=True, max_examples=4, deadline=None, suppress_health_check=list(HealthCheck), database=None)
@pytest.mark.parametrize("name", sorted(named(" ".join(TABLE.keys() - {"hub"}))))
@given(data=st.data())
def test_arguments_and_results_come_through_the_wire_unchanged(name, data):
    function = wire.by_name()[name].function
    form, hints = wire.form_of(function), get_type_hints(function)
    arguments = {each: data.draw(values_of(hints[each])) for each in list(inspect.signature(function).parameters)[1:]}
    assert form.read_arguments(json.loads(form.write_arguments((), arguments))) == arguments
    result = data.draw(values_of(hints["return"]))
    back = form.read_result(json.loads(wire.dump(result)))
    assert (back, type(back)) == (result, type(result))
