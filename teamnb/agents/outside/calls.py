"""An outside agent's calls of the room's tools, made as its run and by the rules that a model's are."""

from dataclasses import replace
from functools import partial
from typing import Any

from teamnb.agents import offers, toolbox, workspace
from teamnb.agents.dispatching import Dispatcher, Settled, Shown
from teamnb.agents.offers import Offer
from teamnb.agents.outside import tools
from teamnb.agents.outside.conversation import Calls
from teamnb.agents.outside.record import Record
from teamnb.agents.outside.tools import Reply
from teamnb.agents.scene import Halt
from teamnb.agents.toolbox import WORKSPACE, Needs
from teamnb.domain.errors import LeaseLostError, StoreError, TeamError
from teamnb.domain.records import ToolCallRow
from teamnb.domain.states import TOOL_FINISHED
from teamnb.operations import conversations, plans, surface

WAIT = offers.from_operation(plans.task_wait)
_LATER = "Do no more on this now, and end your turn. You will be told when you can go on."


class RoomCalls:
    def __init__(self, needs: Needs, record: Record, with_workspace: bool) -> None:
        self._needs, self._record = needs, record
        self._channel = needs.stage.channel_for(needs.claim)
        self._reply: Reply | None = None
        assert needs.claim.member.spec
        denied = needs.claim.member.spec.denied_tools
        found = {name: self._operation(name) for name in surface.TOOLS}
        found |= {name: workspace.offer(name, needs) for name in WORKSPACE if with_workspace}
        found |= {"question_ask": offers.from_signature(toolbox.question_ask), "task_wait": WAIT}
        self.offers = {name: offer for name, offer in found.items() if name not in denied} | {
            "task_report": tools.REPORT
        }
        contract = needs.stage.outfit.contract(needs.claim)
        self.dispatcher = Dispatcher(self._channel, self.offers, contract, needs.limit, needs.stage.record)

    def offered(self) -> list[Offer]:
        """Those of them that the member's role allows."""
        names = self._channel.call(surface.tools_offered)
        more = [*["task_wait"] * ("task_assign" in names), *WORKSPACE, "task_report"]
        return [*tools.offers_of(names), *(self.offers[name] for name in more if name in self.offers)]

    def _operation(self, name: str) -> Offer:
        offer, gate = tools.offer_of(name), toolbox.gate_of(name, self._needs.claim)
        return replace(offer, operation=None, invoke=partial(self._operate, name), gate=gate)

    async def _operate(self, name: str, arguments: dict[str, Any]) -> Shown:
        try:
            self._reply = Reply.of(self._channel.call(surface.TOOLS[name], **arguments))
        except LeaseLostError, StoreError:
            raise
        except TeamError as error:
            self._reply = Reply.refusing(error)
        return Shown(self._reply.text, self._reply.value, bool(self._reply.error))

    async def answer(self, call: Calls, prose: str | None) -> None:
        """Raises `Settled` or `Halt` if the call ends the run, once the agent has its reply."""
        outstanding = self._record.advance().outstanding
        row, self._reply = self._record.room_call(call.tool, call.arguments), None
        try:
            await self.dispatcher.carry_out([row], prose or self._record.prose, outstanding)
        except Halt:
            self._send(call, row, _LATER)
            raise
        except Settled:
            self._send(call, row)
            raise
        self._send(call, row)

    def _send(self, call: Calls, row: ToolCallRow, *more: str) -> None:
        row = self._channel.call(conversations.step_read, row.id)
        shown = (row.shown or "") if row.state in TOOL_FINISHED else "This waits for a person."
        if row.state in ("failed", "rejected"):
            reply = Reply(shown.removeprefix("Error: "), None, "InvalidError")
        else:
            reply = Reply.of(shown)
        reply = self._reply or reply
        if extra := [*self._record.news(), *more]:
            text = "\n\n".join([reply.text, *extra])
            reply = reply._replace(text=text, value=text if isinstance(reply.value, str) else reply.value)
        if not call.answer.done():
            call.answer.set_result(reply)
