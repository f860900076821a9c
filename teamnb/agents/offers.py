"""Tools as a model is offered them. Schemas come from signatures."""

import inspect
import re
import warnings
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, get_type_hints

import pydantic
import pydantic_ai
from pydantic_ai.tools import ToolDefinition

from teamnb.agents import threads
from teamnb.agents.code import Tool
from teamnb.domain.errors import InvalidError
from teamnb.operations.toolcalls import Gate

_LEGAL_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")


@dataclass(frozen=True)
class Offer:
    """A tool. It is either an `operation`, or is run by `invoke`, or else is one that the loop knows by name."""

    definition: ToolDefinition
    # Takes a model's arguments and returns them as keyword arguments, or raises pydantic's ValidationError.
    parse: Callable[[dict[str, Any]], dict[str, Any]]
    invoke: Callable[[dict[str, Any]], Awaitable[Any]] | None = None
    operation: Callable[..., Any] | None = None
    gate: Gate = Gate()  # noqa: RUF009


def from_tool(tool: Tool[Any, Any]) -> Offer:
    """A user's function."""
    if not _LEGAL_NAME.fullmatch(tool.name):
        raise InvalidError(
            f"Providers refuse the tool name {tool.name!r}: it can have up to 64 ASCII letters, digits, _ and -. "
            "Use teamnb.tool(fn, name=...)."
        )
    function = tool.function
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise InvalidError(f"A tool must return its result, and {tool.name!r} yields. Use `return`.")
    try:
        with warnings.catch_warnings():
            # Return schemas are never sent, so a tool may return anything.
            warnings.filterwarnings("ignore", message="Could not generate return schema")
            described = pydantic_ai.Tool(_as_seen(tool), name=tool.name, takes_ctx=False, strict=False)
    except Exception as error:  # Annotations are evaluated here, so it can be anything.
        cause = str(error).split(". ")[0].strip()
        raise InvalidError(
            f"A model cannot call {tool.name!r}: {cause}. Its parameters must be JSON types or pydantic models; "
            "reach anything else, such as a DataFrame, through a global or a closure."
        ) from None
    schema = described.function_schema
    bound = function.keywords if isinstance(function, partial) else {}

    async def invoke(arguments: dict[str, Any]) -> Any:
        named = dict(arguments)
        positional = [named.pop(name) for name in schema.positional_fields]
        positional += named.pop(schema.var_positional_field) if schema.var_positional_field else ()
        # A function that takes **keywords would let a model name what a partial has bound.
        return await threads.call(function, *positional, **named | bound)

    gate = Gate("approval" if tool.approve else None, tool.repeatable)
    return Offer(described.tool_def, schema.validator.validate_python, invoke, gate=gate)


def _as_seen(tool: Tool[Any, Any]) -> Callable[..., Any]:
    """A function to read the schema from. What a partial has bound is neither shown to a model nor open to it."""
    function = tool.function
    if hasattr(function, "__name__") and not isinstance(function, partial):
        return function
    bare = function if isinstance(function, partial) else partial(function)
    source: Any = bare.func
    method = source if hasattr(source, "__name__") else source.__call__
    hints = get_type_hints(inspect.unwrap(method), include_extras=True)
    # Made anew, since `functools.wraps` on a partial would give the signature from before the binding.
    parameters = inspect.signature(partial(source, *bare.args, **bare.keywords)).parameters
    free = {name: each for name, each in parameters.items() if name not in bare.keywords}

    def seen(*args: Any, **kwargs: Any) -> None: ...

    seen.__name__, seen.__doc__ = tool.name, method.__doc__ or source.__doc__
    seen.__annotations__ = {name: hints[name] for name in free if name in hints}
    vars(seen)["__signature__"] = inspect.Signature(list(free.values()))
    return seen


@cache
def from_signature(function: Callable[..., Any]) -> Offer:
    """One of our own functions, without its first parameter, in as few characters as providers accept."""
    hints = get_type_hints(function)
    fields: dict[str, Any] = {
        name: (hints[name], ... if parameter.default is parameter.empty else parameter.default)
        for name, parameter in list(inspect.signature(function).parameters.items())[1:]
    }
    model = pydantic.create_model(function.__name__, **fields)
    schema = model.model_json_schema()
    definition = ToolDefinition(
        name=function.__name__,
        description=" ".join((function.__doc__ or "").split()),
        parameters_json_schema=_lean(schema, schema.pop("$defs", {})),
        strict=False,
    )
    return Offer(definition, lambda arguments: dict(model.model_validate(arguments)))


def from_operation(function: Callable[..., Any], gate: Gate = Gate()) -> Offer:  # noqa: B008
    return replace(from_signature(function), operation=function, gate=gate)


def _lean(node: Any, definitions: dict[str, Any]) -> Any:
    if "$ref" in node:
        return _lean(definitions[node["$ref"].rpartition("/")[2]], definitions)
    if "anyOf" in node:
        # An optional value is simply left out, and an id can be given as text.
        return _lean([each for each in node["anyOf"] if each != {"type": "null"}][-1], definitions)
    lean = {key: value for key, value in node.items() if key not in ("title", "default")}
    if "properties" in lean:
        lean["properties"] = {name: _lean(each, definitions) for name, each in lean["properties"].items()}
    if "items" in lean:
        lean["items"] = _lean(lean["items"], definitions)
    return lean


def with_schema(offer: Offer, **changes: Any) -> Offer:
    """An offer whose parameters' schema has these keywords replaced."""
    schema = offer.definition.parameters_json_schema | changes
    return replace(offer, definition=replace(offer.definition, parameters_json_schema=schema))


def with_properties(offer: Offer, **properties: Any) -> Offer:
    return with_schema(offer, properties=offer.definition.parameters_json_schema.get("properties", {}) | properties)
