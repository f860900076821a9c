"""A busy room through each interface: board, tools, commands, MCP, network, frames, files, forks and replays."""

import asyncio
import os
import signal
import subprocess
import sys
import time

import psutil

import teamnb
from benchmarks.shapes import Lap, Scenario, counting_room
from teamnb.board.session import Session
from teamnb.testing import ScriptedModel, call, report

_FRAMES = ("members", "messages", "tasks", "runs", "calls", "tool_calls", "failures", "events", "warnings")


def busy_room(hub: teamnb.Hub, size: int) -> teamnb.Room:
    room = counting_room(hub)
    for number in range(size):
        room.assign(f"task {number}", to="a")
        room.say(f"message {number}")
    assert room.wait()
    return room


def busy(hub: teamnb.Hub, size: int, lap: Lap) -> None:
    room = busy_room(hub, size)
    with lap("Every frame"):
        assert {name: len(getattr(room.frames, name)()) for name in _FRAMES}["runs"] == 2 * size
    with lap("Board: first picture"):
        session = Session(None, room, "board")
        assert session.picture()["lines"]
    room.say("More").replies()
    with lap("Board: the update after a message"):
        assert (session.next(session.latest()) or {})["events"]
    with lap("Commands: `/team-status`, `/team-sync`"):
        assert "Lab" in room.command("/team-status")
        assert room.command("/team-sync")
    reads = [call("task_read"), call("history_read"), call("room_read"), call("room_list")]
    room.add("lead", leader=True, model=ScriptedModel(reads, report("Read.")))
    with lap("Tools: a leader reads the tasks, history and room"):
        assert room.lead("Read").wait()
    assert set(room.frames.tool_calls().state) == {"completed"}
    _files(hub, room, size, lap)
    with lap("`fork`"):
        fork = room.fork("Fork")
    assert len(fork.frames.tasks()) == size + 1
    with lap("`clear`"):
        room.clear()
    assert room.frames.tasks().empty


def _files(hub: teamnb.Hub, room: teamnb.Room, size: int, lap: Lap) -> None:
    for suffix in (".teamnb", ".html", ".md", ".ipynb", ".jsonl"):
        with lap(f"Export `{suffix}`"):
            assert room.export(hub.home / f"room{suffix}").stat().st_size
    with lap("`load`"):
        loaded = teamnb.load(hub.home / "room.teamnb")
    assert len(loaded.frames.tasks()) == size + 1
    with lap("`read_transcript` of the `.jsonl`"):
        assert len(teamnb.read_transcript(hub.home / "room.jsonl"))


def network(hub: teamnb.Hub, size: int, lap: Lap) -> None:
    room = busy_room(hub, size)
    hub.serve()
    with teamnb.Hub(hub.home / "guest") as elsewhere:
        with lap("Join by letter"):
            guest = elsewhere.join(room.invite(role="contributor").letter, name="guest")
        room.admit("guest")
        with lap("Board: first picture"):
            assert Session(None, guest, "board").picture()["lines"]
        with lap("`frames.tasks()` and `frames.events()`"):
            assert len(guest.frames.tasks()) == size < len(guest.frames.events())
        with lap("20 tasks, each waited for"):
            assert all(guest.assign(str(number), to="a").wait() for number in range(20))


def over_mcp(hub: teamnb.Hub, size: int, lap: Lap) -> None:
    from mcp import Client, StdioServerParameters, stdio_client

    async def use(server: StdioServerParameters) -> None:
        async with Client(stdio_client(server, sys.stderr)) as client:
            with lap("List the tools"):
                assert (await client.list_tools()).tools
            for tool, arguments in [
                ("status_read", {}),
                ("task_read", {}),
                ("history_read", {}),
                ("message_send", {"text": "Hello", "to": "a"}),
            ]:
                with lap(f"10 calls of `{tool}`"):
                    assert not any([(await client.call_tool(tool, arguments)).is_error for _ in range(10)])

    words = ["-m", "teamnb", "mcp", "--home", str(hub.home), "--as", busy_room(hub, size).me.name]
    asyncio.run(use(StdioServerParameters(command=sys.executable, args=words, env=dict(os.environ))))


def replay(hub: teamnb.Hub, size: int, lap: Lap) -> None:
    def double(number: int) -> int:
        return 2 * number

    def play(room: teamnb.Room, model: ScriptedModel) -> None:
        room.add("a", model=model, tools=[double])
        tasks = [room.assign(str(number), to="a", isolated=True) for number in range(size)]
        assert room.wait()
        assert {task.result for task in tasks} == {"4"}

    model = ScriptedModel(then=lambda prompt: report("4") if len(prompt.messages) > 1 else call("double", number=2))
    with lap("Run them on a scripted model"):
        play(room := hub.room("Lab"), model)
    recording = room.export(hub.home / "room.teamnb")
    with lap("Replay them"):
        play(hub.room("Lab", replay=recording), model)
    assert len(model.prompts) == 2 * size


def _cpu_ms(pid: int) -> float:
    return sum(psutil.Process(pid).cpu_times()[:2]) * 1000


def serving(hub: teamnb.Hub, size: int, lap: Lap) -> None:
    """In another process, so the idle figure is that process's own CPU time."""
    code = hub.home / "members.py"
    code.write_text("for room in hub.rooms():\n    room.add('a', run=lambda turn: 1)\n")
    rooms = [hub.room(f"r{number}") for number in range(size)]
    command = [sys.executable, "-m", "teamnb", "serve", "--home", str(hub.home), "--load", str(code)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            with lap("Start, and finish a first task"):
                assert process.stdout and process.stdout.readline().startswith("Serving")  # noqa: PT018
                task = rooms[-1].assign("first", to="a")
                while task.state != "completed":
                    assert process.poll() is None
                    time.sleep(0.01)
            with lap("10 tasks from another process, each waited for"):
                assert all(rooms[-1].assign(str(number), to="a").wait() for number in range(10))
            before = _cpu_ms(process.pid)
            time.sleep(2)
            lap.ms["CPU time in 2 idle seconds"] = _cpu_ms(process.pid) - before
        finally:
            process.send_signal(signal.SIGTERM)


SCENARIOS = [
    Scenario("{} tasks and as many answered messages", 3000, busy),
    Scenario("A guest over TLS, in such a room of {}", 3000, network),
    Scenario("MCP over stdio, in such a room of {}", 3000, over_mcp),
    Scenario("{} model runs with a tool call", 300, replay),
    Scenario("`teamnb serve` over {} rooms", 1000, serving),
]
