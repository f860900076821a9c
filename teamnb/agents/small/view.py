"""A context as the small model is shown it: questions, tool calls and answers, with none of the protocol.

It copies whatever it sees, so digests and reports are left out. A plan is shown as one call for each member.
"""

import hashlib
import json
import re
from collections.abc import Iterator
from pathlib import Path

from pydantic_ai.messages import ToolCallPart

from teamnb.agents.history import History, response_of, text_of
from teamnb.domain.records import Entry
from teamnb.operations.briefing import NEWS

# Without this, it answers from the first result alone.
_USE_ALL = "Summarise all the results."
_RESULT_HEADING = re.compile(r'\n\nResult of "(.{1,200}?)", from [^\n]+:\n', re.DOTALL)
# The words from which a result is taken to say what it is about.
_SENTENCE = 4


def tool_for(member: str) -> str:
    """The name of the tool that stands for a member."""
    spelt = member.replace(" ", "-")
    if re.fullmatch(r"[A-Za-z0-9_-]{1,50}", spelt) and "-" not in member:
        return spelt
    return f"{re.sub(r'[^A-Za-z0-9]+', '_', member)[:50]}_{hashlib.sha256(member.encode()).hexdigest()[:6]}"


def of(history: History) -> History:
    shown = History()
    shown.extend(list(plain(history.entries)), Path())
    return shown


def plain(entries: list[Entry]) -> Iterator[Entry]:
    news = _news_in(entries)
    calls: dict[str, ToolCallPart] = {}
    for entry in entries:
        if entry.role == "assistant":
            calls = {call.tool_call_id: call for call in response_of(entry).tool_calls}
            yield from _answer(entry, list(calls.values()))
        elif entry.role == "summary":
            yield entry._replace(role="user", text=text_of(entry), data={})
        elif entry.role == "tool":
            yield from _result(entry, calls.get(entry.data["id"]), news.get(entry.task, []))
        elif not entry.data.get("closing") or entry is entries[-1]:
            yield from _prompt(entry)


def _prompt(entry: Entry) -> Iterator[Entry]:
    goal = [line for line in (entry.data.get("digest") or "").splitlines() if line.startswith("Goal: ")]
    text = entry.text.partition(NEWS)[0].strip() if entry.data.get("news") else entry.text
    text = _in_one_paragraph(text) if entry.data.get("opening") else text
    said = {part: entry.data.get(part) for part in ("aside", "history")}
    if text:
        yield entry._replace(text="\n\n".join([*goal, text]), data=said)


def _in_one_paragraph(opening: str) -> str:
    """Of several prerequisites' results under their own headings, it reads only the first."""
    task, *rest = _RESULT_HEADING.split(opening)
    results = list(zip(rest[::2], rest[1::2], strict=True))
    if len(results) < 2:
        return opening
    told = [result if len(result.split()) >= _SENTENCE else f"{asked}: {result}." for asked, result in results]
    return f"{task}\n\nResults:\n{' '.join(told)}"


def _answer(entry: Entry, calls: list[ToolCallPart]) -> Iterator[Entry]:
    text, shown = entry.text, []
    for call in calls:
        if call.tool_name != "task_report":
            shown += [each for each, _ in _asked(call)] or [call]
        elif "result" in call.args_as_dict():
            text = json.dumps({"result": call.args_as_dict()["result"]}, ensure_ascii=False)
    parts = [{"part_kind": "text", "content": text}] * bool(text) + [
        {"part_kind": "tool-call", "tool_name": call.tool_name, "args": call.args, "tool_call_id": call.tool_call_id}
        for call in shown
    ]
    if parts:
        yield entry._replace(text=text, data={"response": {"parts": parts}})


def _result(entry: Entry, call: ToolCallPart | None, news: list[str]) -> Iterator[Entry]:
    if call and call.tool_name == "task_report":
        if entry.text != "Recorded.":
            yield entry._replace(role="user", data={})
    elif call and (asked := _asked(call)):
        for each, key in asked:
            told = next((line for line in reversed(news) if line.startswith(f"{key} (")), entry.text)
            said = told.split(") completed: ", 1)[-1].replace("\n  ", "\n").strip()
            # It takes a bare sentence for something that the person said.
            text = json.dumps({"answer": said}, ensure_ascii=False)
            yield entry._replace(text=text, data={"tool": each.tool_name, "id": each.tool_call_id})
        if len(asked) > 1 and news:
            yield entry._replace(role="user", text=_USE_ALL, data={})
    else:
        yield entry


def _asked(call: ToolCallPart) -> list[tuple[ToolCallPart, str]]:
    """Each step of a plan as a call of its member, with its key. Nothing, for any other call."""
    try:
        steps = call.args_as_dict()["tasks"] if call.tool_name == "task_assign" else []
        return [
            (
                ToolCallPart(
                    tool_for(step["to"]),
                    json.dumps({"question": step["text"]}, ensure_ascii=False),
                    f"{call.tool_call_id}_{at}",
                ),
                step["key"],
            )
            for at, step in enumerate(steps)
        ]
    except LookupError, TypeError, AttributeError:  # Another model's plan, which was refused.
        return []


def _news_in(entries: list[Entry]) -> dict[int | None, list[str]]:
    """What each task has been told of those it assigned, oldest first."""
    news: dict[int | None, list[str]] = {}
    for entry in entries:
        if entry.data.get("news"):
            news.setdefault(entry.task, []).extend(entry.text.partition(NEWS)[2].split("\n- "))
    return news
