"""A room's messages and requests."""

from collections.abc import Iterable

from teamnb.agents import attachments
from teamnb.api.agent import Named
from teamnb.api.arguments import key_of, name_of, names_of, several, text_of
from teamnb.api.message import Message
from teamnb.api.request import Request
from teamnb.api.room.base import RoomBase
from teamnb.operations import files, messages, requests


class Talk(RoomBase):
    def say(
        self,
        text: str,
        *,
        to: Named | Iterable[Named] | None = None,
        attach: attachments.File | Iterable[attachments.File] = (),
        key: str | None = None,
    ) -> Message:
        """Post a message. `.replies()` on what it returns waits for the answers.

        Args:
            text: The message. `@name` in it works like `to`.
            to: Who should answer; `"room/member"` reaches another room. If nobody is named, every agent does.
            attach: Files, copied into each recipient's workspace. Models see images as images.
            key: Send only once: the same key and content again returns the first message.
        """
        recipients = names_of(to, "to")
        contents = attachments.read(several(attach), self._seat.engine.store.settings)
        receipt = self._call(files.message_post, text_of(text, "A message"), recipients, contents, key_of(key))
        return self._sent(receipt)

    def discuss(self, text: str, *, rounds: int = 2, among: Iterable[Named] | None = None) -> Message:
        """Have agents speak in turn, `rounds` times each, hearing one another. `.replies()` gives what they said."""
        speakers = names_of(among, "among")
        return self._sent(self._call(messages.discussion_start, text_of(text, "The topic"), rounds, speakers))

    def _sent(self, receipt: messages.Receipt) -> Message:
        queued = [each.id for each in receipt.deliveries if each.id]
        self._seat.gave(queued, start=bool(queued))
        for room in receipt.other_rooms:
            self._seat.engine.controller.keeper.activate(room)
        return Message(self._seat, receipt.message, receipt.deliveries)

    def ask(self, to: Named, text: str) -> Request:
        """Put a question that only `to` can answer. `.wait()` on the request, then read `.response`."""
        id = self._call(messages.question_put, name_of(to, "to"), text_of(text, "A question"))
        request = Request(self._seat, self._call(requests.request_read, id))
        self._seat.gave(request._awaited)
        return request

    def history(self, *, before: Message | int | None = None, limit: int = 50) -> list[Message]:
        """A page of messages, oldest first: the newest, or those before a message. They count as read."""
        page = self._call(messages.message_page, before.id if isinstance(before, Message) else before, limit)
        if page and not self._seat.channel.actor.run:
            self._call(messages.unread_clear, page[-1].id)
        return [Message(self._seat, row) for row in page]

    @property
    def unread(self) -> int:
        """How many messages from others have come since you last read."""
        return self._call(messages.unread_count)

    def requests(self) -> list[Request]:
        """What waits for a decision or an answer, oldest first."""
        return [Request(self._seat, row) for row in self._call(requests.request_list)]
