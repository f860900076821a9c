"""What of a request must be as recorded: all that a user can change, and nothing that timing or the machine does."""

import difflib
import json
import re
from collections.abc import Iterator
from typing import Any

from teamnb.agents import toolbox
from teamnb.domain import replays
from teamnb.domain.previews import excerpt
from teamnb.operations.replaying import Progress

# A label for each part of a request, and the part in words.
Request = dict[str, str]

NEWS = "News of the tasks you assigned:"
_SETTINGS = ("thinking", "temperature", "max_tokens")
# Whether these are offered depends on who had joined when the run began.
_TALKING = ("message_send", "history_read", "room_list", "guide_read", "question_ask")
# These tell how the room stands at that moment.
_GLANCES = ("task_wait", "task_read", "task_cancel", "room_read", "room_list", "history_read", "guide_read")
_GOAL = re.compile(r"^Goal: (.*?)\nMembers: ", re.DOTALL | re.MULTILINE)
_ERROR = re.compile(r"\b\w+(?:Error|Exception)\b")
_IDS = re.compile(r"\b(task|request|question|run) #?\d+", re.IGNORECASE)
_KERNEL_NOTES = re.compile(r"^\[(This is a new kernel|Loaded for this task): .*\n", re.MULTILINE)
_WORKSPACE = re.compile(r"[^\s'\"]*[/\\]+workspaces[/\\]+agent-\d+")
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]{6,}")
_LONG_NUMBER = re.compile(r"\b\d+\.\d{10,}")
_CUT = re.compile(r"\[… ?[\d,]+ of [\d,]+ [^\]]*…\]")
_LONGEST_DIFFERENCE = 4000


def of_setup(model: str, purpose: str, setup: dict[str, Any]) -> Request:
    request = {"the model": model, "the instructions": setup["instructions"], "the call's purpose": purpose}
    request["the settings"] = json.dumps({name: setup["settings"].get(name) for name in _SETTINGS})
    # Which tools go with a closing call depends on what the provider had refused so far.
    for tool in setup["tools"] if purpose != "closing" else ():
        if tool["name"] in toolbox.BUILT_IN:
            request |= {} if tool["name"] in _TALKING else {f"the tool {tool['name']}": "offered"}
        else:
            described = " ".join((tool["description"] or "").split())
            request[f"the tool {tool['name']}"] = (
                f"{described}\n{json.dumps(tool['parameters'], indent=1, sort_keys=True)}"
            )
    return request


def of_progress(progress: Progress, kind: str) -> Request:
    request: Request = {}
    if progress.entries:
        opening, *later = progress.entries
        request["the task"] = without_ids(opening.text) if kind == "notice" else opening.text
        request["the goal"] = "".join(_GOAL.findall(opening.data.get("digest", ""))[:1])
        # A file is kept under a digest of its content.
        request["the attached images"] = "\n".join(opening.data.get("images", ()))
        known = [opening.text, *(shown or "" for *_, shown in progress.calls)]
        request["what it was told"] = without_ids(
            "\n".join(note for each in later for note in _notes(each.text, known))
        )
    for number, (tool, state, shown) in enumerate(progress.calls, 1):
        if tool not in _GLANCES:
            request[f"the result of {tool}" + f" (call {number})" * (number > 1)] = _result(tool, state, shown or "")
    return {label: steady(text) for label, text in request.items()}


def _notes(text: str, known: list[str]) -> Iterator[str]:
    """An entry without its news, and without what it repeats because other work came in between."""
    for paragraph in text.partition(NEWS)[0].split("\n\n"):
        bare = paragraph.removeprefix("Back to this:\n").strip()
        if bare and not bare.startswith("Your earlier call ") and not any(bare in each for each in known):
            yield bare


def _result(tool: str, state: str, shown: str) -> str:
    if state == "failed":  # Each Python words its errors and tracebacks in its own way.
        return " ".join(["failed", *_ERROR.findall(shown)[-1:]])
    return _KERNEL_NOTES.sub("", without_ids(shown)) if tool in toolbox.BUILT_IN else shown


def without_ids(text: str) -> str:
    return _IDS.sub(r"\1", text)


def steady(text: str) -> str:
    """Without what differs between machines: folders, addresses in memory, and a float's last digits."""
    if "workspaces" in text:
        text = " ".join(_WORKSPACE.sub("<workspace>", word) if len(word) < 2000 else word for word in text.split(" "))
    text = _CUT.sub("[…]", _ADDRESS.sub("", text.replace(replays.SUFFIX, "")))
    return _LONG_NUMBER.sub(lambda found: f"{float(found[0]):.9g}", text)


def unrecorded_lines(history: str, said: set[str]) -> list[str]:
    """Which messages a run has not yet seen depends on timing, but each must be one that was said."""
    quoted = [line[2:] for line in history.splitlines() if line.startswith("> ")]
    unknown = [line for line in quoted if line not in said and not _CUT.search(line)]
    if unknown:
        everything = steady("\n".join(said))
        unknown = [line for line in unknown if steady(line) not in everything]
    return unknown


def difference(recorded: Request, now: Request) -> str:
    lines = []
    for label in recorded | now:
        if (before := recorded.get(label, "")) != (after := now.get(label, "")):
            changes = difflib.unified_diff(_lines(before), _lines(after), lineterm="", n=1)
            lines += [f"In {label}:", *(excerpt(line, 600) for line in list(changes)[2:] if not line.startswith("@@"))]
    return excerpt("\n".join(lines), _LONGEST_DIFFERENCE)


def _lines(text: str) -> list[str]:
    """Long lines in pieces, so that the piece that differs is not the part that is cut."""
    return [line[at : at + 500] for line in text.split("\n") for at in range(0, len(line) or 1, 500)] if text else []
