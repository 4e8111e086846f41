"""The model's Markdown as HTML that can neither run a script nor fetch anything."""

import re
from contextlib import suppress
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline, emphasis
from markdown_it.token import Token
from markdown_it.tree import SyntaxTreeNode
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import get_lexer_by_name
from pygments.util import ClassNotFound

_MOST_COLOURED_CHARS = 20_000  # Lexers are slow, and a browser lays out each colour on its own.
_SAFE_LINK = re.compile("https?://|mailto:", re.IGNORECASE)
_CJK = re.compile("[\u3000-\u9fff\uac00-\ud7af\uff00-\uffef]")
_ELSEWHERE = {"target": "_blank", "rel": "noreferrer"}


class _Parser(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return bool(_SAFE_LINK.match(url))


def _coloured(code: str, language: str, _: str) -> str:
    if len(code) <= _MOST_COLOURED_CHARS:
        with suppress(ClassNotFound):
            lexer = get_lexer_by_name(language, stripnl=False)
            return highlight(code, lexer, HtmlFormatter(nowrap=True))
    return ""


def _emphasis(state: StateInline, silent: bool) -> bool:
    """CommonMark wants a space after the stars that close "**Note:**", and Chinese has none."""
    start, known = state.pos, len(state.delimiters)
    if not emphasis.tokenize(state, silent):
        return False
    before, after = state.src[start - 1 : start], state.src[state.pos : state.pos + 1]
    if state.src[start] == "*" and _CJK.search(before + after):
        for star in state.delimiters[known:]:
            star.open, star.close = bool(after.strip()), bool(before.strip())
    return True


_PARSER = _Parser("js-default", {"breaks": True, "linkify": True, "highlight": _coloured})
_PARSER.inline.ruler.at("emphasis", _emphasis)
if _PARSER.linkify:
    _PARSER.linkify.set({"fuzzy_link": False})  # Or notes.md would be a site in Moldova.


def blocks(text: str) -> list[dict[str, Any]]:
    """Each top-level block's first `line` and its `html`, so that a page can redraw the end."""
    found = []
    for node in SyntaxTreeNode(_PARSER.parse(text)).children:
        tokens = _adjusted(node.to_tokens())
        html = _PARSER.renderer.render(tokens, _PARSER.options, {})
        found.append({"line": node.map[0] if node.map else 0, "html": html})
    return found


def _adjusted(tokens: list[Token]) -> list[Token]:
    for token in tokens:
        if token.type == "link_open":
            token.attrs.update(_ELSEWHERE)
        if style := token.attrs.pop("style", None):  # The page's policy allows no inline style.
            token.attrs["class"] = str(style).removeprefix("text-align:")
        token.children = token.children and _adjusted(token.children)
    return [new for old in tokens for new in (_as_link(old) if old.type == "image" else [old])]


def _as_link(image: Token) -> list[Token]:
    """Fetching an image would send its address, and whatever is in that, to another host."""
    url = image.attrs["src"]
    return [
        Token("link_open", "a", 1, attrs={"href": url, **_ELSEWHERE}),
        Token("text", "", 0, content=image.content or str(url)),
        Token("link_close", "a", -1),
    ]
