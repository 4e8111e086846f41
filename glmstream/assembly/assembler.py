"""The state machine that every other layer drives."""

from typing import Any, Protocol

from orjson import JSONDecodeError, loads

from glmstream.assembly import anthropic, wire
from glmstream.assembly.completions import CompletionsDecoder
from glmstream.assembly.draft import Draft
from glmstream.assembly.halt import Halt, past, unreadable
from glmstream.assembly.router import TakenIds
from glmstream.assembly.shortcut import Shortcut
from glmstream.core import DEFAULT_LIMITS, Event, Failure, Limits, Turn, TurnFinished, Usage


class Decoder(Protocol):
    """A dialect's reading half. It writes to a `Draft`, which judges the turn."""

    def read(self, chunk: wire.Chunk, payload: wire.Payload, out: list[Event]) -> None:
        """Take a chunk."""

    def end(self) -> None:
        """Take `[DONE]`."""

    def end_body(self, body: Any) -> bool:
        """The chunk just read was the whole body. False if it is no response."""

    def usage(self) -> Usage:
        """The token counts so far."""

    def echo(self) -> dict[str, Any]:
        """The fields that go back on the assistant message."""


class Assembler:
    """Turns the chunks of one response into events. It never raises on wire data.

    The chunks may be those of chat completions or of Anthropic's Messages API.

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
        """Whether reading on is pointless: the last chunk or a fatal one has come."""
        self.turn: Turn | None = None
        """The outcome, once `finish` has been called."""
        self.names_call_endings = False
        """Set it if the route ends all whole calls with `tool_calls`, so that `stop` is a cut."""
        self._limits = limits
        self._draft = Draft(max_tokens, limits, argument_deltas, taken_ids)
        self._shortcut = Shortcut(limits)
        self._decoder: Decoder = CompletionsDecoder(self._draft, self._shortcut)
        self._knows_dialect = False

    @property
    def size(self) -> int:
        """Characters of text and calls so far. It grows only when the model makes progress."""
        return self._draft.size

    @property
    def has_reason(self) -> bool:
        """Whether a finish reason has come, and the model has said nothing since."""
        return self._draft.has_reason

    @property
    def completion_id(self) -> str:
        """The provider's id for this response; empty until a chunk has named it."""
        return self._draft.router.completion_id

    def feed(self, chunk: Any) -> list[Event]:
        """Take one `data:` payload (str or bytes), a dict, or an SDK's chunk object."""
        out: list[Event] = []
        if self.ended:
            return out
        limits, shortcut = self._limits, self._shortcut
        try:
            shortcut.chunks += 1
            if shortcut.chunks > limits.max_chunks:
                raise past(limits, "max_chunks")
            if type(chunk) is not bytes and not isinstance(chunk, (bytes, str)):
                self._read_object(chunk, out)
            elif len(chunk) > limits.max_event_bytes:
                raise past(limits, "max_event_bytes")
            elif not (type(chunk) is bytes and shortcut.take_payload(chunk, out)):
                shortcut.forget()
                try:
                    parsed = loads(chunk)
                except JSONDecodeError:
                    self._read_odd_payload(chunk, out)
                else:
                    self._read(parsed, chunk, out)
        except Halt as halt:
            self.fail(halt.failure)
        except RecursionError:
            self.fail(past(limits, "max_depth").failure)
        return out

    def expect_repeats(self, event: bytes) -> None:
        """For readers of SSE: `event`, with its blank line, held the chunk just fed."""
        self._shortcut.expect(event)

    def feed_repeats(self, data: bytes, at: int, out: list[Event]) -> int:
        """Take the SSE events from `at` on that only repeat that one. Returns where they end."""
        try:
            return at if self.ended else self._shortcut.take(data, at, out)
        except Halt as halt:
            self.fail(halt.failure)
        except RecursionError:
            self.fail(past(self._limits, "max_depth").failure)
        return len(data)

    def end_body(self, body: Any) -> bool:
        """Say that the one chunk fed, `body` when parsed, was all. False if it is no response."""
        return self._decoder.end_body(body)

    def fail(self, failure: Failure) -> None:
        """End the turn for a cause that no chunk shows, such as a lost connection."""
        self.ended = True
        self._draft.ending.fail(failure)

    def _read_object(self, chunk: object, out: list[Event]) -> None:
        self._shortcut.forget()
        self._draft.prose.may_split_pairs = True
        self._draft.ending.last_event = ""  # SDKs keep `[DONE]`.
        self._read(None if chunk is None else wire.from_sdk(chunk), None, out)

    def _read_odd_payload(self, payload: str | bytes, out: list[Event]) -> None:
        text = (payload if isinstance(payload, str) else payload.decode("latin-1")).strip()
        if text == "[DONE]":
            self._decoder.end()
            self.ended = True
        elif any(line and not line.startswith(":") for line in text.split("\n")):
            self._draft.prose.may_split_pairs = True
            self._read(wire.parse_exactly(payload), None, out)

    def _read(self, chunk: Any, payload: wire.Payload, out: list[Event]) -> None:
        if type(chunk) is not dict:
            if chunk is None:  # Some gateways' keep-alive.
                return
            raise unreadable("it is not a JSON object")
        if not self._knows_dialect:
            if chunk.get("choices"):
                self._knows_dialect = True
            elif chunk.get("type") in anthropic.OPENINGS:
                self._knows_dialect = True
                self._decoder = anthropic.AnthropicDecoder(self._draft, self._shortcut)
        self._decoder.read(chunk, payload, out)
        self.ended = self._draft.ending.closed

    def finish(self) -> list[Event]:
        """End the input. Returns the last events, `TurnFinished` last; nothing a second time."""
        out: list[Event] = []
        if not self.turn:
            self.ended = True
            self._draft.ending.names_calls = self.names_call_endings
            self.turn = self._draft.finish(self._decoder.usage(), self._decoder.echo(), out)
            out.append(TurnFinished(self.turn))
            self._shortcut.close()
        return out
