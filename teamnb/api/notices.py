"""Telling the user something, from the foreground."""

import sys
from typing import Any


def ipython() -> Any:
    """The running IPython shell, if there is one."""
    module = sys.modules.get("IPython")
    return module and module.get_ipython()


def say(text: str) -> None:
    # A notebook paints stderr red, and a script's stdout may be its result.
    print(text, file=sys.stdout if ipython() else sys.stderr, flush=True)
