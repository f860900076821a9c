"""teamnb on large rooms and tables. A case with a `home` works on one that an earlier case has filled."""

import sqlite3
import time
from contextlib import closing
from pathlib import Path
from typing import Any

import teamnb
from benchmarks import workloads as work
from benchmarks.harness import Figures, peak_megabytes, timed, usual_ms
from teamnb.operations import briefing


async def length(turn: teamnb.Turn) -> int:
    return len(turn.text)


def _room(hub: teamnb.Hub, name: str) -> teamnb.Room:
    room = hub.room(name)
    room.add("a", run=length)
    return room


def map_rows(folder: Path, rows: int) -> Figures:
    import pandas

    table = pandas.DataFrame({"text": [f"row {number} ".ljust(90, "x") for number in range(rows)]})
    with teamnb.Hub(folder) as hub:
        _room(hub, "small").map(table[:10], "{text}", to="a").frame()
        room = _room(hub, "large")
        with timed() as clock:
            frame = room.map(table, "{text}", to="a").frame()
    assert list(frame.result) == [90] * rows
    return {"ms": clock.seconds * 1000 / rows, "MB": peak_megabytes()}


def fill_ledger(home: Path) -> Figures:
    """Add progress notes, many to a transaction, to the room that `map_rows` left, until it has all its events."""
    with teamnb.Hub(home) as hub:
        room = hub.room("large")
        task, store, actor = room.frames.tasks(limit=1).id.item(), hub._engine.store, room._seat.channel.actor
        count = store.read(actor, lambda tx: tx.value("SELECT count(*) FROM events WHERE room = ?", actor.room))
        notes = ({"text": f"note {number}"} for number in range(work.EVENTS - count))
        store.write(actor, lambda tx: [tx.emit("task_progress", actor.room, task, task, note) for note in notes])
    return {}


def everyday(folder: Path, home: Path | None) -> Figures:
    """Without a `home`, in an empty room. Each task and message is timed until it has been answered."""
    with teamnb.Hub(folder / "warm") as hub:
        assert _room(hub, "warm").assign("warm", to="a").wait()
    with timed() as opening:
        hub = teamnb.Hub(home or folder / "empty")
        room = hub.room("large")
    with hub:
        room.add("a", run=length)
        store, actor, now = hub._engine.store, room._seat.channel.actor, time.time()

        def assign(number: int) -> None:
            assert room.assign(f"{now} {number}", to="a").wait()

        def say(number: int) -> None:
            assert [reply.text for reply in room.say("four").replies()] == ["4"]

        def digest(_: int) -> None:
            assert "Room large" in store.read(actor, briefing.digest)

        with timed() as first:
            assign(-1)
        usual = {each.__name__: usual_ms(each, 200) for each in (assign, say, digest)}
    return {"open": opening.seconds * 1000, "first": first.seconds * 1000, **usual}


def idle(_: Path, home: Path) -> Figures:
    from teamnb.board import pump

    with teamnb.Hub(home) as hub:
        room = _room(hub, "large")
        assert room.assign(str(time.time()), to="a").wait()
        board = room.board()
        board._receive(None, {"kind": "shown"}, [])  # As a browser would say.
        time.sleep(1)
        began, used = time.perf_counter(), time.process_time()
        time.sleep(5)
        share = (time.process_time() - used) / (time.perf_counter() - began)
        assert pump.awake() == [board]
    return {"percent": share * 100}


def events_frame(_: Path, home: Path) -> Figures:
    with teamnb.Hub(home) as hub:
        hub.room("small").frames.events()
        with timed() as clock:
            frame = hub.room("large").frames.events()
    assert len(frame) >= work.EVENTS
    return {"seconds": clock.seconds, "MB": peak_megabytes()}


def events_bare(_: Path, home: Path) -> Figures:
    import pandas

    with closing(sqlite3.connect(home / "teamnb.db")) as connection:
        pandas.read_sql("SELECT * FROM events LIMIT 10", connection)
        with timed() as clock:
            frame = pandas.read_sql("SELECT * FROM events", connection)
    assert len(frame) >= work.EVENTS
    return {"seconds": clock.seconds, "MB": peak_megabytes()}


def chat_frame(_: Path, home: Path) -> Figures:
    def read(_: int) -> None:
        with teamnb.Hub(home) as hub:
            frames.append(hub.room("chat").frames.messages())

    frames: list[Any] = []
    ms = usual_ms(read, 9)
    assert list(frames[-1].text)[1:] == list(map(work.message, range(work.MESSAGES)))
    return {"ms": ms}
