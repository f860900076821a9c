"""The home folders that a dashboard shows. Each is opened when it is first looked at, and none is created."""

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from teamnb.api.hub import Hub
from teamnb.api.inside import engine_of
from teamnb.api.lookup import passive_hub
from teamnb.store.home import DATABASE
lazy from teamnb.dashboard.sample import furnish

_DEPTH = 3
_SKIPPED = ("node_modules", "site-packages", "__pycache__")


class Homes:
    """One home folder and, with `under`, also those beside the notebooks in that folder."""

    def __init__(self, home: Path, under: Path | None = None) -> None:
        self._home, self._under = home, under
        self._hubs: dict[Path, Hub] = {}
        self._sample: Hub | None = None
        self._lock, self._open = threading.Lock(), ExitStack()

    def found(self) -> dict[str, Path]:
        """Those that exist, by a short name, the one that changed last first."""
        paths = dict.fromkeys([self._home, *(_beside_notebooks(self._under) if self._under else ())])
        existing = sorted((path for path in paths if os.path.exists(path / DATABASE)), key=_changed, reverse=True)
        return {self._name(path): path for path in existing}

    def _name(self, path: Path) -> str:
        return path.relative_to(self._under).as_posix() if self._under and self._under in path.parents else str(path)

    def hub(self, path: Path) -> Hub:
        with self._lock:
            hub = self._hubs.get(path)
            if hub is None or engine_of(hub).store.deleted:
                if hub:
                    hub.close()
                hub = self._hubs[path] = self._open.enter_context(passive_hub(path))
            return hub

    def sample(self) -> Hub:
        """A hub of one scripted room, in a folder that goes when the dashboard closes."""
        with self._lock:
            if self._sample is None:
                folder = self._open.enter_context(TemporaryDirectory(prefix="teamnb-sample-"))
                self._sample = furnish(self._open.enter_context(Hub(folder, max_attempts=1)))
            return self._sample

    def close(self) -> None:
        with self._lock:
            self._open.close()


def _beside_notebooks(root: Path) -> Iterator[Path]:
    for folder, folders, _ in root.walk():
        if ".teamnb" in folders:
            yield folder / ".teamnb"
        deep = len(folder.relative_to(root).parts) >= _DEPTH
        folders[:] = [name for name in folders if not (deep or name.startswith(".") or name in _SKIPPED)]


def _changed(home: Path) -> float:
    with suppress(OSError):  # The log goes when the last hub closes, which can be at any moment.
        if (log := (home / f"{DATABASE}-wal").stat()).st_size:
            return log.st_mtime
    with suppress(OSError):
        return (home / DATABASE).stat().st_mtime
    return 0
