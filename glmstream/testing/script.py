"""What `FakeGLM` can be told to do with a request."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal, get_args

from glmstream.core import Source, Usage

Pieces = str | Sequence[str]
"""Text to cut into fragments, or the fragments themselves."""
Fault = Literal["cut", "reset", "stall", "garbage", "error"]


@dataclass(frozen=True, slots=True)
class Call:
    """A tool call. `arguments` given as text is sent as it is, valid or not."""

    name: str
    arguments: Mapping[str, Any] | Pieces = field(default_factory=dict)
    id: str | None = None


@dataclass(frozen=True, slots=True)
class Reply:
    """A streamed turn: reasoning, then text, then calls."""

    text: Pieces = ""
    _: KW_ONLY
    reasoning: Pieces = ""
    calls: Sequence[Call] = ()
    sources: Sequence[Source] = ()
    """What the provider's own search found."""
    interleave: bool = False
    """Alternate between the calls' fragments."""
    finish: str | None = None
    """The finish reason, such as `"length"` or `"network_error"`. By default a clean one.

    In Anthropic's dialect, those of chat completions are translated."""
    usage: Usage | None = None
    """By default one token for each fragment."""
    fault: Fault | None = None
    """In place of the ending: close early, break the connection, send only keep-alives, send
    half a chunk, or send an overload error."""
    fault_after: int | None = None
    """How many chunks come before the fault. By default all but the ending."""
    delay: float | None = None
    """Seconds before each chunk, in place of the fake's own `delay`."""
    pause_before_finish: float = 0
    """Seconds of silence before the ending or the fault."""

    def __post_init__(self) -> None:
        if self.fault not in (None, *get_args(Fault)):
            raise ValueError(f"{self.fault!r} is no fault. Choose from {get_args(Fault)}.")


@dataclass(frozen=True, slots=True)
class HTTPError:
    """An error in Z.ai's form, such as `HTTPError(429, "1305")` for overload."""

    status: int
    code: str = ""
    message: str = "scripted error"
    headers: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Drop:
    """Lose the connection before any response."""


@dataclass(frozen=True, slots=True)
class Recording:
    """Replay a response body, given as bytes or as the path of a file."""

    body: bytes | str | os.PathLike[str]

    def __post_init__(self) -> None:
        if not isinstance(self.body, bytes):
            os.stat(self.body)  # In mid-request, a missing file would pass for a network fault.


Scripted = str | Reply | HTTPError | Drop | Recording
"""A plain string is a `Reply` with that text."""
