"""The conversation as Markdown. Whatever a renderer could run, fetch or typeset goes in a code block."""

import re
from collections.abc import Iterator

from teamnb.domain.errors import InvalidError
from teamnb.domain.previews import excerpt, preview
from teamnb.exports.conversation import Conversation, Step, clock
from teamnb.exports.copy import Copy
from teamnb.exports.executions import execution

LONGEST_VALUE = 2_000_000

_ACTIVE = re.compile(r"[<\[\]$\\&`~{]|^\s*=", re.MULTILINE)
_PLAIN = re.compile(r"(?:[^\W_]|(?<=\w)_(?=\w)|[ ,.:;'()/?-])*")


def write(copy: Copy) -> Iterator[str]:
    conversation = Conversation(copy)
    yield opening(conversation)
    for step in conversation.steps():
        yield f"\n{told(step)}\n"


def opening(conversation: Conversation) -> str:
    facts = [conversation.state, clock(conversation.began, "opened %Y-%m-%d %H:%M UTC")]
    facts += [f"{figure} {label}" for figure, label in conversation.totals()]
    parts = [f"# {inline(conversation.name)}", " · ".join(map(inline, facts))]
    for title, text in (("Goal", conversation.goal), ("Summary", conversation.summary)):
        parts += [f"## {title}", prose(text)] if text else []
    team = (f"- {inline(each.name)}: {inline(each.role)}, {inline(each.runs_on)}" for each in conversation.members())
    return "\n\n".join([*parts, "## Team", "\n".join(team), "## Conversation"]) + "\n"


def heading(step: Step) -> str:
    return f"**{inline(step.who)}** {inline(step.what)}" + (f" · {clock(step.time)}" if step.time else "")


def told(step: Step) -> str:
    language = {"code": "python", "tool": "json"}.get(step.kind)
    parts = [heading(step), step.text and (fenced(step.text, language) if language else prose(step.text))]
    if step.value is not None:
        text = _printed(step.value) if step.kind == "code" else shown(step.value)
        parts.append(prose(text) if step.kind == "result" and step.value.startswith('"') else text and fenced(text))
    return "\n\n".join(filter(None, [*parts, step.note and fenced(step.note)]))


def shown(stored: str, limit: int = LONGEST_VALUE) -> str:
    try:
        return preview(stored, limit)
    except InvalidError, ValueError, LookupError, TypeError:
        return excerpt(stored, limit)


def _printed(stored: str) -> str:
    ran = execution(stored)
    pictures = [f"[Plots: {len(ran.images)}. The .html and .ipynb exports show them.]"] * bool(ran.images)
    return "\n".join(filter(None, [ran.text.rstrip(), *map(shown, ran.tables), *pictures, ran.error]))


def prose(text: str) -> str:
    return fenced(text) if _ACTIVE.search(text) else "\n".join(f"> {line}  " for line in text.splitlines())


def fenced(text: str, language: str = "text") -> str:
    fence = "`" * max(3, _most_ticks(text) + 1)
    return f"{fence}{language}\n{text}\n{fence}"


def inline(text: str) -> str:
    text = " ".join(text.split())
    if _PLAIN.fullmatch(text):
        return text
    ticks = "`" * (_most_ticks(text) + 1)
    return f"{ticks} {text} {ticks}"


def _most_ticks(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)
