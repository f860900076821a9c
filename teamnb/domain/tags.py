"""Tagged objects, which stand in stored JSON for what JSON lacks, and the time zones inside them."""

import os
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import Any
from zoneinfo import ZoneInfo

TAG = "$kind"
Node = dict[str, Any]
Convert = Callable[[Any], Any]


class Unstorable(Exception):
    """A part of a value has no stored form. It collects its path on the way out."""

    def __init__(self, what: str) -> None:
        self.what = what
        self.steps: list[str] = []

    def inside(self, step: str) -> Unstorable:
        self.steps.insert(0, step if len(step) <= 60 else f"{step[:60]}…")
        return self

    def describe(self) -> str:
        path = "".join(self.steps[:12]) + "…" * (len(self.steps) > 12)
        return f"{self.what}, found at value{path}" if path else self.what


def tag(kind: str, value: Any, details: Node | None = None) -> Node:
    """Return a tagged object. Empty details are left out."""
    return {TAG: kind, "value": value} | {key: item for key, item in (details or {}).items() if item}


def zone_name(zone: Any) -> str | None:
    """Return the IANA name of a zoneinfo, pytz or dateutil time zone, if it has one."""
    name = getattr(zone, "key", None) or getattr(zone, "zone", None) or getattr(zone, "_filename", None)
    return _known(name) if name else None


@lru_cache(maxsize=1024)
def _known(name: str) -> str | None:
    """dateutil knows a zone only by its file, and the local one by a link such as /etc/localtime."""
    for each in name, os.path.realpath(name):
        with suppress(LookupError, ValueError, OSError):
            return ZoneInfo(each.rpartition("zoneinfo/")[2]).key
    return None


def in_zone(moment: Any, name: str) -> Any:
    """Return `moment` in the named zone, or with its bare offset where this machine's rules disagree."""
    with suppress(LookupError, ValueError):
        for fold in 0, 1:
            zoned = moment.replace(tzinfo=ZoneInfo(name), fold=fold)
            if zoned.utcoffset() == moment.utcoffset():
                return zoned
    return moment
