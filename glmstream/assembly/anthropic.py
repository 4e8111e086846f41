"""Decodes Anthropic's Messages dialect, in which a turn is a list of blocks."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import dropwhile
from typing import Any

from orjson import JSONDecodeError, loads

from glmstream.assembly.call import Call
from glmstream.assembly.draft import Draft
from glmstream.assembly.halt import Halt, unreadable
from glmstream.assembly.shortcut import Deliver, Shortcut
from glmstream.assembly.wire import Chunk, Payload, count_at, label, objects, parse_exactly
from glmstream.core import Event, Usage, encodable

OPENINGS = ("message", "message_start", "content_block_start", "content_block_delta")
"""The types of event that tell this dialect. Others also send `ping` and `error`."""

_THOUGHTS = ("thinking", "redacted_thinking")
_SEARCHES = ("web_search_tool_result", "web_fetch_tool_result", "tool_result")  # Z.ai's is last.
_COUNTS = (
    ("input_tokens",),
    ("cache_creation_input_tokens",),
    ("cache_read_input_tokens",),
    ("output_tokens",),
    ("output_tokens_details", "thinking_tokens"),
)


@dataclass(slots=True)
class _Block:
    """A content block: what it opened with, and the pieces of its text or its input."""

    fields: Chunk
    show: Deliver
    call: Call | None = None
    pieces: list[str] = field(default_factory=list)
    signature: list[str] = field(default_factory=list)
    closed: bool = False

    def add(self, text: str, out: list[Event]) -> None:
        self.show(text, out)
        self.pieces.append(text)


class AnthropicDecoder:
    """Writes each event to a draft, and keeps the blocks that have to go back."""

    def __init__(self, draft: Draft, shortcut: Shortcut) -> None:
        self._draft = draft
        self._shortcut = shortcut
        self._blocks: list[_Block] = []
        self._at_index: dict[str, _Block] = {}
        self._placeholders: list[_Block] = []  # Calls that opened with `input: {}`.
        self._counts: dict[str, int] = {}
        draft.ending.last_event, draft.ending.pause_reason = "message_stop", "pause_turn"

    def read(self, chunk: Chunk, payload: Payload, out: list[Event]) -> None:
        """Take an event. Those of unknown types are to be skipped, the format says."""
        kind, index = chunk.get("type"), str(chunk.get("index"))
        if kind == "content_block_delta":
            self._extend(index, _object(chunk, "delta"), payload, out)
        elif kind in OPENINGS and payload and _has_parsed_input(chunk):
            self.read(parse_exactly(payload), None, out)
        elif kind == "content_block_start":
            self._open(index, _object(chunk, "content_block"), out)
        elif kind == "content_block_stop" and index in self._at_index:
            self._at_index[index].closed = True
        elif kind == "message_start":
            self._begin(_object(chunk, "message"), out)
        elif kind == "message_delta":
            self._conclude(_object(chunk, "delta").get("stop_reason"), chunk.get("usage"), out)
        elif kind == "message_stop":
            self.end()
        elif kind == "message":
            self._begin(chunk, out)
            self.end()
        elif kind == "error" or chunk.get("error"):
            self._draft.ending.fail_by_error(chunk)
        elif chunk.get("choices"):
            raise unreadable("the stream changed its dialect")

    def end(self) -> None:
        """Take the last event. Gateways also send it after a break, so it needs a stop reason."""
        self._draft.ending.close(done=self._draft.has_reason)

    def end_body(self, body: Any) -> bool:
        """The event just read was the whole body."""
        return True

    def _begin(self, message: Chunk, out: list[Event]) -> None:
        if self._blocks:
            raise unreadable("a second message began inside the first")
        self._draft.identify(message.get("id"), message.get("model"))
        for index, block in enumerate(objects(message.get("content") or [], "content")):
            self._open(str(index), block, out).closed = True
        reason = message.get("stop_reason")
        self._conclude(reason, message.get("usage"), out)
        if not reason:
            self._counts.pop("output_tokens", None)  # Only a placeholder.

    def _open(self, index: str, fields: Chunk, out: list[Event]) -> _Block:
        draft, kind = self._draft, fields.get("type")
        if kind == "tool_use":
            block = self._open_call(index, fields, out)
        elif kind == "text" or kind == "thinking":
            show = draft.prose.add_content if kind == "text" else draft.prose.add_reasoning
            block = _Block({"type": kind}, show, signature=[self._hold(fields, "signature")])
            block.add(_string(fields, kind), out)
            for citation in objects(fields.get("citations") or [], "citations"):
                self._cite(block, citation, out)
        else:
            block = _Block(draft.keep(fields), lambda text, _: draft.router.room.take(len(text)))
            if str(kind).endswith("tool_use"):
                draft.router.pass_over(kind, out)
            elif kind in _SEARCHES:
                draft.add_sources(_pages(block.fields.get("content")), out)
        if self._at_index.get(index) is not block:
            self._at_index[index] = block
            self._blocks.append(block)
        return block

    def _open_call(self, index: str, fields: Chunk, out: list[Event]) -> _Block:
        router, given = self._draft.router, fields.get("input")
        wire_id, name = label(fields.get("id"), "id"), label(fields.get("name"), "name").strip()
        block = self._at_index.get(index)
        call = block.call if block else None
        # A start that is sent twice must not make two calls.
        if not (block and call and wire_id and (call.wire_id, call.name) == (wire_id, name)):
            call = router.route(len(self._blocks), wire_id, name, out)
            block = _Block({"type": "tool_use"}, call.add, call)
            if given == {}:
                self._placeholders.append(block)
        if given not in (None, {}):  # Some hosts give it whole, in place of the placeholder.
            call.add(given if type(given) is str else call.text_for(given), out)
        return block

    def _extend(self, index: str, delta: Chunk, payload: Payload, out: list[Event]) -> None:
        kind, block = delta.get("type"), self._at_index.get(index)
        if kind == "text_delta" or kind == "thinking_delta":
            key = kind.removesuffix("_delta")
            add: Deliver = self._prose_block(index, key, out).add
        elif kind == "input_json_delta":
            key = "partial_json"
            if not (block and str(block.fields.get("type")).endswith("tool_use")):
                raise unreadable("arguments came for a call that never began")
            add = block.call.add if block.call else block.add
        else:
            if kind == "signature_delta":
                signature = self._hold(delta, "signature")
                self._prose_block(index, "thinking", out).signature.append(signature)
            elif kind == "citations_delta":
                self._cite(self._prose_block(index, "text", out), delta.get("citation"), out)
            return
        add(_string(delta, key), out)
        if type(payload) is bytes and delta.get(key):
            self._shortcut.learn(payload, key, add)

    def _prose_block(self, index: str, kind: str, out: list[Event]) -> _Block:
        """Gateways that translate from chat completions may not announce a block."""
        block = self._at_index.get(index)
        if block and block.fields.get("type") == kind:
            return block
        return self._open(index, {"type": kind}, out)

    def _hold(self, holder: Chunk, key: str) -> str:
        self._draft.reserve(len(text := _string(holder, key)))
        return text

    def _cite(self, block: _Block, citation: Any, out: list[Event]) -> None:
        block.fields.setdefault("citations", []).append(citation := self._draft.keep(citation))
        self._draft.add_sources(_pages(citation), out)

    def _conclude(self, reason: Any, usage: Any, out: list[Event]) -> None:
        for path in _COUNTS:  # Running totals: the last one stands, even a zero.
            if (count := count_at(usage, *path)) is not None:
                self._counts[path[-1]] = count
        if reason == "tool_use":
            # Only now is a placeholder known to be the input: a cut block is closed too.
            for block in self._placeholders:
                if block.closed and block.call and not block.call.fragments:
                    block.call.add("{}", out)
            self._placeholders.clear()
        if reason:
            self._draft.note_reason(reason)

    def usage(self) -> Usage:
        """The counts. Here `input_tokens` leaves out what was cached."""
        fresh, written, cached, output, thinking = (self._counts.get(p[-1], 0) for p in _COUNTS)
        prompt = fresh + written + cached
        return Usage(prompt, output, prompt + output, thinking, cached)

    def echo(self) -> dict[str, Any]:
        """The fields to send back, where reasoning, text and calls alone would lose something."""
        blocks = [whole for block in self._blocks if (whole := self._whole(block))]
        thoughts = [block for block in blocks if block.get("type") in _THOUGHTS]
        echo: dict[str, Any] = {}
        if any(block.get("signature") or block.get("data") for block in thoughts):
            echo["thinking_blocks"] = thoughts
        if self._draft.ending.paused or not _is_usual(blocks):
            echo["content_blocks"] = blocks
        return echo

    def _whole(self, block: _Block) -> Chunk | None:
        fields, text = block.fields, encodable("".join(block.pieces))
        if block.call:
            return {"type": "tool_use", "id": block.call.id}  # The rest is in `tool_calls`.
        if fields.get("type") == "text":
            return fields | {"text": text} if text else None
        if fields.get("type") == "thinking":
            return fields | {"thinking": text, "signature": encodable("".join(block.signature))}
        with suppress(JSONDecodeError, Halt, RecursionError):  # Cut, or never given in pieces.
            return fields | {"input": self._draft.keep(loads(text))}
        return fields


def _is_usual(blocks: list[Chunk]) -> bool:
    """Whether the blocks are thinking, then at most one plain text, then calls."""
    if any("citations" in block for block in blocks):
        return False
    kinds = list(dropwhile(_THOUGHTS.__contains__, (block.get("type") for block in blocks)))
    return all(kind == "tool_use" for kind in (kinds[1:] if kinds[:1] == ["text"] else kinds))


def _has_parsed_input(chunk: Chunk) -> bool:
    """Whether a call's input came as an object, so that orjson may have changed a value in it."""
    match chunk:
        case {"content_block": {"type": "tool_use", "input": given}}:
            return bool(given)
        case {"content": [_, *_]} | {"message": {"content": [_, *_]}}:
            return True
    return False


def _pages(found: Any) -> Iterator[tuple[Any, Any]]:
    """The address and title of each page in a search's result. Z.ai's is JSON in a string."""
    if type(found) is str:
        with suppress(JSONDecodeError):
            yield from _pages(loads(found))
    elif type(found) is list:
        for item in found:
            yield from _pages(item)
    elif type(found) is dict:
        if url := found.get("url") or found.get("link"):
            page = found.get("content")
            yield url, found.get("title") or (type(page) is dict and page.get("title"))
        else:
            yield from _pages(found.get("text"))


def _object(holder: Chunk, key: str) -> Chunk:
    if type(value := holder.get(key)) is not dict:
        raise unreadable(f"`{key}` is not an object")
    return value


def _string(holder: Chunk, key: str) -> str:
    if (value := holder.get(key)) is not None and type(value) is not str:
        raise unreadable(f"`{key}` is not a string")
    return value or ""
