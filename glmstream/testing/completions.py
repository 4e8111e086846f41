"""Chat completions, as Z.ai writes them. This module is a `wire.Dialect`."""

import secrets
import time
from typing import Any

from glmstream.core import dumps
from glmstream.testing.script import HTTPError
from glmstream.testing.wire import Fragment, Json, Take


def as_completions(request: Any) -> Any:
    """The request itself."""
    return request


def streams_arguments(request: Json) -> bool:
    """Only if asked to."""
    return bool(request.get("stream") and request.get("tool_stream"))


def whole(take: Take, model: str) -> Json:
    """A completion."""
    extras = {
        "reasoning_content": "".join(take.reasoning),
        "tool_calls": [*map(_entry, take.fragments)],
    }
    message: Json = {"role": "assistant", "content": "".join(take.text)}
    message |= {name: value for name, value in extras.items() if value}
    choice = {"index": 0, "finish_reason": take.finish, "message": message}
    return _envelope("chat.completion", model) | _search(take) | _last(take, choice)


def streamed(take: Take, model: str) -> tuple[list[bytes], bytes]:
    """A chunk for each piece. What the search found rides on the first."""
    envelope = _envelope("chat.completion.chunk", model)
    deltas: list[Json] = [{"role": "assistant", "reasoning_content": p} for p in take.reasoning]
    deltas += [{"role": "assistant", "content": piece} for piece in take.text]
    deltas += [{"tool_calls": [_entry(fragment)]} for fragment in take.fragments]
    chunks = [envelope | {"choices": [{"index": 0, "delta": delta}]} for delta in deltas]
    last = {"index": 0, "finish_reason": take.finish, "delta": {"role": "assistant", "content": ""}}
    chunks.append(envelope | _last(take, last))
    chunks[0] |= _search(take)
    return [*map(event, chunks[:-1])], event(chunks[-1]) + b"data: [DONE]\n\n"


def error(error: HTTPError) -> Json:
    """An error, with its business code."""
    return {"error": {"code": error.code, "message": error.message}}


def event(chunk: Json) -> bytes:
    """A chunk as SSE."""
    return b"data: " + dumps(chunk) + b"\n\n"


def _envelope(kind: str, model: str) -> Json:
    response_id = time.strftime("%Y%m%d%H%M%S") + secrets.token_hex(8)
    return {"id": response_id, "created": int(time.time()), "object": kind, "model": model}


def _entry(fragment: Fragment) -> Json:
    place = {"index": fragment.index, "type": "function"}
    if not fragment.is_first:
        return place | {"function": {"arguments": fragment.text}}
    function = {"name": fragment.name, "arguments": fragment.text}
    return {"id": fragment.id, **place, "function": function}


def _search(take: Take) -> Json:
    found = [{"link": source.url, "title": source.title} for source in take.sources]
    return {"web_search": found} if found else {}


def _last(take: Take, choice: Json) -> Json:
    usage = {
        "prompt_tokens": take.usage.prompt_tokens,
        "completion_tokens": take.usage.completion_tokens,
        "total_tokens": take.usage.total_tokens,
        "prompt_tokens_details": {"cached_tokens": take.usage.cached_tokens},
        "completion_tokens_details": {"reasoning_tokens": take.usage.reasoning_tokens},
    }
    return {"choices": [choice], "usage": usage}
