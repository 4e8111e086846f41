"""A turn's reasoning and content, including reasoning that comes inside `<think>` tags."""

from typing import Literal

from glmstream.assembly.deltas import content_delta, reasoning_delta
from glmstream.assembly.halt import past
from glmstream.assembly.surrogates import PairJoiner
from glmstream.core import Event, Limits

_OPEN, _CLOSE = "<think>", "</think>"


class Prose:
    """Collects text, and appends an event to `out` for each piece."""

    def __init__(self, limits: Limits) -> None:
        self.reasoning: list[str] = []
        self.content: list[str] = []
        self.size = 0
        self.may_split_pairs = False
        """Off while orjson has vouched for every chunk, which saves looking."""
        self._limits = limits
        self._reasoning_pairs, self._content_pairs = PairJoiner(), PairJoiner()
        self._place: Literal["opening", "thinking", "answer"] = "opening"
        self._held = ""  # What may be the start of a tag.

    def add_reasoning(self, text: str, out: list[Event]) -> None:
        """Take a piece of reasoning."""
        self.size += len(text)
        if self.size > self._limits.max_text_chars:
            raise past(self._limits, "max_text_chars")
        if self.may_split_pairs:
            text = self._reasoning_pairs.feed(text)
        if text:
            self.reasoning.append(text)
            out.append(reasoning_delta(text))

    def add_content(self, text: str, out: list[Event]) -> None:
        """Take a piece of content."""
        self.size += len(text)
        if self.size > self._limits.max_text_chars:
            raise past(self._limits, "max_text_chars")
        if self.may_split_pairs:
            text = self._content_pairs.feed(text)
        if self._place != "answer":
            text = self._take_think_block(text, out)
        if text:
            self.content.append(text)
            out.append(content_delta(text))

    def flush(self, out: list[Event]) -> None:
        """Release what was held back, now that a call or the ending has come."""
        held, self._held = self._held + self._content_pairs.flush(), ""
        self._emit_thought(self._reasoning_pairs.flush(), out)
        if self._place == "thinking":
            self._emit_thought(held, out)
        elif held:
            self._place = "answer"
            self.content.append(held)
            out.append(content_delta(held))

    def _take_think_block(self, text: str, out: list[Event]) -> str:
        """Emit what lies inside a block that opens the content, and return the rest."""
        text, self._held = self._held + text, ""
        blank = ""
        if self._place == "opening":
            start = text.lstrip()
            blank = text[: len(text) - len(start)]
            if len(start) < len(_OPEN) and _OPEN.startswith(start):
                self._held = start
                return blank
            if not start.startswith(_OPEN):
                self._place = "answer"
                return text
            self._place, text = "thinking", start.removeprefix(_OPEN)

        thought, closed, answer = text.partition(_CLOSE)
        if closed:
            self._place = "answer"
        elif (tag := thought.rfind("<")) >= 0 and _CLOSE.startswith(thought[tag:]):
            thought, self._held = thought[:tag], thought[tag:]
        self._emit_thought(thought, out)
        return blank + answer

    def _emit_thought(self, text: str, out: list[Event]) -> None:
        if text:
            self.reasoning.append(text)
            out.append(reasoning_delta(text))
