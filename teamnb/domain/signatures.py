"""Reading a user's signatures and annotations, which may name what a later cell defines, or nothing at all."""

import inspect
from annotationlib import Format, get_annotations
from collections.abc import Callable
from typing import Any


def signature_of(function: Callable[..., Any], follow_wrapped: bool = True) -> inspect.Signature:
    """Its annotations stay text."""
    return inspect.signature(function, follow_wrapped=follow_wrapped, annotation_format=Format.STRING)


def spelt(signature: inspect.Signature) -> str:
    return signature.format(quote_annotation_strings=False)


def hints_of(owner: Any) -> dict[str, Any]:
    """A function's or a class's annotations, evaluated as far as they can be."""
    return get_annotations(owner, format=Format.FORWARDREF)
