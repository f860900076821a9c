"""How handles and boards appear in a notebook."""

import dis
import functools
import sys
from collections.abc import Callable
from typing import Any, cast

lazy from IPython.display import display

from teamnb.api.notices import ipython
from teamnb.domain.errors import TeamError


def shown_if_dropped[F: Callable[..., Any]](method: F) -> F:
    """Display what a call returns when the call is a statement of its own.

    A notebook does that only for a cell's last line, and a board is most wanted on the line before a wait.
    """

    @functools.wraps(method)
    def call(*args: Any, **kwargs: Any) -> Any:
        result, caller = method(*args, **kwargs), sys._getframe(1)
        if hasattr(ipython(), "kernel"):
            following = (each for each in dis.get_instructions(caller.f_code) if each.offset > caller.f_lasti)
            if next(following).opname == "POP_TOP":
                display(result)  # type: ignore[no-untyped-call]
        return result

    return cast(F, call)


def never_failing(describe: Callable[[Any], str]) -> Callable[[Any], str]:
    """For a `__repr__` that reads the store, which may be closed, or may no longer hold the thing."""

    @functools.wraps(describe)
    def call(self: Any) -> str:
        try:
            return describe(self)
        except TeamError as error:
            return f"<{type(self).__name__}: {error}>"

    return call
