"""The board in a real JupyterLab. The tests share one notebook, and each has a room of its own."""

import re
import textwrap
from pathlib import Path

import pytest
from playwright.sync_api import expect
from rigs.boards import HOSTILE, column, composer, open_tab, press
from rigs.processes import until

SETUP = f"""
import sys; sys.path.insert(0, {str(Path(__file__).parent)!r})
from pathlib import Path
import ipywidgets, teamnb
from rigs.boards import *
hub = teamnb.Hub(agent_message_gap=0)
"""
DROP = """(target, kind) => {
    const files = new DataTransfer();
    files.items.add(new File(["12345"], `${kind}.txt`));
    const options = {bubbles: true, cancelable: true, clipboardData: files, dataTransfer: files};
    target.dispatchEvent(new (kind === "paste" ? ClipboardEvent : DragEvent)(kind, options));
}"""


class Desk:
    """A notebook whose first cell shows boards, and whose second does anything else."""

    def __init__(self, notebook):
        self.notebook, self.page = notebook, notebook.page
        self.board = notebook.output(0).locator(".tnb")

    def run(self, code, cell=1, wait=True):
        self.page.evaluate(
            "([at, code]) => jupyterapp.shell.currentWidget.content.widgets[at].model.sharedModel.setSource(code)",
            [cell, textwrap.dedent(code).strip()],
        )
        self.notebook.run(cell, wait)

    def show(self, code, wait=True):
        self.run(code, 0, wait)
        expect(self.board.first).to_be_visible()
        return self.board

    def go(self):
        self.go_file.touch()


@pytest.fixture(scope="module")
def notebook(lab):
    notebook = lab.open([SETUP, "", ""], height=1300)
    notebook.run(0)
    yield notebook
    lab.close(notebook)


@pytest.fixture
def desk(notebook, tmp_path, request):
    desk, errors = Desk(notebook), len(notebook.errors)
    desk.go_file = tmp_path / "go"
    desk.run("", 0)
    desk.run(f"room = hub.room({request.node.name[5:60]!r}); go = Path({str(desk.go_file)!r})")
    yield desk
    desk.go()
    notebook.finish()
    assert notebook.errors[errors:] == []
    assert notebook.outside_requests == []


def test_it_is_live_during_a_blocking_wait_and_a_click_shows_as_pending(desk):
    board = desk.show(
        """
        add_waiter(room, go)
        first = room.assign("First", to="waiter")
        room.assign("Second", to="waiter", after=[first])
        display(room)
        room.wait()
        hold(go.with_name("end"))
        """,
        wait=False,
    )
    try:
        expect(column(board, "Running")).to_contain_text("First")
        expect(column(board, "Waiting")).to_contain_text("Second")
        expect(column(board, "Team")).to_contain_text(re.compile(r"Working\s*[2-9] s"))
        assert desk.notebook.output(0).locator(".progress").count() == 0
        desk.go()
        expect(column(board, "Finished")).to_contain_text("Finished Second")
        expect(board.locator("header")).to_contain_text("2 of 2")
        press(board, "Pause")
        expect(board.get_by_role("status")).to_contain_text("Pending: Pause")
    finally:
        desk.go_file.with_name("end").touch()
    expect(board.get_by_role("button", name="Resume")).to_be_visible()
    expect(board.get_by_role("status")).to_be_empty()


def test_a_mention_is_picked_and_sent_by_keyboard_alone(desk):
    board = desk.show('room.add("ada", run=echo); room.add("Bo Li", run=echo); room.board()')
    board.get_by_role("tab", name="Chat").focus()
    keys = desk.page.keyboard
    keys.type("dd")
    keys.press("ArrowRight")
    expect(board.get_by_role("tab", name="Timeline")).to_be_focused()
    for key in ("ArrowLeft", "Tab", "Tab", "Tab"):
        keys.press(key)
    keys.type("@")
    expect(board.get_by_role("option")).to_have_count(3)
    for key in ("ArrowDown", "Enter", "h", "Shift+Enter", "i", "Enter"):
        keys.press(key)
    expect(board.locator("[data-line]")).to_have_count(2)
    desk.run("print([(m.sender, m.text) for m in room.history()])")
    assert desk.notebook.text(1) == str([("owner", "@Bo Li h\ni"), ("Bo Li", "Heard: @Bo Li h\ni")])
    assert len(desk.notebook.save().cells) == 3


def test_a_refused_message_comes_back_with_the_reason_and_commands_answer(desk):
    board = desk.show('room.add("ada", run=echo); room.chat()')
    composer(board).fill("@adda hello")
    composer(board).press("Enter")
    expect(board.get_by_role("alert")).to_contain_text("Did you mean 'ada'?")
    expect(composer(board)).to_have_value("@adda hello")
    composer(board).fill("/team-stat")
    composer(board).press("Tab")
    expect(composer(board)).to_have_value(re.compile("/team-stat(us|e) "))
    composer(board).fill("/team-status")
    composer(board).press("Enter")
    expect(board.locator(".tnb-reply")).to_contain_text("ada")


def test_files_come_by_button_paste_and_drop(desk, tmp_path):
    board = desk.show('room.add("ada", run=echo); room.chat()')
    # Larger than the largest message that a Jupyter server takes.
    (tmp_path / "large.bin").write_bytes(b"x" * 12_000_000)
    with desk.page.expect_file_chooser() as chooser:
        press(board, "Attach files")
    chooser.value.set_files(tmp_path / "large.bin")
    composer(board).evaluate(DROP, "paste")
    board.get_by_role("log").evaluate(DROP, "drop")
    expect(board.locator(".tnb-composer .tnb-file")).to_have_count(3)
    press(board, "Send")
    expect(board).to_contain_text("large.bin of 12000000 bytes with paste.txt of 5 bytes with drop.txt of 5 bytes")


def test_requests_show_their_arguments_and_are_approved_and_answered(desk):
    board = desk.show(
        """
        add_publisher(room)
        room.add("asker", run=lambda turn: turn.room.ask("owner", "Which colour?").id)
        room.assign("Announce it", to="publisher"), room.assign("Ask", to="asker")
        room
        """
    )
    approval = board.locator("[data-kind=approval]")
    expect(approval.locator("dd")).to_have_text(["#news", "It is out"])
    press(approval, "Approve")
    expect(column(board, "Finished")).to_contain_text("Posted.")
    board.get_by_label("Your answer").press_sequentially("Teal")
    board.get_by_label("Your answer").press("Enter")
    open_tab(board, "Chat")
    expect(board.get_by_role("log").get_by_text("Teal")).to_have_count(1)
    expect(column(board, "Requests")).to_have_count(0)


def test_stop_cancels_and_a_card_opens_to_retry_and_reassign(desk):
    board = desk.show(
        """
        add_waiter(room, go)
        room.add("broken", run=lambda turn: 1 / 0)
        room.add("ada", run=echo)
        room.assign("Divide", to="broken").wait()
        room.assign("Slow", to="waiter")
        room
        """
    )
    expect(column(board, "Running")).to_contain_text("Slow")
    press(board, "Stop")
    expect(column(board, "Finished").locator("[data-state=cancelled]")).to_contain_text("Slow")
    expect(board.locator("header")).to_contain_text("Stopped")
    board.get_by_role("button", name="Divide").press("Enter")
    card = board.get_by_role("dialog")
    for text in ("ZeroDivisionError: division by zero", "Traceback", "owner assigned it to broken"):
        expect(card).to_contain_text(text)
    card.get_by_text("Traceback", exact=True).click()
    expect(card.get_by_text("most recent call last")).to_be_visible()
    card.get_by_label("Advice for the next try").press("Enter")
    expect(card.locator(".tnb-error")).to_have_count(2)
    card.get_by_label("Reassign to").select_option("ada")
    press(card, "Reassign")
    expect(card).to_contain_text("Heard: Divide")
    desk.page.keyboard.press("Escape")
    expect(card).to_have_count(0)


def test_two_views_in_a_layout_both_follow_and_scroll_and_draft_are_kept(desk):
    boards = desk.show(
        """
        for number in range(130):
            room.say(f"Line {number}")
        ipywidgets.HBox([room.chat(), room.chat()])
        """
    )
    first, second = boards.nth(0), boards.nth(1)
    log = first.get_by_role("log")
    expect(first.get_by_text("Line 129", exact=True)).to_be_in_viewport()
    scroll_up = "log => new Promise(done => { log.scrollTop = 1; setTimeout(done, 100) })"
    until(lambda: log.evaluate(scroll_up) or first.get_by_text("Line 0", exact=True).count())
    marker = first.get_by_text("Line 60", exact=True)
    marker.evaluate("line => line.scrollIntoView({block: 'nearest'})")
    desk.run("hold(go)\nfor number in range(30):\n    room.say(f'Later {number}')", wait=False)
    composer(first).press_sequentially("Half a thou")
    place = log.evaluate("log => log.scrollTop")
    desk.go()
    expect(second.get_by_text("Later 29", exact=True)).to_be_in_viewport()
    expect(first.get_by_text("Later 29", exact=True)).to_have_count(1)
    desk.notebook.finish()
    desk.page.keyboard.type("ght")
    expect(composer(first)).to_have_value("Half a thought")
    expect(marker).to_be_in_viewport()
    assert log.evaluate("log => log.scrollTop") == place


def test_a_reply_streams_then_leads_back_to_its_source(desk):
    board = desk.show(
        """
        room.add("ada", model=halting_model("So **far**", " so good", go.exists))
        room.add("bo", run=lambda turn: None)
        room.say("@ada The question")
        for number in range(60):
            room.say(f"@bo Noise {number}")
        room.chat()
        """
    )
    expect(board.locator(".tnb-arriving .tnb-prose strong")).to_have_text("far")
    desk.go()
    reply = board.locator("[data-line]", has_text="so good")
    expect(reply).to_contain_text("scripted")
    expect(board.locator(".tnb-arriving")).to_have_count(0)
    reply.get_by_role("button", name="The question").click()
    expect(board.locator("[data-line]:focus")).to_have_text(re.compile("to ada.*The question"))
    expect(board.locator("[data-line]:focus")).to_be_in_viewport()


def test_tool_calls_unfold_with_tables_and_plots_and_failures_are_named(desk):
    board = desk.show(
        """
        steps = call("sales"), call("chart"), call("publish", channel="a", text="b"), "Done", RuntimeError("no luck")
        room.add("ada", model=ScriptedModel(*steps), tools=[sales, chart, publish])
        room.say("Look").replies(), room.say("Again")
        room.chat()
        """
    )
    expect(board.locator("[data-kind=tool] td")).to_have_text(["Oslo", "3", "<b>Rome</b>", "5"])
    expect(board.locator("[data-kind=tool] img")).to_have_js_property("naturalWidth", 40)
    board.get_by_role("button", name="publish").click()
    expect(board.locator(".tnb-unfolded pre")).to_have_text(["a", "b", "Posted."])
    expect(board.locator("[data-kind=failure]")).to_contain_text("RuntimeError: no luck")


def test_the_timeline_searches_all_of_the_ledger_and_the_graph_joins_tasks(desk):
    board = desk.show(
        """
        room.add("ada", run=echo)
        needle = room.assign("The needle", to="ada")
        for number in range(200):
            room.assign(f"Hay {number}", to="ada")
        last = room.assign("Before last", to="ada")
        room.assign("Last", to="ada", after=[last]).wait()
        room
        """
    )
    press(board, "Graph")
    expect(board.locator(".tnb-edge")).to_have_count(1)
    press(board, "Show more")
    expect(board.locator(".tnb-node")).to_have_count(90)
    open_tab(board, "Timeline")
    expect(board.locator(".tnb-run")).to_have_count(203)
    assert board.locator(".tnb-event").count() < 50
    board.get_by_label("Search events").fill("needle")
    expect(board.locator(".tnb-event")).to_contain_text(["completed", "started", "assigned"])
    board.get_by_label("Member", exact=True).select_option(label="owner")
    expect(board.locator(".tnb-event")).to_contain_text(["assigned"])
    board.get_by_label("Kind of event").select_option(label="Trouble")
    expect(board).to_contain_text("No event matches.")


def test_the_hubs_board_makes_agents_and_rooms_and_counts_what_is_unread(desk, provider):
    board = desk.show('room.add("ada", run=echo); room.say("Hello").replies(); hub.board()')
    own = board.get_by_role("button", name="the_hubs_board")
    expect(own.locator(".tnb-badge")).to_have_text("1")
    own.click()
    expect(board.get_by_role("log")).to_contain_text("Heard: Hello")
    press(board, "All rooms")
    expect(own).to_be_visible()
    expect(own.locator(".tnb-badge")).to_have_count(0)
    press(board, "New agent")
    for name, value in {"name": "Cy", "model": "first", "base_url": provider.url}.items():
        board.locator(f"[name={name}]").fill(value)
    instructions = board.locator("[name=instructions]")
    instructions.press_sequentially("a\nb")
    expect(instructions).to_have_value("a\nb")
    board.locator("[name=name]").press("Enter")
    press(board, "New room")
    board.locator("[name=name]").fill("A group")
    board.get_by_role("checkbox", name="Cy").check()
    press(board, "Create room")
    press(board, "Edit Cy")
    board.locator("[name=model]").fill("second")
    board.locator("[name=permission]").select_option("read")
    press(board, "Save")
    expect(column(board, "Team")).to_contain_text("second · read")
    press(board, "All rooms")
    press(board, "Chat with Cy")
    composer(board).fill("Hi")
    press(board, "Send")
    expect(board.locator("[data-line]")).to_have_count(2)
    assert [request.body["model"] for request in provider.requests] == ["second"]


def test_what_an_agent_writes_stays_text_and_nothing_is_fetched(desk):
    board = desk.show(
        """
        def fail(turn):
            raise ValueError(HOSTILE)
        room.set_goal(HOSTILE), room.share_goal()
        steps = call("publish", channel="a", text=HOSTILE), HOSTILE, report(HOSTILE)
        room.add("<i>ada", model=ScriptedModel(*steps), tools=[publish])
        room.add("bo", run=fail)
        room.say("Speak", to="<i>ada").replies()
        room.wait(room.assign(HOSTILE, to="<i>ada"), room.assign(HOSTILE, to="bo"))
        room
        """
    )
    output = desk.notebook.output(0)
    for name in ("Chat", "Timeline", "Tasks"):
        open_tab(board, name)
        expect(board.get_by_role("tabpanel")).to_contain_text(HOSTILE[:60])
        assert output.locator("img, script, a, i, mjx-container").count() == 0
    column(board, "Finished").get_by_role("button").click()
    expect(board.get_by_role("dialog").locator(".tnb-prose")).to_contain_text(HOSTILE)
    assert output.locator("img, script, a, i, mjx-container").count() == 0
    assert desk.page.evaluate("window.ran") is None


def test_it_fits_600_pixels_and_follows_the_dark_theme(desk):
    board = desk.show('add_publisher(room); room.assign("Announce " + "it" * 200, to="publisher"); room')
    brightness = "board => Number(getComputedStyle(board).backgroundColor.match(/\\d+/)[0])"
    assert board.evaluate(brightness) > 200
    desk.page.set_viewport_size({"width": 600, "height": 1300})
    desk.notebook.theme("dark")
    try:
        assert board.evaluate(brightness) < 60
        for name in ("Team", "Tasks", "Chat", "Timeline"):
            open_tab(board, name)
            assert board.evaluate(
                """board => [...board.querySelectorAll("button, input, select, textarea")].every(each =>
                    each.getBoundingClientRect().right <= board.getBoundingClientRect().right)"""
            )
        assert board.bounding_box()["width"] < 600
    finally:
        desk.page.set_viewport_size({"width": 1280, "height": 1300})
        desk.notebook.theme("light")


def test_a_board_that_leaves_the_screen_stops_being_followed(desk):
    desk.show("room.board()")
    desk.show("kept = room.board(); kept")
    desk.run("from teamnb.board import pump; from time import sleep")
    for _ in range(100):
        desk.run("sleep(0.2); print(pump.awake() == [kept])")
        if desk.notebook.text(1) == "True":
            break
    assert desk.notebook.text(1) == "True"


def test_it_outlives_a_reload_says_when_its_kernel_is_gone_and_leaves_a_snapshot(desk):
    notebook, board = desk.notebook, desk.show('room.add("ada", run=echo); room.board()')
    notebook.save()
    desk.run('room.assign("Before the reload", to="ada").wait()')
    notebook.save()
    notebook.reload()
    expect(column(board, "Finished")).to_contain_text("Heard: Before the reload")
    expect(notebook.output(0).locator(".tnb-copy")).to_be_hidden()
    press(board, "Pause")
    expect(board.get_by_role("button", name="Resume")).to_be_enabled()
    notebook.restart_kernel()
    try:
        expect(board.get_by_role("status")).to_contain_text("The kernel is not answering")
        expect(board.locator("header")).to_contain_text("Not live")
        for name in ("Resume", "Add agent"):
            expect(board.get_by_role("button", name=name)).to_be_disabled()
        notebook.save()
        notebook.reload()
        expect(notebook.output(0).get_by_role("cell", name="Heard: Before the reload")).to_be_visible()
        expect(notebook.output(0).get_by_text("model not found")).to_be_hidden()
    finally:
        desk.run(SETUP)
