"""What a model or a person sees of a stored value: bounded, free of tags, and marked when partial.

Nothing here looks a class up, so every process shows the same text.
"""

import csv
import datetime as dt
import io
import math
from collections.abc import Iterator
from itertools import chain
from typing import Any

from teamnb.domain import secrets, tables
from teamnb.domain.tags import TAG, Node
from teamnb.domain.values import SURROGATE, Reader, dump, parse

_TABLES = ("frame", "series")
_LISTS = ("tuple", "set", "frozenset", "deque", "namedtuple")
_CELL_LIMIT = 120
_TABLE_MINIMUM = 200


def excerpt(text: str, limit: int) -> str:
    """Return `text` in at most `limit` characters: whole, or its head and tail around a marker."""
    text = secrets.redact(text)  # Once a key has been cut, the part that is left would not be known for one.
    if len(text) <= limit:
        return text
    for marker in "\n[… {:,} of {:,} characters left out …]\n", "[…{:,} of {:,} cut…]", "…":
        kept = limit - len(marker.format(len(text), len(text)))
        if kept >= 0:
            tail = kept // 3
            return text[: kept - tail] + marker.format(len(text) - kept, len(text)) + text[len(text) - tail :]
    return ""


def preview(encoded: str, limit: int) -> str:
    """Return at most `limit` characters that show a stored value: text, compact JSON or a CSV table."""
    if TAG not in encoded:
        return excerpt(parse(encoded) if encoded.startswith('"') else encoded, limit)
    node = parse(encoded)
    if isinstance(node, dict) and node.get(TAG) in _TABLES:
        return _table(node, limit)
    view = _Preview(limit)
    data = view.plain(node)
    text = data if isinstance(data, str) else dump(data)
    if view.tables:
        text = _with_tables(text, view.tables, limit)
    return excerpt(text, limit)


def plain(encoded: str) -> Any:
    """Return a stored value as JSON-compatible data without tags. A frame is a list of records.

    A missing value (NaN, NA, NaT) is None, and what JSON has no type for is text.
    """
    node = parse(encoded)
    return _Plain().plain(node) if TAG in encoded else node


class _Plain:
    def plain(self, node: Any) -> Any:
        if type(node) is list:
            return [self.plain(item) for item in node]
        if type(node) is not dict:
            return node
        if TAG not in node:
            return {key: self.plain(item) for key, item in node.items()}
        kind, value = node[TAG], node["value"]
        if kind == "dict":
            keys = _unique([_text(self.plain(key)) for key, _ in value])
            return {key: self.plain(item) for key, (_, item) in zip(keys, value, strict=True)}
        if kind in _LISTS or "class" in node:
            return self.plain(value)
        if kind in _TABLES:
            return self.table(node)
        if kind in ("int", "bytes"):
            return value if kind == "int" else self.binary(value)
        value = _Classless().read(node)
        return self.array(value) if kind in ("array", "index") else _simple(value)

    def table(self, node: Node) -> Any:
        names, _, rows = _grid(node, None)
        keys = _unique(names)
        return [dict(zip(keys, row, strict=True)) for row in rows]

    def array(self, array: Any) -> Any:
        return _simple(array)

    def binary(self, base64: str) -> str:
        return base64


class _Preview(_Plain):
    """Sets tables aside, to be shown below the JSON, and skips work on what cannot fit."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.tables: list[Node] = []

    def table(self, node: Node) -> str:
        self.tables.append(node)
        return f"<table {len(self.tables)}>"

    def array(self, array: Any) -> Any:
        if array.size <= self.limit:
            return _simple(array)
        first = _simple(array.ravel()[: max(1, self.limit // 40)])
        return {"partial array": str(array.dtype), "shape": list(array.shape), "first values": first}

    def binary(self, base64: str) -> str:
        return f"<bytes in base64: {base64}>"


class _Classless(Reader):
    def read(self, node: Any) -> Any:
        if type(node) is dict and TAG in node and "class" in node:
            return self.read(node["value"])
        return super().read(node)


def _simple(value: Any) -> Any:
    """Return a decoded value as JSON-compatible data."""
    if value is None or type(value) is bool:
        return value
    if isinstance(value, str):
        return SURROGATE.sub("\ufffd", value)
    if isinstance(value, int):
        return value if value.bit_length() <= 2000 else hex(value)
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None if math.isnan(value) else str(value)
    if isinstance(value, dict):
        return dict(zip(_unique([_text(_simple(key)) for key in value]), map(_simple, value.values()), strict=True))
    if isinstance(value, set | frozenset):
        return sorted(map(_simple, value), key=dump)
    if isinstance(value, list | tuple):
        return [_simple(item) for item in value]
    if tables.holds(value):
        return _simple_numeric(value)
    return value.isoformat() if isinstance(value, dt.date | dt.time) else _simple(str(value))


def _simple_numeric(value: Any) -> Any:
    kind = getattr(getattr(value, "dtype", None), "kind", "")
    if hasattr(value, "columns"):
        return _simple([dict(zip(value.columns, row, strict=True)) for row in value.itertuples(index=False)])
    if getattr(value, "ndim", 0):
        return [_simple(item) for item in value]
    if kind == "f":
        return _simple(float(str(value)))  # The shortest digits: a float32 0.1 is not 0.10000000149.
    if kind and kind not in "mM":
        return _simple(value.item())
    if str(value) in ("<NA>", "NaT"):
        return None
    return value.isoformat() if isinstance(value, dt.datetime) else str(value)


def _text(data: Any) -> str:
    return data if isinstance(data, str) else dump(data)


def _unique(names: list[str]) -> list[str]:
    """Number repeated names, so that no value is lost from a dict."""
    taken, counts, unique = set(names), dict[str, int](), []
    for name in names:
        new = name
        while name in counts and new in taken:
            counts[name] += 1
            new = f"{name}.{counts[name]}"
        counts.setdefault(name, 0)
        taken.add(new)
        unique.append(new)
    return unique


def first_rows(node: Node, rows: int | None) -> Any:
    """Return the start of a stored frame or Series, as a frame."""
    table = tables.unpack(node, _Classless().read, rows)
    return table.to_frame("value" if table.name is None else table.name) if node[TAG] == "series" else table


def _grid(node: Node, rows: int | None) -> tuple[list[str], list[str], Iterator[tuple[Any, ...]]]:
    """Return the names, dtypes and rows of a table. Its index leads, unless that is only a row count."""
    table = first_rows(node, rows)
    columns = list(table.items())
    if node["index"] != {"names": [None]}:
        levels = enumerate(table.index.names)
        columns[:0] = [("index" if name is None else name, table.index.get_level_values(at)) for at, name in levels]
    cells = [map(_simple, column.array) for _, column in columns]
    names = [_text(_simple(name)) for name, _ in columns]
    return names, [str(column.dtype) for _, column in columns], zip(*cells, strict=True)


def _line(cells: Any, cell_limit: int | None = None) -> str:
    texts = ["" if cell is None else _text(cell) for cell in cells]
    if cell_limit:
        texts = [text if len(text) <= cell_limit else f"{text[:cell_limit]}…" for text in texts]
    file = io.StringIO()
    csv.writer(file).writerow(texts)
    return file.getvalue().removesuffix("\r\n")


def _fitting(lines: Iterator[str], room: int, gap: int = 1) -> list[str]:
    kept = []
    for line in lines:
        room -= len(line) + gap
        if room < 0:
            break
        kept.append(line)
    return kept


def _table(node: Node, limit: int) -> str:
    count, width = node["rows"], len(node["columns"])
    shape = f"Series, {count} rows" if node[TAG] == "series" else f"DataFrame, {count} rows x {width} columns"
    names, dtypes, rows = _grid(node, max(limit, 0) // max(width, 2) + 1)
    head, seen, lines = f"{shape}:\n{_line(names)}", [], []
    size = len(head)
    for row in rows:
        seen.append(row)
        lines.append(_line(row))
        size += len(lines[-1]) + 1
        if size > limit:
            break
    if size <= limit and (len(lines) == count or not names):
        return "\n".join([head, *lines])
    return _partial_table(shape, names, dtypes, chain(seen, rows), limit)


def _partial_table(shape: str, names: list[str], dtypes: list[str], rows: Iterator[Any], limit: int) -> str:
    typed = (f"{name} ({dtype})," for name, dtype in zip(names, dtypes, strict=True))
    shown = _fitting(typed, limit // 3)
    width = len(shown)
    columns = " ".join(shown).removesuffix(",") + (f" … and {len(names) - width} more" * (width < len(names)))
    head = f"{shape} (partial: only the start is shown)\nColumns: {columns}\n{_line(names[:width])}"
    end = "[… the rest is left out]"
    cell_limit = max(_CELL_LIMIT, limit // (5 * width or 1))
    lines = _fitting((_line(row[:width], cell_limit) for row in rows), limit - len(head) - len(end) - 1)
    text = "\n".join([head, *lines, end])
    return text if width and len(text) <= limit else excerpt(f"{shape} (partial: no room for rows)", limit)


def _with_tables(text: str, nodes: list[Node], limit: int) -> str:
    """Share the room among the tables. What a small one leaves goes to the larger ones."""
    labelled = (f"\n<table {at + 1}> {_table(node, limit)}" for at, node in enumerate(nodes))
    whole = _fitting(labelled, limit - len(text), gap=0)
    if len(whole) == len(nodes):
        return text + "".join(whole)
    text = excerpt(text, limit // 2) if len(text) > limit - _TABLE_MINIMUM else text
    room = limit - len(text)
    count = min(len(nodes), max(1, room // (_TABLE_MINIMUM // 2)))
    end = f"\n[… {len(nodes) - count} more tables left out]" * (count < len(nodes))
    room -= len(end)
    shown: dict[int, str] = {}
    for at in sorted(range(count), key=lambda at: len(nodes[at]["value"])):
        label = f"\n<table {at + 1}> "
        shown[at] = label + _table(nodes[at], room // (count - len(shown)) - len(label))
        room -= len(shown[at])
    return text + "".join(shown[at] for at in range(count)) + end
