"""A run's events as a response."""

from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing, suppress
from functools import partial
from typing import Any

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from glmstream.core import Event
from glmstream.frontends import BaseEncoder, broken_off
from glmstream.web.hosting import logger
from glmstream.web.http import attended


class EventResponse(Response):
    """Sends a run's events until they end or the browser goes, with heartbeats in between."""

    def __init__(
        self,
        batches: AsyncGenerator[list[Event], None],
        encoder: BaseEncoder,
        headers: Mapping[str, str],
        heartbeat_seconds: float,
    ) -> None:
        self.status_code, self.background = 200, None
        self.init_headers(headers)
        self._batches, self._encoder = batches, encoder
        self._heartbeat_seconds = heartbeat_seconds

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Serve the response."""
        await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
        beat = partial(send, _body(b": keep-alive\n\n"))
        with suppress(OSError):  # How some servers say that the browser has gone.
            await attended(self._pump(send), receive, beat, self._heartbeat_seconds)
            await send({"type": "http.response.body"})

    async def _pump(self, send: Send) -> None:
        encode = self._encoder.encode
        await send(_body(encode(())))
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
