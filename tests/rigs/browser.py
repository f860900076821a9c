"""The headless Chromium that tests drive. `python -m rigs.browser` installs one if there is none."""

import os
import shutil
import subprocess
import sys
from contextlib import closing, contextmanager

from playwright.sync_api import Error, sync_playwright

PROGRAMS = ["chromium", "chromium-browser", "google-chrome", "google-chrome-stable", "chrome"]
OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--no-first-run",
    "--no-proxy-server",
]


def on_path():
    return next(filter(None, map(shutil.which, PROGRAMS)), None)


@contextmanager
def chromium():
    """The browser on PATH, else the one that Playwright downloaded. It can reach loopback only.

    While it is open, Playwright's event loop counts as running in this thread, so asyncio.run() fails here.
    """
    with (
        sync_playwright() as playwright,
        closing(playwright.chromium.launch(executable_path=on_path(), args=OFFLINE)) as browser,
    ):
        yield browser


def launch_failure():
    try:
        with chromium():
            return None
    except Error as failure:
        return failure.message


def install():
    if not launch_failure():
        return
    if not on_path():
        subprocess.run([sys.executable, "-m", "playwright", "install", "--only-shell", "chromium"])
    if launch_failure() and shutil.which("apt-get") and os.geteuid() == 0:
        subprocess.run(["apt-get", "update"])
        subprocess.run(["apt-get", "install", "-y", "--no-install-recommends", "chromium"])
    if failure := launch_failure():
        sys.exit(
            f"{failure}\n\nThe tests need a browser, and none could be started or downloaded. "
            "Put Chromium or Chrome on PATH (on Debian: sudo apt-get install chromium), then try again."
        )


if __name__ == "__main__":
    install()
