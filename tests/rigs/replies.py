"""What a test can make the provider say."""

import json
import threading
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Call:
    name: str
    arguments: str
    id: str | None = None

    def with_id(self, id):
        """The same call under a chosen id. Unset, ids are call_0, call_1... in every response."""
        return Call(self.name, self.arguments, id)


@dataclass(frozen=True)
class Thought:
    text: str


@dataclass(frozen=True)
class Answer:
    text: str = ""
    calls: tuple[Call, ...] = ()
    finished: bool = True
    dropped: bool = False
    thought: str = ""


@dataclass(frozen=True)
class Error:
    status: int
    body: dict
    headers: dict = field(default_factory=dict)


@dataclass(frozen=True)
class Hang:
    until: threading.Event
    then: object


def call(name, /, **arguments):
    """A tool call. A list of calls is one response, and a str in that list is prose beside them."""
    return Call(name, json.dumps(arguments))


def raw_call(name, arguments):
    """A tool call whose arguments are sent exactly as given, JSON or not."""
    return Call(name, arguments)


def report(result=..., outcome="completed"):
    """A call of task_report. With no result given, that argument is left out."""
    return call("task_report", outcome=outcome, **({} if result is ... else {"result": result}))


def think(text):
    """Reasoning, as the first part of a list. Formats that sign it hold the client to sending it back intact."""
    return Thought(text)


def error(status, message=None, code=None, retry_after=None):
    """An HTTP error with OpenAI's body. `retry_after` becomes the Retry-After header."""
    kind = "server_error" if status >= 500 else "invalid_request_error"
    details = {
        "message": message or f"Scripted error {status}.",
        "type": code if code == "insufficient_quota" else kind,
        "param": None,
        "code": code,
    }
    return Error(status, {"error": details}, {} if retry_after is None else {"Retry-After": str(retry_after)})


def hang(until=None, then=None):
    """Start the stream and stall until the client leaves, or until `until` is set and `then` is sent."""
    return Hang(until or threading.Event(), default if then is None else then)


def cut(text=""):
    """Send `text`, then drop the connection in the middle of the response."""
    return Answer(text, finished=False, dropped=True)


def unfinished(text=""):
    """Send `text`, then end the response cleanly with no finish_reason, as a proxy that gave up does."""
    return Answer(text, finished=False)


def default(request):
    """Report "ok" if task_report is offered, else say "ok"."""
    return report("ok") if "task_report" in request.tools else "ok"


def resolve(reply, request):
    """Reduce any form of reply to an Answer, an Error or a Hang."""
    while callable(reply):
        reply = reply(request)
    if isinstance(reply, Answer | Error | Hang):
        return reply
    parts = reply if isinstance(reply, list | tuple) else [reply]
    if not all(isinstance(part, str | Call | Thought) for part in parts):
        raise TypeError(f"{reply!r} is not a reply. Give a str, call(), report(), error(), hang() or cut().")
    text = "".join(part for part in parts if isinstance(part, str))
    thought = "".join(part.text for part in parts if isinstance(part, Thought))
    return Answer(text, tuple(part for part in parts if isinstance(part, Call)), thought=thought)
