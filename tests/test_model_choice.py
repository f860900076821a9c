"""Choosing a model, and keeping its key where it belongs."""

import json
import re
import traceback

import pytest
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
from rigs.models import every_format
from rigs.provider import Provider, call, error, report

import teamnb
from teamnb import testing

AMBIENT = {
    "OPENAI_API_KEY": "ambient-key-0123456789",
    "OPENAI_ADMIN_KEY": "ambient-admin-0123456789",
    "OPENAI_ORG_ID": "ambient-org",
    "OPENAI_PROJECT_ID": "ambient-project",
    "OPENAI_CUSTOM_HEADERS": "X-Gateway: ambient-token\nAuthorization: Bearer ambient-bearer",
}


def model_object(provider, key="a-key-in-an-object"):
    return OpenAIChatModel("strict", provider=OpenAIProvider(base_url=provider.url, api_key=key))


@pytest.mark.parametrize("key", [None, "its-own-key"])
@pytest.mark.parametrize("name", ["strict", "openai:strict", "ollama:strict"])
def test_nothing_meant_for_openai_goes_to_another_server(room, provider, monkeypatch, name, key):
    for variable, value in (AMBIENT | {"OLLAMA_BASE_URL": provider.url}).items():
        monkeypatch.setenv(variable, value)
    room.add("a", model=name, base_url=None if "ollama" in name else provider.url, api_key=key)
    assert room.assign("Go", to="a").wait()
    [request] = provider.requests
    assert "ambient" not in str(request.headers)
    assert (request.body["model"], request.key) == ("strict", key or "api-key-not-set")


def test_a_key_in_the_environment_selects_no_model(room, provider, monkeypatch):
    for variable, value in provider.environment.items():
        monkeypatch.setenv(variable, value)
    room.add("a")
    assert room.frames.members().set_index("name").model["a"] == "local"


@every_format
@pytest.mark.parametrize("status", [400, 401, 500])
def test_a_planted_key_is_nowhere_even_when_it_is_echoed(hub, room, provider, model, home, status):
    key = f"sk-planted-{status}-0123456789abcdef"
    parts = [key[:18], key[-18:]]

    def environment() -> str:
        return key * 3000

    def failing() -> str:
        raise RuntimeError(key)

    provider.script([f"I saw {key}", call("environment"), call("failing")])
    provider.respond = error(status, f"Bad request with {key}.")
    member = room.add("a", **model, api_key=key, tools=[environment, failing])
    task = room.assign(f"Use {key}", to="a")
    outcome = task.wait()
    with pytest.raises(teamnb.TeamError) as raised:
        _ = task.result
    shown = repr([hub, room, member, task, outcome, traceback.format_exception(raised.value)])
    assert "Bad request with [key hidden]" in shown
    hub.close()
    stored = b"".join(path.read_bytes() for path in home.rglob("*") if path.is_file()).decode(errors="replace")
    sent = json.dumps([request.raw for request in provider.requests])
    assert [part for part in parts if part in shown + stored + sent] == []
    assert {request.key for request in provider.requests} == {key}


def test_a_short_key_is_hidden_in_a_providers_error(room, provider, model):
    provider.key = "right"
    room.add("a", **model, api_key="hunter2")
    assert "provided: [key hidden]" in room.assign("Go", to="a").wait().message


@pytest.mark.parametrize("wrap", [lambda model: model, FallbackModel], ids=["plain", "fallback"])
def test_a_model_object_is_called_once_for_each_attempt_and_its_key_is_hidden(room, provider, wrap):
    provider.respond = error(500, "Broken for a-key-in-an-object.")
    room.add("a", model=wrap(model_object(provider)))
    task = room.assign("Go", to="a")
    assert task.wait().reason == "failed"
    assert (task.attempts, len(provider.requests)) == (2, 2)
    assert "Broken for [key hidden]" in task.reason


def test_a_model_object_serves_one_hub_after_another(provider, tmp_path):
    shared = model_object(provider)
    for name in "ab":
        with teamnb.Hub(tmp_path / name) as hub:
            room = hub.room("Lab")
            room.add("a", model=shared)
            task = room.assign("Go", to="a")
            assert task.wait(30), task.reason


@every_format
def test_reasoning_effort_reaches_the_provider(room, provider, model):
    room.add("a", **model, reasoning="high")
    assert room.assign("Go", to="a").wait()
    raw = provider.requests[0].raw
    assert raw.get("thinking") or "high" in (raw.get("reasoning_effort"), raw.get("reasoning", {}).get("effort"))


def test_no_effort_is_sent_unless_one_is_asked_for(room, provider, model):
    room.add("a", **model, temperature=0.5)
    assert room.assign("Go", to="a").wait()
    assert "reasoning_effort" not in provider.requests[0].raw
    assert provider.requests[0].raw["temperature"] == 0.5


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"model": "gpt"}, "needs a provider"),
        ({"model": ""}, "needs a provider"),
        ({"model": "opneai:gpt"}, "opneai"),
        ({"model": "openai:gpt-6.1-sol"}, "OPENAI_API_KEY"),
        ({"model": "groq:llama", "api_key": "k"}, "not installed"),
        ({"model": 3}, "not int"),
        ({"api_key": "a-key"}, "embedded model"),
        ({"base_url": "http://127.0.0.1:1"}, "needs model="),
        ({"model": "m", "base_url": "localhost:8000"}, "whole address"),
        ({"model": "m", "base_url": "http://me:secret@127.0.0.1/v1"}, "cannot hold a password"),
        ({"model": "m", "base_url": "http://127.0.0.1:1", "api_key": "a\nb"}, "one line"),
        ({"model": testing.ScriptedModel(), "api_key": "k"}, "its own address"),
        ({"price": (1, float("inf"))}, "price="),
        ({"reasoning": "hard"}, "reasoning effort"),
        ({"max_tokens": 0}, "1 or more"),
        ({"temprature": 1}, "temperature"),
    ],
)
def test_a_model_that_cannot_work_is_refused_and_changes_nothing(room, monkeypatch, arguments, message):
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)
    with pytest.raises(teamnb.TeamError, match=message):
        room.add("a", **arguments)
    assert len(room.members()) == 1


def test_a_rerun_cell_pays_only_for_what_was_edited(kernel, provider):
    cell = f"""
import teamnb
room = teamnb.room("Lab")
def look(word: str): return word
for name in "abc":
    room.add(name, model="strict", base_url={provider.url!r}, tools=[look])
first, second = room.assign("First", to="a"), room.assign("Second", to="b")
third = room.assign("Third", to="c", after=[second])
fourth = room.assign("Fourth", to="a", after=[first])
assert room.wait()
"""
    provider.respond = report("ok")
    counts = []
    for code in (cell, cell, cell.replace('"Second"', '"Edited"')):
        kernel.run(code)
        counts.append(len(provider.requests))
    assert counts == [4, 4, 6]


def test_the_scripted_model_plays_its_steps_and_keeps_its_prompts(room):
    def double(number: int) -> int:
        return 2 * number

    scripted = testing.ScriptedModel(
        testing.call("double", number=21), lambda prompt: f"It is {prompt.text}.", testing.report()
    )
    room.add("a", "Be exact.", model=scripted, tools=[double])
    task, extra = room.assign("Double 21", to="a"), room.assign("One too many", to="a")
    room.wait()
    assert task.result == "It is 42."
    assert "no step for request 4" in extra.reason
    assert "Be exact." in scripted.prompts[0].instructions
    assert "double" in scripted.prompts[0].tools


def test_a_changed_script_is_a_changed_model(home):
    def run(answer):
        with teamnb.Hub(home) as hub:
            room = hub.room("Lab")
            room.add("a", model=testing.ScriptedModel(testing.report(answer)))
            task = room.assign("Go", to="a")
            task.wait()
            return task.result, task.reused

    assert [run(1), run(1), run(2)] == [(1, False), (1, True), (2, False)]


def test_the_same_name_at_another_address_is_another_model(home, provider, monkeypatch):
    def run(server):
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        with teamnb.Hub(home) as hub:
            room = hub.room("Lab")
            room.add("a", model="openai-chat:strict")
            task = room.assign("Go", to="a")
            assert task.wait()
            return task.reused

    with Provider() as other:
        assert [run(provider), run(provider), run(other)] == [False, True, False]


@every_format
def test_sparing_a_model_its_repeats_changes_no_request(tmp_path, provider, model, monkeypatch):
    def find(words: list[str], limit: int | None = None) -> str:
        """Find something."""
        return "found é"

    def requests_sent(home):
        provider.requests.clear()
        provider.script(call("find", words=["a"]).with_id("one"), "Nearly", report("Done").with_id("two"))
        with teamnb.Hub(tmp_path / home) as hub:
            room = hub.room("Lab")
            room.add("a", "Be brief.", **model, tools=[find])
            assert room.assign("Go", to="a").wait()
        # The provider numbers the items of its answers.
        return [re.sub(r'"id": "[^"]*"', "", json.dumps(each.raw, sort_keys=True)) for each in provider.requests]

    spared = requests_sent("spared")
    monkeypatch.setattr("teamnb.agents.providers.spare_repeats", lambda model: None)
    assert len(spared) == 3
    assert requests_sent("plain") == spared
