"""Writes requests in Anthropic's Messages dialect, from chat-completions history."""

import re
from base64 import b64encode
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any
from urllib.parse import unquote_to_bytes

from glmstream.assembly import parse
from glmstream.client.dialects.shared import Body, Definition, Dialect, fitting_id, is_own, refuse
from glmstream.client.providers import Provider
from glmstream.core import ConfigurationError, Message, parts_of, read_error

Block = dict[str, Any]

_DEFAULT_MAX_TOKENS = 32_000  # The field is required, and every current model allows this much.
_LEAST_BUDGET = 1024
_CALL_IDS = r"[a-zA-Z0-9_-]+"
_THOUGHTS = ("thinking", "redacted_thinking")
_CHOICES = {"auto": "auto", "required": "any", "none": "none"}
_MEDIA = {"image_url": "image", "file_url": "document"}
_match_data_url = re.compile(r"data:([^;,]*)[^,]*?(;base64)?,").match


def _write(
    provider: Provider,
    body: Body,
    messages: list[Message],
    tools: Sequence[Definition],
    given: Body,
) -> None:
    body.setdefault("max_tokens", _DEFAULT_MAX_TOKENS)
    limit = given.get("extra_body", {}).get("max_tokens") or body["max_tokens"]
    if body.get("thinking", {}).get("type") == "enabled":
        body["thinking"]["budget_tokens"] = max(limit - 1, _LEAST_BUDGET)
    if form := body.pop("response_format", None):
        _set_format(provider, body, form)
    system, body["messages"] = _history(provider, messages)
    if system:
        body["system"] = system
    if tools:
        eager = {"eager_input_streaming": True} if provider.streams_tools(body["model"]) else {}
        body["tools"] = [_tool(tool, eager) for tool in tools]
        if choice := tool_choice_for_anthropic(given):
            body["tool_choice"] = choice
    if provider.cache_marks:
        _mark_for_caching(body)


def tool_choice_for_anthropic(given: Mapping[str, Any]) -> Block:
    """The options `tool_choice` and `parallel_tool_calls` as one field. Empty if not needed."""
    choice: Block = {}
    if isinstance(wanted := given.get("tool_choice"), str):
        choice = {"type": _CHOICES[wanted]}
    elif wanted:
        choice = {"type": "tool", "name": wanted["function"]["name"]}
    if given.get("parallel_tool_calls") is False:
        choice = {"type": "auto"} | choice | {"disable_parallel_tool_use": True}
    return choice


def _set_format(provider: Provider, body: Body, form: Mapping[str, Any]) -> None:
    match form:
        case {"type": "json_schema", "json_schema": {"schema": schema}}:
            body.setdefault("output_config", {})["format"] = {
                "type": "json_schema",
                "schema": schema,
            }
        case {"type": "text"}:
            pass
        case _:
            refuse(provider, "a response_format without a schema")


def _tool(definition: Definition, eager: Block) -> Block:
    if "function" not in definition:
        return dict(definition)  # The provider's own.
    tool = {key: value for key, value in definition["function"].items() if value is not None}
    schema = {"type": "object", **tool.pop("parameters", {})}
    return {**eager, **tool, "input_schema": schema}


def _history(provider: Provider, messages: list[Message]) -> tuple[list[Block], list[Message]]:
    """The instructions, and the turns. Results count as the user's, and roles have to alternate."""
    system: list[Block] = []
    turns: list[Message] = []
    halves = _lone_halves(messages)
    for message in messages:
        role = message.get("role")
        if role in ("system", "developer"):
            system += _content(message)
            continue
        if role == "tool":
            role, blocks = "user", [_result(message)]
        elif role == "assistant":
            blocks = _sendable(provider, _assistant(provider, message), halves)
        else:
            blocks = _content(message)
        if turns and turns[-1]["role"] == role:
            turns[-1]["content"] += blocks
        elif blocks:
            turns.append({"role": role, "content": blocks})
    match turns:
        case [*_, {"role": "assistant", "content": [*earlier, {"text": str(text)} as last]}]:
            # A turn that is to be continued must not end in white space.
            turns[-1]["content"] = [*earlier, last | {"text": text.rstrip()}]
    return system, turns


def _content(message: Message) -> list[Block]:
    return [_part(part) for part in parts_of(message) if not _is_blank(part)]


def _is_blank(block: Block) -> bool:
    """The API refuses such a block."""
    return block.get("type") == "text" and not block["text"].strip()


def _part(part: Block) -> Block:
    kind = part.get("type", "")
    if kind not in _MEDIA:
        return part  # Text, a block of this dialect, or something for the provider to refuse.
    url = part[kind] if isinstance(part[kind], str) else part[kind]["url"]
    source = {"type": "url", "url": url}
    if header := _match_data_url(url):
        data = url[header.end() :]
        data = data if header[2] else b64encode(unquote_to_bytes(data)).decode()
        source = {"type": "base64", "media_type": header[1], "data": data}
    return {"type": _MEDIA[kind], "source": source}


def _result(message: Message) -> Block:
    content = message.get("content")
    block: Block = {
        "type": "tool_result",
        "tool_use_id": fitting_id(message["tool_call_id"], _CALL_IDS),
        "content": content if isinstance(content, str) else _content(message),
    }
    return block | {"is_error": True} if read_error(content) else block


def _assistant(provider: Provider, message: Message) -> list[Block]:
    calls = {call["id"]: _tool_use(call) for call in message.get("tool_calls") or ()}
    own = message if is_own(provider, message) else {}
    blocks = own.get("content_blocks") or ()
    said = "".join(block["text"] for block in blocks if block.get("type") == "text")
    if blocks and said == (message.get("content") or ""):  # Otherwise the text was edited since.
        return [*_in_order(blocks, calls), *calls.values()]
    thoughts = own.get("thinking_blocks") or _unsigned_thinking(provider, message)
    return [*thoughts, *_content(message), *calls.values()]


def _sendable(provider: Provider, blocks: list[Block], halves: set[str]) -> list[Block]:
    """A turn without what a cut or a Stop left unfinished, which would be refused for good."""
    if halves:
        blocks = [block for block in blocks if _server_call_of(block) not in halves]
    if provider.reasoning_echo is None:
        blocks = [b for b in blocks if b.get("type") != "thinking" or b.get("signature")]
    while blocks and blocks[-1].get("type") in _THOUGHTS:
        blocks.pop()
    return blocks


def _lone_halves(messages: list[Message]) -> set[str]:
    """The ids of the provider's own calls whose use or result is missing, and will stay so."""
    halves = Counter(_server_call_of(b) for m in messages for b in m.get("content_blocks") or ())
    # Until someone else speaks, the provider can still finish those that the last turn began.
    last = next((message for message in reversed(messages) if message.get("role") != "tool"), {})
    under_way = {str(block.get("id")) for block in last.get("content_blocks") or ()}
    return {call_id for call_id, count in halves.items() if call_id and count == 1} - under_way


def _server_call_of(block: Block) -> str:
    """The id of the provider's own call that a block is the use or the result of, if any."""
    is_use = str(block.get("type")).endswith("_tool_use")
    return str(block.get("id" if is_use else "tool_use_id") or "")


def _in_order(blocks: Iterable[Block], calls: dict[str, Block]) -> Iterator[Block]:
    """The blocks as they came, with the calls that the message still has taken out of `calls`."""
    for block in blocks:
        if block.get("type") != "tool_use":
            if not _is_blank(block):
                yield block
        elif block["id"] in calls:
            yield calls.pop(block["id"])


def _unsigned_thinking(provider: Provider, message: Message) -> list[Block]:
    if provider.reasoning_echo is None or (text := provider.reasoning_of(message)) is None:
        return []
    return [{"type": "thinking", "thinking": text, "signature": ""}]


def _tool_use(call: Message) -> Block:
    name, arguments = call["function"]["name"], call["function"]["arguments"]
    if isinstance(arguments, str) and (arguments := parse(arguments or "{}")) is None:
        raise ConfigurationError(f"A stored call to {name!r} has arguments that are no object.")
    call_id = fitting_id(call["id"], _CALL_IDS)
    return {"type": "tool_use", "id": call_id, "name": name, "input": arguments}


def _mark_for_caching(body: Body) -> None:
    """Mark where the fixed part ends, where the last request ended, and where this one does."""
    tools, system = body.get("tools", []), body.get("system", [])
    contents = [turn["content"] for turn in body["messages"] if turn["role"] == "user"]
    # Only four marks are allowed, so a caller who sets any keeps them all.
    if not any("cache_control" in each for blocks in (tools, system, *contents) for each in blocks):
        for blocks in filter(None, (system or tools, *contents[-2:])):
            blocks[-1] = blocks[-1] | {"cache_control": {"type": "ephemeral"}}


def _headers(key: str) -> dict[str, str]:
    return {"anthropic-version": "2023-06-01"} | ({"x-api-key": key} if key else {})


_NAMES = {
    "stop": "stop_sequences",
    "user": "metadata.user_id",
    "seed": None,
    "reasoning_effort": "output_config.effort",
}
ANTHROPIC = Dialect("/v1/messages", _headers, _NAMES, _write)
