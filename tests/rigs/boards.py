"""A team for board tests, and ways to read a board: in a browser, or as the messages that a browser would get."""

import asyncio
import io
import json
import threading

from playwright.sync_api import expect

import teamnb
from rigs.processes import until
from teamnb.board.session import Session
from teamnb.testing import ScriptedModel, call, report

expect.set_options(timeout=30_000)

HOSTILE = (
    '<img src="http://example.invalid/a.png" onerror="window.ran = 1"><script>window.ran = 1</script> '
    "[link](javascript:window.ran=1) ![picture](http://example.invalid/b.png) =SUM(1) "
    r"$\href{javascript:window.ran=1}{tex}$"
)


def echo(turn):
    files = "".join(f" with {path.name} of {path.stat().st_size} bytes" for path in turn.attachments)
    return f"Heard: {turn.text}{files}"


def sales():
    """Give the sales."""
    import pandas

    return pandas.DataFrame({"shop": ["Oslo", "<b>Rome</b>"], "sold": [3, 5]})


def chart():
    """Draw them."""
    from PIL import Image

    picture = io.BytesIO()
    Image.new("RGB", (40, 20), "teal").save(picture, "png")
    return picture.getvalue()


def publish(channel: str, text: str):
    """Post it."""
    return "Posted."


def add_publisher(room):
    model = ScriptedModel(call("publish", channel="#news", text="It is out"), then=lambda prompt: report(prompt.text))
    room.add("publisher", model=model, tools=[teamnb.tool(publish, approve=True)])


def add_waiter(room, go):
    """A member whose tasks end once the file `go` exists."""

    async def wait_for_file(turn):
        while not go.exists():
            await asyncio.sleep(0.02)
        return f"Finished {turn.text}"

    room.add("waiter", run=wait_for_file)


def halting_model(first, rest, go):
    """It streams `first`, and `rest` once `go()` is true."""
    from pydantic_ai.models.function import FunctionModel

    async def stream(messages, info):
        yield first
        while not go():
            await asyncio.sleep(0.02)
        yield rest

    return FunctionModel(stream_function=stream, model_name="scripted")


def hold(until_exists):
    """Keep the kernel busy until a file exists."""
    while not until_exists.exists():
        threading.Event().wait(0.02)


def press(board, name):
    board.get_by_role("button", name=name, exact=True).click()


def open_tab(board, name):
    board.get_by_role("tab", name=name).click()


def column(board, name):
    return board.get_by_role("region", name=name, exact=True)


def composer(board):
    return board.get_by_role("textbox", name="Message", exact=True)


class Viewer:
    """Holds what the front end would, from one session's messages."""

    def __init__(self, room=None, part="board", hub=None, **options):
        self.session = Session(hub, room, part, **options)
        self.sent = []
        self._take(self.session.picture())

    def _take(self, message):
        self.sent.append(json.loads(json.dumps(message)))
        message = self.sent[-1]
        if "setup" in message:
            self.room, self.sections, self.events, self._lines = message["room"], {}, [], {}
        self.sections |= message.get("sections", {})
        self.events += json.loads(message.get("events", "[]"))
        self._lines |= {line["id"]: line for line in message.get("lines", [])}
        self.streams = message.get("streams", getattr(self, "streams", []))

    @property
    def lines(self):
        return [self._lines[id] for id in sorted(self._lines)]

    def member(self, name):
        return next(each for each in self.sections["members"] if each["name"] == name)

    def until(self, predicate):
        def caught_up():
            if message := self.session.next(self.session.latest()):
                self._take(message)
            return predicate()

        return until(caught_up)

    def ask(self, action, /, **arguments):
        return self.session.answer(action, self.room, arguments)
