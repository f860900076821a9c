"""How a model's answers become a task's result."""

from itertools import pairwise

import pydantic
import pytest
from rigs.executors import both_executors
from rigs.models import every_format
from rigs.provider import call, cut, error, raw_call, report, think, unfinished


class City(pydantic.BaseModel):
    name: str
    people: int


def lookup(city: str) -> int:
    return 700_000


@pytest.fixture
def do(room, model):
    """Add a member, give it a task, and wait."""

    def do(text="Do it", *, output=None, check=None, **options):
        room.add("a", **model, tools=[lookup], **options)
        task = room.assign(text, to="a", output=output, check=check)
        room.wait(task, timeout=60)
        return task

    return do


@both_executors
@every_format
def test_a_report_settles_the_task_in_one_call(do, provider, room):
    provider.script(report({"answer": 42}))
    assert do().result == {"answer": 42}
    [request], [row] = provider.requests, room.frames.calls().itertuples()
    assert (row.purpose, row.input_tokens) == ("task", request.tokens)
    assert row.output_tokens > 0


@both_executors
@every_format
def test_prose_gets_one_closing_call_and_is_the_result(do, provider, room):
    provider.script("It is 42.", ["Reporting now.", report()])
    assert do().result == "It is 42."
    assert provider.requests[1].tool_choice["function"]["name"] == "task_report"
    assert list(room.frames.calls().purpose) == ["task", "closing"]


@every_format
@pytest.mark.parametrize("closing", ["More prose.", "", call("lookup", city="Oslo"), report("Half way", "progress")])
def test_a_model_that_will_not_report_needs_help(do, provider, room, closing):
    provider.script("I think so.", closing)
    task = do()
    assert task.state == "needs_help"
    assert len(provider.requests) == 2
    assert list(room.frames.runs().stop_reason) == ["no_report"]
    assert task.retry().wait()


def test_the_word_progress_in_a_result_is_not_a_progress_note(do, provider):
    provider.script("Done.", report("progress"), report("fine"))
    assert do(check=lambda result: result == "fine").result == "fine"


def test_the_prose_is_still_the_result_after_a_malformed_closing_call(do, provider):
    provider.script("It is 42.", raw_call("task_report", "{"), report())
    assert do().result == "It is 42."


def test_words_beside_an_earlier_tool_call_are_not_the_result(do, provider):
    provider.script(["Let me look.", call("lookup", city="Oslo")], report())
    assert do().result is None


def test_a_provider_that_refuses_tool_choice_is_offered_only_the_report(do, provider):
    provider.script("It is 42.", error(400, "tool_choice is not supported"), report())
    assert do().result == "It is 42."
    assert provider.requests[-1].tools == ["task_report"]


@every_format
def test_a_reasoning_model_gets_its_closing_call(do, provider):
    provider.script([think("Six sevens."), "It is 42."], report())
    assert do(reasoning="low").result == "It is 42."


@pytest.mark.parametrize(
    ("outcome", "state", "calls"), [("needs_help", "needs_help", 1), ("temporary_failure", "failed", 2)]
)
def test_only_a_technical_failure_is_retried(do, provider, outcome, state, calls):
    provider.respond = report("The site is down.", outcome)
    task = do()
    assert (task.state, task.reason, len(provider.requests)) == (state, "The site is down.", calls)


def test_a_progress_note_settles_nothing(do, provider):
    provider.script(report("Half way", "progress"), report("All of it"))
    assert do().result == "All of it"


@both_executors
@every_format
def test_an_invalid_output_goes_back_with_the_reason(do, provider):
    provider.script(report({"name": "Oslo"}), report({"name": "Oslo", "people": 7}))
    assert do(output=City).result == City(name="Oslo", people=7)
    assert "people: Field required" in provider.requests[1].last["content"]


def test_prose_that_is_a_valid_output_is_a_report(do, provider):
    provider.script('```json\n{"name": "Oslo", "people": 7}\n```')
    assert do(output=City).result.people == 7
    assert len(provider.requests) == 1


@both_executors
def test_a_figure_given_without_the_call_that_the_check_demands_is_not_completed(do, provider, room):
    provider.respond = report(700_000)
    task = do(output=int, check=lambda result, calls: any(each.tool == "lookup" for each in calls) or "Look it up.")
    assert (task.state, len(provider.requests)) == ("needs_help", 3)
    [failure] = room.frames.failures().itertuples()
    assert failure.kind == "work"
    assert "Look it up." in failure.message
    provider.script(call("lookup", city="Oslo"))
    assert task.retry().wait()


@every_format
@pytest.mark.parametrize("empty", ["", " \n", [think("Hmm.")]])
def test_an_empty_answer_leaves_a_valid_context(do, provider, empty):
    provider.script(empty, report("42"))
    assert do().result == "42"


@every_format
@pytest.mark.parametrize("broken", [cut, unfinished])
def test_a_stream_that_breaks_off_is_retried_and_never_taken_as_the_answer(do, provider, room, broken):
    provider.script(broken("The total is 1"), "The total is 1000.", report())
    assert do().result == "The total is 1000."
    assert provider.requests[1].text == provider.requests[0].text
    assert list(room.frames.failures().kind) == ["technical"]


@every_format
@pytest.mark.parametrize("long", ["word " * 99, report("word " * 99)])
def test_an_answer_cut_off_at_max_tokens_is_never_completed(do, provider, room, long):
    provider.script([think("Much to say."), "Well:", long])
    task = do(max_tokens=20)
    assert task.state == "needs_help"
    assert "max_tokens" in task.reason
    assert room.frames.tool_calls().empty
    assert task.retry().wait()


@both_executors
def test_the_step_cap_is_named_and_raising_it_goes_on(do, provider, hub):
    hub.settings.max_steps = 3
    provider.script(*[call("lookup", city=str(step)) for step in range(4)], report("done"))
    task = do()
    assert task.state == "needs_help"
    assert "max_steps" in task.reason
    hub.settings.max_steps = 10
    assert task.retry().wait()
    assert len(provider.requests) == 5


def test_half_a_character_in_an_answer_is_stored_as_a_replacement(do, provider):
    halves = [raw_call("lookup", '{"city": "\\ud83d"}'), raw_call("lookup", '{"city": "\ud83d"}')]
    provider.script(halves, "a\ud83d", report())
    assert do().result == "a\ufffd"


@both_executors
@every_format
def test_each_request_begins_with_the_whole_of_the_one_before(do, provider):
    provider.script([think("Look."), call("lookup", city="Oslo")], "It is big.", report())
    do("First"), do("Second")
    sent = [request.messages for request in provider.requests]
    assert len(sent) == 4
    for earlier, later in pairwise(sent):
        assert later[: len(earlier)] == earlier
