"""How long a person waits: to import, to get going after a kill, to interrupt, and to stop."""

import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

from benchmarks.harness import Figures, compare, table, timed, verdict

_IMPORT = """
import time
started = time.perf_counter()
import teamnb
teamnb.room("Lab")
seconds = time.perf_counter() - started
from benchmarks.harness import peak_megabytes
print(seconds, peak_megabytes())
"""

_CHAIN = """
import os, signal, sys, time, teamnb
began = []

def step(turn):
    began.append(time.perf_counter())
    with open(os.environ["LOG"], "a") as log:
        log.write(turn.text + "\\n")
    if turn.text == "300" and turn.attempt == 1:
        os.kill(os.getpid(), signal.SIGKILL)

room = teamnb.room("Lab")
room.add("a", run=step)
if sys.argv[1] == "first":
    last = []
    for number in range(1, 501):
        last = [room.assign(str(number), to="a", after=last)]
waited = time.perf_counter()
assert room.wait()
print(began[0] - waited)
"""


def _python(folder: Path, code: str, *arguments: str) -> list[float]:
    environment = os.environ | {"TEAMNB_HOME": str(folder / "home"), "LOG": str(folder / "log")}
    # An installed package has its bytecode, so compiling it stays out of the clock.
    environment |= {"PYTHONPYCACHEPREFIX": str(folder / "bytecode"), "PYTHONDONTWRITEBYTECODE": ""}
    done = subprocess.run([sys.executable, "-c", code, *arguments], env=environment, capture_output=True, text=True)
    return list(map(float, done.stdout.split()))


def opening(folder: Path) -> Figures:
    _python(folder, _IMPORT)
    shutil.rmtree(folder / "home")
    seconds, megabytes = _python(folder, _IMPORT)
    return {"seconds": seconds, "MB": megabytes}


def restarting(folder: Path) -> Figures:
    _python(folder, _CHAIN, "first")
    (seconds,) = _python(folder, _CHAIN, "again")
    return {"seconds": seconds, "repeated": len((folder / "log").read_text().split()) - 500}


def interrupting(folder: Path) -> Figures:
    import teamnb

    signal.signal(signal.SIGINT, signal.default_int_handler)
    with teamnb.Hub(folder) as hub:
        room, sent = hub.room("Lab"), []
        room.add("a", run=lambda turn: time.sleep(0.05))
        for number in range(200):
            room.assign(str(number), to="a")

        def interrupt() -> None:
            sent.append(time.perf_counter())
            os.kill(os.getpid(), signal.SIGINT)

        threading.Timer(0.33, interrupt).start()
        sys.stderr = open(os.devnull, "w")  # noqa: SIM115
        try:
            room.wait()
        except KeyboardInterrupt:
            assert room.paused
            return {"seconds": time.perf_counter() - sent[0]}
    raise AssertionError("The wait was not interrupted.")


def stopping(folder: Path) -> Figures:
    import teamnb

    began = threading.Event()
    with teamnb.Hub(folder, max_concurrent_runs=1) as hub:
        room = hub.room("Lab")
        room.add("a", run=lambda turn: turn.text == "hang" and (began.set(), time.sleep(10**6)))
        room.assign("hang", to="a")
        began.wait()
        with timed() as clock:
            room.stop()
            outcome = room.assign("next", to="a").wait()
    assert outcome
    return {"seconds": clock.seconds}


def main() -> None:
    found = compare({"open": opening, "restart": restarting, "interrupt": interrupting, "stop": stopping})
    ms = {name: figures["seconds"] * 1000 for name, figures in found.items()}
    megabytes, repeated = found["open"]["MB"], found["restart"]["repeated"]
    table(
        ["Work", "Measured", "Target"],
        [
            [
                "`import teamnb` and create a room",
                f"{ms['open']:.0f} ms, {megabytes:.0f} MB",
                verdict("250 ms, 60 MB", ms["open"] <= 250 and megabytes <= 60),
            ],
            [
                "After SIGKILL in task 300 of 500: from `wait` to the first run",
                f"{ms['restart']:.0f} ms, {repeated:.0f} task repeated",
                verdict("1 s, at most 1", ms["restart"] <= 1000 and repeated <= 1),
            ],
            [
                "Interrupt a wait with 200 tasks queued",
                f"{ms['interrupt']:.0f} ms",
                verdict("1 s", ms["interrupt"] <= 1000),
            ],
            [
                "Stop a member that blocks for ever, and finish another task in its slot",
                f"{ms['stop']:.0f} ms",
                verdict("2 s", ms["stop"] <= 2000),
            ],
        ],
    )
