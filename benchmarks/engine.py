"""The controller's own cost, beside LangGraph and DBOS, on members that do nothing."""

import importlib
from functools import partial
from pathlib import Path

from benchmarks import workloads as work
from benchmarks.harness import Case, Figures, compare, table

JOBS = {
    "chain": f"Chain of {work.CHAIN}",
    "fan_out": f"Fan-out of {work.FAN_OUT:,} over {work.WIDTH}",
    "chat": f"{work.MESSAGES:,} chat messages",
}
OURS = ("async def", "def")
PEERS = ("LangGraph", "DBOS, steps", "DBOS, workflows")


def _run(module: str, job: str, options: dict[str, object], folder: Path) -> Figures:
    # Imported here, so that no contender's process holds another's libraries.
    figures: Figures = getattr(importlib.import_module(f"benchmarks.{module}"), job)(folder, **options)
    return figures


def contenders(job: str) -> dict[str, Case]:
    return {kind: partial(_run, "ours", job, {"kind": kind}) for kind in OURS} | {
        "LangGraph": partial(_run, "peer_langgraph", job, {}),
        "DBOS, steps": partial(_run, "peer_dbos", job, {"steps": True}),
        "DBOS, workflows": partial(_run, "peer_dbos", job, {"steps": False}),
    }


def main() -> None:
    measured = {job: compare(contenders(job)) for job in JOBS}
    rows = [
        [JOBS[job], *(f"{found[name]['ms']:.3f}" for name in OURS)]
        + [f"{found[peer]['ms']:.3f} ({_ratios(found, peer)})" for peer in PEERS]
        for job, found in measured.items()
    ]
    print("Milliseconds for each task or message. In brackets: how many times as fast `async def`, and `def`, are.\n")
    table(["Work", *(f"teamnb, `{kind}`" for kind in OURS), *PEERS], rows)
    disk = [f"{measured['chat'][name]['MB']:.2f} MB" for name in ("async def", *PEERS)]
    uneven = compare({name: partial(_run, name, "uneven", {}) for name in ("ours", "peer_langgraph")})
    table(
        ["Work", "teamnb", *PEERS],
        [
            [f"Disk for {work.MESSAGES:,} messages of {work.MESSAGE_CHARS} characters", *disk],
            ["Uneven graph, against its critical path", *(f"{each['ratio']:.3f}x" for each in uneven.values()), "", ""],
        ],
    )


def _ratios(found: dict[str, Figures], peer: str) -> str:
    return ", ".join(f"{found[peer]['ms'] / found[kind]['ms']:.1f}x" for kind in OURS)
