"""Who may reach the dashboard: where it listens, the names it answers to, and its token."""

import re
import secrets
import socket
from urllib.parse import urlsplit

from teamnb.domain import hosts, tokens
from teamnb.domain.errors import InvalidError

TOKEN_HEADER = "X-Teamnb-Token"
_TOKEN = re.compile(r"[\w.~-]+", re.ASCII)
_PREFIX = re.compile(r"/(?:(?!\.\.?/)[\w.~@-]+/)*", re.ASCII)


class Guard:
    def __init__(self, host: str, prefix: str, allow_remote: bool, token: str | None) -> None:
        self.prefix = f"/{prefix.strip('/')}/".replace("//", "/")
        self.token = secrets.token_urlsafe(24) if token is None else tokens.checked(token, "The dashboard's token")
        if not (allow_remote or hosts.is_loopback(host)):
            raise InvalidError(
                f"Other machines could reach the dashboard at {host!r}. Use 127.0.0.1, or add --allow-remote."
            )
        if not _PREFIX.fullmatch(self.prefix):
            raise InvalidError(f"The prefix {prefix!r} is not a plain path. Give one such as /rooms/.")
        if not _TOKEN.fullmatch(self.token):
            raise InvalidError("The dashboard's token goes in a URL, so use only letters, digits, '-' and '_'.")
        self._remote, self._names = allow_remote, {host.lower(), socket.gethostname().lower()}

    def knows(self, host_header: str) -> bool:
        """Whether a request was meant for this machine. A page that has pointed its own name here was not."""
        try:
            parts = urlsplit(f"//{host_header}")
            name = parts.hostname or ""
        except ValueError:
            return False
        if parts.netloc != host_header or "@" in host_header or not name:
            return False
        return hosts.is_loopback(name) or (self._remote and (name in self._names or hosts.ip_address(name) is not None))
