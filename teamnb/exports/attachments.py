"""Messages' files as rows of a `.teamnb` file: a path, and a piece of its content in base 64."""

import base64
import sqlite3
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

from teamnb.domain.errors import LimitError
from teamnb.domain.inflation import Allowance
from teamnb.exports.copy import Copy
from teamnb.operations import files

TABLE, COLUMNS = "attachments", ["path", "piece"]

_PIECE = 48 * 2**10
# A file and its folder take a block each, however small they are.
_LEAST_ON_DISK = 8192


def rows(copy: Copy) -> Iterator[tuple[str, str]]:
    for path in copy.attached:
        if (content := copy.attachment(path)) is not None:
            for at in range(0, len(content) or 1, _PIECE):
                yield path, base64.b64encode(content[at : at + _PIECE]).decode()


def unpack(db: sqlite3.Connection, home: Path | None, max_bytes: int) -> None:
    """Check each file in `db` against its messages and the digest in its path. Given a home folder, keep it there."""
    named = "SELECT value FROM messages, json_each(messages.attachments)"
    if db.execute(f"SELECT 1 FROM {TABLE} WHERE path IS NULL OR path NOT IN ({named})").fetchone():
        raise ValueError("it holds a file that belongs to no message")
    allowance, found = Allowance(max_bytes), db.execute(f"SELECT path, piece FROM {TABLE} ORDER BY rowid")
    for path, pieces in groupby(found, key=lambda row: row[0]):
        content = _joined(pieces, max_bytes // 4)
        allowance.take(max(len(content), _LEAST_ON_DISK))
        if not files.is_path_for(path, content):
            raise ValueError("an attachment is not the file that its path names")
        if home and not files.holds_key(content):
            files.keep(home, {path: content})


def _joined(pieces: Iterable[Any], most: int) -> bytes:
    content = bytearray()
    for _, piece in pieces:
        content += base64.b64decode(str(piece), validate=True)
        if len(content) > most:
            raise LimitError(f"one of its attachments has over {most:,} bytes")
    return bytes(content)
