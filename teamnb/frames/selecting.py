"""Checking the filters that a user passes to a frame."""

import datetime as dt
from collections.abc import Iterable
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from teamnb.domain.errors import InvalidError
from teamnb.operations.table_filters import Selection

Words = str | Iterable[str] | None
# Names, ids, the handles that stand for them, or several of any of these.
Refs = Any
Moment = str | dt.date | dt.timedelta | None

_IDS = ("id", "task", "run", "message", "cause")


def selection(since: Moment = None, until: Moment = None, limit: int | None = None, **filters: Any) -> Selection:
    if limit is not None and not _is_whole(limit):
        raise InvalidError(f"limit={limit!r}: give the number of newest rows to keep, 0 or more.")
    among = {name: wanted(name, given) for name, given in filters.items() if given is not None}
    return Selection(among, _moment("since", since), _moment("until", until), None if limit is None else int(limit))


def wanted(name: str, given: Any) -> list[Any]:
    several = isinstance(given, Iterable) and not isinstance(given, str | bytes)
    items = list(given) if several else [given]
    if name in _IDS:
        # A nullable column of ids can be passed as it is.
        return [id_of(name, each) for each in items if not (several and each is pd.NA)]
    return [word_of(name, each) for each in items]


def id_of(name: str, given: Any) -> int:
    id = getattr(given, "id", given)
    if not _is_whole(id) or abs(id) >= 2**63:
        raise InvalidError(f"{name}={given!r}: give an id, which is a whole number from a frame's `id` column.")
    return int(id)


def word_of(name: str, given: Any) -> str:
    word = getattr(given, "name", given)
    if not isinstance(word, str):
        raise InvalidError(f"{name}= takes text, not {type(given).__name__}.")
    return word


def _is_whole(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def _moment(name: str, given: Any) -> int | None:
    if given is None:
        return None
    problem = InvalidError(
        f"{name}={given!r}: give a datetime with a time zone, text such as '2027-01-31 09:00' (UTC unless it says "
        "otherwise), or a timedelta for that long ago."
    )
    # A naive datetime may be local or UTC, and a wrong guess would silently drop rows.
    naive = isinstance(given, dt.datetime) and given.tzinfo is None
    if naive or not isinstance(given, str | dt.date | dt.timedelta | np.datetime64):
        raise problem
    try:
        moment = pd.Timestamp.now("UTC") - given if isinstance(given, dt.timedelta) else pd.Timestamp(given)
        if pd.isna(moment):
            raise problem
        return int(moment.as_unit("us").to_datetime64().astype(np.int64))
    except ValueError, OverflowError:
        raise problem from None
