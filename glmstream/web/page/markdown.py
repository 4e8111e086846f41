"""The model's Markdown as HTML that can neither run a script nor fetch anything."""

import re
from collections.abc import Iterator
from contextlib import suppress
from time import thread_time
from typing import TypedDict

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock
from markdown_it.rules_inline import StateInline, emphasis
from markdown_it.token import Token
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import get_lexer_by_name
from pygments.util import ClassNotFound

_CPU_SECONDS = 2.0
_MOST_COLOURED_CHARS = 20_000  # Lexers are slow, and a browser lays out each colour on its own.
_SAFE_LINK = re.compile("https?://|mailto:", re.IGNORECASE)
_CJK = re.compile("[\u3000-\u9fff\uac00-\ud7af\uff00-\uffef]")
_ELSEWHERE = {"target": "_blank", "rel": "noreferrer"}


class Block(TypedDict):
    """Its first line lets the page ask again for only the end of a text that grows."""

    line: int
    html: str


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


def _give_up_if_late(state: StateBlock | StateInline, *_: object) -> bool:
    """A rule that matches nothing. Some short texts take minutes and gigabytes to parse."""
    if thread_time() > state.env["deadline"]:
        raise TimeoutError
    return False


_PARSER = _Parser("js-default", {"breaks": True, "linkify": True, "highlight": _coloured})
# Without references, no block depends on a distant one, and no long address can be multiplied.
_PARSER.disable("reference")
_PARSER.block.ruler.before("table", "deadline", _give_up_if_late)
_PARSER.inline.ruler.before("text", "deadline", _give_up_if_late)
_PARSER.inline.ruler.at("emphasis", _emphasis)
if _PARSER.linkify:
    _PARSER.linkify.set({"fuzzy_link": False})  # Or notes.md would be a site in Moldova.


def render(texts: list[str]) -> list[list[Block] | None]:
    """Each text's top-level blocks, or None for those that there was no time for."""
    deadline = thread_time() + _CPU_SECONDS
    rendered: list[list[Block] | None] = [None] * len(texts)
    with suppress(TimeoutError):
        for at in sorted(range(len(texts)), key=lambda at: len(texts[at])):
            rendered[at] = list(_blocks(texts[at], deadline))
    return rendered


def _blocks(text: str, deadline: float) -> Iterator[Block]:
    tokens, start = _PARSER.parse(text, {"deadline": deadline}), 0
    for end, token in enumerate(tokens, 1):
        if token.level == 0 and token.nesting <= 0:
            if thread_time() > deadline:
                raise TimeoutError
            html = _PARSER.renderer.render(_adjusted(tokens[start:end]), _PARSER.options, {})
            yield Block(line=(tokens[start].map or [0])[0], html=html)
            start = end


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
