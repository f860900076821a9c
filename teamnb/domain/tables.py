"""The stored form of numpy and pandas values."""

import io
import sys
import zlib
from base64 import b64decode, b64encode
from collections.abc import Callable
from typing import Any
from zoneinfo import ZoneInfo

lazy import numpy as np
lazy import pandas as pd

from teamnb.domain import secrets
from teamnb.domain.columns import one_nan, pack_table, unpack_table
from teamnb.domain.tags import TAG, Convert, Node, Unstorable, tag, zone_name


def holds(value: object) -> bool:
    """Tell whether `value` belongs to numpy or pandas, without importing either."""
    return any(cls.__module__.partition(".")[0] in ("numpy", "pandas") for cls in type(value).__mro__)


def pack(value: Any, inner: Convert) -> Any:
    """Return the JSON for a numpy or pandas value. `inner` gives the JSON for a Python value inside it."""
    if type(value) in (np.ndarray, np.memmap, np.recarray) or isinstance(value, np.datetime64 | np.timedelta64):
        return _pack_array(value, inner)
    if isinstance(value, np.generic):
        return inner(float(value) if isinstance(value, np.floating) else value.item())
    if "pandas" in sys.modules and (node := _pack_pandas(value, inner)):
        return node
    raise Unstorable(f"a {type(value).__module__}.{type(value).__qualname__}")


def unpack(node: Node, inner: Convert, rows: int | None = None) -> Any:
    """Return the value that `pack` stored; of a frame, Series or index, only the first `rows` rows."""
    kind, value = node[TAG], node["value"]
    if kind in ("array", "numpy_time"):
        return _unpack_array(node, inner)
    if kind in ("frame", "series", "index"):
        return unpack_table(node, inner, rows)
    if kind == "timestamp":
        stamp: Any = pd.Timestamp(value).as_unit(node["unit"])
        return stamp.tz_convert(ZoneInfo(node["zone"])) if "zone" in node else stamp
    readers: dict[str, Callable[[], Any]] = {
        "na": lambda: pd.NA,
        "nat": lambda: pd.NaT,
        "duration": lambda: pd.Timedelta(value, node["unit"]).as_unit(node["unit"]),
        "period": lambda: pd.Period(ordinal=value, freq=node["freq"]),
        "interval": lambda: pd.Interval(inner(value[0]), inner(value[1]), node["closed"]),
    }
    return readers[kind]()


def _pack_array(value: Any, inner: Convert) -> Node:
    array = np.asarray(value)
    if array.dtype.kind in "OT":
        dtype = "O" if array.dtype.kind == "O" else "T"
        return tag("array", inner(array.ravel().tolist()), {"dtype": dtype}) | {"shape": list(array.shape)}
    if array.dtype.hasobject:
        raise Unstorable("a structured array of objects")
    file = io.BytesIO()
    np.save(file, one_nan(array), allow_pickle=False)
    data = b64encode(zlib.compress(_without_keys(file.getvalue(), array.dtype), 1)).decode()
    return tag("numpy_time" if isinstance(value, np.generic) else "array", data)


def _without_keys(data: bytes, dtype: Any) -> bytes:
    """Cells have a fixed width, so a mask must be as long as its key."""
    for key in secrets.known if dtype.kind in "SUV" or dtype.name == "uint8" else ():
        for codec in ("utf-8", "utf-32-le", "utf-32-be"):
            found = key.encode(codec, "replace")
            data = data.replace(found, secrets.MASK.ljust(len(found)).encode(codec)[: len(found)])
    return data


def _unpack_array(node: Node, inner: Convert) -> Any:
    if "dtype" in node:
        items = np.fromiter(inner(node["value"]), dtype=object)
        return items.astype(node["dtype"]).reshape(node["shape"])
    try:
        array = np.lib.format.read_array(io.BytesIO(zlib.decompress(b64decode(node["value"]))), False)
    except (zlib.error, MemoryError) as error:
        raise ValueError(error) from error
    return array[()] if node[TAG] == "numpy_time" else array


def _pack_pandas(value: Any, inner: Convert) -> Node | None:
    if value is pd.NA or value is pd.NaT:
        return tag("na" if value is pd.NA else "nat", None)
    if isinstance(value, pd.Timestamp):
        return tag("timestamp", value.isoformat(), {"unit": value.unit, "zone": zone_name(value.tzinfo)})
    if isinstance(value, pd.Timedelta):
        return tag("duration", int(value.asm8.view("i8")), {"unit": value.unit})
    if isinstance(value, pd.Period):
        return tag("period", value.ordinal, {"freq": value.freqstr})
    if isinstance(value, pd.Interval):
        return tag("interval", inner([value.left, value.right]), {"closed": value.closed})
    if isinstance(value, pd.DataFrame | pd.Series | pd.Index):
        return pack_table(value, inner)
    return None
