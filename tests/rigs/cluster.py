"""A Dask scheduler and workers, each a process of its own on loopback, with no dashboard.

The workers cannot import the tests, so whatever they run has been sent to them.
"""

import json
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from distributed import Client

from rigs.processes import is_personal, until

LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
WORKER = ("--no-nanny", "--nthreads", "1", "--memory-limit", "0", "--death-timeout", "30")
# Each process ends when its input closes, so none outlives a test run that is killed.
TETHER = "import os, threading; threading.Thread(target=lambda: (os.read(0, 1), os._exit(1)), daemon=True).start()"
# Importing takes seconds, which would count against the short leases of some tests.
PRELOAD = ("--preload", "import teamnb.cluster.outpost, teamnb.agents.loop")


class Cluster:
    def __init__(self, workers=2):
        self._size, self._folder = workers, tempfile.TemporaryDirectory(prefix="teamnb-cluster-")
        self.folder, self._started, self._variables = Path(self._folder.name), [], []
        self.workers = {}

    def __enter__(self):
        found = self.folder / "scheduler.json"
        self._start("dask_scheduler", "--port", "0", "--scheduler-file", found)
        until(lambda: found.exists() and found.read_text().endswith("}"), 60, explain=self.log)
        self.address = json.loads(found.read_text())["address"]
        self.client = Client(self.address, set_as_default=False)
        self.restore()
        return self

    def _start(self, program, *arguments):
        environment = {name: value for name, value in os.environ.items() if not is_personal(name)}
        environment.pop("PYTHONPATH", None)
        command = [sys.executable, "-m", f"distributed.cli.{program}", *LOOPBACK, "--preload", TETHER]
        command += map(str, arguments)
        with (self.folder / "log").open("ab") as log:
            process = subprocess.Popen(
                command, cwd=self.folder, env=environment, stdin=subprocess.PIPE, stdout=log, stderr=log
            )
        self._started.append(process)
        return process

    def log(self):
        return (self.folder / "log").read_text(errors="replace")

    def restore(self):
        """Thaw the workers, replace those that were killed, and take back what was put in their environment."""
        for process in self.workers.values():
            process.send_signal(signal.SIGCONT)
        if len(self.workers) < self._size:
            until(lambda: len(self.client.nthreads()) == len(self.workers))
            while len(self.workers) < self._size:
                process = self._start("dask_worker", self.address, *WORKER, *PRELOAD, "--local-directory", self.folder)
                self.workers[process.pid] = process
            until(lambda: len(self.client.nthreads()) == self._size, 120, explain=self.log)
        if self._variables:
            names, self._variables = self._variables, []
            self.client.run(lambda: [os.environ.pop(name, None) for name in names])

    def set_environment(self, variables):
        """Set variables on the workers alone."""
        self._variables += variables
        self.client.run(lambda: os.environ.update(variables))

    def kill(self, pid):
        process = self.workers.pop(pid)
        process.kill()
        process.wait()

    def freeze(self, pid):
        self.workers[pid].send_signal(signal.SIGSTOP)
        os.waitpid(pid, os.WUNTRACED)  # Its threads run on for a moment after the signal is sent.

    def thaw(self, pid):
        self.workers[pid].send_signal(signal.SIGCONT)

    def __exit__(self, *exception):
        self.client.close()
        for process in self._started:
            process.kill()
            process.communicate()
        self._folder.cleanup()
