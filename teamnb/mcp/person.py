"""A client that acts as a person: it talks, decides and assigns, and is given no tasks."""

from typing import Any

from teamnb.agents import threads
from teamnb.agents.offers import Offer
from teamnb.agents.outside import tools
from teamnb.agents.outside.tools import Reply
from teamnb.api.seat import Seat
from teamnb.api.watching import until
from teamnb.mcp import inbox
from teamnb.operations import messages, surface

INSTRUCTIONS = (
    "You act for a person in a team's room. room_sync tells you what has happened, and inbox_wait waits for "
    "messages. Speak with message_send, and answer a question with request_answer. guide_read explains the rest."
)


class Person:
    def __init__(self, seat: Seat) -> None:
        self._seat, self._call = seat, seat.channel.call

    async def offered(self) -> list[Offer]:
        return [inbox.OFFER, *tools.offers_of(await threads.in_thread(lambda: self._call(surface.tools_offered)))]

    async def call(self, name: str, arguments: dict[str, Any]) -> Reply:
        if name == "guide_read":
            return inbox.guide_with(INSTRUCTIONS)
        if name == "inbox_wait":
            return await self._wait(inbox.seconds_in(arguments))
        function, parsed = surface.tool_named(name), tools.offer_of(name).parse(arguments)
        return Reply.of(await threads.in_thread(lambda: self._call(function, **parsed)))

    async def _wait(self, seconds: float) -> Reply:
        # Waiting takes nothing, so a call that the client gives up on loses no message.
        await threads.in_thread(lambda: until(self._seat, lambda: self._call(messages.unread_count) > 0, seconds))
        mail: surface.Mail = await threads.in_thread(lambda: self._call(surface.mail_take))
        return Reply.of(mail) if any(mail) else inbox.NOTHING
