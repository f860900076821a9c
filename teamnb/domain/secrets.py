"""The keys this process knows, so that they can be struck from whatever is stored or shown."""

import json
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
        # A password's quotes and backslashes are spelt otherwise in a repr, in JSON, and in JSON within JSON.
        spellings = {key, repr(key)[1:-1]}
        for _ in range(2):
            spellings |= {json.dumps(each, ensure_ascii=only)[1:-1] for each in spellings for only in (False, True)}
        known[:] = sorted({*known, *spellings}, key=len, reverse=True)


def remember_environment(environment: Mapping[str, str]) -> None:
    for name in environment:
        if _KEY_VARIABLE.fullmatch(name):
            remember(environment[name].strip())


def redact_bytes(data: bytes) -> bytes:
    for key in known:
        data = data.replace(key.encode(errors="replace"), MASK.encode())
    return data


def redact(text: str) -> str:
    for key in known:
        if key in text:
            text = text.replace(key, MASK)
    return text
