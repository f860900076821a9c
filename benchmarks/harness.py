"""Measuring: each sample in a fresh process and folder, with the contenders taking turns."""

import importlib
import multiprocessing
import os
import resource
import statistics
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

Figures = dict[str, float]
Case = Callable[[Path], Figures]

SAMPLES = int(os.environ.get("SAMPLES", "3"))
# On a busy machine, CLOCK=cpu gives steadier figures, though it leaves out all waiting.
_clock = time.process_time if os.environ.get("CLOCK") == "cpu" else time.perf_counter


@dataclass
class Stopwatch:
    seconds: float = 0


@contextmanager
def timed() -> Iterator[Stopwatch]:
    watch, started = Stopwatch(), _clock()
    yield watch
    watch.seconds = _clock() - started


def usual_ms(action: Callable[[int], object], times: int) -> float:
    """The median, for work so short that an import or a garbage collection would swamp one sample."""
    taken = []
    for number in range(times):
        with timed() as clock:
            action(number)
        taken.append(clock.seconds)
    return statistics.median(taken) * 1000


def peak_megabytes() -> float:
    """This process's peak memory. On Linux, `ru_maxrss` would include that of the process that started it."""
    status = Path("/proc/self/status")
    if status.exists():
        return int(status.read_text().partition("VmHWM:")[2].split()[0]) / 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def megabytes_in(folder: Path) -> float:
    return sum(each.stat().st_size for each in folder.rglob("*") if each.is_file()) / 1e6


def _imported(module: str, job: str, folder: Path, **options: object) -> Figures:
    figures: Figures = getattr(importlib.import_module(f"benchmarks.{module}"), job)(folder, **options)
    return figures


def case_in(module: str, job: str, **options: object) -> Case:
    """A case that is imported where it runs, so that no contender's process holds another's libraries."""
    return partial(_imported, module, job, **options)


def _in_fresh_folder(case: Case) -> Figures:
    with tempfile.TemporaryDirectory() as folder:
        return case(Path(folder))


def sample(case: Case, folder: Path | None = None) -> Figures:
    """Run a case once. Given a `folder`, it works there, and leaves its files for later cases."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return (pool.submit(case, folder) if folder else pool.submit(_in_fresh_folder, case)).result()


def compare(cases: Mapping[str, Case], samples: int = SAMPLES) -> dict[str, Figures]:
    """The median of each figure of each case."""
    taken: dict[str, list[Figures]] = {name: [] for name in cases}
    for _ in range(samples):
        for name, case in cases.items():
            taken[name].append(sample(case))
    return {name: {key: statistics.median(each[key] for each in all) for key in all[0]} for name, all in taken.items()}


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    for row in (headings, ["---"] * len(headings), *rows):
        print(f"| {' | '.join(row)} |")
    print(flush=True)


def verdict(target: str, met: bool) -> str:
    return f"{target}: {'met' if met else '**missed**'}"
