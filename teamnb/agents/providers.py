"""pydantic-ai models and their clients: building one that neither retries nor leaks, and reading what it holds."""

import os
import warnings
from functools import cache
from typing import Any
from urllib.parse import urlsplit

lazy import pydantic_ai
lazy from openai import AsyncOpenAI
lazy from pydantic_ai import UserError
lazy from pydantic_ai.messages import ModelResponse
lazy from pydantic_ai.models import Model, infer_model
lazy from pydantic_ai.models.openai import OpenAIChatModel
lazy from pydantic_ai.providers import infer_provider, infer_provider_class
lazy from pydantic_ai.providers.openai_compatible import OpenAICompatibleProvider
lazy from pydantic_ai.usage import RequestUsage

from teamnb.domain import secrets
from teamnb.domain.errors import InvalidError, SetupError
lazy from teamnb.agents.adapting import spare_repeats
lazy from teamnb.agents.mending import mend_streams

# Without this, a stream that is cut off cleanly would pass for a whole answer.
_WHOLE_STREAMS: Any = {"openai_chat_streaming_requires_finish_reason": True}
# What pydantic-ai sends to a server that was given no key.
_NO_KEY = "api-key-not-set"
# The SDKs allow 5, and that includes time in which the loop is busy with hundreds of other streams.
_CONNECT_SECONDS = 30
_EXAMPLES = "Use 'local', a name such as 'openai:gpt-6.1-sol' or 'ollama:llama3', or any name with base_url=."


@cache
def quiet_model_layer() -> None:
    # This also turns off its daily check for a new version.
    pydantic_ai.BANNER_ENABLED = False
    # Its warnings come during a call, and would print into whichever cell happens to be running.
    warnings.filterwarnings("ignore", category=pydantic_ai.exceptions.UnsupportedSettingWarning)
    warnings.filterwarnings("ignore", module=r"pydantic_ai\.models\.")


def compatible(name: str, base_url: str, key: str | None, **client_options: Any) -> Model:
    if not name:
        raise InvalidError(f"model= is empty. Give the name that the server at {base_url} knows the model by.")
    provider = OpenAICompatibleProvider("openai-compatible", base_url=base_url, api_key=key, **client_options)
    bare = name.removeprefix("openai:").removeprefix("openai-chat:")
    # Nothing is known of the server, so a reasoning effort that the user asks for is passed on.
    profile = _WHOLE_STREAMS | {"supports_thinking": True}
    # Some give the usage so far in every chunk. The last is the whole, also where it is the only one.
    profile["openai_chat_streaming_repeats_usage_totals"] = True
    return _confined(OpenAIChatModel(bare, provider=provider, profile=profile))


def named(name: str, key: str | None) -> Model:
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


def given(model: Any, base_url: str | None, key: str | None) -> Model:
    if not isinstance(model, Model):
        raise InvalidError(f"model= takes a name or a pydantic-ai model, not {type(model).__name__}. {_EXAMPLES}")
    if base_url or key:
        raise InvalidError("A model object has its own address and key, so leave out base_url= and api_key=.")
    return model


def client_of(model: Model) -> Any:
    return getattr(model, "client", None)


def address_of(model: Model) -> str | None:
    if password := urlsplit(model.base_url or "").password:
        secrets.remember(password)
    return without_secrets(model.base_url).rstrip("/") if model.base_url else None


def remember_keys(model: Model) -> list[str]:
    """The keys in a model's client, or in those of the models that it falls back on."""
    found = [getattr(client_of(model), name, None) for name in ("api_key", "auth_token")]
    keys = [each for each in found if isinstance(each, str) and each not in ("", _NO_KEY)]
    for key in keys:
        secrets.remember(key)
    return keys + [key for inner in getattr(model, "models", ()) for key in remember_keys(inner)]


def _confined(model: Model) -> Model:
    """A model of our own making, which neither retries nor passes on what was meant for OpenAI."""
    spare_repeats(model)
    mend_streams(model)
    client = client_of(model)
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


def without_secrets(url: str) -> str:
    parts = urlsplit(url)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2], query="", fragment="").geturl()


def list_price(model: Model, input_tokens: int, output_tokens: int) -> float | None:
    usage = RequestUsage(input_tokens=input_tokens, output_tokens=output_tokens)
    return price_of(
        ModelResponse(
            [], usage=usage, model_name=model.model_name, provider_name=model.system, provider_url=model.base_url
        )
    )


def price_of(response: Any) -> float | None:
    try:
        return float(response.cost().total_price)
    except LookupError, ValueError:
        return None
