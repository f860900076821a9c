"""Checking a store before it is used: once for each change to its file, rather than at every opening."""

import os
import sqlite3
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

from teamnb.domain.errors import StoreError
from teamnb.store import faults
from teamnb.store.home import CHECKED, write_atomically
from teamnb.store.migrations import SCRIPTS, version_of

Connect = Callable[[str], sqlite3.Connection]

# Checking takes time in proportion to size. In a larger store, damage is found by the query that meets it.
_LARGEST_CHECKED = 16 * 2**20


def inspect(path: Path, connect: Connect) -> int:
    """The store's format, found without changing a file that may be refused."""
    if not _has_log(path) and _is_vouched_for(path):
        return len(SCRIPTS)
    # A writing connection would fold a leftover log into the file, and a reading one would create a log.
    with closing(connect("ro" if _has_log(path) else "rw")) as connection:
        version = version_of(connection, path)
        if path.stat().st_size <= _LARGEST_CHECKED:
            (finding,) = connection.execute("PRAGMA quick_check(1)").fetchone()
            if finding != "ok":
                raise StoreError(f"{path}: {finding.splitlines()[-1]}. {faults.DAMAGED}")
        return version


def vouch_for(path: Path, opened: os.stat_result, connect: Connect) -> None:
    """Check a store that has just been closed, and note that it passed. If it did not, the next opening says why."""
    with suppress(OSError, sqlite3.Error, StoreError):
        ours_alone = os.path.samestat(opened, path.stat()) and not _has_log(path)
        if ours_alone and not _is_vouched_for(path) and inspect(path, connect) == len(SCRIPTS):
            # File times advance in ticks. Set back a little, this one differs from that of a write in the same tick.
            found = path.stat()
            os.utime(path, ns=(found.st_atime_ns, found.st_mtime_ns - 1000))
            write_atomically(path.with_name(CHECKED), _stamp(path))


def _has_log(path: Path) -> bool:
    return Path(f"{path}-wal").exists()


def _is_vouched_for(path: Path) -> bool:
    try:
        return path.with_name(CHECKED).read_bytes() == _stamp(path)
    except OSError:
        return False


def _stamp(path: Path) -> bytes:
    found = path.stat()
    return f"{len(SCRIPTS)} {found.st_ino} {found.st_size} {found.st_mtime_ns} {found.st_ctime_ns}\n".encode()
