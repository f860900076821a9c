"""The socket that a server listens on, and the name that others reach it by."""

import socket

from teamnb.domain import hosts
from teamnb.domain.errors import SetupError


def listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=512
        )
    except (OSError, OverflowError, TypeError) as error:
        raise SetupError(f"Cannot listen on {host}:{port}: {error}. Choose another host or port.") from None
    # Accepted sockets inherit this. Without it, an answer waits 40 ms behind whatever was sent before it.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def reachable_name(host: str) -> str:
    return socket.gethostname() if hosts.is_every_interface(host) else host
