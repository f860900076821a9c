"""Markdown from people and models, as HTML that runs nothing and fetches nothing."""

import re
from collections.abc import Sequence
from html import escape
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.token import Token

_SAFE_LINK = re.compile(r"(https?://|mailto:)", re.IGNORECASE)


class _Parser(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        # A relative link would point into the Jupyter server, where the reader is signed in.
        return bool(_SAFE_LINK.match(url))


def _anchor(url: object) -> str:
    address = escape(str(url))
    return f'<a href="{address}" title="{address}" target="_blank" rel="noopener noreferrer nofollow">'


def _link(_: Any, tokens: Sequence[Token], at: int, *__: Any) -> str:
    return _anchor(tokens[at].attrs["href"])


def _image(_: Any, tokens: Sequence[Token], at: int, *__: Any) -> str:
    """An image's address can carry data out as soon as it is shown, so it stays text."""
    return escape(f"![{tokens[at].content}]({tokens[at].attrs['src']})")


def _code(_: Any, tokens: Sequence[Token], at: int, *__: Any) -> str:
    return f"<pre><code>{escape(tokens[at].content)}</code></pre>\n"


_parser = _Parser("commonmark", {"html": False, "breaks": True}).enable(["table", "strikethrough"])
_parser.add_render_rule("link_open", _link)
_parser.add_render_rule("image", _image)
_parser.add_render_rule("fence", _code)


def to_html(text: str) -> str:
    """Render Markdown. HTML and images in it stay text, and only http, https and mailto addresses become links."""
    return str(_parser.render(text))
