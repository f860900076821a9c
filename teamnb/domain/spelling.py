"""A tool call's arguments as text for a person who has to judge the call: what is read is what would run."""

import json
import re
from collections.abc import Iterator, Sequence

from teamnb.domain.previews import excerpt

# The names of the columns, then each record's values, with None where it has none.
Table = list[Sequence[str | None]]

_LONE_RETURN = re.compile(r"\r(?!\n)")
_DEEPEST = 4
_WIDEST = 6


def arguments(stored: str | None) -> list[tuple[str, str]]:
    """Each argument's name and whole value."""
    given = _parsed(stored or "{}")
    if not isinstance(given, dict):
        return [("as sent", _visible(stored))] if stored and stored.strip() else []
    return [pair for name, value in given.items() for pair in _pairs(name, value)]


def with_tables(stored: str | None) -> Sequence[tuple[str, str | Table]]:
    """As `arguments`, but a list of records is a table."""
    given = _parsed(stored or "{}")
    if not isinstance(given, dict):
        return arguments(stored)
    spelt: list[tuple[str, str | Table]] = []
    for name, value in given.items():
        table = _table(value)
        spelt += [(one_line(name), table)] if table else _pairs(name, value)
    return spelt


def _table(value: object) -> Table | None:
    if not (isinstance(value, list) and all(isinstance(record, dict) for record in value)):
        return None
    names = list(dict.fromkeys(name for record in value for name in record))
    if not 0 < len(names) <= _WIDEST:
        return None
    rows = [[_visible(_spelt(record[name])) if name in record else None for name in names] for record in value]
    return [list(map(one_line, names)), *rows]


def _pairs(name: str, value: object) -> list[tuple[str, str]]:
    return [(one_line(path), _visible(_spelt(part))) for path, part in _parts(name, value, 0)]


def _parts(name: str, value: object, depth: int) -> Iterator[tuple[str, object]]:
    """A list or a dict is taken apart if JSON would escape the lines of a text inside it."""
    if depth < _DEEPEST and isinstance(value, dict | list) and "\\n" in json.dumps(value):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _parts(f"{name}[{json.dumps(key, ensure_ascii=False)}]", item, depth + 1)
    else:
        yield name, value


def with_arguments(headline: str, stored: str | None, limit: int) -> str:
    """A line, and under it at most `limit` characters of arguments. They are indented, so none can pass for more."""
    pairs = (
        f"{name}:" + f"\n{value}".replace("\n", "\n    ") if "\n" in value else f"{name}: {value}"
        for name, value in arguments(stored)
    )
    listed = excerpt("\n".join(pairs), limit)
    return one_line(headline) + f"\n{listed}".replace("\n", "\n  ") * bool(listed)


def one_line(text: str) -> str:
    return _visible(text).replace("\n", "\\n")


def _parsed(text: str) -> object:
    """The text itself, if it is not JSON."""
    try:
        return json.loads(text)
    except ValueError, RecursionError:
        return text


def _spelt(value: object) -> str:
    """A string is quoted only if it would otherwise read as another value, as "7" or " " would."""
    if isinstance(value, str) and (value.strip() == value != "" or "\n" in value.strip()):
        read = _parsed(value)
        if read is value or "\n" in value:
            return value
    line = json.dumps(value, ensure_ascii=False)
    return json.dumps(value, indent=2, ensure_ascii=False) if len(line) > 80 and _is_shallow(value) else line


def _is_shallow(value: object, levels: int = 10) -> bool:
    """Indented, a deep value would grow with the square of its depth."""
    if not isinstance(value, dict | list):
        return True
    inside = value.values() if isinstance(value, dict) else value
    return levels > 0 and all(_is_shallow(each, levels - 1) for each in inside)


def _visible(text: str) -> str:
    """Spell out characters that draw nothing or reorder their neighbours."""
    if text.replace("\n", "").isprintable():
        return text
    # Python ends a line at a carriage return, so code after one must not look like the rest of a comment.
    broken = _LONE_RETURN.sub("\r\n", text)
    return "".join(c if c in "\n\t" or c.isprintable() else ascii(c)[1:-1] for c in broken)
