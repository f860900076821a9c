"""The keys this process knows, so that they can be struck from whatever is stored or shown."""

import re
from collections.abc import Mapping

MASK = "[key hidden]"

# Shorter "keys" are placeholders such as "ollama" or "not-needed". Striking those would damage ordinary text.
_SHORTEST = 12
_KEY_VARIABLE = re.compile(r".*(_API_KEY|_AUTH_TOKEN|_ACCESS_KEY|_ADMIN_KEY|_SECRET)|HF_TOKEN")

# Longest first, so that a key that begins with another is struck whole.
known: list[str] = []


def remember(key: str) -> None:
    if len(key) >= _SHORTEST and key not in known:
        known[:] = sorted([*known, key], key=len, reverse=True)


def remember_environment(environment: Mapping[str, str]) -> None:
    for name in environment:
        if _KEY_VARIABLE.fullmatch(name):
            remember(environment[name].strip())


def redact(text: str) -> str:
    for key in known:
        if key in text:
            text = text.replace(key, MASK)
    return text
