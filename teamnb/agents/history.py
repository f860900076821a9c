"""A context as pydantic-ai messages, kept up to date from the store's entries."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter
from pydantic_ai.messages import (
    BinaryContent,
    ModelMessage,
    ModelRequest,
    ModelRequestPart,
    ModelResponse,
    TextPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)

from teamnb.domain.records import Entry
from teamnb.operations.calls import Answer

_RESPONSE = TypeAdapter(ModelResponse)
_KEPT = {"parts", "model_name", "provider_name", "provider_url", "provider_details", "provider_response_id"}
_BYTES_A_TOKEN = 3
_IMAGE_TOKENS = 1500


class History:
    """The entries that a model is sent: the latest summary, if any, and all that it did not retire."""

    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self.messages: list[ModelMessage] = []
        self.loaded = 0
        self._call_ids: set[str] = set()
        self._estimated = 0
        # The provider's own count for the context up to its last answer, and our estimate at that point.
        self._measured: tuple[int, int] | None = None

    def extend(self, entries: list[Entry], home: Path) -> None:
        for entry in entries:
            self.loaded = entry.id
            if entry.role != "summary":
                self._add(entry, home)
                continue
            kept = [each for each in self.entries if each.id >= entry.data["keeps"] and each.role != "summary"]
            self.entries, self.messages, self._estimated = [], [], 0
            for each in (entry, *kept):
                self._add(each, home)
            self._measured = None

    def _add(self, entry: Entry, home: Path) -> None:
        self.entries.append(entry)
        self._estimated += tokens_in(entry)
        if entry.role != "assistant":
            joins = self.messages and isinstance(self.messages[-1], ModelRequest)
            earlier: Any = self.messages.pop().parts if joins else []
            self.messages.append(ModelRequest([*earlier, _request_part(entry, home)]))
            return
        response = response_of(entry)
        self.messages.append(response)
        self._call_ids.update(call.tool_call_id for call in response.tool_calls)
        if entry.data.get("tokens"):
            self._measured = (entry.data["tokens"], self._estimated)

    def tokens(self, fixed: int) -> int:
        """About how many tokens a request will have, given an estimate for its instructions and tools."""
        if self._measured is None:
            return fixed + self._estimated
        counted, then = self._measured
        return max(counted + self._estimated - then, (fixed + self._estimated) // 2)

    def answer(self, response: ModelResponse) -> Answer:
        """A response as it is stored. Empty text and repeated call ids would be refused when sent back."""
        parts: list[Any] = []
        taken = set(self._call_ids)
        for position, part in enumerate(response.parts):
            if isinstance(part, ToolCallPart):
                id = part.tool_call_id
                id = f"{id[:24]}_{len(self._call_ids)}_{position}" if not id or id in taken else id
                taken.add(id)
                call: Any = part
                parts.append(replace(call, tool_call_id=id, tool_name=_legal(part.tool_name)))
            elif not isinstance(part, TextPart) or part.content.strip():
                parts.append(part)
        stored = replace(response, parts=parts)
        data: dict[str, Any] = {"tokens": response.usage.input_tokens + response.usage.output_tokens}
        if len(parts) > 1 or (parts and parts != [TextPart(stored.text or "")]):
            data["response"] = _RESPONSE.dump_python(stored, mode="json", include=_KEPT, exclude_none=True)
        calls = [
            (
                call.tool_call_id,
                call.tool_name,
                call.args if isinstance(call.args, str) else call.args_as_json_str(),
            )
            for call in stored.tool_calls
        ]
        return Answer(stored.text or "", data, calls)


def _legal(name: str) -> str:
    """A model can make up a tool name that its provider would then refuse to be sent."""
    return "".join(c if c.isascii() and (c.isalnum() or c == "-") else "_" for c in name[:64]) or "unnamed"


def response_of(entry: Entry) -> ModelResponse:
    stored = entry.data.get("response")
    response = _RESPONSE.validate_json(json.dumps(stored)) if stored else ModelResponse([])
    if response.tool_calls or response.text:
        return response
    return replace(response, parts=[*response.parts, TextPart(entry.text or "(no answer)")])


def text_of(entry: Entry) -> str:
    """An entry in words, as the model is sent it."""
    data = entry.data
    if entry.role == "summary":
        task = data.get("task")
        return f"Summary of your earlier work here:\n{entry.text}" + (
            f"\n\nWhat you are working on:\n{task}" if task else ""
        )
    digest = data.get("digest") and f"[Digest]\n{data['digest']}"
    return "\n\n".join(filter(None, [data.get("history"), entry.text, digest]))


def _request_part(entry: Entry, home: Path) -> ModelRequestPart:
    if entry.role == "tool":
        return ToolReturnPart(entry.data["tool"], entry.text or "(empty)", entry.data["id"])
    files = [home / path for path in entry.data.get("images", ())]
    images = [BinaryContent.from_path(path) for path in files if path.is_file()]
    return UserPromptPart([text_of(entry), *images] if images else text_of(entry))


def tokens_in(entry: Entry) -> int:
    """An estimate on the high side."""
    calls = [part.get("args") for part in entry.data.get("response", {}).get("parts", ()) if "args" in part]
    return (
        estimate(text_of(entry))
        + sum(estimate(str(each)) + 15 for each in calls)
        + _IMAGE_TOKENS * len(entry.data.get("images", ()))
    )


def estimate(text: str) -> int:
    return len(text.encode()) // _BYTES_A_TOKEN + 5
