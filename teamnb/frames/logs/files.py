"""Reading the records of JSON and JSONL files."""

import json
import re
import stat
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from teamnb.domain.errors import InvalidError, LimitError, NotFoundError
from teamnb.store.home import is_absent

_SUFFIXES = (".json", ".jsonl", ".ndjson")
_NEXT = re.compile(r"[^\s\ufeff]")
_decode = json.JSONDecoder(strict=False).raw_decode


def files_at(root: Path) -> list[Path]:
    """The file itself, or a folder's JSON files at any depth, with run2 before run10. Hidden ones are not logs."""
    if is_absent(root):
        raise NotFoundError(f"No file or folder {root}. Give the path of a JSON or JSONL log, or of a folder of them.")
    if not root.is_dir():
        return [root]
    found = [
        each
        for each in root.rglob("*")
        if each.suffix.lower() in _SUFFIXES
        and each.is_file()
        and not any(part.startswith(".") for part in each.relative_to(root).parts)
    ]
    if not found:
        raise NotFoundError(f"{root} has no {', '.join(_SUFFIXES)} files. Give a file's own path to read any other.")
    return sorted(found, key=lambda each: re.sub(r"\d+", lambda digits: digits.group().zfill(20), each.as_posix()))


def records_in(file: Path, max_bytes: int) -> Iterator[tuple[int, Any]]:
    """Each JSON value and its line. One reader serves JSON and JSONL, whatever the suffix says."""
    text = _text_of(file, max_bytes)
    if not _NEXT.search(text):
        warnings.warn(f"{file} is empty.", stacklevel=5)
    start, end, line = 0, 0, 1
    while following := _NEXT.search(text, end):
        line += text.count("\n", start, following.start())
        start = following.start()
        try:
            record, end = _decode(text, start)
        except json.JSONDecodeError as error:
            raise InvalidError(
                f"{file} is not valid JSON at line {error.lineno}, column {error.colno}, in the record that begins on "
                f"line {line}: {error.msg}, at {text[error.pos : error.pos + 20]!r}. Mend or remove that record."
            ) from None
        except (ValueError, RecursionError) as error:
            raise InvalidError(f"{file}, line {line}, cannot be read: {error}. Mend or remove that record.") from None
        yield line, record


def _text_of(file: Path, max_bytes: int) -> str:
    try:
        if not stat.S_ISREG((found := file.stat()).st_mode):
            raise InvalidError(f"{file} is not a plain file. Save what it holds to one.")
        if (size := found.st_size) > max_bytes:
            raise LimitError(f"{file} has {size:,} bytes, and max_bytes is {max_bytes:,}. Split it, or raise that.")
        data = file.read_bytes()
        return data.decode(json.detect_encoding(data))
    except OSError as error:
        raise InvalidError(f"Cannot read {file}: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InvalidError(f"{file} is not UTF-8 text, as JSON must be (line {line}). Save it as UTF-8.") from None
