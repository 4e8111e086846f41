"""One turn over HTTP: thin sync and async drivers around `Exchange`."""

import asyncio
import math
import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Generator, Iterator
from contextlib import aclosing, closing
from typing import Any, Self

import httpx

from glmstream.client.body import wire_errors
from glmstream.client.exchange import Exchange
from glmstream.client.pools import AsyncPools, SyncPool
from glmstream.client.watchdog import SocketWatchdog, TaskWatchdog
from glmstream.core import ConfigurationError, Event, Turn, raise_if_failed


class _BaseStream:
    def __init__(self, exchange: Exchange) -> None:
        self._exchange = exchange

    @property
    def turn(self) -> Turn:
        """The turn, once it has ended or the block has been left."""
        if self._exchange.turn is None:
            raise ConfigurationError("The turn has not ended yet: read the stream first.")
        return self._exchange.turn


class Stream(_BaseStream):
    """One turn's events. Entering sends the request; leaving closes the connection."""

    def __init__(self, exchange: Exchange, http: httpx.Client | SyncPool) -> None:
        super().__init__(exchange)
        self._batches = _drive(exchange, http)
        self._events = _flatten(self._batches, exchange)

    def __enter__(self) -> Self:
        next(self._batches, None)
        raise_if_failed(self._exchange.turn)
        return self

    def __exit__(self, *_: object) -> None:
        self._batches.close()
        self._exchange.abandon()

    def __iter__(self) -> Iterator[Event]:
        return self._events


class AsyncStream(_BaseStream):
    """`Stream` for async code."""

    def __init__(self, exchange: Exchange, http: httpx.AsyncClient | AsyncPools) -> None:
        super().__init__(exchange)
        self._batches = _adrive(exchange, http)
        self._events = _aflatten(self._batches, exchange)

    async def __aenter__(self) -> Self:
        await anext(self._batches, None)
        raise_if_failed(self._exchange.turn)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._events.aclose()
        await self._batches.aclose()
        self._exchange.abandon()

    def __aiter__(self) -> AsyncIterator[Event]:
        return self._events

    async def forward(self, emit: Callable[[list[Event]], bool]) -> Turn:
        """Instead of a block: hand each read's events to `emit`, `TurnFinished` even if cancelled.

        When `emit` returns True, other tasks get a turn. A failed turn is returned, not raised.
        """
        try:
            async with aclosing(self._batches) as batches:
                async for events in batches:
                    if emit(events):
                        await asyncio.sleep(0)
        finally:
            self._exchange.abandon()
            emit(self._exchange.last_events)
        return self.turn


def _flatten(batches: Iterator[list[Event]], exchange: Exchange) -> Iterator[Event]:
    for events in batches:
        yield from events
    yield from exchange.last_events
    raise_if_failed(exchange.turn)


async def _aflatten(
    batches: AsyncIterator[list[Event]], exchange: Exchange
) -> AsyncGenerator[Event, None]:
    async for events in batches:
        for event in events:
            yield event
    for event in exchange.last_events:
        yield event
    raise_if_failed(exchange.turn)


def _plain_body(response: httpx.Response) -> Any:
    """The transport's own reads, if there is nothing to decompress. httpx's layers are not free."""
    is_plain = "content-encoding" not in response.headers and not response.is_stream_consumed
    return response.stream if is_plain else None


def _drive(exchange: Exchange, pool: httpx.Client | SyncPool) -> Generator[list[Event], None, None]:
    """Each read's events, after an empty batch that says the server has accepted the request."""
    http = pool.http if isinstance(pool, SyncPool) else pool
    while True:
        dog = SocketWatchdog()
        request = exchange.begin(http, read=exchange.patience)
        try:
            with closing(http.send(request, stream=True, follow_redirects=False)) as response:
                dog.guard(response)
                if exchange.accept(response):
                    yield []
                dog.allow(exchange.patience)
                for data in _plain_body(response) or response.iter_bytes():
                    if (events := exchange.feed(data)) is not None:
                        dog.deadline = math.inf
                        yield events
                        if not exchange.patience:
                            break
                        dog.allow(exchange.patience)
                    elif time.monotonic() > dog.deadline:  # There may be no socket to shut down.
                        dog.expired = True
                        break
        except wire_errors() as error:
            if not dog.expired:
                exchange.lose(error)
        finally:
            dog.stop()
        if dog.expired:
            exchange.stall()
        if (delay := exchange.end()) is None:
            return
        time.sleep(delay)


async def _adrive(
    exchange: Exchange, pool: httpx.AsyncClient | AsyncPools
) -> AsyncGenerator[list[Event], None]:
    """Each read's events, after an empty batch that says the server has accepted the request."""
    http = await pool.get() if isinstance(pool, AsyncPools) else pool
    loop = asyncio.get_running_loop()
    while True:
        dog = TaskWatchdog()
        request = exchange.begin(http, read=None)
        try:
            dog.task = asyncio.current_task(loop)
            dog.allow(exchange.patience)
            response = await http.send(request, stream=True, follow_redirects=False)
            async with aclosing(response):
                if exchange.accept(response):
                    dog.deadline = math.inf
                    yield []
                dog.task = asyncio.current_task(loop)
                dog.allow(exchange.patience)
                async for data in _plain_body(response) or response.aiter_bytes():
                    if (events := exchange.feed(data)) is not None:
                        dog.deadline = math.inf
                        yield events
                        if not exchange.patience:
                            break
                        dog.task = asyncio.current_task(loop)  # `wait_for` reads in a new task.
                        dog.allow(exchange.patience)
        except asyncio.CancelledError:
            if not (dog.expired and dog.task) or dog.task.uncancel():
                raise
            exchange.stall()
        except wire_errors() as error:
            exchange.lose(error)
        finally:
            dog.stop()
        if (delay := exchange.end()) is None:
            return
        await asyncio.sleep(delay)
