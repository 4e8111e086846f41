"""One turn's request and its attempts. All policy is here; the clients only move bytes."""

import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from glmstream.assembly import Assembler
from glmstream.client.body import BodyReader, heed_headers, json_or_text, note_lost_connection
from glmstream.client.compression import Inflater
from glmstream.client.endpoint import Endpoint
from glmstream.client.post import Head, Post, in_httpx
from glmstream.client.recording import record
from glmstream.client.request import Definitions, ModelOptions, build_body, check_options, encode
from glmstream.client.retry import is_retried_by_client, read_retry_after, retry_delay
from glmstream.core import (
    DEFAULT_LIMITS,
    Event,
    Failure,
    Message,
    Turn,
    TurnFinished,
    excerpt,
    provider_failure,
)

Feed = Callable[[bytes], list[Event] | None]
"""Takes a read, and gives its events, or None if it brought no progress."""

_HEADERS = {
    "Accept": "text/event-stream",
    "Accept-Encoding": "identity",  # Compression makes proxies hold chunks back.
    "Accept-Language": "en-US,en",  # Z.ai's errors are in Chinese otherwise.
    "Content-Type": "application/json",
}
_LINGER = 0.1  # After [DONE], for the body's last bytes: without them a connection is not reused.
_ERROR_BODY_BYTES = 2**16
# A run enforces `tool_choice` itself, and the list of tools has been narrowed to match.
_DISPENSABLE = ("tool_stream", "stream_options", "tool_choice")
_STALE_CONNECTIONS = 3  # Past that many in a row, it is this request that drops them.
_REQUEST_IDS = ("x-request-id", "request-id", "x-log-id")


@dataclass(frozen=True, slots=True)
class Settings:
    """What a client's exchanges share."""

    endpoint: Endpoint
    max_retries: int
    retry_delay: float
    stall_timeout: float
    finish_grace: float
    record_to: Path | None
    refused_fields: dict[str, set[str]] = field(default_factory=dict)
    """By model: behind one gateway, each may have a different server."""
    behind_litellm: set[str] = field(default_factory=set)
    """The models that have answered through it."""


class Exchange:
    """A driver calls `begin`, `accept`, the `Feed` that it returns, and `end` for each attempt."""

    def __init__(
        self,
        settings: Settings,
        model: str,
        messages: Iterable[Message],
        tools: Definitions | None,
        options: ModelOptions,
        is_taken: Callable[[str], bool] | None,
    ) -> None:
        check_options(options)
        self.settings = settings
        self.last_events: list[Event] = []
        self.turn: Turn | None = None
        self.patience = settings.stall_timeout
        """The seconds that the server has for its next progress. 0: stop reading."""
        self._options = options
        messages = list(messages) if isinstance(messages, Iterator) else messages
        # Some servers end a call that was asked for by name with `stop`, as LiteLLM ends a cut one.
        may_name_tool = model not in settings.behind_litellm
        provider = settings.endpoint.provider
        self._body = build_body(provider, model, messages, tools, options, may_name_tool)
        self._limits = options.get("limits", DEFAULT_LIMITS)
        self._model = model
        self._taken = is_taken or [
            call["id"] for m in messages for call in m.get("tool_calls") or ()
        ]
        self._ours = (self._body.keys() & _DISPENSABLE) - set(options.get("extra_body") or ())
        self._dropped = self._ours.intersection(settings.refused_fields.get(model, ()))
        self.max_retries = settings.max_retries
        self._retries = self._stale_connections = 0
        self._shown = False
        self._reset()

    def _reset(self) -> None:
        body = self._body
        self._assembler = Assembler(
            body.get("max_tokens") or body.get("max_completion_tokens"),
            self._limits,
            self._options.get("argument_deltas", False),
            self._taken,
        )
        self._reader = BodyReader(self._assembler, self._limits)
        self._response: Head | None = None
        self._was_stale = False
        self._error_body: bytearray | None = None
        self._recording: bytearray | None = None
        self._progress: tuple[int, bool, bool] = (0, False, False)
        self.patience = self.settings.stall_timeout

    def begin(self) -> Post:
        """The next attempt's request."""
        endpoint = self.settings.endpoint
        body = {name: value for name, value in self._body.items() if name not in self._dropped}
        given = {**_HEADERS, **endpoint.headers, **(self._options.get("extra_headers") or {})}
        headers = {name.lower(): value for name, value in given.items()}
        self._post = Post(endpoint.url, headers, encode(body), self.settings.stall_timeout)
        return self._post

    def accept(self, response: Head) -> Feed:
        """Take the response's head, and return what is to take its body."""
        self._response, headers = response, response.headers
        self._recording = bytearray() if self.settings.record_to else None
        feed: Feed = self._feed_turn
        if not 200 <= response.status_code < 300:
            feed = self._feed_error
            self._error_body = self._recording = bytearray()
            self.patience = min(self.patience, self.settings.finish_grace)
        elif self._dropped:
            self.settings.refused_fields.setdefault(self._model, set()).update(self._dropped)
        heed_headers(self._assembler, headers)
        if self._assembler.names_call_endings and not self.is_refused:
            self.settings.behind_litellm.add(self._model)
        if (encoding := headers.get("content-encoding", "").lower()) not in ("", "identity"):
            return partial(self._feed_compressed, Inflater(encoding), feed)
        return feed

    @property
    def is_refused(self) -> bool:
        """Whether the response is an error rather than a turn."""
        return self._error_body is not None

    def _feed_error(self, data: bytes) -> list[Event] | None:
        assert self._error_body is not None
        self._error_body += data
        if len(self._error_body) < _ERROR_BODY_BYTES:
            return None
        self.patience = 0
        return []

    def _feed_compressed(self, inflater: Inflater, feed: Feed, data: bytes) -> list[Event] | None:
        events = None
        try:
            for piece in inflater.pieces(data):
                if (more := feed(piece)) is not None:
                    events = events or []
                    events += more
                if not self.patience:
                    break
        except zlib.error as error:
            self.lose(OSError(f"the body could not be decompressed: {error}"))
            self.patience = 0
            return events or []
        return events

    def _feed_turn(self, data: bytes) -> list[Event] | None:
        assembler = self._assembler
        if assembler.ended:
            self.patience = 0
            return []
        if self._recording is not None:
            self._recording += data
        events = self._reader.feed(data)
        if events:
            self._shown = True
            if not (assembler.ended or assembler.has_reason):
                self.patience = self.settings.stall_timeout
                return events
        return self._note_progress(events)

    def _note_progress(self, events: list[Event]) -> list[Event] | None:
        """Progress may come without events: a finish reason, or a call that has no name yet."""
        assembler, settings = self._assembler, self.settings
        progress = (assembler.size, assembler.has_reason, assembler.ended)
        if not events and progress == self._progress:
            return None
        self._progress = progress
        grace = min(settings.finish_grace, settings.stall_timeout)
        self.patience = grace if assembler.has_reason else settings.stall_timeout
        if assembler.ended:
            self.patience = _LINGER
        return events

    def lose(self, error: Exception) -> None:
        """The connection failed."""
        if isinstance(error, in_httpx("ReadTimeout")):
            self.stall()
        elif self._error_body is None:
            # The server closed it as idle just as we took it up again, which is no fault.
            self._was_stale = bool(self._post.is_on_old_connection) and self._response is None
            note_lost_connection(self._assembler, error)

    def stall(self) -> None:
        """The server ran out of `patience`."""
        if self._error_body is None and not (self._assembler.ended or self._assembler.has_reason):
            message = (
                f"The model made no progress for {self.settings.stall_timeout:g} s. "
                "Ask again, or raise stall_timeout."
            )
            self._assembler.fail(Failure("stalled", message, retryable=True))

    def abandon(self) -> None:
        """The caller left before the turn ended."""
        if not self.turn:
            self._assembler.fail(Failure("interrupted", "The caller stopped reading the turn."))
            self._conclude()

    def end(self) -> float | None:
        """Close the attempt. Returns the seconds until the next one, or None if it was the last."""
        if self._was_stale and self._stale_connections < _STALE_CONNECTIONS:
            self._stale_connections += 1
            self._reset()
            return 0
        if self._error_body is not None:
            assert self._response is not None
            body = self.settings.endpoint.redact(bytes(self._error_body))
            status = self._response.status_code
            if status in (400, 404, 422) and self._drop_fields_named_in(body):
                self._reset()
                return 0
            throttles = self.settings.endpoint.provider.throttles
            self._assembler.fail(provider_failure(json_or_text(body), status, throttles))
        failure = self._conclude().error
        if not (failure and is_retried_by_client(failure, began=self._shown)):
            return None
        settings = self.settings
        delay = retry_delay(failure, self._retries, self.max_retries, settings.retry_delay)
        if delay is not None:
            self._reset()
            self.turn, self.last_events = None, []
            self._retries += 1
        return delay

    def _drop_fields_named_in(self, error_body: bytes) -> bool:
        """Go on without the fields that the server refuses, if we can."""
        words = re.sub(rb"[ -]", b"_", error_body.lower())
        named = {name for name in self._ours - self._dropped if name.encode() in words}
        self._dropped |= named
        return bool(named)

    def _conclude(self) -> Turn:
        *events, _ = self._reader.finish()
        turn = self._assembler.turn
        assert turn is not None
        if turn.echo:
            turn = replace(
                turn, echo=turn.echo | {"signed_by": self.settings.endpoint.provider.signer}
            )
        if turn.error:
            turn = replace(turn, error=self._describe(turn.error))
        self.turn, self.last_events = turn, [*events, TurnFinished(turn)]
        if self._recording and self.settings.record_to:
            record(self.settings.record_to, self.settings.endpoint.redact(bytes(self._recording)))
        return turn

    def _describe(self, failure: Failure) -> Failure:
        """Add what the response's head says, and take out the key."""
        if self._response is not None:
            headers = self._response.headers
            request_id = next(filter(None, map(headers.get, _REQUEST_IDS)), None)
            failure = replace(
                failure,
                status=self._response.status_code,
                request_id=excerpt(request_id, 128) if request_id else failure.request_id,
                retry_after=read_retry_after(headers),
            )

        def hide(text: str) -> str:
            return self.settings.endpoint.redact(text.encode()).decode()

        return replace(
            failure,
            message=hide(failure.message),
            code=failure.code and hide(failure.code),
            request_id=failure.request_id and hide(failure.request_id),
        )
