"""Models on a cluster. The hub knows which one a member uses, and each worker brings its own key."""

import os
import re
from typing import Any
from urllib.parse import urlsplit

from teamnb.agents import connections, embedded
from teamnb.agents.connections import Connection
from teamnb.agents.scene import Halt
from teamnb.api.notices import say
from teamnb.cluster.protocol import NEEDS_SETUP
from teamnb.cluster.shipping import Given, pack_model
from teamnb.domain.errors import SetupError
from teamnb.domain.records import ModelSpec

# A provider's client cannot be built with no key, and the hub needs one built to learn its address and prices.
_STAND_IN = "unused"


def key_variable(base_url: str) -> str:
    """Where a worker looks for a server's key. It is named for the server, so the key goes to no other."""
    # Or a.b.org and a-b.org would share one.
    host = urlsplit(base_url).netloc.upper().replace("_", "___").replace("-", "__")
    place = re.sub(r"\W", "_", host)
    return f"TEAMNB_{place}_API_KEY"


def where_keys_go(spec: ModelSpec) -> str:
    variable = key_variable(spec.base_url) if spec.base_url else "the provider's usual variable"
    return f"Workers read the key for {spec.name!r} from {variable}, in their own environment."


def connect(
    model: Any, base_url: str | None, api_key: Any, price: tuple[float, float] | None, held_as: str
) -> tuple[ModelSpec, Connection | None]:
    """Check a choice of model for workers. This process need not have its key."""
    try:
        spec, connection = connections.connect(model, base_url, api_key, price, held_as)
    except SetupError:
        if api_key or not isinstance(model, str) or connections.is_embedded(model.strip(), base_url):
            raise
        return connections.connect(model, base_url, _STAND_IN, price, held_as)
    if connection and not isinstance(model, str):
        connection = Given(**vars(connection))
        pack_model(connection)
    elif api_key:
        say(f"api_key= is not sent to the cluster. {where_keys_go(spec)}")
    return spec, connection


def from_object(spec: ModelSpec, model: object) -> Connection:
    return _as(spec, connections.connect(model, None, None, None, "")[1])


def from_environment(spec: ModelSpec) -> Connection:
    """On a worker: a named model, with this process's key."""
    key = os.environ.get(key_variable(spec.base_url)) if spec.base_url else None
    try:
        found, connection = connections.connect(spec.name, spec.base_url, key, None, "")
    except SetupError as error:
        raise Halt(NEEDS_SETUP, f"On a worker: {str(error).removesuffix(' You can also pass api_key=.')}") from None
    if found.address != spec.address:
        raise Halt(
            NEEDS_SETUP,
            f"On a worker, {spec.name!r} leads to {found.address}, and on the hub to {spec.address}. "
            "Give both the same base URL in their environment.",
        )
    return _as(spec, connection)


def _as(spec: ModelSpec, connection: Connection | None) -> Connection:
    assert connection
    connection.spec = spec
    return connection


def require_file(spec: ModelSpec) -> None:
    """A download is announced to a person, so no worker makes one."""
    if embedded.cached(spec.name) is None:
        raise Halt(
            NEEDS_SETUP,
            f"A worker has no file for the model {spec.name!r}. Point the workers' TEAMNB_CACHE at a folder that has "
            f"it, or fetch it with client.run(teamnb.agents.embedded.prepare, {spec.name!r}).",
        )
