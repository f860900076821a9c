"""The front end's files. A widget takes one script and one style sheet, so for it they are put together here."""

import json
from functools import cache
from pathlib import Path

FOLDER = Path(__file__).with_name("static")


@cache
def modules() -> dict[str, str]:
    return {path.name: path.read_text("utf-8") for path in sorted(FOLDER.glob("*.js"))}


@cache
def style() -> str:
    return "\n".join(path.read_text("utf-8") for path in sorted(FOLDER.glob("*.css")))


@cache
def widget_script() -> str:
    sources = {name: text for name, text in modules().items() if name not in ("loader.js", "page.js")}
    return f"const sources = {json.dumps(sources)};\n{modules()['loader.js']}"
