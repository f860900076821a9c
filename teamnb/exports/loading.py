"""Opening a `.teamnb` file as a room that can only be read."""

import shutil
import tempfile
import weakref
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Concatenate, NoReturn

from teamnb.api.hub import Hub
from teamnb.api.inside import engine_of
from teamnb.api.room import Room
from teamnb.api.seat import Seat
from teamnb.domain.errors import ConflictError, InvalidError
from teamnb.domain.records import Actor
from teamnb.exports import File, path_of
from teamnb.operations import messages
from teamnb.operations.channel import LocalChannel
from teamnb.operations.declare import OPERATIONS
from teamnb.runtime.keeper import Keeper
from teamnb.store import home
from teamnb.store.transaction import Tx
lazy from teamnb.exports import archive, copy


def load(path: File, *, max_bytes: int = 2**30) -> Room:
    """Open a `.teamnb` file as a read-only room, with its frames, board, plots and attachments.

    The file can be a stranger's. Nothing in it is run, nobody is contacted, and no hub of yours is touched.

    Args:
        path: A file from `room.export("name.teamnb")`.
        max_bytes: The most that the file, or the values in it once unpacked, may take.
    """
    source = path_of(path, "load()")
    if type(max_bytes) is not int or max_bytes < 1:
        raise InvalidError(f"max_bytes={max_bytes!r}: give a whole number of bytes.")
    with ExitStack() as stack:
        folder = Path(tempfile.mkdtemp(prefix="teamnb-loaded-"))
        stack.callback(shutil.rmtree, folder, ignore_errors=True)
        home.prepare(folder)
        with closing(copy.blank(folder / home.DATABASE)) as db:
            room, _ = archive.read(source, db, max_bytes, folder)
            # No process has this code, so none could ever run these agents.
            db.execute("UPDATE agents SET spec = json_set(spec, '$.code', 'not in the file')")
            (host,) = db.execute("SELECT host FROM rooms WHERE id = ?", (room,)).fetchone()
            # The exporter has left out what it could not see, and whoever holds the file can read the rest.
            db.execute("UPDATE members SET sponsor = NULL")
            db.execute("UPDATE members SET state = 'active' WHERE id = ?", (host,))
            db.commit()
        engine = engine_of(stack.enter_context(Hub(folder)))
        engine.controller.keeper = _Idle(engine.controller)
        channel = _ReadOnly(engine.store, Actor(room, host))
        # Frames and boards hold the channel, and may outlive the room.
        weakref.finalize(channel, stack.pop_all().close)
    return Room(Seat(engine, channel))


def _refuse() -> NoReturn:
    raise ConflictError(
        "This room was loaded from a file, so it is read-only. To run it again, use teamnb.room(name, replay=file)."
    )


class _ReadOnly(LocalChannel):
    # Boards hide their controls for it.
    read_only = True

    def call[**P, R](self, function: Callable[Concatenate[Tx, P], R], /, *args: P.args, **kwargs: P.kwargs) -> R:
        # Reading the history marks it as read, which changes nothing but this temporary copy.
        if OPERATIONS[function].writes and function is not messages.unread_clear:
            _refuse()
        return super().call(function, *args, **kwargs)


class _Idle(Keeper):
    def activate_all(self, wanted: list[int], thorough: bool = False) -> None:
        _refuse()
