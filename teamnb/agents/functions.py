"""Members that are plain functions."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, cast

from teamnb.agents import threads
from teamnb.agents.contracts import Contract
from teamnb.agents.scene import Stage
from teamnb.domain import names, secrets, values
from teamnb.domain.records import Claim, Ending
from teamnb.operations import contexts, reports, runs
lazy from teamnb.agents import attachments


class Turn:
    """What a function member is called with: one attempt at one task or message.

    Attributes:
        text: The task's or the message's text.
        attempt: 1, or more after a technical failure.
    """

    def __init__(self, stage: Stage, claim: Claim) -> None:
        self._stage, self._claim = stage, claim
        self.text = claim.text
        self.attempt = claim.attempt
        self._reported = False

    @property
    def kind(self) -> str:
        """`task`, `message`, `question`, `discussion`, or `notice` (to a leader, of a task that needs help)."""
        return self._claim.task.kind

    @cached_property
    def inputs(self) -> Any:
        """The task's `inputs=`, or an empty dict."""
        return values.decode(self._claim.inputs) if self._claim.inputs else {}

    @cached_property
    def results(self) -> list[Any]:
        """The prerequisites' results, in `after` order."""
        return [values.decode(each) for each in self._claim.results]

    @cached_property
    def room(self) -> Any:
        """The room, acting as this member for as long as this run holds its lease."""
        return self._stage.room_for(self._stage.channel_for(self._claim))

    @cached_property
    def sender(self) -> str:
        """Who sent the message or assigned the task."""
        return self._stage.channel_for(self._claim).call(contexts.run_sender, self._claim.task.id)

    @cached_property
    def attachments(self) -> list[Any]:
        """The paths of a message's files, in this member's workspace."""
        channel = self._stage.channel_for(self._claim)
        return attachments.receive(channel, self._claim, channel.call(contexts.context_situation).attachments)

    def progress(self, note: str) -> None:
        """Put a note on the timeline. It settles nothing."""
        self._stage.channel_for(self._claim).call(runs.run_progress, str(note))

    def report(self, outcome: str, result: Any = None) -> None:
        """Settle this task now, in place of returning. What the function returns afterwards is ignored.

        The same report again changes nothing. A different one raises `TeamError`, as does one that comes after
        this run was stopped or reclaimed, or whose result the task's `output=` or `check=` rejects.

        Args:
            outcome: `completed`, `needs_help`, `temporary_failure`, or `progress`, which settles nothing.
            result: The result, or for the other outcomes, the reason or the note.
        """
        if names.one_of(outcome, (*reports.REPORTED, "progress"), "outcome") == "progress":
            return self.progress(result)
        if outcome == "completed":
            detail = threads.complete(self._accept(result))
        else:
            detail = f"The member reported {outcome}." if result is None else secrets.redact(str(result))
        self._stage.channel_for(self._claim).call(reports.run_report, cast(reports.Reported, outcome), detail)
        self._reported = True

    async def _accept(self, result: Any) -> str:
        settings = self._stage.channel.store.settings
        limit = settings.max_result_chars if self.kind == "task" else settings.max_message_chars
        return await self._contract.accept(result, limit)

    @cached_property
    def _contract(self) -> Contract:
        return self._stage.outfit.contract(self._claim)

    def __repr__(self) -> str:
        return f"<Turn of {self._claim.member.name}, attempt {self.attempt}: {self.text[:60]!r}>"


async def run_function(stage: Stage, claim: Claim, function: Callable[..., Any]) -> Ending | None:
    turn = Turn(stage, claim)
    result = await threads.call(function, turn)
    return None if turn._reported else Ending("completed", await turn._accept(result))
