"""The board in a real JupyterLab: first paint, delay, throughput, and what it costs the controller."""

import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import psutil

import teamnb
from benchmarks.harness import SAMPLES, table

TASKS, EVENTS = 10_000, 100_000
PINGS, RATE, SECONDS = 200, 5_000, 10

_SETUP = """
import random, time, teamnb
hub = teamnb.Hub({home!r})

async def nothing(turn):
    return 0

def fan_out(room):
    names = [room.add(f"w{{number}}", run=nothing).name for number in range(8)]
    began = time.perf_counter()
    for number in range({tasks}):
        room.assign(str(number), to=names[number % 8])
    assert room.wait()
    return time.perf_counter() - began
"""
_PING = f"""
for _ in range({PINGS}):
    time.sleep(random.uniform(0.02, 0.12))
    room.publish("update", f"ping {{time.time() * 1000}}")
"""
_FLOOD = f"""
began = time.perf_counter()
for number in range({RATE * SECONDS}):
    room.publish("update", f"event {{number}}")
    if number % 50 == 0:
        time.sleep(max(began + number / {RATE} - time.perf_counter(), 0))
print({RATE * SECONDS} / (time.perf_counter() - began), time.time(), len(room.frames.events()))
"""
# Each resolves in the frame after the one that drew what it looks for.
_TIME_PAINT = """() => new Promise(done => {
    const began = performance.now();
    const drawn = () => requestAnimationFrame(() => done(performance.now() - began));
    const look = () => (document.querySelector(".tnb-card") ? drawn() : requestAnimationFrame(look));
    jupyterapp.commands.execute("notebook:run-cell");
    requestAnimationFrame(look);
})"""
_TIME_PINGS = """() => {
    window.delays = new Map();
    new MutationObserver(() => requestAnimationFrame(() => {
        for (const [, sent] of document.querySelector(".tnb-events").textContent.matchAll(/ping (\\d{13})/g))
            if (!delays.has(sent)) delays.set(sent, Date.now() - sent);
    })).observe(document.querySelector(".tnb-events"), {childList: true, subtree: true});
}"""


class Bench:
    """A notebook whose first cell shows a board and whose second gives it work."""

    def __init__(self, lab: Any, home: Path) -> None:
        self.notebook = lab.open(["", ""])
        self.page = self.notebook.page
        self.run(_SETUP.format(home=str(home), tasks=TASKS))

    def put(self, code: str, cell: int) -> None:
        script = """([at, code]) => {
            const notebook = jupyterapp.shell.currentWidget.content;
            notebook.widgets[notebook.activeCellIndex = at].model.sharedModel.setSource(code);
        }"""
        self.page.evaluate(script, [cell, code])

    def run(self, code: str, cell: int = 1) -> list[str]:
        self.put(code, cell)
        self.notebook.run(cell)
        return self.notebook.text(cell).split()

    def show(self, room: str, tab: str) -> None:
        self.run(f"room = hub.room({room!r}); board = room.board(); board", 0)
        self.page.get_by_role("tab", name=tab).first.click()

    def hide(self) -> None:
        self.run("board.close()", 0)

    def paint(self) -> float:
        self.put("board = hub.room('Large').board(); board", 0)
        seconds = self.page.evaluate(_TIME_PAINT) / 1000
        self.hide()
        return float(seconds)

    def delay(self) -> float:
        self.show("Large", "Timeline")
        self.page.evaluate(_TIME_PINGS)
        self.run(_PING)
        self.page.wait_for_function(f"delays.size === {PINGS}")
        return statistics.quantiles(self.page.evaluate("[...delays.values()]"), n=20)[-1]

    def idle(self) -> float:
        time.sleep(3)
        return psutil.Process(self.notebook.pid).cpu_percent(interval=10)

    def flood(self) -> tuple[float, int, float]:
        """The rate, the events that the browser lacks, and how long after the last one it had them all."""
        self.show("Flood", "Timeline")
        rate, ended, stored = map(float, self.run(_FLOOD))
        self.page.locator(".tnb-event", has_text=f"event {RATE * SECONDS - 1}").wait_for()
        behind = time.time() - ended
        shown = int("".join(filter(str.isdigit, self.page.locator(".tnb-tally").inner_text())))
        self.hide()
        return rate, int(stored) - shown, behind

    def slowdown(self) -> float:
        ratios = []
        for sample in range(SAMPLES):
            # Marked as watched, it draws no progress bar, which would slow the baseline.
            alone = self.run(f"room = hub.room('a{sample}'); hub._engine.watched.add(room._seat.id); fan_out(room)")
            self.show(f"b{sample}", "Tasks")
            watched = self.run("fan_out(room)")
            self.hide()
            ratios.append(float(watched[-1]) / float(alone[-1]))
        return 100 * (statistics.median(ratios) - 1)


def fill(home: Path) -> None:
    async def work(turn: teamnb.Turn) -> str:
        for step in range(EVENTS // TASKS - 3):
            turn.room.publish("update", f"Step {step} of {turn.text}")
        return f"The result of {turn.text}"

    with teamnb.Hub(home) as hub:
        room = hub.room("Large")
        names = [room.add(f"w{number}", run=work).name for number in range(8)]
        assert room.wait([room.assign(f"task {number}", to=names[number % 8]) for number in range(TASKS)])
        assert len(room.frames.events()) >= EVENTS


def main() -> None:
    sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
    from rigs.lab import Lab

    with tempfile.TemporaryDirectory() as folder, Lab() as lab:
        fill(Path(folder))
        bench = Bench(lab, Path(folder))
        cold, warm = bench.paint(), statistics.median(bench.paint() for _ in range(SAMPLES))
        delay, idle = bench.delay(), bench.idle()
        bench.hide()
        rate, lost, behind = bench.flood()
        slowdown = bench.slowdown()
    size = f"{TASKS:,} tasks and {EVENTS:,} events"
    table(
        ["The board", "Measured", "Target"],
        [
            [f"First paint, {size}", f"{warm:.2f} s; {cold:.2f} s for a kernel's first board", "under 0.5 s"],
            ["An event on screen, p95", f"{delay:.0f} ms", "under 150 ms"],
            [
                "Throughput",
                f"{rate:,.0f} events/s, {lost} lost, caught up within {behind:.1f} s",
                f"{RATE:,}/s, none lost",
            ],
            [f"Slowdown of {TASKS:,} tasks that do nothing", f"{slowdown:.1f}%", "under 10%"],
            ["An idle kernel with a board open", f"{idle:.1f}% of a core", "under 1%"],
        ],
    )
