"""A scripted agent that speaks the Agent Client Protocol, through the `acp` package. No model is involved.

Run as a script, it takes each turn from the file `turns` in its folder: a line of JSON, which is a list of steps.
"""

import asyncio
import json
import os
import subprocess
import sys
import uuid
from pathlib import Path

OPTIONS = [
    {"optionId": kind, "name": kind, "kind": kind}
    for kind in ("allow_always", "allow_once", "reject_always", "reject_once")
]


class Stand:
    """The test's side: it queues turns, and reads what the agent has seen."""

    def __init__(self, folder):
        self.folder = folder
        folder.mkdir(exist_ok=True)

    def command(self, *flags):
        return [sys.executable, "-P", __file__, str(self.folder), *flags]

    def turn(self, *steps):
        with (self.folder / "turns").open("a") as turns:
            turns.write(json.dumps(steps) + "\n")

    def seen(self, kind):
        log = self.folder / "log"
        lines = log.read_text().split("\n")[:-1] if log.exists() else []
        return [value for each, value in map(json.loads, lines) if each == kind]


def say(text):
    return ["say", text]


def call(tool, /, **arguments):
    """Call one of the room's tools, asking leave first, as coding agents do."""
    return ["call", tool, arguments]


def report(result=None, outcome="completed"):
    return call("task_report", outcome=outcome, result=result)


def use(kind, title, *paths):
    """Ask leave for a tool of its own. It goes in the log as `ran` or `refused`."""
    return ["use", kind, title, paths]


class Agent:
    def __init__(self, folder, flags):
        self._stand, self._flags = Stand(folder), flags

    def _log(self, kind, value):
        with (self._stand.folder / "log").open("a") as log:
            log.write(json.dumps([kind, value]) + "\n")

    def on_connect(self, connection):
        self._client = connection

    async def initialize(self, protocol_version, **_):
        self._log("start", {"pid": os.getpid(), "cwd": os.getcwd(), "env": dict(os.environ)})
        return {"protocolVersion": 1, "agentCapabilities": {"loadSession": "--remembers" in self._flags}}

    async def new_session(self, mcp_servers, **_):
        if "--signed-out" in self._flags:
            raise acp.RequestError.auth_required()
        await self._connect(mcp_servers[0])
        return {"sessionId": uuid.uuid4().hex}

    async def load_session(self, session_id, mcp_servers, **_):
        await self._connect(mcp_servers[0])
        self._session = session_id
        await self._say("Replayed history")
        return {}

    async def _connect(self, server):
        """MCP by hand, since importing its package would double the time that each start takes."""
        env, pipe = {each.name: each.value for each in server.env}, subprocess.PIPE
        self._log("server", {"command": [server.command, *server.args], "env": env})
        self._mcp = await asyncio.create_subprocess_exec(server.command, *server.args, env=env, stdin=pipe, stdout=pipe)
        client = {"name": "scripted", "version": "1"}
        await self._request("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=client)
        self._mcp.stdin.write(b'{"jsonrpc": "2.0", "method": "notifications/initialized"}\n')
        self._log("tools", [tool["name"] for tool in (await self._request("tools/list"))["tools"]])

    async def _request(self, method, **params):
        message = {"jsonrpc": "2.0", "id": uuid.uuid4().hex, "method": method, "params": params}
        self._mcp.stdin.write(json.dumps(message).encode() + b"\n")
        return json.loads(await self._mcp.stdout.readline())["result"]

    async def cancel(self, **_):
        self._log("cancel", True)

    async def prompt(self, session_id, prompt, **_):
        self._session = session_id
        number = len(self._stand.seen("prompt"))
        self._log("prompt", {"session": session_id, "text": prompt[0].text})
        for name, *arguments in json.loads((self._stand.folder / "turns").read_text().splitlines()[number]):
            if reason := await getattr(self, f"_{name}")(*arguments):
                return {"stopReason": reason}
        return {"stopReason": "end_turn"}

    async def _update(self, name, /, **fields):
        notice = {"sessionId": self._session, "update": {"sessionUpdate": name, **fields}}
        await self._client.session_update(self._session, acp.schema.SessionNotification.model_validate(notice).update)

    async def _say(self, text):
        for piece in (text[:3], text[3:]):
            await self._update("agent_message_chunk", content={"type": "text", "text": piece})

    async def _leave_for(self, kind, title, paths=()):
        """The option chosen. As with real agents, the request names only the call, which was described before."""
        places = [{"path": path} for path in paths]
        await self._update("tool_call", toolCallId="call-1", title=title, kind=kind, status="pending", locations=places)
        asked = acp.schema.ToolCallUpdate(tool_call_id="call-1")
        options = [acp.schema.PermissionOption.model_validate(each) for each in OPTIONS]
        answer = await self._client.request_permission(session_id=self._session, tool_call=asked, options=options)
        return getattr(answer.outcome, "option_id", None)

    async def _finish(self, status, output):
        await self._update("tool_call_update", toolCallId="call-1", status=status, rawOutput=output)

    async def _call(self, tool, arguments):
        if await self._leave_for("other", f"mcp__teamnb__{tool}") != "allow_once":
            return "refusal"
        result = await self._request("tools/call", name=tool, arguments=arguments)
        self._log("result", result["content"][0]["text"])
        await self._finish("completed", "")

    async def _use(self, kind, title, paths):
        chosen = await self._leave_for(kind, title, paths)
        self._log("ran" if chosen == "allow_once" else "refused", title)
        await self._finish("completed" if chosen == "allow_once" else "failed", f"Output of {title}")
        return "cancelled" if chosen is None else None

    async def _stop(self, reason):
        return reason

    async def _crash(self):
        print("Out of memory", file=sys.stderr, flush=True)
        os._exit(3)

    async def _detach(self):
        """Start a process that leaves the session and loses its parent, as a server started from a shell does."""
        code = "import os, time\nif pid := os.fork(): print(pid)\nelse: os.close(1); os.setsid(); time.sleep(120)"
        self._log("detached", int(subprocess.check_output([sys.executable, "-I", "-S", "-c", code])))

    async def _hang(self):
        """It does not obey a cancellation."""
        self._log("hanging", True)
        await asyncio.Event().wait()


if __name__ == "__main__":
    import acp

    asyncio.run(acp.run_agent(Agent(Path(sys.argv[1]), sys.argv[2:])))
