"""From `model=` to something that can be called: a pydantic-ai model, with its key held in memory only."""

import asyncio
import math
import os
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

lazy import httpx2

from teamnb.agents import embedded, providers, threads
from teamnb.domain import secrets
from teamnb.domain.errors import InvalidError, SetupError, TeamError
from teamnb.domain.records import ModelSpec

# Not lazy: a dataclass would load them, as it evaluates its fields.
if TYPE_CHECKING:
    from pydantic_ai.models import Model

    from teamnb.agents.loop import Loop

_CACHE_WRITE = 1.25


@dataclass
class Connection:
    """A model ready to be called. The embedded one is `small`, and starts when it is first needed."""

    spec: ModelSpec
    model: Model
    settings: dict[str, Any] = field(default_factory=dict)
    window: int | None = None
    small: bool = False
    key: str | None = field(default=None, repr=False)
    slots: asyncio.Semaphore | None = None
    # False once the provider has refused to be told which tool to call.
    can_force: bool = True
    sees_images: bool = True
    # True once the provider has refused the key, so that the environment is read again.
    refused: bool = False
    # Runs in place of the usual model loop, for a model whose answers come from a recording.
    loop: type[Loop] | None = None
    _prices: dict[int, tuple[float, float]] = field(default_factory=dict)

    @property
    def provider(self) -> str:
        """Calls with the same provider wait out a rate limit together."""
        return str(self.model.base_url or self.model.system)

    def cost(self, input_tokens: int, output_tokens: int) -> float | None:
        if self.spec.price_in is not None and self.spec.price_out is not None:
            return (input_tokens * self.spec.price_in + output_tokens * self.spec.price_out) / 1e6
        return providers.list_price(self.model, input_tokens, output_tokens) if self.spec.priced else None

    def token_prices(self, input_tokens: int) -> tuple[float, float]:
        """Dollars for an input and an output token. Some models cost more in a long prompt."""
        size = 1 << max(input_tokens, 2**15).bit_length()
        if size not in self._prices:
            prompt = self.cost(size, 0) or 0
            markup = _CACHE_WRITE if self.settings.get("cache") and self.spec.price_in is None else 1
            self._prices[size] = (markup * prompt / size, ((self.cost(size, 1000) or 0) - prompt) / 1000)
        return self._prices[size]


def is_embedded(name: str, base_url: str | None = None) -> bool:
    return base_url is None and (name == "local" or name.startswith("local:"))


def connect(
    model: Any, base_url: str | None, api_key: Any, price: tuple[float, float] | None, held_as: str
) -> tuple[ModelSpec, Connection | None]:
    """Check a user's choice of model, contacting nobody. The embedded model has no connection until it runs."""
    secrets.remember_environment(os.environ)
    key = _checked_key(api_key)
    price_in, price_out = _checked_price(price)
    if isinstance(model, str) and is_embedded(model.strip(), base_url):
        if key:
            raise InvalidError("api_key= was given for the embedded model, which takes none. Name the model it is for.")
        embedded.check(model.strip())
        return ModelSpec(model.strip(), price_in=price_in or 0, price_out=price_out or 0), None
    providers.quiet_model_layer()
    if isinstance(model, str):
        name, base_url = model.strip(), _checked_url(base_url) if base_url else None
        built = providers.compatible(name, base_url, key) if base_url else providers.named(name, key)
        address = None if base_url else providers.address_of(built)
    else:
        built = providers.given(model, base_url, key)
        name, base_url, address = f"{built.system}:{built.model_name}", providers.address_of(built), None
    held = held_as if key or built is model else None
    key = key or next(iter(providers.remember_keys(built)), None)
    priced = price is not None or providers.list_price(built, 1000, 1000) is not None
    spec = ModelSpec(name, base_url, held, priced, price_in, price_out, address, keyed=key is not None)
    # Only the store creates attempts.
    retries = getattr(providers.client_of(built), "max_retries", None)
    settings: dict[str, Any] = {} if retries == 0 else {"max_retries": 0}
    if built.system == "anthropic" and built is not model:
        settings["cache"] = True
    sees_images = hasattr(built, "models") or built.profile.get("supports_image_input", True)
    return spec, Connection(spec, built, settings, built.context_window, key=key, sees_images=sees_images)


def reconnect(spec: ModelSpec) -> Connection | None:
    """A stored model, if this process's environment has a key for it and leads to the same place."""
    try:
        found, connection = connect(spec.name, spec.base_url, None, None, "")
    except TeamError:
        return None
    if connection is None or found.address != spec.address or found.keyed < spec.keyed:
        return None
    connection.spec = spec
    return connection


def _checked_key(api_key: Any) -> str | None:
    key = api_key.get_secret_value() if hasattr(api_key, "get_secret_value") else api_key
    if key is not None and not (isinstance(key, str) and key.strip().isascii() and key.strip().isprintable()):
        raise InvalidError("api_key= must be plain ASCII text on one line. Copy the key again.")
    secrets.remember((key or "").strip())
    return (key or "").strip() or None


def _checked_price(price: Any) -> tuple[float | None, float | None]:
    if price is None:
        return None, None
    if (
        isinstance(price, tuple | list)
        and len(price) == 2
        and all(isinstance(p, int | float) and 0 <= p < math.inf for p in price)
    ):
        return float(price[0]), float(price[1])
    raise InvalidError(f"price={price!r}: give (input, output), each in dollars for a million tokens.")


def _checked_url(base_url: object) -> str:
    url = str(base_url).strip().rstrip("/")
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable:
        raise InvalidError("base_url= must be a whole address, such as 'http://localhost:8000/v1'.")
    if url != providers.without_secrets(url):
        raise InvalidError("base_url= is stored, so it cannot hold a password or a query. Pass the key as api_key=.")
    return url.removesuffix("/chat/completions")


async def start_embedded(spec: ModelSpec) -> Connection:
    def start() -> Connection:
        providers.quiet_model_layer()
        path = embedded.cached(spec.name)
        if path is None:
            raise SetupError(f"The model {spec.name!r} has not been downloaded. room.resume() fetches it.")
        endpoint = embedded.serve(path)
        # A proxy from the environment must not see what never leaves this machine.
        # On a connection that is kept alive, llama.cpp drops some streamed requests.
        client = httpx2.AsyncClient(trust_env=False, timeout=None, headers={"Connection": "close"})
        model = providers.compatible(endpoint.name, endpoint.base_url, endpoint.api_key, http_client=client)
        secrets.remember(endpoint.api_key)
        return Connection(
            spec,
            model,
            {"max_tokens": min(1024, endpoint.context_window // 4), "temperature": 0},
            endpoint.context_window,
            small=spec.name == "local",
            slots=asyncio.Semaphore(endpoint.slots),
            sees_images=False,
        )

    connection: Connection = await threads.in_thread(start)
    return connection
