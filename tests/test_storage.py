"""The home folder and its SQLite file: privacy, formats, damage, file systems and retention."""

import shutil
import sqlite3
import subprocess
from contextlib import closing
from types import SimpleNamespace

import psutil
import pytest
from rigs.invariants import query
from rigs.members import echo

import teamnb
from teamnb import Budget, TeamError
from teamnb.mcp.http import token_for
from teamnb.store import checking, migrations


def fill(hub, count=3):
    room = hub.room("Lab")
    room.add("echo", run=echo)
    tasks = [room.assign(f"task {n}", to="echo") for n in range(count)]
    assert room.wait()
    return tasks


@pytest.fixture
def database(home):
    """The file of a hub that has done some work and closed."""
    with teamnb.Hub(home) as hub:
        fill(hub, 200)
    return home / "teamnb.db"


def execute(path, script):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)


def untracked(folder):
    subprocess.run(["git", "init", "-q"], cwd=folder, check=True)
    return subprocess.check_output(["git", "ls-files", "-o", "--exclude-standard"], cwd=folder, text=True).split()


def test_the_home_folder_is_private_and_ignores_itself(hub, home):
    fill(hub)
    modes = {path.name: (path.is_dir(), path.stat().st_mode & 0o777) for path in [home, *home.rglob("*")]}
    assert {"teamnb.db", "teamnb.db-wal"} <= modes.keys()
    assert set(modes.values()) == {(True, 0o700), (False, 0o600)}
    assert untracked(home.parent) == []


def test_a_folder_with_the_users_own_files_keeps_its_permissions_and_its_files_in_git(tmp_path):
    (project := tmp_path / "project").mkdir(mode=0o750)
    (project / "notes.txt").touch()
    (project / "old.log").touch()
    (project / ".gitignore").write_text("*.log")
    with teamnb.Hub(project) as hub:
        fill(hub)
        assert untracked(project) == [".gitignore", "notes.txt"]
    assert project.stat().st_mode & 0o777 == 0o750


def test_tokens_and_outside_agents_files_stay_out_of_git_beside_the_users_own(tmp_path):
    (project := tmp_path / "project").mkdir()
    (project / "notes.txt").touch()
    with teamnb.Hub(project):
        assert token_for(project, "coder")[1].startswith(str(project))
        (project / "harness").mkdir()
        (project / "harness" / "room.patch.yml").touch()
        assert untracked(project) == [".gitignore", "notes.txt"]


def test_deleting_the_home_folder_resets_everything(home):
    teamnb.room("Lab").add("echo", run=echo)
    shutil.rmtree(home)
    with teamnb.default_hub():
        assert [member.name for member in teamnb.room("Lab").members()] == ["owner"]


def test_a_home_that_is_a_file_is_refused(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(TeamError, match=r"Cannot use .*file as the home folder"):
        teamnb.Hub(tmp_path / "file")


def _newer(path):
    execute(path, "PRAGMA user_version = 99")


def _newer_with_a_log_left_by_a_crash(path):
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("PRAGMA user_version = 99")
        files = {each: each.read_bytes() for each in (path, path.with_name("teamnb.db-wal"))}
    for each, content in files.items():
        each.write_bytes(content)


def _foreign(path):
    path.unlink()
    execute(path, "CREATE TABLE recipes (name)")


def _overwritten_in_the_middle(path):
    content = path.read_bytes()
    path.write_bytes(content[:-20_000] + b"\xff" * 10_000 + content[-10_000:])


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (_newer, "format 99, which is newer"),
        (_newer_with_a_log_left_by_a_crash, "format 99, which is newer"),
        (_foreign, "not a teamnb store"),
        (lambda path: path.write_text("Dear diary. " * 100), "damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:50_000]), "damaged"),
        (_overwritten_in_the_middle, "damaged"),
    ],
)
def test_a_store_that_cannot_be_used_is_refused_by_name_and_untouched(database, home, spoil, message):
    spoil(database)
    before = database.read_bytes()
    with pytest.raises(TeamError, match=rf"teamnb\.db.*{message}"):
        teamnb.Hub(home)
    assert database.read_bytes() == before


def test_damage_from_while_the_hub_was_open_is_refused_at_the_next_opening(database, home):
    with teamnb.Hub(home):
        _overwritten_in_the_middle(database)
    with pytest.raises(TeamError, match=r"teamnb\.db.*damaged"):
        teamnb.Hub(home)


def test_a_store_is_checked_once_for_each_change(database, home, monkeypatch):
    checks, version_of = [], checking.version_of
    monkeypatch.setattr(checking, "version_of", lambda *given: checks.append(1) or version_of(*given))
    with teamnb.Hub(home) as hub:
        assert len(hub.room("Lab").frames.tasks())
    assert not checks
    with teamnb.Hub(home) as hub:
        hub.room("Another")
    teamnb.Hub(home).close()
    assert checks == [1]


def test_an_older_store_is_migrated_whole_or_not_at_all(database, home, tmp_path):
    script, current = tmp_path / "next.sql", len(migrations.SCRIPTS)
    change = "ALTER TABLE tasks ADD COLUMN size;\nUPDATE tasks SET size = length(text);\n"
    migrations.SCRIPTS.append(script)
    try:
        script.write_text(f"{change}UPDATE missing SET n = 1;\n")
        with pytest.raises(TeamError, match=r"could not be upgraded.*not changed"):
            teamnb.Hub(home)
        assert query(home, "PRAGMA user_version") == [current]
        script.write_text(change)
        with teamnb.Hub(home) as hub:
            assert all(task.reused for task in fill(hub))
        assert query(home, "SELECT user_version, min(size) FROM tasks, pragma_user_version") == [(current + 1, 6)]
    finally:
        migrations.SCRIPTS.remove(script)


@pytest.mark.parametrize(("kind", "journal"), [("ext4", "wal"), ("nfs4", "delete"), ("fuse.unheard-of", "delete")])
def test_the_write_ahead_log_is_used_only_on_a_known_local_disk(database, home, monkeypatch, kind, journal):
    kinds = {"/": "xfs", str(home.parent): kind}
    mounts = [SimpleNamespace(mountpoint=at, fstype=each, opts="rw") for at, each in kinds.items()]
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: mounts)
    with teamnb.Hub(home) as hub:
        assert fill(hub, 250)[-1].result == "task 249"
        assert query(home, "PRAGMA journal_mode") == [journal]


def test_a_full_disk_is_named_and_loses_nothing(scripts, home):
    script = scripts.run("""
        import resource, teamnb
        room = teamnb.room("Lab")
        room.add("member", run=lambda turn: "x" * 1_000_000)
        resource.setrlimit(resource.RLIMIT_FSIZE, (600_000, resource.RLIM_INFINITY))
        task = room.assign("work", to="member")
        try:
            room.wait()
        except teamnb.TeamError as error:
            print(error)
        resource.setrlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        while task.state != "completed":
            pass
        print(len(task.result), task.attempts, room.wait().reason)
    """)
    assert "is full" in script.stdout
    assert script.stdout.endswith("1000000 1 done\n")


def test_a_closed_hub_and_a_forked_child_cannot_use_the_store(scripts):
    script = scripts.run("""
        import os, teamnb
        room = teamnb.room("Lab")
        if child := os.fork():
            os.waitpid(child, 0)
            teamnb.default_hub().close()
        try:
            room.pause()
        except teamnb.TeamError as error:
            print(error, flush=True)
        os._exit(0)
    """)
    forked, closed = script.stdout.splitlines()
    assert "forked" in forked
    assert "is closed" in closed


def test_retention_leaves_a_marker_and_keeps_results(hub, room, home):
    tasks = fill(hub, 30)
    for n in range(10):
        room.say(str(n), to="echo")
    room.wait()
    counts = "SELECT (SELECT count(*) FROM runs), (SELECT count(*) FROM messages), count(*) FROM events WHERE room"
    assert query(home, counts)[0][:2] == (40, 20)
    hub.settings.keep_runs, hub.settings.keep_messages, hub.settings.keep_events = 5, 4, 10
    room.wait()
    assert query(home, counts) == [(5, 4, 10)]
    assert query(home, "SELECT kind, json_extract(data, '$.runs') FROM events ORDER BY id")[-1] == ("pruned", 35)
    assert tasks[0].result == "task 0"


def test_pruned_runs_count_against_a_budget_exactly_once(hub, room):
    hub.settings.keep_runs, room.budget = 1, Budget(runs=10)
    fill(hub, 6)
    tasks = [room.assign(str(n), to="echo") for n in range(6)]
    assert room.wait().reason == "paused"
    assert [task.state for task in tasks].count("completed") == 4


def test_function_members_load_none_of_the_heavy_libraries(scripts):
    script = scripts.run("""
        import sys, teamnb
        room = teamnb.room("Lab")
        room.add("echo", run=lambda turn: turn.inputs)
        assert room.assign("work", to="echo", inputs={"n": 1}).wait()
        heavy = "pandas numpy pyarrow pydantic pydantic_ai ipywidgets anywidget IPython openai httpx xllamacpp"
        print([name for name in heavy.split() if name in sys.modules])
    """)
    assert script.stdout == "[]\n"
