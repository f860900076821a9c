"""The room behind `?demo=1`. Its members follow a script, so it needs no key and calls no model."""

import asyncio

import pandas

from teamnb import Budget, Hub, NeedsHelp, Turn, tool
from teamnb.testing import ScriptedModel, call, report

_CHANGES = "Three changes matter to users:\n\n1. **Faster start**\n2. A dark theme\n3. CSV export"
_ADVICE = "Lead with the **faster start**: everyone will notice it. Then show `export --csv` with one example."


def read_changelog(since: str) -> pandas.DataFrame:
    """List the changes since a version."""
    return pandas.DataFrame({"change": ["Faster start", "Dark theme", "CSV export"], "lines": [120, 48, 310]})


def announce(channel: str, text: str) -> None:
    """Post to a channel. Nobody can approve it here, so it never runs."""


async def write(turn: Turn) -> str:
    await asyncio.sleep(0.3 if turn.text.startswith("Outline") else 365 * 24 * 3600)
    return "What is new, how to upgrade, known problems."


async def check(turn: Turn) -> None:
    await asyncio.sleep(0.2)
    raise NeedsHelp("Which licence applies to the new icons?")


def furnish(hub: Hub) -> Hub:
    room = hub.room("Sample room", goal="Publish release notes that users can follow", budget=Budget(tokens=20_000))
    research = ScriptedModel(call("read_changelog", since="2.3"), report(_CHANGES), _ADVICE)
    publishing = ScriptedModel(call("announce", channel="#releases", text="Version 2.4 is on its way."))
    room.add("researcher", "Find what changed.", model=research, tools=[read_changelog])
    room.add("writer", run=write)
    room.add("checker", run=check, role="reviewer")
    room.add("publisher", "Tell people.", model=publishing, tools=[tool(announce, approve=True)])
    facts = room.assign("List the changes since 2.3", to="researcher")
    outline = room.assign("Outline the notes", to="writer")
    notes = room.assign("Write the release notes", to="writer", after=[facts, outline])
    room.assign("Check the licences", to="checker")
    room.assign("Proofread the notes", to="checker", after=[notes])
    room.assign("Announce the release date", to="publisher", after=[facts])
    room.wait(facts, outline, timeout=30)
    room.wait(room.say("@researcher What should the notes lead with?"), timeout=30)
    return hub
