"""Code from cells, pickled for workers, and the reason when it cannot be."""

import hashlib
import inspect
import io
import linecache
import operator
import os
import pickle
import sys
import threading
from annotationlib import ForwardRef
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from types import CodeType, FunctionType, LazyImportType, ModuleType
from typing import Any, NamedTuple, TypeAliasType

import cloudpickle

from teamnb.domain import classes, secrets
from teamnb.domain.bytecode import is_users, read
from teamnb.domain.errors import InvalidError, SetupError
from teamnb.domain.signatures import hints_of, signature_of

# cloudpickle's list of the modules to send whole is one for the process.
_packing = threading.Lock()
_DEEPEST = 8


class Parcel(NamedTuple):
    digest: str
    content: bytes


class Unsendable(Exception):
    """Its message is the whole reason."""


class _HoldsKey(Exception):
    pass


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """With `whole`, the user's own modules go as they are here, as cells do: a worker may have another version."""

    def __init__(self, file: io.BytesIO, whole: bool) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self.whole = whole
        self.registered: list[ModuleType] = []
        self.classes: list[type] = []

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, CodeType):
            return _with_source, (*self.dispatch_table[CodeType](value), value.co_filename, _lines_of(value))
        if isinstance(value, LazyImportType):
            return operator.getitem, ((value.resolve(),), 0)
        if isinstance(value, ForwardRef):  # It holds all the notebook's globals.
            return ForwardRef, (value.__forward_arg__,)
        if not isinstance(value, type | FunctionType | ModuleType | TypeAliasType | sentinel):
            return NotImplemented
        name = value.__name__ if isinstance(value, ModuleType) else str(value.__module__)
        module = sys.modules.get(name)
        own = is_users(name, getattr(module, "__file__", None))
        has_source = str(getattr(module, "__file__", "")).endswith(".py")
        if own and self.whole and module and has_source and name not in cloudpickle.list_registry_pickle_by_value():
            cloudpickle.register_pickle_by_value(module)
            self.registered.append(module)
        if isinstance(value, TypeAliasType | sentinel):
            return _by_value(value) if name == "__main__" or (own and self.whole) else NotImplemented
        if isinstance(value, FunctionType):
            return self._function(value) if own else super().reducer_override(value)
        reduced = super().reducer_override(value)
        if isinstance(value, type) and own:
            self.classes.append(value)
            if reduced is not NotImplemented and len(reduced) > 2:
                _mend(reduced[2][0], value)
        return reduced

    def _function(self, function: FunctionType) -> Any:
        try:
            reduced = super().reducer_override(function)
        except Exception:  # cloudpickle evaluates its annotations.
            reduced = super().reducer_override(_with_hints(function))
        if reduced is not NotImplemented:
            # cloudpickle misses those that only the body or the annotations of an inner class read.
            reduced[2][1]["__globals__"] |= _globals_of(function)
        return reduced


def _by_value(value: TypeAliasType | sentinel) -> Any:
    if isinstance(value, sentinel):
        return sentinel, (value.__name__,)
    return partial(TypeAliasType, type_params=value.__type_params__), (value.__name__, value.__value__)


def _with_hints(function: FunctionType) -> FunctionType:
    twin = FunctionType(function.__code__, function.__globals__, closure=function.__closure__)
    for name in ("__name__", "__qualname__", "__doc__", "__defaults__", "__kwdefaults__", "__dict__"):
        setattr(twin, name, getattr(function, name))
    twin.__annotations__ = hints_of(function)
    return twin


def _globals_of(function: FunctionType) -> dict[str, Any]:
    space = function.__globals__
    return {name: space[name] for name in read(function.__code__).globals if name in space}


def _lines_of(code: CodeType) -> dict[int, str]:
    numbers = sorted({number for *_, number in code.co_lines() if number})
    return {number: secrets.redact(linecache.getline(code.co_filename, number)) for number in numbers}


def _with_source(make: Any, arguments: tuple[Any, ...], file: str, lines: dict[int, str]) -> CodeType:
    """cloudpickle drops a function's file name, and a worker has no cells, but a traceback needs both."""
    if any(lines.values()) and not os.path.exists(file):
        entry = linecache.cache.get(file, ())
        known = list(entry[2]) if len(entry) == 4 else []
        known += ["\n"] * (max(lines) - len(known))
        for number, line in lines.items():
            known[number - 1] = line
        linecache.cache[file] = (0, None, known, file)
    code: CodeType = make(*arguments).replace(co_filename=file)
    return code


def _mend(attributes: dict[str, Any], cls: type) -> None:
    # cloudpickle leaves these out. Stored values name their class by the first, and validation goes by the second.
    attributes |= {"__qualname__": cls.__qualname__, "__annotations__": hints_of(cls)}
    attributes.pop("__annotations_cache__", None)
    if getattr(cls, "__pydantic_complete__", False):
        # It holds every local variable of the function that defined the class.
        attributes["__pydantic_parent_namespace__"] = None


def _dumps(value: object, whole: bool) -> bytes:
    pickler = _Pickler(file := io.BytesIO(), whole)
    with _packing:
        try:
            pickler.dump((value, pickler.classes))
        finally:
            for module in pickler.registered:
                cloudpickle.unregister_pickle_by_value(module)
    content = file.getvalue()
    if secrets.redact_bytes(content) != content:
        raise _HoldsKey
    return content


def _pickled(value: object) -> bytes:
    """A module that keeps a client or a key is left for each worker to import."""
    with suppress(Exception):
        return _dumps(value, whole=True)
    return _dumps(value, whole=False)


def pack(value: object, what: str) -> Parcel:
    """`what` begins the error, as in "The tool 'search'"."""
    try:
        content = _pickled(value)
    except Exception as error:
        raise InvalidError(secrets.redact(f"{what} cannot be sent to the workers: {_why(value, error)}")) from None
    return Parcel(hashlib.blake2b(content, digest_size=16).hexdigest(), content)


def unpack(content: bytes) -> Any:
    try:
        value, defined = pickle.loads(content)
    except Exception as error:
        raise SetupError(
            f"A worker could not load code from the hub: {type(error).__name__}: {error}. "
            "Give the workers the hub's Python and packages."
        ) from None
    for each in defined:
        classes.remember(each)
    return value


def _why(value: object, error: Exception) -> str:
    path: list[str] = []
    seen = {id(value)}
    while len(path) < _DEEPEST and (found := next(_failing_parts(value, seen), None)):
        name, value, error = found
        path.append(name)
    named = " -> ".join(filter(None, path))
    where = f"it reaches `{named}`, which" if named else "it"
    if isinstance(error, _HoldsKey):
        return f"{where} holds a key. Workers use their own: read it from os.environ, inside a function."
    if isinstance(error, Unsendable):
        return f"{error}."
    return (
        f"{where} is a {type(value).__name__}, and cannot be pickled ({error}). "
        "Create it inside the function, or in a module that the workers can import."
    )


def _failing_parts(value: Any, seen: set[int]) -> Iterator[tuple[str, object, Exception]]:
    for name, part in _parts(value):
        if id(part) not in seen:
            seen.add(id(part))
            try:
                _pickled(part)
            except Exception as error:
                yield name, part, error


def _parts(value: Any) -> list[tuple[str, object]]:
    """What something holds, by the user's names for it. Our own wrappers are passed through with no name."""
    if isinstance(value, FunctionType):
        found = _globals_of(value)
        for name, cell in zip(value.__code__.co_freevars, value.__closure__ or (), strict=True):
            with suppress(ValueError):  # An empty cell.
                found[name] = cell.cell_contents
        parameters = signature_of(value, follow_wrapped=False).parameters
        found |= {name: each.default for name, each in parameters.items()}
        own = is_users(value.__module__, value.__globals__.get("__file__"))
        return [(name * own, part) for name, part in found.items()]
    if isinstance(value, dict | list | tuple):
        return [("", each) for each in (value.values() if isinstance(value, dict) else value)]
    if inspect.ismethod(value):
        return [("self", value.__self__), ("", value.__func__)]
    kind = value if isinstance(value, type) else type(value)
    if not is_users(kind.__module__, getattr(sys.modules.get(kind.__module__), "__file__", None)):
        return []
    return [*getattr(value, "__dict__", {}).items(), ("", kind)]
