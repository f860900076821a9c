"""How names of rooms, members and agents are checked and matched."""

import unicodedata
from collections.abc import Iterable
from functools import lru_cache
lazy from difflib import get_close_matches

from teamnb.domain.errors import InvalidError

_WRAPPING = "@\"'`\u2018\u2019\u201c\u201d\u00ab\u00bb "
_LONGEST = 100
_LISTED = 30


@lru_cache(maxsize=4096)
def fold(name: str) -> str:
    """The form in which names are compared: case, spacing, Unicode form, `@` and quotes do not count."""
    _check_size(name)
    visible = (c for c in unicodedata.normalize("NFKC", name) if unicodedata.category(c) != "Cf")
    return "".join("".join(visible).casefold().split()).strip(_WRAPPING)


def _check_size(name: str) -> None:
    """Spaces and quotes do not count towards the limit, but a text of this size is no name."""
    if len(name) > 100 * _LONGEST:
        raise InvalidError(f"A name can have {_LONGEST} characters; this has {len(name):,}.")


def clean(name: object, what: str) -> str:
    """A new name as it will be shown, or an error that says what is wrong with it."""
    if not isinstance(name, str):
        raise InvalidError(f"A {what}'s name must be text, not {type(name).__name__}.")
    _check_size(name)
    shown = " ".join(unicodedata.normalize("NFC", name).split()).lstrip("@")
    if len(shown) > _LONGEST:
        raise InvalidError(f"A {what}'s name can have {_LONGEST} characters; this has {len(shown):,}.")
    if any(unicodedata.category(c) in ("Cc", "Cs") for c in shown):
        raise InvalidError(f"The {what} name {name!r} holds a control character. Remove it.")
    if not fold(shown):
        raise InvalidError(f"A {what} needs a name, and {name!r} is empty.")
    return shown


def suggestion(name: str, choices: Iterable[str], plural: str) -> str:
    """The end of an error about an unknown name: the closest choice, then the choices."""
    known = {fold(choice): choice for choice in choices}
    close = get_close_matches(fold(name[:_LONGEST]), known, n=1)
    guess = f"Did you mean {known[close[0]]!r}? " if close else ""
    more = f" and {len(known) - _LISTED:,} more" if len(known) > _LISTED else ""
    return f"{guess}{plural}: {', '.join(list(known.values())[:_LISTED]) or 'none yet'}{more}."


def one_of(value: object, choices: Iterable[str], what: str) -> str:
    """`value`, if it is one of a fixed set of words."""
    if isinstance(value, str) and value in choices:
        return value
    raise InvalidError(f"No {what} {value!r}. {suggestion(str(value), choices, 'Choose from')}")
