"""teamnb on model members, with every step stored."""

import time
from pathlib import Path

import teamnb
from benchmarks import workloads as work
from benchmarks.harness import Figures, peak_megabytes, timed
from benchmarks.provider import ANSWER, open_streams

# What a member on its own is offered besides its own tools. The peers send nothing like them.
BUILT_IN = ["read_file", "write_file", "run_python", "message_send", "guide_read"]


def turns(folder: Path, url: str, shape: work.Conversations, built_in: bool) -> Figures:
    def conversation(name: str) -> teamnb.Room:
        room, denied = hub.room(name), [] if built_in else BUILT_IN
        room.add("a", work.INSTRUCTIONS, model="scripted", base_url=url, tools=tools, denied_tools=denied)
        room.wait()
        return room

    def turn(room: teamnb.Room) -> str:
        (reply,) = room.say(work.QUESTION).replies()
        return reply.text

    seconds, tools = 0.0, work.tools(shape.tools)
    with teamnb.Hub(folder) as hub:
        warm, *rooms = (conversation(str(number)) for number in range(shape.conversations + 1))
        turn(warm)
        for room in rooms:
            for _ in range(shape.turns_before):
                turn(room)
            with timed() as clock:
                answers = [turn(room) for _ in range(shape.turns)]
            assert answers == [ANSWER] * shape.turns
            seconds += clock.seconds
        assert list(room.frames.tool_calls().state) == ["completed"] * (shape.turns_before + shape.turns)
    return {"ms": seconds * 1000 / shape.conversations / shape.turns}


def _streaming_room(hub: teamnb.Hub, url: str, seconds: int) -> teamnb.Room:
    hub.settings.max_concurrent_runs = work.STREAMS
    room = hub.room("streams")
    room.add("a", work.INSTRUCTIONS, model=f"after-{seconds}", base_url=url)
    return room


def _assign(room: teamnb.Room, numbers: range) -> list[teamnb.Task]:
    # With `output=`, a valid answer is the report, so each run makes one call, as the peer does.
    return [room.assign(str(number), to="a", isolated=True, output=str) for number in numbers]


def streams(folder: Path, url: str) -> Figures:
    with teamnb.Hub(folder) as hub:
        room = _streaming_room(hub, url, work.STREAM_SECONDS)
        assert room.wait(_assign(room, range(-1, 0)))
        with timed() as clock:
            tasks = _assign(room, range(work.STREAMS))
            room.wait()
        megabytes = peak_megabytes()
        assert [task.result for task in tasks] == [ANSWER] * work.STREAMS
        assert len(room.frames.calls()) == work.STREAMS + 1
    return {"seconds": clock.seconds, "MB": megabytes}


def stop(folder: Path, url: str) -> Figures:
    """Until the provider sees every connection closed."""
    with teamnb.Hub(folder) as hub:
        room = _streaming_room(hub, url, 600)
        tasks, deadline = _assign(room, range(work.STREAMS)), time.monotonic() + 120
        while len([text for text in room._seat.streaming().values() if text]) < work.STREAMS:
            assert time.monotonic() < deadline, "The runs did not all stream at once."
            time.sleep(0.1)
        assert open_streams(url) == work.STREAMS
        with timed() as clock:
            room.stop()
            while open_streams(url):
                assert time.monotonic() < deadline, "Stop left streams open."
                time.sleep(0.02)
        assert {task.state for task in tasks} == {"cancelled"}
    return {"seconds": clock.seconds}
