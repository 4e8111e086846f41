"""A script entry as the bytes that Z.ai would send, and the pauses between them."""

import json
import re
import secrets
import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import chain, zip_longest
from pathlib import Path
from typing import Any

from glmstream.core import Usage, dumps
from glmstream.testing.rules import prompt_tokens
from glmstream.testing.script import Call, HTTPError, Pieces, Recording, Reply

Json = dict[str, Any]
Beat = bytes | float
"""Bytes to send, or seconds to wait."""

_KEEP_ALIVE_EVERY = 0.05
_SSE = {"content-type": "text/event-stream;charset=UTF-8"}
_JSON = {"content-type": "application/json"}


@dataclass(frozen=True, slots=True)
class Response:
    """A response, whichever way it is served. `body` raises `ConnectionResetError` to reset."""

    body: Iterable[Beat]
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=_SSE.copy)


def error_response(error: HTTPError) -> Response:
    """Z.ai's error body."""
    body = dumps({"error": {"code": error.code, "message": error.message}})
    return Response([body], error.status, {**_JSON, **error.headers})


def replay(recording: Recording, delay: float) -> Response:
    """A recorded body, an event at a time."""
    source = recording.body
    body = source if isinstance(source, bytes) else Path(source).read_bytes()
    events = filter(None, re.split(rb"(?<=\n\n)|(?<=\r\n\r\n)", body))
    return Response(beat for event in events for beat in (delay, event))


def reply_response(reply: Reply, request: Json, fragment_size: int, delay: float) -> Response:
    """A turn, in the form that the request's `stream` and `tool_stream` ask for."""
    envelope = {
        "id": time.strftime("%Y%m%d%H%M%S") + secrets.token_hex(8),
        "created": int(time.time()),
        "object": "chat.completion.chunk",
        "model": request["model"],
    }
    reasoning, text = _cut(reply.reasoning, fragment_size), _cut(reply.text, fragment_size)
    arguments = [_cut(_argument_text(call), fragment_size) for call in reply.calls]
    prompt = prompt_tokens(request)
    completion = len(reasoning) + len(text) + sum(map(len, arguments))
    usage = _usage(reply.usage or Usage(prompt, completion, prompt + completion, len(reasoning)))
    finish = reply.finish or ("tool_calls" if reply.calls else "stop")
    whole = not (request.get("stream") and request.get("tool_stream"))
    entries = [
        _call_entries(index, call, ["".join(pieces)] if whole else pieces)
        for index, (call, pieces) in enumerate(zip(reply.calls, arguments, strict=True))
    ]
    ordered = filter(None, chain(*(zip_longest(*entries) if reply.interleave else entries)))

    if not request.get("stream"):
        message = {"role": "assistant", "content": "".join(text)}
        extras = {"reasoning_content": "".join(reasoning), "tool_calls": list(ordered)}
        message |= {name: value for name, value in extras.items() if value}  # type: ignore[misc]
        choice = {"index": 0, "finish_reason": finish, "message": message}
        body = envelope | {"object": "chat.completion", "choices": [choice], "usage": usage}
        return Response([dumps(body)], headers=_JSON)

    deltas: list[Json] = [{"role": "assistant", "reasoning_content": piece} for piece in reasoning]
    deltas += [{"role": "assistant", "content": piece} for piece in text]
    deltas += [{"tool_calls": [entry]} for entry in ordered]
    chunks = [envelope | {"choices": [{"index": 0, "delta": delta}]} for delta in deltas]
    last = {"index": 0, "finish_reason": finish, "delta": {"role": "assistant", "content": ""}}
    ending = envelope | {"choices": [last], "usage": usage}
    return Response(_beats(reply, chunks, ending, delay if reply.delay is None else reply.delay))


def _beats(reply: Reply, chunks: list[Json], ending: Json, delay: float) -> Iterator[Beat]:
    for chunk in chunks[: reply.fault_after if reply.fault else None]:
        yield from (delay, _event(chunk))
    yield delay + reply.pause_before_finish
    match reply.fault:
        case None:
            yield _event(ending) + b"data: [DONE]\n\n"
        case "reset":
            raise ConnectionResetError("scripted reset")
        case "garbage":
            yield _event(ending)[:40] + _event(ending) + b"data: [DONE]\n\n"
        case "error":
            yield _event({"error": {"code": "1305", "message": "scripted overload"}})
        case "stall":
            while True:
                yield from (b": keep-alive\n\n", _KEEP_ALIVE_EVERY)


def _event(chunk: Json) -> bytes:
    return b"data: " + dumps(chunk) + b"\n\n"


def _cut(pieces: Pieces, size: int) -> list[str]:
    if isinstance(pieces, str):
        return [pieces[at : at + size] for at in range(0, len(pieces), size)]
    return list(pieces)


def _argument_text(call: Call) -> Pieces:
    if isinstance(call.arguments, Mapping):
        return json.dumps(dict(call.arguments), ensure_ascii=False, separators=(",", ":"))
    return call.arguments


def _call_entries(index: int, call: Call, pieces: list[str]) -> list[Json]:
    first, *rest = pieces or [""]
    place = {"index": index, "type": "function"}
    call_id = call.id or f"call_{secrets.token_hex(12)}"
    opening = {"id": call_id, **place, "function": {"name": call.name, "arguments": first}}
    return [opening, *(place | {"function": {"arguments": piece}} for piece in rest)]


def _usage(usage: Usage) -> Json:
    return {
        "prompt_tokens": usage.prompt_tokens,
        "completion_tokens": usage.completion_tokens,
        "total_tokens": usage.total_tokens,
        "prompt_tokens_details": {"cached_tokens": usage.cached_tokens},
        "completion_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
    }
