"""Where an agent's runs wait for its MCP client to fetch them. All of this happens on the controller's loop."""

import asyncio
from collections.abc import Callable

from teamnb.agents.code import Outside
from teamnb.agents.outside.conversation import Conversation, Ended
from teamnb.agents.outside.tools import Reply
from teamnb.agents.outside.work import Work
from teamnb.agents.scene import Halt, Stage
from teamnb.domain.fingerprints import MCP_CLIENT
from teamnb.domain.records import Claim, Ending, MemberRow
from teamnb.mcp import inbox

_HOW = {
    True: "End this task with task_report, then call inbox_wait.",
    False: "Reply with task_report(outcome='completed', result=your reply), then call inbox_wait.",
}
_AGAIN = "You still have the work below in hand. If you call inbox_wait again first, it is left unanswered."


class Desk(Conversation, Outside):
    """The member counts as online while its client waits, has work in hand, or did either a moment ago."""

    identity = (MCP_CLIENT,)
    speaks = False

    def __init__(self, patience: float, attention: float, set_online: Callable[[bool], None]) -> None:
        super().__init__()
        self._patience, self._attention, self._set_online = patience, attention, set_online
        self._claim: Claim | None = None
        self._waiter: asyncio.Future[Reply] | None = None
        self._parcel: Reply | None = None
        self._text = ""
        self._online = False
        self._changed = asyncio.Event()
        self._lapse: asyncio.TimerHandle | None = None

    async def perform(self, stage: Stage, claim: Claim) -> Ending | None:
        self._claim = claim
        async with stage.contexts.use(claim) as context:
            try:
                return await Work(stage, claim, context).run(self)
            except Halt as halt:
                if halt.ending.reason == "timeout":
                    # Otherwise the next attempt would be spent on the same absent client.
                    self._be_online(False)
                raise

    def briefing(self, member: MemberRow, leader: bool) -> str:
        own = member.spec.instructions if member.spec else ""
        return f"You are {member.name}, in a team{', which you lead' * leader}. {own}".strip()

    def patience(self) -> tuple[float | None, Ending]:
        why = f"Its MCP client called no tool for {self._patience:g} s, which is the --patience of teamnb mcp."
        return self._patience, Ending("timeout", why)

    async def open(self, session: str | None) -> str | None:
        """A run that nobody fetches goes back to the inbox, and costs no attempt."""
        while not (self._waiter and not self._waiter.done()):
            if not self._online:
                raise Halt("shutdown")
            self._changed.clear()
            await self._changed.wait()
        return None

    def prompt(self, text: str) -> None:
        assert self._claim
        task = self._claim.task
        # Asking again may mean that the first answer never arrived, so the work is repeated in full.
        text = f"{_AGAIN}\n\n{self._text}" if self._text else f"{text}\n\n{_HOW[task.kind == 'task']}"
        self._text = self._text or text
        self._parcel = Reply(text, {"id": task.id, "kind": task.kind, "attempt": self._claim.attempt, "text": text})
        self._deliver()

    def _deliver(self) -> None:
        if self._parcel and self._waiter and not self._waiter.done():
            self.attend()
            self._waiter.set_result(self._parcel)
            self._parcel = None

    def dismiss(self, at_once: bool = False) -> None:
        was_attended = self.attended
        super().dismiss()
        self._parcel, self._text = None, ""
        # Its client may be another conversation by the next time.
        self.task = self.instructions = None
        if was_attended:
            self.expect()

    async def wait(self, seconds: float) -> Reply:
        if self._waiter and not self._waiter.done():  # The client has given up on that call.
            self._waiter.set_result(inbox.NOTHING)
        elif self.attended and not self._parcel:
            self.emit(Ended())
        waiter = self._waiter = asyncio.get_running_loop().create_future()
        self._be_online(True)
        self._deliver()
        try:
            # Even with no time to wait, a run that is ready needs a moment to start.
            await asyncio.wait([waiter], timeout=max(seconds, 0.2))
            return waiter.result() if waiter.done() else inbox.NOTHING
        finally:
            waiter.cancel()
            self.expect()

    def expect(self) -> None:
        """Stay online for long enough that the client can call again."""
        self._be_online(True)
        if self._lapse:
            self._lapse.cancel()
        self._lapse = asyncio.get_running_loop().call_later(self._attention, self._give_up)

    def _give_up(self) -> None:
        if not self.attended and not (self._waiter and not self._waiter.done()):
            self._be_online(False)

    def _be_online(self, online: bool) -> None:
        if online != self._online:
            self._online = online
            self._set_online(online)
        self._changed.set()
