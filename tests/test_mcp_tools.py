"""MCP servers as an agent's tools, over stdio and HTTP."""

import os
import signal
import socket
import sys
from contextlib import suppress
from pathlib import Path

import pandas as pd
import pytest
from fastmcp.client.transports import StdioTransport
from pydantic_ai.mcp import MCPToolset
from rigs.processes import until
from rigs.tooling import Driver, is_running, recorded

import teamnb
from teamnb.agents import servers
from teamnb.testing import ScriptedModel, call, report

SERVER = Path(__file__).parent / "rigs" / "mcp_server.py"


def stdio(*arguments, command=sys.executable, **options):
    return MCPToolset(StdioTransport(command, list(arguments or [str(SERVER)]), **options), init_timeout=60)


def test_a_stdio_server_starts_once_serves_quietly_and_ends_with_the_hub(hub, room, capfd, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-not-for-servers")
    driver = Driver(room, tools=[stdio()])
    pid, child, total, stock, own, refused, picture, key = driver.do(
        call("pid"),
        call("spawn"),
        call("add", a=2, b=3),
        call("stock_look-up_v2"),
        call("mcp_task_report"),
        call("refuse"),
        call("picture"),
        call("variable", name="OPENAI_API_KEY"),
    )
    assert (total, stock, own, key) == ("5", '{"apples":3}', "the server's own", "unset")
    assert "Out of stock." in refused
    assert picture == "[image/png, 5,004 bytes: recorded, not shown]"
    assert len(recorded(hub, "picture")[0][0]["data"]) == 5004
    assert driver.do(call("pid")) == [pid]
    hub.close()
    until(lambda: not is_running(pid) and not is_running(child))
    assert capfd.readouterr() == ("", "")


def test_an_http_server_works_with_a_strict_provider(room, scripts, provider):
    from rigs import provider as scripted

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    script = scripts.start(SERVER.read_text(), port)

    def listens():
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    until(listens, 60, explain=script.describe)
    toolset = MCPToolset(f"http://127.0.0.1:{port}/mcp", init_timeout=60)
    room.add("clerk", model="m", base_url=provider.url, tools=[toolset], denied_tools=["wipe", "stock.look-up/v2"])
    provider.script(scripted.call("add", a=20, b=22), lambda request: scripted.report(request.last["content"]))
    task = room.assign("Add", to="clerk")
    assert room.wait()
    assert task.result == "42"
    assert not {"wipe", "stock_look-up_v2"} & set(provider.requests[0].tools)


@pytest.mark.parametrize(
    ("permission", "asked"), [("read", ["add", "wipe"]), ("workspace", ["wipe"]), ("full", [])], ids=str
)
def test_permission_and_the_servers_hints_decide_what_asks(room, permission, asked):
    driver = Driver(room, tools=[stdio()], permission=permission)
    driver.start(call("pid"), call("add", a=1, b=1), call("wipe"))
    seen = []
    while room.wait().reason == "needs_you":
        (request,) = room.requests()
        seen.append(request.tool)
        request.approve()
    assert seen == asked
    assert driver.told[1:] == ["2", "wiped"]


def test_the_rows_of_a_batch_share_one_server(room):
    model = ScriptedModel(then=lambda prompt: report(prompt.text) if len(prompt.messages) > 1 else call("pid"))
    room.add("clerk", model=model, tools=[stdio()])
    (pid,) = set(room.map(pd.DataFrame({"n": range(50)}), "Row {n}", to="clerk").frame()["result"])
    assert is_running(pid)
    room.stop()
    until(lambda: not is_running(pid))


def test_a_server_that_dies_is_started_again_and_a_replaced_one_ends(room):
    driver = Driver(room, tools=[stdio()])
    first, died, second = driver.do(call("pid"), call("die"), call("pid"))
    assert "may have taken effect" in died
    assert first != second
    os.kill(int(second), signal.SIGKILL)
    (third,) = driver.do(call("pid"))
    assert is_running(third)
    (fourth,) = Driver(room, tools=[stdio(env={"MODE": "new"})]).do(call("pid"))
    until(lambda: not is_running(third))
    assert is_running(fourth)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: stdio(command="no-such-program"), "Cannot run 'no-such-program'"),
        (
            lambda: stdio("-c", "import os; exit('Bad ' + os.environ['TOKEN'])", env={"TOKEN": "hush-hush-hush"}),
            r"Bad \[key hidden\]",
        ),
        (
            lambda: MCPToolset(StdioTransport(sys.executable, ["-c", "while 1: input()"]), init_timeout=1),
            "init_timeout",
        ),
    ],
    ids=["missing", "crashes", "silent"],
)
def test_a_server_that_does_not_start_fails_the_task_with_the_cause(room, capfd, make, cause):
    task = Driver(room, tools=[make()]).start()
    assert room.wait(timeout=60).reason == "failed"
    with pytest.raises(teamnb.TeamError, match=f"(?s)The MCP server .* did not start.*{cause}"):
        _ = task.result
    assert capfd.readouterr() == ("", "")


def test_killing_the_parent_ends_the_server_and_its_children(scripts):
    script = scripts.start(
        """
        import pathlib, sys, time, teamnb
        from pydantic_ai.mcp import MCPToolset
        from rigs.tooling import Driver
        from teamnb.testing import call

        driver = Driver(teamnb.room("Lab"), tools=[MCPToolset(pathlib.Path(sys.argv[1]), init_timeout=60)])
        print(*driver.do(call("pid"), call("spawn")), "ready")
        time.sleep(300)
        """,
        SERVER,
    ).wait_for("ready", 120)
    pids = script.stdout.split()[-3:-1]
    assert all(map(is_running, pids))
    script.kill()
    until(lambda: not any(map(is_running, pids)))


def test_identity_follows_the_server_and_not_its_keys(tmp_path):
    def http(query, key):
        return servers.identity(MCPToolset(f"http://127.0.0.1/mcp?{query}", headers={"Authorization": key}))

    assert http("project=a&api_key=1", "one") == http("project=a&api_key=2", "two") != http("project=b", "one")
    script = tmp_path / "server.py"
    script.write_text("first")
    before = servers.identity(stdio(str(script), "hunter2", env={"TOKEN": "1"}))
    assert before == servers.identity(stdio(str(script), "hunter2", env={"TOKEN": "2"}))
    assert "hunter2" not in before
    script.write_text("second")
    assert before != servers.identity(stdio(str(script), "hunter2"))


def test_a_hook_that_would_be_skipped_is_refused(room):
    toolset = MCPToolset(SERVER, process_tool_call=lambda *arguments: None)
    with pytest.raises(teamnb.TeamError, match="process_tool_call"):
        Driver(room, tools=[toolset])
