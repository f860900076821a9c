"""One thread that keeps every board of this process up to date, and ends when none is on screen."""

import threading
import time
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from teamnb.api.engine import Engine
    from teamnb.board.widget import Board

TICK = 0.05
# Without a browser, nothing ever says that a board has left the screen.
_MOST_UNSEEN = 12

_awake: list["Board"] = []
_watched: set[tuple["Engine", int]] = set()
_lock = threading.RLock()
_thread: threading.Thread | None = None


def wake(board: "Board") -> None:
    global _thread
    with _lock:
        if board not in _awake:
            _awake.append(board)
        for unseen in [each for each in _awake if not each._seen][:-_MOST_UNSEEN]:
            _awake.remove(unseen)
        note_watched()
        if _thread is None:
            _thread = threading.Thread(target=_run, name="teamnb-boards", daemon=True)
            _thread.start()


def rest(board: "Board") -> None:
    with _lock:
        if board in _awake:
            _awake.remove(board)
        note_watched()


def awake() -> list["Board"]:
    return list(_awake)


def note_watched() -> None:
    """Tell each hub which of its rooms are on a board, so that a wait on them shows no progress bar."""
    with _lock:
        now = {(board._session.engine, each.id) for board in _awake if (each := board._session.follower)}
        for engine, room in _watched - now:
            engine.watched.discard(room)
        for engine, room in now:
            engine.watched.add(room)
        _watched.clear()
        _watched.update(now)


def _run() -> None:
    global _thread
    while True:
        time.sleep(TICK)
        with _lock:
            if not (boards := awake()):
                _thread = None
                return
        latest: dict[tuple[int, int], int] = {}
        for board in boards:
            board._update(latest)
