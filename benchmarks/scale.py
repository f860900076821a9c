"""Large rooms and tables: what they cost to make, to open, to work in, and to read back."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks import workloads as work
from benchmarks.harness import case_in, compare, sample, table, verdict

Rows = Iterator[list[str]]


def _mapping(home: Path) -> Rows:
    small = compare({"": case_in("ours_large", "map_rows", rows=work.ROWS // 10)})[""]
    large = sample(case_in("ours_large", "map_rows", rows=work.ROWS), home)
    ratio = large["ms"] / small["ms"]
    yield [
        f"`map` over {work.ROWS:,} rows, for each row",
        f"{large['ms']:.3f} ms, peak {large['MB']:.0f} MB",
        f"{small['ms']:.3f} ms, peak {small['MB']:.0f} MB over {work.ROWS // 10:,}",
        f"{ratio:.2f}x",
        f"{verdict('the same, within 1.2x', ratio <= 1.2)}; {verdict('500 MB', large['MB'] < 500)}",
    ]


def _reading(home: Path) -> Rows:
    ours, bare = compare(
        {job: case_in("ours_large", job, home=home) for job in ("events_frame", "events_bare")}
    ).values()
    ratio = ours["seconds"] / bare["seconds"]
    yield [
        f"{work.EVENTS:,} events to a frame",
        f"{ours['seconds']:.2f} s, peak {ours['MB']:.0f} MB",
        f"{bare['seconds']:.2f} s, peak {bare['MB']:.0f} MB by bare `read_sql`",
        *(f"{ratio:.2f}x", verdict("1.3x", ratio <= 1.3)),
    ]


def _working(home: Path) -> Rows:
    large, empty = compare({str(each): case_in("ours_large", "everyday", home=each) for each in (home, None)}).values()
    for key, label in {
        "open": f"Open a room with {work.EVENTS:,} events and {work.ROWS:,} tasks",
        "first": "The first task there in this process, which counts the others",
        "assign": "A task there, until completed",
        "say": "A message there, until answered",
        "digest": "Its digest",
    }.items():
        ratio = large[key] / empty[key]
        target = verdict("100 ms", large[key] <= 100) if key == "open" else verdict("1.5x", ratio <= 1.5)
        times = (f"{large[key]:.2f} ms", f"{empty[key]:.2f} ms in an empty room", f"{ratio:.2f}x")
        yield [label, *times, "" if key == "first" else target]
    percent = sample(case_in("ours_large", "idle", home=home))["percent"]
    yield ["Idle, with its board open", f"{percent:.2f}% of a core", "", "", verdict("1%", percent < 1)]


def _reopening(folder: Path) -> Rows:
    settings = {
        "message objects, and a snapshot every 100": {"senders": True, "snapshots": True},
        "as in `engine`: bare text, and no snapshots": {"senders": False, "snapshots": False},
        "bare text, and a snapshot every 100": {"senders": False, "snapshots": True},
    }
    sample(case_in("ours", "chat", kind="async def"), folder / "ours")
    cases = {"ours": case_in("ours_large", "chat_frame", home=folder / "ours")}
    for number, (name, setting) in enumerate(settings.items()):
        (home := folder / f"peer-{number}").mkdir()
        sample(case_in("peer_langgraph", "write_chat", **setting), home)
        cases[name] = case_in("peer_langgraph", "chat_frame", home=home, **setting)
    ms = {name: figures["ms"] for name, figures in compare(cases).items()}
    for name in settings:
        ratio = ms["ours"] / ms[name]
        yield [
            f"Reopen a room, and read its {work.MESSAGES:,} messages into a frame",
            f"{ms['ours']:.1f} ms",
            f"{ms[name]:.1f} ms from LangGraph, {name}",
            *(f"{ratio:.2f}x", verdict("0.5x", ratio <= 0.5)),
        ]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        large = Path(folder, "large")
        rows = list(_mapping(large))
        sample(case_in("ours_large", "fill_ledger"), large)
        rows += [*_reading(large), *_working(large), *_reopening(Path(folder))]
    table(["Work", "teamnb", "Beside", "Time, as a ratio", "Target"], rows)
