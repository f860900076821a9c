"""How large a stranger's JSON, arrays and tables would be in memory, found without building them."""

import io
import json
import math
import re
import zlib
from base64 import b64decode
from collections.abc import Iterator
from contextlib import suppress
from itertools import accumulate
from typing import Any

lazy import numpy as np
lazy from numpy.lib import format as npy

from teamnb.domain import parquet
from teamnb.domain.errors import LimitError
from teamnb.domain.tags import TAG, Node

# A stored value is nested 100 deep at most, and each level may take three of JSON.
_DEEPEST = 320
# Tables are nested when a cell holds one.
_DEEPEST_TABLES = 8
_BYTES_A_NODE = 100
_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
_NOT_BRACKETS = re.compile(r"[^\[\]{}]+")


class Allowance:
    """The memory that a file's values may take: `max_bytes` in all, and a quarter of that for any one."""

    def __init__(self, max_bytes: int) -> None:
        self._left, self._each, self._depth = max_bytes, max_bytes // 4, 0

    def take(self, size: int) -> None:
        self._left -= size
        if not 0 <= size <= self._each or self._left < 0:
            raise LimitError("the values in it would unpack to more memory than is allowed")

    def parse(self, text: str) -> Any:
        """JSON, once it is known to be neither too deep nor too large. Tagged values in it are measured too."""
        self.measure(text)
        return json.loads(text, object_hook=self._tagged if TAG in text else None)

    def measure(self, text: str) -> None:
        if len(text) <= _DEEPEST:
            return
        bare = _STRING.sub("", text)
        self.take(_BYTES_A_NODE * (bare.count("[") + bare.count("{")) + _BYTES_A_NODE // 4 * bare.count(","))
        depths = accumulate(1 if each in "[{" else -1 for each in _NOT_BRACKETS.sub("", bare))
        if any(depth > _DEEPEST for depth in depths):
            raise ValueError("a value is nested too deeply")

    def _tagged(self, node: Node) -> Node:
        try:
            if node.get(TAG) in ("array", "numpy_time"):
                self._array(node)
            elif node.get(TAG) in ("frame", "series", "index"):
                self._table(node)
        except LimitError:
            raise
        except (LookupError, TypeError, AttributeError, OSError, NotImplementedError, SyntaxError, zlib.error) as error:
            raise ValueError(f"a stored {node[TAG]} cannot be read ({error!r})") from None
        return node

    def _array(self, node: Node) -> None:
        if "dtype" in node:
            if node["dtype"] not in ("O", "T"):
                raise TypeError(node["dtype"])
            return
        stream, size = zlib.decompressobj(), 0
        start = piece = stream.decompress(b64decode(node["value"]), 2**20)
        while piece and size <= self._each:
            size += len(piece)
            piece = stream.decompress(stream.unconsumed_tail, 2**20)
        file = io.BytesIO(start)
        first = npy.read_magic(file) == (1, 0)
        shape, _, dtype = (npy.read_array_header_1_0 if first else npy.read_array_header_2_0)(file)
        self.take(max(size, math.prod(max(each, 1) for each in shape) * max(dtype.itemsize, 1)))

    def _table(self, node: Node) -> None:
        specs = list(_columns([node["index"], *node.get("columns", ())]))
        places = [spec["at"] for spec in specs if "at" in spec]
        if len(set(places)) < len(places) or not all(type(each) is int and each >= 0 for each in places):
            raise ValueError("a stored table has columns that share their data")
        data = b64decode(node["value"])
        rows = max(int(node["rows"]), parquet.measure(data, self.take) if data else 0)
        self.take(rows * (1 + sum(_width(spec.get("dtype")) for spec in specs)) + _BYTES_A_NODE * 10 * len(specs))
        labels = node.get("labels"), *(spec.get("categories") for spec in specs)
        for each in labels:
            if each and "labels" in each and TAG not in each:
                self.take(len(each["labels"]) * _width(each["dtype"]))
        self._depth += 1
        if self._depth > _DEEPEST_TABLES:
            raise ValueError("its tables are nested too deeply")
        for spec in specs:
            for cell in parquet.cells(data, spec["at"]) if "json" in spec else ():
                self.take(_BYTES_A_NODE * (cell.count("[") + cell.count("{")) if len(cell) <= _DEEPEST else 0)
                self.parse(cell)
        self._depth -= 1


def _columns(specs: list[Node]) -> Iterator[Node]:
    for spec in specs:
        yield spec
        yield from _columns([*spec.get("levels", ()), *spec.get("ends", ())])
        yield from _columns([spec[name] for name in ("column", "dense") if name in spec])


def _width(dtype: object) -> int:
    """A fixed-width dtype, such as `U1000000`, takes its width for each row whatever the row holds."""
    with suppress(TypeError, ValueError):
        return int(np.dtype(str(dtype)).itemsize)
    return 8
