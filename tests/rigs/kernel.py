"""A real IPython kernel on this interpreter, driven as a notebook drives it."""

import os
import signal
import tempfile
import textwrap
from dataclasses import dataclass, field
from queue import Empty

from jupyter_client import KernelManager
from jupyter_client.kernelspec import KernelSpecManager

from rigs.processes import until


@dataclass
class Outputs:
    """What a cell shows. `error` is "Name: message", `value` the result's text, `displays` MIME bundles."""

    stdout: str = ""
    stderr: str = ""
    error: str | None = None
    traceback: str = ""
    value: str | None = None
    displays: list[dict] = field(default_factory=list)
    done: bool = False


class Kernel:
    """One kernel, started on entry. `outputs` is the latest cell's, and keeps growing if threads print."""

    def __init__(self, home, cwd):
        self.home, self.cwd = home, cwd
        self._cells, self._displays = {}, {}

    def __enter__(self):
        self._folder = tempfile.TemporaryDirectory(prefix="teamnb-kernel-")
        # With no folders to search, "python3" can only be this interpreter's own ipykernel.
        self._manager = KernelManager(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))
        env = {**os.environ, "TEAMNB_HOME": str(self.home), "IPYTHONDIR": self._folder.name}
        # Under pytest ipykernel stops forwarding file descriptors, which would hide what C code prints.
        env.pop("PYTEST_CURRENT_TEST", None)
        self._manager.start_kernel(cwd=str(self.cwd), env=env)
        self._connect()
        return self

    def __exit__(self, *exception):
        self._client.stop_channels()
        self._manager.shutdown_kernel(now=True)
        self._folder.cleanup()

    @property
    def pid(self):
        return self._manager.provisioner.pid

    @property
    def outputs(self):
        self._receive()
        return self._latest

    def run(self, code, timeout=60, *, check=True):
        """Run a cell to its end. With `check`, an exception in the cell fails the test."""
        self.start(code)
        outputs = self.finish(timeout)
        assert not (check and outputs.error), f"The cell raised {outputs.error}\n{outputs.traceback}"
        return outputs

    def start(self, code):
        """Begin a cell, and return once the kernel has taken it up."""
        self._latest, self._begun = Outputs(), False
        cell = self._client.execute(textwrap.dedent(code), allow_stdin=False, stop_on_error=False)
        self._cells[cell] = self._latest
        self._wait(lambda: self._begun, 60)

    def wait_for(self, text, timeout=60):
        """Wait until the cell has printed `text`: the sure way to interrupt it at a known line."""
        self._wait(lambda: text in self._latest.stdout, timeout)

    def finish(self, timeout=60):
        """Wait for the started cell to end, well or badly, and return its outputs."""
        self._wait(lambda: self._latest.done, timeout)
        return self._latest

    def interrupt(self):
        self._manager.interrupt_kernel()

    def kill(self):
        """SIGKILL the kernel. `restart()` gives a new one."""
        os.kill(self.pid, signal.SIGKILL)
        until(lambda: not self._manager.is_alive())

    def restart(self):
        """Restart as Jupyter does: a live kernel is asked to shut down, so its exit hooks run."""
        self._client.stop_channels()
        self._manager.restart_kernel(now=not self._manager.is_alive())
        self._connect()

    def _connect(self):
        self._client = self._manager.client()
        self._client.start_channels(hb=False)
        self._client.wait_for_ready(timeout=60)
        self._latest = Outputs()

    def _wait(self, predicate, timeout):
        def reached():
            self._receive()
            assert predicate() or self._manager.is_alive(), f"The kernel died. {self._latest}"
            return predicate()

        until(reached, timeout, explain=lambda: self._latest)

    def _receive(self):
        while True:
            try:
                message = self._client.get_iopub_msg(timeout=0)
            except Empty:
                return
            outputs = self._cells.get(message["parent_header"].get("msg_id"), self._latest)
            if message["msg_type"] != "status" or message["parent_header"].get("msg_id") in self._cells:
                self._record(outputs, message["msg_type"], message["content"])

    def _record(self, outputs, kind, content):
        display_id = content.get("transient", {}).get("display_id")
        match kind:
            case "execute_input":
                self._begun = True
            case "stream":
                setattr(outputs, content["name"], getattr(outputs, content["name"]) + content["text"])
            case "error":
                outputs.error = f"{content['ename']}: {content['evalue']}"
                outputs.traceback = "\n".join(content["traceback"])
            case "execute_result":
                outputs.value = content["data"].get("text/plain")
                if content["data"].keys() - {"text/plain"}:
                    outputs.displays.append(content["data"])
            case "display_data":
                outputs.displays.append(content["data"])
                self._displays[display_id] = content["data"]
            case "update_display_data" if display_id in self._displays:
                self._displays[display_id].clear()
                self._displays[display_id].update(content["data"])
            case "status":
                outputs.done = content["execution_state"] == "idle"
