"""Reading Chat Completions servers that stray from OpenAI's stream, in ways that leave no doubt what they meant."""

import json
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

from openai import AsyncStream
from openai.types.chat import ChatCompletionChunk
from openai.types.chat.chat_completion_chunk import ChoiceDeltaToolCall
from pydantic_ai.models import Model
from pydantic_ai.models.openai import OpenAIChatModel

_NO_COMPLETION = "The server's answer is not a chat completion. Check its address, which usually ends in /v1."


def mend_streams(model: Model) -> None:
    if not isinstance(model, OpenAIChatModel):
        return
    completions: Any = model.client.chat.completions
    create = completions.create

    async def create_mended(**arguments: Any) -> Any:
        answer = await create(**arguments)
        return _Mended(answer) if isinstance(answer, AsyncStream) else answer

    completions.create = create_mended


@dataclass
class _Call:
    position: int
    id: str | None
    name: str | None = None


class _Mended:
    """The SDK's stream, in which each tool call has an index of its own and is named once."""

    def __init__(self, stream: AsyncStream[ChatCompletionChunk]) -> None:
        self._stream, self.response, self.close = stream, stream.response, stream.close
        self.response.aiter_bytes = partial(_as_events, self.response.aiter_bytes)  # type: ignore[method-assign]
        self._latest: dict[int, _Call] = {}
        self._begun = 0

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *raised: Any) -> None:
        await self._stream.__aexit__(*raised)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> ChatCompletionChunk:
        chunk = await anext(self._stream)
        if chunk.choices and chunk.choices[0].delta:
            for piece in chunk.choices[0].delta.tool_calls or ():
                if piece.index is not None and piece.function:
                    self._place(piece, piece.function)
        return chunk

    def _place(self, piece: ChoiceDeltaToolCall, function: Any) -> None:
        call = self._latest.get(piece.index)
        if call is None or (function.name and piece.id and call.id and piece.id != call.id):
            call = self._latest[piece.index] = _Call(self._begun, piece.id)
            self._begun += 1
        piece.index = call.position
        if function.name == call.name:
            function.name = None
        call.name = call.name or function.name


async def _as_events(read: Callable[[], AsyncGenerator[bytes]]) -> AsyncGenerator[bytes]:
    """A response's body, or one event for it if it is a whole document. Its Content-Type is too often wrong to tell."""
    async with aclosing(read()) as pieces:
        start = b""
        async for piece in pieces:
            if start := piece.lstrip():
                break
        if start.startswith((b"{", b"<")):
            document = b"".join([start, *[piece async for piece in pieces]])
            yield f"data: {json.dumps(_as_chunk(document))}\n\n".encode()
            return
        yield start
        async for piece in pieces:
            yield piece


def _as_chunk(document: bytes) -> Any:
    try:
        whole = json.loads(document)
        if whole.get("error"):
            return whole
        choice = whole["choices"][0]
        delta = choice.pop("message")
        delta["tool_calls"] = [call | {"index": index} for index, call in enumerate(delta.get("tool_calls") or ())]
    except ValueError, LookupError, TypeError, AttributeError, RecursionError:
        return {"error": {"message": _NO_COMPLETION}}
    choice |= {"delta": delta, "finish_reason": choice.get("finish_reason") or "stop"}
    return whole | {"object": "chat.completion.chunk"}
