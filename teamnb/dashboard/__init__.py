"""The board as a read-only web page that needs no kernel."""

import signal
import threading
from contextlib import suppress

from teamnb.api.hub import Home, resolve_home
from teamnb.dashboard.homes import Homes
from teamnb.dashboard.server import Dashboard

__all__ = ["Dashboard", "start"]


def start(
    home: Home = None,
    *,
    host: str = "127.0.0.1",
    port: int = 0,
    prefix: str = "/",
    allow_remote: bool = False,
    token: str | None = None,
) -> Dashboard:
    """Serve a home folder's rooms in the background. Open `.url`, and `.close()` it when done. It starts no run.

    Args:
        home: The folder. Unset, it is `TEAMNB_HOME`, or else `./.teamnb`. It is not created.
        host: The address or name to listen on. Anything but loopback needs `allow_remote`.
        port: With 0, a free one.
        prefix: The path that the page is served under, such as `/rooms/`.
        allow_remote: Let other machines connect. The page is plain HTTP, so put TLS in front of it.
        token: What every request must carry. Unset, it is random.
    """
    return Dashboard(Homes(resolve_home(home)), host, port, prefix, allow_remote, token)


def until_stopped(announcement: str) -> None:
    stopped = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stopped.set())
    with suppress(KeyboardInterrupt):
        print(announcement, flush=True)
        while not stopped.wait(0.5):
            pass
