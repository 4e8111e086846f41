"""Ceilings on what one response may cost."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True, kw_only=True)
class Limits:
    """Ceilings on one turn. Past any of them the turn ends as `client_limit`.

    The defaults stand well above a 128K-token answer, which is about 130,000 chunks,
    500,000 characters and 60 MB on the wire.
    """

    max_event_bytes: int = 8 * 2**20
    """One SSE event, or a whole JSON body."""
    max_response_bytes: int = 256 * 2**20
    """The response body, framing included."""
    max_chunks: int = 1_000_000
    """SSE events, keep-alives included."""
    max_text_chars: int = 16_000_000
    """Reasoning and content together."""
    max_argument_chars: int = 8_000_000
    """The ids, names and arguments of all calls together."""
    max_depth: int = 64
    """Nesting of objects and arrays in a call's arguments."""
    max_calls: int = 1024
    """Tool calls, including those that the provider runs itself."""


DEFAULT_LIMITS = Limits()
