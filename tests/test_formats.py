"""Stores of every format so far open whole, and the schema changes only by a migration."""

import re
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from rigs import invariants
from rigs.invariants import query
from rigs.members import echo
from rigs.unfinished import TABLE, VALUE, add_forecaster

import teamnb
from teamnb.store.migrations import SCRIPTS
from teamnb.testing import report

pytestmark = pytest.mark.parametrize("version", range(1, len(SCRIPTS) + 1))


@pytest.fixture
def old_home(home, version):
    home.mkdir()
    with closing(sqlite3.connect(home / "teamnb.db")) as db:
        db.executescript((Path(__file__).parent / "data" / f"store-{version}.sql").read_text(encoding="utf-8"))
    return home


def test_a_store_opens_whole_and_its_work_goes_on(old_home):
    with teamnb.Hub(old_home) as hub:
        invariants.check(old_home, strict=True)
        room = hub.room("Lab")
        table, value = room.task("values").result
        assert (table.equals(TABLE), value) == (True, VALUE)
        states = [room.task(key).state for key in ("failed", "asking", "running", "queued", "waiting")]
        assert states == ["failed", "waiting", "running", "queued", "waiting"]
        assert (room.budget.tokens, len(hub.rooms())) == (10**6, 3)
        assert [agent.name for agent in hub.agents()] == ["archivist"]
        assert "Filed." in hub.frames.messages().text.tolist()
        assert "summary" in room.frames.transcript("forecaster").role.tolist()

        room.add("worker", run=echo)
        add_forecaster(room, lambda prompt: report(prompt.text))
        approval, question = room.requests()
        approval.approve()
        room.task("failed").reassign("worker")
        assert room.wait(timeout=60)
        results = [room.task(key).result for key in ("failed", "asking", "running", "queued", "waiting")]
        assert results == ["Fail", "Rain in Oslo.", "Running", "Queued", "Waiting"]
        assert question.state == "answered"
    invariants.check(old_home, strict=True)


def structure(home):
    """Each table, index and trigger as it was declared, without comments or layout."""
    declared = query(home, "SELECT name, sql FROM sqlite_master WHERE sql NOT NULL")
    return {name: re.sub(r'--.*|\s|"', "", sql) for name, sql in declared}


def test_an_upgraded_store_has_the_structure_of_a_new_one(old_home, tmp_path):
    for home in (old_home, tmp_path / "new"):
        teamnb.Hub(home).close()
    assert structure(old_home) == structure(tmp_path / "new"), (
        "A released script has changed. Put the change in a new one, add that to migrations.SCRIPTS, "
        "and run tests/data/make_store.py."
    )
