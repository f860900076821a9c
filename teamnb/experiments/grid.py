"""From a function and a grid to the trials that they stand for, each with a name that any edit changes."""

import hashlib
import itertools
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from teamnb.agents.code import Tool
from teamnb.domain import values
from teamnb.domain.errors import InvalidError, LimitError
from teamnb.domain.fingerprints import Fingerprint
from teamnb.domain.signatures import signature_of
from teamnb.experiments.data import Data

Grid = Mapping[str, Any] | Iterable[Mapping[str, Any]]


class Trial(NamedTuple):
    """`room` depends on the code too. `file` does not, so that a recording is found under any version of Python."""

    params: dict[str, Any]
    repeat: int
    room: str
    file: str


def settings_in(grid: Grid, most: int) -> list[dict[str, Any]]:
    """A dict gives every combination of its lists. A list of dicts, or a frame, gives the settings one by one."""
    if hasattr(grid, "to_dict") and hasattr(grid, "columns"):
        grid = grid.to_dict("records")
    if isinstance(grid, Mapping):
        axes = [each if _is_axis(each) else [each] for each in grid.values()]
        found: Iterable[Any] = (dict(zip(grid, chosen, strict=True)) for chosen in itertools.product(*axes))
    else:
        found = grid if isinstance(grid, Iterable) else [grid]
    settings = list(itertools.islice(found, most + 1))
    if not all(isinstance(each, Mapping) and all(type(name) is str for name in each) for each in settings):
        raise InvalidError("The grid is a dict of lists, such as {'size': [1, 3]}, or a list of dicts.")
    if len(settings) > most:
        raise LimitError("Each trial takes a room, and these would pass max_rooms. Raise that, or shrink the grid.")
    return [dict(each) for each in settings]


def _is_axis(value: object) -> bool:
    is_table = getattr(value, "ndim", 1) != 1 or hasattr(value, "model_fields_set")
    return isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping | type) and not is_table


def digest_of(value: Any) -> str:
    return _digest(_described(value, lambda each: Fingerprint(each).current()))


def plan(
    fn: Callable[..., Any], settings: list[dict[str, Any]], repeats: int, name: str, model: str, data: Data
) -> list[Trial]:
    code, trials = data.fingerprint(fn), []
    seen: dict[str, int] = {}
    for params in settings:
        try:
            signature_of(fn).bind(None, **params)
        except TypeError as error:
            raise InvalidError(f"The function is called as fn(room, **{sorted(params)}), but {error}.") from None
        exact = _digest(code, model, _described(params, data.fingerprint))
        loose = _digest(name, _described(params, lambda each: getattr(each, "__qualname__", type(each).__name__)))
        for repeat in range(repeats):
            # The same settings twice in a grid are further samples.
            number, take = (seen.setdefault(each, 0) + 1 for each in (exact, loose))
            seen |= {exact: number, loose: take}
            trials.append(Trial(params, repeat, f"{name[:50]} {exact} #{number}", f"{loose}-{take}.teamnb"))
    return trials


def _digest(*parts: object) -> str:
    return hashlib.blake2b(ascii(parts).encode(), digest_size=6).hexdigest()


def _described(value: Any, of_code: Callable[[Any], object]) -> object:
    if isinstance(value, Mapping):
        return sorted((repr(key), repr(_described(each, of_code))) for key, each in value.items())
    if type(value) in (list, tuple):
        return [_described(each, of_code) for each in value]
    if isinstance(value, Tool):
        return value.name, value.approve, of_code(value.function)
    if hasattr(value, "model_name") and hasattr(value, "request"):
        script = getattr(value, "script", None) or [
            getattr(value, each, None) for each in ("function", "stream_function")
        ]
        return value.system, value.model_name, repr(value.settings), _described(list(script), of_code)
    if callable(value):
        return of_code(value)
    try:
        return values.canonical(values.encode(value))
    except InvalidError:
        raise InvalidError(
            f"A {type(value).__name__} in the grid could not be told from another when the trials are run again. "
            "Put a name for it in the grid, and look it up in the function."
        ) from None
