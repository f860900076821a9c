"""The real DeepSeek Harness runtime as a member, with a scripted model on loopback."""

import asyncio
import json
import sys
import uuid

import psutil
import pytest
from rigs.children import all_gone
from rigs.mcp_client import command
from rigs.processes import until
from rigs.provider import call, error, hang

import teamnb
from teamnb.domain.errors import SetupError

KEY = "a-key-for-the-harness"


def room_tool(name, /, **arguments):
    return call(f"mcp__teamnb__{name}", **arguments).with_id(uuid.uuid4().hex)


def report(result):
    return room_tool("task_report", outcome="completed", result=result)


def harness(provider, **options):
    return teamnb.deepseek_harness(base_url=provider.url.removesuffix("/v1"), api_key=KEY, **options)


def runtime_under(pid=None):
    (runtime,) = [
        each
        for each in psutil.Process(pid).children(recursive=True)
        if each.status() != psutil.STATUS_ZOMBIE and "deepseek-harness" in each.cmdline()[0]
    ]
    return runtime


def family_of(runtime):
    return [runtime.parent(), runtime, *runtime.children(recursive=True)]


def test_it_takes_a_task_under_its_permission_and_resumes_after_a_restart(home, provider, monkeypatch, tmp_path):
    monkeypatch.setenv("DATABASE_URL", "postgres://secret")
    provider.key = KEY
    provider.script(
        ["Writing it down", room_tool("write_file", path="word.txt", text="walnut")],
        "The word is walnut",
        room_tool("task_report", outcome="completed"),
        "Reported",
        room_tool("run_python", code="1"),
        "I will wait",
    )
    with teamnb.Hub(home) as hub:
        room = hub.room("Lab")
        room.add("analyst", "Be brief.", run=harness(provider), workspace="work")
        task = room.assign("Choose a word", to="analyst")
        assert room.wait()
        assert (task.result, (tmp_path / "work" / "word.txt").read_text()) == ("The word is walnut", "walnut")
        assert list(room.frames.tool_calls()["tool"]) == ["write_file", "task_report"]
        assert "Writing it down" in list(room.frames.transcript("analyst")["text"])
        room.assign("Compute", to="analyst")
        assert room.wait().reason == "needs_you"
        runtime = runtime_under()
        assert "DATABASE_URL" not in runtime.environ()
        assert {each.raddr for each in runtime.net_connections()} <= {("127.0.0.1", provider.port)}
        processes = family_of(runtime)
    assert all_gone(processes)

    first = provider.requests[0]
    assert "Be brief." in json.dumps(first.raw)
    assert all(name.startswith("mcp__teamnb__") for name in first.tools)
    usual = {"model", "stream", "messages", "max_tokens", "thinking", "output_config", "system", "tools"}
    assert all(set(request.raw) <= usual for request in provider.requests)
    assert not [file for file in home.rglob("*") if file.is_file() and KEY.encode() in file.read_bytes()]

    provider._script.clear()
    provider.script(report("Not computed"), "Reported")
    with teamnb.Hub(home) as hub:
        room = hub.room("Lab")
        room.add("analyst", "Be brief.", run=harness(provider), workspace="work")
        room.requests()[0].deny("No code today")
        assert room.wait()
    resumed = provider.requests[-1].raw["messages"]
    assert "No code today" in json.dumps(resumed)
    assert [each for each in resumed if each["role"] == "assistant" and "The word is walnut" in json.dumps(each)]


def test_errors_are_sorted_and_stop_leaves_no_process(room, provider):
    room.add("analyst", run=harness(provider))
    provider.script(error(500), error(401, f"Incorrect key {KEY}"), hang())
    task = room.assign("Think", to="analyst")
    outcome = room.wait()
    assert (outcome.reason, KEY in outcome.message) == ("paused", False)
    assert list(room.frames.runs()["stop_reason"]) == ["provider_error", "provider_account"]
    assert len(provider.requests) == 2
    room.resume()
    until(lambda: provider.open_streams)
    processes = family_of(runtime_under())
    room.stop()
    assert all_gone(processes)
    until(lambda: not provider.open_streams)
    assert task.state == "cancelled"


def test_a_tool_that_a_patch_turns_on_is_recorded(room, provider, tmp_path):
    (tmp_path / "on.yml").write_text("- id: tool-working-directory\n  disabled: false\n")
    room.add("analyst", run=harness(provider, patches=["on.yml"]), workspace="work")
    provider.script(call("working_directory"), "Found it")
    assert [reply.text for reply in room.say("Where are you?", to="analyst").replies()] == ["Found it"]
    (row,) = room.frames.tool_calls().itertuples()
    assert (row.tool, row.state, str(tmp_path / "work") in row.result) == ("working_directory", "completed", True)


def test_a_killed_kernel_leaves_no_process(scripts, provider):
    provider.script(hang())
    code = """
        import sys, teamnb
        room = teamnb.room("Lab")
        room.add("analyst", run=teamnb.deepseek_harness(base_url=sys.argv[1]))
        room.assign("Think", to="analyst").wait()
    """
    script = scripts.start(code, provider.url.removesuffix("/v1"), env={"DEEPSEEK_API_KEY": KEY})
    until(lambda: provider.open_streams, explain=script.describe)
    assert provider.requests[0].key != KEY
    processes = family_of(runtime_under(script.pid))
    script.kill()
    assert all_gone(processes)


def test_with_no_key_it_is_refused_at_once():
    with pytest.raises(SetupError, match="DEEPSEEK_API_KEY"):
        teamnb.deepseek_harness()


def test_a_harness_that_you_start_takes_its_task_from_teamnb_mcp(room, home, provider, tmp_path):
    from deepseek_harness import DeepSeekHarness

    room.add("analyst", run=teamnb.mcp_client())
    task = room.assign("Choose a word", to="analyst")
    server = {"serverName": "teamnb", "transport": "stdio", "command": sys.executable, "failOnStartupError": True}
    server["args"] = command(home, "--room", "Lab", "--as", "analyst").args
    rows = [{"insert": [{"id": "teamnb", "name": "@deepseek-ai/dsh-mcp-client", "config": server}]}]
    off = ("persistent-bash", "session-log-deepseek", "plugin-package-inventory-deepseek")
    (tmp_path / "patch.yml").write_text(json.dumps(rows + [{"id": row, "disabled": True} for row in off]))
    provider.script(room_tool("inbox_wait"), report("walnut"), "Done")
    place = {"dsh_home": str(tmp_path / "dsh"), "profile": "sdk-minimal", "patches": (str(tmp_path / "patch.yml"),)}
    with DeepSeekHarness(
        base_url=provider.url.removesuffix("/v1"), api_key=KEY, initialize_timeout_seconds=120, **place
    ) as own:
        own.run("Take your task from the room.")
    assert "Choose a word" in json.dumps(provider.requests[1].raw["messages"])
    assert task.result == "walnut"


def test_closing_the_hub_straight_after_a_turn_keeps_that_turn(home, provider):
    provider.key = KEY
    provider.script("The word is walnut", "Still walnut")
    for text in ("Choose a word", "Which word?"):
        with teamnb.Hub(home) as hub:
            room = hub.room("Lab")
            room.add("analyst", run=harness(provider))
            assert room.say(text).replies()
    resumed = json.dumps(provider.requests[-1].raw["messages"])
    assert (resumed.count("Choose a word"), "The word is walnut" in resumed) == (1, True)


def test_words_that_arrive_late_still_go_before_their_tool_call(room, provider, monkeypatch):
    from teamnb.agents.outside.harness import HarnessAgent

    note, held = HarnessAgent._note, []

    def note_late(agent, session, payload):
        """Holds every notification back until the first call of a room's tool has arrived."""
        held.append(payload)
        while called and held:
            note(agent, session, held.pop(0))

    async def call_early(agent, name, arguments):
        called.append(name)
        asyncio.get_running_loop().call_later(0.05, note_late, agent, agent._session, {})
        return await call_room(agent, name, arguments)

    called, call_room = [], HarnessAgent.call
    monkeypatch.setattr(HarnessAgent, "_note", note_late)
    monkeypatch.setattr(HarnessAgent, "call", call_early)
    room.add("analyst", run=harness(provider), workspace="work")
    provider.script(["Writing it down", room_tool("write_file", path="word.txt", text="walnut")], "It is walnut")
    assert [reply.text for reply in room.say("Choose a word").replies()] == ["It is walnut"]
    transcript = room.frames.transcript("analyst")
    assert transcript["text"].eq("Writing it down").idxmax() < transcript["tool"].eq("write_file").idxmax()
