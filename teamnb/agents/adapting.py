"""Adapting each tool's schema to a provider once. With 25 tools, doing it for every call is a sixth of the call."""

from dataclasses import replace

from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.tools import ToolDefinition


def remember_schemas(model: Model) -> None:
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
