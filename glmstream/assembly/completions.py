"""Decodes chat completions: where each provider puts things in a chunk."""

import re
from collections.abc import Iterator
from functools import partial
from typing import Any

from glmstream.assembly.call import Call
from glmstream.assembly.details import ReasoningDetails
from glmstream.assembly.draft import Draft
from glmstream.assembly.halt import unreadable
from glmstream.assembly.shortcut import Shortcut
from glmstream.assembly.wire import (
    Chunk,
    Payload,
    count_at,
    count_of,
    label,
    objects,
    parse_exactly,
)
from glmstream.core import Event, Usage

_COUNTS = (
    # The field of `Usage`, the part of `usage` that holds it, and its key. Later rows win.
    ("prompt_tokens", None, "prompt_tokens"),
    ("completion_tokens", None, "completion_tokens"),
    ("total_tokens", None, "total_tokens"),
    ("reasoning_tokens", None, "reasoning_tokens"),
    ("reasoning_tokens", "completion_tokens_details", "reasoning_tokens"),
    ("cached_tokens", None, "prompt_cache_hit_tokens"),
    ("cached_tokens", None, "cached_tokens"),
    ("cached_tokens", "prompt_tokens_details", "cached_tokens"),
)
_find_place = re.compile(rb'"(?:index|tool_calls)"').search


class CompletionsDecoder:
    """Writes each chunk's first choice to a draft."""

    def __init__(self, draft: Draft, shortcut: Shortcut) -> None:
        self._draft, self._prose, self._router = draft, draft.prose, draft.router
        self._shortcut, shortcut.note_usage = shortcut, self._note_counts
        self._counts: dict[str, int] = {}
        self._timed: dict[str, int] = {}
        self._details = ReasoningDetails(draft)
        self._fragment: tuple[bytes, bytes] | None = None  # The last bare one, and its index.
        self._foreign: set[object] = set()  # Indexes of calls that the provider runs itself.

    def read(self, chunk: Chunk, payload: Payload, out: list[Event]) -> None:
        """Take a chunk."""
        draft = self._draft
        if not (draft.model and self._router.completion_id):
            draft.identify(chunk.get("id"), chunk.get("model"))
        if "usage" in chunk or "web_search" in chunk or "x_groq" in chunk or "timings" in chunk:
            self._read_beside_choices(chunk, out)

        if choices := chunk.get("choices"):
            choice = choices[0] if type(choices) is list else None
            if type(choice) is not dict or choice.get("index"):
                choice = _first_choice(choices)
            if "usage" in choice:
                self._note_counts(choice["usage"])
            reason = choice.get("finish_reason")
            if delta := choice.get("delta"):
                plain = payload if type(payload) is bytes and not reason else None
            else:  # Some servers send a whole message instead of deltas; others repeat it.
                delta, plain = not draft.size and _whole_message(choice), None
            if delta:
                if type(delta) is not dict:
                    raise unreadable("`delta` is not an object")
                calls = delta.get("tool_calls")
                if calls and payload and _has_parsed_arguments(calls):
                    self.read(parse_exactly(payload), None, out)
                    return
                self._read_delta(delta, calls, plain, out)
            if reason:
                draft.note_reason(reason, choice.get("native_finish_reason"))
            if choice.get("error"):
                draft.ending.fail_by_error(choice)
        elif _is_flat_error(chunk):
            draft.ending.fail_by_error(chunk)
        if chunk.get("error"):
            draft.ending.fail_by_error(chunk)

    def end(self) -> None:
        """Take `[DONE]`."""
        self._draft.ending.close(done=True)

    def end_body(self, body: Any) -> bool:
        """The chunk just read was the whole body. False if it is no response."""
        match body:
            case {"choices": [{"message": dict()}, *_]}:
                self.end()  # A whole completion is its own ending. A lone chunk is not.
            case {"choices": [_, *_]}:
                pass
            case _:
                return False
        return True

    def usage(self) -> Usage:
        """The counts, with a total even if the provider gave none."""
        counts = self._counts or self._timed
        total = counts.get("prompt_tokens", 0) + counts.get("completion_tokens", 0)
        return Usage(**{"total_tokens": total} | counts, estimated=False)

    def echo(self) -> dict[str, Any]:
        """The fields to send back."""
        return {"reasoning_details": details} if (details := self._details.joined()) else {}

    def _read_beside_choices(self, chunk: Chunk, out: list[Event]) -> None:
        if type(groq := chunk.get("x_groq")) is dict:
            self._note_counts(groq.get("usage"))
        self._note_counts(chunk.get("usage"))
        if timings := chunk.get("timings"):  # All that llama.cpp gives unless asked for usage.
            cached = count_at(timings, "cache_n") or 0
            self._timed = {
                "prompt_tokens": cached + (count_at(timings, "prompt_n") or 0),
                "completion_tokens": count_at(timings, "predicted_n") or 0,
                "cached_tokens": cached,
            }
        if type(results := chunk.get("web_search")) is list:
            self._draft.add_sources(_pages(results), out)

    def _note_counts(self, usage: Any) -> None:
        if type(usage) is dict:  # Some servers send it with every chunk.
            for field, part, key in _COUNTS:
                holder = usage.get(part) if part else usage
                if type(holder) is dict and key in holder and (count := count_of(holder[key])):
                    self._counts[field] = count

    def _read_delta(self, delta: Chunk, calls: Any, plain: bytes | None, out: list[Event]) -> None:
        """`plain` is the chunk's bytes, if the delta is all that it brought."""
        said = 0 if calls and len(delta) == 1 else self._read_prose(delta, out)
        if calls:
            if (call := self._read_calls(calls, out)) and plain and not said:
                self._learn_call(plain, calls[0], call)
        elif plain and said:
            if delta.get(key := "reasoning_content") or delta.get(key := "reasoning"):
                add = self._prose.add_reasoning
            else:
                key, add = "content", self._prose.add_content
            if type(text := delta.get(key)) is not str:
                return
            if len(text) == said:
                self._shortcut.learn(plain, key, add)
            elif len(text) + 1 == said and key != "content":
                match delta.get("reasoning_details"):  # OpenRouter says it all twice.
                    case [{"type": "reasoning.text", "text": str()} as detail]:
                        self._shortcut.learn(plain, key, partial(self._think, detail), "text")

    def _learn_call(self, payload: bytes, entry: Chunk, call: Call) -> None:
        index = entry.get("index")
        if type(index) is not int:
            return
        place = b'"tool_calls":[{"index":%d,' % index
        if not (entry.get("id") or entry["function"].get("name")):
            self._shortcut.learn(payload, "arguments", call.add)
            self._fragment = payload, place
        elif self._fragment and not (self._counts or self._timed):  # It may hold older counts.
            # This call's fragments will look like the last call's, but for their index.
            last, last_place = self._fragment
            before, found, after = last.partition(last_place)
            if found and b'"tool_calls"' not in before and not _find_place(after):
                self._shortcut.learn(payload, "arguments", call.add, like=before + place + after)

    def _think(self, detail: Chunk, text: str, out: list[Event]) -> None:
        self._prose.add_reasoning(text, out)
        self._details.add([detail | {"text": text}])

    def _read_prose(self, delta: Chunk, out: list[Event]) -> int:
        """Take a delta's text, and return how much was taken, shown or not."""
        get, prose, size = delta.get, self._prose, self._prose.size
        is_alone = len(delta) - ("role" in delta) == 1  # As nearly always: no need to look further.
        if is_alone and type(text := get("content") or get("reasoning_content")) is str:
            (prose.add_content if "content" in delta else prose.add_reasoning)(text, out)
            return len(text)
        details = get("reasoning_details")
        if reasoning := get("reasoning_content") or get("reasoning") or details:
            if type(reasoning) is not str:
                reasoning = _text_of(reasoning, "reasoning")
            prose.add_reasoning(reasoning, out)
        if type(content := get("content")) is str:
            if content:
                prose.add_content(content, out)
        elif content is not None:
            for is_reasoning, text in _content_parts(content):
                if not (is_reasoning and reasoning):
                    (prose.add_reasoning if is_reasoning else prose.add_content)(text, out)
        if refusal := get("refusal"):
            prose.add_content(_text_of(refusal, "refusal"), out)
        if (notes := get("annotations")) and type(notes) is list:
            cited = [note.get("url_citation") for note in notes if type(note) is dict]
            self._draft.add_sources(_pages(cited), out)
        if details and type(details) is list:
            self._details.add(details)
            return prose.size - size + len(details)
        return prose.size - size

    def _read_calls(self, entries: Any, out: list[Event]) -> Call | None:
        """Take a delta's `tool_calls`. If that was one entry with arguments, return its call."""
        if type(entries) is not list:
            raise unreadable("`tool_calls` is not a list")
        fed = None
        for entry in entries:
            if type(entry) is not dict:
                if entry:
                    raise unreadable("a call is not an object")
                continue
            function = entry.get("function") or {}
            if type(function) is not dict:
                raise unreadable("a call's `function` is not an object")
            index = entry.get("index")
            call = self._router.at_index.get(index) if type(index) is int else None
            if call is None or entry.get("id") or function.get("name"):
                call = self._introduce(entry, function, out)
            if call is not None and (fragment := function.get("arguments")) is not None:
                call.add(fragment if type(fragment) is str else call.text_for(fragment), out)
                fed = call
        return fed if len(entries) == 1 else None

    def _introduce(self, entry: Chunk, function: Chunk, out: list[Event]) -> Call | None:
        """Route an entry that may open or name a call. None if it is nothing to us."""
        index, kind = entry.get("index"), entry.get("type")
        if type(index) is not int:
            index = None if index in (None, "") else str(index)
        wire_id, name = label(entry.get("id"), "id"), label(function.get("name"), "name").strip()
        if kind and kind != "function":
            if index not in self._foreign:
                self._router.pass_over(kind, out)
                self._router.at_index.pop(index, None)
                self._foreign.add(index)
            return None
        if kind or wire_id or name:
            self._foreign.discard(index)
        if index in self._foreign:
            return None
        if not (wire_id or name) and function.get("arguments") in (None, ""):
            return None
        return self._router.route(index, wire_id, name, out)


def _pages(results: list[Any]) -> Iterator[tuple[Any, Any]]:
    for page in results:
        if type(page) is dict:
            yield page.get("link") or page.get("url"), page.get("title")


def _first_choice(choices: Any) -> Chunk:
    """The choice with index 0; empty if this chunk lacks it."""
    for choice in objects(choices, "choices"):
        if choice.get("index") in (0, None, "0"):
            return choice
    return {}


def _whole_message(choice: Chunk) -> Any:
    """A choice's `message`, as a delta. Each of its calls is whole, whatever its index says."""
    message = choice.get("message")
    if isinstance(message, dict) and (calls := message.get("tool_calls")):
        calls = objects(calls, "tool_calls")
        return message | {"tool_calls": [call | {"index": n} for n, call in enumerate(calls)]}
    return message


def _has_parsed_arguments(calls: Any) -> bool:
    """Whether arguments came as an object, so that orjson may have changed a value in them."""
    for call in calls if type(calls) is list else ():
        function = call.get("function") if type(call) is dict else None
        if type(function) is dict and type(function.get("arguments")) is dict:
            return True
    return False


def _is_flat_error(chunk: Chunk) -> bool:
    """Whether a chunk without choices is an error that lacks the usual `error` wrapper."""
    if chunk.get("success") is False or "error" in (chunk.get("object"), chunk.get("type")):
        return True
    has_code = chunk.get("code") not in (None, "", 0, "0", 200, "200")
    return has_code and ("message" in chunk or "msg" in chunk)


def _text_of(value: Any, field: str) -> str:
    """A text field, given as a string or as a list of parts."""
    if value is None or isinstance(value, str):
        return value or ""
    if value == {}:
        return ""
    parts = objects([value] if isinstance(value, dict) else value, field)
    texts = [part.get("text") or part.get("summary") or part.get("refusal") or "" for part in parts]
    if not all(isinstance(text, str) for text in texts):
        raise unreadable(f"`{field}` has a part whose text is not a string")
    return "".join(texts)


def _content_parts(content: Any) -> Iterator[tuple[bool, str]]:
    """The pieces of a content list, each with whether it is reasoning."""
    for part in objects(content or [] if isinstance(content, dict) else content, "content"):
        if part.get("type") in ("thinking", "reasoning"):
            thought = part.get("thinking") or part.get("text") or part.get("summary")
            yield True, _text_of(thought, "thinking")
        else:
            yield False, _text_of(part, "content")
