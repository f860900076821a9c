"""What one execution showed, gathered from a kernel's messages, within bounds."""

import re
from base64 import b64decode
from contextlib import suppress
from typing import Any

from teamnb.agents.kernel import MOST_CHARACTERS, TABLE
from teamnb.domain import values
from teamnb.domain.previews import excerpt, preview

_MOST_DISPLAYS, _MOST_IMAGE_CHARACTERS = 20, 7_000_000
_COLOURS = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")


class Output:
    """`result` is the stored form of the result variable if that has changed, and empty if it is no table now."""

    def __init__(self) -> None:
        self.error: str | None = None
        self.result: str | None = None
        self._text: list[str] = []
        self._tables: list[tuple[str, str]] = []
        self._images: list[bytes] = []
        self._characters = self._left_out = 0

    def take(self, kind: str, content: dict[str, Any]) -> None:
        if kind == "stream":
            self._print(content["text"])
        elif kind == "error":
            self.error = excerpt(_clean("\n".join(content["traceback"])).strip() or content["ename"], 10_000)
        elif kind in ("execute_result", "display_data", "update_display_data"):
            self._display(content["data"])

    def _print(self, text: str) -> None:
        if self._characters < MOST_CHARACTERS:
            self._text.append(excerpt(text, MOST_CHARACTERS))
            self._characters += len(text)
        else:
            self._left_out += 1

    def _display(self, data: dict[str, Any]) -> None:
        image, words = data.get("image/png"), data.get("text/plain", "")
        if not image and TABLE not in data:
            self._print(f"{words}\n" if words else "")
        elif len(self._tables) + len(self._images) >= _MOST_DISPLAYS or len(image or "") > _MOST_IMAGE_CHARACTERS:
            self._left_out += 1
        elif image:
            with suppress(ValueError):
                self._images.append(b64decode(image))
        else:
            self._tables.append((data[TABLE], words))

    @property
    def text(self) -> str:
        return _clean("".join(self._text)) + f"[… {self._left_out:,} more outputs left out …]" * bool(self._left_out)

    def record(self) -> dict[str, Any]:
        tables = [values.decode(stored) for stored, _ in self._tables]
        cuts = [f"Table {number}: {cut}" for number, (_, cut) in enumerate(self._tables, 1) if cut]
        text = "\n".join(filter(None, [self.text, *cuts]))
        return {"text": text, "tables": tables, "images": self._images, "error": self.error}

    def in_words(self, limit: int) -> str:
        """For a model. Each part has its share, so that a long print cannot push the error out."""
        share = max(limit // max(bool(self._text) + len(self._tables) + bool(self.error), 1) - 60, 100)
        parts = [
            excerpt(self.text.rstrip(), share),
            *(f"{cut}\n{preview(stored, share)}".strip() for stored, cut in self._tables),
            f"[Plots recorded for the person: {len(self._images)}]" * bool(self._images),
            excerpt(self.error or "", share),
        ]
        return "\n".join(filter(None, parts))


def _clean(text: str) -> str:
    return values.SURROGATE.sub("\ufffd", _COLOURS.sub("", text))
