"""The state machine that every other layer drives."""

from dataclasses import replace
from functools import partial
from typing import Any

from orjson import JSONDecodeError, loads

from glmstream.assembly import wire
from glmstream.assembly.arguments import BadArguments
from glmstream.assembly.ending import Ending
from glmstream.assembly.halt import Halt, past, unreadable
from glmstream.assembly.prose import Prose
from glmstream.assembly.router import Router, TakenIds
from glmstream.assembly.shortcut import Shortcut
from glmstream.assembly.wire import Chunk
from glmstream.core import (
    DEFAULT_LIMITS,
    Event,
    FailedCall,
    Failure,
    Limits,
    Notice,
    ToolCall,
    ToolCallFailed,
    Turn,
    TurnFinished,
    TurnOutcome,
    Usage,
    excerpt,
    interruption,
    provider_failure,
)


class Assembler:
    """Turns the chunks of one response into events. It never raises on wire data.

    Args:
        max_tokens: The request's output limit. Some servers close a cut call's JSON and report
            a clean ending; usage at this limit gives that away.
        limits: Ceilings on the response.
        argument_deltas: Also emit `ArgumentDelta`.
        taken_ids: Call ids in the conversation so far, which no new call may have, or a function
            that says whether an id is among them.
    """

    def __init__(
        self,
        max_tokens: int | None = None,
        limits: Limits = DEFAULT_LIMITS,
        argument_deltas: bool = False,
        taken_ids: TakenIds = (),
    ) -> None:
        self.ended = False
        """Whether reading on is pointless: `[DONE]` or a fatal chunk has come."""
        self.turn: Turn | None = None
        """The outcome, once `finish` has been called."""
        self._max_tokens = max_tokens
        self._limits = limits
        self._prose = Prose()
        self._router = Router(self._prose, limits, argument_deltas, taken_ids)
        self._ending = Ending()
        self._shortcut = Shortcut()
        self._counts: dict[str, int] = {}
        self._model = ""
        self._chunks = 0
        self._size_at_reason: int | None = None
        self._calls_at_reason = 0
        self._sees_done = True

    @property
    def size(self) -> int:
        """Characters of text and calls so far. It grows only when the model makes progress."""
        return self._prose.size + self._router.size

    @property
    def has_reason(self) -> bool:
        """Whether a finish reason has come, and the model has said nothing since."""
        return self._size_at_reason is not None and self._size_at_reason == self.size

    @property
    def completion_id(self) -> str:
        """The provider's id for this response; empty until a chunk has named it."""
        return self._router.completion_id

    def feed(self, chunk: Any) -> list[Event]:
        """Take one `data:` payload (str or bytes), a dict, or an SDK's chunk object."""
        out: list[Event] = []
        if self.ended:
            return out
        limits, last = self._limits, self._shortcut
        try:
            self._chunks += 1
            if self._chunks > limits.max_chunks:
                raise past(limits, "max_chunks")
            if type(chunk) is not bytes and not isinstance(chunk, (bytes, str)):
                self._read_object(chunk, out)
            elif len(chunk) > limits.max_event_bytes:
                raise past(limits, "max_event_bytes")
            elif last.deliver and (text := last.text_in(chunk)):
                last.deliver(text, out)
            else:
                self._read_payload(chunk, out)
            if self._prose.size > limits.max_text_chars:
                raise past(limits, "max_text_chars")
        except Halt as halt:
            self.fail(halt.failure)
        except RecursionError:
            self.fail(past(limits, "max_depth").failure)
        return out

    def fail(self, failure: Failure) -> None:
        """End the turn for a cause that no chunk shows, such as a lost connection."""
        self.ended = True
        self._ending.fail(failure)

    def _read_object(self, chunk: object, out: list[Event]) -> None:
        self._shortcut.deliver = None
        self._prose.may_split_pairs, self._sees_done = True, False  # SDKs keep `[DONE]`.
        self._read(wire.from_sdk(chunk), None, out)

    def _read_payload(self, payload: str | bytes, out: list[Event]) -> None:
        self._shortcut.deliver = None
        try:
            chunk = loads(payload)
        except JSONDecodeError:
            self._read_odd_payload(payload, out)
        else:
            self._read(chunk, payload, out)

    def _read_odd_payload(self, payload: str | bytes, out: list[Event]) -> None:
        text = (payload if isinstance(payload, str) else payload.decode("latin-1")).strip()
        if text == "[DONE]":
            self.ended = self._ending.done = True
        elif any(line and not line.startswith(":") for line in text.split("\n")):
            self._prose.may_split_pairs = True
            self._read(wire.parse_exactly(payload), None, out)

    def _read(self, chunk: Any, payload: str | bytes | None, out: list[Event]) -> None:
        """Take a parsed chunk. `payload` is its text, if it was orjson that parsed it."""
        if type(chunk) is not dict:
            raise unreadable("it is not a JSON object")
        if not self._router.completion_id and (completion_id := chunk.get("id")):
            self._router.completion_id = excerpt(str(completion_id), 128)
        if not self._model and (model := chunk.get("model")):
            self._model = excerpt(str(model), 128)
        if "usage" in chunk:
            wire.note_counts(chunk["usage"], self._counts)

        if choices := chunk.get("choices"):
            choice = choices[0] if type(choices) is list else None
            if type(choice) is not dict or choice.get("index"):
                choice = wire.first_choice(choices)
            # Some servers send a whole message instead of deltas; others repeat it after them.
            if delta := choice.get("delta") or (not self.size and wire.whole_message(choice)):
                if type(delta) is not dict:
                    raise unreadable("`delta` is not an object")
                calls = delta.get("tool_calls")
                if calls and payload and wire.has_parsed_arguments(calls):
                    self._read(wire.parse_exactly(payload), None, out)
                    return
                said = self._read_prose(delta, out)
                call = self._router.take(calls, out) if calls else None
                if (
                    type(payload) is bytes
                    and choice.get("delta")
                    and not choice.get("finish_reason")
                ):
                    if call and not said:
                        self._shortcut.learn(payload, "arguments", partial(self._router.add, call))
                    elif said and not calls:
                        self._learn_prose(payload, delta, said)
            if "finish_reason" in choice or "usage" in choice or "error" in choice:
                self._read_choice_ending(choice)
        elif wire.is_flat_error(chunk):
            self._read_error(chunk)
        if chunk.get("error"):
            self._read_error(chunk)

    def _learn_prose(self, payload: bytes, delta: Chunk, said: int) -> None:
        if delta.get(key := "reasoning_content") or delta.get(key := "reasoning"):
            add = self._prose.add_reasoning
        else:
            key, add = "content", self._prose.add_content
        if type(text := delta.get(key)) is str and len(text) == said:
            self._shortcut.learn(payload, key, add)

    def _read_prose(self, delta: Chunk, out: list[Event]) -> int:
        """Take a delta's text, and return how long that was."""
        get, prose, size = delta.get, self._prose, self._prose.size
        if reasoning := get("reasoning_content") or get("reasoning") or get("reasoning_details"):
            if type(reasoning) is not str:
                reasoning = wire.text_of(reasoning, "reasoning")
            prose.add_reasoning(reasoning, out)
        if type(content := get("content")) is str:
            prose.add_content(content, out)
        elif content is not None:
            for is_reasoning, text in wire.content_parts(content):
                if not (is_reasoning and reasoning):
                    (prose.add_reasoning if is_reasoning else prose.add_content)(text, out)
        if refusal := get("refusal"):
            prose.add_content(wire.text_of(refusal, "refusal"), out)
        return prose.size - size

    def _read_choice_ending(self, choice: Chunk) -> None:
        reason = choice.get("finish_reason")
        if reason and self._ending.note_reason(reason, choice.get("native_finish_reason")):
            self._size_at_reason, self._calls_at_reason = self.size, len(self._router.calls)
        if "usage" in choice:
            wire.note_counts(choice["usage"], self._counts)
        if choice.get("error"):
            self._read_error(choice)

    def _read_error(self, holder: Chunk) -> None:
        self.ended = True
        self._ending.fail_by_error(provider_failure(holder))

    def finish(self) -> list[Event]:
        """End the input. Returns the last events, `TurnFinished` last; nothing a second time."""
        out: list[Event] = []
        if self.turn:
            return out
        self.ended = True
        usage = wire.usage_of(self._counts)
        self._judge_ending(usage, out)
        self._prose.flush(out)
        reasoning, content = "".join(self._prose.reasoning), "".join(self._prose.content)
        if "<tool_call>" in content or "<arg_key>" in content:
            out.append(Notice("tool_markup", "The text holds tool markup, which never runs."))
        try:
            good, failed = self._settle_calls(out)
        except RecursionError:
            self.fail(past(self._limits, "max_depth").failure)
            good, failed = self._settle_calls(out)
        out += [ToolCallFailed(call.id, call.name, call.reason, call.raw) for call in failed]

        ending = self._ending
        clean: TurnOutcome = "answer" if content.strip() else "empty"
        outcome = ending.outcome or ("tool_calls" if good or failed else clean)
        error = ending.failure and replace(ending.failure, request_id=self.completion_id or None)
        self.turn = Turn(
            outcome,
            reasoning,
            content,
            good,
            failed,
            ending.reason,
            usage,
            error,
            self.completion_id,
            self._model,
        )
        out.append(TurnFinished(self.turn))
        return out

    def _judge_ending(self, usage: Usage, out: list[Event]) -> None:
        ending, calls = self._ending, self._router.calls
        if ending.outcome:
            return
        if not (ending.done or self.has_reason):
            ending.fail(interruption("The stream stopped without an ending."))
        elif ending.promised_calls and not calls:
            ending.fail(interruption("The provider announced tool calls but sent none."))
        elif calls and self._max_tokens and usage.completion_tokens >= self._max_tokens:
            ending.outcome = "length"
        elif not ending.reason:
            out.append(Notice("missing_finish_reason", "[DONE] came without a finish reason."))
        elif not ending.done and self._sees_done:
            out.append(Notice("missing_done", "The stream ended without [DONE]."))

    def _settle_calls(
        self, out: list[Event]
    ) -> tuple[tuple[ToolCall, ...], tuple[FailedCall, ...]]:
        calls, outcome = self._router.calls, self._ending.outcome
        # A nameless call may hold the arguments that another one lacks.
        all_named = all(call.name for call in calls)
        good, failed = [], []
        for position, call in enumerate(calls):
            try:
                if outcome:
                    raise BadArguments(f"the turn ended as {outcome}")
                may_be_bare = all_named and position < self._calls_at_reason
                good.append(call.settle(may_be_bare, out))
            except BadArguments as why:
                raw = "".join(call.fragments)
                failed.append(FailedCall(call.id, call.name, str(why), raw, position))
        return tuple(good), tuple(failed)
