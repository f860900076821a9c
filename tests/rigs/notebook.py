"""One notebook in a JupyterLab page, used as a person would use it."""

import os
import re
import signal

import nbformat

TIMEOUT_MS = 60_000
PANEL = "window.jupyterapp?.shell.currentWidget"
KERNEL = f"{PANEL}?.sessionContext?.session?.kernel"
ASK_PID = f"""async () => {{
    const request = {{code: "", silent: true, user_expressions: {{pid: "__import__('os').getpid()"}}}};
    const reply = await {KERNEL}.requestExecute(request).done;
    return Number(reply.content.user_expressions.pid.data["text/plain"]);
}}"""


class Notebook:
    """Made by `Lab.open`. `page` is Playwright's page, and `home` is teamnb's home for this notebook."""

    def __init__(self, lab, context, path):
        self.path, self.folder, self.home = path, path.parent, path.parent / ".teamnb"
        self._lab, self._errors, self._outside = lab, [], []
        # A pattern is matched inside Playwright, so Lab's own requests never wait for this thread.
        self._elsewhere = re.compile(rf"^(?!(http|ws){re.escape(lab.url.removeprefix('http'))}/)")
        context.set_default_timeout(TIMEOUT_MS)
        context.route(self._elsewhere, self._refuse)
        self.page = context.new_page()
        self.page.on("pageerror", lambda error: self._errors.append(error.stack or error.message))
        self.page.on("websocket", self._note_socket)

    @property
    def errors(self):
        """Uncaught JavaScript errors so far."""
        return self._caught_up(self._errors)

    @property
    def outside_requests(self):
        """URLs that the page asked of anything but the Lab server. Those over HTTP were aborted."""
        return self._caught_up(self._outside)

    def load(self):
        name = self.folder.name
        self.page.goto(f"{self._lab.url}/lab/workspaces/{name}/tree/{name}/{self.path.name}?token={self._lab.token}")
        self._wait_for_kernel()
        self.page.evaluate("jupyterapp.restored.then(() => jupyterapp.shell.collapseLeft())")
        self._ask_pid()

    def run(self, index, wait=True, *, check=True):
        """Run a cell. With `check`, an exception in a cell that is waited for fails the test."""
        self.page.evaluate(
            f"""index => {{
                const notebook = {PANEL}.content;
                notebook.deselectAll();
                notebook.activeCellIndex = index;
                window.cellEnded = false;
                const run = window.cellRun = jupyterapp.commands.execute("notebook:run-cell");
                run.finally(() => {{ window.cellEnded = run === window.cellRun; }});
            }}""",
            range(self.page.evaluate(f"{PANEL}.content.widgets.length"))[index],
        )
        if wait:
            self.finish()
            failure = self._error(index) if check else None
            assert not failure, f"Cell {index} raised:\n{failure}"

    def finish(self):
        """Wait for the cell that was run last to end."""
        self.page.wait_for_function("window.cellEnded")

    def output(self, index):
        """A locator for a cell's whole output area."""
        return self.page.locator(".jp-Notebook .jp-Cell").nth(index).locator(".jp-Cell-outputArea")

    def text(self, index):
        """A cell's output as it reads now. To wait for a change, use `expect(notebook.output(index))`."""
        self.output(index).evaluate("area => area.scrollIntoView({block: 'nearest'})")
        self.page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
        return "\n".join(self.output(index).locator(".jp-OutputArea-output").all_inner_texts()).strip()

    def interrupt(self):
        self.page.evaluate(f"{KERNEL}.interrupt()")

    def restart_kernel(self):
        self.page.evaluate(f"{PANEL}.sessionContext.restartKernel()")
        self._ask_pid()

    def kill_kernel(self):
        """SIGKILL the kernel, wait for Lab to start another, and dismiss its notice."""
        os.kill(self.pid, signal.SIGKILL)
        self.page.locator(".jp-Dialog", has_text="Kernel Restarting").locator(".jp-mod-accept").click()
        self._ask_pid()

    def save(self):
        """Save the notebook, and return it as read from disk."""
        self.page.evaluate(f"{PANEL}.context.save()")
        return nbformat.read(self.path, as_version=4)

    def reload(self):
        """Reload the page. The kernel lives on, and outputs not saved are lost."""
        self.page.reload()
        self._wait_for_kernel()

    def theme(self, name):
        """Switch to Lab's "dark" or "light" theme."""
        self.page.emulate_media(color_scheme=name)
        self.page.locator(f"body[data-jp-theme-name='JupyterLab {name.title()}']").wait_for(state="attached")
        self.page.locator("#jupyterlab-splash").wait_for(state="detached")

    def screenshot(self, path, index=None):
        """Save a picture of the window, or of one cell's output."""
        (self.page if index is None else self.output(index)).screenshot(path=path)

    def shut_down(self):
        api, context = f"{self._lab.url}/api/sessions", self.page.context
        headers = {"Authorization": f"token {self._lab.token}"}
        self.page.close()
        for session in context.request.get(api, headers=headers).json():
            if session["path"].startswith(f"{self.folder.name}/"):
                context.request.delete(f"{api}/{session['id']}", headers=headers)
        context.close()

    def _wait_for_kernel(self):
        self.page.wait_for_function(f"{KERNEL}?.connectionStatus === 'connected'")
        self.page.locator("#jupyterlab-splash").wait_for(state="detached")

    def _ask_pid(self):
        self._wait_for_kernel()
        self.page.wait_for_function(f"{KERNEL}.status === 'idle'")
        self.pid = self.page.evaluate(ASK_PID)

    def _error(self, index):
        outputs = self.page.evaluate(f"i => {PANEL}.content.widgets.at(i).model.outputs.toJSON()", index)
        return "\n".join(line for output in outputs for line in output.get("traceback", []))

    def _refuse(self, route):
        self._outside.append(route.request.url)
        route.abort()

    def _note_socket(self, socket):
        if self._elsewhere.match(socket.url):
            self._outside.append(socket.url)

    def _caught_up(self, events):
        # Playwright delivers events only while one of its calls is in progress.
        if not self.page.is_closed():
            self.page.evaluate("0")
        return events
