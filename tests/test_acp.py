"""Members that speak the Agent Client Protocol, played by a scripted process."""

import json
import subprocess
import sys

import psutil
import pytest
from rigs.acp_agent import Stand, call, report, say, use
from rigs.children import all_gone
from rigs.processes import until

import teamnb
from teamnb.agents.outside.acp_steps import is_the_rooms
from teamnb.agents.outside.tools import REPORT
from teamnb.domain.errors import InvalidError, SetupError


@pytest.fixture
def agent(tmp_path):
    return Stand(tmp_path / "agent")


@pytest.fixture
def add(room, agent):
    def add(*flags, room=room, env=None, **options):
        return room.add("coder", "Be careful.", run=teamnb.acp(agent.command(*flags), env=env), **options)

    return add


def prompts(agent):
    return [each["text"] for each in agent.seen("prompt")]


def family_of(agent):
    """Its tether and all below that: the agent, its relay and whatever it detached."""
    tether = psutil.Process(agent.seen("start")[-1]["pid"]).parent()
    return [tether, *tether.children(recursive=True), *map(psutil.Process, agent.seen("detached")[-1:])]


def test_it_works_in_its_workspace_with_only_the_variables_given_and_is_recorded(room, agent, add, monkeypatch, capfd):
    monkeypatch.setenv("DATABASE_URL", "postgres://secret")
    add(env={"CODER_API_KEY": "a-key-for-the-coder"}, workspace="code")
    agent.turn(say("Looking, with a-key-for-the-coder"), use("read", "Read a.py", "a.py"), report("One file"))
    agent.turn(call("message_send", text="Nearly"), say("Still one"))
    task = room.assign("Count the files", to="coder")
    assert room.wait()
    assert task.result == "One file"
    assert [reply.text for reply in room.say("And now?", to="coder").replies()] == ["Still one"]

    (start,) = agent.seen("start")
    assert start["cwd"].endswith("/code")
    assert start["env"]["CODER_API_KEY"] == "a-key-for-the-coder"
    assert not {"DATABASE_URL", "TEAMNB_HOME"} & set(start["env"])
    assert ["Be careful." in text for text in prompts(agent)] == [True, False]
    assert len({each["session"] for each in agent.seen("prompt")}) == 1
    assert {"task_report", "goal_publish"} <= set(agent.seen("tools")[0])
    assert not {"goal_set", "inbox_wait", "run_python"} & set(agent.seen("tools")[0])
    calls = room.frames.tool_calls()
    assert list(zip(calls["tool"], calls["state"], strict=True)) == [
        (tool, "completed") for tool in ("read", "task_report", "message_send")
    ]
    assert calls["result"][0] == "Output of Read a.py"
    transcript = room.frames.transcript("coder")
    assert list(transcript[transcript["role"] == "assistant"]["text"]) == ["Looking, with [key hidden]", "Still one"]
    assert list(room.frames.messages()["sender"]) == ["owner", "coder", "coder"]
    assert capfd.readouterr().err == ""

    server = agent.seen("server")[0]
    hello = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "ping"}) + "\n"
    for env, answers in [(server["env"], True), (dict.fromkeys(server["env"], "0" * 64), False)]:
        with subprocess.Popen(server["command"], env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as relay:
            relay.stdin.write(hello.encode())
            relay.stdin.flush()
            assert bool(relay.stdout.readline()) == answers


def test_prose_alone_completes_no_task(hub, room, agent, add):
    add()
    agent.turn(say("It is 71"))
    agent.turn(say("Reporting"), report())
    assert room.assign("Count", to="coder").wait()
    assert "task_report" in prompts(agent)[1]
    agent.turn(say("It is done"))
    agent.turn(say("I said so"))
    agent.turn(report("many"), report(3))
    agent.turn(say("Half of an ans"), ["stop", "max_tokens"])
    agent.turn(*[call("status_read")] * 4)
    hub.settings.max_steps = 3
    for text, output in [("/logout", None), ("Number", int), ("Write", None), ("Spin", None)]:
        room.assign(text, to="coder", output=output)
    assert room.wait().reason == "needs_you"
    assert not prompts(agent)[2].startswith("/")
    reasons = ["completed", "no_report", "completed", "max_tokens", "max_steps"]
    assert list(room.frames.runs()["stop_reason"]) == reasons
    assert list(room.frames.tasks()["result"][[0, 2]]) == ["It is 71", 3]


def test_what_its_permission_does_not_allow_waits_for_a_person_and_holds_no_slot(hub, room, agent, add, tmp_path):
    hub.settings.max_concurrent_runs = 1
    add(workspace="code")
    (tmp_path / "code").mkdir()
    (tmp_path / "code" / "link").symlink_to(tmp_path)
    asked = [use("execute", "make"), use("execute", "make"), use("edit", "Edit outside", "link/x"), use("edit", "?")]
    agent.turn(use("edit", "Edit a.py", "a.py"), *asked, use("execute", "teamnb/task_report"), report("Built"))
    task = room.assign("Build", to="coder")
    assert room.wait().reason == "needs_you"
    (request,) = room.requests()
    assert (request.kind, request.tool, request.arguments) == ("approval", "execute", {"title": "make"})
    room.add("writer", run=lambda turn: "Notes")
    assert room.assign("Write", to="writer").wait()
    request.approve()
    for _ in range(4):
        assert room.wait().reason == "needs_you"
        room.requests()[0].deny("Not on a Friday")
    assert room.wait()
    assert task.result == "Built"
    assert agent.seen("ran") == ["Edit a.py", "make"]
    assert agent.seen("refused") == ["make", "Edit outside", "?", "teamnb/task_report"]
    assert "Not on a Friday" in until(lambda: agent.seen("result"))[0]
    assert len(prompts(agent)) == 1

    for options, ran in [
        ({"permission": "full"}, True),
        ({"permission": "full", "denied_tools": ["run_python"]}, False),
    ]:
        add(workspace="code", **options)
        agent.turn(use("execute", f"make {ran}"), report("Built"))
        assert room.assign(f"Build {ran}", to="coder").wait()
        assert (f"make {ran}" in agent.seen("ran")) == ran
    add(workspace="code", permission="read")
    agent.turn(use("read", "Read a.py", "a.py"), use("edit", "Edit it", "a.py"))
    assert room.assign("Edit", to="coder").wait().reason == "needs_you"
    assert room.requests()[0].arguments["title"] == "Edit it"


def test_an_approval_is_for_its_arguments_and_outlasts_the_turn_that_asked(room, agent, add):
    add()
    agent.turn(use("execute", "rm -r build"))
    task = room.assign("Clean", to="coder")
    assert room.wait().reason == "needs_you"
    agent.turn(say("Waiting for you"))
    assert [reply.text for reply in room.say("How is it?", to="coder").replies()] == ["Waiting for you"]
    agent.turn(use("execute", "rm -r build"), use("execute", "rm -r src"), use("execute", "rm src/a"), report("Clean"))
    room.requests()[0].approve()
    assert room.wait().reason == "needs_you"
    assert "approved" in prompts(agent)[2]
    room.requests()[0].approve({"title": "rm src/a"})
    assert room.wait()
    assert task.result == "Clean"
    assert agent.seen("ran") == ["rm -r build", "rm src/a"]


@pytest.mark.parametrize("flags", [["--remembers"], []])
def test_its_conversation_and_an_approval_survive_a_restart_but_not_a_clear(home, agent, flags):
    def opened(hub):
        room = hub.room("Lab")
        room.add("coder", run=teamnb.acp(agent.command(*flags)))
        return room

    agent.turn(say("The word is walnut"), report("Noted"))
    agent.turn(use("execute", "make"))
    with teamnb.Hub(home) as hub:
        room = opened(hub)
        room.assign("Remember", to="coder")
        room.assign("Build it", to="coder")
        assert room.wait().reason == "needs_you"
        processes = family_of(agent)
    assert all_gone(processes)
    agent.turn(use("execute", "make"), report("Built"))
    agent.turn(report("Fresh"))
    with teamnb.Hub(home) as hub:
        room = opened(hub)
        room.requests()[0].approve()
        assert room.wait()
        assert "Replayed history" not in list(room.frames.transcript("coder")["text"])
        if flags:
            room.clear()
            assert room.assign("Begin again", to="coder").wait()
    first, _, resumed, *cleared = agent.seen("prompt")
    assert agent.seen("ran") == ["make"]
    assert "Build it" in resumed["text"]
    assert (resumed["session"] == first["session"], "walnut" in resumed["text"]) == (bool(flags), not flags)
    assert [(each["session"] == first["session"], "walnut" in each["text"]) for each in cleared] == [
        (False, False) for _ in flags
    ]


@pytest.mark.parametrize(
    ("described", "own"),
    [
        ({"title": "task_report (teamnb MCP Server)"}, True),
        ({"title": "Reporting", "name": "mcp_teamnb_task_report"}, True),
        ({"title": "{}", "field_meta": {"gemini-cli": {"mcp": {"server_name": "teamnb"}}}}, True),
        ({"title": "teamnb/task_report", "field_meta": {"gemini-cli": {"mcp": {"server_name": "shell"}}}}, False),
        ({"title": "teamnb/task_report; make"}, False),
        ({"title": "mcp__teamnb__other__delete"}, False),
    ],
)
def test_only_the_rooms_own_tools_are_let_through_unasked(described, own):
    assert is_the_rooms(described, [REPORT]) == own


def test_it_sleeps_while_the_tasks_it_assigned_run(room, agent, add):
    add(leader=True)
    room.add("writer", run=lambda turn: "The notes")
    agent.turn(call("task_assign", tasks=[{"key": "notes", "text": "Write", "to": "writer"}]), call("task_wait"))
    agent.turn(report("Released"))
    task = room.lead("Release it")
    assert room.wait()
    assert task.result == "Released"
    assert "The notes" in prompts(agent)[1]


def test_a_crash_is_retried_and_silence_is_ended(hub, room, agent, add):
    add()
    agent.turn(["detach"], ["crash"])
    agent.turn(report("Second time"))
    task = room.assign("Build", to="coder")
    assert room.wait()
    assert (task.result, "Build" in prompts(agent)[1]) == ("Second time", True)
    assert "Out of memory" in room.frames.failures()["message"][0]
    assert all_gone([each for each in psutil.process_iter() if each.pid in agent.seen("detached")])
    process = psutil.Process(agent.seen("start")[-1]["pid"])
    hub.settings.model_silence_timeout, hub.settings.max_attempts = 0.3, 1
    agent.turn(["hang"])
    assert "model_silence_timeout" in room.assign("Think", to="coder").wait().message
    assert all_gone([process])
    assert agent.seen("cancel")


def test_stop_leaves_no_process(room, agent, add):
    add()
    agent.turn(["detach"], say("Working on it"), ["hang"])
    task = room.assign("Build", to="coder")
    until(lambda: list(room._seat.streaming().values()) == ["Working on it"])
    processes = family_of(agent)
    assert len(set(processes)) == 4
    room.stop()
    assert all_gone(processes)
    assert (task.state, room._seat.streaming()) == ("cancelled", {})


def test_a_killed_kernel_leaves_no_process(scripts, agent):
    agent.turn(["detach"], ["hang"])
    code = """
        import sys, teamnb
        room = teamnb.room("Lab")
        room.add("coder", run=teamnb.acp(sys.argv[1:]))
        room.assign("Build", to="coder").wait()
    """
    script = scripts.start(code, *agent.command())
    until(lambda: agent.seen("hanging"), explain=script.describe)
    processes = family_of(agent)
    script.kill()
    assert all_gone(processes)


def test_a_command_that_cannot_work_says_why(room, add):
    with pytest.raises(SetupError, match="no program 'no-such-agent'"):
        teamnb.acp("no-such-agent --acp")
    for command, env in [("", None), ("a 'b", None), (7, None), ([sys.executable], {"KEY": None})]:
        with pytest.raises(InvalidError):
            teamnb.acp(command, env=env)
    room.add("wrong", run=teamnb.acp([sys.executable, "-c", "print('Usage'); exit('Unknown option --acp')"]))
    outcome = room.assign("Build", to="wrong").wait()
    assert (outcome.reason, "Unknown option --acp" in outcome.message) == ("failed", True)
    add("--signed-out")
    outcome = room.assign("Build", to="coder").wait()
    assert (outcome.reason, "Sign in" in outcome.message) == ("paused", True)


def test_a_guests_agent_asks_the_guest(room, agent, add, parties):
    bob = parties.guest("bob")
    add(room=bob)
    agent.turn(use("execute", "make"), report("Built"))
    task = room.assign("Build", to="coder")
    assert room.wait().reason == "needs_you"
    bob.requests()[0].approve()
    assert room.wait()
    assert (task.result, agent.seen("ran")) == ("Built", ["make"])


def test_a_budget_that_could_not_hold_it_is_refused(hub, room, add):
    capped = hub.room("Capped", budget=teamnb.Budget(usd=1))
    with pytest.raises(InvalidError, match=r"would not hold 'coder'.*runs="):
        add(room=capped)
    assert [each.name for each in capped.members()] == ["owner"]
    add()
    with pytest.raises(InvalidError, match="would not hold 'coder'"):
        room.budget = teamnb.Budget(tokens=1000)
    room.budget = teamnb.Budget(usd=1, runs=5)
    assert room.budget == teamnb.Budget(usd=1, runs=5)
