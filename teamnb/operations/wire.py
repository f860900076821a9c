"""Operations as JSON. The forms of arguments and results come from each declaration's annotations."""

import importlib
import inspect
import pkgutil
from collections.abc import Callable
from functools import cache
from types import GenericAlias
from typing import Any, Literal, TypedDict, get_origin, get_type_hints

from pydantic import ConfigDict, TypeAdapter, ValidationError
from pydantic_core import PydanticSerializationError, to_json

from teamnb.domain import errors
from teamnb.domain.errors import InvalidError, NotFoundError, TeamError
from teamnb.operations.declare import OPERATIONS, Operation

_RESULTS = ConfigDict(val_json_bytes="base64")
# JSON has no NaN or infinity, so one that was stored would break every reader of its row.
_ARGUMENTS = ConfigDict(val_json_bytes="base64", extra="forbid", allow_inf_nan=False)


@cache
def by_name() -> dict[str, Operation]:
    package = importlib.import_module(__package__)
    for module in pkgutil.iter_modules(package.__path__):
        importlib.import_module(f"{__package__}.{module.name}")
    return {function.__name__: declared for function, declared in OPERATIONS.items()}


def operation_named(name: str) -> Operation:
    if name not in by_name():
        raise NotFoundError(f"This hub has no operation {name[:100]!r}. Use the same version of teamnb on both sides.")
    return by_name()[name]


class Form:
    """How one operation's arguments and result are written and read."""

    def __init__(self, function: Callable[..., Any]) -> None:
        hints = get_type_hints(function)
        parameters = list(inspect.signature(function).parameters.values())[1:]
        self._name = function.__name__
        self._names = [each.name for each in parameters]
        self._required = {each.name for each in parameters if each.default is each.empty}
        # An operation checks its own fixed words, so that every caller gets the same error.
        fields = {name: str if get_origin(hints[name]) is Literal else hints[name] for name in self._names}
        arguments = TypedDict(self._name, fields, total=False)  # type: ignore[misc]
        arguments.__pydantic_config__ = _ARGUMENTS  # type: ignore[attr-defined]
        self._arguments: TypeAdapter[Any] = TypeAdapter(arguments)
        # Inside a tuple, since a type with a configuration of its own cannot be given one.
        result: Any = GenericAlias(tuple, hints["return"])
        self._result: TypeAdapter[Any] = TypeAdapter(result, config=_RESULTS)

    def write_arguments(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> str:
        return dump(dict(zip(self._names, args, strict=False)) | kwargs)

    def read_arguments(self, given: object, lenient: bool = False) -> dict[str, Any]:
        """With `lenient`, as for a model's call, arguments that the operation does not take are left out."""
        try:
            arguments: dict[str, Any] = self._arguments.validate_json(dump(given), extra="ignore" if lenient else None)
        except ValidationError as error:
            first = error.errors(include_url=False)[0]
            raise InvalidError(f"{self._name}: {'.'.join(map(str, first['loc']))[:100]}: {first['msg']}.") from None
        if missing := self._required - arguments.keys():
            raise InvalidError(f"{self._name} needs {', '.join(sorted(missing))}.")
        return arguments

    def read_result(self, given: object) -> Any:
        return self._result.validate_json(dump([given]))[0]


form_of = cache(Form)


def dump(value: object) -> str:
    try:
        return to_json(value, bytes_mode="base64").decode()
    except PydanticSerializationError as error:
        raise InvalidError(f"This cannot be sent to the hub: {error}.") from None


def error_named(name: object, message: str) -> TeamError:
    kind = getattr(errors, str(name), None)
    return kind(message) if isinstance(kind, type) and issubclass(kind, TeamError) else TeamError(message)
