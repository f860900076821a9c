"""The per-user folder of model files. A file gets its name there only once it is whole."""

import math
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
lazy import shutil

lazy import portalocker


def cache_folder() -> Path:
    """The folder that all of a user's homes share."""
    default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "teamnb")
    return Path(os.path.expanduser(os.environ.get("TEAMNB_CACHE") or default)).absolute()


def build_once(target: Path, build: Callable[[Path], Path]) -> None:
    """Make `target` from the file that `build(scratch)` returns, unless another process does so first.

    The scratch folder outlives an interruption, so that the next attempt can use what was finished.
    """
    scratch = _scratch(target)
    target.parent.mkdir(parents=True, exist_ok=True)
    with _turn(target):
        if not target.exists():
            scratch.mkdir(exist_ok=True)
            _publish(build(scratch), target)
        discard_scratch(target)


def discard_scratch(target: Path) -> None:
    """Remove what was needed to build `target`."""
    shutil.rmtree(_scratch(target), ignore_errors=True)


def _scratch(target: Path) -> Path:
    return target.with_name(f"{target.name}.partial")


def _publish(built: Path, target: Path) -> None:
    with built.open("rb+") as file:
        os.fsync(file.fileno())
    built.replace(target)


@contextmanager
def _turn(target: Path) -> Iterator[None]:
    lock = portalocker.Lock(target.with_name(f"{target.name}.lock"), timeout=math.inf)
    held = None
    with suppress(portalocker.AlreadyLocked):
        held = lock.acquire(fail_when_locked=True)
    if held is None:
        print(f"Waiting for another process that is preparing {target}.", file=sys.stderr, flush=True)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()
