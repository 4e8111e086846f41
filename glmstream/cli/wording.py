"""Phrases that `demo` and `inspect` share."""

import json

from glmstream.cli.screen import Row
from glmstream.core import Source, ToolCall, ToolCallFailed, Usage


def count(number: int, noun: str) -> str:
    """Such as "1 call" or "2 calls"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def arguments(call: ToolCall) -> str:
    """What the tool would get, as JSON with spaces to wrap at."""
    return json.dumps(call.arguments, ensure_ascii=False)


def failure(event: ToolCallFailed) -> str:
    """Which call will not run, and why."""
    return f"{event.name or 'a nameless call'}: {event.reason}"


def source(found: Source) -> Row:
    """The row for a page that was cited."""
    return Row("source", found.title, found.url) if found.title else Row("source", found.url)


def tokens(usage: Usage) -> Row:
    """The row for token counts."""
    if usage == Usage():
        return Row("tokens", "not reported")
    parts = {"cached": usage.cached_tokens, "thinking": usage.reasoning_tokens}
    remark = ", ".join(f"{number:,} {name}" for name, number in parts.items() if number)
    counts = f"{usage.prompt_tokens:,} in, {usage.completion_tokens:,} out"
    return Row("tokens", f"about {counts}" if usage.estimated else counts, remark)
