"""Posts through aiohttp, since httpx's async pool does work quadratic in its connections.

aiohttp is slow to import, so this module is imported late.
"""

import asyncio
import ssl
from types import SimpleNamespace
from typing import Self, cast

import aiohttp

from glmstream.client.post import CONNECT_TIMEOUT, Post

_MOST_UNREAD = 2**16


class AiohttpPool:
    """The connections of one event loop."""

    def __init__(self, tls: ssl.SSLContext, proxy: str | None) -> None:
        tracing = aiohttp.TraceConfig()
        tracing.on_connection_reuseconn.append(_note_reuse)
        self._proxy = proxy
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, ssl=tls),
            timeout=aiohttp.ClientTimeout(connect=CONNECT_TIMEOUT),
            cookie_jar=aiohttp.DummyCookieJar(),
            trace_configs=[tracing],
            auto_decompress=False,
        )

    async def send(self, post: Post) -> tuple["Response", "Response"]:
        """The response, which is also its own reads."""
        head = await self._session.post(
            str(post.url),
            data=post.content,
            headers=post.headers,
            proxy=self._proxy,
            allow_redirects=False,
            trace_request_ctx={"post": post},
        )
        response = Response(head)
        return response, response

    async def aclose(self) -> None:
        """Close every connection."""
        await self._session.close()


async def _note_reuse(_: object, context: SimpleNamespace, __: object) -> None:
    context.trace_request_ctx["post"].is_on_old_connection = True


class Response(asyncio.Protocol):
    """Stands between the socket and aiohttp until the body ends, and takes each piece at once.

    Left to itself, aiohttp never wakes a reader when the chunk framing breaks. And when the
    connection breaks it raises in place of the bytes that it holds, which may be the turn's end.
    """

    def __init__(self, response: aiohttp.ClientResponse) -> None:
        self.status_code, self.headers = response.status, response.headers
        self._response, self._content = response, response.content
        self._loop = asyncio.get_running_loop()
        self._unread = b""
        self._arrival: asyncio.Future[None] | None = None
        self._transport: asyncio.Transport | None = None
        """None once no more can come."""
        transport = response.connection and response.connection.transport
        if transport and not transport.is_closing():
            self._transport, self._aiohttp = (
                transport,
                cast(asyncio.Protocol, transport.get_protocol()),
            )
            transport.set_protocol(self)
            self._content.on_eof(self._step_aside)
        self._collect()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> bytes:
        while not (data := self._unread):
            if not self._transport:
                if self._content.is_eof():
                    raise StopAsyncIteration
                raise aiohttp.ClientPayloadError("the body was cut short, or is not valid HTTP")
            self._arrival = self._loop.create_future()
            await self._arrival
        self._unread = b""
        if len(data) > _MOST_UNREAD and self._transport:
            self._transport.resume_reading()
        return data

    async def aclose(self) -> None:
        """Close the connection, unless it has gone back to the pool."""
        self._step_aside()
        self._response.close()

    def data_received(self, data: bytes) -> None:
        """Let aiohttp parse `data`."""
        self._aiohttp.data_received(data)
        self._collect()

    def connection_lost(self, exc: Exception | None) -> None:
        """Let aiohttp judge whether the body was whole."""
        self._transport = None
        self._aiohttp.connection_lost(exc)
        self._collect()

    def pause_writing(self) -> None:
        """A server may answer while the request is still being sent."""
        self._aiohttp.pause_writing()

    def resume_writing(self) -> None:
        """See `pause_writing`."""
        self._aiohttp.resume_writing()

    def _collect(self) -> None:
        content = self._content
        while not content.exception() and (data := content.read_nowait()):
            self._unread += data
        if content.exception():
            self._step_aside()
        elif len(self._unread) > _MOST_UNREAD and self._transport:
            self._transport.pause_reading()
        if self._arrival and not self._arrival.done():
            self._arrival.set_result(None)

    def _step_aside(self) -> None:
        if self._transport:
            self._transport.set_protocol(self._aiohttp)
            self._transport = None
