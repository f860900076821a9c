"""One model call: budgeted, streamed, recorded, and patient with rate limits."""

import asyncio
import hashlib
from collections.abc import Callable, Iterable
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

from pydantic_ai import exceptions
from pydantic_ai.direct import model_request, model_request_stream
from pydantic_ai.messages import (
    InstructionPart,
    ModelMessage,
    ModelRequest,
    ModelResponse,
    PartDeltaEvent,
    PartStartEvent,
    TextPart,
    TextPartDelta,
    UserPromptPart,
)
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.tools import ToolDefinition

from teamnb.agents import refusals
from teamnb.agents.connections import Connection
from teamnb.agents.history import History, estimate, storable
from teamnb.agents.providers import price_of
from teamnb.agents.scene import Halt, Stage
from teamnb.agents.small import view
from teamnb.domain.records import Claim
from teamnb.operations import budgets, calls
from teamnb.operations.budgets import Quote
from teamnb.operations.calls import Setup, Usage
from teamnb.store.transaction import to_json

# Under a budget every answer needs a cap. If this one cuts an answer off, it is asked for again with more room.
_USUAL_ANSWER = 4096
_POLL = 0.1


@dataclass
class Prompt:
    """All that a call sends but the context. With a `message`, that is sent in place of the context."""

    purpose: str
    instructions: str
    tools: list[ToolDefinition] = field(default_factory=list)
    settings: dict[str, Any] = field(default_factory=dict)
    message: str | None = None
    # Not sent, but stored: what a replay must know of the model to build the same prompt.
    traits: dict[str, Any] = field(default_factory=dict)
    # Whether the context is sent as the small model is shown it, and what turns that model's answer into the usual one.
    plain: bool = False
    read: Callable[[ModelResponse], ModelResponse] = field(default=lambda response: response)

    @cached_property
    def _sent(self) -> dict[str, Any]:
        tools = [
            {"name": tool.name, "description": tool.description, "parameters": tool.parameters_json_schema}
            for tool in self.tools
        ]
        message = {"message": self.message} if self.message else {"plain": True} if self.plain else {}
        return {"instructions": self.instructions, "tools": tools, "settings": self.settings, **message}

    @cached_property
    def setup(self) -> Setup:
        data = to_json(self._sent | {"traits": self.traits})
        return Setup(hashlib.blake2b(data.encode(), digest_size=8).hexdigest(), data)

    @cached_property
    def tokens(self) -> int:
        return estimate(to_json(self._sent))

    @cached_property
    def parameters(self) -> ModelRequestParameters:
        return ModelRequestParameters(function_tools=self.tools, instruction_parts=[InstructionPart(self.instructions)])


class Requester:
    """Makes the model calls of one run."""

    def __init__(self, stage: Stage, claim: Claim, connection: Connection, history: History) -> None:
        assert claim.member.spec
        spec = claim.member.spec
        self._stage, self._claim, self._connection, self._history = stage, claim, connection, history
        self._channel = stage.channel_for(claim)
        self._settings = stage.channel.store.settings
        own: dict[str, Any] = {
            "thinking": spec.reasoning,
            "temperature": spec.temperature,
            "max_tokens": spec.max_tokens,
        }
        self._model_settings = connection.settings | {name: value for name, value in own.items() if value is not None}
        if spec.reasoning == "none":
            self._model_settings["thinking"] = False
        self.window = spec.context_window or connection.window
        self._own_cap: Any = self._model_settings.get("max_tokens") or (connection.model.settings or {}).get(
            "max_tokens"
        )
        self.answer_tokens: int = self._own_cap or min(_USUAL_ANSWER, (self.window or 2**20) // 4)

    def prompt(self, purpose: str, instructions: str, tools: Iterable[ToolDefinition] = (), **settings: Any) -> Prompt:
        """A prompt with the member's own settings."""
        traits = {name: getattr(self._connection, name) for name in ("window", "small", "settings")}
        return Prompt(purpose, instructions, list(tools), self._model_settings | settings, traits=traits)

    async def answer(self, prompt: Prompt, tokens: int) -> None:
        """Add the model's next answer to the context. Images that it cannot take are left out from then on."""
        history = view.of(self._history) if prompt.plain else self._history
        if not history.has_images:
            await self._ask(prompt, history.messages, tokens, {})
            return
        if self._connection.sees_images:
            with suppress(refusals.ImagesRefused):
                await self._ask(prompt, history.messages, tokens, {}, images=True)
                return
        await self._ask(prompt, history.without_images(), tokens, {"blind": True})

    async def summary(self, instructions: str, message: str) -> str | None:
        """The answer to a message of its own, or None if the model gave none. It is paid for only once."""
        prompt = replace(self.prompt("summary", instructions), message=message)
        if not self._channel.call(calls.call_summary, prompt.setup.digest):
            await self._ask(prompt, [ModelRequest([UserPromptPart(message)])], prompt.tokens, {})
        return self._channel.call(calls.call_summary, prompt.setup.digest)

    async def _ask(
        self, prompt: Prompt, messages: list[ModelMessage], tokens: int, marks: dict[str, Any], images: bool = False
    ) -> None:
        """Get a response and commit it, with `marks` in its entry."""
        waited, limited, wanted = 0.0, 0, self.answer_tokens
        while True:
            await self._wait_for_provider()
            async with self._connection.slots or nullcontext():
                call, cap = await self._begin(prompt, tokens, wanted)
                try:
                    response = prompt.read(await self._send(prompt, messages, cap))
                except Exception as raised:
                    error = refusals.last_of(raised)
                    if not isinstance(error, exceptions.ModelRateLimitError):
                        raise self._failure(call, error, prompt, images) from None
                    limited += 1
                    waited += self._back_off(call, error, limited, waited)
                    continue
            cut_by_us = response.finish_reason == "length" and cap is not None and cap != self._own_cap
            await self._stage.record(partial(self._record, call, None if cut_by_us else marks, response, prompt))
            if not cut_by_us:
                return
            if cap is not None and cap < wanted:
                self._channel.call(budgets.budget_exhaust)
                raise Halt("budget")
            wanted *= 4
            if wanted > (self.window or 2**18):
                raise Halt("max_tokens", f"The model's answer had not ended after {cap:,} tokens.")

    async def _wait_for_provider(self) -> None:
        clock = asyncio.get_running_loop().time
        while (left := self._stage.outfit.quiet_until.get(self._connection.provider, 0) - clock()) > 0:
            if stop := self._channel.call(calls.call_hold_up):
                raise Halt(stop)
            await asyncio.sleep(min(left, 3 * _POLL))

    def _back_off(self, call: int, error: exceptions.ModelRateLimitError, limited: int, waited: float) -> float:
        delay = min(2.0 ** (limited - 1), 30) if error.retry_after is None else max(error.retry_after, 0.05)
        limit = self._settings.max_rate_limit_wait
        self._channel.call(calls.call_fail, call, "rate_limited", delay)
        if waited + delay > limit:
            said = refusals.said(error, self._connection)
            raise Halt("rate_limit", f"The rate limit would outlast max_rate_limit_wait ({limit:g} s). {said}")
        quiet_until, provider = self._stage.outfit.quiet_until, self._connection.provider
        quiet_until[provider] = max(quiet_until.get(provider, 0), asyncio.get_running_loop().time() + delay)
        return delay

    async def _begin(self, prompt: Prompt, tokens: int, wanted: int) -> tuple[int, int | None]:
        connection = self._connection
        quote = Quote(tokens, wanted, *connection.token_prices(tokens), connection.spec.priced)
        while True:
            permit = self._channel.call(
                calls.call_begin, connection.spec.name, prompt.purpose, prompt.setup, self._history.loaded, quote
            )
            if permit.call:
                return permit.call, permit.max_output
            if permit.stop:
                raise Halt(permit.stop)
            await asyncio.sleep(_POLL / 2)

    async def _send(self, prompt: Prompt, messages: list[ModelMessage], cap: int | None) -> ModelResponse:
        model, silence = self._connection.model, self._settings.model_silence_timeout
        settings: Any = prompt.settings | ({"max_tokens": cap} if cap else {})
        if silence > 600:  # The SDKs' own limit.
            settings["timeout"] = silence
        options: dict[str, Any] = {"model_settings": settings, "model_request_parameters": prompt.parameters}
        clock = asyncio.get_running_loop().time
        async with asyncio.timeout(silence) as deadline:
            if not _streams(model):
                return _whole(await model_request(model, messages, **options))
            text = self._stage.streaming[self._claim.run] = []
            try:
                async with model_request_stream(model, messages, **options) as stream:
                    async for event in stream:
                        deadline.reschedule(clock() + silence)
                        if prompt.purpose != "summary" and "extra_body" not in settings and (piece := _text_in(event)):
                            text.append(piece)
                    return _whole(stream.get())
            finally:
                del self._stage.streaming[self._claim.run]

    def _record(self, call: int, marks: dict[str, Any] | None, response: ModelResponse, prompt: Prompt) -> None:
        """With no `marks`, the response is paid for but not used."""
        usage = self._usage(response)
        if marks is None:
            self._channel.call(calls.call_end, call, usage, None)
        elif prompt.message:
            self._channel.call(calls.call_end_summary, call, usage, _summary_in(response))
        else:
            answer = self._history.answer(response)
            self._channel.call(calls.call_end, call, usage, answer._replace(data=answer.data | marks))

    def _usage(self, response: ModelResponse) -> Usage:
        used, spec = response.usage, self._connection.spec
        if not (used.input_tokens or used.output_tokens):
            return Usage()
        cost = price_of(response) if spec.price_in is None and spec.priced else None
        cost = self._connection.cost(used.input_tokens, used.output_tokens) if cost is None else cost
        return Usage(used.input_tokens, used.cache_read_tokens, used.output_tokens, cost)

    def _failure(self, call: int, error: Exception, prompt: Prompt, images: bool) -> Exception:
        self._channel.call(calls.call_fail, call, "lost" if refusals.maybe_billed(error) else "failed")
        if isinstance(error, TimeoutError):
            silence = self._settings.model_silence_timeout
            return Halt("timeout", f"The model sent nothing for {silence:g} s, which is model_silence_timeout.")
        return refusals.meaning(error, self._connection, "tool_choice" in prompt.settings, images)


def _whole(response: ModelResponse) -> ModelResponse:
    """A stream that merely stops raises nothing in the model layer, and its start would pass for the answer."""
    if response.finish_reason == "error" or (response.finish_reason is None and response.state != "complete"):
        message = "The provider's response broke off before its end."
        raise exceptions.ModelAPIError(response.model_name or "", message, in_stream=True)
    return response


def _summary_in(response: ModelResponse) -> str | None:
    text = storable(response.text or "").strip()
    if not text or response.finish_reason == "content_filter":
        return None
    return text + " [… cut off at max_tokens]" * (response.finish_reason == "length")


def _streams(model: Model) -> bool:
    return (
        getattr(model, "stream_function", True) is not None and type(model).request_stream is not Model.request_stream
    )


def _text_in(event: object) -> str:
    if isinstance(event, PartDeltaEvent) and isinstance(event.delta, TextPartDelta):
        return event.delta.content_delta
    return event.part.content if isinstance(event, PartStartEvent) and isinstance(event.part, TextPart) else ""
