"""Starting an agent's kernel, running code in it against the clock, and ending it."""

import asyncio
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from queue import Empty
from typing import Any

from jupyter_client.asynchronous.client import AsyncKernelClient
from jupyter_client.connect import write_connection_file
from jupyter_client.launcher import launch_kernel
lazy from jupyter_client.win_interrupt import send_interrupt

from teamnb.agents import tether
from teamnb.agents.kernel import RESULT
from teamnb.agents.kernel.output import Output
from teamnb.domain.errors import SetupError

_START_SECONDS, _INTERRUPT_SECONDS = 120, 3
_MAIN = "import sys; sys.path.append(sys.argv[1]); import teamnb.agents.kernel.inside as k; k.main(*sys.argv[2:])"
_LOST = "Its variables are gone, and the next call starts a new one."


def _environment(scratch: Path) -> dict[str, str]:
    environment = tether.inherited()
    if paths := os.environ.get("PYTHONPATH"):  # A relative entry would come to mean the workspace.
        environment["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, paths.split(os.pathsep)))
    # The user's IPython startup files often load keys.
    return environment | {"IPYTHONDIR": str(scratch / "ipython")}


class Kernel:
    """It starts with its first execution, and again after it has died. Hold `turn` while using it."""

    def __init__(self, folder: Path, imports_from_folder: bool) -> None:
        self._folder, self._imports_from_folder = folder, imports_from_folder
        self._process: Any = None
        self.turn = asyncio.Lock()
        # The task whose values it holds.
        self.task: int | None = None

    @property
    def alive(self) -> bool:
        return self._process is not None and self._process.poll() is None

    async def start(self) -> None:
        await self.close()
        self._launch()
        deadline = asyncio.get_running_loop().time() + _START_SECONDS
        while self.alive and asyncio.get_running_loop().time() < deadline:
            with suppress(RuntimeError):
                await self._client.wait_for_ready(timeout=1)
                return
        said = self._last_words()
        await self.close()
        raise SetupError(f"The Python kernel did not start. {said} Check that {sys.executable} can import ipykernel.")

    def _launch(self) -> None:
        self._scratch = scratch = Path(tempfile.mkdtemp(prefix="teamnb-"))
        # Any user of the machine can listen to a kernel's TCP ports, but not to sockets in a private folder.
        transport, address = ("tcp", "127.0.0.1") if sys.platform == "win32" else ("ipc", str(scratch / "s"))
        connection, details = write_connection_file(
            str(scratch / "kernel.json"), ip=address, transport=transport, key=os.urandom(32).hex().encode()
        )
        command = [sys.executable, "-P", "-c", _MAIN, str(Path(__file__).parents[3]), connection]
        command += [str(self._folder)] * self._imports_from_folder
        self._client = AsyncKernelClient()
        self._client.load_connection_info(details)
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._process = launch_kernel(
            tether.tied(command, str(scratch)),
            stdout=subprocess.DEVNULL,
            stderr=self._log.fileno(),
            env=_environment(scratch),
            cwd=str(self._folder),
        )
        self._client.start_channels(stdin=False, hb=False, control=False)

    def _last_words(self) -> str:
        self._log.seek(0)
        return self._log.read().decode(errors="replace").strip()[-1000:]

    def load(self, task: int, inputs: str | None, names: list[str], results: list[str]) -> None:
        """Leave a task's stored values for the next execution to begin with."""
        content = json.dumps({"inputs": inputs, "names": names, "results": results})
        (self._scratch / "task").write_bytes(content.encode())
        self.task = task

    async def execute(self, code: str, seconds: float) -> Output:
        output = Output()
        request = self._client.execute(code, allow_stdin=False, stop_on_error=False)
        if await self._gather(request, output, seconds):
            with suppress(FileNotFoundError):
                output.result = (self._scratch / RESULT).read_bytes().decode()
                (self._scratch / RESULT).unlink()
            return output
        if not self.alive:
            output.error = f"The kernel died. {self._last_words()} {_LOST}"
        else:
            late = f"The code ran for more than {seconds:g} s, which is python_timeout, and"
            self._interrupt()
            if await self._gather(request, output, _INTERRUPT_SECONDS):
                output.error = f"{late} was interrupted. Your variables are kept."
                return output
            output.error = f"{late} the kernel had to be killed. {_LOST}"
        await self.close()
        return output

    async def _gather(self, request: str, output: Output, seconds: float) -> bool:
        """Whether the execution came to its end in time."""
        clock = asyncio.get_running_loop().time
        deadline = clock() + seconds
        while clock() < deadline:
            await asyncio.sleep(0)  # A flood of messages would otherwise never let other runs move.
            try:
                message = await self._client.get_iopub_msg(timeout=0.1)
            except Empty:
                if not self.alive:
                    break
                continue
            if message["parent_header"].get("msg_id") == request:
                if message["content"].get("execution_state") == "idle":
                    await self._discard_replies()
                    return True
                output.take(message["msg_type"], message["content"])
        return False

    async def _discard_replies(self) -> None:
        with suppress(Empty):
            while True:
                await self._client.get_shell_msg(timeout=0)

    def _interrupt(self) -> None:
        if sys.platform == "win32":
            send_interrupt(self._process.win32_interrupt_event)
        else:
            os.killpg(self._process.pid, signal.SIGINT)

    async def close(self) -> None:
        """Nothing here waits on the loop, so a cancellation cannot leave it half done."""
        if self._process is None:
            return
        if self.alive:
            tether.cut(self._process.pid)
            self._process.wait()
        self._process = self.task = None
        self._client.stop_channels()
        self._log.close()
        shutil.rmtree(self._scratch, ignore_errors=True)
