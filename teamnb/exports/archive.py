"""The `.teamnb` file: lines of JSON, between a header and a checksum. It is not compressed, so it cannot inflate."""

import hashlib
import json
import re
import sqlite3
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

from teamnb.domain.errors import InvalidError, LimitError, NotFoundError, TeamError
from teamnb.domain.inflation import Allowance
from teamnb.exports import attachments, checking
from teamnb.exports.copy import Copy, insert
from teamnb.operations.copying import EXPORTED
from teamnb.store.transaction import to_json

VERSION = 1
MAX_BYTES = 2**30

_TABLES = (*EXPORTED, "holds")
_HEADER = re.compile(rb'\{"format":"teamnb","version":(\d{1,9})(,"room":(\d{1,16})\}\s*$)?')
_END = re.compile(rb'\n\{"sha256":"([0-9a-f]{64})"\}\s*$')
_LONGEST_HEADING = 4096
# A row holds no list or object, so parsing one takes memory in proportion to its length.
_FLAT = re.compile(rb'\[(?:(?:"(?:[^"\\]++|\\.)*+"|[-+.\w]++)[,\]]){1,200}+')


def write(copy: Copy) -> Iterator[str]:
    digest = hashlib.sha256()
    for line in _lines(copy):
        digest.update(line.encode())
        yield line + "\n"
    yield to_json({"sha256": digest.hexdigest()}) + "\n"


def _lines(copy: Copy) -> Iterator[str]:
    yield to_json({"format": "teamnb", "version": VERSION, "room": copy.room})
    for table in _TABLES:
        rows = copy.db.execute(f"SELECT * FROM {table}")
        yield to_json({"table": table, "columns": [each[0] for each in rows.description]})
        yield from map(to_json, rows)
    if copy.attached:
        yield to_json({"table": attachments.TABLE, "columns": attachments.COLUMNS})
        yield from map(to_json, attachments.rows(copy))


def read(path: Path, db: sqlite3.Connection, max_bytes: int = MAX_BYTES, home: Path | None = None) -> tuple[int, str]:
    """Fill an empty store from a file that may be anyone's, and `home` with its attachments.

    Returns its room's id, and its checksum.
    """
    db.execute(f"CREATE TEMP TABLE {attachments.TABLE} ({', '.join(attachments.COLUMNS)})")
    try:
        with _open(path, max_bytes) as file:
            room, expected = _ends(file, path)
            _Tables(file, max_bytes).read_into(db, expected)
        checking.check(db, room, Allowance(max_bytes))
        attachments.unpack(db, home, max_bytes)
    except LimitError as error:
        raise LimitError(f"{path} is too large to open: {error}. If you trust it, raise load()'s max_bytes.") from None
    except TeamError:
        raise
    except FileNotFoundError:
        raise NotFoundError(f"There is no file {path}. room.export('name.teamnb') writes one.") from None
    except OSError as error:
        raise InvalidError(f"Cannot read {path}: {error.strerror}.") from None
    except (sqlite3.Error, ValueError, OverflowError, RecursionError) as error:
        raise InvalidError(f"{path} is damaged: {str(error)[:300]}. Export the room again.") from None
    return room, expected


def _open(path: Path, max_bytes: int) -> BinaryIO:
    status = path.stat()
    if not stat.S_ISREG(status.st_mode):
        raise InvalidError(f"{path} is not a file. Give the path of one that room.export('name.teamnb') wrote.")
    if status.st_size > max_bytes:
        raise LimitError(f"it has {status.st_size:,} bytes, and the limit is {max_bytes:,}")
    return path.open("rb")


def _ends(file: BinaryIO, path: Path) -> tuple[int, str]:
    header = _HEADER.match(file.readline(_LONGEST_HEADING))
    if header and int(header[1]) > VERSION:
        raise InvalidError(f"{path} has format {int(header[1])}, and this teamnb reads {VERSION}. Upgrade teamnb.")
    if not header or not header[2]:
        raise InvalidError(f"{path} is not a .teamnb file. Give one that room.export('name.teamnb') wrote.")
    file.seek(max(file.seek(0, 2) - 100, 0))
    if not (end := _END.search(file.read(100))):
        raise InvalidError(f"{path} is cut short. Copy or export it again.")
    file.seek(0)
    return int(header[3]), end[1].decode()


class _Tables:
    def __init__(self, file: BinaryIO, max_bytes: int) -> None:
        self._file, self._longest = file, max(max_bytes // 32, _LONGEST_HEADING)
        self._digest = hashlib.sha256()
        self._line = b""

    def _advance(self) -> None:
        self._digest.update(self._line)
        line = self._file.readline(self._longest + 1)
        if len(line) > self._longest:
            raise LimitError(f"one of its rows has over {self._longest:,} bytes")
        # Git or an editor may have changed how lines end.
        self._line = line.rstrip()

    def read_into(self, db: sqlite3.Connection, expected: str) -> None:
        self._advance()
        self._advance()
        left = [*_TABLES, attachments.TABLE]
        while self._line.startswith(b'{"table":') and len(self._line) < _LONGEST_HEADING:
            heading = json.loads(self._line)
            table, columns = heading["table"], heading.get("columns")
            if table not in left or not isinstance(columns, list) or not all(type(each) is str for each in columns):
                raise ValueError(f"it has a table {table!r:.50} that does not belong")
            left.remove(table)
            insert(db, table, columns, self._rows())
        if self._digest.hexdigest() != expected or self._file.read(100).strip():
            raise ValueError("its content does not match its checksum")

    def _rows(self) -> Iterator[Any]:
        self._advance()
        while self._line.startswith(b"["):
            if not _FLAT.fullmatch(self._line):
                raise ValueError("a row is not a flat list of text and numbers")
            yield json.loads(self._line)
            self._advance()
