"""The stored form of inputs, results and tool values: JSON text, with tagged objects for what JSON lacks.

A tagged object is `{"$kind": "tuple", "value": [1, 2]}`. Decoding never unpickles and never imports a
module that the data names: a class is looked for among those that this process has already defined.
"""

import dataclasses
import datetime as dt
import json
import math
import re
from base64 import b64decode, b64encode
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from decimal import Decimal
from enum import Enum
from ipaddress import IPv4Address, IPv6Address, ip_address
from pathlib import Path, PurePath, PurePosixPath, PureWindowsPath
from typing import Any
from uuid import UUID

from teamnb.domain import classes, secrets, tables
from teamnb.domain.errors import InvalidError
from teamnb.domain.fingerprints import outline
from teamnb.domain.tags import TAG, Unstorable, in_zone, tag, zone_name

SURROGATE = re.compile("[\ud800-\udfff]")
_MAX_DEPTH = 100
_MAX_PLAIN_INT = 2**2000  # Python refuses to parse very long decimal numbers.
_ACCEPTED = (
    "JSON values, tuples, sets, bytes, dates and times, Decimal, UUID, Path, enums, dataclasses, "
    "pydantic models, numpy arrays, Series and DataFrames"
)
dump = json.JSONEncoder(ensure_ascii=False, check_circular=False, separators=(",", ":")).encode
_scan = json.JSONDecoder().raw_decode

# kind: (class, to JSON, from JSON). A subclass comes before its base.
_SCALARS: dict[str, tuple[Any, Callable[[Any], Any], Callable[[Any], Any]]] = {
    "str": (str, lambda v: v.encode("unicode_escape").decode(), lambda v: v.encode().decode("unicode_escape")),
    "int": (int, hex, lambda v: int(v, 16)),
    "float": (float, repr, float),
    "complex": (complex, repr, complex),
    "bytes": (bytes | bytearray, lambda v: b64encode(secrets.redact_bytes(v)).decode(), b64decode),
    "datetime": (dt.datetime, dt.datetime.isoformat, dt.datetime.fromisoformat),
    "date": (dt.date, dt.date.isoformat, dt.date.fromisoformat),
    "time": (dt.time, dt.time.isoformat, dt.time.fromisoformat),
    "timedelta": (dt.timedelta, lambda v: [v.days, v.seconds, v.microseconds], lambda v: dt.timedelta(*v)),
    "decimal": (Decimal, str, Decimal),
    "uuid": (UUID, str, UUID),
    "ip": (IPv4Address | IPv6Address, str, ip_address),
    "path": (Path, Path.as_posix, Path),
    "windows_path": (PureWindowsPath, str, PureWindowsPath),
    "posix_path": (PurePath, str, PurePosixPath),
}
_EXACT: dict[type, Any] = {str: str.__str__, int: int.__int__, float: float.__float__, list: list}
_COLLECTIONS: dict[str, Any] = {"tuple": tuple, "set": set, "frozenset": frozenset, "deque": deque}


def encode(value: object) -> str:
    """Return the JSON text that stores `value`, the same in every process. A dict keeps its order."""
    if value is None:
        return "null"
    try:
        tree = _pack(value, 0)
    except Unstorable as error:
        raise InvalidError(f"Cannot store {error.describe()}. Use {_ACCEPTED}.") from None
    return repr(tree) if type(tree) is int else secrets.redact(dump(tree))


def decode(text: str) -> Any:
    """Return the value that `text` stores. An instance whose class is gone comes back as its plain data."""
    try:
        tree = parse(text)
        return Reader().read(tree) if TAG in text else tree
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, OSError, RuntimeError) as error:
        raise InvalidError(f"The stored value {text[:60]!r} is damaged or too new to read: {error}") from error


def parse(text: str) -> Any:
    """Return the JSON of a stored value, tags and all."""
    tree, end = _scan(text)
    return tree if end == len(text) else json.loads(text)


def canonical(text: str) -> str:
    """Return a text to compare or hash: values that differ only in the order of dict keys share it."""

    def ordered(node: dict[str, Any]) -> dict[str, Any]:
        if node.get(TAG) == "dict":
            node["value"].sort(key=dump)
        return dict(sorted(node.items()))

    return dump(json.loads(text, object_hook=ordered)) if "{" in text else text


def encode_as(class_name: str, data: object) -> str:
    """Store JSON `data` as an instance of the named pydantic class, which validates it on decoding."""
    return f'{{"{TAG}":"model","value":{encode(data)},"class":{encode(class_name)},"json":true}}'


def _pack(value: Any, depth: int) -> Any:
    kind = type(value)
    if kind is str:
        if value.isascii() or not SURROGATE.search(value):
            return value
    elif kind is int:
        if abs(value) < _MAX_PLAIN_INT:
            return value
    elif value is None or kind is bool or (kind is float and math.isfinite(value)):
        return value
    elif depth > _MAX_DEPTH:
        raise Unstorable(f"a {kind.__name__} that holds itself or is nested over {_MAX_DEPTH} deep")
    elif kind is dict:
        return _pack_dict(value, depth + 1)
    elif kind is list:
        return _pack_items(value, depth + 1)
    return _pack_other(value, depth + 1)


def _pack_items(items: Iterable[Any], depth: int) -> list[Any]:
    packed: list[Any] = []
    try:
        for item in items:
            packed.append(_pack(item, depth))
    except Unstorable as error:
        raise error.inside(f"[{len(packed)}]") from None
    return packed


def _pack_dict(items: Mapping[Any, Any], depth: int, step: str = "[{!r}]") -> Any:
    packed = {}
    simple = TAG not in items
    try:
        for key, item in items.items():
            packed[key] = _pack(item, depth)
            if type(key) is not str or (not key.isascii() and SURROGATE.search(key)):
                simple = False
    except Unstorable as error:
        raise error.inside(step.format(key)) from None
    return packed if simple else tag("dict", [[_pack(key, depth), item] for key, item in packed.items()])


def _pack_other(value: Any, depth: int) -> Any:
    cls = type(value)
    if isinstance(value, Enum):
        return tag("enum", _pack(value.value, depth), {"class": classes.class_name(cls)})
    if isinstance(value, classes.loaded("pydantic.main", "BaseModel")):
        return _pack_model(value, depth)
    if isinstance(value, classes.loaded("pydantic.networks", "AnyUrl")):
        return tag("url", str(value), {"class": classes.class_name(cls)})
    if tables.holds(value):
        return tables.pack(value, lambda item: _pack(item, depth))
    if dataclasses.is_dataclass(cls):
        fields = {f.name: getattr(value, f.name) for f in dataclasses.fields(cls) if hasattr(value, f.name)}
        return tag("dataclass", _pack_dict(fields, depth, ".{}"), {"class": classes.class_name(cls)})
    if isinstance(value, tuple) and hasattr(cls, "_fields"):
        return tag("namedtuple", _pack_items(value, depth), {"class": classes.class_name(cls)})
    if isinstance(value, Mapping):
        return _pack_dict(value, depth)
    for kind, base in _COLLECTIONS.items():
        if isinstance(value, base):
            items = _pack_items(value, depth)
            return tag(kind, sorted(items, key=dump) if "set" in kind else items)
    for base, exact in _EXACT.items():
        if isinstance(value, base) and cls is not base:
            return _pack(exact(value), depth)
    for kind, (base, write, _) in _SCALARS.items():
        if isinstance(value, base):
            zone = zone_name(getattr(value, "tzinfo", None))
            return tag(kind, write(value), {"zone": zone})
    raise Unstorable(f"a {cls.__module__}.{cls.__qualname__}".replace(" builtins.", " "))


def _pack_model(model: Any, depth: int) -> Any:
    """Fields are stored as they are, not as the class would serialise them, which may lose detail."""
    cls = type(model)
    fields = {name: vars(model)[name] for name in cls.model_fields if name in vars(model)}
    hidden = {name: fields.pop(name) for name in list(fields) if cls.model_fields[name].exclude}
    packed = _pack_dict(fields | (model.model_extra or {}), depth, ".{}")
    private = {}
    for name, item in (model.__pydantic_private__ or {}).items():
        with suppress(Unstorable):  # A private lock or client is made again by the class.
            private[name] = _pack(item, depth)
    root = cls.__pydantic_root_model__
    details = {"class": classes.class_name(cls), "outline": outline(cls), "root": root, "private": private}
    return tag("model", packed["root"] if root else packed, details | {"hidden": _pack_dict(hidden, depth)})


class Reader:
    """Turns parsed JSON into values."""

    def __init__(self) -> None:
        self._classes: dict[tuple[str, str], Any] = {}
        self._misses = 0

    def read(self, node: Any) -> Any:
        if type(node) is list:
            return [self.read(item) for item in node]
        if type(node) is not dict:
            return node
        if TAG not in node:
            return {key: self.read(item) for key, item in node.items()}
        kind, value = node[TAG], node["value"]
        if kind in _SCALARS:
            scalar = _SCALARS[kind][2](value)
            return in_zone(scalar, node["zone"]) if "zone" in node else scalar
        if kind in _COLLECTIONS:
            items = self.read(value)
            return _COLLECTIONS[kind](map(_hashable, items) if "set" in kind else items)
        if kind == "dict":
            return {_hashable(self.read(key)): self.read(item) for key, item in value}
        return self._instance(node) if "class" in node else tables.unpack(node, self.read)

    def _instance(self, node: dict[str, Any]) -> Any:
        kind, misses = node[TAG], self._misses
        data = self.read(node["value"])
        key = kind, node["class"]
        if key not in self._classes:
            self._classes[key] = classes.find(*key)
        if cls := self._classes[key]:
            with suppress(Exception):  # A user's validator may raise anything.
                if kind == "model":
                    return self._model(cls, data, node, whole=misses == self._misses)
                if kind == "dataclass":
                    return classes.build_dataclass(cls, data)
                return cls(*data) if kind == "namedtuple" else cls(data)
        self._misses += 1
        return tuple(data) if kind == "namedtuple" else data

    def _model(self, cls: Any, data: Any, node: dict[str, Any], *, whole: bool) -> Any:
        if hidden := self.read(node.get("hidden")):
            data = data | hidden
        if whole and node.get("outline") == outline(cls):
            # Validating again would apply each validator to its own output.
            model = cls.model_construct(data) if node.get("root") else classes.build_model(cls, data)
        elif "import_string" in repr(cls.__pydantic_core_schema__) or classes.steers_init(cls, data):
            raise ValueError("validation would import a module or read a file that the data names")
        elif node.get("json"):
            model = cls.model_validate_json(dump(data), by_name=True)
        else:
            model = cls.model_validate(data, by_name=True, by_alias=False, from_attributes=True)
        for name, item in node.get("private", {}).items():
            if name in cls.__private_attributes__:
                model.__pydantic_private__[name] = self.read(item)
        return model


def _hashable(value: Any) -> Any:
    """A frozen instance whose class is gone reads as a dict, which cannot be a key or sit in a set."""
    if type(value) is dict:
        value = tuple(value.items())
    return tuple(map(_hashable, value)) if type(value) in (list, tuple) else value
