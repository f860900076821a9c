"""Dask workers on loopback: how trials scale, what one run costs, and what one hub can keep up with."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from distributed import Client, LocalCluster

import teamnb
from benchmarks.harness import Figures, compare, table, timed

TRIALS, LOOPS = 8, 15_000_000
CHAIN, FAN_OUT, NOTES = 200, 600, 3000


@contextmanager
def scheduler(workers: int) -> Iterator[str]:
    """It runs in this process, so that each sample's own process holds nothing but the hub."""
    with LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        processes=True,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
    ) as cluster:
        yield cluster.scheduler_address


@contextmanager
def opened(address: str | None, folder: Path) -> Iterator[teamnb.Hub]:
    if address is None:
        with teamnb.Hub(folder) as hub:
            yield hub
    else:
        with Client(address) as client, teamnb.Hub(folder, cluster=client) as hub:
            yield hub


def crunch(room: Any, loops: int) -> float:
    room.add("cruncher", run=lambda turn: sum(number * number % 7 for number in range(loops)))
    task = room.assign("Add up", to="cruncher")
    room.wait()
    return float(task.result)


def trials(address: str, folder: Path) -> Figures:
    with Client(address) as client, teamnb.Hub(folder) as hub:
        teamnb.trials(crunch, {"loops": [1]}, repeats=4, hub=hub, cluster=client)
        with timed() as watch:
            found = teamnb.trials(crunch, {"loops": [LOOPS]}, repeats=TRIALS, hub=hub, cluster=client)
        assert set(found.stop_reason) == {"completed"}
    return {"seconds": watch.seconds}


async def nothing(turn: Any) -> None:
    for _ in range(turn.inputs.get("notes", 0)):
        turn.progress("Still here")


def work(address: str | None, job: str, folder: Path) -> Figures:
    """The time for each unit of a job, and the CPU time of the hub's process for each."""
    from teamnb.testing import ScriptedModel, report

    with opened(address, folder) as hub:
        room = hub.room("Bench")
        room.add("member", **({"model": ScriptedModel(then=report("Done"))} if job == "model" else {"run": nothing}))
        assert room.wait([room.assign("Warm up", to="member", isolated=True) for _ in range(8)])
        room.pause()
        units = _assign(room, job)
        before = time.process_time()
        with timed() as watch:
            room.resume()
            assert room.wait()
        return {"ms": 1000 * watch.seconds / units, "cpu": 1000 * (time.process_time() - before) / units}


def _assign(room: teamnb.Room, job: str) -> int:
    if job == "notes":
        for _ in range(2):
            room.assign("Talk", to="member", inputs={"notes": NOTES // 2}, isolated=True)
        return NOTES
    count = CHAIN if job == "chain" else FAN_OUT
    for number in range(count):
        room.assign(str(number), to="member", isolated=job != "chain")
    return count


JOBS = {
    "chain": "A run that does nothing, one at a time",
    "fan_out": "The same, side by side",
    "model": "A run with one scripted model call, side by side",
    "notes": "One write from inside a run",
}


def main() -> None:
    with scheduler(1) as one, scheduler(2) as two:
        scaled = compare({"one": partial(trials, one), "two": partial(trials, two)})
        costs = {job: compare({"here": partial(work, None, job), "there": partial(work, two, job)}) for job in JOBS}
    slow, fast = (scaled[each]["seconds"] for each in ("one", "two"))
    table(
        ["Work", "One worker", "Two workers", "Speed-up"],
        [[f"{TRIALS} CPU-bound trials", f"{slow:.2f} s", f"{fast:.2f} s", f"{slow / fast:.2f}x"]],
    )
    print("The ceiling is one core divided by the hub's CPU time for each: no number of workers gets past it.\n")
    table(
        ["Work", "No cluster", "Two workers", "Measured rate", "Hub's CPU time", "Hub's ceiling"],
        [[JOBS[job], f"{found['here']['ms']:.2f} ms", *_on_workers(found["there"])] for job, found in costs.items()],
    )


def _on_workers(found: Figures) -> list[str]:
    ms, cpu = found["ms"], found["cpu"]
    return [f"{ms:.2f} ms", f"{1000 / ms:,.0f}/s", f"{cpu:.2f} ms", f"{1000 / cpu:,.0f}/s"]
