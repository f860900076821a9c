"""Every other feature, on awkward shapes, at one size and at ten times that size, to show how its cost grows."""

import contextlib
import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import teamnb
from benchmarks import interfaces, shapes
from benchmarks.harness import Figures, sample, table
from benchmarks.shapes import Lap, Scenario

SCENARIOS = shapes.SCENARIOS + interfaces.SCENARIOS
# Twice what the size explains, and slow enough not to be noise.
_TOO_MUCH, _NOISE_MS = 20, 20


def _laps(scenario: Scenario, size: int, folder: Path) -> Figures:
    lap, limits = Lap(), {"max_delegated_tasks": 10**6, "max_steps": 10**6}
    with (
        open(folder / "notices", "w") as notices,
        contextlib.redirect_stderr(notices),
        teamnb.Hub(folder / str(size), **limits) as hub,
    ):
        scenario.play(hub, size, lap)
    return lap.ms


def _at_both_sizes(scenario: Scenario, folder: Path) -> Figures:
    _laps(scenario, 3, folder)  # Imports and first calls stay out of the clock.
    return {
        f"{size}/{name}": ms
        for size in (scenario.size // 10, scenario.size)
        for name, ms in _laps(scenario, size, folder).items()
    }


def _rows(scenario: Scenario) -> Iterator[list[str]]:
    found, heading = sample(partial(_at_both_sizes, scenario)), scenario.heading.format(f"{scenario.size:,}")
    for name in dict.fromkeys(key.partition("/")[2] for key in found):
        small, large = (found[f"{size}/{name}"] for size in (scenario.size // 10, scenario.size))
        growth = f"{large / max(small, 0.01):.1f}x"
        steep = large > _TOO_MUCH * small and large > _NOISE_MS
        yield [heading, name, f"{small:,.1f}", f"{large:,.1f}", f"**{growth}**" if steep else growth]
        heading = ""


def main() -> None:
    only = os.environ.get("ONLY", "").split()
    chosen = [each for each in SCENARIOS if not only or each.play.__name__ in only]
    print(f"Milliseconds. Work in proportion to the size grows 10x; more than {_TOO_MUCH}x is in bold.\n")
    table(["Shape", "Work", "At a tenth", "At full size", "Growth"], (row for each in chosen for row in _rows(each)))
