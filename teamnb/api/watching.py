"""Waiting for something about a room to come true, without running its work."""

import math
import threading
import time
from collections.abc import Callable

from teamnb.api.arguments import seconds_of
from teamnb.api.seat import Seat
from teamnb.runtime import polling


def until(seat: Seat, condition: Callable[[], bool], timeout: float | None) -> bool:
    seconds = seconds_of(timeout)
    began = time.monotonic()
    deadline = began + (math.inf if seconds is None else seconds)
    changed, store = threading.Event(), seat.engine.store

    def listener(_: object) -> None:
        changed.set()

    store.listeners.append(listener)
    try:
        while not condition():
            while not changed.wait(min(polling.pause(began), max(deadline - time.monotonic(), 0))):
                if time.monotonic() >= deadline:
                    return False
                if not store.remote:
                    break
            changed.clear()
        return True
    finally:
        store.listeners.remove(listener)
