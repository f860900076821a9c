"""Contexts that outgrow their window."""

import itertools

import pytest
from rigs.models import every_format
from rigs.provider import call, error, report, think

import teamnb

TASK = "Count the puffins on Runde"


def survey(site: int) -> str:
    return f"Site {site}: " + "birds " * 150


def is_summary(request):
    return not request.tools


def surveying(rounds):
    """Makes two calls a round, then reports."""
    steps = itertools.count()

    def respond(request):
        if is_summary(request):
            return "So far: many birds."
        step = next(steps)
        calls = [call("survey", site=2 * step), call("survey", site=2 * step + 1)]
        return [think("More."), *calls] if step < rounds else report("counted")

    return respond


def check_survey(room, provider, model, window, told):
    provider.window, provider.respond = window, surveying(8)
    room.add("a", **model, tools=[survey], context_window=window if told else None)
    task = room.assign(TASK, to="a")
    assert task.wait(), task.reason
    assert all(TASK in request.text for request in provider.requests if not is_summary(request))
    transcript = room.frames.transcript("a")
    assert transcript.text.str.startswith("Site ").sum() == 16
    assert "summary" in set(transcript.role)
    calls = room.frames.calls()
    assert len(calls) == len(provider.requests)
    assert (calls.purpose == "summary").sum() == sum(map(is_summary, provider.requests))


@pytest.mark.parametrize("window", range(700, 4000, 400))
@pytest.mark.parametrize("told", [True, False], ids=["known window", "unknown window"])
def test_a_tool_heavy_context_stays_valid_at_every_size(room, provider, model, window, told):
    check_survey(room, provider, model, window, told)
    assert bool(provider.refused) != told


@every_format
def test_an_overflow_compacts_and_goes_on(room, provider, model):
    check_survey(room, provider, model, 2000, told=False)


@pytest.fixture
def talked(room, provider, model):
    """A member with six exchanges behind it."""
    room.add("a", **model)
    for number in range(6):
        room.say(f"Fact {number}: " + "detail " * 50, to="a").replies()


@pytest.mark.usefixtures("talked")
@pytest.mark.parametrize(
    "refusal",
    [
        error(400, "prompt is too long: 9000 tokens > 8000 maximum"),
        error(422, "The input (9000 tokens) is longer than the model's context length (8192 tokens)."),
        error(413),
    ],
)
def test_an_overflow_is_known_without_its_code(room, provider, refusal):
    provider.script(refusal)
    assert [reply.text for reply in room.say("How many?", to="a").replies()] == ["ok"]
    assert "summary" in set(room.frames.calls().purpose)


@pytest.mark.usefixtures("talked")
@pytest.mark.parametrize("idle_contexts", [12, 0], ids=["in memory", "reloaded"])
def test_compacting_replaces_the_older_part_and_keeps_the_newest(hub, room, provider, idle_contexts):
    hub.settings.max_idle_contexts = idle_contexts
    provider.script("The facts were numbered.")
    assert room.compact()
    assert "Fact 0" in provider.requests[-1].text
    room.say("What now?", to="a").replies()
    sent = provider.requests[-1].text
    assert ("The facts were numbered." in sent, "Fact 0" in sent, "Fact 5" in sent) == (True, False, True)


@pytest.mark.usefixtures("talked")
@pytest.mark.parametrize("fault", [error(500), error(400), ""])
def test_a_failed_compaction_changes_nothing(room, provider, fault):
    before = provider.requests[-1].messages
    provider.respond = lambda request: fault if is_summary(request) else "ok"
    assert not room.compact()
    room.say("What now?", to="a").replies()
    assert provider.requests[-1].messages[: len(before)] == before


def test_prose_that_is_compacted_before_the_closing_call_is_still_the_result(room, provider, model):
    essay = "word " * 1400
    provider.respond = lambda request: "Summary." if is_summary(request) else report() if request.closing else essay
    room.add("a", **model, context_window=2000)
    task = room.assign("Write", to="a")
    assert task.wait()
    assert task.result == essay
    assert essay not in provider.requests[-1].text


def test_a_task_too_large_for_the_window_needs_help_and_spoils_no_other(room, provider, model):
    provider.window = 2000
    room.add("a", **model)
    huge, small = room.assign("word " * 20_000, to="a"), room.assign("Small", to="a")
    room.wait()
    assert (huge.state, small.state, len(provider.requests)) == ("needs_help", "completed", 2)
    assert "does not fit" in huge.reason


def test_an_approval_outlives_a_compaction(room, provider, model):
    provider.script(call("survey", site=1), "Summary.")
    room.add("a", **model, tools=[teamnb.tool(survey, approve=True)])
    task = room.assign(TASK + " now" * 200, to="a")
    task.wait()
    assert room.compact()
    room.requests()[0].approve()
    assert task.wait()
    assert TASK in provider.requests[-1].text
    assert "Site 1: birds" in provider.requests[-1].text
