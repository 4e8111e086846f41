"""What a dialect consists of, and what both do with a history that other routes wrote."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

from glmstream.client.providers import Provider
from glmstream.core import ConfigurationError, Message, digest

Body = dict[str, Any]
Definition = Mapping[str, Any]

ECHOED = frozenset({"signed_by", "reasoning_details", "thinking_blocks", "content_blocks"})
"""The keys that `Turn.echo` puts on a message."""


@dataclass(frozen=True, slots=True)
class Dialect:
    """How a request is written."""

    path: str
    headers: Callable[[str], dict[str, str]]
    """Those of its own, given the key."""
    names: Mapping[str, str | None]
    """Fields that chat completions name otherwise, or (None) that this dialect lacks."""
    write: Callable[[Provider, Body, list[Message], Sequence[Definition], Body], None]
    """Adds the messages and the tools to a body. It is also given the options."""


def refuse(provider: Provider, option: str) -> NoReturn:
    """Raise, since sending the request without the option would hide a mistake."""
    raise ConfigurationError(
        f"Provider {provider.name!r} has no field for {option}. Leave it out, or use extra_body."
    )


def is_own(provider: Provider, message: Message) -> bool:
    """Whether what `Turn.echo` put on this message may go there. Signatures do not travel."""
    return bool(message.get("signed_by", provider.signer) == provider.signer)


def without_foreign_pause(provider: Provider, messages: Iterable[Message]) -> list[Message]:
    """Only the route that paused a turn can go on with it. Others refuse it, or take it as said."""
    sent = list(messages)
    while sent and may_be_paused(sent[-1]) and not is_own(provider, sent[-1]):
        sent.pop()
    return sent


def may_be_paused(message: Message) -> bool:
    """Whether it has the form of a turn that Anthropic's dialect ended with `pause_turn`."""
    return "content_blocks" in message and not message.get("tool_calls")


def fitting_id(call_id: str, pattern: str) -> str:
    """The id, or if the route would refuse it one that every route takes."""
    return call_id if re.fullmatch(pattern, call_id) else digest(call_id)[:9]
