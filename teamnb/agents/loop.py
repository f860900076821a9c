"""The model loop. Each step is committed, and the next is read from the store, so a run can resume anywhere."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from teamnb.agents import compaction, guide, python, toolbox
from teamnb.agents.connections import Connection
from teamnb.agents.contracts import Rejected
from teamnb.agents.dispatching import Dispatcher, Settled
from teamnb.agents.live import LiveContext
from teamnb.agents.refusals import CannotForce, Overflow
from teamnb.agents.requesting import Prompt, Requester
from teamnb.agents.scene import Halt, Stage
from teamnb.agents.small import grammar
from teamnb.agents.small import prompts as small
from teamnb.domain import values
from teamnb.domain.errors import DiskError
from teamnb.domain.records import Claim, Ending, Entry
from teamnb.operations import contexts, toolcalls
from teamnb.operations.contexts import Position
lazy from teamnb.agents import attachments

# The share of the window at which a context is compacted, and the share that is then kept as it is.
_FULL, _KEPT = 0.85, 0.25
_MOST_OVERFLOWS = 4


async def run_model(stage: Stage, claim: Claim) -> Ending | None:
    """Returns None if the member's own report has ended the run."""
    assert claim.member.spec and claim.member.spec.model  # noqa: PT018
    connection = await stage.outfit.connection(claim.member.spec.model)
    async with stage.contexts.use(claim) as context:
        try:
            return await (connection.loop or Loop)(stage, claim, connection, context).run()
        except Settled:
            return None
        except DiskError as error:
            if connection.loop:  # An outside agent may have done more than was recorded.
                raise
            # The step that was refused had not begun, so going on from the last one repeats nothing.
            await stage.wait_out(error)
            return Ending("disk", str(error))


class Loop:
    def __init__(self, stage: Stage, claim: Claim, connection: Connection, context: LiveContext) -> None:
        self.claim, self.connection, self.history = claim, connection, context.history
        self.channel = stage.channel_for(claim)
        self.contract = stage.outfit.contract(claim)
        self.requester = Requester(stage, claim, connection, self.history)
        # One value may fill about a sixth of the window.
        self.limit = min(max((self.requester.window or 12_000) // 2, 500), 40_000)
        situation = self.channel.call(contexts.context_situation)
        self.needs = toolbox.Needs(stage, claim, context, situation, connection.small, self.limit)
        self.wording = small if connection.small else guide
        self.instructions = self.wording.instructions(claim.member, situation.leader)
        self.steps = 0

    async def run(self) -> Ending:
        position = self._advance(await self._files())
        if self.claim.task.kind == "compaction":
            size = self.history.tokens(0)
            await self._compact(
                self.requester.window or max(size, 8000), int(min(size, self.requester.window or size) * _KEPT)
            )
            return Ending("completed", "null")
        await self._equip()
        while True:
            if ending := await self._step(position):
                return ending
            if any(call.tool == "guide_read" for call in position.calls):  # That unlocks more tools.
                await self._equip()
            position = self._advance()

    async def _equip(self) -> None:
        offers = await toolbox.for_run(self.needs, self.contract.schema)
        self.dispatcher = Dispatcher(self.channel, offers, self.contract, self.limit, self.needs.stage.record)
        purpose = "task" if self.claim.task.kind == "task" else "reply"
        tools = [offer.definition for offer in offers.values()]
        self.prompt = self.requester.prompt(
            purpose, self.instructions, map(grammar.usable_tool, tools) if self.connection.slots else tools
        )

    async def _files(self) -> dict[str, Any]:
        files: dict[str, Any] = {}
        if self.needs.situation.attachments:
            files = await attachments.for_model(self.needs)
        return files | {"note": "\n\n".join(filter(None, [files.get("note"), python.briefing(self.needs)]))}

    def _advance(self, files: dict[str, Any] | None = None) -> Position:
        position = self.channel.call(contexts.context_advance, self.history.loaded, self.limit, files)
        self.history.extend(position.entries, self.channel.store.home)
        return position

    def _recent(self) -> list[Entry]:
        """This task's last two entries, newest first."""
        return [entry for entry in self.history.entries[:-3:-1] if entry.task == self.claim.task.id]

    async def _step(self, position: Position) -> Ending | None:
        last, *earlier = self._recent() or [self.history.entries[-1]]
        closing = last.role == "assistant" and bool(earlier and earlier[0].data.get("closing"))
        if position.calls:
            return await self._use_tools(position, last.text if last.role == "assistant" else "", closing)
        if last.role != "assistant":
            await self._ask(closing=bool(last.data.get("closing")))
            return None
        if cut := last.data.get("cut"):
            if cut == "length":
                return Ending("max_tokens", "The answer was cut off at the model's max_tokens. Raise that, and retry.")
            return Ending("refused", f"The provider's content filter stopped the answer. {last.text[:500]}")
        if position.outstanding:
            return Ending("delegated")
        if self.claim.task.kind != "task":
            return Ending("completed", values.encode(last.text))
        return await self._close(last.text, closing)

    async def _use_tools(self, position: Position, said: str, closing: bool) -> Ending | None:
        calls = position.calls
        if closing:
            for call in calls:
                if call.tool != "task_report" and call.state == "pending":
                    self.channel.call(
                        toolcalls.tool_end, call.id, "denied", "Not run: only task_report could be called."
                    )
            calls = [call for call in calls if call.tool == "task_report"]
        # What stands for a missing `result`: the words beside the report, unless it only follows up an answer.
        reports = any(call.tool == "task_report" for call in calls)
        earlier = self.channel.call(contexts.context_prose) if reports and (closing or not said) else None
        goes_on = await self.dispatcher.carry_out(calls, earlier or said or None, position.outstanding)
        if closing and not goes_on:
            return self._no_report()
        # A small model does not know to wait, and would make the results up.
        if self.connection.small and any(call.tool == "task_assign" for call in calls) and self._advance().outstanding:
            return Ending("delegated")
        return None

    async def _close(self, prose: str, closing: bool) -> Ending | None:
        """A task's model has ended in prose. That is a report only if it is a valid `output=` value."""
        if self.contract.stored and prose and not (self.connection.small and small.fell_short(self.channel)):
            with suppress(Rejected):
                stored = await self.dispatcher.accept(self.contract.parse(prose), None)
                return Ending("completed", stored) if stored else None
        if closing:
            return self._no_report()
        self.channel.call(
            contexts.context_prompt,
            self.wording.CLOSING_WITH_OUTPUT if self.contract.stored else self.wording.CLOSING,
            True,
        )
        return None

    def _no_report(self) -> Ending:
        said = self.channel.call(contexts.context_prose)
        return Ending(
            "no_report",
            "The model did not call task_report when told to." + (f" It said: {said[:1000]}" if said else ""),
        )

    async def _ask(self, closing: bool) -> None:
        most = self.channel.store.settings.max_steps
        if self.steps >= most:
            raise Halt(
                "max_steps", f"The run made {most} model calls, which is max_steps. Raise that, and retry the task."
            )
        self.steps += 1
        window = self.requester.window
        if window and self.history.tokens(self.prompt.tokens) > min(
            window * _FULL, window - min(self.requester.answer_tokens, window // 2)
        ):
            await self._compact(window, int(window * _KEPT))
        for overflows in range(_MOST_OVERFLOWS + 1):
            prompt = self._next_prompt(closing)
            size = self.history.tokens(prompt.tokens)
            try:
                await self.requester.answer(prompt, size)
                return
            except CannotForce:
                self.connection.can_force = False
            except Overflow as error:
                # Whatever the window was said to be, it is smaller than this request.
                fits = min(window or size, size) // 2**overflows
                if overflows == _MOST_OVERFLOWS or not await self._compact(fits, int(fits * _KEPT)):
                    raise Halt(
                        "context_overflow", f"The prompt does not fit the model, even compacted. {error}"
                    ) from None
        raise Halt("context_overflow", "The prompt does not fit the model, even compacted.")

    def _next_prompt(self, closing: bool) -> Prompt:
        if self.connection.small:
            entries = [entry for entry in self.history.entries if entry.task == self.claim.task.id]
            return small.next_prompt(self.channel, self.prompt, entries, self.contract.schema)
        return self._closing_prompt() if closing else self.prompt

    def _closing_prompt(self) -> Prompt:
        """With the usual tools where the provider can be told which to call, so that its cache still hits."""
        only = [self.dispatcher.offers["task_report"].definition]
        if not self.connection.can_force:
            return self.requester.prompt("closing", self.instructions, only)
        if self.connection.slots:
            return grammar.reporting(replace(self.prompt, purpose="closing"), grammar.form_for(self.contract.schema))
        return self.requester.prompt("closing", self.instructions, self.prompt.tools, tool_choice=["task_report"])

    async def _compact(self, window: int, keep: int) -> bool:
        changed = await compaction.compact(self.channel, self.requester, self.history, self.claim.task.id, window, keep)
        if changed:
            self._advance()
        return changed
