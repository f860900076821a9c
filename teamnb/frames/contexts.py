"""A member's context as a frame, and the request of one model call."""

import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic_ai.messages import TextPart, ThinkingPart, ToolCallPart

from teamnb.agents.history import History, response_of, text_of
from teamnb.agents.small import view
from teamnb.domain.records import Entry
from teamnb.frames.building import frame_of
from teamnb.frames.layouts import STEP, TRANSCRIPT
from teamnb.operations.inspecting import CallRequest
from teamnb.operations.tables import Page

Step = tuple[str, str, str | None, str | None, str | None]


@dataclass(frozen=True, eq=False)
class Sent:
    """The request of one model call. Print it to read it.

    Attributes:
        model: The model's name.
        purpose: What the call was for.
        instructions: The system prompt.
        tools: The name, description and JSON schema of each tool offered.
        settings: The options that went with it, such as `tool_choice`.
        messages: A frame of the conversation, in the order sent.
    """

    model: str
    purpose: str
    instructions: str
    tools: list[dict[str, Any]]
    settings: dict[str, Any]
    messages: pd.DataFrame

    def __repr__(self) -> str:
        tools = ", ".join(each["name"] for each in self.tools) or "none"
        head = f"To {self.model}, for a {self.purpose}. Tools: {tools}. Settings: {self.settings}"
        said = zip(self.messages["role"], self.messages["text"], strict=True)
        return "\n\n".join([head, *(f"[{role}]\n{text}" for role, text in [("system", self.instructions), *said])])


def sent(request: CallRequest) -> Sent:
    setup, history = json.loads(request.setup), History()
    # A summary is asked for with one message of its own, in place of the context.
    entries = [Entry(0, None, "user", setup["message"], {})] if "message" in setup else request.entries
    # The answer goes in too, because its mark is what takes out images that the model would not accept.
    answer = Entry(0, None, "assistant", "", {"blind": request.blind})
    history.extend([*entries, answer], Path(os.devnull))  # Images are listed, not loaded.
    shown = view.plain(history.entries[:-1]) if setup.get("plain") else history.entries[:-1]
    steps = [(at, *step) for at, step in enumerate(step for entry in shown for step in _steps(entry))]
    settings = setup["settings"] | ({"max_tokens": request.max_tokens} if request.max_tokens else {})
    messages = frame_of(STEP, Page(steps, [], [], 0))
    return Sent(request.model, request.purpose, setup["instructions"], setup["tools"], settings, messages)


def transcript(page: Page) -> pd.DataFrame:
    retired = _retired(page)
    found: list[tuple[Any, ...]] = []
    place, start = None, 0
    for id, member, lane, task, run, role, text, data, *room in page.rows:
        if (member, lane) != place:
            place, start = (member, lane), len(found)
        for step in _steps(Entry(id, task, role, text, json.loads(data))):
            found.append((len(found) - start, *step, run, task, lane or None, id in retired, *room))
    return frame_of(TRANSCRIPT, page._replace(rows=found))


def _retired(page: Page) -> set[int]:
    """The entries that their context's latest summary stands in for."""
    keeps: dict[tuple[int, int], int] = {}
    retired = set()
    for id, member, lane, _, _, role, _, data, *_ in reversed(page.rows):
        if (member, lane) in keeps:
            if role == "summary" or id < keeps[member, lane]:
                retired.add(id)
        elif role == "summary":
            keeps[member, lane] = json.loads(data)["keeps"]
    return retired


def _steps(entry: Entry) -> Iterator[Step]:
    """The role, text, tool, arguments and images of each row that an entry makes."""
    if entry.role != "assistant":
        yield entry.role, text_of(entry), entry.data.get("tool"), None, json.dumps(entry.data.get("images", []))
        return
    for part in response_of(entry).parts:
        if isinstance(part, ToolCallPart):
            arguments = part.args_as_json_str()
            yield "tool_call", f"{part.tool_name}({arguments})", part.tool_name, arguments, None
        elif isinstance(part, TextPart | ThinkingPart):
            yield "assistant" if isinstance(part, TextPart) else "thinking", part.content, None, None, None
        else:
            yield "assistant", f"[{part.part_kind}]", None, None, None
