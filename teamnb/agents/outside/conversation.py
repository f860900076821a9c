"""An outside agent as a run sees it: it is prompted, and all that it does comes back as events in one queue."""

import asyncio
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from teamnb.agents.outside.tools import Reply
from teamnb.domain.errors import ConflictError, LeaseLostError
from teamnb.domain.records import Ending, MemberRow
from teamnb.operations import guide

NO_WORK = Reply.refusing(
    LeaseLostError("You have no task or message in hand: it was reported, stopped, or set aside to wait.")
)


class Said(NamedTuple):
    text: str
    # Whether a message ends here. Calls of the room's tools come by another route, so they cannot mark that.
    whole: bool = False


@dataclass
class Step:
    """A call of one of the agent's own tools. `like` is the built-in tool whose permission would cover it."""

    id: str
    tool: str
    arguments: dict[str, Any]
    like: str = "run_python"
    paths: list[str] = field(default_factory=list)


class Began(NamedTuple):
    step: Step


class Returned(NamedTuple):
    step: Step
    output: str
    failed: bool


class Asks(NamedTuple):
    step: Step
    answer: asyncio.Future[bool]


class Calls(NamedTuple):
    """A call of one of the room's tools."""

    tool: str
    arguments: dict[str, Any]
    answer: asyncio.Future[Reply]


class Ended(NamedTuple):
    """The agent's turn is over: in the ordinary way, or else with what should become of the run."""

    error: Exception | None = None


Event = Said | Began | Returned | Asks | Calls | Ended


class Held(NamedTuple):
    """A turn that stands still, with no run, until a person decides on its call."""

    task: int
    call: int
    asks: Asks


class Conversation(ABC):
    # Whether its words come back to the room. If not, it answers even a message with task_report.
    speaks = True
    # Whether the answer that ended its last turn may be missing from a conversation that it resumes.
    loses_last_answer = False

    def __init__(self) -> None:
        self.events: asyncio.Queue[Event] = asyncio.Queue()
        self.attended = False
        self.held: Held | None = None
        # The task and the instructions that it is known to have been told.
        self.task: int | None = None
        self.instructions: str | None = None
        # The agent's own calls that have begun, with their rows.
        self.steps: dict[str, int] = {}
        self.last_report: tuple[dict[str, Any], Reply] | None = None

    @abstractmethod
    async def open(self, session: str | None) -> str | None:
        """Get ready for a prompt. Returns the id of a new conversation, if the one given could not go on."""

    @abstractmethod
    def prompt(self, text: str) -> None:
        """Begin a turn, whose events end with `Ended`."""

    @abstractmethod
    def briefing(self, member: MemberRow, leader: bool) -> str:
        """The instructions that go before its first prompt."""

    @abstractmethod
    def patience(self) -> tuple[float | None, Ending]:
        """The seconds that it may now stay silent, and how the run ends after them."""

    def attend(self) -> None:
        self.attended, self.last_report = True, None

    def emit(self, event: Event) -> None:
        if self.attended:
            self.events.put_nowait(event)
        else:
            turn_away(event)

    def dismiss(self, at_once: bool = False) -> None:
        """Its run is over, so whatever more it asks for is refused."""
        self.attended = False
        if self.held:
            turn_away(self.held.asks)
        self.held = None
        self.steps.clear()
        while not self.events.empty():
            turn_away(self.events.get_nowait())

    async def call(self, name: str, arguments: dict[str, Any]) -> Reply:
        if name == "guide_read":
            return Reply.of(guide.LONG_FORM)
        if name == "task_report" and self.last_report and not self.attended:
            if self.last_report[0] != arguments:
                raise ConflictError("Your task was already reported, and this report differs.")
            return self.last_report[1]
        answer: asyncio.Future[Reply] = asyncio.get_running_loop().create_future()
        self.emit(Calls(name, arguments, answer))
        return await answer


def turn_away(event: Event) -> None:
    """Refuse what an event waits for, unless it has had its answer."""
    if isinstance(event, Asks) and not event.answer.done():
        event.answer.set_result(False)
    elif isinstance(event, Calls) and not event.answer.done():
        event.answer.set_result(NO_WORK)
