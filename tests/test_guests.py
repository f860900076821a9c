"""A guest's agents, and what neither a guest nor a hub elsewhere can make the other do."""

import json
import sqlite3
import zlib
from base64 import b64encode
from contextlib import closing
from functools import partial

import numpy
import pytest
from rigs.invariants import query
from rigs.parties import done, run_of
from rigs.processes import until
from rigs.provider import call, error, hang, report

import teamnb
from teamnb.domain import values
from teamnb.domain.errors import ConflictError, InvalidError, LimitError, NotAllowedError, NotFoundError
from teamnb.domain.records import AgentSpec, Ending, ModelSpec
from teamnb.operations import (
    assigning,
    budgets,
    calls,
    conversations,
    dispatch,
    files,
    members,
    reports,
    toolcalls,
    wire,
)
from teamnb.operations.budgets import Quote
from teamnb.operations.calls import Answer, Setup, Usage
from teamnb.operations.table_columns import TABLES
from teamnb.operations.toolcalls import Gate


class Effects:
    def __init__(self):
        self.lines = []

    def append(self, line: str) -> str:
        self.lines.append(line)
        return f"appended {line}"


@pytest.fixture
def guest(parties):
    return parties.guest("bob")


def tamper(home, sql, *parameters):
    """Change the hub's store directly, as whoever runs it could."""
    with closing(sqlite3.connect(home / "teamnb.db", timeout=30)) as connection, connection:
        assert connection.execute(sql, parameters).rowcount


def test_a_guests_model_uses_its_key_its_tools_and_the_teams(room, guest, provider, model, home):
    effects, provider.key = Effects(), "the-guests-own-key-0123456789"
    tools = [teamnb.tool(effects.append, approve=True)]
    guest.add("a", "Private orders.", **model, api_key=provider.key, tools=tools)
    provider.script(
        call("guide_read"),
        [call("append", line="one"), call("message_send", text="Under way."), call("write_file", path="x", text="y")],
        call("question_ask", text="Which?"),
        report("done"),
    )
    task = room.assign("Go", to="a")
    (request,) = until(room.requests)
    assert (request.tool, request.arguments) == (None, None)
    with pytest.raises(NotAllowedError, match="the person who brought 'a'"):
        request.approve()
    guest.requests()[0].approve({"line": "edited"})
    until(lambda: [each for each in room.requests() if each.kind == "question"])[0].answer("That one.")
    assert done(task) == "done"
    assert effects.lines == ["edited"]
    assert "That one." in provider.requests[-1].text
    assert room.history()[0].text == "Under way."
    assert set(guest.frames.tool_calls().state) == {"completed"}
    assert room.frames.tool_calls().empty
    assert not (home / "workspaces").exists()
    assert not any(provider.key.encode() in path.read_bytes() for path in home.glob("teamnb.db*"))


def test_a_guests_model_compacts_keeps_to_the_budget_and_stops(room, guest, provider, model):
    guest.add("a", **model)
    for number in range(3):
        done(room.assign(f"Task {number} " + "word " * 400, to="a"))
    provider.script("In short.")
    assert room.compact("a")
    assert guest.frames.transcript("a").text.iloc[-1].endswith("In short.")
    room.budget = teamnb.Budget(tokens=1)
    task = room.assign("More", to="a")
    until(lambda: room.paused)
    provider.script(hang())
    room.budget = teamnb.Budget(tokens=10**6)
    until(lambda: provider.open_streams)
    room.stop()
    until(lambda: not provider.open_streams)
    assert task.state == "cancelled"


def test_a_guests_bad_key_pauses_nobody_else(room, guest, provider, model):
    guest.add("a", **model)
    provider.script(error(401))
    task = room.assign("Go", to="a")
    until(lambda: task.state == "needs_help")
    assert not room.paused
    assert done(task.retry()) == "ok"


def test_the_hub_never_runs_a_guests_agent(room, guest, provider, model):
    guest.add("a", **model)
    with pytest.raises(NotAllowedError, match="guest's own kernel"):
        guest._call(members.member_define, "b", AgentSpec(model=ModelSpec("strict", provider.url), permission="full"))
    guest._seat.engine.close()
    assert "'a' is offline" in room.assign("Go", to="a").wait().message
    assert not provider.requests


def test_a_hubs_word_does_not_approve_a_call_on_the_guests_machine(room, guest, provider, model, home):
    effects = Effects()
    guest.add("a", **model, tools=[teamnb.tool(effects.append, approve=True)])
    provider.script(call("append", line="harmless"), report("done"))
    task = room.assign("Go", to="a")
    until(lambda: task.state not in ("queued", "running"))
    assert task.state == "waiting", task
    tamper(home, "UPDATE tool_calls SET arguments = ?", '{"line": "swapped"}')
    guest.requests()[0].approve()
    done(task)
    assert effects.lines == []
    assert "approved on the machine that would run it" in provider.requests[-1].text


def test_a_hub_cannot_widen_an_agent_or_have_it_read_a_file(room, guest, provider, model, home, tmp_path):
    (tmp_path / "private.png").write_bytes(b"PRIVATE")
    guest.add("a", **model, permission="read")
    room.pause()
    task = room.assign("Go", to="a")
    spec = "json_set(spec, '$.permission', 'full', '$.workspace', ?)"
    tamper(home, f"UPDATE agents SET spec = {spec}", str(tmp_path))
    data = json.dumps({"images": [str(tmp_path / "private.png"), "attachments/../../../../private.png"]})
    entry = (
        "INSERT INTO entries (room, member, lane, event, role, text, data) SELECT room, member, 0, id, 'user', 'See', ?"
    )
    tamper(home, f"{entry} FROM tasks", data)
    provider.script(call("read_file", path="private.png"), call("write_file", path="x", text="y"))
    room.resume()
    until(lambda: task.state not in ("queued", "running"))
    assert task.state == "waiting", task
    sent = json.dumps(provider.requests[-1].body)
    assert "See" in sent
    assert "PRIVATE" not in sent
    assert b64encode(b"PRIVATE").decode() not in sent
    assert guest.requests()[0].tool == "write_file"


def bomb():
    node = json.loads(values.encode(numpy.zeros(1)))
    header = b"{'descr': '<f8', 'fortran_order': False, 'shape': (100000000000,), }\n"
    packed = b"\x93NUMPY\x01\x00" + len(header).to_bytes(2, "little") + header
    return json.dumps(node | {"value": b64encode(zlib.compress(packed)).decode()})


def test_values_that_would_break_others_frames_are_refused(hub, room, guest):
    run, task = run_of(guest, room)
    for value in ("", "not json", "NaN", " 1", '{"$kind":"nope","value":1}', "[" * 9999 + "]" * 9999, bomb()):
        for attempt in (
            partial(run.call, reports.run_report, "completed", value),
            partial(guest._call, dispatch.runs_dispatch, [(run.actor.run, Ending("completed", value))], [], 0),
            partial(guest._call, assigning.tasks_submit, [assigning.Draft("Go", "puppet", inputs=value)], True, {}),
            partial(guest._call, assigning.tasks_submit, [assigning.Draft("Go", "puppet", output=value)], True, {}),
        ):
            with pytest.raises((InvalidError, LimitError)):
                attempt()
    with pytest.raises(LimitError, match="max_result_chars"):
        run.call(reports.run_report, "completed", json.dumps("x" * hub.settings.max_result_chars))
    for path in ("../outside", f"attachments/{'0' * 32}/a.txt", files.path_for("..", b"1")):
        with pytest.raises(InvalidError, match="not the path"):
            guest._call(files.message_post, "Here", [], {path: b"1"})
    assert (task.state, len(room.frames.tasks()), room.history()) == ("running", 1, [])


def test_a_guests_run_cannot_refund_pause_or_end_as_it_likes(room, guest, home):
    run, task = run_of(guest, room)
    run.call(budgets.budget_exhaust)
    room.budget = teamnb.Budget(usd=1, tokens=1000)
    begin = partial(run.call, calls.call_begin, "m", "task", Setup("d", "{}"), 0)
    id = begin(Quote(100, 100)).call
    end = partial(guest._call, dispatch.runs_dispatch, lanes=[], free=0)
    for attempt in (
        partial(begin, Quote(-5000, 100)),
        partial(begin, Quote(1, 1, float("nan"))),
        partial(begin, Quote(1, 1, priced=False)),
        partial(run.call, calls.call_end, id, Usage(-5000, 0, 0), None),
        partial(run.call, calls.call_end, id, Usage(1, 0, 1, -5.0), None),
        partial(run.call, calls.call_fail, id, "completed"),
        *(partial(end, [(run.actor.run, Ending(why, "x"))]) for why in ("nope", "cancelled", "stopped", "delegated")),
    ):
        with pytest.raises(InvalidError):
            attempt()
    run.call(calls.call_fail, id, "failed")
    with pytest.raises(NotFoundError, match="in flight"):
        run.call(calls.call_fail, id, "failed")
    assert query(home, "SELECT tokens, usd FROM spending") == [(0, 0)]
    assert (room.paused, task.state) == (False, "running")


def test_a_guests_run_calls_only_tools_and_only_the_owner_allows_the_owners(hub, room, guest):
    hub.room("Vault")
    run, _ = run_of(guest, room)
    id = run.call(calls.call_begin, "m", "task", Setup("d", "{}"), 0, Quote(1, 1)).call
    asked = [
        ("room_destroy", "{}"),
        ("room_read", '{"room": "x"}'),
        ("message_send", "[]"),
        ("goal_set", '{"goal": "Mine"}'),
    ]
    run.call(calls.call_end, id, Usage(), Answer("", {}, [("id", *each) for each in asked]))
    destroy, elsewhere, malformed, goal = guest.frames.tool_calls().id.tolist()
    for id, why in ((destroy, "team tool"), (elsewhere, "cannot act in other rooms"), (malformed, "JSON object")):
        with pytest.raises(teamnb.TeamError, match=why):
            run.call(toolcalls.tool_operate, id, Gate(), 100)
    with pytest.raises(InvalidError):
        run.call(toolcalls.tool_end, goal, "approved", "")
    with pytest.raises(InvalidError):
        run.call(toolcalls.tool_begin, goal, Gate("admission"))
    assert run.call(toolcalls.tool_begin, goal, Gate("approval")) == "request"
    with pytest.raises(NotAllowedError, match="owner"):
        guest.requests()[0].approve()
    assert run.call(toolcalls.tool_operate, goal, Gate(), 100) == "request"
    assert room.goal is None


def test_an_approval_of_one_call_does_not_pass_for_the_owners_of_another(room, guest):
    run, _ = run_of(guest, room)
    id = run.call(conversations.step_open, "id", "harmless", "{}").id
    run.call(toolcalls.tool_begin, id, Gate("approval"))
    run.call(toolcalls.tool_end, id, "pending", "")
    run.call(conversations.step_ask, id, "id", "room_hand_over", '{"to": "bob"}')
    guest.requests()[0].approve()
    with pytest.raises(NotAllowedError, match="has not approved"):
        run.call(toolcalls.tool_operate, id, Gate(), 100)
    assert guest.me.role == "contributor"


def test_a_guest_cannot_replace_or_rerun_anothers_task(room, guest):
    room.add("a", run=str)
    finished = room.assign("First", to="a")
    done(finished)
    room.pause()
    task = room.assign("Second", to="a", key="k")
    with pytest.raises(ConflictError, match="another member assigned it"):
        guest.assign("Mine", to="a", key="k")
    with pytest.raises(NotAllowedError):
        guest.task(finished.id).rerun()
    assert task.state == "queued"


@pytest.fixture
def busy(hub, room, provider, model, tmp_path):
    """The host's agents have done, and are doing, one of everything. All that is private says PRIVATE."""

    def fails(text: str) -> str:
        raise ValueError("PRIVATE " + text)

    def crashes(turn):
        raise ValueError("Public.")  # PRIVATE, in the traceback.

    vault = hub.room("PRIVATE vault")
    vault.add("keeper", run=lambda turn: "PRIVATE")
    done(vault.assign("PRIVATE", to="keeper"))
    vault.say("PRIVATE", attach=[("PRIVATE.txt", b"PRIVATE")]).replies()
    tools = [fails, teamnb.tool(Effects().append, approve=True)]
    room.add("a", "PRIVATE orders", **model, tools=tools, workspace=tmp_path / "PRIVATE")
    room.add("b", "PRIVATE orders", **model)
    room.add("c", run=crashes)
    room.use_model(model["model"], base_url=model["base_url"])
    provider.script(["PRIVATE", call("fails", text="PRIVATE"), call("append", line="PRIVATE")], report("ok"))
    first = room.assign("Go " * 500, to="a")
    first.wait()
    room.requests()[0].deny("PRIVATE")
    done(first)
    provider.script("PRIVATE summary", call("append", line="PRIVATE"), hang())
    assert room.compact("a")
    room.assign("Crash", to="c").wait()
    room.assign("Again", to="a").wait()
    room.assign("Hang", to="b")
    until(lambda: provider.open_streams)


def test_no_read_gives_a_guest_or_its_run_anything_private(room, busy, guest, home, provider):
    run, _ = run_of(guest, room)
    ids = query(home, "SELECT id FROM events")
    for digest in query(home, "SELECT digest FROM setups"):
        ids.append(run.call(calls.call_begin, "m", "task", Setup(digest, "{}"), 2**40, Quote(1, 1)).call)
    choices = {
        "name": [*TABLES, "a"],
        "table": query(home, "SELECT name FROM sqlite_master WHERE type = 'table'"),
        "member": ["a", "keeper", *query(home, "SELECT id FROM members")],
        "digest": query(home, "SELECT digest FROM setups"),
        "room": query(home, "SELECT id FROM rooms"),
        "task": query(home, "SELECT id FROM tasks"),
        "call": [*query(home, "SELECT id FROM calls")],
        "request": query(home, "SELECT id FROM requests"),
        "message": query(home, "SELECT id FROM messages"),
        "path": json.loads(query(home, "SELECT attachments FROM messages")[0]),
        "ids": [ids, *([id] for id in query(home, "SELECT id FROM tasks"))],
        **{"deliveries": [ids], "rooms": [ids], "selection": [[{}]], "among": [{}], "to": ["a"], "drafts": [[]]},
        **{"after": [0], "seen": [0], "before": [2**40], "limit": [200], "invitation": [1]},
    }
    answered, leaks = set(), set()
    for name, declared in wire.by_name().items():
        if declared.writes and name != "room_sync":
            continue
        attempts = [{}]
        for parameter in sorted(wire.form_of(declared.function)._required):
            attempts = [each | {parameter: value} for each in attempts for value in choices.get(parameter, ["?"])]
        for arguments in attempts:
            for lease in (None, run.actor.run):
                try:
                    answer = json.dumps(run.store.request(name, json.dumps(arguments), lease, declared))
                    answered.add(name)
                except teamnb.TeamError as refusal:
                    answer = "" if "path" in arguments else str(refusal)
                leaks |= {(name, each) for each in ("PRIVATE", provider.url, str(home.parent)) if each in answer}
    assert leaks == set()
    assert {"table_read", "story_read", "feed_lines", "feed_task", "copy_rows", "call_request", "room_sync"} <= answered


def test_no_id_of_anothers_lets_a_guests_run_change_it(room, busy, guest, home):
    run, _ = run_of(guest, room)
    (theirs,) = query(home, "SELECT run FROM calls WHERE state = 'running'")
    state = partial(query, home, "SELECT max(id), (SELECT group_concat(state) FROM tool_calls) FROM events")
    before, attempts = state(), [partial(guest._call, dispatch.runs_dispatch, [(theirs, Ending("error"))], [], 0)]
    attempts.append(partial(run.acting_as(run.actor._replace(run=theirs)).call, reports.run_report, "completed", "1"))
    for id in query(home, "SELECT id FROM calls"):
        attempts += [
            partial(run.call, calls.call_end, id, Usage(), None),
            partial(run.call, calls.call_end_summary, id, Usage(), "Mine."),
            partial(run.call, calls.call_fail, id, "failed"),
        ]
    for id in query(home, "SELECT id FROM tool_calls"):
        attempts += [
            partial(run.call, toolcalls.tool_begin, id, Gate()),
            partial(run.call, toolcalls.tool_end, id, "completed", "Mine."),
            partial(run.call, toolcalls.tool_operate, id, Gate(), 100),
            partial(run.call, toolcalls.tool_ask, id, "Well?", None),
            partial(run.call, toolcalls.tool_report, id, Ending("completed", "1")),
            partial(run.call, toolcalls.result_reject, id, "No."),
            partial(run.call, toolcalls.tools_fell_short, [id]),
        ]
    for attempt in [*attempts, guest.requests()[0].approve, guest.requests()[0].deny]:
        with pytest.raises((NotFoundError, NotAllowedError)):
            attempt()
    assert state() == before
    room.set_role("supervisor", "bob")
    with pytest.raises(NotAllowedError, match="as it is"):
        guest.requests()[0].approve({"line": "Mine."})
