"""What SQLite's errors mean, and what to do about each."""

import sqlite3
from pathlib import Path

from teamnb.domain.errors import DiskError, InvalidError, LimitError, StoreError, TeamError

DAMAGED = "It is damaged. Restore it from a copy, or use another home folder."
_ADVICE: dict[str, tuple[type[TeamError], str]] = {
    "FULL": (DiskError, "The disk is full. Free some space and try again; what was stored before is intact."),
    "IOERR": (DiskError, "The disk failed or is full. Check it and try again; what was stored before is intact."),
    "READONLY": (DiskError, "It cannot be written. Check the folder's permissions, or use another home folder."),
    "CANTOPEN": (DiskError, "It cannot be opened. Check the folder's permissions, or use another home folder."),
    "BUSY": (DiskError, "Another program has kept it locked. Close that program and try again."),
    "PROTOCOL": (DiskError, "Its locks do not work as they should. Try again, or use a home on a local disk."),
    "CORRUPT": (StoreError, DAMAGED),
    "NOTADB": (StoreError, "It is damaged, or not a teamnb store. Restore it from a copy, or use another home folder."),
    "TOOBIG": (LimitError, "One row holds a billion bytes at most. Put the value in a file, and pass its path."),
}


def _code(error: BaseException) -> str:
    if code := getattr(error, "sqlite_errorname", None):
        return str(code.split("_")[1])
    # Python's own module raises these two, with no code.
    if isinstance(error, sqlite3.OperationalError) and str(error).startswith("Could not decode to UTF-8"):
        return "CORRUPT"
    return "TOOBIG" if isinstance(error, OverflowError) and "INT_MAX" in str(error) else ""


def is_damage(error: BaseException) -> bool:
    return _code(error) in ("CORRUPT", "NOTADB")


def explained(error: BaseException, path: Path) -> BaseException:
    """The error to raise in place of one from the store at `path`, or the same one if it is not the store's."""
    if isinstance(error, UnicodeEncodeError):
        return InvalidError(f"The text holds {error.object[error.start]!r}, which is not valid Unicode.")
    if isinstance(error, OverflowError) and "SQLite INTEGER" in str(error):
        return InvalidError("A whole number in this call is too large to store. Keep it below 2**63.")
    if _code(error) not in _ADVICE:
        return error
    kind, advice = _ADVICE[_code(error)]
    return kind(f"{path}: {str(error)[:100]}. {advice}")
