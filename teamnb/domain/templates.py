"""Text with `{column}` fields, filled from one row of a table.

`str.format` would read `{a.b}` and `{a[0]}` as code and `{0}` as a position. Here a field is only ever a name.
"""

import re
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from teamnb.domain.errors import InvalidError
from teamnb.domain.names import suggestion

_TOKEN = re.compile(r"\{\{|\}\}|\{[^{}]*\}|[{}]|[^{}]+")
_DOUBLE = "For a brace as text, double it: {{ and }}."
_WIDE = re.compile(r"\d{5}")
_EXACT = 2**53


class Field(NamedTuple):
    column: int
    quoted: bool = False
    spec: str = ""


def _readings(inner: str) -> Iterator[tuple[str, bool, str]]:
    """Each way to split a field into a name, `!r` and a format, longest name first. Either may hold a colon."""
    end = len(inner)
    while end >= 0:
        head, spec = inner[:end], inner[end + 1 :]
        for name in (head, head.removesuffix("!r")):
            yield from ((each, name != head, spec) for each in (name, name.strip()))
        end = inner.rfind(":", 0, end)


class Template:
    """A template, checked against a table's column names.

    Attributes:
        used: The positions of the columns that it names.
    """

    def __init__(self, text: str, columns: Sequence[str], missing: str) -> None:
        self._columns, self._missing = list(columns), missing
        self._parts = list(self._parse(text))
        self.used = sorted({part.column for part in self._parts if isinstance(part, Field)})

    def _parse(self, text: str) -> Iterator[str | Field]:
        for match in _TOKEN.finditer(text):
            token = match.group()
            if token in ("{", "}"):
                raise InvalidError(f"The template has a lone {token!r} at character {match.start() + 1}. {_DOUBLE}")
            if token in ("{{", "}}"):
                yield token[0]
            else:
                yield self._field(token[1:-1]) if token[0] == "{" else token

    def _field(self, inner: str) -> Field:
        known = (each for each in _readings(inner) if each[0] in self._columns)
        if (reading := next(known, None)) is None:
            hint = suggestion(inner.partition(":")[0].strip(), self._columns, "Columns")
            raise InvalidError(f"The template names {{{inner}}}, which is not a column. {hint} {_DOUBLE}")
        name, quoted, spec = reading
        if self._columns.count(name) > 1:
            raise InvalidError(f"The template names {{{inner}}}, and several columns are called that. Rename them.")
        if _WIDE.search(spec):
            raise InvalidError(f"The template's {{{inner}}} asks for 10,000 characters or more. Use a smaller format.")
        return Field(self._columns.index(name), quoted, spec)

    def render(self, row: Sequence[object]) -> str:
        """The text for a row, in which None is a missing value. Braces in a cell are only text."""
        return "".join([part if isinstance(part, str) else self._cell(part, row[part.column]) for part in self._parts])

    def _cell(self, field: Field, value: object) -> str:
        if value is None:
            return self._missing
        if isinstance(value, float) and value.is_integer() and abs(value) < _EXACT and "." not in field.spec:
            # One gap makes a column of integers floats. Each cell is judged alone, so no row's text depends on another.
            value = int(value)
        elif isinstance(value, datetime) and not field.spec and not field.quoted:
            return str(value).removesuffix(" 00:00:00")
        try:
            return format(repr(value) if field.quoted else value, field.spec)
        except ValueError, TypeError, OverflowError:
            raise InvalidError(
                f"The format {field.spec!r} does not suit the {type(value).__name__} in column "
                f"{self._columns[field.column]!r}. Change the format, or convert the column."
            ) from None
