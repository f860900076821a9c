"""DBOS on SQLite in WAL with NORMAL: as steps of one workflow, or with a workflow for each task."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy
from dbos import DBOS

from benchmarks import workloads as work
from benchmarks.harness import Figures, megabytes_in, timed


@DBOS.step()
def increment(number: int) -> int:
    return number + 1


@DBOS.step()
def speak(number: int) -> str:
    return work.message(number)


@DBOS.workflow()
def increment_alone(number: int) -> int:
    return number + 1


@DBOS.workflow()
def speak_alone(number: int) -> str:
    return work.message(number)


@DBOS.workflow()
def count_to(total: int) -> int:
    number = 0
    for _ in range(total):
        number = increment(number)
    return number


@DBOS.workflow()
def count_each(total: int) -> list[int]:
    return [increment(number) for number in range(total)]


@DBOS.workflow()
def speak_all(total: int) -> int:
    return sum(len(speak(number)) for number in range(total))


def _tune(connection: Any, _: object) -> None:
    connection.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL")


@contextmanager
def launched(folder: Path) -> Iterator[None]:
    sqlalchemy.event.listen(sqlalchemy.Engine, "connect", _tune)
    url = f"sqlite:///{folder / 'dbos.db'}"
    DBOS(config={"name": "bench", "system_database_url": url, "run_admin_server": False, "log_level": "ERROR"})
    DBOS.launch()
    try:
        count_to(2)
        yield
    finally:
        DBOS.destroy()


def _measure(folder: Path, count: int, job: Callable[[], object], expected: object) -> Figures:
    with launched(folder), timed() as clock:
        result = job()
    assert result == expected
    return {"ms": clock.seconds * 1000 / count, "MB": megabytes_in(folder)}


def chain(folder: Path, steps: bool) -> Figures:
    def workflows() -> int:
        number = 0
        for _ in range(work.CHAIN):
            number = increment_alone(number)
        return number

    return _measure(folder, work.CHAIN, (lambda: count_to(work.CHAIN)) if steps else workflows, work.CHAIN)


def fan_out(folder: Path, steps: bool) -> Figures:
    def job() -> int:
        with ThreadPoolExecutor(work.WIDTH) as pool:
            if steps:
                return sum(map(len, pool.map(count_each, [work.FAN_OUT // work.WIDTH] * work.WIDTH)))
            return len(list(pool.map(increment_alone, range(work.FAN_OUT))))

    return _measure(folder, work.FAN_OUT, job, work.FAN_OUT)


def chat(folder: Path, steps: bool) -> Figures:
    def job() -> int:
        return speak_all(work.MESSAGES) if steps else sum(len(speak_alone(each)) for each in range(work.MESSAGES))

    return _measure(folder, work.MESSAGES, job, work.MESSAGES * work.MESSAGE_CHARS)
