"""The home folder: private to its user, ignored by git, and the lock files inside it."""

import os
from pathlib import Path
from typing import BinaryIO

import portalocker
import psutil

from teamnb.domain.errors import StoreError

DATABASE = "teamnb.db"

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
            home.chmod(0o700)
            # A home that already holds the user's own files must not hide them from git.
            ours = ["*"] if set(os.listdir(home)) <= _OURS else [f"/{name}" for name in sorted(_OURS)]
            if not (home / ".gitignore").exists():
                with open_private(home / ".gitignore") as file:
                    file.write("\n".join([*ours, ""]).encode())
            open_private(home / DATABASE).close()
        (home / "holders").mkdir(mode=0o700, exist_ok=True)
    except OSError as error:
        raise unusable(home, error) from None


_OURS = {".gitignore", "write.lock", "holders", "workspaces", "attachments", "certificates"} | {
    DATABASE + suffix for suffix in ("", "-wal", "-shm", "-journal")
}


def unusable(home: Path, error: OSError) -> StoreError:
    return StoreError(
        f"Cannot use {home} as the home folder: {error.strerror}. Give Hub(home=...) or TEAMNB_HOME a folder "
        "that you can write to."
    )


def open_private(path: Path) -> BinaryIO:
    return open(path, "ab", buffering=0, opener=lambda name, flags: os.open(name, flags, 0o600))


def on_local_disk(home: Path) -> bool:
    mounts = [each for each in psutil.disk_partitions(all=True) if home.is_relative_to(each.mountpoint)]
    # Of two mounts at one point, the later one is the visible one.
    nearest = max(reversed(mounts), key=lambda each: len(each.mountpoint), default=None)
    return nearest is not None and nearest.fstype.lower() in _LOCAL_DISKS and "remote" not in nearest.opts


class Presence:
    """A lock that the system releases when this process dies, so others can tell at once."""

    def __init__(self, home: Path, holder: str) -> None:
        self._path = home / "holders" / holder
        self._file = open_private(self._path)
        portalocker.lock(self._file, portalocker.LOCK_EX)

    def close(self) -> None:
        self._file.close()
        self._path.unlink(missing_ok=True)


def has_died(home: Path, holder: str) -> bool:
    """Whether a holder on this machine is gone. Its lock file is removed if so."""
    path = home / "holders" / holder
    try:
        with open(path, "r+b") as file:
            portalocker.lock(file, portalocker.LOCK_EX | portalocker.LOCK_NB)
    except portalocker.LockException:
        return False
    except FileNotFoundError:
        return True
    path.unlink(missing_ok=True)
    return True
