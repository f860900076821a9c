"""A leader hears of tasks that need help in batches, which form by timing. A replay forms the recorded ones."""

import re
from collections import Counter

from teamnb.agents.replay.comparing import without_ids
from teamnb.operations.replies import WHAT_TO_DO

_ITEM = re.compile(r"^(?=.+ needs help with task )", re.MULTILINE)


def _items(text: str) -> list[str]:
    return list(filter(None, _ITEM.split(text.removesuffix(WHAT_TO_DO))))


class Notices:
    def __init__(self, recorded: list[str]) -> None:
        self._batches = [list(map(without_ids, _items(text))) for text in recorded]
        self._held: list[str] = []

    def regroup(self, text: str) -> tuple[str | None, bool]:
        """What to tell in place of `text`, if anything yet, and whether another batch is then ready too."""
        items = _items(text)
        expected = Counter(item for batch in self._batches for item in batch)
        if not Counter(map(without_ids, [*self._held, *items])) <= expected:
            return text, False
        self._held += items
        if (batch := self._ready()) is None:
            return None, False
        self._batches.remove(batch)
        told = [self._held.pop(list(map(without_ids, self._held)).index(item)) for item in batch]
        return "".join(told) + WHAT_TO_DO, self._ready() is not None

    def _ready(self) -> list[str] | None:
        held = Counter(map(without_ids, self._held))
        return next((batch for batch in self._batches if Counter(batch) <= held), None)
