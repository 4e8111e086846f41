"""A chat-completions request. Its system messages, tools and options are not believed."""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from glmstream.core import (
    Attachment,
    Entry,
    Message,
    MessageEntry,
    PendingCall,
    TurnEntry,
    digest,
    new_id,
)
from glmstream.frontends.completions import LONGEST_MODEL
from glmstream.frontends.openai import wording
from glmstream.frontends.request import (
    START,
    Answer,
    ChatRequest,
    RequestError,
    attachment,
    stated_type,
    user_entry,
)
from glmstream.frontends.rounds import Round

_UNNAMED = "completion-"
_OPEN_WEBUI_CHAT = "x-openwebui-chat-id"
_TASK_PROMPTS = (
    "Provide a concise, 5-word-or-less title for the conversation",  # LibreChat's.
    "Available Tools: [",  # Open WebUI's: choosing its own tools, an emoji, merging answers.
    "Your task is to reflect the speaker's likely facial expression",
    "You have been provided with a set of responses from various models",
)


@dataclass(frozen=True, slots=True)
class Posted:
    """What was asked, and in which form the caller wants the answer."""

    request: ChatRequest
    """Its answers go by the start of an approval's id, until `matched` has looked that up."""
    model: str
    stream: bool
    include_usage: bool
    chat_code: str
    """If no header names the chat, what does: it lasts one reply, and approval codes lead to it."""
    is_task: bool
    """Whether a UI wants a title or the like for itself."""
    is_resent: bool
    """Whether an SDK is trying again by itself, as after a timeout or a gateway's 504."""
    has_cards: bool
    has_dialog: bool

    def matched(self, pending: Iterable[PendingCall], *, failed: bool) -> ChatRequest:
        """The request, with its answer under the approval's whole id."""
        [(code, answer)] = self.request.answers.items()
        for waiting in pending:
            if waiting.needs == "approval" and waiting.approval_id.startswith(code):
                return replace(self.request, answers={waiting.approval_id: answer})
        if failed and answer.approved:  # To retry a failed run, a UI posts the code again.
            return ChatRequest(self.request.chat_id, "retry")
        raise RequestError("That approval is unknown, or has already been answered.", 409)


def parse_request(body: Any, headers: Mapping[str, str]) -> Posted:
    """Read a request, given its headers by their lower-case names. Raises `RequestError`."""
    match body:
        case {"messages": [*earlier, dict(last)]} if all(isinstance(m, dict) for m in earlier):
            if body.get("n") not in (None, 1):
                raise RequestError("n must be 1: an agent's tools cannot run once for each choice.")
        case _:
            raise RequestError("Expected {model, messages}.")
    stream, options = body.get("stream") is True, body.get("stream_options")
    name = headers.get("x-chat-id") or headers.get(_OPEN_WEBUI_CHAT)
    is_task = _is_task([*earlier, last], headers, stream)
    if not is_task and (decided := _dialog_answer(last) or _typed_answer(last)):
        code, answer = decided
        chat_code = "" if name else code[: -wording.CODE_LENGTH]
        answers = {code.removeprefix(chat_code): answer}
        request = ChatRequest(name or _UNNAMED + chat_code, "decide", answers=answers)
    elif last.get("role") == "user":
        chat_code = "" if name else _chat_code(earlier)
        request = _message_request(name or _UNNAMED + chat_code, earlier, last)
    else:
        raise RequestError("The last message must be the user's. Tools run on the server.")
    return Posted(
        request,
        str(body.get("model") or "")[:LONGEST_MODEL],
        stream,
        isinstance(options, dict) and options.get("include_usage") is True,
        chat_code,
        is_task,
        is_resent=headers.get("x-stainless-retry-count", "0") != "0",
        has_cards=bool(headers.get(_OPEN_WEBUI_CHAT)),
        has_dialog=wording.ASK_USER in _tool_names(body.get("tools")),
    )


def _chat_code(earlier: list[Message]) -> str:
    """A message in place of an approval goes to the chat that waits, and so voids that."""
    waiting = wording.chat_code_in(_text(earlier[-1])) if earlier else None
    return waiting or new_id()[: wording.CODE_LENGTH]


def _message_request(chat_id: str, earlier: list[Message], last: Message) -> ChatRequest:
    """Messages come without ids, so each is named after all that the user has said up to it."""
    said: list[tuple[str, list[str]]] = []  # A user's text, and those that answered it.
    for message in earlier:
        role, text = message.get("role"), _text(message)
        if role == "user" and not _typed_answer(message):
            said.append((text, []))
        elif role == "assistant" and said and (text := wording.without_lines(text)):
            said[-1][1].append(text)
    history: list[Entry] = []
    follows = START
    for text, answers in said:
        follows = digest(follows, text)
        history.append(MessageEntry({"role": "user", "content": text or "(A file.)"}, id=follows))
        if answers:
            history.append(TurnEntry({"role": "assistant", "content": "\n\n".join(answers)}))
    entry = user_entry(digest(follows, _text(last)), _parts(last))
    return ChatRequest(chat_id, "regenerate", entry, follows, history=tuple(history))


def reply_seen(request: ChatRequest, rivals: Iterable[Round]) -> str | None:
    """Of several replies to the message before, the newest whose last words were posted."""
    posted = request.history[-1]
    seen = str(posted.message["content"]) if isinstance(posted, TurnEntry) else ""
    for each in reversed(list(rivals)):
        texts = [str(e.message["content"]).strip() for e in each.reply if isinstance(e, TurnEntry)]
        if texts and texts[-1] and seen.endswith(texts[-1]):
            return each.reply_id
    return None


def _text(message: Message) -> str:
    if isinstance(content := message.get("content"), list):
        texts = (part.get("text") for part in content if isinstance(part, dict))
        return "\n".join(text for text in texts if isinstance(text, str))
    return content if isinstance(content, str) else ""


def _parts(message: Message) -> Iterator[str | Attachment]:
    yield _text(message)
    for part in message["content"] if isinstance(message.get("content"), list) else ():
        match part:
            case {"text": str()}:
                pass
            case {"image_url": {"url": str(url)}}:
                yield attachment(url, stated_type(url) or "image/*")
            case {"file": {"file_data": str(url)} as file}:
                media_type = stated_type(url) or "application/octet-stream"
                yield attachment(url, media_type, file.get("filename"))
            case _:
                raise RequestError("A part must be text, an image_url, or a file with file_data.")


def _typed_answer(message: Message) -> tuple[str, Answer] | None:
    found = wording.TYPED_ANSWER.fullmatch(_text(message))
    if not found or message.get("role") != "user":
        return None
    word, code, rest = found[1].lower(), found[2].lower(), found[3].strip()
    if word == "approve" and rest:  # "…but only half" is a new message, and no approval.
        return None
    return code, Answer(word == "approve", rest)


def _dialog_answer(message: Message) -> tuple[str, Answer] | None:
    """Anything but a click on Approve is a denial: Cancel, a timeout, or a typed reply."""
    call_id = str(message.get("tool_call_id"))
    token = call_id.removeprefix(wording.DIALOG_PREFIX)
    if message.get("role") != "tool" or token == call_id or len(token) < wording.CODE_LENGTH:
        return None
    with suppress(ValueError, LookupError, TypeError, RecursionError):
        match json.loads(_text(message))["answers"][token]:
            case {"type": "option", "label": wording.APPROVE}:
                return token, Answer(True)
            case {"type": "other", "text": str(reason)}:
                return token, Answer(False, reason)
    return token, Answer(False)


def _is_task(messages: list[Message], headers: Mapping[str, str], stream: bool) -> bool:
    """Unless the UI has been set up to say, its stock prompts give it away."""
    if "x-task" in headers:
        return bool(headers["x-task"])
    text = _text(messages[-1])
    # Most of Open WebUI's tasks begin so, but so does a user's question about a file.
    if text.startswith("### Task:") and "Respond to the user query" not in text[:50]:
        return not stream and ("<chat_history>" in text or _OPEN_WEBUI_CHAT in headers)
    system = _text(messages[0]) if messages[0].get("role") == "system" else ""
    return text.startswith(_TASK_PROMPTS) or system.startswith(_TASK_PROMPTS)


def _tool_names(tools: Any) -> Iterator[str]:
    for tool in tools if isinstance(tools, list) else ():
        match tool:
            case {"function": {"name": str(name)}}:
                yield name
