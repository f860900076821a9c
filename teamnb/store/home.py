"""The home folder: private to its user, ignored by git, and the lock files inside it."""

import errno
import os
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO
from weakref import WeakSet

import psutil

from teamnb.domain.errors import DiskError, StoreError
from teamnb.store import locks

DATABASE, CHECKED = "teamnb.db", "teamnb.db-checked"
_OURS = {
    ".gitignore", "write.lock", "holders", "workspaces", "attachments", "certificates", "joined", "harness",
    "mcp-*.token", DATABASE, CHECKED, f"{DATABASE}-wal", f"{DATABASE}-shm", f"{DATABASE}-journal",
}  # fmt: skip

# SQLite's write-ahead log needs memory shared by all its users, which only a local disk gives.
_LOCAL_DISKS = frozenset(
    {"apfs", "bcachefs", "btrfs", "exfat", "ext2", "ext3", "ext4", "f2fs", "hfs", "ntfs", "overlay", "ramfs"}
    | {"refs", "tmpfs", "ufs", "vfat", "xfs", "zfs"}
)


def prepare(home: Path) -> None:
    """Create the folder and an empty database file, or check that they can be used."""
    try:
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not (home / DATABASE).exists():
            _claim(home)
            open_private(home / DATABASE).close()
        (home / "holders").mkdir(mode=0o700, exist_ok=True)
        # SQLite would open it read-only, and leave a log with the same mode, which no later writer could use.
        if not os.access(home / DATABASE, os.W_OK):
            raise PermissionError(errno.EACCES, f"{DATABASE} is read-only")
    except OSError as error:
        raise unusable(home, error) from None


def _claim(home: Path) -> None:
    """A folder that already holds the user's own files keeps its permissions, and hides only ours from git."""
    alone = set(os.listdir(home)) <= _OURS
    if alone:
        home.chmod(0o700)
    ignore = home / ".gitignore"
    present = ignore.read_bytes() if ignore.exists() else b""
    wanted = [b"*"] if alone and not present else [f"/{name}".encode() for name in sorted(_OURS - {ignore.name})]
    if b"*" not in present.split() and (missing := [line for line in wanted if line not in present.split()]):
        with open_private(ignore) as file:
            file.write(b"\n" * bool(present) + b"\n".join(missing) + b"\n")


def is_absent(path: Path) -> bool:
    """`Path.exists()` is also false for a path that may not be looked at, and that needs another message."""
    try:
        path.stat()
    except (OSError, ValueError) as error:
        return not isinstance(error, PermissionError)
    return False


def unusable(home: Path, error: OSError) -> StoreError:
    if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return DiskError(f"Cannot write in {home}: {error.strerror}. The disk is full. Free some space and try again.")
    return StoreError(
        f"Cannot use {home} as the home folder: {error.strerror}. Give Hub(home=...) or TEAMNB_HOME a folder "
        "that you can write to."
    )


def open_private(path: Path) -> BinaryIO:
    return open(path, "ab", buffering=0, opener=lambda name, flags: os.open(name, flags, 0o600))


_locks: WeakSet[BinaryIO] = WeakSet()


def open_lock(path: Path) -> BinaryIO:
    """A file whose lock ends with this process, even if a child that it forked lives on."""
    file = open_private(path)
    _locks.add(file)
    return file


def _disown_locks() -> None:
    for file in tuple(_locks):
        file.close()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_disown_locks)


def write_atomically(target: Path, content: bytes | Iterable[bytes]) -> None:
    """A crash leaves the old file or the new one, never part of either."""
    draft = target.with_name(f".{os.urandom(6).hex()}.part")
    try:
        mode = target.stat().st_mode & 0o777 if target.exists() else 0o600
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.writelines([content] if isinstance(content, bytes) else content)
        draft.chmod(mode)  # The umask may have narrowed it.
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def on_local_disk(home: Path) -> bool:
    above = {str(each) for each in (home, *home.parents)}
    mounts = [each for each in psutil.disk_partitions(all=True) if each.mountpoint in above]
    # Of two mounts at one point, the later one is the visible one.
    nearest = max(reversed(mounts), key=lambda each: len(each.mountpoint), default=None)
    return nearest is not None and nearest.fstype.lower() in _LOCAL_DISKS and "remote" not in nearest.opts


class Presence:
    """A lock that the system releases when this process dies, so others can tell at once."""

    def __init__(self, home: Path, holder: str) -> None:
        self._path = home / "holders" / holder
        try:
            self._file = open_lock(self._path)
        except OSError as error:
            raise unusable(home, error) from None
        locks.take(self._file)

    def close(self) -> None:
        if not self._file.closed:  # In a forked child it is, and the parent is still there.
            self._file.close()
            _remove(self._path)


def _remove(lock: Path) -> None:
    with suppress(OSError):  # One that is left is not locked, which says the same.
        lock.unlink()


def has_died(home: Path, holder: str) -> bool:
    """Whether a holder on this machine is gone. Its lock file is removed if so."""
    path = home / "holders" / holder
    try:
        with open(path, "r+b") as file:
            if not locks.take(file, wait=False):
                return False
    except FileNotFoundError:
        return True
    _remove(path)
    return True
