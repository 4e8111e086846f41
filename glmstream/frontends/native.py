"""Our own events as SSE: one JSON event to a frame, described by `glmstream.event_schema()`."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from glmstream.core import (
    Attachment,
    Event,
    Failure,
    Output,
    RunFinished,
    SubagentEvent,
    TurnFinished,
    dumps,
)
from glmstream.frontends.encoder import SSE_HEADERS, BaseEncoder, ErrorText, masked
from glmstream.frontends.request import (
    Answer,
    ChatRequest,
    Intent,
    RequestError,
    attachment,
    user_entry,
)
from glmstream.frontends.rounds import Round, replay
from glmstream.tools import ToolError

HEADERS = SSE_HEADERS
"""The response's headers."""
_MAY_BE_PRIVATE = frozenset({TurnFinished, RunFinished, SubagentEvent})


class Encoder(BaseEncoder):
    """One run. Each frame's id is `run_id:number`, and the first has the number `after + 1`."""

    def __init__(self, run_id: str, after: int = 0, *, error_text: ErrorText = masked) -> None:
        super().__init__(error_text)
        self._run_id = run_id.encode()
        self._number = after

    def encode(self, events: Iterable[Event]) -> bytes:
        """The SSE frames for the next events."""
        frames = []
        for event in events:
            if type(event) in _MAY_BE_PRIVATE:
                event = _public_event(event, self._error_text)
            self._number += 1
            frames.append(b"id: %b:%d\ndata: %b\n\n" % (self._run_id, self._number, dumps(event)))
        return b"".join(frames)


def _public_event(event: Event, error_text: ErrorText) -> Event:
    match event:
        case TurnFinished(turn) if turn.error:
            return TurnFinished(replace(turn, error=public(turn.error, error_text)))
        case RunFinished(result) if result.error:
            return RunFinished(replace(result, error=public(result.error, error_text)))
        case SubagentEvent(call_id, RunFinished(result)):  # Its history has its instructions.
            ending = RunFinished(replace(result, messages=[]))
            return SubagentEvent(call_id, _public_event(ending, error_text))
        case SubagentEvent(call_id, inner) if type(inner) in _MAY_BE_PRIVATE:
            return SubagentEvent(call_id, _public_event(inner, error_text))
    return event


def public(failure: Failure, error_text: ErrorText) -> Failure:
    """`failure` for a browser. That a key is bad or a balance empty is the operator's business."""
    private = failure.kind in ("authentication", "quota", "invalid_request")
    return Failure("provider" if private else failure.kind, error_text(failure), failure.retryable)


def resume_point(last_event_id: str, run_id: str) -> int:
    """The number to go on after, for a `Last-Event-ID`; 0 if that is from another run."""
    run, _, number = last_event_id.rpartition(":")
    return int(number) if run == run_id and number.isdecimal() and len(number) < 16 else 0


def to_rounds(rounds: Iterable[Round], error_text: ErrorText = masked) -> list[dict[str, Any]]:
    """A stored conversation, with each reply as the events that a page draws live."""
    return [
        {
            "id": each.message.id,
            "text": each.text,
            "files": each.files,
            "reply_id": each.reply_id,
            "events": [_public_event(event, error_text) for event in replay(each.reply)],
            "outcome": (end := each.end) and end.outcome,
            "error": end and end.error and public(end.error, error_text),
            "usage": each.usage,
        }
        for each in rounds
    ]


def parse_request(chat_id: str, body: Any) -> ChatRequest:
    """Read `{text, files?, id?, replace?, after?}` or `{decisions}`. Raises `RequestError`."""
    match body:
        case {"decisions": list(decisions)}:
            return _read_decisions(chat_id, decisions)
        case {"text": str(text)} if isinstance(files := body.get("files", []), list):
            entry = user_entry(body.get("id"), [text, *map(_attachment, files)])
            intent: Intent = "edit" if body.get("replace") is True else "send"
            after = None if body.get("after") is None else str(body["after"])
            return ChatRequest(chat_id, intent, entry, follows_reply=after)
    raise RequestError("Expected {text} or {decisions}.")


def _attachment(file: Any) -> Attachment:
    match file:
        case {"url": str(url), "media_type": str(media_type)}:
            return attachment(url, media_type, file.get("name"))
    raise RequestError("A file is {url, media_type, name?}.")


def _read_decisions(chat_id: str, decisions: list[Any]) -> ChatRequest:
    answers, outputs = {}, {}
    for decision in decisions:
        match decision:
            case {"approval_id": str(key), "approved": bool(yes)}:
                reason = str(decision.get("reason") or "")
                answers[key] = Answer(yes, reason, edited=decision.get("arguments"))
            case {"call_id": str(call_id), "error": str(error)}:
                outputs[call_id] = Output(ToolError(error))
            case {"call_id": str(call_id), "output": output}:
                outputs[call_id] = Output(output)
            case _:
                raise RequestError(
                    "A decision is {approval_id, approved}, {call_id, output} or {call_id, error}."
                )
    return ChatRequest(chat_id, "decide", answers=answers, outputs=outputs)
