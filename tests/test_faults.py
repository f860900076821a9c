"""Trouble with the disk, the store's file and the clock: a clear error or a recovery, and nothing paid for twice."""

import os
import shutil
import sqlite3
import threading
import time
from contextlib import closing
from types import SimpleNamespace

import pytest
from rigs import invariants
from rigs.invariants import query
from rigs.members import Gate, echo
from rigs.models import start
from rigs.processes import until
from rigs.provider import call, hang, report

import teamnb
from teamnb import TeamError, TemporaryError
from teamnb.domain.vigil import Vigil
from teamnb.store import transaction

# With no room in any file, every write fails as it does on a full disk. The standard streams are files too.
FILLING = """
import resource
hub.settings.max_attempts, told = 1, []

def fill(size=0):
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

def wait_then_free():
    try:
        room.wait()
    except teamnb.TeamError as error:
        told.append(str(error))
    time.sleep(0.7)
    fill(resource.RLIM_INFINITY)
    print("is full" in told[0], room.wait().reason, task.result)
"""


def test_a_response_that_arrives_while_the_disk_is_full_is_kept(scripts, provider, model, home):
    answer = threading.Event()
    provider.script(hang(answer, report("paid for")))
    code = """
room.add("a", **model)
task = room.assign("Go", to="a")
while not os.path.exists("asked"):
    time.sleep(0.01)
fill()
os.mkdir("full")
while not hub._engine.controller.crash:
    time.sleep(0.01)
wait_then_free()
"""
    script = start(scripts, model, FILLING + code)
    until(lambda: provider.open_streams, 60, explain=script.describe)
    os.mkdir("asked")
    until(lambda: os.path.exists("full"), explain=script.describe)
    answer.set()
    assert script.wait().stdout == "True done paid for\n"
    assert len(provider.requests) == 1
    invariants.check(home, strict=True)


@pytest.mark.parametrize("ending", ["return 'it ran'", "raise OSError('it ran')"])
def test_a_tool_that_ends_while_the_disk_is_full_is_not_run_again(scripts, provider, model, ending):
    provider.script(call("filling"), lambda request: report(request.messages[-1]["content"][-6:]))
    code = f"""
def filling() -> str:
    append("once")
    fill()
    {ending}
room.add("a", **model, tools=[filling])
task = room.assign("Go", to="a")
wait_then_free()
"""
    assert start(scripts, model, FILLING + code).wait().stdout == "True done it ran\n"
    assert (scripts.cwd / "effects.txt").read_text() == "once\n"


def test_a_report_that_the_disk_refuses_costs_no_attempt_and_no_call(scripts, provider, model):
    code = """
def check(result):
    if not told:
        fill()
    return True
room.add("a", **model)
task = room.assign("Go", to="a", check=check)
wait_then_free()
"""
    assert start(scripts, model, FILLING + code).wait().stdout == "True done ok\n"
    assert len(provider.requests) == 1


def test_on_a_full_disk_each_change_is_refused_whole(scripts, home):
    script = scripts.run("""
        import os, resource, teamnb
        room = teamnb.room("Lab")
        room.add("echo", run=lambda turn: turn.text)
        room.assign("before", to="echo").wait()
        changes = [
            lambda: room.assign("during", to="echo"),
            lambda: room.say("Look", attach=[("notes.txt", b"notes")]),
            lambda: room.export("room.teamnb"),
            lambda: teamnb.Hub("other"),
        ]
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))
        refused = 0
        for change in changes:
            try:
                change()
            except teamnb.TeamError:
                refused += 1
        resource.setrlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        teamnb.Hub("other").close()
        print(refused, room.assign("after", to="echo").wait().reason, sorted(os.listdir()))
    """)
    assert script.stdout == "4 done ['.teamnb', 'other']\n"
    assert query(home, "SELECT text FROM tasks UNION ALL SELECT text FROM messages") == ["before", "after"]


def test_a_home_that_cannot_be_written_is_refused_by_name_and_opens_once_it_can(scripts):
    script = scripts.run("""
        import os, pathlib, tempfile, teamnb

        def work(home):
            try:
                with teamnb.Hub(home) as hub:
                    room = hub.room("Lab")
                    room.add("echo", run=lambda turn: turn.text)
                    print(room.assign(os.urandom(4).hex(), to="echo").wait().reason)
            except teamnb.TeamError as error:
                print("refused" if str(home) in str(error) else error)

        work("warm")  # Another user may not be able to import what this needs.
        if os.getuid() == 0:  # Permissions do not hold root back.
            os.setuid(65534)
        with tempfile.TemporaryDirectory(dir="/tmp") as folder:
            home = pathlib.Path(folder).resolve() / "home"
            work(home)
            for path in (home, home / "teamnb.db", home / "write.lock", home / "holders"):
                mode = path.stat().st_mode
                path.chmod(mode & ~0o222)
                work(home)
                path.chmod(mode)
            work(home)
    """)
    assert script.stdout.split() == ["done", "done", *["refused"] * 4, "done"]


@pytest.fixture
def large(home):
    """The file of a store that is too large to be checked on opening."""
    with teamnb.Hub(home) as hub:
        room = hub.room("Lab")
        room.add("echo", run=echo)
        for n in range(20):
            room.assign(f"Task {n}", to="echo", inputs="x" * 2**20)
        room.say("A marked message")
        assert room.wait()
    return home / "teamnb.db"


def _overwrite_the_tasks(path):
    with closing(sqlite3.connect(path)) as db:
        (page,) = db.execute("SELECT rootpage FROM sqlite_master WHERE name = 'tasks'").fetchone()
    with open(path, "r+b") as file:
        file.seek((page - 1) * 2048)
        file.write(b"\xff" * 2048)


@pytest.mark.parametrize(
    "spoil",
    [_overwrite_the_tasks, lambda path: path.write_bytes(path.read_bytes().replace(b"A marked", b"A \xffarked"))],
    ids=["a page", "a text"],
)
def test_damage_in_a_large_store_is_named_and_then_nothing_is_written(large, home, spoil):
    spoil(large)
    before = large.read_bytes()
    with teamnb.Hub(home) as hub:
        room = hub.room("Lab")
        for use in (lambda: (room.frames.tasks(), room.frames.messages()), room.pause):
            with pytest.raises(TeamError, match=r"teamnb\.db.*damaged"):
                use()
    assert large.read_bytes() == before


def test_a_large_store_that_was_cut_short_is_refused(large, home):
    os.truncate(large, large.stat().st_size - 2**20)
    with pytest.raises(TeamError, match=r"teamnb\.db.*damaged"):
        teamnb.Hub(home)


def test_damage_in_the_middle_of_a_run_ends_the_wait_and_the_spending(scripts, provider, model):
    provider.respond = call("spoil")
    code = """
import subprocess
def spoil() -> str:
    # From another process, since closing the file here would drop SQLite's locks.
    subprocess.run([sys.executable, "-c", '''if 1:
        import sqlite3
        db = sqlite3.connect(".teamnb/teamnb.db")
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        (page,) = db.execute("SELECT rootpage FROM sqlite_master WHERE name = 'calls'").fetchone()
        with open(".teamnb/teamnb.db", "r+b") as file:
            file.seek((page - 1) * 2048)
            file.write(b"?" * 2048)
    '''], check=True)
    return "spoilt"
room.add("a", **model, tools=[spoil])
room.assign("Go", to="a")
for _ in range(2):
    try:
        room.wait()
    except teamnb.TeamError as error:
        print("damaged" in str(error))
"""
    script = start(scripts, model, code).wait()
    assert (script.stdout, script.stderr, len(provider.requests)) == ("True\nTrue\n", "", 1)


@pytest.mark.parametrize(
    "remove",
    [shutil.rmtree, lambda home: home.rename("moved"), lambda home: [each.unlink() for each in home.glob("*.db*")]],
    ids=["deleted", "moved", "only the store"],
)
def test_a_hub_whose_store_has_gone_takes_no_more_and_spares_its_successor(home, remove):
    gate = Gate()
    with teamnb.Hub(home) as old:
        room = old.room("Old")
        room.add("member", run=gate)
        room.assign("work", to="member")
        gate.reached()
        remove(home)
        with pytest.raises(TeamError, match="deleted or moved"):
            room.say("Into the void")
        with teamnb.Hub(home) as new:
            new.room("New")
            gate.open()
            old.close()
            new.room("Newer")
    assert query(home, "SELECT name FROM rooms") == ["New", "Newer"]


@pytest.fixture
def clock(monkeypatch):
    """The store's clock, which is `clock.ahead` seconds ahead of the real one."""
    clock = SimpleNamespace(ahead=0, time=lambda: time.time() + clock.ahead)
    monkeypatch.setattr(transaction, "time", clock)
    monkeypatch.setattr("teamnb.runtime.keeper.time", SimpleNamespace(time=clock.time, monotonic=time.monotonic))
    return clock


def test_a_clock_put_back_a_day_does_not_hold_up_a_retry(clock, hub, room):
    def flaky(turn):
        if turn.attempt == 1:
            raise TemporaryError("Not yet.")

    hub.settings.retry_delay = 3600
    room.add("flaky", run=flaky)
    task = room.assign("work", to="flaky")
    until(lambda: (task.attempts, task.state) == (1, "queued"))
    clock.ahead = -86_400
    assert task.wait(timeout=30)


@pytest.mark.parametrize("jump", [86_400, -86_400])
def test_a_jump_of_the_clock_takes_no_run_from_a_live_process(clock, hub, room, home, jump):
    room.add("member", run=(gate := Gate()))
    task = room.assign("work", to="member")
    gate.reached()
    with teamnb.Hub(home) as other:
        clock.ahead = jump
        assert other.room("Lab").wait(timeout=0.5).reason == "timeout"
    gate.open()
    assert (task.wait().reason, task.attempts) == ("done", 1)


@pytest.mark.parametrize("skew", [0, 3600, -3600])
def test_a_lease_is_lost_by_silence_whatever_its_holders_clock_says(skew):
    vigil, lost = Vigil(), []
    for now in range(300):
        renewed = min(now, 150) // 15 * 15
        lost += [now] * len(vigil.silent({"other": (renewed + skew + 60, 60)}, now))
    assert 150 + 30 <= lost[0] <= 150 + 60


def test_an_old_sqlite_is_refused_by_version(home, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 31, 1))
    with pytest.raises(TeamError, match=r"needs 3\.35 or later"):
        teamnb.Hub(home)


def test_a_value_past_sqlites_own_limit_is_refused(hub, room):
    room.add("echo", run=echo)
    hub._engine.store._writer.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, 10**5)
    with pytest.raises(TeamError, match="Put the value in a file"):
        room.assign("work", to="echo", inputs="x" * 10**5)


def test_no_query_has_a_variable_for_each_task(hub, room, monkeypatch):
    store = hub._engine.store
    connect = store._connect

    def limited(mode):
        (connection := connect(mode)).setlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER, 50)
        return connection

    store._writer.setlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER, 50)
    monkeypatch.setattr(store, "_connect", limited)
    store._readers.clear()
    room.add("echo", run=echo)
    tasks = [room.assign(str(n), to="echo") for n in range(60)]
    assert room.wait(room.assign("last", to="echo", after=tasks), tasks)
    assert len(room.frames.runs(task=[task.id for task in tasks])) == 60


def test_clearing_leaves_neither_text_nor_attachments_on_the_disk(hub, room, home):
    other = hub.room("Other")
    other.say("Kept", attach=[("shared.txt", b"in both rooms")])
    room.say("Forget this. " * 1000, attach=[("shared.txt", b"in both rooms"), ("own.txt", b"Forget this.")])
    room.clear()
    assert [path.name for path in home.glob("attachments/*/*")] == ["shared.txt"]
    other.destroy()
    hub.close()
    assert list(home.glob("attachments/*")) == []
    assert b"Forget this" not in (home / "teamnb.db").read_bytes()
