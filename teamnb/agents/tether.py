"""Ties a child process, and all that it starts, to this process, however either of them ends.

Run as a script, it stands between the two and watches both. A thread in the child would not do: it needs the
child to be Python, and to let go of the interpreter's lock.
"""

import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress

import psutil


def tied(command: list[str], scratch: str = "") -> list[str]:
    """`command`, to be started in a session of its own. The folder `scratch` is removed when it ends."""
    if sys.platform == "win32":  # There, kernels watch their parent, and MCP servers are in a job object.
        return command
    return [sys.executable, "-P", __file__, str(os.getpid()), scratch, *command]


def kill_descendants(pid: int) -> None:
    """Also reaches those that have left the process group."""
    with suppress(psutil.Error):
        for process in psutil.Process(pid).children(recursive=True):
            with suppress(psutil.Error):
                process.kill()


def _watch(parent: int, scratch: str, command: list[str]) -> None:
    # An interrupt is sent to the whole group, and is meant for the child.
    signal.signal(signal.SIGINT, lambda *_: None)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    try:
        child = subprocess.Popen(command)
        # The other ends of these pipes must see them close when the child does.
        os.close(0)
        os.close(1)
        while os.getppid() == parent and child.poll() is None:
            time.sleep(0.1)
        if child.returncode:
            print(f"It exited with status {child.returncode}.", file=sys.stderr, flush=True)
    except OSError as error:
        print(f"Cannot run {command[0]!r}: {error.strerror}.", file=sys.stderr, flush=True)
    finally:
        kill_descendants(os.getpid())
        if scratch:
            shutil.rmtree(scratch, ignore_errors=True)
        # By its own id, so that nothing else is hit if this was not started as the leader of a group.
        os.killpg(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    _watch(int(sys.argv[1]), sys.argv[2], sys.argv[3:])
