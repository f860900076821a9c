"""Ties a child process, and all that it starts, to this process, however either of them ends.

Run as a script, it stands between the two and watches both. A thread in the child would not do: it needs the
child to be Python, and to let go of the interpreter's lock.
"""

import ctypes
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress

import psutil

# No pattern could tell every secret from a setting, so only these are passed on.
_INHERITED = frozenset(
    {"PATH", "HOME", "USER", "LOGNAME", "SHELL", "LANG", "LANGUAGE", "LC_ALL", "LC_CTYPE", "TZ", "TMPDIR"}
    | {"VIRTUAL_ENV", "CONDA_PREFIX", "PYTHONHOME", "PYTHONUSERBASE", "PYTHONUTF8", "XDG_CACHE_HOME", "MPLCONFIGDIR"}
    | {"LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE"}
    | {"OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "CUDA_VISIBLE_DEVICES"}
    | {"SYSTEMROOT", "SYSTEMDRIVE", "WINDIR", "COMSPEC", "PATHEXT", "TEMP", "TMP", "USERPROFILE", "APPDATA"}
    | {"LOCALAPPDATA", "PROGRAMDATA", "USERNAME"}
)
_PR_SET_CHILD_SUBREAPER = 36


def inherited() -> dict[str, str]:
    """The part of this process's environment that a child may have."""
    return {name: value for name, value in os.environ.items() if name.upper() in _INHERITED}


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


def cut(pid: int) -> None:
    """Kill a tied command and all that it started. The caller has not reaped it yet, so its id is still its own."""
    kill_descendants(pid)
    with suppress(ProcessLookupError, PermissionError, psutil.Error):
        if sys.platform == "win32":
            psutil.Process(pid).kill()
        else:
            os.killpg(pid, signal.SIGKILL)


def _reap_all_but(child: int) -> None:
    while (ended := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)) and ended.si_pid != child:
        os.waitpid(ended.si_pid, 0)


def _watch(parent: int, scratch: str, command: list[str]) -> None:
    # An interrupt is sent to the whole group, and is meant for the child.
    signal.signal(signal.SIGINT, lambda *_: None)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    if sys.platform == "linux":
        # A process that detaches itself, and whose parent then ends, stays a descendant of this one.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    try:
        child = subprocess.Popen(command)
        # The other ends of these pipes must see them close when the child does.
        os.close(0)
        os.close(1)
        while os.getppid() == parent and child.poll() is None:
            if sys.platform == "linux":
                _reap_all_but(child.pid)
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
