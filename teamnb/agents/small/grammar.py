"""Schemas that llama.cpp can turn into a grammar, and a report that it cannot leave out.

It ignores a named `tool_choice`, and may write prose under "required". Only a response format binds it.
"""

import json
from contextlib import suppress
from dataclasses import replace
from typing import Any

from pydantic_ai.messages import ModelResponse, ToolCallPart
from pydantic_ai.tools import ToolDefinition

from teamnb.agents.requesting import Prompt

Schema = dict[str, Any]

_BY_NAME = ("properties", "patternProperties", "$defs", "definitions")
_INNER = ("items", "prefixItems", "anyOf", "oneOf", "allOf")


def usable(schema: Any) -> Any:
    """Without `pattern`, which makes it print a warning, and without `true`, which it refuses.

    Results and arguments are still validated against the whole schema.
    """
    if isinstance(schema, list):
        return [usable(each) for each in schema]
    if not isinstance(schema, dict):
        return {} if schema is True else schema
    kept = {word: value for word, value in schema.items() if word != "pattern"}
    for word, value in kept.items():
        if word in _BY_NAME:
            kept[word] = {name: usable(each) for name, each in value.items()}
        elif word in _INNER or (word == "additionalProperties" and isinstance(value, dict)):
            kept[word] = usable(value)
    return kept


def usable_tool(tool: ToolDefinition) -> ToolDefinition:
    return replace(tool, parameters_json_schema=usable(tool.parameters_json_schema))


def form_for(output: Schema | None, outcomes: tuple[str, ...] = ("completed", "needs_help")) -> Schema:
    """A typed result, or else the outcome alone, so that the answer before it stands word for word."""
    if output is None:
        return _object(outcome={"enum": list(outcomes)})
    inner = dict(usable(output))
    # llama.cpp looks for definitions only at the top.
    definitions = {word: inner.pop(word) for word in ("$defs", "definitions") if word in inner}
    return _object(result=inner) | definitions


def _object(**properties: Schema) -> Schema:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def reporting(prompt: Prompt, form: Schema) -> Prompt:
    """A prompt whose answer has to fill in `form`, and is then read as a call of `task_report`."""
    body = {"response_format": {"type": "json_schema", "json_schema": {"name": "task_report", "schema": form}}}
    return replace(prompt, settings=prompt.settings | {"extra_body": body}, read=_as_report)


def _as_report(response: ModelResponse) -> ModelResponse:
    with suppress(ValueError, TypeError):
        arguments = {"outcome": "completed"} | json.loads(response.text or "")
        return replace(response, parts=[ToolCallPart("task_report", json.dumps(arguments, ensure_ascii=False))])
    return response
