"""An outside agent's context: what it says and calls is written down, and what it is due to hear is read back."""

import json
from typing import Any

from pydantic_ai.messages import ModelResponse, ToolCallPart

from teamnb.agents import python
from teamnb.agents.history import storable, text_of
from teamnb.agents.outside.conversation import Returned, Step
from teamnb.agents.toolbox import Needs
from teamnb.domain import secrets, values
from teamnb.domain.previews import excerpt
from teamnb.domain.records import Entry, ToolCallRow
from teamnb.domain.states import ToolState
from teamnb.operations import contexts, conversations
from teamnb.operations.contexts import Position
lazy from teamnb.agents import attachments

_RECAP = 20_000
_LABELS = {"user": "You were told", "assistant": "You said", "summary": "You were told"}


def clean(text: str) -> str:
    return secrets.redact(storable(text))


def as_json(arguments: dict[str, Any]) -> str:
    return clean(json.dumps(arguments, ensure_ascii=False))


class Record:
    def __init__(self, needs: Needs, last_entry: int) -> None:
        self._needs, self._history, self._read = needs, needs.context.history, last_entry
        self._channel = needs.stage.channel_for(needs.claim)
        self._pieces: list[str] = []
        self._unheard: list[Entry] = []
        # What it said last.
        self.prose: str | None = None

    async def begin(self, python_offered: bool) -> Position:
        """Add the task, or the news of it, to the context."""
        notes = [python.briefing(self._needs) if python_offered else ""]
        if self._needs.situation.attachments:
            files = await attachments.for_model(self._needs)
            notes.append(files["note"].replace(", shown here", ""))
        if schema := self._needs.stage.outfit.contract(self._needs.claim).schema:
            notes.append(f"The `result` of your task_report must fit this JSON schema:\n{json.dumps(schema)}")
        return self.advance({"note": "\n\n".join(filter(None, notes))}, results=True)

    def advance(self, files: dict[str, Any] | None = None, results: bool = False) -> Position:
        """With `results`, those of tool calls are news too: they came after the turn that asked for them."""
        position = self._channel.call(contexts.context_advance, self._history.loaded, self._needs.limit, files)
        self._history.extend(position.entries, self._channel.store.home)
        roles = ("user", "tool") if results else ("user",)
        self._unheard += [each for each in position.entries if each.id > self._read and each.role in roles]
        self._read = self._history.loaded
        return position

    def news(self) -> list[str]:
        """What the agent has not been told yet, which now counts as told."""
        entries, self._unheard = self._unheard, []
        return [_in_words(each) for each in entries if "session" not in each.data]

    def recap(self, earlier_tasks: bool, last_answer: bool) -> list[str]:
        """What an agent that may have lost its memory needs before the news: the task, and the latest steps."""
        task, unheard = self._needs.claim.task.id, {each.id for each in self._unheard}
        past = [each for each in self._history.entries if each.id not in unheard and "session" not in each.data]
        opening = [each for each in past if each.task == task and each.data.get("opening")]
        answers = [each for each in past if each.role == "assistant" and each.text][-1:] if last_answer else []
        lines: list[str] = []
        size = 0
        for entry in reversed(past):
            wanted = earlier_tasks or entry.task == task or entry in answers
            if size < _RECAP and entry.text and entry not in opening and wanted:
                label = _LABELS.get(entry.role) or f"Your call {entry.data['tool']} ended"
                share = 2 if entry.task == task or entry in answers else 10
                lines.append(f"{label}: {excerpt(entry.text, _RECAP // share)}")
                size += len(lines[-1])
        steps = "\n\n".join(["[Your earlier work here]", *reversed(lines), "[Now]"])
        return [steps] * bool(lines) + [f"Back to this:\n{text_of(each)}" for each in opening]

    def hear(self, text: str) -> None:
        self._pieces.append(text)
        self._needs.stage.streaming[self._needs.claim.run] = self._pieces

    def flush(self) -> None:
        text, self._pieces = clean("".join(self._pieces)).strip(), []
        self._needs.stage.streaming.pop(self._needs.claim.run, None)
        if text:
            self.prose = text
            self._channel.call(conversations.conversation_say, text)

    def room_call(self, tool: str, arguments: dict[str, Any]) -> ToolCallRow:
        self.flush()
        given, id = as_json(arguments), self._call_id()
        return self._channel.call(conversations.step_open, id, clean(tool)[:200], given, self._entry(id, tool, given))

    def began(self, step: Step) -> int:
        self.flush()
        return self._channel.call(
            conversations.step_open, self._call_id(), clean(step.tool)[:200], as_json(step.arguments)
        ).id

    def asks(self, step: Step, call: int | None) -> int:
        self.flush()
        return self._channel.call(
            conversations.step_ask, call, self._call_id(), clean(step.tool)[:200], as_json(step.arguments)
        )

    def returned(self, call: int, event: Returned) -> None:
        self.flush()
        row = self._channel.call(conversations.step_read, call)
        output = excerpt(clean(event.output), self._channel.store.settings.max_result_chars)
        entry = self._entry(row.provider_id, row.tool, row.arguments)
        shown = excerpt(output, self._needs.limit)
        state: ToolState = "failed" if event.failed else "completed"
        self._channel.call(conversations.step_close, call, state, shown, values.encode(output), entry)

    @staticmethod
    def _call_id() -> str:
        """The agent's own ids are not kept: it may use one twice."""
        return ToolCallPart("").tool_call_id

    def _entry(self, id: str, tool: str, arguments: str) -> dict[str, Any]:
        return self._history.answer(ModelResponse([ToolCallPart(tool, arguments, id)])).data


def _in_words(entry: Entry) -> str:
    return f"Your call {entry.data['tool']} ended: {entry.text}" if entry.role == "tool" else text_of(entry)
