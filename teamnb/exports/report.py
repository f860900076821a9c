"""A report in one HTML file. It has no script, and its policy lets a browser load nothing from anywhere."""

from collections.abc import Iterator
from html import escape
from importlib import resources

from teamnb.board import display
from teamnb.board.markdown import to_html
from teamnb.domain import values
from teamnb.domain.errors import InvalidError
from teamnb.domain.previews import excerpt
from teamnb.exports.conversation import Conversation, Step, clock, counted
from teamnb.exports.copy import Copy
from teamnb.exports.markdown import LONGEST_VALUE, shown

_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; base-uri 'none'; form-action 'none'"
_PICTURES = (".png", ".jpg", ".jpeg", ".gif")
_MOST_BARS = 2000
_HUES = (215, 150, 28, 285, 345, 185, 55, 255)


def write(copy: Copy) -> Iterator[str]:
    room = Conversation(copy)
    hues = {each.id: _HUES[at % len(_HUES)] for at, each in enumerate(m for m in room.members() if m.is_agent)}
    style = resources.files("teamnb.exports").joinpath("report.css").read_text(encoding="utf-8")
    yield (
        f'<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        '<meta name="referrer" content="no-referrer">'
        f"<title>{escape(room.name)}</title><style>{style}</style></head><body><main>\n{_header(room)}"
    )
    yield _team(room, hues)
    yield from _tasks(room)
    yield "<h2>Conversation</h2>\n"
    for step in room.steps():
        yield _step(step, hues.get(step.member or 0), _pictures(copy, step))
    yield "<footer>Exported by teamnb. Times are UTC.</footer></main></body></html>\n"


def _header(room: Conversation) -> str:
    opened = clock(room.began, "%d %B %Y, %H:%M UTC").lstrip("0")
    figures = "".join(f"<div><b>{figure}</b>{label}</div>" for figure, label in room.totals())
    return (
        f'<h1>{escape(room.name)}</h1><p class="quiet">{_state(room.state)} Opened {opened}</p>'
        + (f'<div class="goal">{to_html(room.goal)}</div>' if room.goal else "")
        + f'<div class="figures">{figures}</div>\n'
        + (f"<h2>Summary</h2>{to_html(room.summary)}" if room.summary else "")
    )


def _state(state: str) -> str:
    return f'<span class="state" data-state="{escape(state)}">{escape(state.replace("_", " "))}</span>'


def _avatar(name: str, hue: int | None) -> str:
    colour = "" if hue is None else f' style="background:hsl({hue} 55% 42%)"'
    return f'<span class="avatar"{colour} aria-hidden="true">{escape(name[:1].upper())}</span>'


def _team(room: Conversation, hues: dict[int, int]) -> str:
    """Each member, with a bar for each of its runs on one clock."""
    count, first, last = room.one(
        "SELECT count(*), min(started), max(coalesce(finished, started)) FROM runs WHERE room = ?1"
    )
    bars: dict[int, list[str]] = {}
    span = max(last - first, 0.001) if count else 1
    for member, task, state, began, ended in room.all(
        f"SELECT member, task, state, started, finished FROM runs WHERE room = ?1 ORDER BY id LIMIT {_MOST_BARS}"
    ):
        took = (ended or last) - began
        place = f"left:{(began - first) / span:.2%};width:{took / span:.2%};--hue:{hues.get(member, 0)}"
        title = escape(f"{task}: {state}, {took:,.2f} s")
        bars.setdefault(member, []).append(f'<i data-state="{escape(state)}" style="{place}" title="{title}"></i>')
    rows = "".join(
        f'<div class="member">{_avatar(each.name, hues.get(each.id))}<div><b>{escape(each.name)}</b>'
        f"<small>{escape(each.role)} · {escape(each.runs_on)}</small></div>"
        + (f'<div class="lane">{"".join(bars.get(each.id, ()))}</div>' if each.is_agent and count else "")
        + "</div>\n"
        for each in room.members()
    )
    drawn = f"; the first {_MOST_BARS:,} are drawn" * (count > _MOST_BARS)
    return f"<h2>Team</h2>{rows}" + f'<p class="axis">{counted(count, "run")} in {span:,.1f} s{drawn}</p>' * bool(count)


def _tasks(room: Conversation) -> Iterator[str]:
    number = 0
    for number, (id, text, member, state, replaced, result, reason) in enumerate(
        room.all(
            "SELECT id, text, member, state, replaced, result, reason FROM tasks"
            " WHERE room = ?1 AND kind = 'task' ORDER BY id"
        ),
        1,
    ):
        if number == 1:
            head = "".join(f"<th>{each}</th>" for each in ("Id", "Task", "Member", "State", "Result or reason"))
            yield f'<h2>Tasks</h2><div class="scroll"><table class="tasks"><thead><tr>{head}</tr></thead><tbody>\n'
        ended = shown(result, 160) if result else excerpt(reason or "", 160)
        cells = (id, escape(excerpt(text, 160)), escape(room.names[member]), _state("replaced" if replaced else state))
        yield f"<tr>{''.join(f'<td>{each}</td>' for each in (*cells, escape(ended)))}</tr>\n"
    yield "</tbody></table></div>\n" * bool(number)


def _pictures(copy: Copy, step: Step) -> str:
    contents = (copy.attachment(path) for path in step.files if path.lower().endswith(_PICTURES))
    return "".join(display.pictures_html(values.encode(each)) for each in contents if each)


def _step(step: Step, hue: int | None, pictures: str) -> str:
    title = f"<b>{escape(step.who)}</b> {escape(step.what)}<time>{clock(step.time)}</time>"
    is_call = step.kind in ("tool", "code")
    body = display.preformatted(step.text) if is_call else to_html(step.text)
    if step.value is not None:
        value = _value(step.value, prose=step.kind == "result")
        body += f"<details><summary>Inputs</summary>{value}</details>" if step.kind == "task" else value
    body += display.preformatted(step.note) if step.note else ""
    body += pictures
    if is_call:
        inner = f"<details{' open' * (step.kind == 'code')}><summary>{title}</summary>{body}</details>"
    else:
        inner = f'<header>{title}</header><div class="body">{body}</div>'
    return f'<article class="{step.kind}">{_avatar(step.who, hue)}<div>{inner}</div></article>\n'


def _value(stored: str, prose: bool) -> str:
    try:
        return display.value_html(stored, LONGEST_VALUE, prose=prose)
    except InvalidError, ValueError, LookupError, TypeError:
        return display.preformatted(excerpt(stored, LONGEST_VALUE))
