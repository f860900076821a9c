"""Checking what users pass, before anything changes."""

from collections.abc import Iterable
from numbers import Real
from typing import Any

from teamnb.domain.budget import Budget
from teamnb.domain.errors import InvalidError


def text_of(value: object, what: str) -> str:
    if not isinstance(value, str):
        raise InvalidError(f"{what} must be text, not {type(value).__name__}.")
    return value


def name_of(member: object, what: str) -> str:
    """A member given by name, or as what `room.add` or `hub.agent` returned."""
    name = member if isinstance(member, str) else getattr(member, "name", None)
    if not isinstance(name, str):
        raise InvalidError(f"{what}= takes one member's name, not {type(member).__name__}.")
    return name


def several(value: Any) -> list[Any]:
    """One thing or many, as a list."""
    if value is None:
        return []
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str | bytes) else [value]


def names_of(members: object, what: str) -> list[str]:
    """No names stand for everyone, so a list that happens to be empty is refused."""
    names = [name_of(each, what) for each in several(members)]
    if members is not None and not names:
        raise InvalidError(f"{what}= is empty. Name at least one member, or leave it out to reach every agent.")
    return names


def budget_of(budget: object) -> Budget | None:
    if not isinstance(budget, Budget | None):
        raise InvalidError(f"budget= takes teamnb.Budget(usd=..., tokens=..., runs=...), not {budget!r}.")
    return budget


def seconds_of(timeout: object) -> float | None:
    if timeout is None or (isinstance(timeout, Real) and float(timeout) >= 0):
        return None if timeout is None else float(timeout)
    raise InvalidError(f"timeout={timeout!r}: give a number of seconds, or None to wait as long as it takes.")


def key_of(key: object) -> str | None:
    if key is None or (isinstance(key, str | int) and not isinstance(key, bool) and 0 < len(str(key)) <= 500):
        return None if key is None else str(key)
    raise InvalidError(f"key={key!r:.100}: give text of 1 to 500 characters, or a whole number.")
