"""Anthropic's Messages dialect, as strict as Anthropic. This module is a `wire.Dialect`."""

import re
import secrets
from collections.abc import Iterator
from typing import Any

from glmstream.assembly import parse
from glmstream.core import digest, dumps, parts_of
from glmstream.testing.rules import require
from glmstream.testing.script import HTTPError
from glmstream.testing.wire import Json, Take

_REASONS = {
    "stop": "end_turn",
    "tool_calls": "tool_use",
    "length": "max_tokens",
    "sensitive": "refusal",
}
_ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    429: "rate_limit_error",
    529: "overloaded_error",
}
_MOST_CACHE_MARKS = 4


def as_completions(request: Any) -> Any:
    """The request as chat completions would have it, after the rules that only this one has."""
    require(type(request["max_tokens"]) is int, "max_tokens must be a number")
    system, tools = parts_of({"content": request.get("system")}), request.get("tools") or []
    blocks = [*system, *tools, *(block for m in request["messages"] for block in parts_of(m))]
    marks = sum("cache_control" in block for block in blocks)
    require(marks <= _MOST_CACHE_MARKS, f"more than {_MOST_CACHE_MARKS} cache marks")
    for block in blocks:
        _check_block(block)
    match request["messages"]:
        case [*_, {"role": "assistant", "content": str(text) | [*_, {"text": text}]}]:
            require(text == text.rstrip(), "the turn to continue ends in white space")
    messages = [{"role": "system", "content": system}] if system else []
    messages += [each for message in request["messages"] for each in _messages(message)]
    definitions = [{"type": "function", "function": t} if "input_schema" in t else t for t in tools]
    return {"model": request["model"], "messages": messages, "tools": definitions}


def _check_block(block: Json) -> None:
    match block.get("type"):
        case "text":
            require(block["text"].strip(), "a text block is blank")
        case "thinking":
            require(block["signature"] in ("", _sign(block["thinking"])), "a signature is invalid")
        case "tool_use":
            require(re.fullmatch(r"[\w-]+", block["id"], re.ASCII), "illegal call id")
        case "image_url" | "file_url" | "video_url" | "function" as kind:
            require(False, f"the type {kind!r} belongs to chat completions")


def _messages(message: Json) -> Iterator[Json]:
    role, parts, calls = message["role"], list[Json](), []
    require(role in ("user", "assistant"), f"unknown role {role!r}")
    require(message["content"], "an empty message")
    require("thinking" not in parts_of(message)[-1]["type"], "a message ends in thinking")
    for block in parts_of(message):
        if block["type"] == "tool_use":
            function = {"name": block["name"], "arguments": dumps(block["input"]).decode()}
            calls.append({"id": block["id"], "type": "function", "function": function})
        elif block["type"] == "tool_result" and role == "user":
            require(not parts, "results must come first in their message")
            content = dumps(block.get("content", "")).decode()
            yield {"role": "tool", "tool_call_id": block["tool_use_id"], "content": content}
        else:
            parts.append(block | {"type": "image_url"} if block["type"] == "image" else block)
    if parts or calls:
        yield {"role": role, "content": parts} | ({"tool_calls": calls} if calls else {})


def _sign(thinking: str) -> str:
    return digest(thinking)[:24]


def streams_arguments(request: Json) -> bool:
    """In any stream."""
    return bool(request.get("stream"))


def whole(take: Take, model: str) -> Json:
    """A message."""
    blocks = _search(take)
    if thinking := "".join(take.reasoning):
        blocks.append({"type": "thinking", "thinking": thinking, "signature": _sign(thinking)})
    if text := "".join(take.text):
        blocks.append({"type": "text", "text": text})
    for call in take.fragments:
        given = call.text if (arguments := parse(call.text or "{}")) is None else arguments
        blocks.append({"type": "tool_use", "id": call.id, "name": call.name, "input": given})
    return _message(model) | _stop(take) | {"content": blocks, "usage": _usage(take)}


def streamed(take: Take, model: str) -> tuple[list[bytes], bytes]:
    """Each piece with the events that lead up to it. Interleaved calls stay open together."""
    chunks: list[bytes] = []
    due: list[Json] = [{"type": "message_start", "message": _message(model)}]
    blocks: list[Json] = []

    def start(block: Json) -> int:
        due.append({"type": "content_block_start", "index": len(blocks), "content_block": block})
        blocks.append(block)
        return len(blocks) - 1

    def add(index: int, kind: str, **fields: str) -> None:
        delta = {"type": f"{kind}_delta", **fields}
        due.append({"type": "content_block_delta", "index": index, "delta": delta})
        if kind != "signature":
            chunks.append(b"".join(map(event, due)))
            due.clear()

    def stop(index: int) -> None:
        due.append({"type": "content_block_stop", "index": index})

    for block in _search(take):
        stop(start(block))
    for kind, pieces in (("thinking", take.reasoning), ("text", take.text)):
        if pieces:
            index = start({"type": kind, kind: ""} | ({} if kind == "text" else {"signature": ""}))
            for piece in pieces:
                add(index, kind, **{kind: piece})
            if kind == "thinking":
                add(index, "signature", signature=_sign("".join(pieces)))
            stop(index)
    first_call, last_of = len(blocks), {fragment.index: fragment for fragment in take.fragments}
    for fragment in take.fragments:
        if fragment.is_first:
            start({"type": "tool_use", "id": fragment.id, "name": fragment.name, "input": {}})
        add(first_call + fragment.index, "input_json", partial_json=fragment.text)
        if fragment is last_of[fragment.index]:
            stop(first_call + fragment.index)
    due += [{"type": "message_delta", "delta": _stop(take), "usage": _usage(take)}]
    return chunks, b"".join(map(event, [*due, {"type": "message_stop"}]))


def error(error: HTTPError) -> Json:
    """An error with a type for its status, and Z.ai's business code."""
    kind = _ERROR_TYPES.get(error.status, "api_error")
    return {"type": "error", "error": {"type": kind, "code": error.code, "message": error.message}}


def event(chunk: Json) -> bytes:
    """A chunk as SSE, named for its type."""
    return b"event: %b\ndata: %b\n\n" % (chunk["type"].encode(), dumps(chunk))


def _message(model: str) -> Json:
    names = {"id": f"msg_{secrets.token_hex(12)}", "type": "message", "role": "assistant"}
    usage = {"input_tokens": 0, "output_tokens": 0}  # Z.ai gives the real counts at the end.
    return names | {"model": model, "content": [], "stop_reason": None, "usage": usage}


def _stop(take: Take) -> Json:
    return {"stop_reason": _REASONS.get(take.finish, take.finish), "stop_sequence": None}


def _search(take: Take) -> list[Json]:
    call_id, kind = f"srvtoolu_{secrets.token_hex(12)}", "web_search_result"
    found = [
        {"type": kind, "url": source.url, "title": source.title, "encrypted_content": "x"}
        for source in take.sources
    ]
    use = {"type": "server_tool_use", "id": call_id, "name": "web_search", "input": {}}
    result = {"type": "web_search_tool_result", "tool_use_id": call_id, "content": found}
    return [use, result] if found else []


def _usage(take: Take) -> Json:
    usage = take.usage
    return {
        "input_tokens": usage.prompt_tokens - usage.cached_tokens,
        "cache_read_input_tokens": usage.cached_tokens,
        "output_tokens": usage.completion_tokens,
        "output_tokens_details": {"thinking_tokens": usage.reasoning_tokens},
    }
