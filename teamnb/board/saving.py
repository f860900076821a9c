"""The static copy of a board that a saved notebook keeps.

It is an output of its own, hidden while the live board shows. Replacing the board's own output would take the
keyboard from whoever is typing in it.
"""

import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache

lazy from IPython.display import display, update_display

from teamnb.api.notices import ipython
from teamnb.domain.errors import TeamError
lazy from teamnb.board import pump

_SETTLED = 1.5
# Reopened with a new kernel, the widget's output is only "model not found", and the copy takes its place.
_STYLE = (
    "<style>.jp-OutputArea-child:has(+ .jp-OutputArea-child .tnb-copy):not(:has(.jp-OutputArea-output > *))"
    "{display:none}</style>"
)


def in_kernel() -> bool:
    return hasattr(ipython(), "kernel")


class SavedCopy:
    def __init__(self, token: str, render: Callable[[], str]) -> None:
        self._token, self._render = token, render
        # The last event that the copy shows, once it is displayed. Then the last event seen, and since when.
        self._shows: int | None = None
        self._latest, self._since = 0, 0.0

    def show(self, html: str, latest: int) -> None:
        _refresh_after_each_cell()
        display(self._output(html), raw=True, display_id=self._token)  # type: ignore[no-untyped-call]
        self._shows = latest

    def refresh_when_settled(self, latest: int) -> None:
        if latest != self._latest:
            self._latest, self._since = latest, time.monotonic()
        elif time.monotonic() > self._since + _SETTLED:
            self.refresh(latest)

    def refresh(self, latest: int) -> None:
        if self._shows not in (None, latest):
            self._shows = latest
            update_display(self._output(self._render()), raw=True, display_id=self._token)  # type: ignore[no-untyped-call]

    def _output(self, html: str) -> dict[str, str]:
        return {"text/html": f'<div class="tnb-copy tnb-copy-{self._token}">{_STYLE}{html}</div>', "text/plain": ""}


@cache
def _refresh_after_each_cell() -> None:
    """nbconvert and papermill take only the updates that come while a cell runs."""

    def refresh(_: object) -> None:
        for board in pump.awake():
            with suppress(TeamError):
                board._copy.refresh(board._session.latest())

    ipython().events.register("post_run_cell", refresh)
