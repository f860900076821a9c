"""Stored values as safe HTML: prose, tables, pictures, and JSON for the rest."""

import functools
import json
import re
from collections.abc import Callable
from html import escape
from typing import Any

from teamnb.board import markdown
from teamnb.domain import previews, values
from teamnb.domain.tags import TAG

_ROWS, _COLUMNS, _CELL = 20, 20, 200
_PARTS = 8
_TABLE = re.compile(rf'"{re.escape(TAG)}":"(frame|series|bytes)"')
# How PNG, JPEG and GIF files begin, in base 64. SVG can hold script, so it is never shown.
_PICTURES = {"iVBORw0KGgo": "png", "/9j/": "jpeg", "R0lGOD": "gif"}


def _never_failing[**P](render: Callable[P, str]) -> Callable[P, str]:
    """One value that cannot be read must not take the whole board with it."""

    @functools.wraps(render)
    def attempt(*args: P.args, **kwargs: P.kwargs) -> str:
        try:
            return render(*args, **kwargs)
        except Exception as error:
            return preformatted(f"This value cannot be shown: {previews.excerpt(repr(error), 300)}")

    return attempt


@_never_failing
def value_html(stored: str, limit: int, *, prose: bool = True) -> str:
    """A stored value, with at most `limit` characters of text. With `prose`, a string is read as Markdown."""
    tree = values.parse(stored)
    if isinstance(tree, str):
        text = previews.excerpt(tree, limit)
        return markdown.to_html(text) if prose else preformatted(text)
    if shown := _rich(tree):
        return shown
    if isinstance(tree, dict) and tree.keys() >= {"text", "tables", "images", "error"}:
        return _execution(tree, limit)
    if isinstance(tree, dict) and TAG not in tree and len(tree) <= _PARTS and any(map(_is_rich, tree.values())):
        return "".join(
            f"<p><code>{_cell(name)}</code></p>{value_html(values.dump(item), limit // len(tree), prose=False)}"
            for name, item in tree.items()
        )
    text = previews.preview(stored, limit)
    if len(text) > 80 and len(stored) <= limit and not _TABLE.search(stored):
        text = json.dumps(previews.plain(stored), indent=2, ensure_ascii=False)
    return preformatted(text)


@_never_failing
def pictures_html(stored: str) -> str:
    """Only the tables and pictures in a stored value."""
    if TAG not in stored:
        return ""
    tree = values.parse(stored)
    if shown := _rich(tree):
        return shown
    items = tree.values() if isinstance(tree, dict) else tree if isinstance(tree, list) else ()
    return _gallery([part for item in items for part in (item if isinstance(item, list) else [item])])


def preformatted(text: str) -> str:
    return f"<pre>{escape(text)}</pre>"


def _execution(result: dict[str, Any], limit: int) -> str:
    said = "\n".join(str(result[name]) for name in ("text", "error") if result[name])
    return (preformatted(previews.excerpt(said, limit)) if said else "") + pictures_html(values.dump(result))


def _gallery(nodes: list[Any]) -> str:
    rich = list(filter(_is_rich, nodes))
    left_out = f"<p>And {len(rich) - _PARTS:,} more tables or pictures.</p>" if len(rich) > _PARTS else ""
    # Code often displays the table that is also its result.
    return "".join(dict.fromkeys(map(_rich, rich[:_PARTS]))) + left_out


def _is_rich(node: Any) -> bool:
    return _is_table(node) or bool(_picture_type(node))


def _is_table(node: Any) -> bool:
    return isinstance(node, dict) and node.get(TAG) in ("frame", "series")


def _picture_type(node: Any) -> str | None:
    if not isinstance(node, dict) or node.get(TAG) != "bytes":
        return None
    return next((kind for start, kind in _PICTURES.items() if str(node.get("value")).startswith(start)), None)


def _rich(node: Any) -> str:
    if kind := _picture_type(node):
        return f'<img alt="A picture from a result" src="data:image/{kind};base64,{escape(node["value"])}">'
    return _table(node) if _is_table(node) else ""


def _table(node: dict[str, Any]) -> str:
    frame = previews.first_rows(node, _ROWS)
    width, frame = frame.shape[1], frame.iloc[:, :_COLUMNS]
    head = "".join(f"<th>{_cell(name)}</th>" for name in (frame.index.name or "", *frame.columns))
    body = "".join(
        f"<tr><th>{_cell(label)}</th>{''.join(f'<td>{_cell(cell)}</td>' for cell in cells)}</tr>"
        for label, *cells in frame.itertuples(name=None)
    )
    part = f"First {len(frame):,} of " if len(frame) < node["rows"] else ""
    across = f"first {_COLUMNS} of " if width > _COLUMNS else ""
    caption = f"{part}{node['rows']:,} row{'s' * (node['rows'] != 1)}, {across}{width:,} column{'s' * (width != 1)}"
    return f"<table><caption>{caption}</caption><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"


def _cell(value: object) -> str:
    text = f"{value:.10g}" if isinstance(value, float) else str(value)
    return escape(text if len(text) <= _CELL else text[:_CELL] + "…")
