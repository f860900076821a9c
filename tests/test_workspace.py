"""An agent's folder, and `read_file` and `write_file`."""

import os
import re

import pytest
from rigs.tooling import Driver

import teamnb
from teamnb.testing import call


def read(path=".", **more):
    return call("read_file", path=path, **more)


def write(path, text="x"):
    return call("write_file", path=path, text=text)


@pytest.mark.parametrize("permission", ["workspace", "full"])
def test_files_are_written_read_and_listed(room, permission):
    driver = Driver(room, permission=permission)
    told = driver.do(read(), write("notes/é.txt", "Grüße\n"), read("notes/é.txt"), read(), read("gone"), write("notes"))
    assert told[:4] == ["The folder is empty.", "Wrote 6 characters.", "Grüße\n", "notes/"]
    assert "no file 'gone'" in told[4]
    assert "is a folder" in told[5]
    assert (driver.member.workspace / "notes/é.txt").read_text() == "Grüße\n"


def test_with_read_permission_a_write_asks(room):
    driver = Driver(room, permission="read")
    (driver.member.workspace / "given").write_text("hello")
    driver.start(read("given"), write("first"), write("second"))
    for decide in (lambda request: request.deny("No."), lambda request: request.approve()):
        assert room.wait().reason == "needs_you"
        assert os.listdir(driver.member.workspace) == ["given"]
        decide(*room.requests())
    assert room.wait()
    assert driver.told[0] == "hello"
    assert sorted(os.listdir(driver.member.workspace)) == ["given", "second"]


def test_paths_and_links_stay_inside(room, tmp_path):
    driver, outside = Driver(room, "../../worker", permission="full"), tmp_path / "outside"
    folder = driver.member.workspace
    assert folder.parent == tmp_path / ".teamnb/workspaces"
    outside.mkdir()
    (outside / "secret").write_text("hush")
    for name, target in {"folder": outside, "file": outside / "secret", "dangling": outside / "new"}.items():
        (folder / name).symlink_to(target)
    paths = ["..", "../../../outside/secret", str(outside / "secret"), "folder/secret", "file", "dangling"]
    told = driver.do(*(step(path) for path in paths for step in (read, write)))
    assert len(told) == 12
    assert all("outside your workspace" in each for each in told)
    assert {each.name: each.read_text() for each in outside.iterdir()} == {"secret": "hush"}


def test_a_workspace_around_the_home_folder_does_not_reach_into_it(room, tmp_path):
    (tmp_path / "mine").write_text("hello")
    told = Driver(room, workspace=".").do(read("mine"), read(".teamnb/teamnb.db"), write(".teamnb/new"))
    assert told[0] == "hello"
    assert all("outside your workspace" in each for each in told[1:])


def test_a_long_file_is_read_whole_in_pages(room):
    driver, text = Driver(room), "".join(f"línea {number}\n" for number in range(2000))
    (driver.member.workspace / "long").write_text(text)
    pages, start = [], 0
    while start is not None:
        (page,) = driver.do(read("long", start=int(start)))
        page, start, *_ = [*re.split(r"\n\[The file goes on: use start=(\d+)\]", page), None]
        pages.append(page)
    assert len(pages) > 2
    assert "".join(pages) == text


def test_files_from_windows_are_read_or_refused_by_name(room):
    driver = Driver(room)
    (driver.member.workspace / "marked").write_bytes("é;1\r\n".encode("utf-8-sig"))
    (driver.member.workspace / "wide").write_bytes("é;1\r\n".encode("utf-16"))
    (driver.member.workspace / "unmarked").write_bytes("a;1\r\n".encode("utf-16-le"))
    marked, *refused = driver.do(read("marked"), read("wide"), read("unmarked"))
    assert marked == "é;1\n"
    assert all("not UTF-8 text" in each for each in refused)


def test_writing_keeps_a_files_mode(room):
    driver = Driver(room)
    script = driver.member.workspace / "run.sh"
    script.touch()
    script.chmod(0o775)
    driver.do(write("run.sh"))
    assert script.stat().st_mode & 0o777 == 0o775


def test_a_lasting_agent_has_one_workspace_in_every_room_and_after_a_restart(home):
    with teamnb.Hub(home) as hub:
        agent = hub.agent("ada", run=lambda turn: "ok")
        folder = agent.workspace
        assert hub.room("One").add(agent).workspace == hub.room("Two").add(agent).workspace == folder
        assert hub.room("One").add("bo", run=lambda turn: "ok").workspace != folder
    with teamnb.Hub(home) as hub:
        assert hub.agent("ada").workspace == folder
