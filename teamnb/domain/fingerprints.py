"""Identifies code, with the numbers and strings that it reads, so that edited work is not reused."""

import dataclasses
import datetime as dt
import re
import sys
import types
import typing
from annotationlib import Format, call_evaluate_function
from collections.abc import Mapping
from contextlib import suppress
from enum import Enum
from functools import cached_property, partial, partialmethod
from numbers import Number
from pathlib import PurePath
from string import Template, templatelib
from typing import Any
from uuid import UUID
from weakref import WeakKeyDictionary

from teamnb.domain.bytecode import Facts, constant, digest_of, imported, is_users, read
from teamnb.domain.signatures import hints_of

# All that there is to the code of a member who works over MCP.
MCP_CLIENT = "an MCP client"

_MISSING = sentinel("_MISSING")
_ATOMS = (str, bytes, Number, PurePath, dt.date, dt.time, dt.timedelta, range, UUID)
# Values of packages that this module must not import.
_FOREIGN_ATOMS = {("numpy", "bool"), ("numpy", "datetime64"), ("pandas", "Period")}
_CONSTRUCTORS = {"__init__", "__post_init__", "__new__", "model_post_init"}
_WRAPPED: dict[type, tuple[str, ...]] = dict.fromkeys((classmethod, staticmethod), ("__func__",))
_WRAPPED |= {types.MethodType: ("__func__", "__self__"), property: ("fget",), cached_property: ("func",)}
_outlines: WeakKeyDictionary[type, str] = WeakKeyDictionary()


class Fingerprint:
    """A digest of strings, numbers, classes and callables, and of what their code reads.

    It covers the user's own functions and classes, followed through globals, closures and attributes, and
    the immutable values found there. Installed packages count by name. Lists, dicts and frames do not
    count, nor does a name that the code itself assigns. Bytecode is hashed, so comments and line numbers
    do not matter, but another minor version of Python gives other fingerprints.
    """

    def __init__(self, *parts: object) -> None:
        self._parts = parts
        self._state: tuple[str, list[Any], list[Any]] | None = None

    def current(self) -> str:
        """Return the digest for the values at this moment."""
        if self._state:  # Replaced whole, so threads need no lock.
            digest, entries, attributes = self._state
            for namespace, name, value in entries:
                if namespace.get(name, _MISSING) is not value:
                    break
            else:
                for owner, name, value in attributes:
                    if _attribute(owner, name) is not value:
                        break
                else:
                    return digest
        walk = _Walk(set(), set())
        digest = walk.run(self._parts)
        while following := walk.again():
            walk, digest = following, following.run(self._parts)
        self._state = digest, list(walk.entries.values()), walk.attributes
        return digest


def outline(cls: type) -> str:
    """Return a digest of a class's own definition, without the values and functions that it reads."""
    if cls not in _outlines:
        _outlines[cls] = _Walk(set(), set(), follow=False).run((cls,))[:8]
    return _outlines[cls]


def _attribute(owner: object, name: str) -> Any:
    try:
        return object.__getattribute__(owner, name)
    except AttributeError, ValueError:  # An empty cell raises ValueError.
        return _MISSING


def _loaded(namespace: Any, name: str) -> Any:
    """A name's value. A lazy import is made now, or the code's first run would look like an edit."""
    if type(lazy := namespace.get(name)) is types.LazyImportType:
        with suppress(Exception):  # The run will report it.
            namespace[name] = lazy.resolve()
    return namespace.get(name, _MISSING)


def _evaluated(owner: Any, part: str) -> Any:
    """A part of an alias or a type parameter. Those of typing_extensions are not deferred."""
    evaluate = getattr(owner, f"evaluate_{part}", None)
    return call_evaluate_function(evaluate, Format.FORWARDREF) if evaluate else getattr(owner, f"__{part}__")


def _users_class(cls: type) -> bool:
    built_in = not cls.__flags__ & (1 << 9)  # Py_TPFLAGS_HEAPTYPE
    module = getattr(sys.modules.get(cls.__module__), "__dict__", {})
    return not built_in and is_users(cls.__module__, module.get("__file__"))


class _Walk:
    """One pass over everything reachable, given the attribute names that are read and the names assigned."""

    def __init__(self, loads: set[str], stores: set[tuple[object, str]], *, follow: bool = True) -> None:
        self.loads, self.stores, self.follow = loads, stores, follow
        self.found_loads, self.found_stores = set(loads), set(stores)
        self.entries: dict[tuple[int, str], tuple[Mapping[str, Any], str, Any]] = {}
        self.attributes: list[tuple[object, str, Any]] = []
        self.numbers: dict[int, int] = {}
        self.queue: list[Any] = []
        self.has_holders = False

    def run(self, parts: tuple[object, ...]) -> str:
        tokens: list[object] = [self.value(part, deep=True) for part in parts]
        for item in self.queue:
            other = self._class if issubclass(type(item), type) else self._holder
            tokens.append(self._function(item) if type(item) is types.FunctionType else other(item))
        return digest_of(repr(tokens))

    def again(self) -> _Walk | None:
        """Return another pass, if this one learnt something that changes what counts."""
        if self.found_stores != self.stores:
            return _Walk(set(), self.found_stores)
        more = self.has_holders and self.found_loads != self.loads
        return _Walk(self.found_loads, self.stores) if more else None

    def value(self, value: Any, *, deep: bool = False, depth: int = 0) -> object:
        """Return a token, or None for what does not count. `deep` is for definitions, where lists count."""
        cls = type(value)
        if value is None or value is ... or cls is bool or cls is int or cls is str:
            return constant(value)
        if value is _MISSING or depth > 20:
            return None
        if cls is types.FunctionType:
            return self._refer(value)
        inner = partial(self.value, deep=deep, depth=depth + 1)
        if issubclass(cls, Enum):
            return inner(cls), value._name_, inner(value._value_, deep=True)
        if issubclass(cls, _ATOMS) or (str(cls.__module__).partition(".")[0], cls.__name__) in _FOREIGN_ATOMS:
            return str(value) if issubclass(cls, PurePath | dt.date) else (cls.__name__, format(value))
        if cls is Template:
            return cls.__name__, value.template
        if cls is templatelib.Template:
            return inner((value.strings, *((i.value, i.conversion, i.format_spec) for i in value.interpolations)))
        if cls is sentinel:
            return cls.__name__, value.__name__
        if cls is re.Pattern:
            return value.pattern, value.flags
        if issubclass(cls, tuple) or (deep and cls is list):
            return [inner(item) for item in value]
        if cls is frozenset or (deep and cls is set):
            return [inner(item) for item in sorted(value, key=lambda v: getattr(v, "__qualname__", repr(v)))]
        if cls is frozendict or (deep and cls is dict):
            return [(inner(key), inner(item)) for key, item in list(value.items())]
        if cls in _WRAPPED:
            return [inner(getattr(value, name), deep=False) for name in _WRAPPED[cls]]
        if issubclass(cls, partial | partialmethod):
            return inner((value.func, value.args, tuple(sorted(value.keywords.items()))), deep=False)
        if issubclass(cls, type):
            return self._refer(value) if _users_class(value) else f"{value.__module__}.{value.__qualname__}"
        if issubclass(cls, types.ModuleType):
            users = is_users(value.__name__, vars(value).get("__file__"))
            return self._refer(value) if users else value.__name__
        if _users_class(cls) or cls.__name__ in ("SimpleNamespace", "Namespace"):
            return self._refer(value)
        return self._foreign(value, inner, deep)

    def _foreign(self, value: Any, inner: Any, deep: bool) -> object:
        """Describe an instance of an installed class: a type hint, a constraint or a callable."""
        cls: Any = type(value)
        name = cls.__name__
        if cls.__module__.startswith(("typing", "types")) and (origin := typing.get_origin(value)):
            return inner((origin, typing.get_args(value)), deep=True)
        if name == "ForwardRef":
            return value.__forward_arg__
        if name == "TypeAliasType":
            return inner(_evaluated(value, "value"), deep=True)
        if name == "TypeVar":
            return inner([_evaluated(value, part) for part in ("bound", "constraints")], deep=True)
        if name in ("FieldInfo", "_PydanticGeneralMetadata"):
            return inner(dict(value.__repr_args__()) if name == "FieldInfo" else vars(value), deep=True)
        if deep and dataclasses.is_dataclass(cls):
            return name, [inner(getattr(value, field.name, None)) for field in dataclasses.fields(cls)]
        if cls.__module__ == "operator":
            return name, inner(value.__reduce__()[1])
        if not callable(value):
            return None
        own = _attribute(value, "__dict__")
        held = [v for v in [*own.values()] if type(v) is types.FunctionType] if type(own) is dict else []
        return name, inner((_attribute(value, "__name__"), _attribute(value, "__self__"), *held), deep=False)

    def _refer(self, value: object) -> int:
        if self.numbers.setdefault(id(value), len(self.queue)) == len(self.queue):
            self.queue.append(value)
        return self.numbers[id(value)]

    def _entry(self, namespace: Mapping[str, Any], name: str) -> Any:
        probe = namespace, name, _loaded(namespace, name)
        return self.entries.setdefault((id(namespace), name), probe)[2]

    def _probe(self, owner: object, name: str) -> Any:
        self.attributes.append((owner, name, value := _attribute(owner, name)))
        return value

    def _function(self, function: Any) -> object:
        space = function.__globals__
        cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
        wrapped = self.value(vars(function).get("__wrapped__"))
        if not is_users(space.get("__name__"), space.get("__file__")):
            held = [_attribute(cell, "cell_contents") for cell in cells.values()]
            functions = [self.value(item) for item in held if type(item) is types.FunctionType]
            return space.get("__name__"), function.__qualname__, wrapped, functions
        code = read(self._probe(function, "__code__"))
        self.found_loads |= code.loads
        self._note_stores(function, code, cells)
        hints = hints_of(function)
        tokens = [code.digest, function.__name__, function.__doc__, wrapped, self._defaults(function, code)]
        tokens.append(hints and self.value(hints, deep=True))
        if not self.follow:
            return tokens
        quoted = [name for hint in hints.values() if type(hint) is str for name in re.findall(r"\w+", hint)]
        names = [name for name in (*code.globals, *quoted) if (id(space), name) not in self.stores]
        found = [(name, self._entry(space, name)) for name in names if name not in ("__name__", "__file__")]
        cells = {name: cell for name, cell in cells.items() if (id(cell), "") not in self.stores}
        found += [(name, self._probe(cell, "cell_contents")) for name, cell in cells.items()]
        own = vars(function) and self._members(function, vars(function), sorted(self.loads))
        return tokens, self._tokens(found), own or [], [imported(name) for name in code.imports]

    def _tokens(self, found: list[tuple[str, Any]]) -> list[object]:
        return [(name, token) for name, value in found if (token := self.value(value)) is not None]

    def _defaults(self, function: Any, code: Facts) -> object:
        """A list written as a default is part of the code, unless it is shared or the function fills it."""
        if not function.__defaults__ and not function.__kwdefaults__:
            return None
        names = function.__code__.co_varnames[: function.__code__.co_argcount]
        defaults = dict(zip(names[::-1], (self._probe(function, "__defaults__") or ())[::-1], strict=False))
        shared = {id(item) for item in list(function.__globals__.values())}
        return [
            (name, self.value(item, deep=id(item) not in shared and not {name, ""} & code.mutated))
            for name, item in (defaults | (self._probe(function, "__kwdefaults__") or {})).items()
        ]

    def _note_stores(self, function: Any, code: Facts, cells: dict[str, Any]) -> None:
        owner, _, name = function.__qualname__.rpartition(".")
        # A setter that the followed code never calls must not hide the value that it sets.
        called = not owner or owner.endswith(">") or name in self.loads or name.startswith("__")
        for scope, variable, attribute in code.stores:
            if scope == "local" or (scope == "self" and name in _CONSTRUCTORS):
                continue
            if not called and not (attribute in code.loads if attribute else variable in code.globals):
                continue
            key: object = owner if scope == "self" else None
            if scope == "global":
                key = id(function.__globals__.get(variable) if attribute else function.__globals__)
            elif scope == "cell":
                key = id(_attribute(cells[variable], "cell_contents") if attribute else cells[variable])
            self.found_stores.add((key, attribute or (variable if scope == "global" else "")))

    def _members(self, owner: Any, space: Mapping[str, Any], names: list[str]) -> list[object]:
        self.has_holders = True
        family = (owner if issubclass(type(owner), type) else type(owner)).__mro__
        keys = [None, id(owner), id(space), *(cls.__qualname__ for cls in family)]
        names = [name for name in names if not any((key, name) in self.stores for key in keys)]
        slots = {n for n in names for cls in family if type(vars(cls).get(n)) is types.MemberDescriptorType}
        found = [(n, self._entry(space, n)) for n in names if n in space or n not in slots]
        return self._tokens(found + [(n, self._probe(owner, n)) for n in sorted(slots) if n not in space])

    def _holder(self, holder: Any) -> object:
        cls, space = type(holder), self._probe(holder, "__dict__")
        names = {name for name in self.loads if not name.startswith("__")}
        if getattr(getattr(cls, "__dataclass_params__", None), "frozen", False):
            names |= {field.name for field in dataclasses.fields(cls)}
        names -= {n for base in cls.__mro__ for n, v in vars(base).items() if type(v) is cached_property}
        members = self._members(holder, {} if space is _MISSING else space, sorted(names))
        return self.value(cls), self.value(_attribute(holder, "__wrapped__")), members

    def _class(self, cls: Any) -> object:
        space, name = vars(cls), cls.__name__
        if space.get("__pydantic_complete__") is False and hasattr(cls, "model_rebuild"):
            with suppress(Exception):  # First use would resolve its forward references, and so change it.
                cls.model_rebuild(raise_errors=False, _parent_namespace_depth=0)
        code = (types.FunctionType, *_WRAPPED)
        names = {n for n, item in list(space.items()) if not n.startswith("__") or type(item) in code}
        names -= {"__annotate__", "__annotate_func__"}
        names |= {name for name in self.loads if not name.startswith("__")}
        if not self.follow:  # Class variables change as a program runs.
            names = {name for name in names if type(space[name]) in code}
        definition = [name, space.get("__doc__"), cls.__bases__, hints_of(cls) or None]
        definition += space.get("_member_map_"), space.get("model_config")
        if "__pydantic_decorators__" in space:
            groups = space["__pydantic_decorators__"]
            validators = (getattr(groups, field.name) for field in dataclasses.fields(groups))
            definition.append([(name, item.info) for group in validators for name, item in group.items()])
            definition.append(self._entry(space, "__pydantic_fields__"))
        elif dataclasses.is_dataclass(cls):
            definition[1] = None if (cls.__doc__ or "").startswith(f"{name}(") else cls.__doc__
            definition.append([field.default_factory for field in dataclasses.fields(cls)])
        return self.value(definition, deep=True), self._members(cls, space, sorted(names))
