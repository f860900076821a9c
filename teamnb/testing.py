"""A scripted model, for testing your own teams with no provider and no key.

>>> model = ScriptedModel(call("lookup", city="Oslo"), report("It is raining."))
>>> room.add("forecaster", model=model, tools=[lookup])
"""

import inspect
import json
from collections import deque
from collections.abc import AsyncIterator
from typing import Any, NamedTuple

from pydantic_ai.messages import ModelMessage, ModelRequest
from pydantic_ai.models.function import AgentInfo, DeltaToolCall, FunctionModel

from teamnb.domain.errors import TeamError

__all__ = ["Call", "Prompt", "ScriptedModel", "call", "report"]


class Call(NamedTuple):
    """A scripted tool call."""

    tool: str
    arguments: dict[str, Any]


class Prompt(NamedTuple):
    """What a scripted model was sent. `text` is the newest message or tool result."""

    text: str
    instructions: str
    tools: list[str]
    messages: list[ModelMessage]


def call(tool: str, /, **arguments: Any) -> Call:
    """A step in which the model calls a tool."""
    return Call(tool, arguments)


def report(result: Any = None, outcome: str = "completed") -> Call:
    """A step in which the model reports on its task."""
    return Call("task_report", {"outcome": outcome} | ({} if result is None else {"result": result}))


class ScriptedModel(FunctionModel):
    """Answers each request with the next step. It shows as `function:scripted` in frames and on the board.

    A step is prose, a `call(...)` or `report(...)`, a list of those for one response, an exception to raise, or a
    function from a `Prompt` to any of these. After the last step `then` answers; without it, the task fails.

    Attributes:
        prompts: Every request so far.
    """

    def __init__(self, *steps: Any, then: Any = None) -> None:
        super().__init__(stream_function=self._stream, model_name="scripted")
        self._steps, self._then = deque(steps), then
        self.prompts: list[Prompt] = []
        # A changed script is a changed model, so its stored results are not reused.
        self.script = tuple(each if callable(each) else repr(each) for each in (*steps, then))

    async def _stream(self, messages: list[ModelMessage], info: AgentInfo) -> AsyncIterator[Any]:
        newest = messages[-1].parts[-1] if isinstance(messages[-1], ModelRequest) else None
        tools = [tool.name for tool in info.function_tools]
        self.prompts.append(Prompt(str(getattr(newest, "content", "")), info.instructions or "", tools, list(messages)))
        if not self._steps and self._then is None:
            raise TeamError(f"The script has no step for request {len(self.prompts)}. Add one, or pass then=.")
        step = self._steps.popleft() if self._steps else self._then
        step = step(self.prompts[-1]) if callable(step) else step
        step = await step if inspect.isawaitable(step) else step
        if isinstance(step, BaseException):
            raise step
        for index, part in enumerate(step if isinstance(step, list) else [step]):
            if isinstance(part, Call):
                arguments = json.dumps(part.arguments, default=lambda value: value.model_dump(mode="json"))
                yield {index: DeltaToolCall(part.tool, arguments, tool_call_id=f"call_{len(self.prompts)}_{index}")}
            else:
                yield str(part)
