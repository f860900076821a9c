"""Looking at a room: frames and widgets."""

from typing import cast

from teamnb.api.room.base import RoomBase
from teamnb.api.showing import shown_if_dropped
lazy from teamnb import board
lazy from teamnb.api.room import Room
lazy from teamnb.board import Board
lazy from teamnb.frames import RoomFrames


class Views(RoomBase):
    @property
    def frames(self) -> RoomFrames:
        """The room's records as DataFrames: `room.frames.tasks()`, `.runs()`, `.failures()` and more."""
        return RoomFrames(self._seat.channel)

    @shown_if_dropped
    def board(self) -> Board:
        """The live board: roster, tasks, timeline and chat. The team works on in the background."""
        return self._widget("board")

    @shown_if_dropped
    def roster(self) -> Board:
        """The board's members alone, as a widget."""
        return self._widget("roster")

    @shown_if_dropped
    def task_board(self) -> Board:
        """The board's tasks alone, as a widget."""
        return self._widget("task_board")

    @shown_if_dropped
    def timeline(self) -> Board:
        """The board's events alone, as a widget."""
        return self._widget("timeline")

    @shown_if_dropped
    def chat(self) -> Board:
        """The board's conversation alone, as a widget."""
        return self._widget("chat")

    def _widget(self, part: str) -> Board:
        return board.of_room(cast("Room", self), part)

    def _ipython_display_(self) -> None:
        board.show(cast("Room", self))
