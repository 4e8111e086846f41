"""Requests in and event streams out."""

import asyncio
from collections.abc import AsyncGenerator, Iterable, Mapping
from contextlib import aclosing, suppress
from typing import Any

import orjson
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from glmstream.core import Event
from glmstream.frontends import BaseEncoder, RequestError, broken_off
from glmstream.web.worker import logger


def require_json(request: Request) -> None:
    """Another site's page cannot send this content type without the browser asking first."""
    media_type = request.headers.get("content-type", "").partition(";")[0]
    if media_type.strip().lower() != "application/json":
        raise RequestError("The content type must be application/json.", 415)


async def read_json(request: Request, max_bytes: int) -> Any:
    """The request's body."""
    require_json(request)
    body = bytearray()
    try:
        async for data in request.stream():
            body += data
            if len(body) > max_bytes:
                raise RequestError(f"The request is larger than {max_bytes:,} bytes.", 413)
        return orjson.loads(body)
    except (orjson.JSONDecodeError, ClientDisconnect) as error:
        raise RequestError(f"The body is not valid JSON: {error}") from None


class EventResponse(Response):
    """Sends a run's events until they end or the browser goes, with heartbeats in between."""

    def __init__(
        self,
        batches: AsyncGenerator[list[Event], None],
        encoder: BaseEncoder,
        headers: Mapping[str, str],
        heartbeat_seconds: float,
        preface: Iterable[Event] = (),
    ) -> None:
        self.status_code, self.background = 200, None
        self.init_headers(headers)
        self._batches, self._encoder, self._preface = batches, encoder, preface
        self._heartbeat_seconds = heartbeat_seconds

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Serve the response."""
        await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
        pump = asyncio.create_task(self._pump(send))
        tasks = (pump, asyncio.create_task(_disconnected(receive)))
        try:
            with suppress(OSError):  # How some servers say that the browser has gone.
                while not await self._wait_a_beat(tasks):
                    await send(_body(b": keep-alive\n\n"))
                if pump.done():
                    pump.result()
                    await send({"type": "http.response.body"})
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def _wait_a_beat(self, tasks: Iterable[asyncio.Task[None]]) -> bool:
        done, _ = await asyncio.wait(
            tasks, timeout=self._heartbeat_seconds, return_when=asyncio.FIRST_COMPLETED
        )
        return bool(done)

    async def _pump(self, send: Send) -> None:
        encode = self._encoder.encode
        await send(_body(encode(self._preface)))
        async with aclosing(self._batches) as batches:
            while True:
                try:
                    frames = encode(await anext(batches))
                except StopAsyncIteration:
                    return
                except Exception:  # Browsers take a body that just stops for success.
                    logger.exception("A run could not be followed")
                    await send(_body(encode([broken_off("The run could not be followed.")])))
                    return
                if frames:
                    await send(_body(frames))


def _body(data: bytes) -> dict[str, Any]:
    return {"type": "http.response.body", "body": data, "more_body": True}


async def _disconnected(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
