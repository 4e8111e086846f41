"""The scripted model, as an httpx transport and as an ASGI app."""

import asyncio
import json
import time
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, MutableMapping
from contextlib import closing, contextmanager, suppress
from typing import Any

import httpx

from glmstream.client import AsyncClient, Client
from glmstream.testing import anthropic, completions, rules, wire
from glmstream.testing.script import Drop, HTTPError, Recording, Reply, Scripted

Responder = Callable[[dict[str, Any]], Scripted]
_Asgi = MutableMapping[str, Any]


class FakeGLM(httpx.BaseTransport, httpx.AsyncBaseTransport):
    """A model that speaks Z.ai's wire format, and refuses what real servers refuse.

    At a path that ends in `/v1/messages` it speaks Anthropic's dialect.

    Args:
        script: What to do with each request, in order.
        respond: Once the script has run out, `respond(request_body)` decides.
        delay: Seconds before each chunk.
        fragment_size: Characters in each chunk.
        context_window: The most prompt tokens that a request may have.
        images: False to refuse images, as text-only models do.
    """

    def __init__(
        self,
        *script: Scripted,
        respond: Responder | None = None,
        delay: float = 0,
        fragment_size: int = 4,
        context_window: int | None = None,
        images: bool = True,
    ) -> None:
        self.script = deque(script)
        """What is left of the script. It may be added to."""
        self.requests: list[dict[str, Any]] = []
        """The body of every request, refused ones too."""
        self.open_streams = 0
        """Responses that the client has neither finished nor closed."""
        self._respond = respond
        self._delay = delay
        self._fragment_size = fragment_size
        self._context_window = context_window
        self._images = images

    def client(self, **options: Any) -> Client:
        """A `Client` that talks to this model, and retries without waiting."""
        return Client(http_client=httpx.Client(transport=self), **_CLIENT_OPTIONS | options)

    def async_client(self, **options: Any) -> AsyncClient:
        """An `AsyncClient` that talks to this model, and retries without waiting."""
        http = httpx.AsyncClient(transport=self)
        return AsyncClient(http_client=http, **_CLIENT_OPTIONS | options)

    def _answer(self, path: str, body: bytes) -> wire.Response | None:
        """None to drop the connection."""
        dialect: wire.Dialect = anthropic if path.endswith("/v1/messages") else completions
        try:
            request, prompt_tokens = self._admit(dialect, body)
        except rules.Refusal as refusal:
            error = HTTPError(400, refusal.code, f"FakeGLM refuses: {refusal}")
            return wire.error_response(dialect, error)
        match self._next(request):
            case Drop():
                return None
            case HTTPError() as error:
                return wire.error_response(dialect, error)
            case Recording() as recording:
                return wire.replay(recording, self._delay)
            case str() | Reply() as entry:
                reply = Reply(entry) if isinstance(entry, str) else entry
                whole = not dialect.streams_arguments(request)
                take = wire.take_of(reply, self._fragment_size, prompt_tokens, whole_calls=whole)
                return wire.reply_response(dialect, reply, take, request, self._delay)
            case other:
                raise TypeError(f"FakeGLM cannot play a {type(other).__name__}")

    def _admit(self, dialect: wire.Dialect, body: bytes) -> tuple[dict[str, Any], int]:
        """The request and its size in tokens, or a `Refusal`."""
        try:
            self.requests.append(request := json.loads(body))
            plain = dialect.as_completions(request)
            rules.check(plain, self._context_window, self._images)
            return request, rules.prompt_tokens(plain)
        except (KeyError, TypeError, AttributeError, ValueError) as error:
            raise rules.Refusal(f"a field is missing or malformed: {error}") from None

    def _next(self, request: dict[str, Any]) -> Scripted:
        if self.script:
            return self.script.popleft()
        if self._respond:
            return self._respond(request)
        return HTTPError(400, "1214", f"FakeGLM has no reply left for request {len(self.requests)}")

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        """Serve an `httpx.Client`."""
        if not (response := self._answer(request.url.path, request.read())):
            raise httpx.RemoteProtocolError("Server disconnected without sending a response.")
        stream = _Body(self, response.body)
        return httpx.Response(response.status, headers=response.headers, stream=stream)

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        """Serve an `httpx.AsyncClient`."""
        await request.aread()
        return self.handle_request(request)

    async def __call__(
        self,
        scope: _Asgi,
        receive: Callable[[], Awaitable[_Asgi]],
        send: Callable[[_Asgi], Awaitable[None]],
    ) -> None:
        """Serve any path over ASGI. ASGI cannot drop a connection, so `Drop` is a bare 502."""
        if scope["type"] != "http":
            return
        body, more = b"", True
        while more:
            message = await receive()
            body, more = body + message.get("body", b""), message.get("more_body", False)
        response = self._answer(scope["path"], body) or wire.Response([], 502, {})
        headers = [(name.encode(), value.encode()) for name, value in response.headers.items()]
        await send({"type": "http.response.start", "status": response.status, "headers": headers})
        with closing(_Body(self, response.body)) as stream:
            async with asyncio.TaskGroup() as tasks:
                sending = tasks.create_task(_send_body(stream, send))
                gone = tasks.create_task(_wait_for(receive))
                sending.add_done_callback(lambda _: gone.cancel())
                gone.add_done_callback(lambda _: sending.cancel())


async def _send_body(stream: "_Body", send: Callable[[_Asgi], Awaitable[None]]) -> None:
    # Leaving a response unfinished makes the server break the connection.
    with suppress(httpx.ReadError):
        async for data in stream:
            await send({"type": "http.response.body", "body": data, "more_body": True})
        await send({"type": "http.response.body"})


async def _wait_for(disconnect: Callable[[], Awaitable[_Asgi]]) -> None:
    await disconnect()


_CLIENT_OPTIONS: dict[str, Any] = {
    "api_key": "fake",
    "base_url": "http://fake-glm.invalid",
    "provider": "zai",
    "retry_delay": 0,
}


class _Body(httpx.SyncByteStream, httpx.AsyncByteStream):
    def __init__(self, fake: FakeGLM, beats: Iterable[wire.Beat]) -> None:
        self._fake, self._beats = fake, beats
        fake.open_streams += 1

    def __iter__(self) -> Iterator[bytes]:
        with _reset_as_httpx_error():
            for beat in self._beats:
                if isinstance(beat, bytes):
                    yield beat
                elif beat:
                    time.sleep(beat)

    async def __aiter__(self) -> AsyncIterator[bytes]:
        with _reset_as_httpx_error():
            for beat in self._beats:
                if isinstance(beat, bytes):
                    yield beat
                else:
                    await asyncio.sleep(beat)

    def close(self) -> None:
        self._fake.open_streams -= 1

    async def aclose(self) -> None:
        self.close()


@contextmanager
def _reset_as_httpx_error() -> Iterator[None]:
    try:
        yield
    except ConnectionResetError as error:
        raise httpx.ReadError(str(error)) from None
