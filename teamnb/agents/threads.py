"""Running users' functions without blocking the controller's loop."""

import asyncio
import inspect
import os
import sys
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any

_IDLE_SECONDS = 30

type _Job = tuple[Callable[[], Any], asyncio.Future[tuple[Any, BaseException | None]]]


class _Pool:
    """Daemon threads, one for each call in flight.

    The standard pool would not do: a call that never returns must be left behind without holding a place, or
    keeping the interpreter from exiting.
    """

    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        self._jobs: SimpleQueue[_Job] = SimpleQueue()
        self._idle: list[None] = []

    def submit(self, job: _Job) -> None:
        if not self._take_idle():
            threading.Thread(target=self._work, name="teamnb worker", daemon=True).start()
        self._jobs.put(job)

    def _take_idle(self) -> bool:
        try:
            self._idle.pop()
        except IndexError:
            return False
        return True

    def _work(self) -> None:
        while True:
            try:
                self._do(*self._jobs.get(timeout=_IDLE_SECONDS))
            except Empty:
                if self._take_idle():
                    return

    def _do(self, function: Callable[[], Any], future: asyncio.Future[Any]) -> None:
        outcome: tuple[Any, BaseException | None] = (None, None)
        try:
            if not future.cancelled():
                outcome = (function(), None)
        except BaseException as error:
            outcome = (None, error)
        self._idle.append(None)
        with suppress(RuntimeError):  # The loop has closed.
            future.get_loop().call_soon_threadsafe(_resolve, future, outcome)


def _resolve(future: asyncio.Future[Any], outcome: object) -> None:
    if not future.done():
        future.set_result(outcome)


_pool = _Pool()
if sys.platform != "win32":
    # A forked child has none of the threads that the pool takes to be idle.
    os.register_at_fork(after_in_child=_pool.forget)


async def in_thread(function: Callable[[], Any]) -> Any:
    """Run a blocking function. If the caller is cancelled, the function runs on and its result is dropped."""
    future: asyncio.Future[tuple[Any, BaseException | None]] = asyncio.get_running_loop().create_future()
    _pool.submit((function, future))
    result, error = await future
    if error is not None:
        raise error
    return result


async def call(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a user's `def` or `async def`."""
    if inspect.iscoroutinefunction(function):
        return await function(*args, **kwargs)
    result = await in_thread(lambda: function(*args, **kwargs))
    return await result if inspect.isawaitable(result) else result


def complete[R](coroutine: Coroutine[Any, Any, R]) -> R:
    """Run a coroutine to its end from plain code, whether or not this thread has a running loop."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, coroutine).result()
