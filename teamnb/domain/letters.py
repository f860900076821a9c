"""The text of an invitation. It says where to go and proves who sent it; the hub says what it grants."""

import base64
import hashlib
import json
import re
from typing import NamedTuple

from teamnb.domain.errors import InvalidError

_PREFIX = "teamnb1."
_LONGEST = 50_000
_CHECK = 8
# The closing dot shows where a letter ends when mail has wrapped it or put words after it.
_LETTER = re.compile(r"teamnb(\d{1,4})\.([A-Za-z0-9_-]*)(\.?)")
_HOST = re.compile(r"[A-Za-z0-9_.:-]{1,253}")


class Letter(NamedTuple):
    """With no `host`, it works only in the home folder that made it. `authority` is a PEM certificate."""

    secret: str
    host: str | None = None
    port: int | None = None
    authority: str | None = None

    def __repr__(self) -> str:
        return f"<Letter for {self.host or 'this home folder'}>"


def digest(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def write(letter: Letter) -> str:
    fields = list(letter) if letter.host else [letter.secret]
    body = base64.urlsafe_b64encode(json.dumps(fields, separators=(",", ":")).encode()).decode().rstrip("=")
    return f"{_PREFIX}{body}{digest(body)[:_CHECK]}."


def read(text: str) -> Letter:
    """Read a letter as people paste it: quoted, wrapped over lines, or with words around it."""
    if len(text) > _LONGEST:
        raise InvalidError(f"This has {len(text):,} characters, far more than a letter. Paste the letter alone.")
    found = _LETTER.search(re.sub(r"[\s>\u200b\ufeff]+", "", text))
    if found is None:
        raise InvalidError(
            f"This is not a teamnb letter or token, which begins with {_PREFIX!r}. Ask for room.invite().letter."
        )
    if f"teamnb{found[1]}." != _PREFIX:
        raise InvalidError("This letter is from a newer teamnb. Upgrade teamnb to use it.")
    body, check = found[2][:-_CHECK], found[2][-_CHECK:]
    try:
        if digest(body)[:_CHECK] == check:
            return _checked(json.loads(base64.urlsafe_b64decode(body + "==")))
    except ValueError, TypeError, RecursionError:
        pass
    raise InvalidError("This letter is cut short or damaged. Copy all of it again, up to its closing dot.")


def _checked(fields: object) -> Letter:
    match fields:
        case [str(secret)]:
            return Letter(secret)
        case [str(secret), str(host), int(port), str() | None as authority] if (
            _HOST.fullmatch(host) and 0 < port < 65536
        ):
            return Letter(secret, host, port, authority)
    raise ValueError(fields)
