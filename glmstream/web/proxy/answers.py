"""What the caller is sent. The head waits for the first bytes, so an error keeps its status."""

import time
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

from starlette.types import Send

from glmstream.core import ContentDelta, Event, Failure, Message, ReasoningDelta, Turn, dumps
from glmstream.frontends import SSE_HEADERS, completions
from glmstream.web.proxy.request import Question

_JSON_HEADERS = {"content-type": "application/json", "cache-control": "no-store"}


class Answer(ABC):
    """One response, over however many attempts."""

    _headers: Mapping[str, str]

    def __init__(self, question: Question, send: Send) -> None:
        self.begun = False
        """Whether the status has gone out."""
        self.has_text = False
        """Whether the caller holds text, which another attempt could not take back."""
        self._question = question
        self._completion = completions.Completion(question.model, time.time())
        self._send = send

    @abstractmethod
    async def show(self, events: list[Event]) -> None:
        """Pass on what the model is saying."""

    @abstractmethod
    async def beat(self) -> None:
        """Send something that means nothing."""

    @abstractmethod
    def start_over(self) -> None:
        """Another attempt follows."""

    @abstractmethod
    async def succeed(self, turn: Turn) -> None:
        """End with a turn that is whole, or that the output limit cut."""

    @abstractmethod
    async def _fail_late(self, error: Message) -> None: ...

    async def fail(self, failure: Failure) -> None:
        """End with an error."""
        error = completions.error_of(failure, failure.message)
        if self.begun:
            await self._fail_late(error)
            return
        headers = _JSON_HEADERS | completions.headers_of(failure)
        await self._begin(completions.status_of(failure), headers)
        await self._write(dumps(error), last=True)

    async def _begin(self, status: int, headers: Mapping[str, str]) -> None:
        self.begun = True
        raw = [(name.encode(), value.encode()) for name, value in headers.items()]
        await self._send({"type": "http.response.start", "status": status, "headers": raw})

    async def _write(self, data: bytes, *, last: bool = False) -> None:
        if not self.begun:
            await self._begin(200, self._headers)
        await self._send({"type": "http.response.body", "body": data, "more_body": not last})


class StreamedAnswer(Answer):
    """Reasoning and text as they come; calls at the end, each in one chunk."""

    _headers = SSE_HEADERS

    def __init__(self, question: Question, send: Send) -> None:
        super().__init__(question, send)
        self._has_reasoning = False
        self._gap = ""
        """Goes between two attempts' reasoning."""
        self._blank: list[str] = []
        """Held back until text follows: GLM's line break before a call must not cost the retry."""

    async def show(self, events: list[Event]) -> None:
        """Send the reasoning and the text."""
        frames, delta = [], self._completion.delta
        for event in events:
            if type(event) is ReasoningDelta:
                frames.append(delta({"reasoning_content": self._gap + event.text}))
                self._has_reasoning, self._gap = True, ""
            elif type(event) is ContentDelta:
                if self.has_text:
                    frames.append(delta({"content": event.text}))
                else:
                    self._blank.append(event.text)
                    if not event.text.isspace():
                        self.has_text = True
                        frames.append(delta({"content": "".join(self._blank)}))
        if frames:
            await self._write(b"".join(frames))

    async def beat(self) -> None:
        """An empty chunk, since a client that times its chunks never sees a comment."""
        await self._write(self._completion.delta({}))

    def start_over(self) -> None:
        """The next reasoning starts a paragraph."""
        self._blank, self._gap = [], "\n\n" if self._has_reasoning else ""

    async def succeed(self, turn: Turn) -> None:
        """Send what has not streamed."""
        rest = _extras(turn) | _present(content="" if self.has_text else turn.content)
        deltas = [rest] if rest else []
        deltas += ({"tool_calls": [{"index": n, **call}]} for n, call in enumerate(_calls(turn)))
        frames = b"".join(map(self._completion.delta, deltas))
        wanted = self._question.include_usage
        ending = self._completion.ending(_finish_reason(turn), turn.usage, include_usage=wanted)
        await self._write(frames + ending, last=True)

    async def _fail_late(self, error: Message) -> None:
        await self._write(completions.frame(error), last=True)


class WholeAnswer(Answer):
    """One JSON body. It shows nothing early, so any attempt can be made again."""

    _headers = _JSON_HEADERS

    async def show(self, events: list[Event]) -> None:
        """Nothing is shown before the end."""

    async def beat(self) -> None:
        """JSON may start with white space."""
        await self._write(b"\n")

    def start_over(self) -> None:
        """There is nothing to take back."""

    async def succeed(self, turn: Turn) -> None:
        """Send the completion."""
        message = {"role": "assistant", "content": turn.content, **_extras(turn)}
        message |= _present(reasoning_content=turn.reasoning, tool_calls=_calls(turn))
        body = self._completion.whole(message, _finish_reason(turn), turn.usage)
        await self._write(dumps(body), last=True)

    async def _fail_late(self, error: Message) -> None:
        # Under a 200, SDKs take any JSON for a completion. An unfinished response makes the server
        # break the connection; the open brace is for HTTP/1.0 hops, where that means "the end".
        await self._write(dumps(error).removesuffix(b"}"))


def _finish_reason(turn: Turn) -> str:
    if turn.outcome == "tool_calls":
        return "tool_calls"
    return "stop" if turn.outcome == "answer" and not turn.unfinished else "length"


def _calls(turn: Turn) -> list[Message]:
    """Names and arguments in the model's own spelling, since it is the caller that runs them."""
    return [
        {"id": c.id, "type": "function", "function": {"name": c.name, "arguments": c.text or "{}"}}
        for c in turn.tool_calls
    ]


def _extras(turn: Turn) -> Message:
    """What the provider's own search found, and what it wants back, such as signed reasoning."""
    pages = [
        {"url": s.url, "title": s.title, "start_index": 0, "end_index": 0} for s in turn.sources
    ]
    citations = [{"type": "url_citation", "url_citation": page} for page in pages]
    return _present(annotations=citations) | turn.echo


def _present(**fields: Any) -> Message:
    return {name: value for name, value in fields.items() if value}
