"""The Dask client that a user gives, and where its workers can reach this process."""

from contextlib import suppress
from urllib.parse import urlsplit

from distributed import Client

from teamnb.domain.errors import InvalidError, SetupError
from teamnb.domain.hosts import is_loopback
from teamnb.domain.settings import Settings
from teamnb.network.protocol import Address

CLOSED = "The Dask client has been closed, or has lost its scheduler."


def checked(client: object) -> Client:
    if not isinstance(client, Client):
        raise InvalidError(f"cluster= takes a distributed.Client, not {type(client).__name__}. Pass Client(cluster).")
    if client.asynchronous:
        raise InvalidError("cluster= takes a blocking client. Make one without asynchronous=True.")
    if client.status != "running":
        raise SetupError(f"{CLOSED} Make a new one.")
    return client


def interface(scheduler: str, settings: Settings) -> Address:
    """Where to listen for the workers of the scheduler at this address."""
    if settings.cluster_address:
        with suppress(ValueError):
            given = urlsplit(f"//{settings.cluster_address}")
            if given.hostname and given.netloc == settings.cluster_address:
                return Address(given.hostname, given.port or 0)
        raise InvalidError(
            f"cluster_address={settings.cluster_address!r}: give a host or host:port, such as '10.0.0.5:8790'."
        )
    host = urlsplit(scheduler).hostname or ""
    if host == "localhost" or scheduler.startswith("inproc://"):
        return Address("127.0.0.1", 0)
    if is_loopback(host):
        return Address(host, 0)
    raise SetupError(
        f"The scheduler at {scheduler} is not on loopback, so its workers may be on other machines. Say where to "
        "listen for them: Hub(cluster=client, cluster_address='<an address of this machine that they can reach>')."
    )
