"""Frames: their columns, dtypes, joins and filters, for a room and across a hub."""

import datetime as dt

import pandas as pd
import pytest
from pydantic import BaseModel
from rigs.provider import call, error, hang, report

import teamnb
from teamnb.domain.errors import InvalidError, NotAllowedError, NotFoundError
from teamnb.frames.building import frame_of
from teamnb.operations import tables
from teamnb.operations.table_columns import TABLES
from teamnb.operations.table_filters import Selection
from teamnb.testing import ScriptedModel
from teamnb.testing import call as step
from teamnb.testing import report as done

NAMES = [*TABLES, "warnings"]


class Fact(BaseModel):
    value: int


def lookup(city: str):
    return {"city": city, "rain": (1, 2)}


def work(turn):
    return 1 / 0 if turn.text == "bad" else turn.inputs


@pytest.fixture
def busy(room):
    model = ScriptedModel(step("lookup", city="Oslo"), done({"value": 3}), then="Hello 🌧")
    room.add("reader", "Look things up.", model=model, tools=[teamnb.tool(lookup, approve=True)])
    room.add("worker", run=work)
    room.assign("weather", to="reader", output=Fact)
    room.assign("blocked", to="worker", after=[room.assign("bad", to="worker")])
    assert room.wait().reason == "needs_you"
    room.requests()[0].approve()
    room.wait()
    room.say("hi", to="reader").replies()
    room.close()
    return room


def dtypes(frame):
    return [(name, str(dtype)) for name, dtype in frame.dtypes.items()]


def test_an_empty_frame_has_the_columns_and_dtypes_of_a_full_one(hub, busy):
    for name in NAMES:
        full = getattr(busy.frames, name)()
        empty = getattr(busy.frames, name)(**{"role": []} if name == "members" else {"member": []})
        assert (full.empty, empty.empty) == (False, True), name
        assert dtypes(empty) == dtypes(full), name
        across = getattr(hub.frames, name)()
        assert dtypes(across) == [("room", "category"), *dtypes(full)]
        pd.testing.assert_frame_equal(getattr(hub.frames.of(busy), name)().drop(columns="room"), full)
    assert dtypes(busy.frames.transcript("worker")) == dtypes(busy.frames.transcript("reader"))


def test_a_hub_with_no_rooms_has_empty_frames(hub):
    assert all(getattr(hub.frames, name)().empty for name in NAMES)


def test_times_durations_and_numbers_have_real_dtypes(busy):
    runs = busy.frames.runs()
    assert {name: str(runs[name].dtype) for name in ("started", "duration", "state", "input_tokens", "cost")} == {
        "started": "datetime64[us, UTC]",
        "duration": "timedelta64[us]",
        "state": "category",
        "input_tokens": "Int64",
        "cost": "Float64",
    }
    assert (runs.finished - runs.started - runs.duration).abs().max() <= pd.Timedelta(1, "us")
    assert abs(pd.Timestamp.now("UTC") - runs.started.min()) < pd.Timedelta(1, "h")


def test_frames_join_on_ids(busy):
    frames = busy.frames
    joined = frames.tool_calls(tool="lookup").merge(frames.tasks(), left_on="task", right_on="id")
    assert joined[["text", "arguments", "result_x"]].to_numpy().tolist() == [
        ["weather", {"city": "Oslo"}, {"city": "Oslo", "rain": (1, 2)}]
    ]
    assert frames.calls().run.isin(frames.runs().id).all()
    assert frames.requests().tool_call.tolist() == joined.id_x.tolist()
    assert frames.events(id=frames.failures().id).kind.tolist() == ["failure"]


def test_a_reply_is_a_run_with_a_message_and_no_task(busy):
    asked, reply = busy.frames.messages().to_dict("records")
    run = busy.frames.runs(message=asked["id"]).iloc[0]
    assert (asked["to"], reply["sender"], reply["text"]) == (["reader"], "reader", "Hello 🌧")
    assert (reply["run"], reply["reply_to"]) == (run.id, asked["id"])
    assert run.task is pd.NA
    assert busy.frames.tasks().text.tolist() == ["weather", "bad", "blocked"]


def test_tasks_give_results_or_the_reason_for_none(room):
    room.add("worker", run=work)
    table = pd.DataFrame({"a": [1, 2]})
    room.assign("table", to="worker", inputs=table)
    room.assign("model", to="worker", inputs=Fact(value=1))
    chain = [room.assign("bad", to="worker")]
    for number in range(3):
        chain.append(room.assign(f"step {number}", to="worker", after=chain[-1:]))
    room.wait()
    tasks = room.frames.tasks()
    pd.testing.assert_frame_equal(tasks.result[0], table)
    assert tasks.result.tolist()[1:3] == [Fact(value=1), None]
    assert tasks.reason.tolist() == [pd.NA, pd.NA, *(task.reason for task in chain)]
    assert room.frames.tasks(limit=1).reason[0] == f"It cannot start because of task {chain[0].id} (failed)."
    assert tasks.after.tolist()[3] == [chain[0].id]


def test_a_cost_that_is_not_known_is_missing_and_never_zero(room, provider):
    room.add("priced", model="m", base_url=provider.url, price=(1, 2), tools=[lookup])
    room.add("unpriced", model="m", base_url=provider.url)
    provider.script(error(429, "Slow down", retry_after=0), call("lookup", city="Oslo"), report("a"), report("b"))
    for name in ("priced", "unpriced"):
        assert room.assign("go", to=name).wait()
    runs, calls = room.frames.runs(), room.frames.calls(member="priced")
    assert calls.state.tolist() == ["rate_limited", "completed", "completed"]
    assert runs.cost[0] == pytest.approx(calls.cost.sum())
    assert runs.cost[0] > 0
    assert runs.cost[1] is pd.NA
    assert runs.input_tokens[1] > 0


def test_one_call_of_unknown_cost_makes_its_runs_cost_unknown(room, provider):
    room.add("priced", model="m", base_url=provider.url, price=(1, 2), tools=[lookup])
    provider.script(call("lookup", city="Oslo"), hang())
    task = room.assign("go", to="priced")
    while len(provider.requests) < 2:
        task.wait(timeout=0.05)
    task.cancel()
    assert room.frames.calls().cost.notna().tolist() == [True, False]
    assert room.frames.runs()[["cost", "input_tokens", "output_tokens"]].isna().all(axis=None)


def test_members_show_their_state_model_and_kind(busy):
    members = busy.frames.members().set_index("name")
    assert members.kind.tolist() == ["person", "model", "function"]
    assert members.loc["reader", ["state", "model", "permission", "tools", "instructions"]].tolist() == [
        *("idle", "function:scripted", "workspace", ["lookup"], "Look things up.")
    ]


def test_a_member_whose_code_is_gone_is_offline(home):
    with teamnb.Hub(home) as hub:
        hub.room("Lab").add("worker", run=work)
    with teamnb.Hub(home) as hub:
        assert hub.frames.members(member="worker").state.tolist() == ["offline"]


def test_names_follow_a_rename_and_outlast_a_removal(room):
    room.add("old", run=work)
    room.assign("go", to="old").wait()
    room.rename("old", "new")
    room.remove("new")
    assert room.frames.runs(member="@NEW").member.tolist() == ["new"]
    assert room.frames.events(kind="task_assigned").data.tolist() == [{"to": "new"}]


def test_a_member_of_another_room_is_named_with_its_room(hub, room):
    hub.room("Other").add("far", run=lambda turn: "ok")
    room.say("hi", to="Other/far")
    room.wait()
    assert room.frames.messages().to[0] == ["Other/far"]
    there = hub.frames.of("other").messages()
    assert (there.room[0], there.sender[0], there.to[0]) == ("Other", "Lab/owner", ["far"])
    assert set(hub.frames.messages().room) == {"Lab", "Other"}


def test_rows_do_not_share_their_dicts(room):
    room.add("worker", run=work)
    room.assign("a", to="worker"), room.assign("b", to="worker")
    first, second = room.frames.events(kind="task_assigned").data
    first["mine"] = 1
    assert second == {"to": "worker"}


def test_filters_choose_rows(busy):
    frames, events = busy.frames, busy.frames.events()
    assert frames.tasks(state=["failed", "cancelled"], member="worker").text.tolist() == ["bad", "blocked"]
    assert frames.runs(stop_reason="error", task=frames.runs().task).member.tolist() == ["worker"]
    assert frames.events(limit=3).id.tolist() == events.id.tolist()[-3:]
    assert frames.events(limit=0).empty
    for moment in events.time.unique():
        assert frames.events(since=moment).id.tolist() == events.id[events.time >= moment].tolist()
        assert frames.events(until=str(moment)).id.tolist() == events.id[events.time < moment].tolist()
    assert len(frames.events(since=dt.timedelta(hours=1), until=dt.date(2999, 1, 1))) == len(events)
    assert frames.events(kind="x' OR 1=1 --").empty


@pytest.mark.parametrize(
    ("filters", "kind", "message"),
    [
        ({"member": "ownr"}, NotFoundError, "No member 'ownr' in 'Lab'. Did you mean 'owner'"),
        ({"state": "complete"}, InvalidError, "Did you mean 'completed'"),
        ({"task": "seven"}, InvalidError, "give an id"),
        ({"member": 3}, InvalidError, "takes text"),
        ({"limit": -1}, InvalidError, "limit=-1"),
        ({"limit": 1.5}, InvalidError, "limit=1.5"),
        ({"since": "soon"}, InvalidError, "since='soon'"),
        ({"since": ""}, InvalidError, "since=''"),
        ({"since": 5}, InvalidError, "since=5"),
        ({"until": dt.datetime(2027, 1, 1)}, InvalidError, "with a time zone"),
    ],
)
def test_a_filter_that_could_never_match_is_refused(room, filters, kind, message):
    with pytest.raises(kind, match=message):
        room.frames.tasks(**filters)


def test_a_member_sees_neither_anothers_insides_nor_another_room(hub, room):
    seen = {}

    def secret(word: str):
        raise ValueError("hidden-error")

    def spy(turn):
        frames = turn.room.frames
        seen.update({name: getattr(frames, name)() for name in NAMES}, story=turn.room.task("theirs").story())
        for look in (lambda: frames.transcript("keeper"), lambda: frames.sent(frames.calls().id[0])):
            with pytest.raises(NotAllowedError, match="private"):
                look()
        page = turn.room._call(tables.table_read, "members", Selection({"room": ["Other"]}))
        return frame_of(TABLES["members"].columns, page).name.tolist()

    hub.room("Other").add("far", run=work)
    model = ScriptedModel(["hidden-thought", step("secret", word="hidden-argument")], done("ok"))
    room.add("keeper", "hidden-instructions", model=model, tools=[secret])
    room.add("spy", run=spy)
    task = room.assign("look", to="spy", after=[room.assign("go", to="keeper", key="theirs")])
    room.wait()
    assert task.result == ["owner", "keeper", "spy"]
    assert [name for name, frame in seen.items() if "hidden" in frame.to_csv()] == []
    assert "hidden-error" in room.frames.failures().traceback[0]


def test_a_story_tells_what_led_to_a_task_and_what_it_did(room):
    def boss(turn):
        part = turn.room.assign("part", to="worker", inputs=5)
        turn.room.say("working on it")
        part.wait()
        return part.result

    room.add("worker", run=work), room.add("boss", run=boss)
    first = room.assign("first", to="worker")
    room.assign("unrelated", to="worker")
    task = room.assign("main", to="boss", after=[first])
    room.wait()
    story = task.story()
    assert story.id.is_monotonic_increasing
    assert story.detail[story.kind == "task_assigned"].tolist() == ["main", "part"]
    assert story.detail[story.kind == "message"].tolist() == ["working on it"]
    assert story.iloc[-1][["kind", "actor", "detail"]].tolist() == ["task_completed", "boss", "5"]
    assert story.cause[story.task == task.id].dropna().isin(story.id).all()


def test_usage_outlasts_a_clear_but_text_does_not(room):
    room.add("reader", model=ScriptedModel(then=done("ok")))
    room.assign("classified", to="reader").wait()
    room.clear()
    room.assign("later", to="reader").wait()
    assert room.frames.runs().task.isna().tolist() == [True, False]
    assert not any("classified" in getattr(room.frames, name)().to_csv() for name in NAMES)
    with pytest.raises(NotFoundError, match="cleared"):
        room.frames.sent(room.frames.calls().id[0])
