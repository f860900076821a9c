"""A room as a file: for another teamnb, for a reader, or for other tools."""

import importlib
import os
from contextlib import closing
from pathlib import Path

from teamnb.domain.errors import InvalidError, StoreError
from teamnb.operations.channel import Channel
from teamnb.store.home import write_atomically
lazy from teamnb.exports.copy import copy_of

File = str | os.PathLike[str]

_WRITERS = {".teamnb": "archive", ".html": "report", ".md": "markdown", ".ipynb": "notebook", ".jsonl": "chat"}


def path_of(path: object, what: str) -> Path:
    if not isinstance(path, str | os.PathLike) or "\0" in str(path):
        raise InvalidError(f"{what} takes the path of a file, not {path!r:.100}.")
    return Path(os.path.expanduser(path))


def export(channel: Channel, path: File) -> Path:
    """Write what the channel's member may see of its room, in the format that the suffix names."""
    target = path_of(path, "export()")
    if target.suffix.lower() not in _WRITERS:
        raise InvalidError(f"Cannot tell a format from {target.name!r}. End its name in one of {', '.join(_WRITERS)}.")
    writer = importlib.import_module(f"{__name__}.{_WRITERS[target.suffix.lower()]}")
    copy = copy_of(channel)
    try:
        with closing(copy.db):
            target.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(target.resolve(), (text.encode(errors="replace") for text in writer.write(copy)))
    except OSError as error:
        raise StoreError(f"Cannot write {target}: {error.strerror}. Any file that was there is intact.") from None
    return target
