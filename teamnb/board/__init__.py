"""The live board. Widgets load only when one is made, so the dashboard and exports do without them."""

lazy import IPython.display

lazy from teamnb.api.hub import Hub
lazy from teamnb.api.room import Room
lazy from teamnb.board.saving import in_kernel
lazy from teamnb.board.session import Session
lazy from teamnb.board.snapshot import html_of
lazy from teamnb.board.widget import Board
lazy from teamnb.domain.errors import NotAllowedError

__all__ = ["Board", "of_hub", "of_room", "show", "snapshot_of"]


def of_room(room: Room, part: str) -> Board:
    """A widget of a room's `board`, or of its `roster`, `task_board`, `timeline` or `chat` alone."""
    return Board(Session(None, room, part))


def of_hub(hub: Hub) -> Board:
    """A widget that lists a hub's rooms and agents, and opens any room."""
    return Board(Session(hub, None, "board"))


def show(room: Room) -> None:
    """Display a room: as its board in a notebook, and as text in a terminal or to one who may not read it."""
    try:
        shown = of_room(room, "board") if in_kernel() else None
    except NotAllowedError:
        shown = None
    IPython.display.display(shown or {"text/plain": repr(room)}, raw=shown is None)  # type: ignore[no-untyped-call]


def snapshot_of(room: Room, part: str = "board") -> str:
    """A room's board at this moment, as static HTML with no script in it."""
    return html_of(Session(None, room, part).picture())
