"""Approvals given on this machine. A hub elsewhere may say that a call was approved, but its word is not enough."""

import hashlib
import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from teamnb.operations.channel import Site


def _folder(site: Site, tool: str, arguments: Any) -> Path:
    return site.home / "approved" / hashlib.sha256(json.dumps([tool, arguments], sort_keys=True).encode()).hexdigest()


def give(site: Site, tool: str, arguments: Any) -> Path:
    """Allow one call with these arguments. It is a file, so that it survives a restart."""
    folder = _folder(site, tool, arguments)
    folder.parent.mkdir(mode=0o700, exist_ok=True)
    folder.mkdir(mode=0o700, exist_ok=True)
    consent = folder / os.urandom(8).hex()
    consent.touch(mode=0o600)
    return consent


def use(site: Site, tool: str, arguments: Any) -> bool:
    """Spend one consent to this call, if there is one."""
    for consent in _folder(site, tool, arguments).glob("*"):
        with suppress(FileNotFoundError):  # Another process has spent it.
            consent.unlink()
            return True
    return False
