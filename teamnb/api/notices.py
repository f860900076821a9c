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


def is_watched() -> bool:
    """Whether a progress bar would be seen."""
    return bool(ipython() or sys.stderr.isatty())


def without_traceback(error: BaseException, line: str) -> None:
    """Have IPython show one line for this error, whose frames would all be its own and ours."""
    error._render_traceback_ = lambda: [line]  # type: ignore[attr-defined]
