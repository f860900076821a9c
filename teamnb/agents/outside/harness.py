"""DeepSeek Harness, driven through its Python SDK."""

import asyncio
import json
import shutil
import subprocess
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any

from deepseek_harness import DeepSeekHarness, Notification, RunResult, Session
from deepseek_harness.errors import HarnessError, JsonRpcError
from deepseek_harness_runtime import resolve_bundled_launch_args

from teamnb.agents import threads
from teamnb.agents.offers import Offer
from teamnb.agents.outside.conversation import Began, Event, Returned, Said, Step
from teamnb.agents.outside.door import Door
from teamnb.agents.outside.kinds import Harness
from teamnb.agents.outside.program import START_SECONDS, Program
from teamnb.agents.outside.record import clean
from teamnb.agents.outside.serving import NAME
from teamnb.agents.outside.tools import Reply
from teamnb.agents.scene import Halt
from teamnb.agents.toolbox import Needs
from teamnb.store.home import write_atomically

_PROFILE = "sdk-minimal"
_OFF = (
    # Shells and file tools that no workspace confines.
    "persistent-bash", "persistent-pwsh", "tool-fs", "tool-working-directory", "mcp-resources",
    # These add the session's log and the list of plugins to requests.
    "session-log-deepseek", "plugin-package-inventory-deepseek",
    # Only the store makes another attempt.
    "llm-retry",
)  # fmt: skip
_DAY_MS = 86_400_000
# It writes its conversation to disk before each model request and tool call. The profile alone waits for a timer.
_CHECKPOINTS = {"id": "session-checkpoint-policy", "name": "@deepseek-ai/dsh-session-checkpoint-policy"}
_ANNOUNCEMENT_SECONDS = 5


class HarnessAgent(Program[Harness]):
    with_workspace = loses_last_answer = True

    def __init__(self, kind: Harness, needs: Needs, offers: list[Offer]) -> None:
        super().__init__(kind, needs, offers)
        key = needs.context.key
        self._epoch = needs.stage.channel.store.home / "harness" / str(key.member) / str(key.epoch)
        self._home = self._epoch / str(key.row)
        self._steps: dict[str, Step] = {}
        self._announced = asyncio.Semaphore(0)

    async def _start(self, door: Door, session: str | None) -> str:
        kind = self.kind
        harness = DeepSeekHarness(
            model=kind.model,
            reasoning_effort=kind.reasoning,
            max_tokens=kind.max_tokens,
            cwd=str(self.folder),
            profile=_PROFILE,
            initialize_timeout_seconds=START_SECONDS,
            request_timeout_seconds=START_SECONDS,
        )
        self._launch(harness, [self._prepare(door), *kind.patches])
        try:
            self._session: Session = await threads.in_thread(lambda: _open(harness, session))
        except (HarnessError, TimeoutError) as error:
            raise Halt("error", f"DeepSeek Harness did not start: {clean(str(error))[:3000]}") from None
        return str(self._session.id)

    def _prepare(self, door: Door) -> Path:
        """Make its home folder, without the conversations from before the room was cleared, and its patch."""
        for folder in (self._epoch.parents[1], self._epoch.parent, self._epoch, self._home):
            folder.mkdir(mode=0o700, exist_ok=True)
        for earlier in set(self._epoch.parent.iterdir()) - {self._epoch}:
            shutil.rmtree(earlier, ignore_errors=True)
        server: dict[str, Any] = {"serverName": NAME, "transport": "stdio", "command": door.command[0]}
        server |= {"args": door.command[1:], "env": door.env, "failOnStartupError": True, "toolCallTimeoutMs": _DAY_MS}
        rows: list[Any] = [{"id": row, "disabled": True} for row in _OFF]
        rows.append({"insert": [{"id": NAME, "name": "@deepseek-ai/dsh-mcp-client", "config": server}, _CHECKPOINTS]})
        write_atomically(self._home / "room.patch.yml", json.dumps(rows, ensure_ascii=False).encode())
        return self._home / "room.patch.yml"

    def _launch(self, harness: DeepSeekHarness, patches: list[Any]) -> None:
        """The SDK would give the runtime every variable of this process, and let it outlive a killed kernel.

        It takes a process that is already there, through attributes that hold for the pinned version.
        """
        command = [*resolve_bundled_launch_args("exe"), "--profile", _PROFILE]
        command += [word for patch in patches for word in ("--patch", str(patch))]
        # It reads a .env file from the folder that it starts in, which must not be one that the agent can write to.
        env = self.kind.env | {"DSH_HOME": str(self._home)}
        streams = {"stderr": subprocess.PIPE, "encoding": "utf-8", "errors": "replace"}
        harness.client._proc = self._spawn(command, env, self._home, **streams)
        harness.client._start_reader_thread()
        harness.client._start_stderr_thread()

    async def _converse(self, text: str) -> None:
        loop, session = asyncio.get_running_loop(), self._session
        self._announced = asyncio.Semaphore(0)

        def follow(notification: Notification) -> None:
            loop.call_soon_threadsafe(self._note, session, notification.payload)

        try:
            result: RunResult = await threads.in_thread(lambda: session.run(text, on_notification=follow))
        except (HarnessError, TimeoutError) as error:
            await self._kill()
            raise Halt("provider_error", f"DeepSeek Harness failed: {clean(str(error))[:3000]}") from None
        if result.finish_reason != "completed":
            raise _halt_for(result)

    async def call(self, name: str, arguments: dict[str, Any]) -> Reply:
        """A call can overtake the words before it, which come through the SDK's threads, so it waits for them."""
        with suppress(TimeoutError):  # A plugin that a patch turned on may call without announcing it.
            await asyncio.wait_for(self._announced.acquire(), _ANNOUNCEMENT_SECONDS)
        return await super().call(name, arguments)

    def _note(self, session: Session, payload: dict[str, Any]) -> None:
        if session is self._session and self._alive:
            own = payload.get("event") if payload.get("sessionId") == session.id else None
            self.emit(self._event_of(own or {}))

    def _event_of(self, event: dict[str, Any]) -> Event:
        kind, data = event.get("type"), event.get("data", {})
        if kind == "assistant/message":
            return Said(_text_in(data["message"]["content"]), whole=True)
        if kind == "tool/call" and data["name"].startswith(f"mcp__{NAME}__"):
            self._announced.release()
        elif kind == "tool/call":
            step = self._steps[data["callId"]] = Step(data["callId"], data["name"], {"input": data["arguments"]})
            return Began(step)
        if kind == "tool/result" and data["message"]["toolCallId"] in self._steps:
            step = self._steps.pop(data["message"]["toolCallId"])
            return Returned(step, _text_in(data["message"]["content"]), bool(data["message"].get("isError")))
        return Said("")

    async def _cancel(self) -> None:
        """The SDK cannot cancel. The next process resumes the conversation, and repairs its last turn."""
        await self._kill()

    async def _kill(self) -> None:
        process = self._process
        await super()._kill()
        if process and process.stdin:
            with suppress(OSError):
                process.stdin.close()


def _open(harness: DeepSeekHarness, session: str | None) -> Session:
    harness.start()
    if session:
        with suppress(JsonRpcError):  # Its files are gone.
            return harness.resume_session(session)
    return harness.start_session(uuid.uuid4().hex)


def _text_in(blocks: list[dict[str, Any]]) -> str:
    return "".join(block["text"] for block in blocks if block.get("type") == "text")


def _halt_for(result: RunResult) -> Halt:
    if result.finish_reason == "max-tokens":
        return Halt("max_tokens", "The answer was cut off at max_tokens. Raise that, and retry.")
    events: list[Any] = result.events
    reasons = [event["data"]["reason"] for event in events if event.get("type") == "turn/end"]
    error = (reasons[-1].get("error") if reasons else None) or {}
    status, said = error.get("status"), error.get("message") or f"its turn ended as {result.finish_reason}"
    detail = f"DeepSeek Harness failed: {clean(said)[:3000]}"
    if status in (401, 402, 403):
        return Halt("provider_account", f"{detail} Add the member again with a key that works, then room.resume().")
    if status == 429:
        return Halt("rate_limit", detail)
    return Halt("request_rejected" if status and status < 500 and status != 408 else "provider_error", detail)
