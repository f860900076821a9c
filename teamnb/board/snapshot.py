"""A board's picture as static HTML, which reads well even where styles are stripped, as on GitHub."""

import json
import time
from collections.abc import Iterable, Sequence
from html import escape
from typing import Any

from teamnb.board.display import preformatted
from teamnb.board.lines import Json
from teamnb.domain.previews import excerpt

_TASKS, _LINES, _EVENTS, _ROOMS = 20, 8, 20, 50
_LEFT = 'style="text-align:left"'


def html_of(picture: Json) -> str:
    """Render what `Session.picture` gives. It has no script, and loads nothing."""
    moment = time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(picture["now"]))
    sections = picture["sections"]
    body = _hub(sections["hub"]) if picture["room"] is None else _room(picture, sections)
    note = f"<p><small>A snapshot from {moment}. Run the cell for the live board.</small></p>"
    # Without these classes, MathJax would read what models wrote as TeX, which can make links.
    return f'<div class="tex2jax_ignore mathjax_ignore">{body}{note}</div>'


def _table(head: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    def cells(tag: str, row: Sequence[object]) -> str:
        return f"<tr>{''.join(f'<{tag} {_LEFT}>{escape(_text(each))}</{tag}>' for each in row)}</tr>"

    body = "".join(cells("td", row) for row in rows)
    return body and f"<table><thead>{cells('th', head)}</thead><tbody>{body}</tbody></table>"


def _text(value: object) -> str:
    return "" if value is None else str(value)


def _more(count: int, what: str) -> str:
    return f"<p>And {count:,} more {what}.</p>" if count > 0 else ""


def _hub(hub: Json) -> str:
    rooms = [(r["name"], r["goal"], r["state"], r["agents"], r["unread"]) for r in hub["rooms"]]
    agents = [(a["name"], a["model"] or "Python function", a["permission"]) for a in hub["agents"]]
    return (
        "<h4>Rooms</h4>"
        + (_table(("Room", "Goal", "State", "Agents", "Unread"), rooms[-_ROOMS:]) or "<p>No rooms yet.</p>")
        + _more(len(rooms) - _ROOMS, "rooms")
        + _table(("Agent", "Model", "Permission"), agents[-_ROOMS:])
        + _more(len(agents) - _ROOMS, "agents")
    )


def _room(picture: Json, sections: Json) -> str:
    if asked := sections.get("admission"):
        return f"<h4>{escape(asked['room'])}</h4><p>{escape(asked['name'])} waits to be admitted.</p>"
    part, room = picture["setup"]["part"], sections["outline"]["room"]
    names = {member["id"]: member["name"] for member in sections["members"]}
    html = f"<h4>{escape(room['name'])}</h4>"
    html += f"<p>{escape(room['goal'][:500])}</p>" if room["goal"] else ""
    html += _standing(room, sections["totals"]) if "totals" in sections else ""
    if part in ("board", "roster"):
        html += _members(sections["members"])
    if "tasks" in sections:
        html += _tasks(sections["tasks"], sum(sections["totals"]["tasks"].values()), names)
    if "lines" in picture:
        spoken = [line for line in picture["lines"] if line["kind"] in ("message", "failure")]
        html += "".join(_line(line, names) for line in spoken[-_LINES:])
        html += "".join(_request(each["text"]) for each in sections["requests"]["cards"])
    if part == "timeline":
        html += _events(json.loads(picture["events"])[-_EVENTS:], names)
    return html


def _standing(room: Json, totals: Json) -> str:
    tasks, facts = totals["tasks"], ["paused" if room["paused"] else room["state"]]
    if tasks:
        facts.append(f"{tasks.get('completed', 0):,} of {sum(tasks.values()):,} tasks completed")
    if totals["tokens"]:
        facts.append(f"{totals['tokens']:,} tokens")
    if totals["usd"]:
        facts.append(f"{'at least ' * bool(totals['unpriced'])}${totals['usd']:,.4f}")
    if totals["replayed"]:
        facts.append(f"{totals['replayed']:,} model calls replayed from a recording")
    return f"<p>{' · '.join(facts).capitalize()}</p>"


def _members(members: list[Json]) -> str:
    agents = [each for each in members if each["presence"] != "person" and each["state"] != "left"]
    rows = (
        (m["name"], "leader" if m["leader"] else m["role"], m["model"] or "Python function", m["presence"])
        for m in agents
    )
    return _table(("Member", "Role", "Model", "Presence"), rows) or "<p>No agents yet.</p>"


def _tasks(cards: list[Json], total: int, names: dict[int, str]) -> str:
    shown = sorted(cards, key=lambda card: card["event"])[-_TASKS:]
    rows = (
        (card["id"], card["text"][:120], names.get(card["member"]), _state(card), card["note"])
        for card in sorted(shown, key=lambda card: card["id"])
    )
    return _table(("Task", "Text", "Member", "State", "Result or reason"), rows) + _more(total - len(shown), "tasks")


def _voice(row: Json) -> str:
    return " (replayed)" if row["replayed"] else " (scripted)" if row["scripted"] else ""


def _state(card: Json) -> str:
    return str(card["state"]).replace("_", " ") + _voice(card)


def _line(line: Json, names: dict[int, str]) -> str:
    who = escape(line.get("sender") or names.get(line["member"], ""))
    if line["kind"] == "failure":
        return f"<p><b>{who}</b> failed: <code>{escape(line['text'][:500])}</code></p>"
    return f"<p><b>{who}</b>{_voice(line)}</p><blockquote>{line['html']}</blockquote>"


def _request(text: str) -> str:
    first, _, rest = excerpt(text, 3000).partition("\n")
    return f"<p><b>Waiting:</b> {escape(first)}</p>" + (rest and preformatted(rest))


def _events(events: list[list[Any]], names: dict[int, str]) -> str:
    rows = (
        (id, time.strftime("%H:%M:%S", time.gmtime(when)), names.get(int(member or 0)), kind.replace("_", " "), subject)
        for id, when, kind, member, _, _, subject, _ in events
    )
    return _table(("Event", "Time (UTC)", "Member", "What", "About"), rows)
