"""Awkward shapes of work, through the Python API. Each function times its own laps and checks their results."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import teamnb
from benchmarks.harness import timed
from teamnb.board.session import Session
from teamnb.testing import Prompt, ScriptedModel, call, report


class Lap:
    """`with lap(name):` times a piece of work."""

    def __init__(self) -> None:
        self.ms: dict[str, float] = {}

    @contextmanager
    def __call__(self, name: str) -> Iterator[None]:
        with timed() as clock:
            yield
        self.ms[name] = clock.seconds * 1000


class Scenario(NamedTuple):
    heading: str
    size: int
    play: Callable[[teamnb.Hub, int, Lap], None]


async def count(turn: teamnb.Turn) -> int:
    if turn.text == "fail":
        raise ValueError("As asked.")
    return sum(turn.results) + 1


def counting_room(hub: teamnb.Hub, name: str = "Lab") -> teamnb.Room:
    room = hub.room(name)
    room.add("a", run=count)
    return room


def chain(room: teamnb.Room, size: int, first: str = "first") -> list[teamnb.Task]:
    tasks = [room.assign(first, to="a")]
    for number in range(1, size):
        tasks.append(room.assign(f"step {number}", to="a", after=tasks[-1]))
    return tasks


def look(room: teamnb.Room, tasks: int, lap: Lap) -> None:
    with lap("Board: first picture"):
        assert Session(None, room, "board").picture()["sections"]["tasks"]
    with lap("`frames.tasks()`"):
        assert len(room.frames.tasks()) == tasks


def wide_join(hub: teamnb.Hub, size: int, lap: Lap) -> None:
    room = counting_room(hub)
    room.pause()
    with lap("Assign"):
        last = room.assign("join", to="a", after=[room.assign(str(n), to="a", isolated=True) for n in range(size)])
    with lap("Run"):
        room.resume()
        assert last.wait()
    assert last.result == size + 1
    look(room, size + 1, lap)


def deep_chain(hub: teamnb.Hub, size: int, lap: Lap) -> None:
    room = counting_room(hub)
    with lap("Assign, and wait for the last"):
        tasks = chain(room, size)
        assert tasks[-1].wait()
    assert tasks[-1].result == size
    with lap("The last one's `story()`"):
        assert len(tasks[-1].story())
    hub.close()
    with teamnb.Hub(hub.home) as reopened, lap("Assign again after a restart, all reused"):
        assert all(task.reused for task in chain(counting_room(reopened), size))
    with teamnb.Hub(hub.home) as reopened, lap("`plan` with keys, and run"):
        steps = [{"key": f"k{n}", "text": "go", "to": "a", "after": [f"k{n - 1}"] * (n > 0)} for n in range(size)]
        assert counting_room(reopened, "Planned").plan(steps)[f"k{size - 1}"].wait()


def failed_head(hub: teamnb.Hub, size: int, lap: Lap) -> None:
    room = counting_room(hub)
    tasks = chain(room, size, first="fail")
    with lap("`wait` says that it failed"):
        assert room.wait().reason == tasks[-1].wait().reason == "failed"
    with lap("The last one's `reason`"):
        assert f"task {tasks[0].id} (failed)" in str(tasks[-1].reason)
    look(room, size, lap)
    with lap("Cancel each"):
        for task in tasks:
            task.cancel()
    assert tasks[-1].state == "cancelled"


def identical(hub: teamnb.Hub, size: int, lap: Lap) -> None:
    room = counting_room(hub)
    with lap("Assign and run"):
        assert len({room.assign("sample", to="a").id for _ in range(size)}) == size
        assert room.wait()
    hub.close()
    with teamnb.Hub(hub.home) as reopened:
        room = counting_room(reopened)
        with lap("Again after a restart, all reused"):
            assert all(room.assign("sample", to="a").reused for _ in range(size))
        room.add("a", run=lambda turn: 2)
        with lap("Again after editing the member"):
            assert not any(room.assign("sample", to="a").reused for _ in range(size))
            assert room.wait()


def leader(hub: teamnb.Hub, size: int, lap: Lap) -> None:
    def led(name: str, first: str, chained: bool) -> teamnb.Task:
        steps = [
            {"key": f"k{n}", "text": "go" if n else first, "to": "a", "after": [f"k{n - 1}"] * (chained and n > 0)}
            for n in range(size)
        ]
        room = counting_room(hub, name)
        model = ScriptedModel(call("task_assign", tasks=steps), call("task_wait"), then=report("Done."))
        room.add("lead", leader=True, model=model, context_window=10**8)
        return room.lead("Go")

    for name, first, chained in [
        ("Side by side", "go", False),
        ("In a chain", "go", True),
        ("In a chain whose first fails", "fail", True),
    ]:
        with lap(name):
            job = led(name, first, chained)
            job.wait()
        assert job.result == "Done."


def nested_waits(hub: teamnb.Hub, size: int, lap: Lap) -> None:
    async def delegate(turn: teamnb.Turn) -> int:
        child = turn.room.assign(turn.text, to="a", isolated=True)
        await turn.room.aio.wait(child)
        return int(child.result)

    room = counting_room(hub)
    room.add("boss", run=delegate)
    with lap("Assign and run"):
        tasks = [room.assign(str(number), to="boss", isolated=True) for number in range(size)]
        assert room.wait()
    assert {task.result for task in tasks} == {1}


def members(hub: teamnb.Hub, size: int, lap: Lap) -> None:
    room = hub.room("Lab")
    room.wait()
    with lap("Add them, as functions"):
        for number in range(size):
            room.add(f"m{number}", run=count)
    with lap("Say something to all, and get the replies"):
        assert len(room.say("Hello").replies()) == size
    with lap("100 tasks for one of them, each waited for"):
        assert all(room.assign(str(number), to="m0").wait() for number in range(100))
    look(room, 100, lap)
    with lap("`/team-status`"):
        assert f"m{size - 1}" in room.command("/team-status")
    with lap("Change each to a named model"):
        for number in range(size):
            room.add(f"m{number}", model="unused", base_url="http://127.0.0.1:9/v1")
    for number in range(size):
        room.add(f"m{number}", model=ScriptedModel(then="Hello."))
    with lap("A round of discussion among models, each shown all earlier replies"):
        assert len(room.discuss("Hello", rounds=1).replies()) == size


def rooms(hub: teamnb.Hub, size: int, lap: Lap) -> None:
    with lap("Create each, and run a task in it"):
        assert all(counting_room(hub, f"r{number}").assign("go", to="a").wait() for number in range(size))
    room = hub.room("r0")
    with lap("100 tasks in one of them, each waited for"):
        assert all(room.assign(str(number), to="a").wait() for number in range(100))
    with lap("`hub.rooms()` and `hub.frames.tasks()`"):
        assert len(hub.rooms()) == size == len(hub.frames.tasks()) - 100
    with lap("Board: the hub's listing"):
        assert len(Session(hub, None, "board").picture()["sections"]["hub"]["rooms"]) == size


def large_results(hub: teamnb.Hub, size: int, lap: Lap) -> None:
    async def large(turn: teamnb.Turn) -> list[str]:
        return turn.results[0] if turn.results else ["word " * 199] * size

    def read(prompt: Prompt) -> object:
        return report(len(prompt.text))

    room = hub.room("Lab")
    room.add("a", run=large)
    room.add("reader", model=ScriptedModel(then=read))
    with lap("Pass one down a chain of 20"):
        tasks = chain(room, 20)
        assert room.wait()
        assert len(tasks[-1].result) == size
    with lap("Give all 20 to a model"):
        assert room.assign("Read", to="reader", after=tasks).wait()
    look(room, 21, lap)
    with lap("Export and load"):
        loaded = teamnb.load(room.export(hub.home / "room.teamnb"))
        assert len(loaded.frames.tasks()) == 21


SCENARIOS = [
    Scenario("A join of {} tasks", 5000, wide_join),
    Scenario("A chain of {}", 5000, deep_chain),
    Scenario("A chain of {} whose first task fails", 5000, failed_head),
    Scenario("{} identical tasks", 5000, identical),
    Scenario("A leader with {} tasks", 1000, leader),
    Scenario("{} runs that each wait for a task", 1000, nested_waits),
    Scenario("{} members", 200, members),
    Scenario("{} rooms", 1000, rooms),
    Scenario("Results of {} kB", 1000, large_results),
]
