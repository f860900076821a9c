"""Running a function over a grid of settings, each time in a fresh room."""

import os
import queue
import threading
from collections.abc import Callable, Generator
from contextlib import closing
from numbers import Integral
from typing import TYPE_CHECKING, Any

lazy import pandas
lazy from tqdm.auto import tqdm

from teamnb.api.arguments import budget_of
from teamnb.api.hub import Hub, default_hub
from teamnb.api.notices import is_watched, say, without_traceback
from teamnb.domain import names
from teamnb.domain.budget import Budget
from teamnb.domain.errors import InvalidError, NotFoundError
from teamnb.domain.extras import require_extra
from teamnb.experiments.data import Data
from teamnb.experiments.grid import Grid, Trial, digest_of, plan, settings_in
from teamnb.experiments.running import Options, Ran, Stop, run_trial
from teamnb.exports import path_of
lazy from teamnb.cluster.trials import Workers
lazy from teamnb.experiments.table import trials_frame

if TYPE_CHECKING:
    from distributed import Client

Folder = str | os.PathLike[str] | None

# A kernel notices an interrupt only when the waiting code wakes.
_TICK = 0.1
_AT_ONCE = 8


def trials(
    fn: Callable[..., Any],
    grid: Grid,
    *,
    repeats: int = 1,
    budget: Budget | None = None,
    cluster: "Client | None" = None,
    parallel: int | None = None,
    retry: bool = False,
    name: str | None = None,
    hub: Hub | None = None,
    export: Folder = None,
    replay: Folder = None,
) -> pandas.DataFrame:
    """Run `fn(room, **params)` for each setting in a grid, each time in a fresh room. One row for each trial.

    Finished trials are stored. Calling again runs only those that are new, interrupted, or changed by an edit
    to `fn`, the data that it reads, or the grid. A trial that raises is a row with its `error`.

    Args:
        fn: A `def` or `async def` that sets up the room, waits for its work, and returns a number or a dict.
        grid: A dict of lists, for every combination; or a list of dicts, or a frame, with one setting each.
        repeats: Samples of each setting.
        budget: The most that each trial may spend.
        cluster: A Dask `distributed.Client`. Each trial then runs whole on a worker, and its room is copied back.
        parallel: Trials at once; unset, 8, or as many as keep a cluster busy.
        retry: Run again the stored trials whose `stop_reason` is not `completed`.
        name: How the rooms' names begin; unset, the function's name. Another name gives fresh samples.
        hub: Where the rooms are; unset, the default hub.
        export: A folder in which to write each trial's room as a `.teamnb` file.
        replay: Such a folder, from which the models' answers are to come.
    """
    if not callable(fn):
        raise InvalidError(f"trials() takes a function to call as fn(room, **params), not {type(fn).__name__}.")
    for what, count in (("repeats", repeats), ("parallel", _AT_ONCE if parallel is None else parallel)):
        if isinstance(count, bool) or not isinstance(count, Integral) or count < 1:
            raise InvalidError(f"{what}={count!r}: give a whole number, 1 or more.")
    folders = [
        None if each is None else path_of(each, what) for what, each in (("export=", export), ("replay=", replay))
    ]
    options, hub = Options(budget_of(budget), bool(retry), folders[0], folders[1]), hub or default_hub()
    name = names.clean(getattr(fn, "__name__", "trial") if name is None else name, "trial")
    data = Data(digest_of)
    planned = plan(fn, settings_in(grid, hub.settings.max_rooms // repeats), repeats, name, hub.settings.model, data)
    for trial in planned:
        if options.replay and not (options.replay / trial.file).is_file():
            raise NotFoundError(
                f"{options.replay} has no recording of {name!r}, repeat {trial.repeat}, with {trial.params!r:.300}. "
                "Run the trials live with export= to make one, or give name= the name that they had then."
            )
    if cluster is not None:
        require_extra("dask", "cluster=", "distributed", "websockets", "cryptography")
        workers = Workers(cluster, hub, fn, planned, name)
        options, parallel = options._replace(elsewhere=workers.run), parallel or max(workers.width, _AT_ONCE)
    try:
        done = dict(_with_progress(_run_all(hub, fn, planned, options, int(parallel or _AT_ONCE)), name, len(planned)))
    finally:
        data.note_changes()
    if reused := sum(each.reused for each in done.values()):
        say(f"teamnb reused {reused:,} of {len(planned):,} trials from earlier; another name= runs them afresh.")
    return trials_frame([(trial, done[trial.room].result, done[trial.room].reused) for trial in planned])


def _run_all(
    hub: Hub, fn: Callable[..., Any], planned: list[Trial], options: Options, parallel: int
) -> Generator[tuple[str, Ran]]:
    stop, waiting = Stop(), planned[::-1]
    finished: queue.SimpleQueue[tuple[str, Ran] | BaseException] = queue.SimpleQueue()

    def work() -> None:
        try:
            while trial := _next(waiting, stop):
                finished.put((trial.room, run_trial(hub, fn, trial, options, stop)))
        except BaseException as error:
            finished.put(error)

    left = len(planned)
    try:
        for _ in range(min(parallel, left)):
            # A pool's threads would keep the process from ending while a function blocks.
            threading.Thread(target=work, name="teamnb trial", daemon=True).start()
        while left:
            try:
                ran = finished.get(timeout=_TICK)
            except queue.Empty:
                continue
            if isinstance(ran, BaseException):
                raise ran
            left -= 1
            yield ran
    finally:
        stop.set()


def _next(waiting: list[Trial], stop: Stop) -> Trial | None:
    with stop.lock:
        return waiting.pop() if waiting and not stop.is_set else None


def _with_progress(results: Generator[tuple[str, Ran]], name: str, total: int) -> list[tuple[str, Ran]]:
    done = []
    quiet = not is_watched()
    try:
        with closing(results), tqdm(desc=name, total=total, unit="trial", leave=False, disable=quiet) as bar:
            for each in results:
                done.append(each)
                bar.update()
    except KeyboardInterrupt as interrupt:
        say(f"Interrupted with {len(done):,} of {total:,} trials done. The same call goes on from here.")
        without_traceback(interrupt, "KeyboardInterrupt")
        raise
    return done
