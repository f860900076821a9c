"""What every part of a Room stands on."""

from teamnb.api.seat import Seat


class RoomBase:
    def __init__(self, seat: Seat) -> None:
        self._seat, self._call = seat, seat.channel.call

    @property
    def name(self) -> str:
        """Its name in its hub."""
        return self._seat.name
