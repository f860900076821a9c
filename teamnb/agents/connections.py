"""From `model=` to something that can be called: a pydantic-ai model, with its key held in memory only."""

import asyncio
import math
import os
import warnings
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from teamnb.agents import embedded, threads
from teamnb.domain import secrets
from teamnb.domain.errors import InvalidError, SetupError, TeamError
from teamnb.domain.records import ModelSpec

if TYPE_CHECKING:
    from pydantic_ai.models import Model

    from teamnb.agents.loop import Loop

# Without this, a stream that is cut off cleanly would pass for a whole answer.
_WHOLE_STREAMS: Any = {"openai_chat_streaming_requires_finish_reason": True}
# What pydantic-ai sends to a server that was given no key.
_NO_KEY = "api-key-not-set"
_CACHE_WRITE = 1.25
# The SDKs allow 5, and that includes time in which the loop is busy with hundreds of other streams.
_CONNECT_SECONDS = 30
_EXAMPLES = "Use 'local', a name such as 'openai:gpt-6.1-sol' or 'ollama:llama3', or any name with base_url=."


@dataclass
class Connection:
    """A model ready to be called. The embedded one is `small`, and starts when it is first needed."""

    spec: ModelSpec
    model: "Model"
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
    loop: "type[Loop] | None" = None
    _prices: dict[int, tuple[float, float]] = field(default_factory=dict)

    @property
    def provider(self) -> str:
        """Calls with the same provider wait out a rate limit together."""
        return str(self.model.base_url or self.model.system)

    def cost(self, input_tokens: int, output_tokens: int) -> float | None:
        if self.spec.price_in is not None and self.spec.price_out is not None:
            return (input_tokens * self.spec.price_in + output_tokens * self.spec.price_out) / 1e6
        return _list_price(self.model, input_tokens, output_tokens) if self.spec.priced else None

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


@cache
def _quiet_model_layer() -> None:
    import pydantic_ai

    # This also turns off its daily check for a new version.
    pydantic_ai.BANNER_ENABLED = False
    # Its warnings come during a call, and would print into whichever cell happens to be running.
    warnings.filterwarnings("ignore", category=pydantic_ai.exceptions.UnsupportedSettingWarning)
    warnings.filterwarnings("ignore", module=r"pydantic_ai\.models\.")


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
    _quiet_model_layer()
    if isinstance(model, str):
        name, base_url = model.strip(), _checked_url(base_url) if base_url else None
        built = _compatible(name, base_url, key) if base_url else _named(name, key)
        address = None if base_url else _address_of(built)
    else:
        built = _given(model, base_url, key)
        name, base_url, address = f"{built.system}:{built.model_name}", _address_of(built), None
    held = held_as if key or built is model else None
    key = key or next(iter(_remember_keys(built)), None)
    priced = price is not None or _list_price(built, 1000, 1000) is not None
    spec = ModelSpec(name, base_url, held, priced, price_in, price_out, address, keyed=key is not None)
    # Only the store creates attempts.
    settings: dict[str, Any] = {} if getattr(_client_of(built), "max_retries", None) == 0 else {"max_retries": 0}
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


def _client_of(model: "Model") -> Any:
    return getattr(model, "client", None)


def _address_of(model: "Model") -> str | None:
    if password := urlsplit(model.base_url or "").password:
        secrets.remember(password)
    return _without_secrets(model.base_url).rstrip("/") if model.base_url else None


def _remember_keys(model: "Model") -> list[str]:
    """The keys in a model's client, or in those of the models that it falls back on."""
    found = [getattr(_client_of(model), name, None) for name in ("api_key", "auth_token")]
    keys = [each for each in found if isinstance(each, str) and each not in ("", _NO_KEY)]
    for key in keys:
        secrets.remember(key)
    return keys + [key for inner in getattr(model, "models", ()) for key in _remember_keys(inner)]


def _confined(model: "Model") -> "Model":
    """A model of our own making, which neither retries nor passes on what was meant for OpenAI."""
    from openai import AsyncOpenAI

    from teamnb.agents.adapting import spare_repeats

    spare_repeats(model)
    client = _client_of(model)
    if hasattr(client, "max_retries"):
        client.max_retries = 0
    if getattr(getattr(client, "timeout", None), "connect", None):
        client.timeout = type(client.timeout)(**client.timeout.as_dict() | {"connect": _CONNECT_SECONDS})
    if isinstance(client, AsyncOpenAI) and model.system != "openai":
        # The SDK reads these from OPENAI_* variables whichever server it is for, and has no switch for that.
        client.organization = client.project = client.admin_api_key = None
        ambient = {line.partition(":")[0].strip() for line in os.environ.get("OPENAI_CUSTOM_HEADERS", "").split("\n")}
        client._custom_headers = {name: value for name, value in client._custom_headers.items() if name not in ambient}
    return model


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


def _without_secrets(url: str) -> str:
    parts = urlsplit(url)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2], query="", fragment="").geturl()


def _checked_url(base_url: object) -> str:
    url = str(base_url).strip().rstrip("/")
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable:
        raise InvalidError("base_url= must be a whole address, such as 'http://localhost:8000/v1'.")
    if url != _without_secrets(url):
        raise InvalidError("base_url= is stored, so it cannot hold a password or a query. Pass the key as api_key=.")
    return url.removesuffix("/chat/completions")


def _compatible(name: str, base_url: str, key: str | None, **client_options: Any) -> "Model":
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai_compatible import OpenAICompatibleProvider

    if not name:
        raise InvalidError(f"model= is empty. Give the name that the server at {base_url} knows the model by.")
    provider = OpenAICompatibleProvider("openai-compatible", base_url=base_url, api_key=key, **client_options)
    bare = name.removeprefix("openai:").removeprefix("openai-chat:")
    # Nothing is known of the server, so a reasoning effort that the user asks for is passed on.
    profile = _WHOLE_STREAMS | {"supports_thinking": True}
    return _confined(OpenAIChatModel(bare, provider=provider, profile=profile))


def _named(name: str, key: str | None) -> "Model":
    from pydantic_ai import UserError
    from pydantic_ai.models import infer_model
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers import infer_provider, infer_provider_class

    def provider(kind: str) -> Any:
        options: dict[str, Any] = {"api_key": key} if key else {}
        if kind == "ollama" and not os.environ.get("OLLAMA_BASE_URL"):
            options["base_url"] = "http://localhost:11434/v1"
        return infer_provider_class(kind)(**options) if options else infer_provider(kind)

    model_name = name.partition(":")[2]
    try:
        if not model_name.strip():
            raise ValueError("it needs a provider and a name")
        built = infer_model(name, provider)
    except ImportError as error:
        raise SetupError(f"The model {name!r} needs a package that is not installed. {error}") from None
    except UserError as error:
        cause = str(error).split(" To try Pydantic AI")[0]
        raise SetupError(f"The model {name!r} cannot be used. {cause} You can also pass api_key=.") from None
    except (ValueError, TypeError) as error:
        raise InvalidError(f"No model {name!r}: {error}. {_EXAMPLES}") from None
    if isinstance(built, OpenAIChatModel) and built.provider:
        built = type(built)(model_name, provider=built.provider, profile=_WHOLE_STREAMS)
    return _confined(built)


def _given(model: Any, base_url: str | None, key: str | None) -> "Model":
    from pydantic_ai.models import Model

    if not isinstance(model, Model):
        raise InvalidError(f"model= takes a name or a pydantic-ai model, not {type(model).__name__}. {_EXAMPLES}")
    if base_url or key:
        raise InvalidError("A model object has its own address and key, so leave out base_url= and api_key=.")
    return model


def _list_price(model: "Model", input_tokens: int, output_tokens: int) -> float | None:
    from pydantic_ai.messages import ModelResponse
    from pydantic_ai.usage import RequestUsage

    usage = RequestUsage(input_tokens=input_tokens, output_tokens=output_tokens)
    return price_of(
        ModelResponse(
            [], usage=usage, model_name=model.model_name, provider_name=model.system, provider_url=model.base_url
        )
    )


def price_of(response: Any) -> float | None:
    try:
        return float(response.cost().total_price)
    except (LookupError, ValueError):
        return None


async def start_embedded(spec: ModelSpec) -> Connection:
    def start() -> Connection:
        import httpx2

        _quiet_model_layer()
        path = embedded.cached(spec.name)
        if path is None:
            raise SetupError(f"The model {spec.name!r} has not been downloaded. room.resume() fetches it.")
        endpoint = embedded.serve(path)
        # A proxy from the environment must not see what never leaves this machine.
        # On a connection that is kept alive, llama.cpp drops some streamed requests.
        client = httpx2.AsyncClient(trust_env=False, timeout=None, headers={"Connection": "close"})
        model = _compatible(endpoint.name, endpoint.base_url, endpoint.api_key, http_client=client)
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
