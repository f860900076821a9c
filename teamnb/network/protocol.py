"""What both ends of the socket agree on. Calls are JSON-RPC 2.0; the server pushes `changed` notifications."""

import logging
from typing import NamedTuple

from teamnb.domain.hosts import bracketed

SUBPROTOCOL = "teamnb.1"
JOIN_PATH, ROOM_PATH = "/join", "/room"
CLIENT_HEADER = "Teamnb-Client"
# The close code for a membership that has ended. A client that gets it does not reconnect.
ENDED = 4403
# All that is accepted from someone who has not been admitted.
SMALL_FRAME = 2**16
# The hub's own values of these hold for its members too.
SHARED_SETTINGS = (
    "lease", "max_frame_bytes", "max_result_chars", "max_message_chars", "max_attachments", "max_attachment_bytes",
)  # fmt: skip

# Nothing prints from the background. Add a handler to this logger to see why connections fail.
log = logging.getLogger("teamnb.network")
log.addHandler(logging.NullHandler())
log.propagate = False


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"wss://{bracketed(self.host)}:{self.port}"
