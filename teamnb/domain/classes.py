"""The classes that stored values name: finding them among those defined here, and building instances."""

import dataclasses
import sys
from enum import Enum
from typing import Any

_remembered: dict[str, tuple[type, object]] = {}


def class_name(cls: type) -> str:
    """Return the name under which instances of `cls` are stored: `module:qualified name`."""
    if origin := getattr(cls, "__pydantic_generic_metadata__", {}).get("origin"):
        return class_name(origin) + "".join(cls.__name__.partition("[")[1:])
    return f"{cls.__module__}:{cls.__qualname__}"


def remember(cls: type) -> None:
    """Prefer `cls` when decoding its name, until its module defines that name again."""
    name = class_name(cls)
    _remembered[name] = cls, _bound(name)


def loaded(module: str, name: str) -> Any:
    return getattr(sys.modules.get(module), name, ())


def _bound(name: str) -> object:
    """Read namespaces directly, because a module's `__getattr__` may import."""
    module, _, path = name.partition("[")[0].partition(":")
    found: object = sys.modules.get(module)
    for part in path.split("."):
        found = getattr(found, "__dict__", {}).get(part)
    return found


def find(kind: str, name: str) -> type | None:
    base = {
        "model": loaded("pydantic.main", "BaseModel"),
        "url": loaded("pydantic.networks", "AnyUrl"),
        "enum": Enum,
        "namedtuple": tuple,
        "dataclass": object,
    }[kind]
    mark = {"namedtuple": "_fields", "dataclass": "__dataclass_fields__"}.get(kind, "__name__")

    def fits(cls: object) -> bool:
        return isinstance(cls, type) and issubclass(cls, base) and hasattr(cls, mark)

    bound: Any = _bound(name)
    if name in _remembered and _remembered[name][1] is bound and fits(_remembered[name][0]):
        return _remembered[name][0]
    if kind == "model" and "[" in name and (origin := find(kind, name.partition("[")[0])):
        made: list[type] = origin.__subclasses__()
        return next((cls for cls in reversed(made) if class_name(cls) == name), origin)
    if fits(bound):
        return bound  # type: ignore[no-any-return]
    module, _, path = name.partition(":")
    family = [base] if base else []
    for cls in family:  # Subclasses are listed in the order of their definition.
        family += (sub for sub in type.__subclasses__(cls) if sub.__base__ is cls or cls is base)
    return next((c for c in reversed(family) if c.__qualname__ == path and c.__module__ == module and fits(c)), None)


def steers_init(cls: Any, data: Any) -> bool:
    return cls.__pydantic_custom_init__ and isinstance(data, dict) and any(k.startswith("_") for k in data)


def build_model(cls: Any, data: dict[str, Any]) -> Any:
    fields = {name: item for name, item in data.items() if name in cls.model_fields}
    model = cls.model_construct(**fields)
    vars(model).update(fields)  # One field's alias may be another's name.
    if model.model_extra is not None:
        model.model_extra.update({name: item for name, item in data.items() if name not in fields})
    return model


def build_dataclass(cls: Any, data: dict[str, Any]) -> Any:
    """`__init__` is not called: `__post_init__` has already had its effect on the data."""
    instance, rest = object.__new__(cls), dict(data)
    for field in dataclasses.fields(cls):
        if field.name in rest or field.default is not dataclasses.MISSING:
            object.__setattr__(instance, field.name, rest.pop(field.name, field.default))
        elif field.default_factory is not dataclasses.MISSING:
            object.__setattr__(instance, field.name, field.default_factory())
        elif field.init:
            raise ValueError(f"no value for {field.name}")
    if rest:
        raise ValueError(f"no field for {list(rest)}")
    return instance
