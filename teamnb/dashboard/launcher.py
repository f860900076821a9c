"""The "Rooms" entry in JupyterLab's launcher, through jupyter-server-proxy."""

import os
import secrets
import sys
from pathlib import Path
from typing import Any

lazy from jupyter_server.serverapp import ServerApp

from teamnb.api.hub import resolve_home
from teamnb.dashboard import until_stopped
from teamnb.dashboard.guard import TOKEN_HEADER
from teamnb.dashboard.homes import Homes
from teamnb.dashboard.server import Dashboard

_TOKEN, _ROOT = "JUPYTER_ROOMS_TOKEN", "JUPYTER_ROOMS_ROOT"


def entry() -> dict[str, Any]:
    """Jupyter checks who is asking, and only then adds the token, which no browser ever sees."""
    token = secrets.token_urlsafe(24)

    def environment() -> dict[str, str]:
        # The proxy reads braces as fields to fill in.
        root = ServerApp.instance().root_dir.replace("{", "{{").replace("}", "}}")
        return {_TOKEN: token, _ROOT: root}

    return {
        "command": [sys.executable, "-P", "-c", f"import {__name__} as launcher; launcher.run({{port}})"],
        "environment": environment,
        "request_headers_override": {TOKEN_HEADER: token, "Host": "127.0.0.1:{port}"},
        "timeout": 60,
        "new_browser_tab": False,
        "launcher_entry": {"title": "Rooms", "icon_path": str(Path(__file__).with_name("icon.svg"))},
    }


def run(port: int) -> None:
    """A kernel's home folder is beside its notebook, so this dashboard looks for them all."""
    homes = Homes(resolve_home(None), under=Path(os.environ[_ROOT]).resolve())
    with Dashboard(homes, "127.0.0.1", port, "/", allow_remote=False, token=os.environ[_TOKEN]):
        until_stopped("teamnb's dashboard is running.")
