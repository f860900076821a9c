"""The front end's files. A widget takes one script and one style sheet, so they are put together here."""

import hashlib
import json
from functools import cache
from pathlib import Path

_FOLDER = Path(__file__).with_name("static")
# Later sheets refine these.
_FIRST = ("base.css", "controls.css")


@cache
def style() -> str:
    paths = sorted(_FOLDER.glob("*.css"), key=lambda path: (path.name not in _FIRST, path.name))
    return "\n".join(path.read_text("utf-8") for path in paths)


@cache
def script(entry: Path = _FOLDER / "widget.js") -> str:
    """A module that loads `entry` and whichever of the board's modules it imports, and exports what it exports."""
    sources = {path.name: path.read_text("utf-8") for path in (*sorted(_FOLDER.glob("*.js")), entry)}
    loader = sources.pop("loader.js")
    version = hashlib.sha256(json.dumps(sources).encode()).hexdigest()
    # With "<" escaped, it can also sit inside a <script> element.
    packed = json.dumps({"entry": entry.name, "version": version, "sources": sources}).replace("<", "\\u003c")
    return f"const {{ entry, version, sources }} = {packed};\n{loader}"
