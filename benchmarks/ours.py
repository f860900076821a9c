"""teamnb on members that do nothing, with default settings. Submission is inside the clock."""

import asyncio
import itertools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import teamnb
from benchmarks import workloads as work
from benchmarks.harness import Figures, megabytes_in, timed


def member(function: Callable[[teamnb.Turn], Any], kind: str) -> Callable[[teamnb.Turn], Any]:
    async def awaitable(turn: teamnb.Turn) -> Any:
        return function(turn)

    return awaitable if kind == "async def" else function


def warm(hub: teamnb.Hub, kind: str) -> None:
    """Every contender gets one small job first, so that imports and start-up are not in the clock."""
    room = hub.room("warm")
    room.add("a", run=member(lambda turn: 0, kind))
    assert room.assign("warm", to="a").wait()


def chain(folder: Path, kind: str) -> Figures:
    with teamnb.Hub(folder) as hub:
        warm(hub, kind)
        room = hub.room("chain")
        room.add("a", run=member(lambda turn: sum(turn.results) + 1, kind))
        with timed() as clock:
            last: list[teamnb.Task] = []
            for step in range(work.CHAIN):
                last = [room.assign(f"step {step}", to="a", after=last)]
            room.wait()
        assert last[0].result == work.CHAIN
    return {"ms": clock.seconds * 1000 / work.CHAIN}


def fan_out(folder: Path, kind: str) -> Figures:
    with teamnb.Hub(folder) as hub:
        warm(hub, kind)
        room = hub.room("fan")
        names = [f"w{number}" for number in range(work.WIDTH)]
        for name in names:
            room.add(name, run=member(lambda turn: int(turn.text), kind))
        with timed() as clock:
            tasks = [room.assign(str(number), to=names[number % work.WIDTH]) for number in range(work.FAN_OUT)]
            room.wait()
        assert [task.result for task in tasks] == list(range(work.FAN_OUT))
    return {"ms": clock.seconds * 1000 / work.FAN_OUT}


def chat(folder: Path, kind: str) -> Figures:
    """Two members speak in turn, so every message is one member's committed turn, as it is for the peers."""
    numbers = itertools.count()
    with teamnb.Hub(folder) as hub:
        warm(hub, kind)
        room = hub.room("chat")
        for name in "ab":
            room.add(name, run=member(lambda turn: work.message(next(numbers)), kind))
        with timed() as clock:
            topic = room.discuss("Go", rounds=work.MESSAGES // 2)
            room.wait()
        assert [reply.text for reply in topic.replies()] == list(map(work.message, range(work.MESSAGES)))
    return {"ms": clock.seconds * 1000 / work.MESSAGES, "MB": megabytes_in(folder)}


def uneven(folder: Path) -> Figures:
    async def sleep(turn: teamnb.Turn) -> None:
        await asyncio.sleep(turn.inputs)

    with teamnb.Hub(folder) as hub:
        warm(hub, "async def")
        room = hub.room("uneven")
        for number in range(len(work.UNEVEN)):
            room.add(f"w{number}", run=sleep)
        with timed() as clock:
            for number, steps in enumerate(work.UNEVEN):
                last: list[teamnb.Task] = []
                for seconds in steps:
                    last = [room.assign("sleep", to=f"w{number}", inputs=seconds, after=last)]
            outcome = room.wait()
        assert outcome
    return {"ratio": clock.seconds / work.CRITICAL_PATH}
