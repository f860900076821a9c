"""What a run needs from the hub's memory, as parcels: its member's code, model object, contract and classes."""

import re
import threading
import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

lazy from fastmcp.client.transports import StdioTransport
lazy from pydantic_ai.mcp import MCPToolset

from teamnb.agents.code import Code
from teamnb.agents.connections import Connection
from teamnb.agents.contracts import Contract
from teamnb.agents.outfit import Outfit
from teamnb.cluster.parcels import Parcel, Unsendable, pack
from teamnb.cluster.protocol import Recent
from teamnb.domain import classes, values
from teamnb.domain.errors import InvalidError
from teamnb.domain.records import Claim
from teamnb.domain.tags import TAG
lazy from teamnb.agents.server_link import label_of

# Pickling again to look for a change in a list or a frame may take this share of the time.
_SHARE = 0.05
_MAY_NAME_CLASSES = re.compile(r'"class":"')


@dataclass
class SealedCode(Code):
    """Code that a run on a worker has given a member. The hub passes it on, and never loads it."""

    parcel: Parcel | None = None


class SealedContract(Contract):
    parcel: Parcel


@dataclass
class Given(Connection):
    """A model object, which has no name that a worker could build it from. With a `parcel`, it came from a worker."""

    parcel: Parcel | None = None


class _Server:
    """An MCP toolset holds a live client, so a worker makes its own, from how the server is reached."""

    def __init__(self, toolset: Any) -> None:
        self._toolset = toolset

    def __reduce__(self) -> tuple[Any, ...]:
        client, transport = self._toolset.client, self._toolset.client.transport
        if isinstance(transport, StdioTransport):
            make = partial(StdioTransport, transport.command, transport.args, transport.env, transport.cwd)
        elif hasattr(transport, "url"):
            options = {name: getattr(transport, name) for name in ("headers", "auth", "httpx_client_factory", "verify")}
            make = partial(transport.__class__, transport.url, **options)
        else:
            raise Unsendable("only a server with a command or a URL can be reached from another process")
        timeouts = {
            "init_timeout": client._init_timeout,
            "read_timeout": client._session_kwargs.get("read_timeout_seconds"),
        }
        return _toolset, (make, timeouts | {"tools": self._toolset._kept_tools})


def _toolset(transport: Callable[[], Any], options: dict[str, Any]) -> Any:
    return MCPToolset(transport(), **options)


def pack_code(code: Code) -> Parcel:
    if isinstance(code, SealedCode) and code.parcel:
        return code.parcel
    try:
        return pack(
            replace(code, fingerprint=None, servers=[_Server(each) for each in code.servers]), "The member's code"
        )
    except InvalidError:
        if code.function:
            pack(code.function, f"The function {_name_of(code.function)!r}")
        for name, offer in code.offers.items():
            pack(offer.invoke, f"The tool {name!r}")
        for server in code.servers:
            pack(_Server(server), f"The MCP server {label_of(server)!r}")
        raise


def pack_contract(contract: Contract) -> Parcel:
    if isinstance(contract, SealedContract):
        return contract.parcel
    try:
        return pack(contract, f"The output type {(contract.schema or {}).get('title', 'of this task')!r}")
    except InvalidError:
        pack(contract._check, f"The check {_name_of(contract._check)!r}")
        raise


def pack_model(connection: Given) -> Parcel:
    if connection.key:
        raise InvalidError(
            f"The model object {connection.spec.name!r} cannot be sent to the workers: it holds a key. "
            "Give the model by name, and put the key in the workers' environment."
        )
    return connection.parcel or pack(connection.model, f"The model object {connection.spec.name!r}")


def _name_of(function: object) -> str:
    return getattr(function, "__name__", type(function).__name__)


def classes_named_in(stored: list[str]) -> set[tuple[str, str]]:
    found, nodes = set(), [values.parse(text) for text in stored if _MAY_NAME_CLASSES.search(text)]
    for node in nodes:
        if isinstance(node, dict) and TAG in node and "class" in node:
            found.add((node[TAG], node["class"]))
        if isinstance(node, dict | list):
            nodes += node.values() if isinstance(node, dict) else node
    return found


class _Packed(NamedTuple):
    parcel: Parcel
    version: object
    # The run that it was packed for, and when it is next worth looking for a change.
    run: int
    until: float
    # Keeps the ids in its key from being used again.
    source: object


class Packer:
    """A worker asks only for a parcel whose digest it lacks, so packing again sends only what has changed."""

    def __init__(self, outfit: Outfit) -> None:
        self._outfit, self._lock = outfit, threading.Lock()
        self._packed: Recent[Hashable, _Packed] = Recent()

    def check(self, given: Code | Contract) -> None:
        if isinstance(given, Code):
            pack_code(given)
        elif _key_of(given) not in self._packed:
            self._contract(given, None)

    def for_run(self, claim: Claim, connection: Connection | None) -> dict[str, Parcel]:
        """By slot: a kind, and what it is for. On a worker, a parcel replaces the last one in its slot."""
        member, spec, parcels = claim.member, claim.member.spec, {}
        assert spec
        if spec.code or spec.borrows_from:
            owner = member._replace(
                agent=spec.borrows_from or member.agent, spec=spec._replace(borrows_from=None, code="held")
            )
            code = self._outfit.code(owner)
            version = code.fingerprint and code.fingerprint.current()
            slot = f"code {owner.agent}"
            parcels[slot] = self._fresh(slot, code, (id(code), version), claim, partial(pack_code, code))
        if isinstance(connection, Given):
            slot = f"model {connection.spec.held_as}"
            parcels[slot] = self._fresh(slot, connection, id(connection), claim, partial(pack_model, connection))
        contract = self._outfit.contract(claim)
        if claim.task.id in self._outfit.contracts:
            parcels[f"contract {contract.code} {hash(contract.stored)}"] = self._contract(contract, claim)
        return parcels | self.classes(classes_named_in([claim.inputs or "", *claim.results]), claim)

    def classes(self, named: set[tuple[str, str]], claim: Claim) -> dict[str, Parcel]:
        """Without these, a value of a class from a cell would reach the worker as a plain dict."""
        found = {name: cls for kind, name in named if (cls := classes.find(kind, name))}
        return {
            f"class {name}": self._fresh(name, cls, id(cls), claim, partial(pack, cls, f"The class {cls.__name__!r}"))
            for name, cls in found.items()
        }

    def _contract(self, contract: Contract, claim: Claim | None) -> Parcel:
        return self._fresh(_key_of(contract), contract, contract.code, claim, partial(pack_contract, contract))

    def _fresh(
        self, key: Hashable, source: Any, version: object, claim: Claim | None, make: Callable[[], Parcel]
    ) -> Parcel:
        """A parcel is never older than the moment at which its task was queued."""
        with self._lock:
            last, began = self._packed.get(key), time.monotonic()
            if last and claim and last.version == version and claim.task.event < last.run and began < last.until:
                return last.parcel
            parcel = make()
            until = began + (time.monotonic() - began) / _SHARE
            self._packed[key] = _Packed(parcel, version, claim.run if claim else 0, until, source)
            return parcel


def _key_of(contract: Contract) -> Hashable:
    """Each assignment makes a contract of its own, but those of one loop are made of the same parts."""
    return id(contract) if isinstance(contract, SealedContract) else (id(contract._shape), id(contract._check))
