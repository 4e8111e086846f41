"""A turn in the making, in terms that no dialect owns, and the verdict on it."""

import json
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from orjson import JSONDecodeError, loads

from glmstream.assembly.arguments import BadArguments
from glmstream.assembly.ending import Ending
from glmstream.assembly.halt import past, unreadable
from glmstream.assembly.prose import Prose
from glmstream.assembly.router import Router, TakenIds
from glmstream.assembly.scanner import depth_of
from glmstream.core import (
    Event,
    FailedCall,
    Limits,
    Notice,
    Source,
    SourcesFound,
    ToolCall,
    ToolCallFailed,
    Turn,
    TurnOutcome,
    Usage,
    encodable,
    excerpt,
    interruption,
)


class Draft:
    """What a decoder writes to: text to `prose`, calls to `router`, and the rest here."""

    def __init__(
        self, max_tokens: int | None, limits: Limits, argument_deltas: bool, taken_ids: TakenIds
    ) -> None:
        self.prose = Prose(limits)
        self.router = Router(self.prose, limits, argument_deltas, taken_ids)
        self.ending = Ending()
        self.model = ""
        self._max_tokens = max_tokens
        self._limits = limits
        self._sources: dict[str, Source] = {}
        self._kept = 0
        self._size_at_reason: int | None = None
        self._calls_at_reason = 0

    @property
    def size(self) -> int:
        """Characters of text and calls so far."""
        return self.prose.size + self.router.room.used

    @property
    def has_reason(self) -> bool:
        """Whether a finish reason has come, and the model has said nothing since."""
        return self._size_at_reason is not None and self._size_at_reason == self.size

    def identify(self, response_id: Any, model: Any) -> None:
        """Name the response and its model. The first names stand."""
        if response_id and not self.router.completion_id:
            self.router.completion_id = excerpt(str(response_id), 128)
        if model and not self.model:
            self.model = excerpt(str(model), 128)

    def note_reason(self, reason: Any, native: Any = None) -> None:
        """Take a finish reason, and the upstream's own if a gateway gives it."""
        if self.ending.note_reason(reason, native):
            self._size_at_reason, self._calls_at_reason = self.size, len(self.router.calls)

    def add_sources(self, pages: Iterable[tuple[Any, Any]], out: list[Event]) -> None:
        """Take the address and title of each page that the provider's search found."""
        found = []
        for url, title in pages:
            # A page will make links of these, so `javascript:` and the like stay out.
            if type(url) is str and url[:8].lower().startswith(("http://", "https://")):
                source = Source(encodable(url), encodable(title) if type(title) is str else "")
                if self._sources.setdefault(source.url, source) is source:
                    self.reserve(len(source.url) + len(source.title))
                    found.append(source)
        if found:
            out.append(SourcesFound(tuple(found)))

    def keep(self, value: Any) -> Any:
        """A copy of something that is only to be sent back, made fit to store as JSON."""
        text = encodable(json.dumps(value, ensure_ascii=False, default=str, skipkeys=True))
        self.reserve(len(text))
        if depth_of(text) > self._limits.max_depth:
            raise past(self._limits, "max_depth")
        try:
            return loads(text)
        except JSONDecodeError:
            raise unreadable("a number is NaN or infinite") from None

    def reserve(self, size: int) -> None:
        """Count characters that are held but never shown."""
        self._kept += size
        if self._kept > self._limits.max_text_chars:
            raise past(self._limits, "max_text_chars")

    def finish(self, usage: Usage, echo: dict[str, Any], out: list[Event]) -> Turn:
        """Judge the ending, then each call, and append the events that follow from that."""
        self._judge_ending(usage, out)
        self.prose.flush(out)
        reasoning, content = "".join(self.prose.reasoning), "".join(self.prose.content)
        if "<tool_call>" in content or "<arg_key>" in content:
            out.append(Notice("tool_markup", "The text holds tool markup, which never runs."))
        try:
            good, failed = self._settle_calls(out)
        except RecursionError:
            self.ending.fail(past(self._limits, "max_depth").failure)
            good, failed = self._settle_calls(out)
        out += [ToolCallFailed(call.id, call.name, call.reason, call.raw) for call in failed]

        ending, response_id = self.ending, self.router.completion_id
        clean: TurnOutcome = "answer" if content.strip() else "empty"
        return Turn(
            ending.outcome or ("tool_calls" if good or failed else clean),
            reasoning,
            content,
            good,
            failed,
            ending.reason,
            usage,
            error=ending.failure and replace(ending.failure, request_id=response_id or None),
            id=response_id,
            model=self.model,
            sources=tuple(self._sources.values()),
            echo=echo,
            unfinished=ending.paused and not ending.outcome,
        )

    def _judge_ending(self, usage: Usage, out: list[Event]) -> None:
        ending, calls = self.ending, self.router.calls
        if ending.outcome:
            return
        if not (ending.done or self.has_reason):
            ending.fail(interruption("The stream stopped without an ending."))
        elif ending.promised_calls and not calls:
            ending.fail(interruption("The provider announced tool calls but sent none."))
        elif calls and self._is_at_limit(usage):
            ending.outcome = "length"
        elif calls and ending.names_calls and not ending.promised_calls:
            ending.fail(interruption("The gateway ended the calls as it ends a broken turn."))
        elif not ending.reason:
            out.append(Notice("missing_finish_reason", "[DONE] came without a finish reason."))
        elif ending.paused:
            out.append(Notice("paused", "The provider goes on if this turn is sent back."))
        elif not ending.done and ending.last_event:
            out.append(Notice("missing_done", f"The stream ended without {ending.last_event}."))

    def _is_at_limit(self, usage: Usage) -> bool:
        # Each of the provider's own calls starts another generation, with a limit of its own.
        limit = (self._max_tokens or 0) * (1 + self.router.foreign_calls)
        return 0 < limit <= usage.completion_tokens

    def _settle_calls(
        self, out: list[Event]
    ) -> tuple[tuple[ToolCall, ...], tuple[FailedCall, ...]]:
        calls, outcome = self.router.calls, self.ending.outcome
        # A nameless call may hold the arguments that another one lacks.
        all_named = all(call.name for call in calls)
        good, failed = [], []
        for position, call in enumerate(calls):
            try:
                if outcome:
                    raise BadArguments(f"the turn ended as {outcome}")
                may_be_bare = all_named and position < self._calls_at_reason
                good.append(call.settle(may_be_bare, out))
            except BadArguments as why:
                raw = "".join(call.fragments)
                failed.append(FailedCall(call.id, call.name, str(why), raw, position))
        return tuple(good), tuple(failed)
