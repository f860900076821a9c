"""Record the notebooks' model runs afresh on the embedded model, then run each notebook and save its outputs.

`python notebooks/build.py` does them all, and `python notebooks/build.py 04 05` those whose names begin so.
"""

import copy
import os
import re
import shutil
import sys
import tempfile
import time
from pathlib import Path

import nbformat
from nbclient import NotebookClient

from teamnb.agents import embedded

HERE = Path(__file__).resolve().parent
# The line of a notebook that names its recording. A cell tagged `replay-only` is left out of the live run.
REPLAY = re.compile(r'^REPLAY = "(.+?)"', re.MULTILINE)
WIDGET = "application/vnd.jupyter.widget-view+json"


def execute(notebook: nbformat.NotebookNode) -> None:
    with tempfile.TemporaryDirectory() as home:
        env = {name: value for name, value in os.environ.items() if not re.match("TEAMNB_(?!CACHE)", name)}
        client = NotebookClient(notebook, timeout=900, store_widget_state=False, record_timing=False)
        client.execute(cwd=HERE, env=env | {"TEAMNB_HOME": home})


def record(notebook: nbformat.NotebookNode, target: Path) -> None:
    """Run a copy of the notebook live, and export its room, or its trials if the target is a folder."""
    live = copy.deepcopy(notebook)
    live.cells = [cell for cell in live.cells if "replay-only" not in cell.metadata.get("tags", ())]
    with tempfile.TemporaryDirectory() as scratch:
        made = Path(scratch, target.name)
        for cell in live.cells:
            cell.source = REPLAY.sub("REPLAY = None", cell.source)
            if not target.suffix:
                cell.source = cell.source.replace("replay=REPLAY", f"export={str(made)!r}")
        if target.suffix:
            live.cells.append(nbformat.v4.new_code_cell(f"room.export({str(made)!r})"))
        execute(live)
        if target.is_dir():
            shutil.rmtree(target)
        shutil.move(made, target)
        # An export is private to its maker, and these are for everyone.
        for file in target.iterdir() if target.is_dir() else [target]:
            file.chmod(0o644)


def tidy(notebook: nbformat.NotebookNode) -> None:
    """Take out what means nothing without the kernel, and refuse what would tell of this machine."""
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs = [output for output in cell.outputs if WIDGET not in output.get("data", {})]
    notebook.metadata.language_info = {"name": "python"}
    text = nbformat.writes(notebook)
    for folder in (HERE.parent, Path.home(), Path(tempfile.gettempdir())):
        if f"{folder}{os.sep}" in text:
            sys.exit(f"An output holds the path {folder}, so the notebook was not saved.")


def build(path: Path) -> None:
    notebook = nbformat.read(path, as_version=4)
    if found := REPLAY.search("\n".join(cell.source for cell in notebook.cells)):
        record(notebook, HERE / found[1])
    began = time.perf_counter()
    execute(notebook)
    tidy(notebook)
    nbformat.write(notebook, path)
    print(f"{path.name} ran in {time.perf_counter() - began:.0f} s", flush=True)


if __name__ == "__main__":
    # So that the notice of a first download is not among the outputs.
    embedded.prepare("local")
    for path in sorted(HERE.glob("*.ipynb")):
        if path.name.startswith(tuple(sys.argv[1:]) or ""):
            build(path)
