"""A program that speaks the Agent Client Protocol on its standard streams."""

import asyncio
import json
import logging
import os
import tempfile
from contextlib import suppress
from importlib.metadata import version
from typing import IO, Any, cast

import acp
from acp import schema

from teamnb.agents.outside import acp_steps
from teamnb.agents.outside.conversation import Asks, Began, Returned, Said
from teamnb.agents.outside.door import Door
from teamnb.agents.outside.kinds import Acp
from teamnb.agents.outside.program import START_SECONDS, Program
from teamnb.agents.outside.record import clean
from teamnb.agents.outside.serving import NAME
from teamnb.agents.scene import Halt

_AUTH_REQUIRED = -32000
_STOPS = {
    "max_tokens": ("max_tokens", "The agent's answer was cut off at its limit of tokens."),
    "max_turn_requests": ("max_steps", "The agent reached its own limit of model calls."),
    "refusal": ("refused", "The agent refused to go on."),
    "cancelled": ("temporary_failure", "The agent cancelled its own turn."),
}

# It would print into whichever cell is running.
logging.getLogger("acp").addHandler(logging.NullHandler())


class AcpAgent(Program[Acp]):
    _connection: Any = None
    _pipes: tuple[asyncio.BaseTransport, ...] = ()
    _log: IO[bytes] | None = None
    _session = ""

    async def _start(self, door: Door, session: str | None) -> str:
        self._calls: dict[str, dict[str, Any]] = {}
        self._log = tempfile.TemporaryFile("a+b")  # noqa: SIM115
        process = self._spawn(list(self.kind.command), self.kind.env, self.folder, stderr=self._log)
        loop, reader = asyncio.get_running_loop(), asyncio.StreamReader()
        incoming, _ = await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(reader), process.stdout)
        self._pipes = (incoming,)
        outgoing, flow = await loop.connect_write_pipe(asyncio.streams.FlowControlMixin, process.stdin)
        self._pipes = (incoming, outgoing)
        writer = asyncio.StreamWriter(outgoing, flow, None, loop)
        self._connection = acp.connect_to_agent(cast(Any, self), writer, reader)
        try:
            async with asyncio.timeout(START_SECONDS):
                self._session = await self._open_session(door, session)
        except (acp.RequestError, ConnectionError, TimeoutError, ValueError) as error:
            fix = "Check that the command speaks the Agent Client Protocol, then retry the task."
            raise await self._failure(error, "error", "did not start", fix) from None
        return self._session

    async def _open_session(self, door: Door, session: str | None) -> str:
        client = schema.Implementation(name=NAME, version=version("teamnb"))
        hello = await self._connection.initialize(acp.PROTOCOL_VERSION, client_info=client)
        if hello.protocol_version != acp.PROTOCOL_VERSION:
            raise ValueError(f"It speaks version {hello.protocol_version}, not {acp.PROTOCOL_VERSION}")
        env = [schema.EnvVariable(name=name, value=value) for name, value in door.env.items()]
        server = schema.McpServerStdio(name=NAME, command=door.command[0], args=door.command[1:], env=env)
        place = {"cwd": str(self.folder), "mcp_servers": [server]}
        can = hello.agent_capabilities or schema.AgentCapabilities()
        resumes = can.session_capabilities and can.session_capabilities.resume is not None
        if session and (resumes or can.load_session):
            with suppress(acp.RequestError):  # It has forgotten that one.
                await (self._connection.resume_session if resumes else self._connection.load_session)(
                    session_id=session, **place
                )
                return session
        return str((await self._connection.new_session(**place)).session_id)

    async def _converse(self, text: str) -> None:
        self._calls.clear()
        try:
            # Agents run a prompt that begins with a sign, such as "/logout", as a command of their own.
            block = schema.TextContentBlock(type="text", text=text if text[:1].isalnum() else f"From the room:\n{text}")
            response = await self._connection.prompt(session_id=self._session, prompt=[block])
        except (acp.RequestError, ConnectionError, ValueError) as error:
            raise await self._failure(error, "provider_error", "failed") from None
        if response.stop_reason != "end_turn":
            raise Halt(*_STOPS[response.stop_reason])

    async def _failure(self, error: Exception, reason: str, what: str, fix: str = "") -> Halt:
        problem = str(error) or "It did not answer in time"
        if isinstance(error, acp.RequestError):
            problem += f" {json.dumps(error.data)}" * bool(error.data)
            if error.code == _AUTH_REQUIRED:
                reason, fix = "provider_account", "Sign in with the agent's own command, or give its key in env=."
        elif isinstance(error, ConnectionError):
            with suppress(TimeoutError):  # Its exit status is the last thing to reach the log.
                async with asyncio.timeout(2):
                    while self._alive:
                        await asyncio.sleep(0.02)
            await super()._kill()
        said = ""
        if self._log:
            self._log.seek(max(os.fstat(self._log.fileno()).st_size - 10_000, 0))
            said = clean(self._log.read().decode(errors="replace")).strip()[-1500:]
        message = f"The agent {os.path.basename(self.kind.command[0])!r} {what}: {clean(problem)[:1500]}. {fix}".strip()
        return Halt(reason, message + f"\nIts last output:\n{said}" * bool(said))

    async def session_update(self, session_id: str, update: Any, **_: Any) -> None:
        if isinstance(update, schema.AgentMessageChunk) and isinstance(update.content, schema.TextContentBlock):
            self.emit(Said(update.content.text))
        elif isinstance(update, schema.ToolCallStart | schema.ToolCallProgress):
            call = self._merged(update, anew=isinstance(update, schema.ToolCallStart))
            if acp_steps.is_the_rooms(call, self.offers):
                self.emit(Said("", whole=isinstance(update, schema.ToolCallStart)))
            elif update.status in ("completed", "failed"):
                self.emit(Returned(acp_steps.step_of(call), acp_steps.output_of(call), update.status == "failed"))
            elif update.status == "in_progress":
                self.emit(Began(acp_steps.step_of(call)))
        else:
            self.emit(Said(""))  # Thoughts and plans show that it is not silent.

    async def request_permission(
        self, session_id: str, tool_call: schema.ToolCallUpdate, options: list[schema.PermissionOption], **_: Any
    ) -> schema.RequestPermissionResponse:
        call, choices = self._merged(tool_call), {each.kind: each.option_id for each in options}
        # The room's own tools check each call for themselves.
        allowed = acp_steps.is_the_rooms(call, self.offers)
        if not allowed:
            answer: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
            self.emit(Asks(acp_steps.step_of(call), answer))
            allowed = await answer
        # Never "always": an approval is for one call.
        chosen = choices.get("allow_once") if allowed else choices.get("reject_once") if self.attended else None
        if chosen is None:
            return schema.RequestPermissionResponse(outcome=schema.DeniedOutcome(outcome="cancelled"))
        return schema.RequestPermissionResponse(outcome=schema.AllowedOutcome(outcome="selected", option_id=chosen))

    def _merged(self, update: Any, anew: bool = False) -> dict[str, Any]:
        """An update has only the fields that changed."""
        known = {} if anew else self._calls.get(update.tool_call_id, {})
        self._calls[update.tool_call_id] = known | update.model_dump(mode="json", exclude_none=True)
        return self._calls[update.tool_call_id]

    async def _cancel(self) -> None:
        with suppress(ConnectionError):
            await self._connection.cancel(session_id=self._session)

    async def _kill(self) -> None:
        await super()._kill()
        connection, opened = self._connection, (*self._pipes, self._log)
        self._connection, self._pipes, self._log = None, (), None
        for each in filter(None, opened):
            each.close()
        if connection:
            with suppress(Exception):  # Its pipes are broken.
                await connection.close()
