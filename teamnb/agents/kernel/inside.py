"""What runs in an agent's kernel: it loads a task's values, and bounds what is sent back."""

import hashlib
import io
import json
import os
import sys
from pathlib import Path
from typing import Any

from ipykernel.iostream import OutStream
from ipykernel.kernelapp import IPKernelApp

from teamnb.agents.kernel import MOST_CHARACTERS, RESULT, TABLE
from teamnb.domain import values
from teamnb.domain.errors import InvalidError
from teamnb.domain.previews import excerpt

_MOST_ROWS, _MOST_TABLE_CHARACTERS = 1000, 1_000_000
_HEAD, _TAIL = MOST_CHARACTERS // 4, MOST_CHARACTERS // 8
_OPTIONS = (
    f"--IPKernelApp.outstream_class={__name__}.BoundedStream",
    "--HistoryManager.enabled=False",
    "--InteractiveShell.cache_size=0",
    "--InteractiveShell.display_page=True",
    "--InteractiveShell.xmode=Plain",
)


class BoundedStream(OutStream):
    """Sends the start of what an execution prints as it comes, and the end when it is over."""

    _written, _tail = 0, ""

    def write(self, string: str) -> int:
        if not isinstance(string, str):
            raise TypeError(f"write() argument must be str, not {type(string).__name__}")
        room = max(_HEAD - self._written, 0)
        self._written += len(string)
        if room:
            super().write(string[:room])
        if len(string) > room:
            self._tail = (self._tail + string[max(room, len(string) - _TAIL) :])[-_TAIL:]
        return len(string)

    def finish(self) -> None:
        left_out = self._written - _HEAD - len(self._tail)
        if self._tail:
            super().write(f"\n[… {left_out:,} characters left out …]\n" * (left_out > 0) + self._tail)
        self._written, self._tail = 0, ""


def _as_frame(value: object) -> Any:
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(value, pandas.Series):
        return value.to_frame()
    return value if pandas and isinstance(value, pandas.DataFrame) else None


def _table(frame: Any) -> dict[str, str]:
    rows = min(len(frame), _MOST_ROWS)
    while len(stored := values.encode(frame.head(rows))) > _MOST_TABLE_CHARACTERS:
        if rows <= 1:
            raise InvalidError("One row is too large.")
        rows //= 2
    return {TABLE: stored, "text/plain": f"[The first {rows:,} of {len(frame):,} rows.]" * (rows < len(frame))}


class _Session:
    def __init__(self, shell: Any, scratch: Path) -> None:
        self._shell, self._scratch, self._saved = shell, scratch, b""
        self._streams = [each for each in (sys.stdout, sys.stderr) if isinstance(each, BoundedStream)]
        self._usual_format, shell.display_formatter.format = shell.display_formatter.format, self._format
        shell.events.register("pre_execute", self._load)
        shell.events.register("post_run_cell", self._finish)

    def _format(self, value: object, *arguments: Any, **options: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        if (frame := _as_frame(value)) is not None:
            try:
                return _table(frame), {}
            except InvalidError:
                return {"text/plain": excerpt(repr(value), _HEAD)}, {}
        data, _ = self._usual_format(value, include=("text/plain", "image/png"))
        return data | {"text/plain": excerpt(data.get("text/plain", ""), _HEAD)}, {}

    def _load(self) -> None:
        """Take in a new task's values, if the hub has left any."""
        path, variables = self._scratch / "task", self._shell.user_ns
        if not path.exists():
            return
        task = json.loads(path.read_bytes())
        # Whatever happens below, the last task's values must not pass for this one's.
        for name in (RESULT, "inputs", "results", *task["names"]):
            variables.pop(name, None)
        self._saved = b""
        inputs = values.decode(task["inputs"] or "{}")
        variables.update(inputs=inputs, results=[values.decode(each) for each in task["results"]])
        variables.update({name: inputs[name] for name in task["names"]})
        path.unlink()

    def _finish(self, outcome: Any) -> None:
        if outcome and outcome.success:
            self._save_result()
        for stream in self._streams:
            stream.finish()

    def _save_result(self) -> None:
        """Leave the result variable's stored form for the hub, if it has changed. Empty means it is no table now."""
        frame, stored = _as_frame(self._shell.user_ns.get(RESULT)), b""
        try:
            stored = b"" if frame is None else values.encode(frame).encode()
        except InvalidError as error:
            print(f"`{RESULT}` cannot be the task's result. {error}")
        digest = stored and hashlib.sha256(stored).digest()
        if digest != self._saved:
            (self._scratch / RESULT).write_bytes(stored)
            self._saved = digest


def main(connection: str, imports_from: str = "") -> None:
    # From here on, output goes over the sockets. A copy of it in the log could fill the disk.
    with io.FileIO(os.devnull, "w") as nowhere:
        os.dup2(nowhere.fileno(), 2)
    app: Any = IPKernelApp.instance(ignore_cwd=True)
    app.initialize(["-f", connection, *_OPTIONS])
    _Session(app.shell, Path(connection).parent)
    sys.path += filter(None, [imports_from])
    app.start()
