"""What a board is sent, and what its clicks do, without a browser."""

import json
import threading

import pandas
import pytest
from rigs.boards import HOSTILE, Viewer, add_publisher, add_waiter, echo, halting_model, publish
from rigs.processes import until
from rigs.replies import error

import teamnb
from teamnb.api.lookup import passive_hub
from teamnb.board import display, markdown, snapshot_of
from teamnb.domain import secrets, spelling, values
from teamnb.domain.errors import NetworkError, NotAllowedError
from teamnb.testing import ScriptedModel, call, report

KEY = "sk-board-0123456789abcdef"


def test_every_event_arrives_once_and_in_order_also_from_another_process(room, scripts):
    viewer = Viewer(room)
    script = scripts.start("import teamnb\nfor n in range(300): teamnb.room('Lab').say(f'Theirs {n}')")
    for number in range(300):
        room.say(f"Ours {number}")
        viewer.until(lambda: True)
    script.wait()
    stored = room.frames.events().id.tolist()
    viewer.until(lambda: viewer.events[-1][0] == stored[-1])
    assert [event[0] for event in viewer.events] == stored
    numbers = [message["number"] for message in viewer.sent if "number" in message]
    assert numbers == list(range(1, len(numbers) + 1))


def test_the_first_picture_does_not_grow_with_the_room(room):
    room.add("ada", run=echo)
    sizes = []
    for _ in range(2):
        room.wait([room.assign("Work", to="ada") for _ in range(500)])
        sizes.append(len(json.dumps(Viewer(room).sent)))
    assert sizes[1] < 1.1 * sizes[0]


def test_a_burst_of_messages_leaves_a_gap_that_paging_fills(room):
    viewer = Viewer(room, "chat")
    said = [room.say(f"Line {number}").id for number in range(100)]
    viewer.until(lambda: viewer.lines)
    lines = viewer.lines
    while lines[0].get("gap"):
        lines = viewer.ask("older_lines", before=lines[0]["id"])["value"] + lines
    assert [line["id"] for line in lines] == said


def test_a_long_message_is_marked_as_cut_and_can_be_had_whole(room):
    id = room.say("word " * 20_000).id
    viewer = Viewer(room)
    assert viewer.lines[0]["cut"]
    assert viewer.ask("whole_line", id=id)["value"][0]["html"].count("word") == 20_000


def test_clearing_takes_the_text_off_the_board(room):
    room.add("ada", run=echo)
    room.say("A secret plan").replies()
    room.assign("A secret task", to="ada").wait()
    viewer = Viewer(room)
    room.clear()
    viewer.until(lambda: viewer.lines[-1].get("of") == "room_cleared")
    assert "secret" not in json.dumps([viewer.sections, viewer.events, viewer.lines])


def test_a_tool_call_is_sent_again_as_it_moves_on(room):
    add_publisher(room)
    viewer = Viewer(room)
    room.assign("Announce it", to="publisher").wait()
    viewer.until(lambda: viewer.lines and viewer.lines[0]["state"] == "asking" and viewer.sections["requests"]["count"])
    viewer.until(lambda: (viewer.member("publisher")["activity"] or {}).get("step") == "request")
    request = viewer.sections["requests"]["cards"][0]["id"]
    assert viewer.ask("deny", request=request, why="Not yet") == {"value": None}
    viewer.until(lambda: viewer.lines[0]["state"] == "denied")
    assert "Not yet" in viewer.lines[0]["text"]
    assert "already denied" in viewer.ask("approve", request=request)["error"]


def test_a_rate_limit_shows_as_waiting_for_the_provider(room, provider, model):
    provider.script(error(429, retry_after=60))
    room.add("ada", **model)
    viewer = Viewer(room, "roster")
    room.say("Hello")
    assert viewer.until(lambda: (viewer.member("ada")["activity"] or {}).get("step") == "provider")


def test_the_board_and_the_status_agree_that_a_dead_processs_member_is_offline(home, scripts):
    script = scripts.start(
        "import teamnb, threading\n"
        "room = teamnb.Hub(lease=1).room('Lab')\n"
        "room.add('ada', run=lambda turn: (print('began', flush=True), threading.Event().wait()))\n"
        "room.assign('Work', to='ada').wait()"
    )
    script.wait_for("began")
    script.kill()
    with passive_hub(home) as hub:
        room = hub.room("Lab")
        until(lambda: Viewer(room).member("ada")["presence"] == "offline")
        assert [each.state for each in room.status().members if each.name == "ada"] == ["offline"]


def test_a_member_whose_code_nobody_holds_is_offline(home):
    with teamnb.Hub(home) as hub:
        hub.room("Lab").add("ada", run=echo)
        assert Viewer(hub.room("Lab")).member("ada")["presence"] == "idle"
    with teamnb.Hub(home) as hub:
        assert Viewer(hub.room("Lab")).member("ada")["presence"] == "offline"


def test_a_summary_is_a_row(room):
    room.add("ada", model=ScriptedModel(then="A **long** answer. " * 50))
    for number in range(12):
        room.say(f"Question {number}").replies()
    assert room.compact()
    assert [line["member"] for line in Viewer(room).lines if line["kind"] == "summary"] == [room.members()[1].id]


def test_not_even_the_start_of_a_key_is_streamed(room, monkeypatch):
    monkeypatch.setattr(secrets, "known", [KEY])
    go = threading.Event()
    room.add("ada", model=halting_model(f"It is {KEY} or {KEY[:-1]}", KEY[-1], go.is_set))
    viewer = Viewer(room)
    room.say("Tell me")
    viewer.until(lambda: viewer.streams)
    go.set()
    viewer.until(lambda: len(viewer.lines) == 2 and not viewer.streams)
    assert "It is [key hidden] or" in json.dumps(viewer.sent)
    assert KEY[:8] not in json.dumps(viewer.sent)


def test_another_rooms_stream_is_not_shown(hub, room):
    other = hub.room("Other")
    other.add("ada", model=halting_model("Elsewhere", "", lambda: False))
    other.say("Speak")
    there = Viewer(other)
    there.until(lambda: there.streams)
    assert Viewer(room).streams == []


def admitted(hub, room, role=None):
    guest = hub.join(room.invite(role=role), name="Gil")
    viewer = Viewer(room)
    (card,) = [each for each in viewer.sections["requests"]["cards"] if each["kind"] == "admission"]
    assert viewer.ask("approve", request=card["id"]) == {"value": None}
    assert guest.admitted(30)
    return guest


@pytest.mark.parametrize("remote", [False, True], ids=["shared home", "network"])
def test_a_guest_sees_the_work_but_nothing_private(hub, room, remote, tmp_path):
    def fail(turn):
        hidden_in_the_traceback = 0
        return 1 / hidden_in_the_traceback

    steps = [call("publish", channel="hidden argument", text="x")] * 2
    room.add("ada", "Hidden instructions", model=ScriptedModel(*steps), tools=[teamnb.tool(publish, approve=True)])
    room.add("bo", run=fail)
    tasks = [room.assign("Announce", to="ada"), room.assign("Divide", to="bo")]
    room.wait()
    room.requests()[0].deny("A hidden reason")
    room.wait()
    if remote:
        hub.serve()
        with teamnb.Hub(tmp_path / "elsewhere") as theirs:
            seen = everything_seen_by(admitted(theirs, room), tasks)
    else:
        seen = everything_seen_by(admitted(hub, room), tasks)
    assert "ZeroDivisionError" in seen
    assert '"mine": false' in seen
    assert [word for word in ("hidden", "publish") if word in seen.lower().replace("/team-publish", "")] == []
    assert "hidden_in_the_traceback" in everything_seen_by(room, tasks)


def everything_seen_by(room, tasks):
    viewer = Viewer(room)
    details = [viewer.ask("task_detail", task=task.id)["value"] for task in tasks]
    return json.dumps([viewer.sections, viewer.events, viewer.lines, details])


def test_a_guests_board_waits_for_admission_and_does_not_wait_for_a_hub_that_is_away(hub, room, parties):
    guest = parties.machine("bob", reconnect_timeout=3600).join(room.invite().letter, name="bob")
    viewer = Viewer(guest)
    assert list(viewer.until(lambda: viewer.sections)) == ["admission"]
    assert "bob waits to be admitted" in snapshot_of(guest)
    room.admit("bob")
    viewer.until(lambda: "outline" in viewer.sections)
    parties.server.close()
    with pytest.raises(NetworkError):
        viewer.until(lambda: False)
    hub.serve()
    guest.say("Back")
    viewer.until(lambda: any("Back" in line["html"] for line in viewer.lines))


def test_the_board_of_one_who_is_not_admitted_ends(hub, room):
    viewer = Viewer(hub.join(room.invite(reusable=True).letter, name="bob"))
    assert viewer.session.reader != Viewer(room).session.reader
    room.deny("bob")
    with pytest.raises(NotAllowedError, match="denied"):
        viewer.until(lambda: False)


def test_observers_and_closed_rooms_get_no_controls(hub, room):
    viewer = Viewer(admitted(hub, room, "observer"))
    assert viewer.sections["outline"]["may"] == []
    assert "observer" in viewer.ask("stop")["error"]
    assert "decide" in Viewer(room).sections["outline"]["may"]
    room.close("Done")
    assert Viewer(room).sections["outline"]["may"] == []


def test_a_loaded_room_shows_and_a_replay_is_marked(hub, room, model, tmp_path):
    room.add("ada", **model)
    room.assign("Work", to="ada").wait()
    file = room.export(tmp_path / "lab.teamnb")
    loaded = Viewer(teamnb.load(file))
    assert (loaded.sent[0]["setup"]["read_only"], loaded.sections["tasks"][0]["note"]) == (True, "ok")
    again = hub.room("Lab", replay=file)
    again.add("ada", **model)
    again.assign("Work", to="ada").wait()
    assert [[line["replayed"] for line in Viewer(each).lines] for each in (room, again)] == [[False], [True]]
    assert "completed (replayed)" in snapshot_of(again)


def test_an_edited_agent_keeps_its_tools_and_its_key(room, provider):
    room.add("ada", "Old", model="first", base_url=provider.url, api_key=KEY, tools=[publish])
    changes = {"name": "Ada L", "instructions": "Be brief", "model": "second", "base_url": provider.url}
    assert Viewer(room).ask("edit_member", member="ada", changes=changes) == {"value": None}
    room.say("Hello", to="Ada L").replies()
    (request,) = provider.requests
    assert (request.body["model"], request.key, "publish" in request.tools) == ("second", KEY, True)
    assert "Be brief" in json.dumps(request.body)


def test_a_key_does_not_follow_an_agent_to_another_server(room, provider):
    room.add("ada", model="first", base_url=f"{provider.url}/private", api_key=KEY)
    Viewer(room).ask("edit_member", member="ada", changes={"model": "first", "base_url": provider.url})
    room.say("Hello").replies()
    assert [request.key == KEY for request in provider.requests] == [False]


def test_a_refused_edit_changes_nothing_and_a_new_agent_replaces_nobody(room, model):
    room.add("ada", "Old", **model)
    room.add("bo", run=echo)
    viewer = Viewer(room)
    assert (
        "already has" in viewer.ask("edit_member", member="ada", changes={"instructions": "New", "name": "bo"})["error"]
    )
    assert "already a member" in viewer.ask("add_member", name="ADA", instructions="New")["error"]
    assert Viewer(room).member("ada")["definition"]["instructions"] == "Old"


def test_a_late_click_acts_on_the_room_that_it_was_made_in(hub, room, tmp_path):
    other = hub.room("Other")
    add_waiter(room, tmp_path / "never")
    task = room.assign("Slow", to="waiter")
    viewer = Viewer(hub=hub)
    viewer.ask("open", id=other._seat.id)
    viewer.session.answer("cancel", room._seat.id, {"task": task.id})
    viewer.session.answer("pause", room._seat.id, {})
    assert (task.state, room.paused, other.paused) == ("cancelled", True, False)


def test_the_hubs_board_goes_back_to_its_listing_when_the_room_is_destroyed(hub, room):
    viewer = Viewer(hub=hub)
    viewer.ask("open", id=room._seat.id)
    viewer.until(lambda: viewer.room)
    room.destroy()
    viewer.until(lambda: viewer.room is None)
    assert viewer.sections["hub"]["rooms"] == []


@pytest.mark.parametrize(
    "text",
    [
        HOSTILE,
        "[a](JaVaScRiPt:alert(1)) [b](java&#115;cript:alert(1)) <javascript:alert(1)>",
        "[a](data:text/html,x) [b](file:///etc/passwd) [c](/api/shutdown) [d](//example.invalid)",
        "![a](data:image/png;base64,AAAA) ![b][r]\n\n[r]: https://example.invalid/c.png",
        '```"><img src=x>\n<img src=x>\n```\n\n| <img src=x> |\n|---|\n| <a href=x> |',
    ],
)
def test_markdown_makes_no_picture_script_or_unsafe_link(text):
    html = markdown.to_html(text)
    assert [tag for tag in ("<img", "<script", "<a ") if tag in html] == []


def test_a_web_link_opens_apart_and_cannot_leave_its_attribute():
    html = markdown.to_html('[a](https://example.org/"onclick="x "title")')
    assert 'href="https://example.org/%22onclick=%22x"' in html
    assert "noopener noreferrer" in html


def test_values_show_as_tables_pictures_or_text():
    frame = pandas.DataFrame({"<b>": range(1000)})
    png, svg = b"\x89PNG\r\n\x1a\n" + bytes(20), b"<svg onload='x'/>"
    html = display.value_html(
        values.encode({"text": "<i>", "tables": [frame], "images": [png, svg], "error": None}), 99
    )
    assert ("&lt;i&gt;" in html, "&lt;b&gt;" in html, "First 20 of 1,000 rows" in html) == (True, True, True)
    assert (html.count("<tr>"), html.count("<img")) == (21, 1)
    assert "cannot be shown" in display.value_html('{"$kind":"frame","value":1}', 99)


def test_a_table_is_drawn_once_under_its_name_and_its_card_gives_its_size(room):
    frame = pandas.DataFrame({"sold": [1, 2, 3]})
    assert display.pictures_html(values.encode({"tables": [frame], "result": frame})).count("<table>") == 1
    room.add("ada", run=lambda turn: frame)
    task = room.assign("Total", to="ada", inputs={"<sales>": frame, "year": 2026})
    task.wait()
    viewer = Viewer(room)
    assert viewer.sections["tasks"][0]["note"] == "A table of 3 rows"
    inputs = viewer.ask("task_detail", task=task.id)["value"]["inputs"]
    assert "&lt;sales&gt;</code></p><table>" in inputs
    assert "<pre>2026</pre>" in inputs


def test_a_plan_under_review_is_a_table_that_hides_nothing(room):
    plan = [{"key": "a", "text": "One\u202e", "to": "ada"}, {"key": "b", "text": "7", "to": "ada", "after": ["a"]}]
    room.add("ada", run=echo)
    room.add("boss", model=ScriptedModel(call("task_assign", tasks=plan)), leader=True)
    room.lead("Plan", review=True).wait()
    table = [["key", "text", "to", "after"], ["a", "One\\u202e", "ada", None], ["b", '"7"', "ada", '["a"]']]
    assert Viewer(room).sections["requests"]["cards"][0]["arguments"] == [["tasks", table]]
    for other in ('{"tasks": [], "more": [{}], "mixed": [{"a": 1}, 2]}', "{broken"):
        assert spelling.with_tables(other) == spelling.arguments(other)


def test_a_series_that_is_named_by_a_tuple_is_drawn():
    totals = pandas.DataFrame({"shop": ["a"], "sold": [3]}).groupby("shop").agg(["sum"])["sold", "sum"]
    assert "<td>3</td>" in display.value_html(values.encode(totals), 99)


def test_arguments_hide_nothing_from_whoever_approves_them():
    given = {"path": "safe\u202etxt.exe", "blank": " ", "count": 2**70, "code": "a\n  b"}
    assert dict(spelling.arguments(json.dumps(given))) == {
        "path": "safe\\u202etxt.exe",
        "blank": '" "',
        "count": str(2**70),
        "code": "a\n  b",
    }
    given = {"code": "# harmless\rrun()", "number": "7", "one\ntwo": 7}
    assert spelling.arguments(json.dumps(given)) == [
        ("code", "# harmless\\r\nrun()"),
        ("number", '"7"'),
        ("one\\ntwo", "7"),
    ]
    given = {"diffs": [{"path": "a.py", "new": "x\ny"}, {"path": "b.py"}]}
    assert spelling.arguments(json.dumps(given)) == [
        ('diffs[0]["path"]', "a.py"),
        ('diffs[0]["new"]', "x\ny"),
        ("diffs[1]", '{"path": "b.py"}'),
    ]
    deep = "[" * 5000 + "]" * 5000
    assert spelling.arguments(f'{{"a": {deep}}}') == [("a", deep)]
    assert spelling.arguments("{broken") == [("as sent", "{broken")]


def test_a_snapshot_keeps_what_was_written_as_text(room):
    room.add("ada", model=ScriptedModel(HOSTILE, report(HOSTILE)))
    room.say("Speak").replies()
    room.assign(HOSTILE, to="ada").wait()
    for part in ("board", "task_board", "timeline", "chat"):
        html = snapshot_of(room, part)
        assert "&lt;img" in html
        assert [tag for tag in ("<img", "<script", "<a ") if tag in html] == []
