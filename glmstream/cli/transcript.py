"""A run, drawn as it happens.

A finished row is printed once. Only the ends of unfinished rows are redrawn, so a frame costs the
same however long the output gets.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Self

from rich.console import Console, ConsoleOptions, RenderableType
from rich.live import Live

from glmstream.cli import wording
from glmstream.cli.screen import Row, Screen
from glmstream.core import (
    ContentDelta,
    ContextTrimmed,
    Event,
    MessageAdded,
    Notice,
    Preamble,
    ReasoningDelta,
    RunFinished,
    SourcesFound,
    SubagentEvent,
    ToolCallDelta,
    ToolCallFailed,
    ToolCallReady,
    ToolCallStarted,
    ToolResult,
    TurnFinished,
    TurnRetrying,
)

_TAIL_CHARS = 2000
_Key = tuple[str, str]
"""A label, and a call's id if the row is about one."""
_THINKING, _TEXT = ("thinking", ""), ("text", "")


class _Draft:
    def __init__(self) -> None:
        self.pieces: list[str] = []
        self.tail = ""

    def add(self, text: str) -> None:
        self.pieces.append(text)
        # Cutting seldom keeps the wrapping still from frame to frame.
        tail = self.tail + text
        self.tail = tail[-_TAIL_CHARS:] if len(tail) > 2 * _TAIL_CHARS else tail


class Transcript:
    """Give `add` a run's events inside a `with` block."""

    def __init__(self, screen: Screen) -> None:
        self._screen = screen
        self._drafts: dict[_Key, _Draft] = {}
        self._spinner = screen.spinner()
        self._live = Live(self, console=screen.console, transient=True, refresh_per_second=20)

    def __enter__(self) -> Self:
        if self._screen.console.is_interactive:
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._live.stop()
        self._finish_all()

    def add(self, event: Event) -> None:
        """Take in the next event."""
        match event:
            case ReasoningDelta(text):
                self._extend(_THINKING, text)
            case ContentDelta(text):
                self._finish(_THINKING)
                self._extend(_TEXT, text)
            case Preamble():
                self._finish(_TEXT, "preamble")
            case ToolCallStarted(call_id, name):
                self._finish(_THINKING)
                self._extend(("tool", call_id), f"calling {name}… ")
            case ToolCallDelta(call_id, text):
                self._extend(("tool", call_id), text)
            case ToolCallReady(call):
                self._drafts.pop(("tool", call.id), None)
            case ToolCallFailed(call_id):
                self._finish(("tool", call_id))
            case TurnFinished(turn):
                self._finish(_TEXT, "answer" if turn.outcome == "answer" else "text")
                self._finish_all()
            case RunFinished(result) if not result.error:
                if result.outcome == "length":
                    self._screen.show(Row("notice", "The output limit cut the answer short."))
                self._screen.show(wording.tokens(result.usage))
        for row in _whole_rows(event):
            self._screen.show(row)

    def _extend(self, key: _Key, text: str) -> None:
        self._drafts.setdefault(key, _Draft()).add(text)

    def _finish(self, key: _Key, label: str = "") -> None:
        if (draft := self._drafts.pop(key, None)) and (text := "".join(draft.pieces).rstrip()):
            self._screen.show(Row(label or key[0], text))

    def _finish_all(self) -> None:
        for key in list(self._drafts):
            self._finish(key)

    def __rich_console__(self, console: Console, _: ConsoleOptions) -> Iterator[RenderableType]:
        # A frame taller than the terminal could not be erased.
        room = max(console.height - 2, 1)
        drafts = list(self._drafts.copy().items())[-room:]  # `Live` draws from its own thread.
        for (label, _id), draft in drafts:
            yield from self._screen.draw(Row(label, draft.tail), last=room // len(drafts))
        yield self._spinner


def _whole_rows(event: Event) -> Iterator[Row]:
    """What an event shows that needs no earlier event."""
    match event:
        case ToolCallReady(call):
            yield Row("tool", f"calling {call.name}… {wording.arguments(call)}")
        case ToolCallFailed():
            yield Row("failed", wording.failure(event))
        case ToolResult(_, name, content, images=images):
            remark = wording.count(len(images), "image") if images else ""
            yield Row("result" if event.ok else "error", f"{name}: {content}", remark)
            yield from map(wording.source, event.sources)
        case SourcesFound(sources):
            yield from map(wording.source, sources)
        case Notice(code, detail):
            yield Row("notice", detail, code)
        case TurnRetrying(reason):
            yield Row("retry", "That attempt is void; asking again.", reason)
        case ContextTrimmed(before, after, summarized):
            fate = "summed up" if summarized else "left out"
            yield Row("notice", f"Earlier messages are {fate}.", f"{before:,} to {after:,} tokens")
        case MessageAdded(_, text):
            yield Row("you", text)
        case SubagentEvent(_, inner):  # Its answer comes as the call's result.
            yield from (replace(row, label=f"  {row.label.strip()}") for row in _whole_rows(inner))
