"""A message's files: stored once, copied into workspaces, and shown to models."""

import base64
import io
import os
import random
import stat

import pytest
from PIL import Image

import teamnb
from teamnb.domain.errors import InvalidError, LimitError, NotFoundError
from teamnb.operations.files import locate


def files_in(folder):
    return sorted(each for each in folder.rglob("*") if each.is_file() and each.name != ".lock")


def picture(format, size=(40, 30)):
    noise = Image.frombytes("RGB", size, random.Random(0).randbytes(3 * size[0] * size[1]))
    noise.save(content := io.BytesIO(), format)
    return content.getvalue()


def images_sent(request):
    parts = [part for each in request.messages if isinstance(each["content"], list) for part in each["content"]]
    urls = [part["image_url"]["url"].split(";base64,") for part in parts if part["type"] == "image_url"]
    return [(kind.removeprefix("data:"), base64.b64decode(data)) for kind, data in urls]


@pytest.fixture
def reader(room):
    return room.add("reader", run=lambda turn: " ".join(each.name for each in turn.attachments))


def names_received(room, *files):
    return room.say("Here.", to="reader", attach=files).replies()[0].text.split()


def test_each_recipient_gets_a_private_copy_of_a_file_stored_once(room, reader, home, tmp_path):
    other = room.add("other", run=lambda turn: turn.attachments[0].read_text())
    (tmp_path / "notes.txt").write_text("hello")
    for _ in range(2):
        message = room.say("Read this.", attach="notes.txt")
        assert sorted(each.text for each in message.replies()) == ["hello", "notes.txt"]
    assert message.text == "Read this."
    (stored,) = files_in(home / "attachments")
    (copy,) = files_in(reader.workspace)
    assert [stat.S_IMODE(each.stat().st_mode) for each in (stored, copy, stored.parent)] == [0o600, 0o600, 0o700]
    copy.write_text("changed")
    assert stored.read_text() == files_in(other.workspace)[0].read_text() == "hello"


def test_names_cannot_leave_the_home_folder(room, reader, home, tmp_path):
    names = ["../../../up.txt", "..\\..\\win.txt", f"{tmp_path}/abs.txt", "..", "", "a\0b $(x).txt", "-rf", "名" * 300]
    got = names_received(room, *((name, name.encode()) for name in names))
    assert got[:4] == ["up.txt", "win.txt", "abs.txt", "file"]
    assert got[5:] == ["a_b_x_.txt", "rf", "名" * 50]
    assert os.listdir(tmp_path) == [home.name]
    assert len(files_in(reader.workspace / "attachments")) == len(names)


@pytest.mark.parametrize("path", ["teamnb.db", "../outside", f"attachments/{'0' * 32}/../../teamnb.db"])
def test_only_stored_files_can_be_received(hub, home, path):
    (home / "attachments" / ("0" * 32)).mkdir(parents=True)
    (home.parent / "outside").touch()
    with pytest.raises(NotFoundError):
        locate(home, path)


def test_a_different_file_is_never_overwritten(room, reader):
    names = [names_received(room, ("data.csv", content))[0] for content in (b"1", b"2", b"1", b"2")]
    assert names[0] == names[2] == "data.csv"
    assert names[1] == names[3] != "data.csv"
    assert sorted(each.read_bytes() for each in files_in(reader.workspace)) == [b"1", b"2"]


@pytest.mark.parametrize("link", ["attachments", "attachments/data.csv"])
def test_a_copy_does_not_follow_a_link_out(room, reader, tmp_path, link):
    outside = tmp_path / "outside"
    outside.mkdir()
    (reader.workspace / link).parent.mkdir(exist_ok=True)
    (reader.workspace / link).symlink_to(outside / link.removeprefix("attachments").lstrip("/"))
    names_received(room, ("data.csv", b"1"))
    assert not os.listdir(outside)
    assert [each.read_bytes() for each in files_in(reader.workspace)] == [b"1"]


@pytest.mark.parametrize(
    ("files", "error", "words"),
    [
        ([("a", b"")] * 21, LimitError, "max_attachments is 20"),
        ([("a", b"123456"), ("b", b"123456")], LimitError, "12 bytes, and max_attachment_bytes is 10"),
        ([("a", b"1"), "missing.txt"], NotFoundError, "missing.txt"),
        (["."], InvalidError, "not a plain file"),
        ([b"raw"], InvalidError, "not bytes"),
    ],
)
def test_bad_files_are_refused_before_any_is_copied(hub, room, reader, home, files, error, words):
    hub.settings.max_attachment_bytes = 10
    with pytest.raises(error, match=words):
        room.say("Here.", attach=files)
    assert not files_in(home / "attachments")
    assert not room.history()


def test_a_refused_message_leaves_no_file_and_takes_none_away(room, reader, home):
    names_received(room, ("kept.txt", b"1"))
    before = sorted((home / "attachments").rglob("*"))
    with pytest.raises(teamnb.TeamError, match="nobody"):
        room.say("Here.", to="nobody", attach=[("kept.txt", b"1"), ("new.txt", b"2")])
    assert sorted((home / "attachments").rglob("*")) == before


def test_models_get_paths_and_only_real_images_as_images(room, provider):
    room.add("viewer", model="m", base_url=provider.url)
    png, jpeg, large = picture("png"), picture("jpeg"), picture("png", (2400, 900))
    files = {"a.png": png, "misnamed.png": jpeg, "large.png": large, "fake.png": b"text", "cut.png": png[:200]}
    room.say("Look.", attach=files.items()).replies()
    (request,) = provider.requests
    assert all(f"attachments/{name} (" in request.text for name in files)
    sent = images_sent(request)
    assert len(sent) == 3
    assert sent[0] == ("image/png", png)
    for kind, content in sent:
        image = Image.open(io.BytesIO(content))
        assert image.get_format_mimetype() == kind
        assert max(image.size) <= 2000
        assert len(content) <= 2**20
