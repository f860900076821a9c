"""One llama.cpp server for each model file, inside this process."""

import atexit
import importlib.util
import json
import re
import socket
import subprocess
import sys
import threading
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
lazy import http.client
lazy import platform
lazy import secrets

lazy import psutil

from teamnb.agents.embedded import engine
from teamnb.domain.errors import SetupError
lazy from teamnb.agents.embedded.cores import usable_cores


@dataclass(frozen=True)
class Endpoint:
    """An OpenAI-compatible server on loopback. It serves `slots` requests at once and queues the rest."""

    base_url: str
    api_key: str = field(repr=False)
    name: str
    context_window: int
    slots: int


_starting = threading.Lock()
_endpoints: dict[Path, Endpoint] = {}
_servers: list[Any] = []


def serve(path: Path) -> Endpoint:
    """The endpoint for the GGUF file at `path`. The first call loads it, and it runs until the process ends."""
    file = path.resolve()
    if file not in _endpoints:
        with _starting:
            if file not in _endpoints:
                _endpoints[file] = _start(file, path.stem)
    return _endpoints[file]


def require_engine() -> None:
    """Raise `SetupError` where llama.cpp is not installed."""
    if importlib.util.find_spec("xllamacpp") is None:
        raise SetupError(
            f"The embedded model needs the package xllamacpp, which is not installed here ({sys.platform}, "
            f"{platform.machine()}) and has no build for some platforms. Name another model with model= or "
            "TEAMNB_MODEL, such as 'ollama:<name>' or 'openai:<name>'."
        )


def _start(file: Path, name: str) -> Endpoint:
    require_engine()
    _rehearse(file)
    api_key = secrets.token_urlsafe(32)
    try:
        server = engine.start(str(file), api_key, usable_cores())
    except RuntimeError as error:
        raise _unloadable(file, str(error)) from error
    _servers.append(server)
    address = server.listening_address
    return Endpoint(f"{address}/v1", api_key, name, _context_window(address, api_key), engine.SLOTS)


def _rehearse(file: Path) -> None:
    """Load the model in a child first, because llama.cpp aborts its process on some damaged files.

    This also reads the file from disk, which the real load would do while holding the GIL.
    """
    child = subprocess.run(
        [sys.executable, "-P", engine.__file__, str(file)],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        start_new_session=True,  # out of reach of a kernel interrupt
        check=False,
    )
    if child.returncode:
        raise _unloadable(file, _cause(child.stderr) or f"its process ended with code {child.returncode}")


def _cause(log: str) -> str:
    """llama.cpp names the cause first, and Python last."""
    lines = log.strip().splitlines() or [""]
    line = lines[-1 if lines[0].startswith("Traceback") else 0]
    return re.sub(r"^[\d.]+ E ", "", line)[:300]


def _unloadable(file: Path, cause: str) -> SetupError:
    return SetupError(
        f"llama.cpp cannot load the model file {file}: {cause.rstrip('.')}. "
        "If the file is damaged, delete it and get it again; otherwise name another model."
    )


def _context_window(address: str, api_key: str) -> int:
    """The server lowers the window to the length that the model was trained for.

    Its main loop answers this request, which proves that the loop has begun and can be stopped at exit.
    """
    with closing(http.client.HTTPConnection(address.removeprefix("http://"))) as connection:
        connection.request("GET", "/slots", headers={"Authorization": f"Bearer {api_key}"})
        return int(json.load(connection.getresponse())[0]["n_ctx"])


@atexit.register
def _stop() -> None:
    """Hang up on every client, then stop. llama.cpp waits for ever for a request that is still connected.

    Hooks run in reverse, so one that is registered after this module's import still has its model.
    """
    if not _servers:
        return
    addresses = {server.listening_address for server in _servers}
    for link in psutil.Process().net_connections("tcp4"):
        if link.raddr and f"http://{link.laddr.ip}:{link.laddr.port}" in addresses:
            with suppress(OSError), socket.fromfd(link.fd, link.family, link.type) as accepted:
                accepted.shutdown(socket.SHUT_RDWR)
    _servers.clear()
