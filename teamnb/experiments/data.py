"""The lists, dicts and tables that trials read. A score against an edited answer key must not be reused."""

import types
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from teamnb.domain.bytecode import read
from teamnb.domain.errors import InvalidError
from teamnb.domain.fingerprints import Fingerprint

# For a name and its digest as trials left it, the digest as they found it. What they write themselves is not an edit.
_as_found: dict[tuple[str, str], str] = {}


class _Reading(Fingerprint):
    def reads(self) -> list[tuple[str, Any]]:
        """Each name and value that was looked at for the digest, whether or not it counted."""
        _, entries, attributes = self._state or ("", [], [])
        return [(name, value) for _, name, value in (*entries, *attributes)]


class Data:
    """Fingerprints of code together with the data that it reads, for one call of `trials`."""

    def __init__(self, digest: Callable[[Any], str]) -> None:
        self._digest = digest
        self._found: dict[tuple[str, int], tuple[Any, str]] = {}

    def fingerprint(self, code: Any) -> tuple[str, list[str]]:
        fingerprint = _Reading(code)
        return fingerprint.current(), [self._digest_of(*each) for each in _data_in(fingerprint.reads())]

    def _digest_of(self, name: str, value: Any) -> str:
        if (name, id(value)) not in self._found:
            now = self._current(value)
            self._found[name, id(value)] = value, _as_found.get((name, now), now)
        return self._found[name, id(value)][1]

    def _current(self, value: Any) -> str:
        # It holds what cannot be compared, or a trial that was interrupted is still writing to it.
        with suppress(InvalidError, RuntimeError):
            return self._digest(value)
        return ""

    def note_changes(self) -> None:
        """Call it once the trials have run."""
        for (name, _), (value, found) in self._found.items():
            if (left := self._current(value)) != found:
                _as_found[name, left] = found


def _data_in(reads: list[tuple[str, Any]]) -> Iterator[tuple[str, Any]]:
    """Without those that the code adds to by name, as it would to a log."""
    logs = {name for _, code in reads if isinstance(code, types.CodeType) for name in read(code).mutated}
    for name, value in reads:
        is_table = type(value).__name__ in ("DataFrame", "Series", "ndarray")
        if (is_table or isinstance(value, list | dict | set)) and name not in logs and not name.startswith("__"):
            yield name, value
