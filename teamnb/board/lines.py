"""The conversation's rows as the front end draws them."""

from pathlib import PurePosixPath
from typing import Any

from teamnb.board import display, markdown
from teamnb.domain import secrets, spelling
from teamnb.domain.previews import excerpt
from teamnb.operations.feed_chat import Line, LinePage

Json = dict[str, Any]

# The characters of a row that are sent unasked, and after "Show all".
BRIEF, WHOLE = 6_000, 2_000_000
_PROSE = ("message", "summary", "notice")


def shown(line: Line, limit: int = BRIEF) -> Json:
    """A row with its text rendered. `cut` says that there is more of it."""
    # The facts may come from a hub elsewhere, and must not choose the row's markup or how it is drawn.
    row: Json = {**line.facts, "id": line.id, "time": line.time, "kind": line.kind, "member": line.member, "html": ""}
    row["cut"] = len(line.text) > limit
    if line.kind in _PROSE:
        row["html"] = markdown.to_html(excerpt(line.text, limit))
    elif line.kind == "result":
        stored = line.value or "null"
        row["html"] = "" if stored == "null" else display.value_html(stored, limit)
        row["cut"] = len(stored) > limit and stored.startswith('"')
    elif line.kind == "tool":
        row |= _tool(line, limit)
    else:
        row["text"] = excerpt(line.text, limit)
    if row.get("attachments"):
        row["attachments"] = [PurePosixPath(each).name for each in row["attachments"]]
    return row


def _tool(line: Line, limit: int) -> Json:
    given = spelling.arguments(line.facts["arguments"])
    return {
        "arguments": [(name, excerpt(value, limit)) for name, value in given],
        "text": excerpt(line.text, limit),
        "html": display.pictures_html(line.value or ""),
        "cut": len(line.text) > limit or any(len(value) > limit for _, value in given),
    }


def page(found: LinePage) -> list[Json]:
    """A page's rows. `gap` on the first says that older ones lie just before it."""
    rows = [shown(line) for line in found.lines]
    if found.more:
        rows[0]["gap"] = True
    return rows


def streamed(text: str) -> str:
    """The end of an answer that is still arriving, as HTML."""
    text = secrets.redact(text)
    # The start of a key is held back until what follows shows whether it is one.
    partial = (size for key in secrets.known for size in range(1, len(key)) if text.endswith(key[:size]))
    text = text[: len(text) - max(partial, default=0)]
    return markdown.to_html(text if len(text) <= BRIEF else "… " + text[-BRIEF:])
