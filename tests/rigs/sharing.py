"""A room with some of everything in it, and ways to compare rooms and to doctor their files."""

import hashlib
import json
from datetime import UTC, datetime

import pandas as pd

import teamnb
from teamnb.testing import ScriptedModel, call, report

FRAMES = ("members", "messages", "tasks", "runs", "calls", "tool_calls", "failures", "requests", "events", "warnings")
RAIN = b"city,mm\nOslo,4\n"
TABLE = pd.DataFrame({"city": ["Oslo", "Åre 🏔"], "seen": pd.to_datetime(["2026-01-02", "2026-03-04"], utc=True)})


def weather(city: str) -> dict:
    """Look up the weather."""
    return {"city": city, "sky": "🌧", "at": datetime(2026, 5, 6, 7, 8, 9, tzinfo=UTC)}


def unsure(turn):
    raise teamnb.NeedsHelp("Which city?")


def furnish(room):
    """The same calls serve to record the room and to replay it."""
    model = ScriptedModel(call("weather", city="Oslo"), report("Rain 🌧 in Oslo"), "Bring a coat ☔")
    room.add("scout", "Look things up.", model=model, tools=[weather])
    room.add("clerk", run=lambda turn: turn.inputs["table"].assign(note=turn.results[0]))
    room.add("novice", run=unsure)
    looked = room.assign("What is the weather?", to="scout", key="weather")
    room.assign("Tabulate it", to="clerk", after=looked, inputs={"table": TABLE}, key="table")
    room.assign("Guess", to="novice")
    room.wait()
    room.say("@scout what should I wear? 🧥").replies()
    room.say("For the record.", to="owner", attach=[("rain.csv", RAIN)])
    return room


def assert_same_frames(left, right):
    for name in FRAMES:
        frames = [getattr(room.frames, name)() for room in (left, right)]
        # A cell may hold a frame, and those cannot be compared with `==`.
        for column in {"result", "inputs"} & set(frames[0]):
            cells = [list(map(teamnb.domain.values.encode, frame.pop(column))) for frame in frames]
            assert cells[0] == cells[1]
        pd.testing.assert_frame_equal(*frames, obj=name)


def tables_of(path):
    """A file's header, and its rows as dicts by table."""
    header, *lines, _ = map(json.loads, path.read_bytes().splitlines())
    tables = {}
    for line in lines:
        if isinstance(line, dict):
            columns, rows = line["columns"], tables.setdefault(line["table"], [])
        else:
            rows.append(dict(zip(columns, line, strict=True)))
    return header, tables


def seal(path, lines):
    """Write these lines with the right checksum, as anyone can."""
    digest = hashlib.sha256("".join(lines).encode()).hexdigest()
    path.write_bytes("\n".join([*lines, f'{{"sha256":"{digest}"}}\n']).encode())
    return path


def rewrite(path, header, tables):
    lines = [header]
    for name, rows in tables.items():
        lines += [{"table": name, "columns": list(rows[0])}, *(list(row.values()) for row in rows)] if rows else []
    return seal(path, [json.dumps(line, separators=(",", ":")) for line in lines])
