"""Our own events as SSE: one JSON event to a frame, described by `glmstream.event_schema()`."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from glmstream.core import Event, Failure, Message, Output, RunFinished, TurnFinished, dumps
from glmstream.frontends.encoder import SSE_HEADERS, BaseEncoder, ErrorText, masked
from glmstream.frontends.request import (
    Answer,
    ChatRequest,
    RequestError,
    file_part,
    text_part,
    user_message,
)
from glmstream.tools import ToolError

HEADERS = SSE_HEADERS
"""The response's headers."""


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
            if type(event) is TurnFinished and (error := event.turn.error):
                event = TurnFinished(replace(event.turn, error=public(error, self._error_text)))
            elif type(event) is RunFinished and (error := event.result.error):
                event = RunFinished(replace(event.result, error=public(error, self._error_text)))
            self._number += 1
            frames.append(b"id: %b:%d\ndata: %b\n\n" % (self._run_id, self._number, dumps(event)))
        return b"".join(frames)


def public(failure: Failure, error_text: ErrorText) -> Failure:
    """`failure` for a browser. That a key is bad or a balance empty is the operator's business."""
    private = failure.kind in ("authentication", "quota", "invalid_request")
    return Failure("provider" if private else failure.kind, error_text(failure), failure.retryable)


def resume_point(last_event_id: str, run_id: str) -> int:
    """The number to go on after, for a `Last-Event-ID`; 0 if that is from another run."""
    run, _, number = last_event_id.rpartition(":")
    return int(number) if run == run_id and number.isdecimal() and len(number) < 16 else 0


def parse_request(chat_id: str, body: Any) -> ChatRequest:
    """Read `{text, files?, id?, replace?}` or `{decisions}`. Raises `RequestError`."""
    match body:
        case {"decisions": list(decisions)}:
            return _read_decisions(chat_id, decisions)
        case {"text": str(text)} if isinstance(files := body.get("files", []), list):
            message = user_message([text_part(text), *map(_attachment, files)])
            message_id = None if body.get("id") is None else str(body["id"])
            return ChatRequest(chat_id, message, message_id, body.get("replace") is True)
    raise RequestError("Expected {text} or {decisions}.")


def _attachment(file: Any) -> Message:
    match file:
        case {"url": str(url), "media_type": str(media_type)}:
            return file_part(url, media_type)
    raise RequestError("A file is {url, media_type}.")


def _read_decisions(chat_id: str, decisions: list[Any]) -> ChatRequest:
    answers, outputs = {}, {}
    for decision in decisions:
        match decision:
            case {"approval_id": str(key), "approved": bool(yes)}:
                reason = str(decision.get("reason") or "")
                answers[key] = Answer(yes, reason, decision.get("arguments"))
            case {"call_id": str(call_id), "error": str(error)}:
                outputs[call_id] = Output(ToolError(error))
            case {"call_id": str(call_id), "output": output}:
                outputs[call_id] = Output(output)
            case _:
                raise RequestError(
                    "A decision is {approval_id, approved}, {call_id, output} or {call_id, error}."
                )
    return ChatRequest(chat_id, answers=answers, outputs=outputs)
