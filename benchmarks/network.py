"""How soon a member elsewhere hears of a message, alone and among 200, over mutual TLS on loopback."""

import multiprocessing
import statistics
import threading
import time
from multiprocessing.connection import Connection
from pathlib import Path

import teamnb
from benchmarks.harness import Figures, case_in, compare, peak_megabytes, table, verdict


def _follow(room: teamnb.Room, count: int, report: Connection, lock: threading.Lock) -> None:
    """Each message holds the time at which `say` was called. The monotonic clock is the same in every process."""
    for _ in range(count):
        while not (said := [each for each in room.sync(timeout=None).events if each.kind == "message"]):
            pass
        delay = time.monotonic() - float(said[0].data["text"])
        with lock:
            report.send(delay)


def _members(home: Path, letters: list[str], count: int, pipe: Connection) -> None:
    with teamnb.Hub(home) as hub:
        rooms = [hub.join(letter, name=f"member {number}") for number, letter in enumerate(letters)]
        pipe.send("joined")
        pipe.recv()
        for room in rooms:
            while room.sync().more:
                pass
        lock = threading.Lock()
        threads = [threading.Thread(target=_follow, args=(room, count, pipe, lock)) for room in rooms]
        for thread in threads:
            thread.start()
        pipe.send("following")
        for thread in threads:
            thread.join()


def push(folder: Path, members: int, messages: int) -> Figures:
    """The members share one other process. Each message is sent once all of them have had the one before."""
    context = multiprocessing.get_context("spawn")
    pipe, theirs = context.Pipe()
    with teamnb.Hub(folder / "hub") as hub:
        room = hub.room("Lab")
        hub.serve()
        letters = [room.invite().letter for _ in range(members)]
        process = context.Process(target=_members, args=(folder / "members", letters, messages, theirs))
        process.start()
        theirs.close()
        pipe.recv()
        for request in room.requests():
            request.approve()
        pipe.send("admitted")
        pipe.recv()
        delays: list[float] = []
        for _ in range(messages):
            time.sleep(0.005)
            room.say(repr(time.monotonic()))
            delays += [pipe.recv() * 1000 for _ in range(members)]
        process.join()
    p95 = statistics.quantiles(delays, n=20)[-1]
    return {"p50": statistics.median(delays), "p95": p95, "heard": len(delays), "memory": peak_megabytes()}


def main() -> None:
    one = compare({"": case_in("network", "push", members=1, messages=500)})[""]
    many = compare({"": case_in("network", "push", members=200, messages=10)}, samples=1)[""]
    targets = verdict("p95 within 10 ms", one["p95"] <= 10), verdict("all hear every message", many["heard"] == 2000)
    table(
        ["Members connected", "From `say` to `sync`, p50", "p95", "Hub's memory", "Target"],
        [
            [name, f"{each['p50']:,.1f} ms", f"{each['p95']:,.1f} ms", f"{each['memory']:.0f} MB", target]
            for name, each, target in zip(("1", "200"), (one, many), targets, strict=True)
        ],
    )
