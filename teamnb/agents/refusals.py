"""What a provider's error means for the run that met it."""

import re

from pydantic_ai import exceptions

from teamnb.agents.connections import Connection
from teamnb.agents.scene import Halt, describe
from teamnb.domain import secrets

_ACCOUNT_ERRORS = (
    exceptions.ModelAuthenticationError,
    exceptions.ModelQuotaExceededError,
    exceptions.ModelNotFoundError,
)
# Behind a base_url can be any server, or a gateway that passes on another provider's words without their code.
_TOO_LONG = re.compile(
    r"(exceed|overflow|longer than|maximum).{0,60}context[ _](length|size|window)"
    r"|context[ _](length|size|window).{0,20}exceed"
    r"|(prompt|input) (is )?too long|input token count.{0,20}exceeds|`inputs` tokens \+ `max_new_tokens`",
    re.IGNORECASE,
)


class Overflow(Exception):
    """The request does not fit the model's window."""


class CannotForce(Exception):
    """The provider will not be told which tool to call."""


class ImagesRefused(Exception):
    """The request had images in it, and the provider would not take it."""


def last_of(error: Exception) -> Exception:
    """When every model of a FallbackModel has failed, the last one's error decides."""
    return error.exceptions[-1] if isinstance(error, exceptions.FallbackExceptionGroup) else error


def maybe_billed(error: Exception) -> bool:
    cut_off = isinstance(error, exceptions.ModelConnectionError) and error.phase not in ("pool", "connect")
    return cut_off or isinstance(error, TimeoutError) or getattr(error, "in_stream", False)


def meaning(error: Exception, connection: Connection, forced: bool, images: bool) -> Exception:
    """What to raise, given whether the request named the tool to call, and whether it held images."""
    words = said(error, connection)
    if _overflows(error, words, images):
        return Overflow(words)
    account = isinstance(error, _ACCOUNT_ERRORS)
    rejected = not account and isinstance(error, exceptions.ModelRequestRejectedError | exceptions.UserError)
    # Some servers refuse an image with a 404 or a 500, and then only their words tell.
    if images and ("image" in words.lower() or (rejected and not forced)):
        return ImagesRefused()
    if account:
        connection.refused = True
        fix = "Put that right, then add the member again or call room.resume()."
        return Halt("provider_account", f"The provider refused a call to {connection.spec.name!r}. {words} {fix}")
    if rejected:
        return CannotForce() if forced else Halt("request_rejected", words)
    if isinstance(error, exceptions.ContentFilterError):
        return Halt("refused", words)
    if isinstance(error, exceptions.ModelConnectionError):
        place = connection.spec.base_url or connection.spec.address or connection.spec.name
        return Halt("provider_error", f"The connection to {place} failed. {words}")
    if isinstance(error, exceptions.ModelAPIError | exceptions.UnexpectedModelBehavior):
        return Halt("provider_error", words)
    if isinstance(error, RuntimeError) and "event loop" in words.lower():
        # The failure drops that connection, so another attempt can work.
        return Halt("provider_error", f"The model object was in use elsewhere. Make a new one for this hub. {words}")
    return error


def _overflows(error: Exception, words: str, images: bool) -> bool:
    # llama.cpp's overflow has no class of its own.
    if isinstance(error, exceptions.ModelContextWindowExceededError) or "exceed_context_size_error" in words:
        return True
    if isinstance(error, _ACCOUNT_ERRORS) or not isinstance(error, exceptions.ModelRequestRejectedError):
        return False
    # A body that is too large is first tried without its images.
    return bool(_TOO_LONG.search(words)) or (getattr(error, "status_code", None) == 413 and not images)


def said(error: Exception, connection: Connection) -> str:
    """A provider's error in words. Some echo the key, however short."""
    text, key = describe(error).removeprefix("pydantic_ai.exceptions."), connection.key
    return secrets.redact(text.replace(key, secrets.MASK) if key and len(key) > 3 else text)
