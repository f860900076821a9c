"""Finding `@name` in a message."""

import re
import unicodedata
from collections.abc import Container

from teamnb.domain.names import fold

EVERYONE = ("all", "everyone")

_CODE = re.compile(r"```.*?(?:```|\Z)|`[^`\n]*`", re.DOTALL)
# Not inside an e-mail address, a path or a URL, and not the operator in `a @ b`.
_AT = re.compile(r"(?<![\w/.@\\=:-])[@\uff20](?=[\w\"'\u2018\u201c]|[^\x00-\x7f])")
_WORD = re.compile(r"[\"'\u2018\u201c]?([^\s,;:!?()\"'\u2019\u201d]+)")
_REACH = 120


def mentions(text: str, known: Container[str]) -> list[str]:
    """The names after each `@` outside code: the longest known one (folded), or else the word as typed."""
    if "@" not in text and "\uff20" not in text:
        return []
    prose = _CODE.sub(" ", text)
    found = (_name_at(prose[at.end() : at.end() + _REACH].split("\n")[0], known) for at in _AT.finditer(prose))
    return list(dict.fromkeys(name for name in found if name))


def _name_at(rest: str, known: Container[str]) -> str:
    for end in range(len(rest), 0, -1):
        if not _continues(rest, end) and not rest[end - 1].isspace() and fold(rest[:end]) in known:
            return fold(rest[:end])
    word = _WORD.match(rest)
    name = word[1].rstrip(".") if word else ""
    # "@5pm" and "@2x" are not names.
    return "" if name[:1].isdigit() else name


def _continues(text: str, end: int) -> bool:
    """Whether the word goes on past `end`. Chinese and Japanese put no space after a name."""
    following = text[end : end + 1]
    if following == "-":
        return text[end + 1 : end + 2].isalnum()
    if not following or unicodedata.east_asian_width(following) == "W":
        return False
    return following == "_" or unicodedata.category(following)[0] in "LNM"
