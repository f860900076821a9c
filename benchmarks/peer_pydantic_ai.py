"""pydantic-ai, storing nothing: its `Agent`, and the bare model calls of `pydantic_ai.direct`."""

import asyncio
from collections.abc import Awaitable, Callable
from pathlib import Path

import pydantic_ai
from pydantic_ai.direct import model_request_stream
from pydantic_ai.messages import ModelMessage, ModelRequest, ModelResponse, ToolReturnPart, UserPromptPart
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai_compatible import OpenAICompatibleProvider

from benchmarks import workloads as work
from benchmarks.harness import Figures, peak_megabytes, timed
from benchmarks.provider import ANSWER

Turn = Callable[[list[ModelMessage]], Awaitable[str | None]]

pydantic_ai.BANNER_ENABLED = False


def _model(url: str, name: str) -> Model:
    return OpenAIChatModel(name, provider=OpenAICompatibleProvider("openai-compatible", base_url=url))


async def _stream(model: Model, history: list[ModelMessage], parameters: ModelRequestParameters) -> ModelResponse:
    async with model_request_stream(model, history, model_request_parameters=parameters) as stream:
        async for _ in stream:
            pass
        return stream.get()


def _direct(model: Model, tools: int) -> Turn:
    definitions = [pydantic_ai.Tool(each, strict=False).tool_def for each in work.tools(tools)]
    parameters = ModelRequestParameters(function_tools=definitions)

    async def turn(history: list[ModelMessage]) -> str | None:
        history.append(ModelRequest([UserPromptPart(work.QUESTION)], instructions=work.INSTRUCTIONS))
        history.append(asked := await _stream(model, history, parameters))
        (call,) = asked.tool_calls
        result = ToolReturnPart(call.tool_name, await work.lookup(**call.args_as_dict()), call.tool_call_id)
        history.append(ModelRequest([result], instructions=work.INSTRUCTIONS))
        history.append(answer := await _stream(model, history, parameters))
        return answer.text

    return turn


def _agent(model: Model, tools: int) -> Turn:
    offered = [pydantic_ai.Tool(each, strict=False) for each in work.tools(tools)]
    agent = pydantic_ai.Agent(model, instructions=work.INSTRUCTIONS, tools=offered)

    async def turn(history: list[ModelMessage]) -> str | None:
        async with agent.run_stream(work.QUESTION, message_history=history) as result:
            text = "".join([piece async for piece in result.stream_text(delta=True, debounce_by=None)])
        history[:] = result.all_messages()
        return text

    return turn


def turns(_: Path, url: str, shape: work.Conversations, agent: bool) -> Figures:
    async def converse() -> float:
        turn, seconds = (_agent if agent else _direct)(_model(url, "scripted"), shape.tools), 0.0
        await turn([])
        for _ in range(shape.conversations):
            history: list[ModelMessage] = []
            for _ in range(shape.turns_before):
                await turn(history)
            with timed() as clock:
                answers = [await turn(history) for _ in range(shape.turns)]
            assert answers == [ANSWER] * shape.turns
            assert len(history) == 4 * (shape.turns_before + shape.turns)
            seconds += clock.seconds
        return seconds

    return {"ms": asyncio.run(converse()) * 1000 / shape.conversations / shape.turns}


def streams(_: Path, url: str) -> Figures:
    async def together() -> float:
        model, parameters = _model(url, f"after-{work.STREAM_SECONDS}"), ModelRequestParameters()

        def ask(number: int) -> Awaitable[ModelResponse]:
            request = ModelRequest([UserPromptPart(str(number))], instructions=work.INSTRUCTIONS)
            return _stream(model, [request], parameters)

        await ask(-1)
        with timed() as clock:
            answers = await asyncio.gather(*map(ask, range(work.STREAMS)))
        assert [each.text for each in answers] == [ANSWER] * work.STREAMS
        return clock.seconds

    return {"seconds": asyncio.run(together()), "MB": peak_megabytes()}
