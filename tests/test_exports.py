"""Every format of `room.export`."""

import asyncio
import errno
import json
import random
import threading
from email.message import Message

import nbformat
import pandas as pd
import pytest
from markdown_it import MarkdownIt
from PIL import Image
from rigs import browser
from rigs.processes import until
from rigs.prompts import Request, first_fault
from rigs.provider import error
from rigs.sharing import assert_same_frames, furnish, tables_of, weather

import teamnb
from teamnb.exports import archive, chat, markdown, notebook
from teamnb.exports import report as html
from teamnb.operations import copying
from teamnb.testing import ScriptedModel, call, report

WRITERS = {".teamnb": archive, ".html": html, ".md": markdown, ".ipynb": notebook, ".jsonl": chat}
every_format = pytest.mark.parametrize("suffix", WRITERS)
HOSTILE = [
    '<script>document.title = "ran"</script><img src="http://127.0.0.1:9/a.png" onerror="document.title=`ran`">',
    "[click](javascript:alert(1)) ![pixel](http://127.0.0.1:9/b.png) <javascript:alert(2)>",
    "=SUM(1)",
    "```\n</pre><b>out</b>\n~~~\n$\\href{javascript:alert(3)}{x}$",
]


def everything(room, folder):
    return {suffix: room.export(folder / f"room{suffix}").read_text(encoding="utf-8") for suffix in WRITERS}


@pytest.fixture
def hostile(hub):
    room = hub.room("<i>Lab</i>", goal=HOSTILE[0])

    def echo(text: str):
        return pd.DataFrame({text: [text]})

    steps = [step for text in HOSTILE for step in (call("echo", text=text), report(text), text)]
    name = room.add("<b>[x](javascript:1)", model=ScriptedModel(*steps), tools=[echo]).name
    for text in HOSTILE:
        assert room.assign(text, to=name, inputs={"text": text}).wait()
        room.say(text, to=name).replies()
    return room


def test_times_emoji_and_tool_calls_load_elsewhere_as_equal_frames(room, tmp_path, scripts):
    path = furnish(room).export("out/lab.teamnb")
    loaded = teamnb.load(path)
    assert_same_frames(room, loaded)
    pd.testing.assert_frame_equal(room.frames.transcript("scout"), loaded.frames.transcript("scout"))
    first = room.frames.calls().id[0]
    assert repr(loaded.frames.sent(first)) == repr(room.frames.sent(first))
    code = "import sys, teamnb; print(teamnb.load(sys.argv[1]).frames.tool_calls().result[0])"
    there = scripts.run(code, path.resolve(), home=tmp_path / "other", env={"TZ": "Asia/Tokyo"})
    assert there.stdout.strip() == str(weather("Oslo"))
    assert not (tmp_path / "other").exists()


@every_format
def test_each_format_keeps_the_text(room, suffix):
    text = furnish(room).export(f"lab{suffix}").read_text(encoding="utf-8")
    assert all(each in text for each in ("Rain 🌧 in Oslo", "Bring a coat ☔", "weather", "🧥"))


@every_format
@pytest.mark.parametrize("failure", [OSError(errno.ENOSPC, "No space left on device"), KeyboardInterrupt()], ids=repr)
def test_an_export_that_fails_half_way_leaves_the_old_file(room, suffix, failure, tmp_path, monkeypatch):
    room.say("hello")
    path = room.export(tmp_path / "out" / f"lab{suffix}")
    before, write = path.read_bytes(), WRITERS[suffix].write

    def half(copy):
        yield next(write(copy)) * 10_000
        raise failure

    monkeypatch.setattr(WRITERS[suffix], "write", half)
    with pytest.raises(teamnb.TeamError if isinstance(failure, OSError) else KeyboardInterrupt):
        room.export(path)
    assert (path.read_bytes(), list(path.parent.iterdir())) == (before, [path])


def test_a_path_that_cannot_be_used_is_refused(room, tmp_path):
    (tmp_path / "folder.md").mkdir()
    for path, why in (("lab.csv", r"\.teamnb, \.html"), (3, "takes the path"), ("folder.md", "Cannot write")):
        with pytest.raises(teamnb.TeamError, match=why):
            room.export(path)


def test_an_empty_room_exports_in_every_format(room, tmp_path):
    assert everything(room, tmp_path)[".jsonl"] == ""
    assert_same_frames(room, teamnb.load(asyncio.run(room.aio.export("again.teamnb"))))


def test_no_export_holds_a_key_an_invitation_or_a_folder_of_this_machine(room, provider, home, tmp_path, monkeypatch):
    key, later = "sk-given-0123456789abcdef", "sk-learnt-later-0123456789"
    provider.script(error(400, f"Bad request with {key}"))
    room.add("model", model="m", base_url=provider.url, api_key=key, workspace=tmp_path / "private-folder")
    room.add("broken", run=lambda turn: (home / "workspaces" / "missing").read_text())
    room.wait(room.assign(f"Remember {later}", to="model"), room.assign("Fail", to="broken"))
    room.invite(reusable=True)
    (digest,) = room._seat.channel.store.read(
        room._seat.channel.actor, lambda tx: tx.one("SELECT digest FROM invitations")
    )
    monkeypatch.setenv("OTHER_API_KEY", later)
    for suffix, text in everything(room, tmp_path).items():
        assert [each for each in (key, later, digest, str(tmp_path), provider.url, __file__) if each in text] == [], (
            suffix
        )
    assert "test_exports.py" in teamnb.load("room.teamnb").frames.failures(member="broken").traceback[0]


def test_a_guest_exports_only_what_it_may_see(hub, room, tmp_path, monkeypatch):
    def pantry(shelf: str):
        raise KeyError("tool-error-secret")

    model = ScriptedModel(["thinking-secret", call("pantry", shelf="argument-secret")], report("soup"))
    room.add("cook", "instructions-secret", model=model, tools=[teamnb.tool(pantry, approve=True)])
    room.assign("Cook", to="cook").wait()
    room.requests()[0].approve()
    assert room.wait()
    hub.serve()
    monkeypatch.setattr(copying, "_PAGE_ROWS", 3)
    with teamnb.Hub(tmp_path / "guest") as elsewhere:
        guest = elsewhere.join(room.invite(), name="visitor")
        room.admit("visitor")
        assert guest.admitted(30)
        for suffix, text in everything(guest, tmp_path).items():
            assert "soup" in text
            assert "-secret" not in text, suffix
    assert list(teamnb.load("room.teamnb").frames.tasks().result) == ["soup"]
    assert room.export("whole.teamnb").read_text(encoding="utf-8").count("-secret") >= 4


def test_a_busy_room_is_exported_as_it_stood_at_one_moment(room, monkeypatch):
    monkeypatch.setattr(copying, "_PAGE_ROWS", 7)
    room.add("worker", run=lambda turn: threading.Event().wait(0.002))
    room.map(pd.DataFrame({"n": range(400)}), "{n}", to="worker")
    until(lambda: len(room.frames.runs()) > 5)
    frames = teamnb.load(room.export("busy.teamnb")).frames
    done = frames.tasks(state="completed").id
    assert len(frames.tasks()) == 400
    assert set(done) == set(frames.events(kind="task_completed").task) == set(frames.runs(state="completed").task)


def test_other_rooms_appear_by_name_only(hub, room):
    other = hub.room("Other", goal="other-goal")
    other.add("far", "far-instructions", run=lambda turn: "from afar")
    other.say("unrelated", to="far").replies()
    room.say("hello", to="Other/far").replies()
    text = room.export("lab.teamnb").read_text(encoding="utf-8")
    assert not any(each in text for each in ("other-goal", "far-instructions", "unrelated"))
    assert_same_frames(room, teamnb.load("lab.teamnb"))


def test_every_table_is_either_exported_or_known_to_stay_at_home(room):
    store = room._seat.channel.store
    tables = store.read(
        room._seat.channel.actor, lambda tx: tx.values("SELECT name FROM sqlite_master WHERE type = 'table'")
    )
    at_home = {"dependencies", "chains", "relays", "links", "holders", "invitations", "server", "receipts"}
    assert set(tables) - at_home == set(tables_of(room.export("lab.teamnb"))[1])


def test_hostile_text_stays_text_in_a_browser(hostile):
    path = hostile.export("lab.html").resolve()
    with browser.chromium() as chromium:
        # The page must be safe even where its policy is not honoured.
        page, fetched = chromium.new_context(bypass_csp=True).new_page(), []
        page.on("request", lambda request: fetched.append(request.url))
        page.goto(path.as_uri())
        assert (fetched, page.title()) == ([path.as_uri()], "<i>Lab</i>")
        assert page.locator("script, img, a[href^=javascript], h1 i, b b").count() == 0
        assert all(each in page.text_content("main") for each in ("<script>", "[click](javascript:", "=SUM(1)"))


def test_hostile_text_stays_text_in_markdown_and_notebooks(hostile, tmp_path):
    texts = everything(hostile, tmp_path)
    for source in (texts[".md"], *(cell.source for cell in nbformat.reads(texts[".ipynb"], 4).cells)):
        lax = MarkdownIt("commonmark")
        lax.validateLink = lambda url: True
        tokens = [each for token in lax.parse(source) for each in (token, *(token.children or ()))]
        assert not {each.type for each in tokens} & {"html_block", "html_inline", "image", "link_open"}
        assert not any("$" in each.content or each.content.startswith("=") for each in tokens if each.type == "text")
    assert all(each in texts[".md"] for each in HOSTILE)


def test_hostile_text_comes_back_unchanged_from_data_formats(hostile, tmp_path):
    shared = json.loads(everything(hostile, tmp_path)[".jsonl"].splitlines()[0])["messages"]
    assert [each["content"] for each in shared] == [text for text in HOSTILE for _ in range(4)]
    assert_same_frames(hostile, teamnb.load("room.teamnb"))


def test_each_jsonl_line_is_a_request_that_a_provider_would_take(room):
    furnish(room).add(
        "careful 🙂", model=ScriptedModel(call("weather", city="a\u2028b")), tools=[teamnb.tool(weather, approve=True)]
    )
    assert room.assign("Ask\u2028first", to="careful 🙂").wait().reason == "needs_you"
    lines = [json.loads(line) for line in room.export("lab.jsonl").read_text(encoding="utf-8").splitlines()]
    assert [first_fault(Request(line, Message())) for line in lines] == [None] * 3
    roles = [each["role"] for each in lines[1]["messages"]]
    assert roles == ["system", "user", "assistant", "tool", "assistant", "tool", "user", "assistant"]
    assert "scout" in set(teamnb.read_transcript("lab.jsonl").sender)


def test_a_notebook_has_the_code_that_agents_ran_with_its_outputs(room, tmp_path):
    plot = "import pandas as pd\nprint('hi')\nd = pd.DataFrame({'<b>': [1]})\nd.plot()\nd"
    model = ScriptedModel(call("run_python", code=plot), call("run_python", code="1 / 0"), report("done"))
    room.add("analyst", model=model, permission="full")
    assert room.assign("Analyse", to="analyst").wait()
    texts = everything(room, tmp_path)
    made = nbformat.reads(texts[".ipynb"], 4)
    nbformat.validate(made)
    first, second = (cell for cell in made.cells if cell.cell_type == "code")
    printed, table, picture = first.outputs
    assert (first.source, printed.text.split()[0], second.outputs[0].ename) == (plot, "hi", "ZeroDivisionError")
    assert "&lt;b&gt;" in table.data["text/html"]
    assert picture.data["image/png"][:100] in texts[".html"]
    assert f"```python\n{plot}\n```" in texts[".md"]
    assert "(scripted)" in texts[".md"]
    assert_same_frames(room, teamnb.load("room.teamnb"))


def attached(room):
    return {each.name: each.read_bytes() for message in room.history() for each in message.attachments}


def test_attachments_come_with_the_room_and_are_held_once(room, parties):
    contents = {"large.bin": random.Random(1).randbytes(200_000), "empty": b"", "Åre.txt": b"snow"}
    for _ in range(3):
        room.say("Here.", attach=contents.items())
    assert room.export("lab.teamnb").stat().st_size < 300_000
    loaded = teamnb.load("lab.teamnb")
    assert attached(loaded) == attached(teamnb.load(loaded.export("again.teamnb"))) == contents
    assert attached(teamnb.load(parties.guest("bob").export("guest.teamnb"))) == contents


def test_an_attachment_that_is_gone_changed_or_holds_a_key_is_only_named(room, monkeypatch):
    key = "sk-attached-before-it-was-known"
    gone, changed, *_ = room.say(
        "Here.", attach=[("gone", b"1"), ("changed", b"2"), ("keyed", key.encode()), ("kept", b"3")]
    ).attachments
    gone.unlink()
    changed.write_bytes(b"other")
    monkeypatch.setenv("LATER_API_KEY", key)
    _, tables = tables_of(room.export("lab.teamnb"))
    assert [row["path"].rpartition("/")[2] for row in tables["attachments"]] == ["kept"]
    assert len(teamnb.load("lab.teamnb").frames.messages().attachments[0]) == 4


def test_a_report_shows_attached_pictures_and_no_other_file(room):
    Image.new("RGB", (4, 4)).save("dot.png")
    room.say("Look.", attach=["dot.png", ("page.png", b"<svg onload=alert(1)>"), ("notes.txt", b"plain words")])
    page = room.export("lab.html").read_text(encoding="utf-8")
    assert (page.count("<img"), "data:image/png;base64,iVBOR" in page, "notes.txt" in page) == (1, True, True)
    assert [each for each in ("onload", "plain words") if each in page] == []
