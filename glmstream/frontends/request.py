"""The little that is taken from a browser's request, whichever protocol it speaks."""

from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

from glmstream.core import (
    Approve,
    Attachment,
    ConfigurationError,
    Decision,
    Deny,
    Entry,
    GLMStreamError,
    Message,
    MessageEntry,
    Output,
    PendingCall,
    new_id,
    to_messages,
)
from glmstream.tools import MAX_TOOLS, Tool

Intent = Literal["send", "edit", "regenerate", "retry", "decide"]
START = ""
"""What a message follows if its sender sees nothing before it."""
_LONGEST_ID = 128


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
    shown: Any = None
    """The arguments that the browser says it showed, if it says."""
    edited: Any = None
    """The arguments that the user wants instead."""

    def decision(self, arguments: dict[str, Any]) -> Approve | Deny:
        """What this means for a call that waits with these arguments."""
        if not self.approved:
            return Deny(self.reason)
        if not (self.shown is None or _looks_the_same(self.shown, arguments)):
            raise RequestError("The approved arguments are not the call's.", 409)
        if self.edited is None or _looks_the_same(self.edited, arguments):
            return Approve()
        if not isinstance(self.edited, dict):
            raise RequestError("Edited arguments must be an object.")
        # What the user left alone keeps the digits that JavaScript rounded off.
        kept = {k: v for k, v in arguments.items() if _looks_the_same(self.edited.get(k), v)}
        return Approve({key: kept.get(key, value) for key, value in self.edited.items()})


@dataclass(frozen=True, slots=True)
class ChatRequest:
    """What a browser wants of a chat. The history that it posted is not believed."""

    chat_id: str
    intent: Intent
    """As far as the protocol says; `resolved` settles it."""
    entry: MessageEntry | None = None
    """The message to send, edit or answer again, under the browser's id."""
    follows: str | None = None
    """The id of the user's message before it, or `START`. None appends, whatever came last."""
    follows_reply: str | None = None
    """Which reply to that message the sender sees."""
    history: tuple[Entry, ...] = ()
    """What to start from if the chat does not know `follows`."""
    request_id: str | None = None
    answers: Mapping[str, Answer] = field(default_factory=dict)
    """By approval id."""
    outputs: Mapping[str, Output] = field(default_factory=dict)
    """By call id. They may come with the next message."""
    definitions: Sequence[Any] = ()
    """The tools that the page declares, unchecked."""
    context: str = ""
    """What the page wants the model to know, as user-level text."""
    model: str | None = None
    """What the user picked. Only the app knows what it means."""
    echo: Sequence[Message] = ()
    """The posted messages, for a protocol that sends them back."""

    def __post_init__(self) -> None:
        for name in (self.chat_id, self.entry.id if self.entry else None, self.request_id):
            if name is not None and not (0 < len(name) <= _LONGEST_ID and name.isprintable()):
                raise RequestError(f"An id must be 1 to {_LONGEST_ID} printable characters.")

    @property
    def message(self) -> Message | None:
        """`entry` as a plain message."""
        return to_messages([self.entry])[0] if self.entry else None

    def resolved(self, stored: MessageEntry | None, failed: bool) -> Self:
        """The request with its final intent, since some protocols just post a message again.

        Args:
            stored: The chat's message that has `entry`'s id, if there is one.
            failed: Whether the chat's last run ended in an error.
        """
        if not self.entry:
            # An AG-UI client repeats the answers that a failed run has used up.
            return replace(self, intent="retry") if failed and self.request_id else self
        if not stored:
            return replace(self, intent="send")
        if self.intent == "send":
            raise RequestError("This message has already been sent.", 409)
        if not failed and any(answer.approved for answer in self.answers.values()):
            return replace(self, intent="decide", entry=None)
        if to_messages([stored]) == [self.message]:
            return replace(self, intent="regenerate", entry=stored)
        return replace(self, intent="edit")

    def decisions(self, pending: Iterable[PendingCall]) -> dict[str, Decision]:
        """The decisions about calls that really are pending. All else is ignored."""
        decisions: dict[str, Decision] = {}
        for waiting in pending:
            if waiting.needs == "output":
                if waiting.id in self.outputs:
                    decisions[waiting.id] = self.outputs[waiting.id]
            elif answer := self.answers.get(waiting.approval_id):
                decisions[waiting.id] = answer.decision(waiting.arguments)
        return decisions

    def client_tools(self, taken: Container[str]) -> list[Tool]:
        """The page's own tools, as browser tools. None can have a name that is `taken`."""
        if len(self.definitions) > MAX_TOOLS:
            raise RequestError(f"A page may declare at most {MAX_TOOLS} tools.")
        tools = {tool.name: tool for tool in map(_declared_tool, self.definitions)}
        return [tool for name, tool in tools.items() if name not in taken]


def _declared_tool(definition: Any) -> Tool:
    match definition:
        case {"name": str(name)}:
            about = str(definition.get("description") or "")
            function = {"name": name, "description": about}
            try:
                return Tool.from_definition(function | {"parameters": definition.get("parameters")})
            except (ConfigurationError, RecursionError) as error:
                raise RequestError(f"A tool of the page's cannot be used: {error}") from None
    raise RequestError("A tool is {name, description, parameters}.")


def _looks_the_same(shown: Any, real: Any) -> bool:
    """Equality after a trip through JavaScript, where every number is a float."""
    match shown, real:
        case dict(), dict():
            return shown.keys() == real.keys() and all(
                _looks_the_same(shown[key], real[key]) for key in real
            )
        case list(), list():
            return len(shown) == len(real) and all(map(_looks_the_same, shown, real))
        case (bool(), _) | (_, bool()):
            return shown is real
        case int() | float(), int() if abs(real) >= 2**53:
            return abs(int(shown) - real) <= abs(real) >> 52
    return bool(shown == real)


def attachment(url: str, media_type: str, name: Any = None) -> Attachment:
    """A file from a request."""
    # The model's server fetches this URL, so it must not name that server's own files.
    if not url.startswith(("data:", "https://")):
        raise RequestError("An attachment must be a data: or https: URL.")
    file = Attachment(url, media_type, name if isinstance(name, str) else "")
    try:
        file.part()
    except ValueError:
        raise RequestError("An attachment's data is not valid base64.") from None
    return file


def stated_type(url: str) -> str | None:
    """The media type in a `data:` URL."""
    stated = url[len("data:") : 200].partition(",")[0].partition(";")[0]
    return stated if url.startswith("data:") and "/" in stated else None


def user_entry(message_id: Any, parts: Iterable[str | Attachment]) -> MessageEntry:
    """A user's message, from its texts and files."""
    parts = list(parts)
    text = "\n".join(part for part in parts if isinstance(part, str) and part.strip())
    files = tuple(part for part in parts if isinstance(part, Attachment))
    if not (text or files):
        raise RequestError("The message is empty.")
    entry_id = new_id() if message_id is None else str(message_id)
    return MessageEntry({"role": "user", "content": text}, files, id=entry_id)


def last_id(messages: Sequence[Any], role: str) -> str | None:
    """The id of the last posted message with this role."""
    posted = (each for each in reversed(messages) if isinstance(each, dict))
    return next((str(each.get("id")) for each in posted if each.get("role") == role), None)
