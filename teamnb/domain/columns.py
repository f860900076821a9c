"""The stored form of a frame, Series or index: a JSON description beside Parquet data.

The description is ours rather than pandas' own Parquet metadata, which loses labels that are not unique
strings, cannot hold mixed objects and differs between equal frames.
"""

import datetime as dt
import io
import json
from base64 import b64decode, b64encode
from contextlib import suppress
from typing import Any
from zoneinfo import ZoneInfo

lazy import numpy as np
lazy import pandas as pd
lazy import pyarrow as pa  # type: ignore[import-untyped]
lazy import pyarrow.parquet as pq  # type: ignore[import-untyped]

from teamnb.domain import secrets
from teamnb.domain.tags import TAG, Convert, Node, Unstorable, zone_name


def pack_table(value: Any, inner: Convert) -> Node:
    writer = _Writer(inner)
    if isinstance(value, pd.Index):
        return {TAG: "index", "rows": len(value), "index": writer.index(value), "value": writer.parquet()}
    node: Node = {TAG: "frame", "rows": len(value), "index": writer.index(value.index)}
    if isinstance(value, pd.Series):
        node |= {TAG: "series", "name": inner(value.name), "columns": [writer.column(value)]}
    else:
        node |= {"labels": _pack_labels(value.columns, inner), "columns": []}
        for label, column in value.items():
            try:
                node["columns"].append(writer.column(column))
            except Unstorable as error:
                raise error.inside(f"[{label!r}]") from None
    with suppress(Unstorable):  # Libraries leave notes of any type in attrs.
        node |= {"attrs": inner(value.attrs)} if value.attrs else {}
    return node | {"value": writer.parquet()}


def _pack_labels(labels: Any, inner: Convert) -> Node:
    if str(labels.dtype) in ("str", "object") and labels.names == [None]:
        return {"dtype": str(labels.dtype), "labels": inner(labels.tolist())}
    return pack_table(labels, inner)


def _unpack_labels(node: Node, inner: Convert) -> Any:
    if TAG in node:
        return unpack_table(node, inner, None)
    return pd.Index(inner(node["labels"]), dtype=node["dtype"], tupleize_cols=False)


def unpack_table(node: Node, inner: Convert, rows: int | None) -> Any:
    reader = _Reader(node, inner, rows)
    index = reader.index(node["index"])
    if node[TAG] == "index":
        return index
    columns = [reader.column(spec) for spec in node["columns"]]
    if node[TAG] == "series":
        table = columns[0].set_axis(index)
        table.name = inner(node["name"])
    else:
        table = pd.DataFrame(dict(enumerate(columns)), index=pd.RangeIndex(len(index)))
        table.index, table.columns = index, _unpack_labels(node["labels"], inner)
    table.attrs = inner(node.get("attrs", {}))
    return table


class _Writer:
    """Describes columns of one length, and collects their data as simple Arrow arrays."""

    def __init__(self, inner: Convert) -> None:
        self.inner = inner
        self.arrays: list[Any] = []

    def parquet(self) -> str:
        if not self.arrays:
            return ""
        file = io.BytesIO()
        table = pa.table(self.arrays, names=[str(at) for at in range(len(self.arrays))]).combine_chunks()
        pq.write_table(table, file, compression="zstd", write_statistics=False)
        return b64encode(file.getvalue()).decode()

    def index(self, index: Any) -> Node:
        spec: Node = {"names": self.inner(list(index.names))}
        if isinstance(index, pd.MultiIndex):
            levels = [self.column(index.get_level_values(at)) for at in range(index.nlevels)]
            whole = [str(level.dtype) if level.dtype.kind in "iub" else None for level in index.levels]
            return spec | {"levels": levels, "whole": whole}
        if str(index.dtype) == "int64" and index.equals(pd.RangeIndex(len(index))):
            return spec
        freq = index.freqstr if isinstance(index, pd.DatetimeIndex | pd.TimedeltaIndex) else None
        return spec | {"column": self.column(index), "freq": freq}

    def column(self, column: Any) -> Node:
        dtype, values = column.dtype, column.array
        spec: Node = {"dtype": str(dtype)}
        if isinstance(dtype, pd.CategoricalDtype):
            categories = _pack_labels(dtype.categories, self.inner)
            return spec | {"categories": categories, "ordered": dtype.ordered, "at": self._add(values.codes)}
        if isinstance(dtype, pd.DatetimeTZDtype):
            offset = dtype.tz.utcoffset(None)
            zone = zone_name(dtype.tz) or (offset.total_seconds() if offset is not None else "UTC")
            return {"dtype": f"datetime64[{dtype.unit}]", "zone": zone, "at": self._add(values.asi8)}
        if isinstance(dtype, pd.IntervalDtype):
            return spec | {"closed": dtype.closed, "ends": [self.column(values.left), self.column(values.right)]}
        if isinstance(dtype, pd.SparseDtype):
            dense = self.column(pd.Series(values.to_dense(), dtype=dtype.subtype))
            return spec | {"dense": dense, "fill": self.inner(dtype.fill_value)}
        if isinstance(dtype, pd.ArrowDtype):
            return spec | self._arrow(values)
        if isinstance(dtype, pd.PeriodDtype) or (isinstance(dtype, np.dtype) and dtype.kind in "mM"):
            return spec | {"at": self._add(values.asi8)}
        if isinstance(dtype, np.dtype) and dtype.kind in "biuf" and dtype.itemsize <= 8:
            return {"dtype": dtype.name, "at": self._add(one_nan(column.to_numpy()))}
        if isinstance(values, pd.arrays.IntegerArray | pd.arrays.FloatingArray | pd.arrays.BooleanArray):
            return spec | {"at": self._add(values)}
        if isinstance(dtype, pd.StringDtype):
            return spec | {"storage": dtype.storage} | self._cells(values, text=True)
        if isinstance(dtype, np.dtype):
            cells = column.to_numpy().tolist()
            return spec | self._cells(cells, text=all(cell is None or type(cell) is str for cell in cells))
        raise Unstorable(f"a column of dtype {dtype}")

    def _arrow(self, values: Any) -> Node:
        schema = pa.schema([("", values.dtype.pyarrow_dtype)]).serialize()
        return {"arrow": b64encode(schema.to_pybytes()).decode(), "at": self._add(values)}

    def _cells(self, cells: Any, *, text: bool) -> Node:
        if text:
            with suppress(UnicodeError):
                return {"at": self._add(cells, "large_string")}
        texts = [json.dumps(cell) for cell in self.inner(list(cells))]
        return {"json": True, "at": self._add(texts, "large_string")}

    def _add(self, values: Any, kind: str | None = None) -> int:
        array = pa.array(values, type=kind and pa.type_for_alias(kind))
        self.arrays.append(_without_keys(array.cast(kind) if kind else array))
        return len(self.arrays) - 1


def _without_keys(array: Any) -> Any:
    """Once compressed, a key could not be found and struck with those in the rest of the text."""
    if not secrets.known or pa.types.is_primitive(array.type):
        return array
    chunks = array.chunks if isinstance(array, pa.ChunkedArray) else [array]
    parts = [getattr(chunk, "dictionary", chunk) for chunk in chunks]
    data = b"".join(buffer for part in parts for buffer in part.buffers() if buffer)
    if secrets.redact_bytes(data) == data:
        return array
    return pa.array(_struck(array.to_pylist()), type=array.type)


def _struck(cell: Any) -> Any:
    if isinstance(cell, list | tuple):
        return type(cell)(map(_struck, cell))
    if isinstance(cell, dict):
        return {name: _struck(each) for name, each in cell.items()}
    if isinstance(cell, bytes):
        return secrets.redact_bytes(cell)
    return secrets.redact(cell) if isinstance(cell, str) else cell


class _Reader:
    """Rebuilds the columns that a `_Writer` described."""

    def __init__(self, node: Node, inner: Convert, rows: int | None) -> None:
        self.inner = inner
        self.rows = node["rows"] if rows is None else min(rows, node["rows"])
        if node["value"]:
            file = pq.ParquetFile(pa.BufferReader(b64decode(node["value"])))
            if self.rows < node["rows"]:
                self.table = pa.table(next(file.iter_batches(self.rows or 1))).slice(0, self.rows)
                self.rows = len(self.table)
            else:
                self.table = file.read(use_threads=False)

    def index(self, spec: Node) -> Any:
        names = self.inner(spec["names"])
        if "levels" in spec:
            multi = pd.MultiIndex.from_arrays([self._level(level) for level in spec["levels"]], names=names)
            # A missing label turns the other labels of its level into floats or objects.
            pairs = zip(multi.levels, spec["whole"], strict=True)
            levels: Any = [level.astype(dtype) if dtype else level for level, dtype in pairs]
            return multi.set_levels(levels)
        index: Any = self._level(spec["column"]) if "column" in spec else pd.RangeIndex(self.rows)
        index.name = names[0]
        if spec.get("freq"):
            with suppress(ValueError):  # A custom calendar cannot be rebuilt from its name.
                index = type(index)(index, freq=spec["freq"])
        return index

    def _level(self, spec: Node) -> Any:
        column = self.column(spec)
        return pd.Index(column, dtype=column.dtype, tupleize_cols=False)

    def column(self, spec: Node) -> Any:
        values = self._values(spec)
        return pd.Series(values, dtype=values.dtype)

    def _values(self, spec: Node) -> Any:
        if "ends" in spec:
            left, right = map(self.column, spec["ends"])
            return pd.arrays.IntervalArray.from_arrays(left, right, closed=spec["closed"])
        if "dense" in spec:
            return pd.arrays.SparseArray(self.column(spec["dense"]), fill_value=self.inner(spec["fill"]))
        data = self.table.column(spec["at"])
        if "arrow" in spec:
            kind = pa.ipc.read_schema(pa.py_buffer(b64decode(spec["arrow"]))).types[0]
            return pd.arrays.ArrowExtensionArray(data.cast(kind))
        if "categories" in spec:
            categories = _unpack_labels(spec["categories"], self.inner)
            return pd.Categorical.from_codes(data.to_numpy().copy(), categories, spec["ordered"])
        dtype: Any = pd.api.types.pandas_dtype(spec["dtype"])
        if "storage" in spec and isinstance(dtype, pd.StringDtype) and dtype.storage != spec["storage"]:
            dtype = pd.StringDtype(spec["storage"], dtype.na_value)
        if "json" in spec:
            cells = np.fromiter((self.inner(json.loads(text)) for text in data.to_pylist()), dtype=object)
            return cells.astype(dtype) if isinstance(dtype, np.dtype) else pd.array(cells, dtype=dtype)
        if isinstance(dtype, pd.PeriodDtype):
            return pd.arrays.PeriodArray(data.to_numpy().copy(), dtype=dtype)
        if not isinstance(dtype, np.dtype):
            return dtype.__from_arrow__(data)
        values = data.to_numpy().astype(object if dtype.kind == "U" else dtype)
        if "zone" not in spec:
            return values
        zone = spec["zone"]
        zone = ZoneInfo(zone) if isinstance(zone, str) else dt.timezone(dt.timedelta(seconds=zone))
        return pd.DatetimeIndex(values).tz_localize("UTC").tz_convert(zone).array


def one_nan(array: Any) -> Any:
    """NaN has many bit patterns, and equal values must give equal bytes."""
    array = array.astype(array.dtype.newbyteorder("="), order="C")
    if array.dtype.kind == "f":
        array[np.isnan(array)] = np.nan
    return array
