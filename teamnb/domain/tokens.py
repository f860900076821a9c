"""The secrets that callers show to a server of ours."""

import hmac

from teamnb.domain.errors import InvalidError

_SHORTEST = 16


def checked(token: str, what: str) -> str:
    """`what` begins the error, as in "The dashboard's token"."""
    if len(token) < _SHORTEST:
        raise InvalidError(f"{what} is too short to be safe. Use {_SHORTEST} or more characters.")
    return token


def matches(given: str | bytes, token: str) -> bool:
    """The time that it takes says nothing of how much was right."""
    shown = given.encode(errors="surrogatepass") if isinstance(given, str) else given
    return hmac.compare_digest(shown, token.encode())
