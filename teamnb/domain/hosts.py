"""Host names and addresses, as every server here reads and writes them."""

import ipaddress


def ip_address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    """None for a name."""
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


def is_loopback(host: str) -> bool:
    address = ip_address(host)
    return address.is_loopback if address else host == "localhost"


def is_every_interface(host: str) -> bool:
    address = ip_address(host)
    return address.is_unspecified if address else not host


def bracketed(host: str) -> str:
    """As it is written in a URL."""
    return f"[{host}]" if host.count(":") > 1 and not host.startswith("[") else host
