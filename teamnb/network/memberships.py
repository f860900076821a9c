"""The rooms elsewhere that this home folder has joined: a folder each, with its key, certificate and workspaces."""

import json
from pathlib import Path
from urllib.parse import urlsplit

from teamnb.domain import letters, names
from teamnb.domain.errors import InvalidError
from teamnb.domain.letters import Letter
from teamnb.network import certificates, dialing
from teamnb.network.dialing import Credentials
from teamnb.network.protocol import Address
from teamnb.operations import wire
from teamnb.store.home import write_atomically

_IDENTITY, _RECORD = "identity.pem", "membership.json"


def enrol(home: Path, letter: Letter, name: str, address: str | None) -> Credentials:
    """The membership that this home has from a letter, using the letter if it has not yet."""
    assert letter.host and letter.port  # noqa: PT018
    hub = Credentials(Address(letter.host, letter.port), letter.authority, via=_parsed(address) if address else None)
    # The name comes from a digest, so nothing in a letter can choose a path.
    folder = home / "joined" / letters.digest(f"{letter.secret}\n{names.fold(name)}")[:24]
    if not (folder / _IDENTITY).exists():
        _get_certificate(hub, folder, letter.secret, name)
    elif address is None:
        return _stored(folder)[2]
    record = json.loads((folder / _RECORD).read_bytes()) | {"via": hub.via}
    write_atomically(folder / _RECORD, json.dumps(record).encode())
    return _stored(folder)[2]


def _parsed(address: str) -> Address:
    try:
        parts = urlsplit(address if "//" in address else f"//{address}")
        if parts.hostname and parts.port:
            return Address(parts.hostname, parts.port)
    except ValueError, TypeError:
        pass
    raise InvalidError(f"address={address!r}: give it as 'host:port'.")


def _get_certificate(hub: Credentials, folder: Path, secret: str, name: str) -> None:
    folder.parent.mkdir(mode=0o700, exist_ok=True)
    folder.mkdir(mode=0o700, exist_ok=True)
    # The key is kept first: if the answer is lost, asking again with the same key is not a second use.
    key_file = folder / "key.pem"
    if not key_file.exists():
        write_atomically(key_file, certificates.key_text(certificates.new_key()))
    request = certificates.signing_request(certificates.read_key(key_file.read_bytes()))
    answer = dialing.knock_on(hub, {"secret": secret, "name": name, "request": request})
    if "certificate" not in answer:
        key_file.unlink()
        folder.rmdir()
        raise wire.error_named(answer.get("type"), str(answer.get("error")))
    record = {"room": answer["room"], "name": name, "address": hub.address, "authority": hub.authority, "via": hub.via}
    write_atomically(folder / _RECORD, json.dumps(record).encode())
    write_atomically(folder / _IDENTITY, key_file.read_bytes() + answer["certificate"].encode())
    key_file.unlink()


def _stored(folder: Path) -> tuple[str, str, Credentials]:
    record = json.loads((folder / _RECORD).read_bytes())
    via = record["via"] and Address(*record["via"])
    return (
        record["room"],
        record["name"],
        Credentials(Address(*record["address"]), record["authority"], folder / _IDENTITY, via),
    )


def remembered(home: Path) -> list[tuple[str, str, Credentials]]:
    """Each membership's room, member name and credentials, newest first."""
    found = sorted(home.glob(f"joined/*/{_IDENTITY}"), key=lambda path: -path.stat().st_mtime)
    return [_stored(path.parent) for path in found]
