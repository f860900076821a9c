"""Opening a socket to a hub, and saying why when it cannot be done."""

import json
import ssl
from pathlib import Path
from typing import NamedTuple

from websockets.exceptions import InvalidStatus, WebSocketException
from websockets.sync.client import ClientConnection, connect
from websockets.typing import Subprotocol

from teamnb.domain.errors import NetworkError, NotAllowedError, TeamError
from teamnb.network import certificates, protocol
from teamnb.network.protocol import Address

_OPEN_SECONDS = 10


class Credentials(NamedTuple):
    """How to reach a hub, and the file with a member's key and certificate."""

    address: Address
    authority: str | None
    identity: Path | None = None
    # Where to connect, if not to the address that the hub's certificate is for.
    via: Address | None = None


def dial(credentials: Credentials, path: str, client: str = "") -> ClientConnection:
    """Raises NetworkError if trying again may help, and NotAllowedError if it will not."""
    address = credentials.via or credentials.address
    try:
        return connect(
            f"{address}{path}",
            server_hostname=credentials.address.host,
            ssl=certificates.client_context(credentials.authority, credentials.identity),
            subprotocols=[Subprotocol(protocol.SUBPROTOCOL)],
            additional_headers={protocol.CLIENT_HEADER: client},
            proxy=None,
            legacy=True,  # The socket outlives this call.
            compression=None,
            max_size=None,
            open_timeout=_OPEN_SECONDS,
            close_timeout=1,
            logger=protocol.log,
        )
    except InvalidStatus as error:
        kind = NotAllowedError if error.response.status_code < 500 else NetworkError
        raise kind(
            f"The hub at {address} refused: {error.response.body[:1000].decode(errors='replace').strip()}"
        ) from None
    except ssl.SSLCertVerificationError as error:
        raise NotAllowedError(
            f"The server at {address} is not the hub that wrote this letter: its certificate is from another "
            f"authority, or for another name ({error.verify_message}). Ask for a new letter."
        ) from None
    except (OSError, WebSocketException) as error:
        if (
            credentials.identity
            and not isinstance(error, ConnectionRefusedError | TimeoutError)
            and _is_stranger(credentials)
        ):
            raise NotAllowedError(
                f"The hub at {address} refused your certificate, which is from another authority. Join again."
            ) from None
        raise NetworkError(f"Cannot reach the hub at {address}: {error}. Check that it is being served.") from None


def _is_stranger(credentials: Credentials) -> bool:
    """TLS just hangs up on a certificate that it does not trust. So ask the hub, without one, whose it trusts."""
    try:
        trusted = knock_on(credentials._replace(identity=None), {}).get("authority")
    except TeamError:
        return False
    return bool(trusted and credentials.identity and not certificates.is_issued_by(credentials.identity, trusted))


def knock_on(credentials: Credentials, knock: dict[str, str]) -> dict[str, str]:
    with dial(credentials, protocol.JOIN_PATH) as socket:
        try:
            socket.send(json.dumps(knock))
            return dict(json.loads(socket.recv(_OPEN_SECONDS)))
        except (WebSocketException, TimeoutError, ValueError) as error:
            raise NetworkError(f"The hub at {credentials.address} did not answer: {error}. Join again.") from None
