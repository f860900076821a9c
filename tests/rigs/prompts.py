"""A Chat Completions request as the provider received it, and the rules that real providers hold it to."""

import json
import re
from dataclasses import dataclass
from email.message import Message
from itertools import chain

CHARS_PER_TOKEN = 4
TOOL_NAME = re.compile(r"[a-zA-Z0-9_-]{1,64}")
ROLES = {"system", "developer", "user", "assistant", "tool"}


def count_tokens(text):
    return -(-len(text) // CHARS_PER_TOKEN)


def content_of(message):
    """A message's text, whether its content is a string, a list of parts or missing."""
    content = message.get("content") or ""
    return content if isinstance(content, str) else "\n".join(part.get("text", "") for part in content)


def calls_of(message):
    return message.get("tool_calls") or []


@dataclass(eq=False, repr=False)
class Request:
    """One request. `headers` ignores case. `reason` says why the provider refused it, if it did.

    `raw` is what was sent. `body` is the same in the shape of a chat completion, whichever format it came in.
    """

    body: dict
    headers: Message
    raw: dict | None = None
    status: int | None = None
    reason: str | None = None
    overflow: bool = False

    @property
    def messages(self):
        return self.body.get("messages") or []

    @property
    def tools(self):
        """The names of the tools offered."""
        return [tool["function"]["name"] for tool in self.body.get("tools") or []]

    @property
    def tool_choice(self):
        """As sent: None, "auto", "required", "none", or the dict that names a function."""
        return self.body.get("tool_choice")

    @property
    def closing(self):
        """Whether it names the tool that must be called."""
        return isinstance(self.tool_choice, dict)

    @property
    def system(self):
        return "\n".join(content_of(m) for m in self.messages if m["role"] in ("system", "developer"))

    @property
    def last(self):
        """The last message, as the dict that was sent."""
        return self.messages[-1]

    @property
    def text(self):
        """The content of every message, joined. The arguments of tool calls are not content."""
        return "\n".join(map(content_of, self.messages))

    @property
    def images(self):
        """How many images it holds."""
        lists = [message["content"] for message in self.messages if isinstance(message.get("content"), list)]
        return sum(part["type"] == "image_url" for parts in lists for part in parts)

    @property
    def key(self):
        return self.headers.get("x-api-key") or self.headers.get("Authorization", "").removeprefix("Bearer ")

    @property
    def tokens(self):
        """The prompt's size: content, tool calls and tool definitions all take room in the window."""
        calls = [call["function"] for message in self.messages for call in calls_of(message)]
        tools = json.dumps(self.body["tools"]) if self.body.get("tools") else ""
        return count_tokens(self.text + "".join(c["name"] + c["arguments"] for c in calls) + tools)

    @property
    def max_tokens(self):
        return self.body.get("max_completion_tokens") or self.body.get("max_tokens")

    def __repr__(self):
        return f"<Request {self.status}: {self.reason or self.text[-200:]!r}>"


def first_fault(request, format_faults=()):
    """Why a real provider would answer 400, or None."""
    try:
        return next(chain(format_faults, _faults(request)), None)
    except (AttributeError, KeyError, TypeError) as problem:
        return f"The request does not have the shape of a chat completion: {problem!r}."


def _faults(request):
    if not request.messages:
        yield "'messages' is empty."
    yield from _tool_faults(request)
    for index, message in enumerate(request.messages):
        yield from (f"messages[{index}]: {fault}" for fault in _message_faults(message))
    yield from _pairing_faults(request.messages)


def _name_faults(names):
    return (f"Illegal tool name {name!r}." for name in names if not TOOL_NAME.fullmatch(name))


def _tool_faults(request):
    tools, choice = request.tools, request.tool_choice
    yield from _name_faults(tools)
    if len(set(tools)) < len(tools):
        yield f"Tool names must be unique: {tools}."
    if choice is not None and not tools:
        yield "'tool_choice' is only allowed when 'tools' are given."
    if isinstance(choice, dict) and choice["type"] == "function" and choice["function"]["name"] not in tools:
        yield f"'tool_choice' names {choice['function']['name']!r}, which is not in 'tools'."


def _message_faults(message):
    role, calls = message["role"], calls_of(message)
    if role not in ROLES:
        yield f"Unknown role {role!r}."
    if role == "assistant" and not content_of(message) and not calls:
        yield "An assistant message has neither content nor tool calls."
    if role != "assistant" and not isinstance(message.get("content"), str | list):
        yield f"A {role} message has no content."
    if role in ("system", "developer", "user") and not message["content"]:
        yield f"A {role} message is empty."
    if len({call["id"] for call in calls}) < len(calls):
        yield "Duplicate tool call ids in one message."
    yield from _name_faults(call["function"]["name"] for call in calls)
    for call in calls:
        try:
            json.loads(call["function"]["arguments"])
        except ValueError:
            yield f"The arguments of tool call {call['id']!r} are not JSON."


def _pairing_faults(messages):
    """Results must come straight after the message that made the calls, one for each."""
    waiting = set()
    for index, message in enumerate(messages):
        if message["role"] == "tool":
            if message["tool_call_id"] not in waiting:
                yield f"messages[{index}]: Result {message['tool_call_id']!r} has no call before it."
            waiting.discard(message["tool_call_id"])
        elif waiting:
            break
        else:
            waiting = {call["id"] for call in calls_of(message)}
    if waiting:
        yield f"Tool calls {sorted(waiting)} have no result straight after them."
