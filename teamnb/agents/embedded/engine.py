"""llama.cpp's settings. Run as a script, it loads a model and exits, so it imports nothing of teamnb."""

import os
import sys
from typing import Any
lazy import secrets

lazy import xllamacpp

CONTEXT_WINDOW = 8192
SLOTS = 1  # on two cores, a second slot takes 230 MB and adds no speed
SILENT, ERRORS = -1, 1


def start(path: str, api_key: str, cores: int, verbosity: int = SILENT) -> Any:
    """A running `xllamacpp.Server`, which stops when the last reference to it goes."""
    params = xllamacpp.CommonParams()
    params.model.path = path
    params.model_alias = {"local"}  # otherwise replies carry the file's full path
    params.verbosity = verbosity
    params.hostnames = ["127.0.0.1"]
    params.port = 0
    params.api_keys = [api_key]
    params.cors_origins = "localhost"
    params.ui = False
    params.offline = True
    params.n_parallel = SLOTS
    params.n_ctx = SLOTS * CONTEXT_WINDOW
    params.cache_ram_mib = 192  # keeps the prompts of members that take turns
    # A closed stream and an exit are noticed only between batches.
    params.n_batch = params.n_ubatch = 128
    # Generating on every core is many times slower once the notebook computes on one of them.
    params.cpuparams.n_threads = max(1, cores - 1)
    params.cpuparams_batch.n_threads = cores
    # Both lengthen the load, during which the GIL is held.
    params.fit_params = params.warmup = False
    return xllamacpp.Server(params)


if __name__ == "__main__":
    try:
        server = start(sys.argv[1], secrets.token_urlsafe(), cores=1, verbosity=ERRORS)
    except RuntimeError:
        sys.exit(1)  # llama.cpp has logged the cause
    os._exit(0)  # a server that is stopped before its loop has begun never stops
