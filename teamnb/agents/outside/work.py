"""One run of an outside agent: prompting it, following its turn, and holding it to the rules for reports."""

import asyncio
import json
from contextlib import suppress

from teamnb.agents import consents, guide
from teamnb.agents.contracts import Rejected
from teamnb.agents.dispatching import Settled
from teamnb.agents.live import LiveContext
from teamnb.agents.outside import permission
from teamnb.agents.outside.calls import RoomCalls
from teamnb.agents.outside.conversation import (
    Asks,
    Began,
    Calls,
    Conversation,
    Ended,
    Event,
    Held,
    Returned,
    Said,
    turn_away,
)
from teamnb.agents.outside.record import Record, as_json
from teamnb.agents.scene import Halt, Stage
from teamnb.agents.toolbox import Needs
from teamnb.domain import values
from teamnb.domain.errors import TeamError
from teamnb.domain.records import Claim, Ending
from teamnb.domain.states import TOOL_FINISHED
from teamnb.operations import calls, contexts, conversations, toolcalls

# The characters that an outside agent is shown of one value.
_LIMIT = 40_000
_NEW = "[The agent began a new conversation.]"


class Work:
    def __init__(self, stage: Stage, claim: Claim, context: LiveContext, with_workspace: bool = False) -> None:
        assert claim.member.spec
        self._claim, self._channel, self._with_workspace = claim, stage.channel_for(claim), with_workspace
        self.needs = Needs(stage, claim, context, self._channel.call(contexts.context_situation), False, _LIMIT)
        self._keeper = f"{claim.member.id}/{claim.member.spec.code}"
        self._bookmark = self._channel.call(conversations.conversation_find, self._keeper)
        self._record = Record(self.needs, self._bookmark.last_entry)
        self.calls = RoomCalls(self.needs, self._record, with_workspace)
        self._closing = False
        # Its answer before it was asked to report, which stands in for a missing `result`.
        self._answer: str | None = None
        self._calls_made = 0

    async def run(self, agent: Conversation) -> Ending | None:
        """Returns None if the agent's own report has ended the run."""
        self._agent, ordinary = agent, False
        try:
            await self._begin()
            while (ending := await self._next()) is None:
                pass
            return ending
        except Settled:
            ordinary = True
            return None
        except Halt as halt:
            ordinary = halt.ending.reason in ("request", "delegated")
            raise
        finally:
            with suppress(TeamError):  # The run has been ended.
                self._record.flush()
            if not agent.held:
                agent.dismiss(at_once=not ordinary)

    async def _begin(self) -> None:
        agent, held = self._agent, self._agent.held
        if held and held.task == self._claim.task.id and not held.asks.answer.done() and not self._is_retry(held):
            agent.held = None
            self._decide(held.call, held.asks)
            return
        if held:
            agent.dismiss(at_once=True)
        if stop := self._channel.call(calls.call_hold_up):
            raise Halt(stop)
        session = await agent.open(self._bookmark.session)
        self._channel.call(conversations.steps_settle)
        position = await self._record.begin(self._with_workspace)
        if due := [call for call in position.calls if call.state not in TOOL_FINISHED]:
            await self.calls.dispatcher.carry_out(due, None, position.outstanding)
            self._record.advance(results=True)
        if session:
            self._channel.call(conversations.conversation_keep, self._keeper, session, _NEW)
        self._prompt_first(forgetful=bool(session))

    def _is_retry(self, held: Held) -> bool:
        """Whether the task was cancelled or reassigned while it waited, which withdrew its request."""
        return self._channel.call(conversations.step_read, held.call).state == "asking"

    def _prompt_first(self, forgetful: bool) -> None:
        agent, task = self._agent, self._claim.task.id
        instructions = agent.briefing(self._claim.member, self.needs.situation.leader)
        parts = [instructions] * (instructions != agent.instructions)
        if agent.task != task:
            restarted = agent.instructions is None
            parts += self._record.recap(forgetful, last_answer=restarted and agent.loses_last_answer)
        parts += self._record.news() or ["Go on with the task."]
        agent.task, agent.instructions = task, instructions
        agent.prompt("\n\n".join(parts))

    async def _next(self) -> Ending | None:
        seconds, ending = self._agent.patience()
        try:
            async with asyncio.timeout(seconds):
                event = await self._agent.events.get()
        except TimeoutError:
            raise Halt(*ending) from None
        try:
            return await self._follow(event)
        finally:
            if not self._agent.held:
                turn_away(event)

    async def _follow(self, event: Event) -> Ending | None:
        steps = self._agent.steps
        match event:
            case Said(text, whole):
                self._record.hear(text)
                if whole:
                    self._record.flush()
            case Began(step) if step.id not in steps:
                steps[step.id] = self._record.began(step)
            case Returned(step):
                self._record.returned(steps.pop(step.id, 0) or self._record.began(step), event)
            case Asks(step):
                steps[step.id] = self._record.asks(step, steps.get(step.id))
                self._decide(steps[step.id], event)
            case Calls() if not event.answer.done():
                await self._answer_call(event)
            case Ended(error):
                self._record.flush()
                if error:
                    raise error
                return await self._close()
        return None

    async def _answer_call(self, call: Calls) -> None:
        most = self._channel.store.settings.max_steps
        self._calls_made += call.tool != "task_report" or call.arguments.get("outcome") != "completed"
        # Nobody watches an agent that the room woke, so one that goes round in circles has to be stopped.
        if self._agent.speaks and self._calls_made > most:
            raise Halt("max_steps", f"The run made {most} calls of the room's tools, which is max_steps.")
        try:
            await self.calls.answer(call, self._answer)
        except Settled:
            if not call.answer.cancelled():
                self._agent.last_report = (call.arguments, call.answer.result())
            raise

    def _decide(self, call: int, asks: Asks) -> None:
        """Answer a request for leave, or else end the run, so that the wait for a person holds no slot."""
        row, gate = self._channel.call(conversations.step_read, call), permission.gate_for(asks.step, self.needs)
        site = self._channel.store
        if row.state in TOOL_FINISHED or asks.answer.done():
            turn_away(asks)
        elif gate is None:
            self._refuse(call, asks, "Not run: your denied_tools rule it out.")
        elif json.loads(row.arguments) != json.loads(as_json(asks.step.arguments)):
            # An agent can only be told yes or no. The approval stays open for the call as the person edited it.
            del self._agent.steps[asks.step.id]
            self._channel.call(conversations.steps_settle)
            turn_away(asks)
        elif stop := self._channel.call(toolcalls.tool_begin, call, gate):
            self._agent.held = Held(self._claim.task.id, call, asks)
            raise Halt(stop)
        elif gate.ask and site.remote and not consents.use(site, row.tool, json.loads(row.arguments)):
            self._refuse(call, asks, "Not run: it has to be approved on the machine that would run it, and was not.")
        else:
            asks.answer.set_result(True)

    def _refuse(self, call: int, asks: Asks, why: str) -> None:
        self._channel.call(toolcalls.tool_end, call, "denied", why)
        turn_away(asks)

    async def _close(self) -> Ending | None:
        """The turn ended with no report. That settles a task only if its prose is a valid `output=` value."""
        self._agent.steps.clear()
        self._channel.call(conversations.steps_settle)
        prose, contract = self._record.prose, self.calls.dispatcher.contract
        if self._record.advance().outstanding:
            return Ending("delegated")
        if self._claim.task.kind != "task" and (self._agent.speaks or self._closing):
            return Ending("completed", values.encode(prose or ""))
        if contract.stored and prose:
            with suppress(Rejected):
                if stored := await self.calls.dispatcher.accept(contract.parse(prose), None):
                    return Ending("completed", stored)
                return self._prompt_again()
        if self._closing:
            said = f" It said: {words[:1000]}" if (words := self._answer or prose) else ""
            return Ending("no_report", f"The agent did not call task_report when told to.{said}")
        self._closing, self._answer = True, prose
        closing = guide.CLOSING if prose and not contract.stored else guide.CLOSING_WITH_OUTPUT
        self._channel.call(contexts.context_prompt, closing, True)
        return self._prompt_again()

    def _prompt_again(self) -> Ending | None:
        self._record.advance()
        if stop := self._channel.call(calls.call_hold_up):
            self._agent.task = None  # So that it is told again what it has not heard.
            return Ending(stop)
        self._record.prose = None
        self._agent.prompt("\n\n".join(self._record.news()))
        return None
