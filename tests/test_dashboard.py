"""The dashboard: what it shows, and whom it refuses."""

import http.client
import json
from urllib.parse import parse_qsl, urlencode, urlsplit

import pytest
from playwright.sync_api import expect
from rigs.boards import HOSTILE, add_publisher, column, echo, open_tab
from rigs.members import Gate
from rigs.processes import until

import teamnb
from teamnb import dashboard
from teamnb.dashboard.guard import Guard
from teamnb.operations import feed_chat
from teamnb.operations.feed_chat import Line


@pytest.fixture
def served(home):
    with dashboard.start(home, prefix="team/rooms") as served:
        yield served


def fetch(served, path, method="GET", host=None, **query):
    connection = http.client.HTTPConnection("127.0.0.1", served.port, timeout=30)
    try:
        connection.request(method, f"{path}?{urlencode(query)}", headers={"Host": host} if host else {})
        response = connection.getresponse()
        return response.status, response.read().decode()
    finally:
        connection.close()


def ask(served, route, **query):
    status, text = fetch(served, f"/team/rooms/{route}", token=served.token, **query)
    assert status == 200, text
    return json.loads(text)


@pytest.mark.parametrize("route", ["", "begin", "next", "look"])
def test_every_route_needs_the_token_and_this_machines_name(served, room, route):
    path = f"/team/rooms/{route}"
    for token in ({}, {"token": ""}, {"token": served.token[:-1]}, {"token": "é" * 32}):
        assert fetch(served, path, **token)[0] == 401
    for host in ("rebound.invalid", f"localhost.rebound.invalid:{served.port}", "rebound.invalid@localhost", "[::"):
        assert fetch(served, path, host=host, token=served.token)[0] == 403
    assert fetch(served, path, "POST", token=served.token)[0] == 405
    assert fetch(served, path, host=f"localhost:{served.port}", token=served.token)[0] not in (401, 403, 405)


def test_it_answers_only_under_its_prefix(served):
    paths = ["/team/rooms/", "/team/rooms", "/", "/begin", "/team/rooms/../rooms/", "/team/rooms/page.js"]
    assert [fetch(served, path, token=served.token)[0] for path in paths] == [200, 307, 404, 404, 404, 404]
    assert served.token not in repr(served)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"host": "0.0.0.0"}, "--allow-remote"),
        ({"host": ""}, "--allow-remote"),
        ({"token": ""}, "16 or more"),
        ({"prefix": "/a/../b"}, "not a plain path"),
        ({"port": 70_000}, "Cannot listen"),
    ],
)
def test_unsafe_options_are_refused(home, options, message):
    with pytest.raises(teamnb.TeamError, match=message):
        dashboard.start(home, **options)


def test_allowing_remote_viewers_still_checks_the_host():
    guard = Guard("boards.invalid", "/", allow_remote=True, token=None)
    names = ["boards.invalid:80", "192.0.2.7:80", "[::1]:80", "rebound.invalid"]
    assert [guard.knows(name) for name in names] == [True, True, True, False]
    assert not Guard("127.0.0.1", "/", allow_remote=False, token=None).knows("192.0.2.7")


def test_the_command_prints_an_address_that_serves_the_page(room, scripts):
    script = scripts.start("from teamnb.cli import main; main()", "dashboard")
    script.wait_for("demo=1")
    address = urlsplit(script.stdout.split("\n")[0].rpartition(" ")[2])
    assert fetch(address, address.path, **dict(parse_qsl(address.query)))[0] == 200
    script.interrupt()
    script.wait()


def test_it_creates_no_home(served, home):
    assert ask(served, "begin") == {"homes": [], "home": ""}
    assert not home.exists()


def test_it_changes_nothing_and_starts_no_run(served, home, provider, model):
    with teamnb.Hub(home) as hub:
        room = hub.room("Lab")
        room.add("ada", model=model["model"], base_url=provider.url)
        room.pause()
        task, id = room.assign("Work", to="ada").id, room._seat.id
    session = ask(served, "begin", room=id)["session"]

    def look(name, **arguments):
        return ask(
            served, "look", session=session, request=json.dumps({"name": name, "room": id, "arguments": arguments})
        )

    for name in ("resume", "say", "command", "read", "add_room"):
        assert "only reads" in look(name)["error"]
    assert "after" in ask(served, "next", session=session)
    assert look("task_detail", task=task)["value"]["card"]["state"] == "queued"
    assert fetch(served, "/team/rooms/look", token=served.token, session=session, request="[")[0] == 400
    assert provider.requests == []


@pytest.fixture(scope="module")
def notebook(lab):
    notebook = lab.open(['import teamnb; teamnb.room("Beside the notebook");'])
    yield notebook
    lab.close(notebook)


@pytest.fixture
def page(notebook):
    context, trouble = notebook.page.context.browser.new_context(), []
    page = context.new_page()
    page.on("pageerror", lambda error: trouble.append(error.message))
    page.on("request", lambda request: "127.0.0.1" in request.url or trouble.append(request.url))
    yield page
    context.close()
    assert trouble == []


def test_the_page_is_live_has_no_controls_and_says_when_the_server_is_gone(page, room, home):
    room.add("ada", run=echo)
    add_publisher(room)
    with dashboard.start(home, prefix="/moved/") as served:
        page.goto(served.url)
        page.get_by_role("button", name="Lab").click()
        expect(page.get_by_role("log")).to_contain_text("No messages yet")
        room.say(HOSTILE, to="ada")
        expect(page.get_by_role("log")).to_contain_text(f"Heard: {HOSTILE}")
        assert page.locator("main").locator("img, script, a, textarea").count() == 0
        room.assign("Announce it", to="publisher")
        page.reload()
        expect(column(page, "Requests")).to_contain_text("#news")
        open_tab(page, "Tasks")
        column(page, "Waiting").get_by_role("button").click()
        expect(page.get_by_role("dialog")).to_contain_text("owner assigned it to publisher")
        assert page.locator("button:text-matches('^(Approve|Deny|Stop|Pause|Cancel task|Add agent)$')").count() == 0
    expect(page.get_by_role("status")).to_contain_text("The dashboard is not answering")
    with dashboard.start(home, port=served.port, prefix="/moved/", token=served.token):
        expect(page.get_by_role("status")).to_be_empty()


def test_a_page_that_keeps_asking_still_says_when_the_server_is_out_of_reach(page, served, room):
    room.add("member", run=(gate := Gate()))
    room.assign("Work", to="member")
    page.goto(f"{served.url}#{room._seat.id}")
    column(page, "Running").get_by_role("button").click()
    expect(page.get_by_role("dialog")).to_contain_text("Attempts")
    page.route("**/*", lambda route: route.abort())
    expect(page.get_by_role("status")).to_contain_text("no longer live")
    gate.open()


def test_a_page_that_stays_open_lets_old_lines_go(page, served, room):
    page.goto(f"{served.url}#{room._seat.id}")
    for number in range(1, 401):
        room.say(f"Line {number}.")
        if number % 40 == 0:
            expect(page.get_by_role("log")).to_contain_text(f"Line {number}.")
    assert page.locator("[data-line]").count() < 320
    page.get_by_role("log").hover()
    until(lambda: page.mouse.wheel(0, -100_000) or page.get_by_text("Line 1.", exact=True).count())


def test_nothing_that_a_hub_says_of_a_line_becomes_markup(page, served, room, monkeypatch):
    """A guest's board is drawn from what a hub elsewhere sends."""
    element = {"tag": "div", "props": {"html": HOSTILE}, "children": []}
    facts = {"kind": "notice", "html": HOSTILE, "class": "work", "task": 1, "traceback": element}
    monkeypatch.setitem(
        feed_chat._READERS, "message", lambda tx, event, _: Line(event.id, event.time, "failure", None, "", None, facts)
    )
    room.say("Hello")
    page.goto(f"{served.url}#{room._seat.id}")
    expect(page.get_by_role("log")).to_contain_text("needs help")
    assert page.locator("main").locator("img, script").count() == 0


def test_the_sample_room_is_labelled_and_leaves_the_home_alone(page, served, home):
    page.goto(f"{served.url}&demo=1")
    expect(page.locator("nav")).to_contain_text("No model was called")
    expect(column(page, "Finished")).to_contain_text("scripted")
    page.get_by_role("link", name="Your rooms").click()
    expect(page.locator("main")).to_contain_text("No rooms yet")
    assert not home.exists()


def test_the_launcher_opens_the_rooms_of_notebooks_to_those_who_are_signed_in(notebook, lab, page):
    notebook.run(0)
    notebook.page.evaluate("jupyterapp.commands.execute('launcher:create').then(() => null)")
    notebook.page.locator(".jp-LauncherCard", has_text="Rooms").click()
    expect(notebook.page.frame_locator("iframe").get_by_role("button", name="Beside the notebook")).to_be_visible()
    assert page.request.get(f"{lab.url}/teamnb/begin", max_redirects=0).status in (302, 403)
