"""The hub's one event loop, on a thread of its own. The kernel's loop is never used."""

import asyncio
import threading
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any

THREAD_NAME = "teamnb controller"


class Background:
    """Runs `main` from `start()` until it returns. Nothing that happens on it is printed."""

    def __init__(self, main: Callable[[], Coroutine[Any, Any, None]]) -> None:
        self._main = main
        self.loop = asyncio.new_event_loop()
        self.loop.set_exception_handler(lambda *_: None)
        self._thread = threading.Thread(target=self._serve, name=THREAD_NAME, daemon=True)
        self._starting = threading.Lock()
        self._closed = False

    def start(self) -> None:
        with self._starting:
            if self._thread.ident is None and not self._closed:
                self._thread.start()

    @property
    def is_current(self) -> bool:
        return threading.current_thread() is self._thread

    def soon(self, callback: Callable[..., object], *arguments: object) -> None:
        """Call something on the loop, from any thread."""
        with suppress(RuntimeError):  # The loop has closed.
            self.loop.call_soon_threadsafe(callback, *arguments)

    def _serve(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self.loop):
            main = self.loop.create_task(self._main())
            while not main.done():
                # asyncio lets these two out of any task, including one that a member has started.
                with suppress(SystemExit, KeyboardInterrupt):
                    self.loop.run_until_complete(asyncio.wait([main]))

    def join(self, timeout: float) -> None:
        with self._starting:
            self._closed = True
        if self._thread.ident is None:
            self.loop.close()
        elif not self.is_current:
            self._thread.join(timeout)
