"""A progress bar for a wait that takes a while and has no board to watch."""

import time
from typing import Any

lazy from tqdm.auto import tqdm

from teamnb.api.notices import is_watched
from teamnb.api.seat import Seat
from teamnb.operations import standing

_PATIENCE = 1.0


class Progress:
    def __init__(self, seat: Seat, ids: list[int] | None) -> None:
        self._seat, self._ids = seat, ids
        self._wanted = is_watched() and not seat.channel.actor.run
        self._shows_at = time.monotonic() + _PATIENCE
        self._bar: Any = None
        self._done_before: int | None = None

    def __enter__(self) -> None:
        pass

    def update(self) -> None:
        if not self._wanted or self._seat.id in self._seat.engine.watched:
            return
        left, total = self._seat.channel.call(standing.open_count, self._ids)
        if self._done_before is None:
            self._done_before = total - left if self._ids is None else 0
        if self._bar is None and time.monotonic() > self._shows_at:
            self._bar = tqdm(desc=self._seat.name, unit="task", leave=False, total=total - self._done_before)
        if self._bar is not None:
            self._bar.total, self._bar.n = total - self._done_before, total - left - self._done_before
            self._bar.refresh()

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            # An unfinished notebook bar would stay, in red.
            self._bar.n = self._bar.total
            self._bar.close()
