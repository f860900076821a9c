"""The live board. Widgets load only when one is made, so the dashboard and exports do without them."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from teamnb.api.hub import Hub
    from teamnb.api.room import Room
    from teamnb.board.widget import Board

__all__ = ["Board", "of_hub", "of_room", "show", "snapshot_of"]


def of_room(room: "Room", part: str) -> "Board":
    """A widget of a room's `board`, or of its `roster`, `task_board`, `timeline` or `chat` alone."""
    from teamnb.board.session import Session
    from teamnb.board.widget import Board

    return Board(Session(None, room, part))


def of_hub(hub: "Hub") -> "Board":
    """A widget that lists a hub's rooms and agents, and opens any room."""
    from teamnb.board.session import Session
    from teamnb.board.widget import Board

    return Board(Session(hub, None, "board"))


def show(room: "Room") -> None:
    """Display a room: as its board in a notebook, and as text in a terminal or to one who may not read it."""
    from IPython.display import display

    from teamnb.board.saving import in_kernel
    from teamnb.domain.errors import NotAllowedError

    try:
        shown = of_room(room, "board") if in_kernel() else None
    except NotAllowedError:
        shown = None
    display(shown or {"text/plain": repr(room)}, raw=shown is None)  # type: ignore[no-untyped-call]


def snapshot_of(room: "Room", part: str = "board") -> str:
    """A room's board at this moment, as static HTML with no script in it."""
    from teamnb.board.session import Session
    from teamnb.board.snapshot import snapshot

    return snapshot(Session(None, room, part).picture())


def __getattr__(name: str) -> Any:
    if name != "Board":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from teamnb.board.widget import Board

    return Board
