"""Python scripts in child processes that a test can kill, and a way to wait for their effects."""

import inspect
import os
import signal
import subprocess
import sys
import tempfile
import textwrap
import time
from pathlib import Path


def until(predicate, timeout=30, *, explain=None):
    """Poll until `predicate()` is true, and return its value. `explain()` adds to the failure's message."""
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    while not (value := predicate()):
        if time.monotonic() > deadline:
            detail = f"\n{explain()}" if explain else ""
            raise AssertionError(f"Still {value!r} after {timeout} s: {_source(predicate)}{detail}")
        time.sleep(0.01)
    return value


def _source(function):
    try:
        return inspect.getsource(function).strip()
    except OSError, TypeError:
        return repr(function)


def is_personal(variable):
    """Whether an environment variable would bring the developer's own settings or keys into a test."""
    return variable.endswith("_API_KEY") or (variable.startswith("TEAMNB_") and variable != "TEAMNB_CACHE")


class Script:
    """A running script. Its output goes to files, so it never blocks on a full pipe."""

    def __init__(self, code, arguments, folder, *, cwd, env):
        self._stdout, self._stderr, self.path = folder / "stdout", folder / "stderr", folder / "script.py"
        self.path.write_text(textwrap.dedent(code), encoding="utf-8")
        command = [sys.executable, "-u", "-X", "utf8", self.path, *map(str, arguments)]
        with self._stdout.open("wb") as stdout, self._stderr.open("wb") as stderr:
            self._process = subprocess.Popen(
                command, cwd=cwd, env=env, stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr
            )
        self.pid = self._process.pid

    @property
    def stdout(self):
        return self._stdout.read_text(encoding="utf-8", errors="replace")

    @property
    def stderr(self):
        return self._stderr.read_text(encoding="utf-8", errors="replace")

    @property
    def returncode(self):
        """None while the script runs."""
        return self._process.poll()

    def wait_for(self, text, timeout=60):
        """Wait until the script has printed `text`. Fails at once if it ends without doing so."""
        until(lambda: self.returncode is not None or text in self.stdout, timeout, explain=self.describe)
        assert text in self.stdout, f"The script ended without printing {text!r}.\n{self.describe()}"
        return self

    def wait(self, timeout=60, *, check=True):
        """Wait for the script to end, which with `check` must be a success."""
        until(lambda: self.returncode is not None, timeout, explain=self.describe)
        assert not check or self.returncode == 0, f"The script failed.\n{self.describe()}"
        return self

    def interrupt(self):
        self._process.send_signal(signal.SIGINT)

    def kill(self):
        """SIGKILL the script and reap it, so that its pid is gone on return."""
        self._process.kill()
        self._process.wait()

    def describe(self):
        return f"exit code: {self.returncode}\nstdout:\n{self.stdout}\nstderr:\n{self.stderr}"


class Scripts:
    """Starts scripts on one home folder, and kills those still running on exit. They can import `rigs`."""

    def __init__(self, home, cwd):
        self.home, self.cwd = home, cwd
        self._folder = tempfile.TemporaryDirectory(prefix="teamnb-scripts-")
        self._started = []

    def start(self, code, *arguments, home=None, cwd=None, env=None):
        """Start `code` (dedented) with `arguments` as sys.argv[1:], and return at once."""
        tests = Path(__file__).parents[1]
        env = {**os.environ, "TEAMNB_HOME": str(home or self.home), "PYTHONPATH": str(tests), **(env or {})}
        folder = Path(tempfile.mkdtemp(dir=self._folder.name))
        script = Script(code, arguments, folder, cwd=cwd or self.cwd, env=env)
        self._started.append(script)
        return script

    def run(self, code, *arguments, timeout=60, check=True, **where):
        """Start a script and wait for it to end."""
        return self.start(code, *arguments, **where).wait(timeout, check=check)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        for script in self._started:
            script.kill()
        self._folder.cleanup()
