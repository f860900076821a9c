"""The dashboard's one page, with its script and styles inside it, so that nothing is served without the token."""

import hashlib
from base64 import b64encode
from functools import cache
from pathlib import Path

from teamnb.board import assets

_FOLDER = Path(__file__).parent


def _script() -> str:
    return assets.script(_FOLDER / "page.js")


@cache
def html() -> str:
    style = assets.style() + (_FOLDER / "page.css").read_text("utf-8")
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8"><title>Rooms</title><link rel="icon" href="data:,">'
        f'<meta name="viewport" content="width=device-width, initial-scale=1"><style>{style}</style>'
        f'<body><nav></nav><main></main><script type="module">{_script()}</script></body></html>'
    )


@cache
def policy() -> str:
    """Only the page's own script runs, and it reaches only this server. JupyterLab may frame it."""
    digest = b64encode(hashlib.sha256(_script().encode()).digest()).decode()
    return (
        f"default-src 'none'; script-src 'sha256-{digest}' blob:; style-src 'unsafe-inline'; img-src data:; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'self'"
    )
