"""A hub with a bit of everything, much of it unfinished: what tests/data/store-*.sql hold."""

import datetime as dt

import pandas as pd

import teamnb
from rigs.members import Gate, raising
from teamnb.testing import ScriptedModel, call, report

TABLE = pd.DataFrame({"city": ["Oslo", "Tōkyō"], "rain": [1.5, None]})
VALUE = {"day": dt.date(2024, 2, 29), "raw": b"\x00\xff", "pair": (1, "🌧")}


def lookup(city: str) -> str:
    return f"Rain in {city}."


def add_forecaster(room, *steps):
    room.add("forecaster", "Look it up.", model=ScriptedModel(*steps), tools=[teamnb.tool(lookup, approve=True)])


def leave_unfinished(hub):
    hub.agent("archivist", run=lambda turn: "Filed.").chat().say("File this.").replies()
    hub.room("Closed").close("Nothing came of it.")
    room = hub.room("Lab", goal="Dress for the day", budget=teamnb.Budget(tokens=10**6))
    room.invite()
    room.add("worker", run=lambda turn: turn.inputs or turn.text)
    room.add("broken", run=raising(ValueError("No data.")))
    add_forecaster(room, "Good morning.", "A greeting.", call("lookup", city="Oslo"), report("unused"))
    room.assign("Keep the values", to="worker", inputs=[TABLE, VALUE], key="values")
    room.assign("Fail", to="broken", key="failed")
    room.say("Good morning. " * 50, to="forecaster").replies()
    room.compact("forecaster")
    asking = room.assign("Forecast", to="forecaster", key="asking")
    assert room.wait().reason == "needs_you"
    room.add("worker", run=(gate := Gate()))
    running = room.assign("Running", to="worker", key="running")
    room.assign("Queued", to="worker", key="queued")
    room.assign("Waiting", to="worker", after=[asking, running], key="waiting")
    room.ask("worker", "Unanswered")
    gate.reached()
