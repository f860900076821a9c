"""One run, with all that it can reach, and how it turns into an ending."""

import asyncio
import re
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from teamnb.agents.contracts import Rejected
from teamnb.agents.live import LiveContexts
from teamnb.agents.outfit import Outfit
from teamnb.domain.errors import DiskError, NeedsHelp, TeamError, TemporaryError
from teamnb.domain.previews import excerpt
from teamnb.domain.records import Actor, Claim, Ending
from teamnb.operations.channel import Channel

_FOLDER = re.compile(r'(?<=File ")[^"\n]*[/\\]')
_PACKAGE = str(Path(__file__).parent.parent)
_DISK_PAUSE = 0.5


@dataclass
class Stage:
    """What all the runs of one hub share."""

    channel: Channel
    outfit: Outfit
    contexts: LiveContexts
    # Makes the `turn.room` of a function member.
    room_for: Callable[[Channel], Any]
    # The text that each run's model has streamed so far in its current call, for boards.
    streaming: dict[int, list[str]]
    # Hands a fault to whoever waits, while the run goes on.
    report: Callable[[BaseException], None] = field(init=False)

    def channel_for(self, claim: Claim) -> Channel:
        return self.channel.acting_as(Actor(claim.task.room, claim.member.id, claim.run))

    async def record(self, write: Callable[[], object]) -> None:
        """Store what has been paid for or has taken effect. While the disk refuses it, it is held in memory."""
        while True:
            try:
                write()
            except DiskError as error:
                await self.wait_out(error)
            else:
                return

    async def wait_out(self, error: DiskError) -> None:
        self.report(error)
        await asyncio.sleep(_DISK_PAUSE)


class Halt(Exception):
    """Ends a run from deep inside it."""

    def __init__(self, reason: str, detail: str = "", traceback: str | None = None) -> None:
        self.ending = Ending(reason, detail, traceback)


def ending_for(error: BaseException) -> Ending:
    """Sort what a member raised into work, technical and other failures."""
    if isinstance(error, Halt):
        return error.ending
    if isinstance(error, Rejected):
        return Ending("bad_output", _storable(f"The result was rejected: {error}"))
    if isinstance(error, NeedsHelp):
        return Ending("needs_help", _storable(str(error)) or "The member asked for help.")
    if isinstance(error, TemporaryError):
        return Ending("temporary_failure", _storable(str(error)), traceback_of(error))
    return Ending("timeout" if isinstance(error, TimeoutError) else "error", describe(error), traceback_of(error))


def describe(error: BaseException) -> str:
    words = "".join(traceback.format_exception_only(error)).strip()
    return _storable(words.removeprefix(f"{TeamError.__module__}."))


def traceback_of(error: BaseException) -> str:
    """The traceback from the first frame that is not ours, if there is one.

    Files are named without their folders, since it may be exported, or stored in someone else's hub.
    """
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename.startswith(_PACKAGE):
        frames = frames.tb_next
    text = "".join(traceback.format_exception(type(error), error, frames or error.__traceback__))
    return _storable(_FOLDER.sub("", text), 50_000)


def _storable(text: str, limit: int = 10_000) -> str:
    return excerpt(text, limit).encode(errors="replace").decode()
