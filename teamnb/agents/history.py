"""A context as pydantic-ai messages, kept up to date from the store's entries."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from pydantic import TypeAdapter
from pydantic_ai.messages import (
    BinaryContent,
    ModelMessage,
    ModelRequest,
    ModelRequestPart,
    ModelResponse,
    TextPart,
    ThinkingPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)

from teamnb.domain.records import Entry
from teamnb.operations.calls import Answer
from teamnb.operations.files import FOLDER

_RESPONSE = TypeAdapter(ModelResponse)
_KEPT = {
    "parts", "model_name", "metadata", "canonical_system",
    "provider_name", "provider_url", "provider_details", "provider_response_id",
}  # fmt: skip
_BYTES_A_TOKEN = 3
_IMAGE_TOKENS = 1500


class History:
    """The entries that a model is sent: the latest summary, if any, and all that it did not retire."""

    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self.messages: list[ModelMessage] = []
        self.loaded = 0
        self.has_images = False
        self._call_ids: set[str] = set()
        self._estimated = 0
        # The provider's own count for the context up to its last answer, and our estimate at that point.
        self._measured: tuple[int, int] | None = None

    def extend(self, entries: list[Entry], home: Path) -> None:
        for entry in entries:
            self.loaded = entry.id
            if entry.role == "summary":
                kept = [each for each in self.entries if each.id >= entry.data["keeps"] and each.role != "summary"]
                self._rebuild([entry, *kept], home)
                continue
            if first := entry.data.get("withdraws"):
                self._rebuild([_withdrawn(each) if each.id >= first else each for each in self.entries], home)
            if entry.data.get("blind") and self.has_images:
                self._rebuild([_without_images(each) for each in self.entries], home)
            self._add(entry, home)

    def _rebuild(self, entries: list[Entry], home: Path) -> None:
        self.entries, self.messages, self._estimated, self.has_images = [], [], 0, False
        for entry in entries:
            self._add(entry, home)
        self._measured = None

    def without_images(self) -> list[ModelMessage]:
        blind = History()
        blind._rebuild([_without_images(each) for each in self.entries], Path())
        return blind.messages

    def _add(self, entry: Entry, home: Path) -> None:
        self.entries.append(entry)
        self._estimated += tokens_in(entry)
        self.has_images |= bool(entry.data.get("images"))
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
        """A response as it is stored, with nothing in it that a provider would refuse to be sent back."""
        data: dict[str, Any] = {"tokens": response.usage.input_tokens + response.usage.output_tokens}
        if response.finish_reason in ("length", "content_filter"):
            # Calls that were cut off cannot be trusted, and reasoning is refused without what followed it.
            return Answer(storable(response.text or ""), data | {"cut": response.finish_reason}, [])
        stored = replace(response, parts=list(self._usable(response.parts)))
        text, calls = stored.text or "", stored.tool_calls
        if calls or (text and stored.parts != [TextPart(text)]):
            data["response"] = _RESPONSE.dump_python(stored, mode="json", include=_KEPT, exclude_none=True)
        return Answer(text, data, [(call.tool_call_id, call.tool_name, str(call.args)) for call in calls])

    def _usable(self, parts: Sequence[Any]) -> Iterator[Any]:
        taken: set[str] = set()
        for position, part in enumerate(parts):
            if isinstance(part, ToolCallPart):
                id, call = part.tool_call_id, cast(Any, part)
                if not id or id in taken or id in self._call_ids:
                    id = f"{id[:24]}_{len(self._call_ids)}_{position}"
                taken.add(id)
                arguments = storable(part.args) if isinstance(part.args, str) else part.args_as_json_str()
                yield replace(call, tool_call_id=id, tool_name=_legal(part.tool_name), args=arguments)
            elif isinstance(part, TextPart | ThinkingPart):
                if part.content.strip() or isinstance(part, ThinkingPart):
                    yield replace(part, content=storable(part.content))
            else:
                yield part


def storable(text: str) -> str:
    """A stream can split a character into two halves, or send only one."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _without_images(entry: Entry) -> Entry:
    if not entry.data.get("images"):
        return entry
    text = f"{entry.text}\n\n[The attached images are not shown: this model could not take them.]"
    return entry._replace(text=text, data=entry.data | {"images": []})


def _withdrawn(entry: Entry) -> Entry:
    if entry.role == "summary":
        return entry._replace(data=entry.data | {"task": None})
    call: dict[str, Any] = {name: entry.data[name] for name in ("tool", "id") if name in entry.data}
    return entry._replace(text="[Left out: the provider would not take this.]", data=call)


def _legal(name: str) -> str:
    """A model can make up a tool name that its provider would then refuse to be sent."""
    return "".join(c if c.isascii() and (c.isalnum() or c == "-") else "_" for c in name[:64]) or "unnamed"


def response_of(entry: Entry) -> ModelResponse:
    if stored := entry.data.get("response"):
        return _RESPONSE.validate_json(json.dumps(stored))
    return ModelResponse([TextPart(entry.text if entry.text.strip() else "(no answer)")])


def text_of(entry: Entry) -> str:
    """An entry in words, as the model is sent it."""
    data = entry.data
    if entry.role == "summary":
        task = data.get("task")
        return f"Summary of your earlier work here:\n{entry.text}" + (
            f"\n\nWhat you are working on:\n{task}" if task else ""
        )
    digest = data.get("digest") and f"[Digest]\n{data['digest']}"
    return "\n\n".join(filter(None, [data.get("aside"), data.get("history"), entry.text, digest]))


def _request_part(entry: Entry, home: Path) -> ModelRequestPart:
    if entry.role == "tool":
        return ToolReturnPart(entry.data["tool"], entry.text or "(empty)", entry.data["id"])
    # A hub elsewhere could name any file of this machine.
    files, folder = [(home / path).resolve() for path in entry.data.get("images", ())], (home / FOLDER).resolve()
    images = [BinaryContent.from_path(path) for path in files if path.is_relative_to(folder) and path.is_file()]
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
