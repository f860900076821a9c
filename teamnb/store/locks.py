"""Locks on open files. The system releases one when its file is closed, or its process dies."""

import sys
from typing import BinaryIO

if sys.platform == "win32":
    import portalocker

    def take(file: BinaryIO, wait: bool = True) -> bool:
        try:
            portalocker.lock(file, portalocker.LOCK_EX if wait else portalocker.LOCK_EX | portalocker.LOCK_NB)
        except portalocker.AlreadyLocked:
            if wait:
                raise
            return False
        return True

    def release(file: BinaryIO) -> None:
        portalocker.unlock(file)

else:
    # These are portalocker's own calls. Every commit makes them, and its wrappers take several times as long.
    import fcntl

    def take(file: BinaryIO, wait: bool = True) -> bool:
        try:
            fcntl.flock(file, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError, PermissionError:
            if wait:
                raise
            return False
        return True

    def release(file: BinaryIO) -> None:
        fcntl.flock(file, fcntl.LOCK_UN)
