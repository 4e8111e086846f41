"""What a transcript is made of. Entries never change, and are only ever appended."""

import base64
import json
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal
from urllib.parse import unquote_to_bytes

from glmstream.core.failures import Failure
from glmstream.core.jsontext import dumps, tag
from glmstream.core.turn import Message, RunOutcome, Source, Turn, Usage

_PART_TYPES = {"image": "image_url", "video": "video_url"}
_TEXT_SUBTYPES = ("json", "xml", "yaml", "toml", "javascript", "sql", "x-sh")
NEVER_STARTED = frozenset(
    {"not_run", "denied", "unauthorized", "budget_exceeded"}
    | {"unknown_tool", "invalid_call", "invalid_arguments", "arguments_too_large"}
)
"""The error codes of calls that no handler saw."""


def new_id() -> str:
    """An id that cannot be guessed."""
    return secrets.token_hex(16)


@dataclass(frozen=True, slots=True)
class Attachment:
    """A file that came with a user's message."""

    url: str
    media_type: str
    name: str = ""

    def part(self) -> Message:
        """As a part of a message. A text file goes as text, which every provider takes."""
        family, _, subtype = self.media_type.partition(";")[0].partition("/")
        if self.url.startswith("data:") and (family == "text" or subtype.endswith(_TEXT_SUBTYPES)):
            header, _, body = self.url.partition(",")
            data = base64.b64decode(body) if header.endswith(";base64") else unquote_to_bytes(body)
            title = f"Attached file {json.dumps(self.name, ensure_ascii=False)}"
            return {"type": "text", "text": f"{title}:\n{data.decode('utf-8-sig', 'replace')}"}
        kind = _PART_TYPES.get(family, "file_url")
        return {"type": kind, kind: {"url": self.url}}


@dataclass(frozen=True, slots=True)
class _Entry:
    id: str = field(default_factory=new_id, kw_only=True)


@dataclass(frozen=True, slots=True)
class MessageEntry(_Entry):
    """A message from the user or, by its role, from the app."""

    message: Message
    attachments: tuple[Attachment, ...] = ()
    """They follow the message's own content."""
    steering: bool = False
    """Whether it came during a reply, which then went on."""
    unseen: int = 0
    """How many of the entries before it came only after it was sent."""
    type: Literal["message"] = tag("message")


@dataclass(frozen=True, slots=True)
class TurnEntry(_Entry):
    """A turn of the model's that was kept."""

    message: Message
    usage: Usage = field(default_factory=Usage)
    model: str = ""
    sources: tuple[Source, ...] = ()
    step: int = 0
    """Its number in its run; 0 if it came as a plain dict."""
    type: Literal["turn"] = tag("turn")

    @property
    def calls(self) -> list[Message]:
        """The message's `tool_calls`."""
        return self.message.get("tool_calls") or []


@dataclass(frozen=True, slots=True)
class ResultEntry(_Entry):
    """How a call of the last turn ended. A later entry for the same call replaces it.

    That is how a write is recorded before it starts: as `outcome_unknown`.
    """

    message: Message
    name: str
    error_code: str | None = None
    arguments: dict[str, Any] | None = None
    """As the handler got them. None if the call did not pass the gate, or came as a plain dict."""
    is_write: bool | None = None
    """None if it came as a plain dict, or the agent has no such tool."""
    images: tuple[str, ...] = ()
    ui: Any = None
    sources: tuple[Source, ...] = ()
    edited: bool = False
    """Whether the user changed the arguments on approving."""
    passed_over: bool = False
    """Whether it was made up because the user moved on."""
    writes: "tuple[ResultEntry, ...] | None" = None
    """If the tool is a sub-agent, the writes that it made."""
    fingerprint: str = ""
    """Of a write that started here: equal for calls of its tool that would do the same thing."""
    type: Literal["result"] = tag("result")

    @property
    def call_id(self) -> str:
        """The id of the call that it answers."""
        return str(self.message.get("tool_call_id", ""))

    @property
    def content(self) -> str:
        """What the model is told."""
        content = self.message.get("content")
        return content if isinstance(content, str) else dumps(content).decode()

    def may_have_written(self, *, is_read: bool = False) -> bool:
        """Whether this is a write that started. `is_read` counts only if the entry cannot say."""
        is_write = not is_read if self.is_write is None else self.is_write
        return is_write and self.error_code not in NEVER_STARTED


@dataclass(frozen=True, slots=True)
class NoteEntry(_Entry):
    """Text for the model alone. It goes as a user's message, but the user has not spoken."""

    text: str
    writes: tuple[ResultEntry, ...] = ()
    """Writes from elsewhere, such as another branch, that count as run since the user spoke."""
    type: Literal["note"] = tag("note")


@dataclass(frozen=True, slots=True)
class CutEntry(_Entry):
    """What requests leave out from here on. It replaces earlier cuts."""

    start: str | None = None
    """The id of the entry from which the conversation is sent."""
    pinned: tuple[str, ...] = ()
    """The messages and notes before `start` that are sent all the same."""
    summary: str = ""
    record: tuple[str, ...] = ()
    """A line for each write that lies between the first of `pinned` and `start`."""
    cleared: str | None = None
    """The id of the last entry up to which the results of reads are blanked."""
    clipped: Mapping[str, float] = field(default_factory=dict)
    """By the id of a result, the share of it that is sent."""
    images_refused: str | None = None
    """The id of the last entry up to which images are left out."""
    taken_ids: tuple[str, ...] = ()
    """Call ids before `start` that a server might use again, for those who load no further back."""
    type: Literal["cut"] = tag("cut")


@dataclass(frozen=True, slots=True)
class EndEntry(_Entry):
    """How a run ended. A reply that paused has one for each of its runs."""

    outcome: RunOutcome
    error: Failure | None = None
    usage: Usage = field(default_factory=Usage)
    shown: Turn | None = None
    """For display only: what the user saw of a last attempt that was not kept."""
    refused: tuple[str, ...] = ()
    """The ids of entries that the provider refused. Once the user goes on, they are not sent."""
    type: Literal["end"] = tag("end")


Entry = MessageEntry | TurnEntry | ResultEntry | NoteEntry | CutEntry | EndEntry


def is_from_user(entry: Entry) -> bool:
    """Whether the user spoke here."""
    return isinstance(entry, MessageEntry) and entry.message["role"] == "user"


def opens_reply(entry: Entry) -> bool:
    """Whether the user spoke here, other than to steer a reply."""
    return isinstance(entry, MessageEntry) and is_from_user(entry) and not entry.steering
