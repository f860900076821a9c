"""A handle on one message."""

from datetime import UTC, datetime
from pathlib import Path

from teamnb.agents import attachments
from teamnb.api.notices import say
from teamnb.api.seat import Seat
from teamnb.api.waiting import Waiter
from teamnb.domain.previews import excerpt
from teamnb.operations import messages
from teamnb.operations.inbox import Delivery
from teamnb.operations.messages import MessageRow


class Message:
    """Something said in a room.

    Attributes:
        id: Its number in frames and on the board.
        sender: Who said it; `room/member` if they are in another room.
        to: The members it was for.
        reply_to: The id of the message that it answers.
    """

    def __init__(self, seat: Seat, row: MessageRow, deliveries: list[Delivery] | None = None) -> None:
        self._seat, self._deliveries, self._files = seat, deliveries, row.attachments
        self.id, self.text, self.reply_to = row.id, row.text, row.reply_to
        self.sender, self.to = row.sender, row.to
        self.time = datetime.fromtimestamp(row.time, UTC)

    @property
    def attachments(self) -> list[Path]:
        """Its files, to read. From a hub elsewhere, they are fetched first."""
        return attachments.fetch(self._seat.channel, self.id, self._files)

    @property
    def deliveries(self) -> list[Delivery]:
        """For each member it was for: `.member` and `.state`.

        The state is `queued` (accepted, not yet answered) or `recorded` (nobody was woken, for `.reason`).
        """
        if self._deliveries is None:
            self._deliveries = self._seat.channel.call(messages.message_deliveries, self.id)
        return self._deliveries

    @property
    def _awaited(self) -> list[int]:
        return [each.id for each in self.deliveries if each.id]

    def replies(self, timeout: float | None = None) -> list[Message]:
        """Wait for the members it was queued for, and return their replies. If any is missing, it says why."""
        outcome = Waiter(self._seat, self._awaited, timeout).block()
        if not outcome and not self._seat.channel.actor.run:
            say(f"Not everyone has replied ({outcome.reason}). {outcome.message}")
        return [
            Message(self._seat, row)
            for row in self._seat.channel.call(messages.message_replies, self.id, self._awaited)
        ]

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        to = f" to {', '.join(self.to)}" if self.to else ""
        return f"<Message {self.id} from {self.sender}{to}: {excerpt(self.text, 1000)}>"
