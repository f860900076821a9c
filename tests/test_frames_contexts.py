"""Transcripts, and what each model call sent, checked against what a server received."""

import pandas as pd
import pytest
from PIL import Image
from rigs.prompts import calls_of, content_of
from rigs.provider import call, error, report

from teamnb.domain.errors import NotFoundError


def lookup(city: str):
    """Weather."""
    return f"Rain in {city}. " * 20


@pytest.fixture
def compacted(room, provider):
    room.add("reader", "Be brief.", model="m", base_url=provider.url, tools=[lookup], temperature=0.5)
    provider.script(["Looking.", call("lookup", city="Oslo"), call("lookup", city="Rome")], "Wet.", report())
    room.assign("first", to="reader").wait()
    provider.respond = lambda request: report("ok") if "task_report" in request.tools else "It rained."
    for number in range(6):
        room.assign(f"filler {number} " + "word " * 1500, to="reader").wait()
    assert room.compact("reader")
    room.assign("last", to="reader").wait()
    room.assign("apart", to="reader", isolated=True).wait()
    return room


def as_received(request):
    for message in request.messages[1:]:
        if text := content_of(message):
            yield message["role"], text
        for each in calls_of(message):
            yield "tool_call", "{name}({arguments})".format(**each["function"])


def test_every_call_shows_exactly_what_the_provider_received(hub, compacted, provider):
    calls = compacted.frames.calls()
    assert "summary" in set(calls.purpose)
    for id, request in zip(calls.id, provider.requests, strict=True):
        sent = compacted.frames.sent(id)
        roles = ["user" if role == "summary" else role for role in sent.messages.role]
        assert list(zip(roles, sent.messages.text, strict=True)) == list(as_received(request))
        assert (sent.instructions, [tool["name"] for tool in sent.tools]) == (request.system, request.tools)
        assert sent.settings["temperature"] == request.body["temperature"]
    assert "[user]\napart" in repr(hub.frames.sent(calls.id.iloc[-1]))


def test_a_call_repeated_without_its_images_shows_none(room, provider):
    Image.new("RGB", (4, 4)).save("dot.png")
    room.add("reader", model="m", base_url=provider.url)
    provider.script(error(400, "This model does not support image input."), "I see nothing.")
    room.say("look", attach=["dot.png"]).replies()
    refused, repeated = (room.frames.sent(id).messages.iloc[0] for id in room.frames.calls().id)
    assert (len(refused.images), repeated.images) == (1, [])
    assert repeated.text == content_of(provider.requests[1].messages[1])


def test_a_transcript_keeps_retired_parts_summaries_and_tool_calls(compacted):
    whole = compacted.frames.transcript("reader")
    assert whole.role.tolist()[:6] == ["user", "assistant", "tool_call", "tool_call", "tool", "tool"]
    assert (whole.tool[3], whole.arguments[3], whole.text[5]) == ("lookup", {"city": "Rome"}, lookup("Rome"))
    assert whole.retired[:6].all()
    summary = whole[whole.role == "summary"].iloc[-1]
    assert "It rained." in summary.text
    assert not summary.retired
    last_call = compacted.frames.calls().id.iloc[-2]
    live = whole[~whole.retired & whole.context.isna()]
    assert sorted(live.text[:-2]) == sorted(compacted.frames.sent(last_call).messages.text)


def test_an_isolated_task_has_a_context_of_its_own(compacted):
    task = compacted.frames.tasks().id.iloc[-1]
    own = compacted.frames.transcript("reader", task=task)
    assert (own.position.tolist(), set(own.context)) == ([0, 1, 2], {task})
    assert own.text.tolist() == compacted.frames.transcript("reader").text.tolist()[-3:]


def test_a_hub_transcript_has_the_room(hub, compacted):
    across = hub.frames.transcript("reader")
    assert set(across.room) == {"Lab"}
    pd.testing.assert_frame_equal(across.drop(columns="room"), compacted.frames.transcript("reader"))


def test_a_call_of_another_room_is_not_found(hub, compacted):
    with pytest.raises(NotFoundError, match="No model call"):
        hub.room("Other").frames.sent(compacted.frames.calls().id[0])
