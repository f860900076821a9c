"""Finding `@name` in a message."""

import re
import unicodedata
from collections.abc import Iterable

from teamnb.domain.names import fold

EVERYONE = ("all", "everyone")

_CODE = re.compile(r"```.*?(?:```|\Z)|`[^`\n]*`", re.DOTALL)
# Not inside a path or a URL, and not the operator in `a @ b`.
_AT = re.compile(r"(?<![/.@\\=])[@\uff20](?=[\w\"']|[^\x00-\x7f\s])")
_WORD = re.compile(r"[\"'\u2018\u201c]([^\"'\u2019\u201d]+)[\"'\u2019\u201d]|[\"'\u2018\u201c]?([\w/.-]+)")
_REACH = 220


def mentions(text: str, members: Iterable[str]) -> list[str]:
    """The names after each `@` outside code: the longest that is a member's, or else the word as typed."""
    if "@" not in text and "\uff20" not in text:
        return []
    known = {fold(name): name for name in members}
    longest, prose = max(map(len, known), default=0), _CODE.sub(" ", text)
    # An @ straight after a word is part of an e-mail address.
    starts = [at.end() for at in _AT.finditer(prose) if not _in_word(prose[max(at.start() - 1, 0) : at.start()])]
    rests = dict.fromkeys(prose[start : start + _REACH].split("\n")[0] for start in starts)
    return list(dict.fromkeys(filter(None, (_member_at(rest, known, longest) or _word_at(rest) for rest in rests))))


def _member_at(rest: str, known: dict[str, str], longest: int) -> str:
    """Spacing breaks a tie, so that "@dev ops are down" is for `dev` even in a room that has `devops`."""
    found = []
    for end in range(1, len(rest) + 1):
        if rest[end - 1].isspace() or _continues(rest, end):
            continue
        folded = fold(rest[:end])
        if len(folded) > longest:
            break
        if name := known.get(folded):
            found.append((len(rest[:end].split()) <= len(name.split()), end, name))
    return max(found)[2] if found else ""


def _word_at(rest: str) -> str:
    word = _WORD.match(rest)
    name = (word[1] or word[2]).rstrip(".-") if word else ""
    # "@5pm" and "@2x" are not names.
    return name if name[:1].isalpha() else ""


def _continues(text: str, end: int) -> bool:
    following = text[end : end + 1]
    return text[end + 1 : end + 2].isalnum() if following in ("-", "/") else _in_word(following)


def _in_word(character: str) -> bool:
    """Chinese and Japanese put no space around a name, so their characters never join one."""
    if not character or unicodedata.east_asian_width(character) == "W":
        return False
    return character == "_" or unicodedata.category(character)[0] in "LNM"
