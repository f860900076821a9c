"""Turning rows from the store into a DataFrame whose dtypes do not depend on what is in it."""

import json
from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from teamnb.domain import values
from teamnb.domain.errors import InvalidError
from teamnb.operations.table_columns import ROOM, Column, ColumnType
from teamnb.operations.tables import Page

Cells = np.ndarray[Any, Any]


def frame_of(columns: Sequence[Column], page: Page) -> pd.DataFrame:
    """A page as a frame. One that spans rooms gets `room` as its first column."""
    width = len(columns) + (page.room is None)
    grid = np.fromiter(chain.from_iterable(page.rows), object, len(page.rows) * width).reshape(-1, width)
    names = _Names(page, grid[:, -1].astype(np.int64) if page.room is None else np.full(len(grid), page.room))
    makers = _MAKERS | {"member": names.member, "members": names.members, "data": names.data}
    made = {ROOM.name: names.room()} if page.room is None else {}
    made |= {each.name: makers[each.type](grid[:, index]) for index, each in enumerate(columns)}
    return pd.DataFrame(made, copy=False)


def objects(items: Iterable[Any]) -> pd.Series[Any]:
    """A column of Python objects, which pandas neither unpacks nor converts."""
    return pd.Series(np.fromiter(items, object), dtype=object, copy=False)


def words(cells: Any) -> Any:
    return _categorical(*pd.factorize(np.asarray(cells, object)))


def _categorical(codes: Cells, labels: Iterable[str | None]) -> Any:
    """`labels[code]` for each code, with the labels that occur as its categories. A code of -1 is missing."""
    labels = [*labels, None]
    used = np.zeros(len(labels), bool)
    used[codes] = True
    categories = sorted({label for label, occurs in zip(labels, used, strict=True) if occurs and label is not None})
    place: dict[str | None, int] = {label: index for index, label in enumerate(categories)}
    recoded = np.array([place.get(label, -1) for label in labels])[codes]
    return pd.Categorical.from_codes(recoded, pd.Index(categories, dtype=str), validate=False)


def _counts(cells: Cells) -> Any:
    missing = pd.isna(cells)
    return pd.arrays.IntegerArray(np.where(missing, 0, cells).astype(np.int64), missing)


def _money(cells: Cells) -> Any:
    amounts = cells.astype(float)
    return pd.arrays.FloatingArray(amounts, np.isnan(amounts))


def _microseconds(cells: Cells) -> Cells:
    counts = np.floor(cells.astype(float) * 1e6 + 0.5)
    return np.array(np.where(np.isnan(counts), np.iinfo(np.int64).min, counts), np.int64)


def decoded(text: str | None) -> Any:
    """A stored value. One that cannot be read stays as its text, so that it does not take the frame with it."""
    try:
        return None if text is None else values.decode(text)
    except InvalidError:
        return text


def parsed(text: str | None) -> Any:
    """JSON that a model wrote, or the text itself if it is not JSON."""
    try:
        return None if text is None else json.loads(text or "{}")
    except ValueError, RecursionError:
        return text


def _load_all(texts: Iterable[str]) -> list[Any]:
    loaded: list[Any] = json.loads(f"[{','.join(texts)}]")
    return loaded


_MAKERS: dict[ColumnType, Callable[[Cells], Any]] = {
    "id": lambda cells: cells.astype(np.int64),
    "count": _counts,
    "money": _money,
    "flag": lambda cells: cells.astype(bool),
    "time": lambda cells: pd.DatetimeIndex(_microseconds(cells).view("M8[us]"), tz="UTC").array,
    "duration": lambda cells: _microseconds(cells).view("m8[us]"),
    "text": lambda cells: pd.array(cells, dtype="string"),
    "word": words,
    "list": lambda cells: objects(_load_all([each or "[]" for each in cells.tolist()])),
    "value": lambda cells: objects(map(decoded, cells)),
    "json": lambda cells: objects(map(parsed, cells)),
}


class _Names:
    """Puts names in place of ids. A member outside a row's own room is `room/name`."""

    def __init__(self, page: Page, row_rooms: Cells) -> None:
        self._rooms, self._row_rooms = dict(page.rooms), row_rooms
        self._room_codes, places = pd.factorize(row_rooms)
        self._places: list[int] = places.tolist()
        self._members = {id: (room, name) for id, room, name in page.members}

    def _name(self, id: int, seen_from: int) -> str | None:
        room, name = self._members.get(id, (seen_from, None))
        return name if room == seen_from else f"{self._rooms.get(room)}/{name}"

    def _distinct(self, cells: Cells) -> tuple[Cells, list[tuple[Any, int]]]:
        """Codes for the distinct pairs of a cell and its row's room, so that each pair is worked out once."""
        codes, distinct = pd.factorize(cells)
        options, places = [None, *distinct], self._places
        codes, pairs = pd.factorize((codes + 1) * len(places) + self._room_codes)
        return codes, [(options[pair // len(places)], places[pair % len(places)]) for pair in pairs.tolist()]

    def room(self) -> Any:
        return _categorical(self._room_codes, map(self._rooms.get, self._places))

    def member(self, cells: Cells) -> Any:
        codes, pairs = self._distinct(cells)
        return _categorical(codes, (self._name(*pair) for pair in pairs))

    def members(self, cells: Cells) -> Any:
        codes, pairs = self._distinct(cells)
        lists = [[self._name(id, room) for id in json.loads(ids or "[]")] for ids, room in pairs]
        return objects(map(list.copy, map(lists.__getitem__, codes.tolist())))

    def data(self, cells: Cells) -> Any:
        details = _load_all([text or "{}" for text in cells.tolist()])
        for index in [index for index, each in enumerate(details) if "to" in each]:
            if type(id := details[index]["to"]) is int:
                details[index]["to"] = self._name(id, self._row_rooms[index])
        return objects(details)
