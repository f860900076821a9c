"""The size that Parquet data unpacks to. Its footer can lie, and Arrow has no limit, so each page's header is read."""

import io
from collections.abc import Callable, Iterator
from typing import Any

lazy import pyarrow as pa  # type: ignore[import-untyped]
lazy import pyarrow.compute as pc  # type: ignore[import-untyped]
lazy import pyarrow.parquet as pq  # type: ignore[import-untyped]

_BYTES_A_VALUE = 8
# Plain, dictionary and run-length encodings: all that teamnb writes. Others can inflate in ways of their own.
_ENCODINGS = {0, 2, 3, 8}
_DICTIONARY_PAGE = 2
# For each kind of page: the field of its header that describes it, and the field of that which has its encoding.
_PAGES = {0: (5, 2), _DICTIONARY_PAGE: (7, 2), 3: (8, 4)}


def _open(data: bytes, **options: Any) -> Any:
    return pq.ParquetFile(pa.BufferReader(data), **options)


def measure(data: bytes, take: Callable[[int], None]) -> int:
    """Pass to `take` the bytes that each part will need, before it is unpacked. Returns the number of rows."""
    metadata = _open(data).metadata
    total, texts = 0, set()
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        for at in range(group.num_columns):
            column = metadata.schema.column(at)
            size, count, dictionary = _pages(data, group.column(at))
            total += size + max(count, group.num_rows) * max(_BYTES_A_VALUE, column.length or 0)
            if column.physical_type == "BYTE_ARRAY" and dictionary:
                if "." in column.path:  # Inside a list or a struct, any value might be the longest.
                    total += count * min(dictionary, size)
                else:
                    texts.add(column.path)
    take(total)
    if texts:
        take(_spelt_out(data, sorted(texts)))
    return int(metadata.num_rows)


def _spelt_out(data: bytes, names: list[str]) -> int:
    """A long text is stored once, however many rows repeat it."""
    table = _open(data, read_dictionary=names).read(names, use_threads=False)
    chunks = [chunk for column in table.columns for chunk in column.chunks]
    return sum(pc.sum(pc.binary_length(each.dictionary).take(each.indices)).as_py() or 0 for each in chunks)


def cells(data: bytes, at: int) -> Iterator[Any]:
    for batch in _open(data).iter_batches(columns=[str(at)], use_threads=False):
        yield from batch.column(0).to_pylist()


def _pages(data: bytes, chunk: Any) -> tuple[int, int, int]:
    """The unpacked bytes, the values, and the bytes of dictionary in one column of one row group."""
    start = min(filter(None, (chunk.dictionary_page_offset, chunk.data_page_offset)), default=0)
    file, size, count, dictionary = io.BytesIO(data), 0, 0, 0
    file.seek(start)
    while start and file.tell() < start + chunk.total_compressed_size:
        header = _struct(file)
        kind, unpacked, packed = header[1], header[2], header[3]
        details = header[_PAGES[kind][0]]
        values = details[1]
        if min(unpacked, packed, values) < 0 or details[_PAGES[kind][1]] not in _ENCODINGS:
            raise ValueError("a stored table has a page that teamnb did not write")
        size += unpacked + values * _BYTES_A_VALUE * (kind == _DICTIONARY_PAGE)
        count += values * (kind != _DICTIONARY_PAGE)
        dictionary += unpacked * (kind == _DICTIONARY_PAGE)
        file.seek(packed, io.SEEK_CUR)
    return size, count, dictionary


def _struct(file: io.BytesIO) -> dict[int, Any]:
    """A struct in Thrift's compact protocol, by field number, with only the types that a page header has."""
    fields: dict[int, Any] = {}
    number = 0
    while lead := file.read(1)[0]:
        number, kind = number + (lead >> 4) if lead >> 4 else _signed(file), lead & 15
        if kind in (5, 6):
            fields[number] = _signed(file)
        elif kind == 8:
            file.seek(_unsigned(file), io.SEEK_CUR)
        elif kind == 12:
            fields[number] = _struct(file)
        elif kind not in (1, 2):
            raise ValueError("a stored table has a damaged page")
    return fields


def _signed(file: io.BytesIO) -> int:
    number = _unsigned(file)
    return (number >> 1) ^ -(number & 1)


def _unsigned(file: io.BytesIO) -> int:
    number = 0
    for shift in range(0, 35, 7):
        byte = file.read(1)[0]
        number |= (byte & 127) << shift
        if byte < 128:
            return number
    raise ValueError("a stored table has a damaged page")
