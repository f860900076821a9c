"""Making full garbage collections rarer while hundreds of runs are in flight.

Each stalls every stream to walk objects that are nearly all alive: with 1,000 streams, a quarter of all the time.
"""

import gc
import threading

# Well above the default of max_concurrent_runs, so that a process is touched only if it asks for a crowd.
_CROWD, _RARER = 128, 10

_lock = threading.Lock()
_crowded: set[object] = set()
_usual = gc.get_threshold()


def note(controller: object, runs: int) -> None:
    global _usual
    if (runs > _CROWD) == (controller in _crowded):
        return
    with _lock:
        if not _crowded:
            _usual = gc.get_threshold()
        _crowded.symmetric_difference_update([controller])
        young, middle, old = _usual
        gc.set_threshold(young, middle, old * _RARER if _crowded else old)
