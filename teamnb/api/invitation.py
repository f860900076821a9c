"""A handle on a token or a letter."""

from datetime import datetime

from teamnb.api.seat import Seat
from teamnb.api.showing import never_failing
from teamnb.domain.errors import NotFoundError
from teamnb.operations import invitations
from teamnb.operations.invitations import InvitationRow


class Invitation:
    """Lets someone ask to join a room. Its repr leaves the letter out, so that a saved notebook does not hold it."""

    def __init__(self, seat: Seat, id: int, letter: str | None = None) -> None:
        self._seat, self.id, self._letter = seat, id, letter

    def _row(self) -> InvitationRow:
        return self._seat.channel.call(invitations.invitation_read, self.id)

    @property
    def letter(self) -> str:
        """The text to send. The hub keeps no copy, so only the handle that `room.invite` returned has it."""
        if self._letter is None:
            raise NotFoundError(f"The text of invitation {self.id} is not stored. Make another with room.invite().")
        return self._letter

    @property
    def kind(self) -> str:
        """`letter` or `token`."""
        return self._row().kind

    @property
    def role(self) -> str:
        """What the person who uses it will be, once admitted."""
        return self._row().role

    @property
    def state(self) -> str:
        """`open`, `used`, `expired` or `revoked`."""
        return self._row().state

    def revoke(self) -> None:
        """Make it useless. Whoever joined with a letter is removed, and their connection closes."""
        self._seat.channel.call(invitations.invitation_revoke, self.id)

    @never_failing
    def __repr__(self) -> str:
        row = self._row()
        until = (
            f", until {datetime.fromtimestamp(row.expires):%Y-%m-%d %H:%M}"
            if row.expires and row.state == "open"
            else ""
        )
        return f"<Invitation {row.id}: {row.state} {row.kind} for {row.name or 'anyone'} as {row.role}{until}>"
