"""The little that is taken from a browser's request, whichever protocol it speaks."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from glmstream.core import Approve, Decision, Deny, GLMStreamError, Message, Output, PendingCall

_LONGEST_ID = 128
_PART_TYPES = {"image": "image_url", "video": "video_url"}


class RequestError(GLMStreamError):
    """A browser's request cannot be served. `status` is the HTTP status to answer with."""

    def __init__(self, message: str, status: int = 400) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True, slots=True)
class Answer:
    """The user's word on one approval."""

    approved: bool
    reason: str = ""
    arguments: Any = None
    """What the browser says it showed, if it says."""


@dataclass(frozen=True, slots=True)
class ChatRequest:
    """A new user message, or answers about pending calls. The browser's history is left out."""

    chat_id: str
    message: Message | None = None
    message_id: str | None = None
    rewind: bool = False
    """Whether what was seen before means edit, regenerate or retry, rather than a double send."""
    request_id: str | None = None
    answers: Mapping[str, Answer] = field(default_factory=dict)
    """By approval id."""
    outputs: Mapping[str, Output] = field(default_factory=dict)
    """By call id."""

    def __post_init__(self) -> None:
        for name in (self.chat_id, self.message_id, self.request_id):
            if name is not None and not (0 < len(name) <= _LONGEST_ID and name.isprintable()):
                raise RequestError(f"An id must be 1 to {_LONGEST_ID} printable characters.")

    def decisions(self, pending: Iterable[PendingCall]) -> dict[str, Decision]:
        """The decisions about calls that really are pending. All else is ignored."""
        decisions: dict[str, Decision] = {}
        for waiting in pending:
            if waiting.needs == "output":
                if waiting.id in self.outputs:
                    decisions[waiting.id] = self.outputs[waiting.id]
            elif answer := self.answers.get(waiting.approval_id):
                shown = waiting.arguments if answer.arguments is None else answer.arguments
                if answer.approved and not _looks_the_same(shown, waiting.arguments):
                    raise RequestError("The approved arguments are not the call's.", 409)
                decisions[waiting.id] = Approve() if answer.approved else Deny(answer.reason)
        return decisions


def _looks_the_same(shown: Any, real: Any) -> bool:
    """Equality after a trip through JavaScript, where every number is a float."""
    match shown, real:
        case dict(), dict():
            return shown.keys() == real.keys() and all(
                _looks_the_same(shown[key], real[key]) for key in real
            )
        case list(), list():
            return len(shown) == len(real) and all(map(_looks_the_same, shown, real))
        case int() | float(), int() if abs(real) >= 2**53:
            return abs(int(shown) - real) <= abs(real) >> 52
    return bool(shown == real)


def text_part(text: str) -> Message:
    """Text as a part of a user message."""
    return {"type": "text", "text": text}


def file_part(url: str, media_type: str) -> Message:
    """An attachment as a part of a user message."""
    # The model's server fetches this URL, so it must not name that server's own files.
    if not url.startswith(("data:", "https://")):
        raise RequestError("An attachment must be a data: or https: URL.")
    kind = _PART_TYPES.get(media_type.partition("/")[0], "file_url")
    return {"type": kind, kind: {"url": url}}


def user_message(parts: Iterable[Message]) -> Message:
    """A user message; a plain string unless it has attachments."""
    parts = [part for part in parts if part.get("text", "attachment").strip()]
    if not parts:
        raise RequestError("The message is empty.")
    if all(part["type"] == "text" for part in parts):
        return {"role": "user", "content": "\n".join(part["text"] for part in parts)}
    return {"role": "user", "content": parts}
