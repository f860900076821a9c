"""Members that are plain functions."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

from teamnb.agents import threads
from teamnb.agents.scene import Stage
from teamnb.domain import values
from teamnb.domain.records import Claim, Ending
from teamnb.operations import contexts, runs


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
        from teamnb.agents import attachments

        channel = self._stage.channel_for(self._claim)
        return attachments.receive(
            channel.store.home, self._claim.member, channel.call(contexts.context_situation).attachments
        )

    def progress(self, note: str) -> None:
        """Put a note on the timeline. It settles nothing."""
        self._stage.channel_for(self._claim).call(runs.run_progress, str(note))

    def __repr__(self) -> str:
        return f"<Turn of {self._claim.member.name}, attempt {self.attempt}: {self.text[:60]!r}>"


async def run_function(stage: Stage, claim: Claim, function: Callable[..., Any]) -> Ending:
    result = await threads.call(function, Turn(stage, claim))
    settings = stage.channel.store.settings
    limit = settings.max_result_chars if claim.task.kind == "task" else settings.max_message_chars
    return Ending("completed", await stage.outfit.contract(claim).accept(result, limit))
