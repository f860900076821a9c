"""The room's tools as an MCP client sees them, and what a call gives back."""

import json
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

from teamnb.agents import offers, toolbox
from teamnb.agents.offers import Offer
from teamnb.domain.errors import TeamError
from teamnb.domain.records import plain
from teamnb.operations import surface, wire


class Reply(NamedTuple):
    """A call's result in words and as a value. For a failure, `error` names the class that Python would raise."""

    text: str
    value: Any = None
    error: str | None = None

    @classmethod
    def of(cls, result: Any) -> Reply:
        value = plain(result)
        if value is None:
            return cls("Done.")
        return cls(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False), value)

    @classmethod
    def refusing(cls, error: TeamError) -> Reply:
        return cls(str(error), None, type(error).__name__)


def guide_read(_: object) -> None:
    """Read how a room works."""


GUIDE = offers.from_signature(guide_read)
REPORT = offers.from_signature(toolbox.task_report)


def offer_of(name: str) -> Offer:
    """Its arguments are read as they are from the network, so that every face gives the same errors."""
    function = surface.tool_named(name)
    offer = offers.from_operation(function)
    return replace(offer, definition=replace(offer.definition, name=name), parse=wire.form_of(function).read_arguments)


def offers_of(names: Iterable[str]) -> list[Offer]:
    return [*map(offer_of, names), GUIDE]
