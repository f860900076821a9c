"""`teamnb mcp`, driven by the `mcp` package's own client."""

import re
import signal
import stat
from contextlib import ExitStack
from pathlib import Path

import httpx2
import pytest
from mcp.client.streamable_http import streamable_http_client
from pydantic import BaseModel
from rigs.mcp_client import McpClient, command
from rigs.processes import until

import teamnb
import teamnb.mcp
from teamnb.api.lookup import passive_hub
from teamnb.domain.errors import ConflictError, InvalidError, LeaseLostError, NotAllowedError, NotFoundError

CLI = "from teamnb.cli import main; main()"


class Count(BaseModel):
    files: int


@pytest.fixture
def connect(home):
    """Opens a client as `teamnb mcp` would serve it, on a hub of its own but in this process."""
    with ExitStack() as stack:

        def connect(name, *, home=home, add=False, patience=900):
            hub = stack.enter_context(passive_hub(home))
            return stack.enter_context(McpClient(teamnb.mcp.as_member(hub, None, name, None, add, patience).server))

        yield connect


@pytest.fixture
def coder(room, connect):
    room.add("coder", "Keep it short.", run=teamnb.mcp_client())
    return connect("coder")


def serve_http(scripts, *arguments):
    script = scripts.start(CLI, "mcp", "--http", *arguments).wait_for(".token")
    url, file = re.search(r"at (\S+) .* in (\S+)", script.stdout).groups()
    return script, url, Path(file)


def over_http(url, file, **options):
    http = httpx2.AsyncClient(headers={"Authorization": f"Bearer {file.read_text()}"}, timeout=60, trust_env=False)
    return McpClient(streamable_http_client(url, http_client=http), **options)


def stop_reasons(room):
    return list(room.frames.runs()["stop_reason"])


def test_a_client_on_stdio_takes_a_task_and_reports_it_and_leaving_costs_no_attempt(room, home):
    with McpClient(command(home, "--as", "coder", "--add"), mode="legacy") as coder:
        first = room.assign("Count the files", to="coder", inputs={"folder": "src"})
        second = room.assign("Count them again", to="coder", after=[first])
        taken = coder("inbox_wait")
        assert (taken["id"], taken["kind"], first.state) == (first.id, "task", "running")
        assert "Count the files" in taken["text"]
        assert "src" in taken["text"]
        coder("task_report", outcome="completed", result={"files": 71})
        assert first.result == {"files": 71}
        assert "71" in coder("inbox_wait")["text"]
    assert second.state == "queued"
    assert stop_reasons(room) == ["completed", "shutdown"]
    assert room.wait().reason == "needs_you"


def test_over_http_only_the_token_gets_in_and_a_killed_server_loses_no_task(room, scripts, connect):
    room.add("coder", run=teamnb.mcp_client())
    script, url, file = serve_http(scripts, "--as", "coder")
    assert url.startswith("http://127.0.0.1:")
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    assert file.read_text() not in script.stdout + script.stderr

    def status(**headers):
        body, accept = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}, {"Accept": "application/json"}
        return httpx2.post(url, json=body, headers=accept | headers, trust_env=False).status_code

    bearer = f"Bearer {file.read_text()}"
    assert status() == status(Authorization="Bearer wrong") == status(Authorization=bearer[:-1]) == 401
    assert status(Authorization=bearer, Host="elsewhere.example") == 421
    assert status(Authorization=bearer, Origin="http://elsewhere.example") == 403
    assert status(Authorization=bearer, Origin="http://127.0.0.1:1") == 403
    assert status(Authorization=bearer) == 200

    for mode in ("auto", "legacy"):
        with over_http(url, file, mode=mode) as coder:
            task = room.assign(f"Write {mode}", to="coder")
            assert coder("inbox_wait")["id"] == task.id
            coder("task_report", outcome="completed", result="é" * 1_900_000)
            assert task.result == "é" * 1_900_000
    with over_http(url, file) as coder:
        task = room.assign("Survive", to="coder")
        coder("inbox_wait")
    script.kill()
    assert room.wait().reason == "needs_you"
    again = connect("coder")
    taken = again("inbox_wait")
    assert (taken["attempt"], "Survive" in taken["text"]) == (2, True)
    again("task_report", outcome="completed", result="done")
    assert task.result == "done"


def test_sigterm_hands_the_task_back(room, scripts):
    script, url, file = serve_http(scripts, "--as", "coder", "--add")
    task = room.assign("Work", to="coder")
    with over_http(url, file) as coder:
        coder("inbox_wait")
    script._process.send_signal(signal.SIGTERM)
    assert script.wait().stderr == ""
    assert (task.state, stop_reasons(room)) == ("queued", ["shutdown"])


def test_it_acts_as_nobody_who_was_not_named(room, scripts, connect):
    assert "--as" in scripts.run(CLI, "mcp", check=False).stderr
    room.add("writer", run=lambda turn: "mine")
    room.add("coder", run=teamnb.mcp_client())
    with pytest.raises(NotFoundError, match="Did you mean 'coder'"):
        connect("codr")
    for name in ("writer", "owner"):
        with pytest.raises(NotAllowedError, match="not an MCP member"):
            connect(name, add=True)
    assert room.assign("Go", to="writer").wait()
    assert connect("owner")("membership_read")["role"] == "owner"


def test_it_runs_no_other_members_work(home, provider, monkeypatch, connect):
    for name, value in provider.environment.items():
        monkeypatch.setenv(name, value)
    with passive_hub(home, create=True) as hub:
        room = hub.room("Lab")
        room.add("writer", model="openai:gpt-5")
        others = room.assign("Spend money", to="writer")
        coder = connect("coder", add=True)
        room.assign("Work", to="coder")
        coder("inbox_wait")
        coder("message_send", text="Hello", to="writer")
        coder("task_report", outcome="completed", result="done")
        assert coder("inbox_wait", timeout=0.3) is None
        assert (others.state, provider.requests, list(room.frames.runs()["member"])) == ("queued", [], ["coder"])


def test_tools_follow_the_role_and_the_rest_are_refused_as_in_python(room, hub, coder, connect):
    shared = {"inbox_wait", "guide_read", "room_sync", "status_read", "history_read", "member_state", "role_list"}
    assert shared | {"task_report", "message_send", "task_assign", "goal_publish", "question_ask"} <= set(coder.tools())
    assert not {"goal_set", "member_admit", "request_approve", "room_close"} & set(coder.tools())
    assert list(coder.tools()["task_report"].input_schema["properties"]) == ["outcome", "result"]
    assert {"goal_set", "member_admit", "request_approve"} <= set(connect("owner").tools())
    watcher = hub.join(room.invite(role="observer", reusable=True), name="ann")
    ann = connect("ann")
    with pytest.raises(NotAllowedError, match="pending"):
        ann("status_read")
    room.admit("ann")
    assert shared <= set(ann.tools())
    assert "message_send" not in ann.tools()
    with pytest.raises(NotAllowedError) as in_python:
        watcher.publish("update", "Hello")
    with pytest.raises(NotAllowedError, match=re.escape(str(in_python.value))):
        ann("goal_publish", kind="update", text="Hello")
    with pytest.raises(NotAllowedError, match="Only the owner"):
        coder("goal_set", goal="Mine")
    with pytest.raises(NotAllowedError, match="no person's request"):
        coder("task_assign", tasks=[{"key": "a", "text": "Go", "to": "coder"}])


@pytest.mark.parametrize("in_a_run", [False, True])
def test_an_agent_has_the_same_results_and_errors_in_and_between_runs(room, coder, in_a_run):
    room.set_goal("Ship")
    room.share_goal()
    if in_a_run:
        room.assign("Work", to="coder")
        coder("inbox_wait")
    coder("goal_publish", kind="start")
    coder("message_send", text="Begun")
    assert coder("status_read")["goal_state"] == room.goal_state == "in_progress"
    assert coder("room_sync")["events"][0]["kind"]
    assert list(room.frames.messages()["sender"]) == ["coder"]
    with pytest.raises(ConflictError, match="needs it to be blocked"):
        coder("goal_publish", kind="resumed")
    for tool, arguments in [("message_send", {}), ("goal_publish", {"kind": "x"}), ("inbox_wait", {"timeout": -1})]:
        with pytest.raises(InvalidError):
            coder(tool, **arguments)
    with pytest.raises(InvalidError, match="tool"):
        coder("holder_leave")
    assert "task_report" in coder("guide_read")


def test_a_person_hears_messages_and_answers_questions(room, hub, connect):
    hub.join(room.invite(reusable=True), name="bob")
    room.admit("bob")
    bob = connect("bob")
    assert bob("inbox_wait", timeout=0) is None
    bob.start("inbox_wait").cancel()
    waiting = bob.start("inbox_wait")
    question = room.ask("bob", "Which port?")
    mail = waiting.result().structured_content["result"]
    assert [each["text"] for each in mail["messages"]] == ["Which port?"]
    bob("request_answer", request=mail["questions"][0]["id"], text="8080")
    assert question.response == "8080"
    assert bob("inbox_wait", timeout=0) is None


def test_reports_are_checked_and_count_once(room, coder):
    with pytest.raises(LeaseLostError):
        coder("task_report", outcome="completed", result="Nothing was asked")
    task = room.assign("Count", to="coder", output=Count)
    text = coder("inbox_wait")["text"]
    assert '"files"' in text
    assert "Keep it short." in text
    coder("task_report", outcome="progress", result="Half way")
    with pytest.raises(InvalidError, match="files"):
        coder("task_report", outcome="completed", result={"files": "many"})
    assert task.state == "running"
    for _ in range(2):
        coder("task_report", outcome="completed", result={"files": 3})
    with pytest.raises(ConflictError):
        coder("task_report", outcome="completed", result={"files": 4})
    assert task.result == Count(files=3)


def test_a_late_report_does_not_settle_the_next_task(room, coder):
    first, second = room.assign("One", to="coder"), room.assign("Two", to="coder")
    coder("inbox_wait")
    first.cancel()
    until(lambda: second.state == "running")
    with pytest.raises(LeaseLostError):
        coder("task_report", outcome="completed", result="For one")
    assert coder("inbox_wait")["id"] == second.id


def test_a_message_is_answered_by_a_report(room, coder):
    message = room.say("Are you there?", to="coder")
    assert coder("inbox_wait")["kind"] == "message"
    coder("task_report", outcome="completed", result="Yes")
    assert [reply.text for reply in message.replies()] == ["Yes"]


def test_waiting_again_repeats_the_task_once_and_then_it_needs_help(room, coder):
    task = room.assign("Count the files", to="coder")
    coder("inbox_wait")
    assert "Count the files" in coder("inbox_wait")["text"]
    assert coder("inbox_wait", timeout=0) is None
    assert room.wait().reason == "needs_you"
    assert (task.state, stop_reasons(room)) == ("needs_help", ["no_report"])


def test_a_client_that_never_polls_goes_offline_and_costs_no_attempt(room, connect):
    coder = connect("coder", add=True, patience=0.5)
    task = room.assign("Work", to="coder")
    outcome = room.wait()
    assert (outcome.reason, task.state) == ("needs_you", "queued")
    assert "inbox_wait" in outcome.message
    assert coder("inbox_wait")["attempt"] == 1


def test_a_client_that_falls_silent_loses_an_attempt_but_not_the_task(room, connect):
    coder = connect("coder", add=True, patience=0.5)
    task = room.assign("Work", to="coder")
    coder("inbox_wait")
    assert room.wait().reason == "needs_you"
    assert (task.state, stop_reasons(room)) == ("queued", ["timeout"])
    assert "Work" in coder("inbox_wait")["text"]


def test_its_task_comes_back_with_answers_and_with_the_results_of_what_it_assigned(room, coder):
    room.add("writer", run=lambda turn: "The notes")
    task = room.assign("Release it", to="coder")
    coder("inbox_wait")
    assert "waits" in coder("question_ask", text="Which version?")
    assert room.wait().reason == "needs_you"
    room.requests()[0].answer("2.71")
    text = coder("inbox_wait")["text"]
    assert "Release it" in text
    assert "2.71" in text
    coder("task_assign", tasks=[{"key": "notes", "text": "Write", "to": "writer"}])
    assert "The notes" in coder("inbox_wait")["text"]
    coder("task_report", outcome="completed", result="Released")
    assert task.result == "Released"


def test_the_rows_of_a_batch_come_one_at_a_time(room, coder):
    import pandas as pd

    batch = room.map(pd.DataFrame({"n": [1, 2, 3]}), "Double {n}", to="coder")
    for _ in range(3):
        number = int(re.search(r"Double (\d)", coder("inbox_wait")["text"])[1])
        coder("task_report", outcome="completed", result=number * 2)
    assert list(batch.frame()["result"]) == [2, 4, 6]


def test_a_removed_agent_is_told_so(room, coder):
    room.remove("coder")
    with pytest.raises(NotAllowedError, match="left"):
        coder("inbox_wait")


def test_an_agent_works_in_a_room_joined_by_letter(hub, room, tmp_path, connect):
    hub.serve()
    with teamnb.Hub(tmp_path / "bob") as bobs:
        bobs.join(room.invite(), name="bob")
    room.admit("bob")
    coder = connect("coder", home=tmp_path / "bob", add=True)
    coder("message_send", text="Here")
    task = room.assign("Work", to="coder")
    coder("inbox_wait")
    coder("message_send", text="Working")
    coder("task_report", outcome="completed", result="From afar")
    assert task.result == "From afar"
    connect("bob", home=tmp_path / "bob")("message_send", text="Well done", to="owner")
    assert list(room.frames.messages()["sender"]) == ["coder", "coder", "bob"]
    with pytest.raises(NotAllowedError):
        connect("coder")
