"""Carrying out the tool calls in a model's response."""

import asyncio
import json
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import pydantic_core
from pydantic import ValidationError

from teamnb.agents import consents, python
from teamnb.agents.contracts import Contract, Rejected, ToolCall, describe_invalid
from teamnb.agents.offers import Offer
from teamnb.agents.scene import Halt, describe, traceback_of
from teamnb.domain import values
from teamnb.domain.errors import InvalidError, LeaseLostError, NeedsHelp, StoreError, TeamError, TemporaryError
from teamnb.domain.previews import excerpt, preview
from teamnb.domain.records import Ending, ToolCallRow
from teamnb.domain.states import TOOL_FINISHED
from teamnb.operations import runs, toolcalls
from teamnb.operations.channel import Channel


class Settled(Exception):
    """The run's own report has ended it."""


@dataclass
class Shown:
    """A tool's result, with the text that the model should see instead of a preview of it."""

    text: str
    value: Any
    failed: bool = False


@dataclass
class Dispatcher:
    channel: Channel
    offers: dict[str, Offer]
    contract: Contract
    limit: int
    record: Callable[[Callable[[], object]], Awaitable[None]]

    async def carry_out(self, calls: list[ToolCallRow], prose: str | None, outstanding: bool) -> bool:
        """Team tools go first, in order; then the others, side by side; then the report, which may need them.

        True if the model has something to act on: anything but progress notes.
        """
        due = [(call, parsed) for call in calls if call.state not in TOOL_FINISHED and (parsed := self._parse(call))]
        stops = [self._operate(call, *parsed) for call, parsed in due if self._is_team_tool(call, parsed[0])]
        running = [self._invoke(call, *parsed) for call, parsed in due if parsed[0].invoke]
        outcomes = [await running[0]] if len(running) == 1 else await asyncio.gather(*running, return_exceptions=True)
        for outcome in outcomes:
            if isinstance(outcome, BaseException):
                raise outcome
        if stop := next(filter(None, [*stops, *outcomes]), None):
            raise stop if isinstance(stop, Halt) else Halt(str(stop))
        assigned = outstanding or any(call.tool == "task_assign" for call, _ in due)
        reports = [(call, arguments) for call, (_, arguments) in due if call.tool == "task_report"]
        others = [call.id for call in calls if call.tool != "task_report"]
        premature = reports and others and self.channel.call(toolcalls.tools_fell_short, others)
        for call, arguments in reports:
            if premature and arguments["outcome"] == "completed":
                self._fail(call, "Not taken: another of these calls did not succeed. Read its result, then report.")
            else:
                await self._report(call, arguments["outcome"], arguments["result"], prose, assigned)
        return len(calls) > sum(arguments["outcome"] == "progress" for _, arguments in reports)

    @staticmethod
    def _is_team_tool(call: ToolCallRow, offer: Offer) -> bool:
        return offer.operation is not None or (call.tool == "question_ask" and not offer.invoke)

    def _parse(self, call: ToolCallRow) -> tuple[Offer, dict[str, Any]] | None:
        offer = self.offers.get(call.tool)
        try:
            if offer is None:
                raise InvalidError(f"There is no such tool now. Your tools: {', '.join(self.offers) or 'none'}.")
            given = pydantic_core.from_json(call.arguments.strip() or "{}")
            if not isinstance(given, dict):
                raise InvalidError("The arguments must be a JSON object.")
            return offer, offer.parse(given)
        except ValidationError as error:
            problem = f"The arguments are not valid. {describe_invalid(error)}"
        except ValueError as error:
            problem = str(error) if isinstance(error, TeamError) else f"The arguments are not valid JSON: {error}"
        self._fail(call, problem)
        return None

    def _fail(self, call: ToolCallRow, problem: str, traceback: str | None = None) -> None:
        self.channel.call(
            toolcalls.tool_end, call.id, "failed", excerpt(f"Error: {problem}", self.limit), None, traceback
        )

    def _operate(self, call: ToolCallRow, offer: Offer, arguments: dict[str, Any]) -> str | Halt | None:
        try:
            if offer.operation is None:
                return self.channel.call(toolcalls.tool_ask, call.id, arguments["text"], arguments["to"])
            stop = self.channel.call(toolcalls.tool_operate, call.id, offer.gate, self.limit)
        except LeaseLostError, StoreError:
            raise
        except TeamError as error:
            self._fail(call, str(error))
            return None
        return stop or (Halt("delegated", str(arguments["timeout"] or "")) if call.tool == "task_wait" else None)

    async def _invoke(self, call: ToolCallRow, offer: Offer, arguments: dict[str, Any]) -> str | None:
        assert offer.invoke
        if stop := self.channel.call(toolcalls.tool_begin, call.id, offer.gate):
            return stop
        site = self.channel.store
        if (
            site.holder.remote
            and offer.gate.ask
            and not consents.use(site, call.tool, json.loads(call.arguments.strip() or "{}"))
        ):
            self._fail(call, "Not run: it has to be approved on the machine that would run it, and was not.")
            return None
        try:
            result = await offer.invoke(arguments)
        except TemporaryError:
            await self.record(lambda: self.channel.call(toolcalls.tool_end, call.id, "pending", ""))
            raise
        except NeedsHelp as error:
            await self.record(partial(self._fail, call, describe(error)))
            raise
        except (Exception, SystemExit) as error:
            await self.record(partial(self._fail, call, describe(error), traceback_of(error)))
            return None
        shown = result if isinstance(result, Shown) else None
        stored = _stored(shown.value if shown else result)
        text = excerpt(shown.text, self.limit) if shown else preview(stored, self.limit)
        text = text.encode(errors="replace").decode()
        state: Any = "failed" if shown and shown.failed else "completed"
        await self.record(lambda: self.channel.call(toolcalls.tool_end, call.id, state, text, stored))
        return None

    async def _report(self, call: ToolCallRow, outcome: str, result: Any, prose: str | None, assigned: bool) -> None:
        words = excerpt(result if isinstance(result, str) else json.dumps(result) if result else prose or "", 10_000)
        if outcome == "progress":
            self.channel.call(runs.run_progress, words)
            self.channel.call(toolcalls.tool_end, call.id, "completed", "Noted. The task is still open.")
            return
        if outcome == "completed" and assigned:
            self._fail(call, "Not taken: first you will be told how the tasks you assigned went. Then report.")
            raise Halt("delegated")
        if outcome != "completed":
            ending = Ending(outcome, words or "The member gave no reason.")
        elif stored := await self.accept(prose if result is None or (result == "" and prose) else result, call.id):
            ending = Ending("completed", stored)
        else:
            return
        self.channel.call(toolcalls.tool_report, call.id, ending)
        raise Settled

    async def accept(self, result: Any, call: int | None) -> str | None:
        """A result's stored form, or None if it went back to the model."""
        result = python.reported(self.channel, self.contract, result)
        try:
            return await self.contract.accept(result, self.channel.store.settings.max_result_chars, self._calls_made)
        except Rejected as error:
            if self.channel.call(toolcalls.result_reject, call, excerpt(str(error), 2000)):
                return None
            raise Settled from None

    def _calls_made(self) -> list[ToolCall]:
        made = self.channel.call(toolcalls.tool_history)
        return [
            ToolCall(tool, json.loads(given.strip() or "{}"), values.decode(result)) for tool, given, result in made
        ]


def _stored(value: Any) -> str:
    """The tool has had its effect, so a value that cannot be stored is recorded as its text, not as a failure."""
    try:
        return values.encode(value)
    except InvalidError:
        return values.encode(repr(value))
