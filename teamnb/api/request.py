"""A handle on something that waits for a decision or an answer."""

import json
from contextlib import suppress
from typing import Any

from teamnb.agents import consents
from teamnb.api.arguments import text_of
from teamnb.api.outcome import Outcome
from teamnb.api.seat import Seat
from teamnb.api.showing import never_failing
from teamnb.api.waiting import Waiter
from teamnb.domain import spelling
from teamnb.domain.errors import InvalidError, TeamError
from teamnb.domain.previews import excerpt
from teamnb.operations import requests
from teamnb.operations.requests import RequestRow

_LONGEST_CALL = 50_000


class Request:
    """A tool approval, a proposal or a question.

    Attributes:
        kind: `approval`, `proposal`, `question` or `admission`.
        text: What is asked, in words.
        asker: The member that asks.
        to: For a question, the only member who can answer it.
        tool: For an approval or a proposal, the tool that would be called.
        arguments: The exact arguments that it would be called with.
    """

    def __init__(self, seat: Seat, row: RequestRow) -> None:
        self._seat, self._row = seat, row
        self.id, self.kind, self.text = row.id, row.kind, row.text
        self.asker, self.to, self.tool = row.asker, row.to, row.tool
        self.arguments: dict[str, Any] | None = None
        # Another machine's agent may have stored anything, and one such call must not hide every other request.
        with suppress(ValueError, RecursionError):
            self.arguments = None if row.arguments is None else json.loads(row.arguments.strip() or "{}")

    @property
    def state(self) -> str:
        """`open`, `approved`, `denied`, `answered` or `withdrawn`."""
        return self._seat.channel.call(requests.request_read, self.id).state

    @property
    def response(self) -> str | None:
        """The answer to a question, or the reason for a refusal, once there is one."""
        return self._seat.channel.call(requests.request_read, self.id).answer

    @property
    def _awaited(self) -> list[int]:
        return self._seat.channel.call(requests.request_work, self.id)

    def approve(self, arguments: dict[str, Any] | None = None) -> None:
        """Allow this one call. Give `arguments` to have it made with those instead, such as an edited plan."""
        try:
            edited = None if arguments is None else json.loads(json.dumps({**arguments}))
        except TypeError as error:
            raise InvalidError(f"arguments= must be a dict of JSON values, like request.arguments: {error}") from None
        site, approved = self._seat.channel.store, self.arguments if edited is None else edited
        consent = consents.give(site, self.tool, approved) if site.remote and self.tool else None
        try:
            self._seat.channel.call(requests.request_approve, self.id, edited)
        except TeamError:
            if consent:
                consent.unlink(missing_ok=True)
            raise
        self._go_on()

    def deny(self, why: str = "") -> None:
        """Refuse. The member is told why, and goes on without it."""
        self._seat.channel.call(requests.request_deny, self.id, text_of(why, "The reason"))
        self._go_on()

    def answer(self, text: str) -> None:
        """Answer a question that was put to you."""
        self._seat.channel.call(requests.request_answer, self.id, text_of(text, "The answer"))
        self._go_on()

    def _go_on(self) -> None:
        self._seat.engine.controller.keeper.activate(self._seat.id)

    def wait(self, timeout: float | None = None) -> Outcome:
        """Wait for an agent to answer this question, or for the task that is asking."""
        outcome = Waiter(self._seat, self._awaited, timeout).block()
        return Outcome("needs_you", self.text) if outcome and self.state == "open" else outcome

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Request) and other.id == self.id and self._seat.shares_room_with(other._seat)

    def __hash__(self) -> int:
        return hash(self.id)

    @never_failing
    def __repr__(self) -> str:
        between = f" from {self.asker} to {self.to}" if self.to else ""
        start = f"<Request {self.id}, {self.state} {self.kind}{between}:"
        if not (self.tool and self._row.task):
            return f"{start} {excerpt(self.text, 2000)}>"
        headline = self.text.partition("\n")[0]
        return spelling.with_arguments(f"{start} {headline}>", self._row.arguments, _LONGEST_CALL)
