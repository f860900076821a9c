"""The operations over one mutual-TLS WebSocket: certificates, server and client."""

from teamnb.domain.extras import require_extra

require_extra("net", "Network mode", "websockets", "cryptography")
