"""A real JupyterLab on loopback, with notebooks open in a real browser.

In a script, with tests/ on PYTHONPATH:

    with Lab() as lab:
        notebook = lab.open(["1 + 1"])
        notebook.run(0)
        notebook.screenshot("sum.png")
"""

import json
import os
import secrets
import subprocess
import sys
import tempfile
import textwrap
from contextlib import ExitStack
from pathlib import Path

import nbformat

from rigs.browser import chromium
from rigs.notebook import Notebook
from rigs.processes import is_personal, until

OPTIONS = [
    "--no-browser",
    "--allow-root",
    "--ServerApp.ip=127.0.0.1",
    "--ServerApp.port=0",
    "--LabApp.expose_app_in_browser=True",
    "--LabApp.news_url=None",
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    "--LabApp.extension_manager=readonly",
    "--LanguageServerManager.autodetect=False",
]
PRIVATE_FOLDERS = [
    "IPYTHONDIR",
    "JUPYTER_CONFIG_DIR",
    "JUPYTER_DATA_DIR",
    "JUPYTER_RUNTIME_DIR",
    "JUPYTERLAB_SETTINGS_DIR",
    "JUPYTERLAB_WORKSPACES_DIR",
]
SETTINGS = {
    "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    # The theme follows each page's colour scheme, so one notebook's theme never leaks into the next.
    "apputils-extension/themes": {"adaptive-theme": True},
}


class Lab:
    """One server for many notebooks. The browser runs only while a notebook is open."""

    def __init__(self):
        self.token = secrets.token_hex(16)
        self.notebooks = []
        self._browsing = ExitStack()

    def __enter__(self):
        with ExitStack() as stack:
            self._folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="teamnb-lab-")))
            self.root = self._folder / "notebooks"
            self.root.mkdir()
            self._write_settings()
            self._server = self._start_server()
            stack.callback(self._stop_server)
            self.url = f"http://127.0.0.1:{until(self._port, 120, explain=lambda: self.log)}"
            stack.callback(self._browsing.close)
            self._running = stack.pop_all()
        return self

    def __exit__(self, *exception):
        self._running.close()

    @property
    def log(self):
        """What the server and its kernels have logged."""
        return (self._folder / "log").read_text(errors="replace")

    def open(self, cells, *, width=1280, height=900):
        """Open a new notebook of these code cells (dedented), in its own folder and with its own kernel."""
        path = Path(tempfile.mkdtemp(prefix="work-", dir=self.root)) / "notebook.ipynb"
        cells = [nbformat.v4.new_code_cell(textwrap.dedent(cell).strip()) for cell in cells]
        kernelspec = {"name": "python3", "display_name": "Python 3", "language": "python"}
        nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernelspec}), path)
        if not self.notebooks:
            self._browser = self._browsing.enter_context(chromium())
        context = self._browser.new_context(viewport={"width": width, "height": height})
        notebook = Notebook(self, context, path)
        self.notebooks.append(notebook)
        notebook.load()
        return notebook

    def close(self, notebook):
        """Shut down a notebook's kernel and close its page."""
        self.notebooks.remove(notebook)
        try:
            notebook.shut_down()
        finally:
            if not self.notebooks:
                self._browsing.close()

    def _write_settings(self):
        for plugin, settings in SETTINGS.items():
            path = self._folder / "JUPYTERLAB_SETTINGS_DIR" / "@jupyterlab" / f"{plugin}.jupyterlab-settings"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps(settings))

    def _start_server(self):
        env = {name: value for name, value in os.environ.items() if not is_personal(name)}
        env.pop("PYTEST_CURRENT_TEST", None)
        env |= {name: str(self._folder / name) for name in PRIVATE_FOLDERS} | {"JUPYTER_TOKEN": self.token}
        with (self._folder / "log").open("wb") as log:
            command = [sys.executable, "-m", "jupyterlab", *OPTIONS]
            return subprocess.Popen(command, cwd=self.root, env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log)

    def _port(self):
        assert self._server.poll() is None, f"JupyterLab ended while starting:\n{self.log}"
        if "is running at" not in self.log:
            return None
        info = self._folder / "JUPYTER_RUNTIME_DIR" / f"jpserver-{self._server.pid}.json"
        # The server removes this file and writes it again, so it can be caught missing or empty.
        try:
            return json.loads(info.read_text() or "{}").get("port")
        except FileNotFoundError:
            return None

    def _stop_server(self):
        self._server.terminate()
        try:
            self._server.wait(30)
        finally:
            self._server.kill()
