"""A model's tool calls, and the approvals that they wait for."""

import asyncio
import functools

import pandas
import pydantic
import pytest
from rigs.executors import both_executors
from rigs.models import every_format
from rigs.processes import until
from rigs.provider import call, error, raw_call, report
from rigs.signals import Barrier, Flag, Log

import teamnb


class Effects:
    """A tool that leaves a trace. Its log is an attribute, so it is no part of the member's definition."""

    def __init__(self):
        self.lines = Log()

    def append(self, line: str) -> str:
        """Add a line."""
        self.lines.append(line)
        return f"appended {line}"


@pytest.fixture
def effects():
    return Effects()


def results(request):
    return [message["content"] for message in request.messages if message["role"] == "tool"]


@both_executors
@every_format
def test_the_calls_of_one_response_run_side_by_side(room, provider, model):
    all_here = Barrier(3)

    def blocking(number: int) -> int:
        all_here.wait()
        return number * 2

    async def waiting(number: int) -> int:
        await asyncio.to_thread(all_here.wait)
        return number * 3

    provider.script([call("blocking", number=1), call("waiting", number=2), call("blocking", number=4)])
    room.add("a", **model, tools=[blocking, waiting])
    assert room.assign("Go", to="a").wait()
    assert results(provider.requests[1]) == ["2", "6", "8"]


@every_format
def test_bad_calls_go_back_to_the_model_and_run_nothing(room, provider, model, effects):
    bad = {
        raw_call("append", '{"line": "a'): "not valid JSON",
        raw_call("append", "[1]"): "JSON object",
        raw_call("append", "[" * 5000): "not valid JSON",
        raw_call("append", ""): "line: Field required",
        call("append", line=[]): "valid string",
        call("multi_tool.use"): "no such tool",
    }
    provider.script(list(bad))
    room.add("a", **model, tools=[effects.append])
    assert room.assign("Go", to="a").wait()
    assert effects.lines == []
    for expected, told in zip(bad.values(), results(provider.requests[1]), strict=True):
        assert expected in told


@every_format
def test_reused_call_ids_keep_their_own_results(room, provider, model, effects):
    a, b, c = (call("append", line=line).with_id("same") for line in "abc")
    provider.script([a, b], c)
    room.add("a", **model, tools=[effects.append])
    assert room.assign("Go", to="a").wait()
    assert results(provider.requests[2]) == ["appended a", "appended b", "appended c"]


@both_executors
def test_a_tool_that_raises_is_reported_to_the_model_and_recorded(room, provider, model):
    def divide(by: int) -> float:
        return 1 / by

    provider.script([call("divide", by=0), report("made up")], report("cannot"))
    room.add("a", **model, tools=[divide])
    task = room.assign("Go", to="a")
    assert task.wait()
    assert task.result == "cannot"
    assert "ZeroDivisionError" in results(provider.requests[1])[0]
    assert "1 / by" in room.frames.failures().traceback[0]


@pytest.mark.parametrize(("raised", "state"), [(teamnb.NeedsHelp, "needs_help"), (teamnb.TemporaryError, "completed")])
@both_executors
def test_a_tool_can_ask_for_help_or_for_another_attempt(room, provider, model, raised, state):
    errors = iter([raised("Not now.")])

    def fetch() -> str:
        for each in errors:
            raise each
        return "fetched"

    provider.script(call("fetch"))
    room.add("a", **model, tools=[fetch])
    task = room.assign("Go", to="a")
    task.wait()
    assert task.state == state
    assert list(room.frames.failures().message) == ["Not now."]


@both_executors
def test_tools_take_pydantic_models_and_return_tables(room, provider, model):
    class Query(pydantic.BaseModel):
        rows: int

    def table(query: Query):
        return pandas.DataFrame({"n": range(query.rows)})

    provider.script(call("table", rows=3))
    room.add("a", **model, tools=[table])
    task = room.assign("Go", to="a", check=lambda result, calls: calls[0].result.n.sum() == 3)
    assert task.wait()


@both_executors
@every_format
def test_a_huge_result_is_sent_as_a_marked_excerpt_and_stored_whole(room, provider, model):
    def dump() -> str:
        return "x" * 2_000_000

    provider.window = 8000
    provider.script(call("dump"))
    room.add("a", **model, tools=[dump], context_window=8000)
    assert room.assign("Go", to="a", check=lambda result, calls: len(calls[0].result) == 2_000_000).wait()
    assert "of 2,000,000 characters left out" in results(provider.requests[1])[0]
    assert provider.refused == []


@both_executors
@every_format
def test_a_tool_is_not_run_again_when_the_next_call_fails(room, provider, model, effects):
    provider.script(call("append", line="a"), error(500))
    room.add("a", **model, tools=[effects.append])
    assert room.assign("Go", to="a").wait()
    assert effects.lines == ["a"]
    assert len(provider.requests) == 3


@both_executors
@every_format
def test_other_work_goes_on_while_an_approval_waits(hub, room, provider, model, effects):
    hub.settings.max_concurrent_runs = 1
    provider.script(call("append", line="a"))
    room.add("a", **model, tools=[teamnb.tool(effects.append, approve=True)])
    gated, free = room.assign("Gated", to="a"), room.assign("Free", to="a")
    assert room.wait().reason == "needs_you"
    assert (gated.state, free.state, effects.lines) == ("waiting", "completed", [])
    [request] = room.requests()
    assert (request.kind, request.tool, request.arguments) == ("approval", "append", {"line": "a"})
    request.approve()
    assert room.wait()
    assert effects.lines == ["a"]
    assert "appended a" in provider.requests[-1].text


@both_executors
def test_an_approval_covers_one_call_once(room, provider, model, effects):
    provider.script([call("append", line="a"), call("append", line="b")], call("append", line="a"))
    room.add("a", **model, tools=[teamnb.tool(effects.append, approve=True)])
    room.assign("Go", to="a").wait()
    first, second = room.requests()
    first.approve()
    second.deny("Not b.")
    assert room.wait().reason == "needs_you"
    assert effects.lines == ["a"]
    assert "Not b." in results(provider.requests[1])[1]
    with pytest.raises(teamnb.TeamError, match="already approved"):
        first.approve()
    room.requests()[0].approve({"line": "edited"})
    assert room.wait()
    assert effects.lines == ["a", "edited"]


@both_executors
def test_a_report_made_beside_a_denied_call_is_not_taken(room, provider, model, effects):
    provider.script([call("append", line="a"), report("Appended.")], report("I was not allowed."))
    room.add("a", **model, tools=[teamnb.tool(effects.append, approve=True)])
    task = room.assign("Go", to="a")
    task.wait()
    room.requests()[0].deny()
    assert task.wait()
    assert task.result == "I was not allowed."


@every_format
@pytest.mark.parametrize("done", [0, 1, 2])
def test_a_cancel_among_parallel_calls_keeps_the_real_results(room, provider, model, done):
    release = Flag()

    def work(number: int) -> str:
        return f"result {number}" if number < done or release.wait() else ""

    provider.script([call("work", number=number) for number in range(3)])
    room.add("a", **model, tools=[work])
    task = room.assign("Go", to="a")
    until(lambda: sorted(room.frames.tool_calls().state) == ["completed"] * done + ["running"] * (3 - done))
    task.cancel()
    release.set()
    assert [reply.text for reply in room.say("How far did you get?", to="a").replies()] == ["ok"]
    told = results(provider.requests[-1])
    assert told[:done] == [f"result {number}" for number in range(done)]
    assert ["interrupted" in each for each in told[done:]] == [True] * (3 - done)
    assert "called off" in provider.requests[-1].text


@both_executors
def test_stopping_frees_the_slot_of_a_tool_that_never_returns(hub, room, provider, model):
    entered, release = Flag(), Flag()

    def stuck() -> str:
        entered.set()
        release.wait()
        return "late"

    hub.settings.max_concurrent_runs = 1
    provider.script(call("stuck"))
    room.add("a", **model, tools=[stuck])
    task = room.assign("Go", to="a")
    assert entered.wait(30)
    room.stop()
    assert room.assign("Next", to="a").wait(30)
    release.set()
    assert room.assign("Last", to="a").wait(30)
    assert (task.state, room.frames.tool_calls().state[0]) == ("cancelled", "interrupted")


def takes_a_frame(frame: pandas.DataFrame): ...


def yields():
    yield 1


@pytest.mark.parametrize(
    ("tools", "message"),
    [
        ([lambda: 1], "name="),
        ([takes_a_frame], "JSON types"),
        ([yields], "yields"),
        ([3], "must be a function"),
        (["read_fiel"], "read_file"),
        ([Effects().append, Effects().append], "already a tool"),
        ([teamnb.tool(Effects().append, name="task_report")], "already a tool"),
    ],
)
def test_a_tool_that_cannot_work_is_refused_when_it_is_added(room, model, tools, message):
    with pytest.raises(teamnb.TeamError, match=message):
        room.add("a", **model, tools=tools)
    assert len(room.members()) == 1


def test_what_a_partial_binds_is_hidden_from_the_model_and_closed_to_it(room, provider, model):
    def look(table: pandas.DataFrame, row: int, password: str, **more):
        """Read a row."""
        return f"{table.n[row]} {password}"

    bound = functools.partial(look, pandas.DataFrame({"n": [7]}), password="sesame")
    provider.script(call("look", row=0, password="guess"))
    room.add("a", tools=[bound], **model)
    assert room.assign("Go", to="a").wait(30)
    offered = provider.requests[0].body["tools"][0]["function"]
    assert (offered["description"], list(offered["parameters"]["properties"])) == ("Read a row.", ["row"])
    assert results(provider.requests[1]) == ["7 sesame"]


def test_a_callable_object_is_a_tool(room, provider, model):
    class Double:
        async def __call__(self, number: int):
            return number * 2

    provider.script(call("Double", number="4"))
    room.add("a", tools=[Double()], **model)
    assert room.assign("Go", to="a").wait(30)
    assert results(provider.requests[1]) == ["8"]


def test_a_tool_keeps_its_approval_as_a_method_in_a_partial_and_under_a_decorator(room, provider, model):
    class Bank:
        @teamnb.tool(approve=True)
        def pay(self, amount: int):
            return amount

    @teamnb.tool(approve=True)
    def send(amount: int, to: str):
        return amount

    @functools.cache
    @teamnb.tool(approve=True)
    def refund(amount: int):
        return amount

    provider.script([call("pay", amount=1), call("send", amount=2), call("refund", amount=3)])
    room.add("a", tools=[Bank().pay, functools.partial(send, to="Ann"), refund], **model)
    task, asked = room.assign("Go", to="a"), []
    while task.wait(30).reason == "needs_you":
        request = room.requests()[0]
        asked.append(request.tool)
        request.approve()
    assert sorted(asked) == ["pay", "refund", "send"]
    assert results(provider.requests[1]) == ["1", "2", "3"]
