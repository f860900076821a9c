"""An outside agent that the room starts: one process for each live context, tied to this one."""

import asyncio
import subprocess
from abc import abstractmethod
from pathlib import Path
from typing import Any

from teamnb.agents import guide, tether, workspace
from teamnb.agents.code import Outside
from teamnb.agents.offers import Offer
from teamnb.agents.outside.conversation import Conversation, Ended
from teamnb.agents.outside.door import Door
from teamnb.agents.outside.serving import NAME
from teamnb.agents.outside.work import Work
from teamnb.agents.scene import Stage
from teamnb.agents.toolbox import Needs
from teamnb.domain.records import Claim, Ending, MemberRow

START_SECONDS = 120
# How long it may go on talking after its run has ended, and then how long it has to obey a cancellation.
_LAST_WORDS_SECONDS, _CANCEL_SECONDS = 15, 1
_CHILD = "outside agent"


class Program[K: Outside](Conversation):
    # Whether it is given the built-in workspace tools, for lack of its own.
    with_workspace = False

    def __init__(self, kind: K, needs: Needs, offers: list[Offer]) -> None:
        super().__init__()
        self.kind, self.offers = kind, offers
        self._settings = needs.stage.channel.store.settings
        self.folder = workspace.folder_of(needs.stage.channel.store.home, needs.claim.member)
        self._door: Door | None = None
        self._turn: asyncio.Task[None] | None = None
        self._winding_down: asyncio.Task[None] | None = None
        self._process: subprocess.Popen[Any] | None = None
        self._ready = False

    @abstractmethod
    async def _start(self, door: Door, session: str | None) -> str:
        """Start the process, and return the id of its conversation: `session`, if it could resume that."""

    @abstractmethod
    async def _converse(self, text: str) -> None:
        """Take one turn. It raises `Halt` unless that ends in the ordinary way."""

    @abstractmethod
    async def _cancel(self) -> None: ...

    @property
    def _alive(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def _spawn(self, command: list[str], env: dict[str, str], folder: Path, **options: Any) -> subprocess.Popen[Any]:
        """In a session of its own, so that interrupting a cell does not reach it."""
        options |= {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "start_new_session": True}
        self._process = subprocess.Popen(tether.tied(command), env=tether.inherited() | env, cwd=folder, **options)
        return self._process

    async def _kill(self) -> None:
        """This does not wait on the loop, so a cancellation cannot leave it half done."""
        process, self._process = self._process, None
        if process and process.poll() is None:
            tether.cut(process.pid)
            process.wait()

    async def offered(self) -> list[Offer]:
        return self.offers

    def briefing(self, member: MemberRow, leader: bool) -> str:
        return f"{guide.instructions(member, leader)}\n\nThe team's tools are on the MCP server {NAME!r}."

    def patience(self) -> tuple[float | None, Ending]:
        seconds = self._settings.model_silence_timeout
        silent = Ending("timeout", f"The agent sent nothing for {seconds:g} s, which is model_silence_timeout.")
        return None if self.steps else seconds, silent

    async def open(self, session: str | None) -> str | None:
        if self._winding_down:
            await asyncio.wait([self._winding_down])
        if self._ready and self._alive and session:
            return None
        await self._stop()
        self._door = Door(self)
        try:
            await self._door.open()
            opened = await self._start(self._door, session)
        except BaseException:
            await self._stop()
            raise
        self._ready = True
        return None if opened == session else opened

    def prompt(self, text: str) -> None:
        self.attend()
        self._turn = asyncio.create_task(self._take_turn(text))

    async def _take_turn(self, text: str) -> None:
        try:
            await self._converse(text)
        except Exception as error:
            self.task = None
            self.emit(Ended(error))
            if self.held:  # No run is following, and the next one has to start a new turn.
                self.dismiss()
        else:
            self.emit(Ended())

    def dismiss(self, at_once: bool = False) -> None:
        super().dismiss()
        if self._turn and not self._turn.done() and (not self._winding_down or self._winding_down.done()):
            self._winding_down = asyncio.create_task(self._wind_down(self._turn, at_once))

    async def _wind_down(self, turn: asyncio.Task[None], at_once: bool) -> None:
        await asyncio.wait([turn], timeout=0 if at_once else _LAST_WORDS_SECONDS)
        if not turn.done():
            cancelling = asyncio.create_task(self._cancel())
            await asyncio.wait([turn], timeout=_CANCEL_SECONDS)
            cancelling.cancel()
        if not turn.done():
            await self._stop()

    async def _stop(self) -> None:
        self._ready, self.task, self.instructions = False, None, None
        if self._turn:
            self._turn.cancel()
        if self._door:
            self._door.close()
        await self._kill()

    async def close(self) -> None:
        super().dismiss()
        if self._winding_down:
            self._winding_down.cancel()
        await self._stop()


async def perform[K: Outside](stage: Stage, claim: Claim, kind: K, program: type[Program[K]]) -> Ending | None:
    async with stage.contexts.use(claim) as context:
        work = Work(stage, claim, context, program.with_workspace)
        offers = work.calls.offered()
        folder = workspace.folder_of(stage.channel.store.home, claim.member)
        # A process has its environment, its folder and its list of tools for life.
        wanted = (_CHILD, kind, folder, *(offer.definition.name for offer in offers))
        for name in list(context.children):
            if isinstance(name, tuple) and name[0] == _CHILD and name != wanted:
                await context.children[name].close()
                stage.contexts.release(context, name)
        return await work.run(await stage.contexts.child(work.needs, wanted, lambda: program(kind, work.needs, offers)))
