"""A thread for each hub that has a board on screen. It keeps those boards up to date, and ends with the last."""

import threading
import time

lazy from teamnb.api.engine import Engine
lazy from teamnb.board.widget import Board
lazy from teamnb.domain.records import Actor

TICK = 0.04
# After this long with nothing to send, it looks less often. A write in this process still wakes it at once.
_LINGER, _QUIET_TICK = 2.0, 0.125
# Without a browser, nothing ever says that a board has left the screen.
_MOST_UNSEEN = 12
# A hub across the network says when it changes, so it is seldom asked.
_REMOTE_POLL = 5.0

_awake: dict[Engine, list[Board]] = {}
_lock = threading.RLock()


def wake(board: Board) -> None:
    engine = board._session.engine
    with _lock:
        if engine not in _awake:
            _awake[engine] = []
            threading.Thread(target=_run, args=[engine], name="teamnb-boards", daemon=True).start()
        boards = _awake[engine]
        if board not in boards:
            boards.append(board)
        for unseen in [each for each in boards if not each._seen][:-_MOST_UNSEEN]:
            boards.remove(unseen)
        note_watched(engine)


def rest(board: Board) -> None:
    engine = board._session.engine
    with _lock:
        if board in _awake.get(engine, ()):
            _awake[engine].remove(board)
        note_watched(engine)


def awake() -> list[Board]:
    with _lock:
        return [board for boards in _awake.values() for board in boards]


def note_watched(engine: Engine) -> None:
    """Tell a hub which of its rooms are on a board, so that a wait on them shows no progress bar."""
    with _lock:
        engine.watched = {each.id for board in _awake.get(engine, ()) if (each := board._session.follower)}


def _run(engine: Engine) -> None:
    store, news = engine.store, threading.Event()
    latest: dict[Actor | None, int] = {}
    asked = active = 0.0

    def listener(_: object) -> None:
        if not news.is_set():
            news.set()

    store.listeners.append(listener)
    while boards := _still_awake(engine):
        now, said = time.monotonic(), sum(board._session.number for board in boards)
        if news.is_set() or not store.remote or now > asked + _REMOTE_POLL:
            news.clear()
            latest, asked = {}, now
        for board in boards:
            board._update(latest)
        if said != sum(board._session.number for board in boards):
            active = now
        if now < active + _LINGER or news.is_set():
            time.sleep(TICK)
        else:
            news.wait(_QUIET_TICK)
    store.listeners.remove(listener)


def _still_awake(engine: Engine) -> list[Board]:
    with _lock:
        return list(_awake[engine] or _awake.pop(engine))
