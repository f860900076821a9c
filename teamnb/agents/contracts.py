"""What a task's result must be: its `output=` type and its `check=`."""

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

lazy import jsonschema
lazy import pandas
lazy import pydantic
lazy import referencing

from teamnb.agents import threads
from teamnb.domain import values
from teamnb.domain.classes import class_name, remember
from teamnb.domain.errors import InvalidError, NeedsHelp, TeamError
from teamnb.domain.fingerprints import Fingerprint
from teamnb.domain.signatures import signature_of, spelt
from teamnb.store.transaction import to_json


class Rejected(TeamError):
    """A result does not meet its task's contract. The message says why."""


class ToolCall(NamedTuple):
    """A call that a model made for a task, as given to a `check=` that takes a second argument."""

    tool: str
    arguments: dict[str, Any]
    result: Any


class _Shape(NamedTuple):
    """An output type. `code` is the classes and validators in it that its JSON schema cannot stand in for."""

    schema: dict[str, Any] | None
    stored: str
    validate: Callable[[Any], Any]
    encode: Callable[[Any], str] = values.encode
    code: tuple[object, ...] = ()


class Contract:
    """Checks results. A process that did not assign the task can use the stored schema, unless there is `code`."""

    __slots__ = ("__weakref__", "_check", "_shape", "_wants_calls", "code")

    def __init__(self, output: Any = None, check: Callable[..., Any] | None = None) -> None:
        self._shape = None if output is None else _shape_of(output)
        self._check = check
        self._wants_calls = check is not None and _takes_calls(check)
        parts = (*(self._shape.code if self._shape else ()), *([check] if check else ()))
        self.code = Fingerprint(*parts).current() if parts else None

    @classmethod
    def from_stored(cls, output: str | None) -> Contract:
        contract = cls()
        contract._shape = _stored_shape(output) if output else None
        return contract

    @property
    def stored(self) -> str | None:
        return self._shape.stored if self._shape else None

    @property
    def schema(self) -> dict[str, Any] | None:
        return self._shape.schema if self._shape else None

    def parse(self, value: Any) -> Any:
        """The value as the output type. JSON in a string counts, since models often send that."""
        if self._shape is None:
            return value
        try:
            return self._shape.validate(value)
        except Rejected:
            if isinstance(value, str):
                text = value.strip().removeprefix("```json").removeprefix("```").removesuffix("```")
                with suppress(ValueError, RecursionError):
                    return self._shape.validate(json.loads(text))
            raise

    async def accept(self, value: Any, limit: int, calls: Callable[[], list[ToolCall]] = list) -> str:
        """The stored form of a result that meets the contract."""
        value = self.parse(value)
        if self._check:
            await self._run_check(self._check, value, *([calls()] if self._wants_calls else ()))
        if isinstance(value, str):
            _check_size(value, limit)
        encoded = self._shape.encode(value) if self._shape else values.encode(value)
        if not isinstance(value, str):
            _check_size(encoded, limit)
        return encoded

    @staticmethod
    async def _run_check(check: Callable[..., Any], *arguments: Any) -> None:
        try:
            verdict = await threads.call(check, *arguments)
        except (ValueError, AssertionError, NeedsHelp) as error:
            raise Rejected(str(error) or "The task's check did not accept it.") from None
        if isinstance(verdict, str) and verdict:
            raise Rejected(verdict)
        if verdict is not None and not verdict:
            raise Rejected("The task's check did not accept it.")


NO_CONTRACT = Contract()


def _check_size(text: str, limit: int) -> None:
    if len(text) > limit:
        raise Rejected(f"The result has {len(text):,} characters, and max_result_chars is {limit:,}.")


def _takes_calls(check: Callable[..., Any]) -> bool:
    if not callable(check):
        raise InvalidError(f"check= must be a function of the result, not {type(check).__name__}.")
    try:
        signature = signature_of(check)
    except ValueError:  # A builtin such as `bool`.
        return False
    for count in (1, 2):
        with suppress(TypeError):
            signature.bind(*[None] * count)
            return count == 2
    raise InvalidError(f"check= is called as check(result) or check(result, calls), but it takes {spelt(signature)}.")


def _shape_of(output: Any) -> _Shape:
    if isinstance(output, dict | frozendict):
        return _schema_shape(dict(output))
    pandas = sys.modules.get("pandas")
    if pandas and output is pandas.DataFrame:
        return _stored_shape(_FRAME)
    if isinstance(output, str | int | float | list | tuple | set) or hasattr(type(output), "model_fields"):
        raise InvalidError(
            f"output={output!r} is a value. Give a type, such as int, list[str] or a pydantic model class."
        )
    return _type_shape(output, repr(output))


@lru_cache(maxsize=256)
def _type_shape(output: Any, _spelling: str) -> _Shape:
    # `_spelling` keeps apart types that compare equal but give different schemas, such as two orders of a Literal.
    try:
        adapter = pydantic.TypeAdapter(output)
        schema = adapter.json_schema()
    except (pydantic.PydanticUserError, pydantic.PydanticUndefinedAnnotation, TypeError) as error:
        cause = str(error).split(". ")[0].splitlines()[0]
        raise InvalidError(
            f"output={output!r} has no JSON schema: {cause}. Use JSON types, or a pydantic model made of them."
        ) from None

    def validate(value: Any) -> Any:
        try:
            return adapter.validate_python(value)
        except pydantic.ValidationError as error:
            with suppress(ValueError, TypeError):  # Strict types take dates and tuples only from JSON.
                return adapter.validate_json(json.dumps(value))
            raise Rejected(describe_invalid(error)) from None

    is_model = isinstance(output, type) and issubclass(output, pydantic.BaseModel)
    if is_model:
        remember(output)
    classes, validators = _code_in(adapter.core_schema)
    portable = not validators and (is_model or output in (str, int, bool))
    stored = to_json({"schema": schema, "class": class_name(output) if is_model else None})
    return _Shape(schema, stored, validate, code=() if portable else (stored, *classes, *validators))


def _code_in(schema: Any) -> tuple[list[type], list[Callable[..., Any]]]:
    nodes = list(_nodes(schema))
    functions = [node["function"] for node in nodes if callable(node.get("function"))]
    hooks = [node["cls"] for node in nodes if node.get("post_init") or node.get("custom_init")]
    return [node["cls"] for node in nodes if isinstance(node.get("cls"), type)], [*functions, *hooks]


def _nodes(node: Any) -> Iterator[dict[str, Any]]:
    if isinstance(node, dict):
        yield node
        node = [value for key, value in node.items() if key not in ("metadata", "serialization")]
    if isinstance(node, list | tuple):
        for each in node:
            yield from _nodes(each)


def describe_invalid(error: Any) -> str:
    """A pydantic error in one line that a model can act on."""
    problems = error.errors(include_url=False)[:10]
    return "; ".join(f"{'.'.join(map(str, each['loc']))}: {each['msg']}".removeprefix(": ") for each in problems)


_FRAME = '{"frame":true}'


@lru_cache(maxsize=256)
def _stored_shape(stored: str) -> _Shape:
    if stored == _FRAME:
        return _Shape(None, stored, _as_frame)
    record = json.loads(stored)
    shape = _schema_shape(record["schema"])
    if record["class"]:
        return shape._replace(stored=stored, encode=lambda value: values.encode_as(record["class"], value))
    return shape


def _as_frame(value: Any) -> Any:
    if isinstance(value, list) and all(isinstance(row, dict) for row in value):
        return pandas.DataFrame(value)
    if not isinstance(value, pandas.DataFrame):
        raise Rejected("It must be a table: a DataFrame, or a list with one object for each row.")
    return value


def _schema_shape(schema: dict[str, Any]) -> _Shape:
    checker = jsonschema.Draft202012Validator
    try:
        checker.check_schema(json.loads(json.dumps(schema)))
    except (jsonschema.SchemaError, TypeError) as error:
        cause = getattr(error, "message", error)
        raise InvalidError(
            f"output= is not a valid JSON schema: {cause}. Correct it, or give a pydantic model."
        ) from None
    if schema and not schema.keys() & checker.VALIDATORS.keys():
        raise InvalidError(
            f"output={schema!r} has no JSON schema keyword, such as 'type'. Give a pydantic model instead."
        )
    # An empty registry, so that a `$ref` is never fetched from the network.
    validator = checker(schema, registry=referencing.Registry())

    def validate(value: Any) -> Any:
        plain = value.model_dump(mode="json", by_alias=True) if hasattr(value, "model_dump") else value
        if problem := jsonschema.exceptions.best_match(validator.iter_errors(plain)):
            raise Rejected(f"{'.'.join(map(str, problem.absolute_path))}: {problem.message[:500]}".removeprefix(": "))
        return plain

    return _Shape(schema, to_json({"schema": schema, "class": None}), validate)
