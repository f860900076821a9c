"""Measuring: each sample in a fresh process and folder, with the contenders taking turns."""

import multiprocessing
import os
import resource
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

Figures = dict[str, float]
Case = Callable[[Path], Figures]

SAMPLES = int(os.environ.get("SAMPLES", "5"))


@dataclass
class Stopwatch:
    seconds: float = 0


@contextmanager
def timed() -> Iterator[Stopwatch]:
    watch, started = Stopwatch(), time.perf_counter()
    yield watch
    watch.seconds = time.perf_counter() - started


def peak_megabytes() -> float:
    """This process's peak memory. On Linux, `ru_maxrss` would include that of the process that started it."""
    status = Path("/proc/self/status")
    if status.exists():
        return int(status.read_text().partition("VmHWM:")[2].split()[0]) / 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def megabytes_in(folder: Path) -> float:
    return sum(each.stat().st_size for each in folder.rglob("*") if each.is_file()) / 1e6


def _in_fresh_folder(case: Case) -> Figures:
    with tempfile.TemporaryDirectory() as folder:
        return case(Path(folder))


def sample(case: Case) -> Figures:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_in_fresh_folder, case).result()


def compare(cases: Mapping[str, Case], samples: int = SAMPLES) -> dict[str, Figures]:
    """The median of each figure of each case."""
    taken: dict[str, list[Figures]] = {name: [] for name in cases}
    for _ in range(samples):
        for name, case in cases.items():
            taken[name].append(sample(case))
    return {name: {key: statistics.median(each[key] for each in all) for key in all[0]} for name, all in taken.items()}


def table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    for row in (headings, ["---"] * len(headings), *rows):
        print(f"| {' | '.join(row)} |")
    print(flush=True)
