"""Entries as plain chat-completions messages, and what can be read back from those."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from glmstream.core.entries import Entry, MessageEntry, NoteEntry, ResultEntry, TurnEntry
from glmstream.core.jsontext import dumps
from glmstream.core.turn import Message

_IMAGES_OF = "Images returned by tool call "
_EDITED = "The user changed the arguments to "


def error_content(
    code: str, message: str, *, retryable: bool = False, retry_after_ms: int | None = None
) -> str:
    """What the model is told of a call that failed."""
    body = {"ok": False, "error_code": code, "error": message, "retryable": retryable}
    wait = {} if retry_after_ms is None else {"retry_after_ms": retry_after_ms}
    return dumps(body | wait).decode()


def read_error(content: Any) -> dict[str, Any] | None:
    """The fields that `error_content` wrote, if it wrote this."""
    if isinstance(content, str) and content.startswith('{"ok":false,"error_code":'):
        try:
            fields: dict[str, Any] = json.loads(content)
        except (ValueError, RecursionError):
            return None
        match fields:
            case {"error_code": str(), "error": str(), "retryable": bool()}:
                return fields
    return None


def edit_notice(arguments: dict[str, Any], content: str, ok: bool) -> str:
    """A result's content, saying that the user's arguments stood in for the model's."""
    notice = f"{_EDITED}{dumps(arguments).decode()}.\n"
    if ok or not (error := read_error(content)):
        return notice + content
    return dumps(error | {"error": notice + error["error"]}).decode()


def read_edit(text: Any) -> tuple[dict[str, Any] | None, Any]:
    """The arguments that `edit_notice` put before a result or an error's text, and the rest."""
    if isinstance(text, str) and text.startswith(_EDITED + "{"):
        line, _, rest = text.removeprefix(_EDITED).partition(".\n")
        with suppress(ValueError, RecursionError):
            return json.loads(line), rest
    return None, text


def tool_message(call_id: str, content: str) -> Message:
    """A result as it goes back to the model."""
    return {"role": "tool", "tool_call_id": call_id, "content": content}


def settled(entries: Iterable[Entry]) -> list[Entry]:
    """The entries with each turn's results straight after it: the last of each, in call order."""
    groups: list[tuple[Entry, dict[str, ResultEntry | None]]] = []
    results: dict[str, ResultEntry | None] | None = None
    for entry in entries:
        if isinstance(entry, ResultEntry) and results is not None:
            results[entry.call_id] = entry
        elif isinstance(entry, TurnEntry):
            groups.append((entry, results := dict.fromkeys(call["id"] for call in entry.calls)))
        else:
            groups.append((entry, {}))
            results = None if isinstance(entry, MessageEntry) else results
    return [each for first, rest in groups for each in (first, *rest.values()) if each]


def to_messages(entries: Sequence[Entry]) -> list[Message]:
    """Settled entries as messages, which share their dicts."""
    messages: list[Message] = []
    images: list[Message] = []  # Most servers take images only from the user.
    for entry, following in zip(entries, [*entries[1:], None], strict=False):
        if isinstance(entry, NoteEntry):
            messages.append({"role": "user", "content": entry.text})
        elif isinstance(entry, MessageEntry) and entry.attachments:
            parts = [*parts_of(entry.message), *(each.part() for each in entry.attachments)]
            messages.append(user_message(parts))
        elif isinstance(entry, MessageEntry | TurnEntry):
            messages.append(entry.message)
        elif isinstance(entry, ResultEntry):
            messages.append(entry.message)
            images += _image_parts(entry)
            if images and not isinstance(following, ResultEntry):
                messages.append({"role": "user", "content": images})
                images = []
    return messages


def parts_of(message: Message) -> list[Message]:
    """A message's content as a list of parts."""
    content = message.get("content") or []
    return [{"type": "text", "text": content}] if isinstance(content, str) else list(content)


def user_message(parts: list[Message]) -> Message:
    """A user's message: a plain string if all is text, since some servers take nothing else."""
    if all(part.get("type") == "text" for part in parts):
        return {"role": "user", "content": "\n\n".join(part["text"] for part in parts)}
    return {"role": "user", "content": parts}


def _image_parts(result: ResultEntry) -> Iterator[Message]:
    if result.images:
        yield {"type": "text", "text": f"{_IMAGES_OF}{result.call_id}"}
        yield from ({"type": "image_url", "image_url": {"url": url}} for url in result.images)


def read_images(message: Message) -> dict[str, list[str]]:
    """By call id, the images that `to_messages` put in this message. None if the user wrote it."""
    images: dict[str, list[str]] = {}
    for part in message["content"] if isinstance(message.get("content"), list) else ():
        match part:
            case {"text": str(text)} if text.startswith(_IMAGES_OF):
                images[text.removeprefix(_IMAGES_OF)] = []
            case {"image_url": {"url": str(url)}} if images:
                images[next(reversed(images))].append(url)
            case _:
                return {}
    return images
