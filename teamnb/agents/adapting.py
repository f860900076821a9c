"""Sparing a model the work that it would repeat for every call, which grows with the tools and the history."""

from dataclasses import replace
from typing import Any

from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.tools import ToolDefinition


def spare_repeats(model: Model) -> None:
    _remember_schemas(model)
    if isinstance(model, OpenAIChatModel):
        _send_as_given(model.client.chat.completions, "messages")
    elif isinstance(model, OpenAIResponsesModel):
        _send_as_given(model.client.responses, "input")


def _send_as_given(endpoint: Any, history: str) -> None:
    """The SDK copies each message and tool while it walks their types, but leaves `extra_body` alone."""
    create = endpoint.create

    def create_unwalked(*, extra_body: dict[str, Any] | None = None, **arguments: Any) -> Any:
        plain = {name: arguments[name] for name in (history, "tools") if isinstance(arguments.get(name), list)}
        return create(**arguments | dict.fromkeys(plain, ()), extra_body=plain | (extra_body or {}))

    endpoint.create = create_unwalked


def _remember_schemas(model: Model) -> None:
    """Override the hook in which a model adapts schemas. Its class depends on the provider, so this is no subclass."""
    adapt = model.customize_request_parameters
    latest: dict[str, tuple[ToolDefinition, ToolDefinition]] = {}

    def adapted(tool: ToolDefinition) -> ToolDefinition:
        known = latest.get(tool.name)
        if known is None or known[0] != tool:
            known = latest[tool.name] = tool, adapt(ModelRequestParameters(function_tools=[tool])).function_tools[0]
        return known[1]

    def customize(model_request_parameters: ModelRequestParameters) -> ModelRequestParameters:
        tools = list(map(adapted, model_request_parameters.function_tools))
        return replace(adapt(replace(model_request_parameters, function_tools=[])), function_tools=tools)

    model.customize_request_parameters = customize  # type: ignore[method-assign]
