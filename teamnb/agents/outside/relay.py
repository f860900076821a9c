"""The stdio MCP server that an outside agent starts. It only passes bytes to and from the process that runs the room.

It is run as a script with nothing but the standard library, so it starts at once.
"""

import os
import socket
import sys
import threading
from contextlib import suppress

SECRET = "TEAMNB_RELAY"


def _send(link: socket.socket) -> None:
    with suppress(OSError):
        while data := os.read(0, 2**16):
            link.sendall(data)
        link.shutdown(socket.SHUT_WR)


def main(port: int) -> None:
    with socket.create_connection(("127.0.0.1", port)) as link, suppress(OSError):
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        link.sendall(os.environ[SECRET].encode())
        threading.Thread(target=_send, args=(link,), daemon=True).start()
        while data := link.recv(2**16):
            sys.stdout.buffer.write(data)
            sys.stdout.buffer.flush()


if __name__ == "__main__":
    main(int(sys.argv[1]))
