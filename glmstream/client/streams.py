"""One turn over HTTP: thin sync and async drivers around `Exchange`."""

import asyncio
import math
import time
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Generator, Iterator
from contextlib import aclosing, closing
from typing import Self

from glmstream.client.exchange import Exchange
from glmstream.client.pools import AsyncPools, SyncPool
from glmstream.client.post import wire_errors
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

    def __init__(self, exchange: Exchange, pool: SyncPool) -> None:
        super().__init__(exchange)
        self._batches = _drive(exchange, pool)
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

    def __init__(self, exchange: Exchange, pools: AsyncPools) -> None:
        super().__init__(exchange)
        self._batches = _adrive(exchange, pools)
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

    async def attempt(self, show: Callable[[list[Event]], Awaitable[None]]) -> Turn:
        """`forward` for a caller with retries of its own: one attempt, read at `show`'s pace."""
        self._exchange.max_retries = 0
        try:
            async with aclosing(self._batches) as batches:
                async for events in batches:
                    await show(events)
        finally:
            self._exchange.abandon()
        await show(self._exchange.last_events)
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


def _drive(exchange: Exchange, pool: SyncPool) -> Generator[list[Event], None, None]:
    """Each read's events, after an empty batch that says the server has accepted the request."""
    while True:
        dog = SocketWatchdog()
        try:
            response, reads = pool.send(exchange.begin())
            with closing(response):
                dog.guard(response)
                feed = exchange.accept(response)
                if not exchange.is_refused:
                    yield []
                dog.allow(exchange.patience)
                for data in reads:
                    if (events := feed(data)) is not None:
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


async def _adrive(exchange: Exchange, pools: AsyncPools) -> AsyncGenerator[list[Event], None]:
    """Each read's events, after an empty batch that says the server has accepted the request."""
    pool = await pools.get()
    loop = asyncio.get_running_loop()
    while True:
        dog = TaskWatchdog()
        try:
            dog.task = asyncio.current_task(loop)
            dog.allow(exchange.patience)
            response, reads = await pool.send(exchange.begin())
            async with aclosing(response):
                feed = exchange.accept(response)
                if not exchange.is_refused:
                    dog.deadline = math.inf
                    yield []
                dog.task = asyncio.current_task(loop)
                dog.allow(exchange.patience)
                async for data in reads:
                    if (events := feed(data)) is not None:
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
