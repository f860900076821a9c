"""Whole trials on workers: each runs in a hub of its own there, and its room is then copied into this one."""

import os
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import distributed

from teamnb.agents import workspace
from teamnb.agents.scene import describe
from teamnb.api.hub import Hub
from teamnb.api.inside import engine_of
from teamnb.cluster import clients
from teamnb.cluster.parcels import pack, unpack
from teamnb.domain.budget import Budget
from teamnb.domain.errors import SetupError, TeamError
from teamnb.domain.records import AgentSpec
from teamnb.experiments.grid import Trial
from teamnb.experiments.running import Options, Stop, run_trial
from teamnb.operations import adopting, files
from teamnb.operations.trials import Result
from teamnb.store.home import DATABASE, write_atomically

_TICK = 0.1
# A larger function is sent once, and Dask passes it from worker to worker.
_LARGEST_INLINE = 100_000
_LOST = "The worker that ran this trial was lost. What it had spent is not known."


class _Order(NamedTuple):
    key: str
    trial: bytes
    budget: Budget | None
    recording: bytes | None
    settings: dict[str, Any]


class _Home(NamedTuple):
    """What is left in a trial's home folder."""

    database: bytes
    attachments: dict[str, bytes]
    workspaces: dict[int, dict[str, bytes]]


class Workers:
    """Runs the trials of one function. Everything is pickled first, so nothing starts unless all of it can."""

    def __init__(self, client: object, hub: Hub, fn: Callable[..., Any], planned: list[Trial], name: str) -> None:
        self._client, self._hub = clients.checked(client), hub
        self._function: Any = pack(fn, f"The function {name!r}").content
        self._trials = {each.room: pack(each, f"The setting {each.params!r:.200}").content for each in planned}
        self._sharing = threading.Lock()
        # Twice the threads, so that no worker is idle while a result is on its way.
        self.width = 2 * sum(self._client.nthreads().values())

    def run(self, trial: Trial, room: str, options: Options, stop: Stop) -> Result:
        settings = self._hub.settings
        recording = (options.replay / trial.file).read_bytes() if options.replay else None
        for _ in range(settings.max_attempts if settings.on_lost == "retry" else 1):
            key = f"teamnb-trial-{os.urandom(16).hex()}"
            home = self._attempt(
                _Order(key, self._trials[trial.room], options.budget, recording, asdict(settings)), stop
            )
            if home:
                return self._adopt(home, room)
        # It is not stored, so the next call tries it again.
        return Result(room, None, _LOST, "lease_lost", 0, 0, None, None, None, None, bool(recording))

    def _attempt(self, order: _Order, stop: Stop) -> _Home | None:
        with self._sharing:
            if isinstance(self._function, bytes) and len(self._function) > _LARGEST_INLINE:
                self._function = self._client.submit(bytes, self._function, pure=False)
        future = self._client.submit(_run_there, self._function, order, key=order.key, retries=0)
        try:
            return self._result_of(future, stop)
        finally:
            with suppress(Exception):  # The scheduler has gone, and its records with it.
                future.cancel()
                distributed.Event(order.key, self._client).clear()

    def _result_of(self, future: Any, stop: Stop) -> _Home | None:
        done = threading.Event()
        future.add_done_callback(lambda _: done.set())
        while not done.wait(_TICK) and self._client.status == "running":
            stop.check()
        try:
            home: _Home | None = future.result()
        except distributed.KilledWorker:
            return None
        except TeamError:
            raise
        except BaseException as error:
            cause = clients.CLOSED if self._client.status != "running" else describe(error)
            raise SetupError(f"The cluster could not run a trial: {cause} The finished ones are stored.") from None
        return home

    def _adopt(self, home: _Home, room: str) -> Result:
        files.keep(self._hub.home, home.attachments)
        with tempfile.TemporaryDirectory() as folder:
            (database := Path(folder, DATABASE)).write_bytes(home.database)
            result, agents = engine_of(self._hub).channel.call(adopting.trial_adopt, str(database), room)
        for agent in home.workspaces.keys() & agents.keys():
            root = workspace.folder_for(self._hub.home, agents[agent], AgentSpec())
            for path, content in home.workspaces[agent].items():
                target = workspace.inside(root, path, self._hub.home)
                target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                write_atomically(target, content)
        return result


def _run_there(function: bytes, order: _Order) -> _Home | None:
    """The Dask task for a trial. None if it has been started before: Dask runs it again when a worker is lost."""
    worker, started = distributed.get_worker(), distributed.Event(order.key)
    if started.is_set():
        return None
    started.set()
    stop, over = Stop(), threading.Event()
    threading.Thread(target=_stop_if_unwanted, args=(worker, order.key, stop, over), daemon=True).start()
    try:
        with tempfile.TemporaryDirectory(prefix="teamnb-", dir=worker.local_directory) as name:
            folder, trial = Path(name), unpack(order.trial)
            if order.recording:
                (folder / trial.file).write_bytes(order.recording)
            with Hub(folder / "home", **order.settings) as hub:
                options = Options(order.budget, replay=folder if order.recording else None)
                run_trial(hub, unpack(function), trial, options, stop)
            return _gathered(hub.home)
    finally:
        over.set()


def _stop_if_unwanted(worker: Any, key: str, stop: Stop, over: threading.Event) -> None:
    """Dask only marks a running task when its future is cancelled or its client dies."""
    while not over.wait(_TICK):
        if getattr(worker.state.tasks.get(key), "state", "cancelled") == "cancelled":
            return stop.set()


def _gathered(home: Path) -> _Home:
    workspaces = {
        int(each.name.removeprefix("agent-")): _files_in(each, each) for each in home.glob("workspaces/agent-*")
    }
    return _Home((home / DATABASE).read_bytes(), _files_in(home / files.FOLDER, home), workspaces)


def _files_in(folder: Path, root: Path) -> dict[str, bytes]:
    """Links are left behind, since they could lead to any file of the worker's."""
    found = (Path(parent, name) for parent, _, names in os.walk(folder) for name in names)
    return {
        each.relative_to(root).as_posix(): each.read_bytes()
        for each in found
        if each.is_file() and not each.is_symlink()
    }
