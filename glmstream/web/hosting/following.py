"""A run's events, wherever it is hosted: from its log if that is here, or else from the store."""

import asyncio
import math
import time
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated

from pydantic import Field, TypeAdapter

from glmstream.core import Event, LaggedError, RunFinished
from glmstream.frontends import broken_off
from glmstream.web.chats import Chat, hand_over
from glmstream.web.hosting.hosted import WORKER_LOST, Signal, patiently
from glmstream.web.hosting.settings import Settings
from glmstream.web.hosting.worker import TICK, Worker
from glmstream.web.stores import LogEntry

_EVENTS: TypeAdapter[list[Event]] = TypeAdapter(list[Annotated[Event, Field(discriminator="type")]])
_PATIENT_TICKS = 50


@dataclass(frozen=True, slots=True)
class Tab:
    """A follower that runs the browser tools that it is told of."""

    key: str
    has: Collection[str] = ()
    """Calls that it was given before, and may be told of again."""


class Following:
    """Gives runs' events to their followers."""

    def __init__(
        self, settings: Settings, worker: Worker, read: Callable[[str], Awaitable[Chat]]
    ) -> None:
        self.closes_at = math.inf
        """When a worker that is shutting down stops following the runs of others."""
        self._settings, self._store = settings, settings.store
        self._worker, self._read = worker, read

    async def has_events(self, run: str, after: int) -> bool:
        """Whether `follow` has anything real to tell."""
        return await self._worker.is_alive(run) or bool(await self._store.read(run, after))

    async def follow(
        self, run: str, after: int = 0, tab: Tab | None = None
    ) -> AsyncGenerator[list[Event], None]:
        """A run's events after number `after`, in batches, always ending in `RunFinished`."""
        ending = None
        if hosted := self._worker.runs.get(run):
            events = hosted.run.subscribe(after)
            with suppress(LaggedError):  # The store has what has left the log.
                while (batch := await events.next_batch()) and type(batch[-1]) is not RunFinished:
                    yield batch
                if batch[:-1]:
                    yield batch[:-1]
                ending = await asyncio.shield(hosted.feed.ending)
            after = events.position
        if not ending:
            async for batch in self._follow_in_store(run, after, tab.key if tab else None):
                if isinstance(last := batch[-1], RunFinished):
                    ending, batch = last, batch[:-1]
                if batch:
                    yield batch
        ending = ending or broken_off(WORKER_LOST)
        yield [await self.for_one_tab(tab, ending) if tab else ending]

    async def for_one_tab(self, tab: Tab, ending: RunFinished) -> RunFinished:
        """Every tab runs the browser tools that it is told of, so only the first is told."""
        pending = ending.result.pending
        if not (wanted := [each.id for each in pending if each.needs == "output"]):
            return ending
        while ours := hand_over(chat := await self._read(tab.key), wanted):
            if await chat.commit():
                break
        ours.update(tab.has)
        told = tuple(each for each in pending if each.needs == "approval" or each.id in ours)
        return RunFinished(replace(ending.result, pending=told))

    async def _follow_in_store(
        self, run: str, after: int, key: str | None
    ) -> AsyncIterator[list[Event]]:
        async def poll() -> tuple[bool, list[LogEntry]]:
            # In this order: a run stores its last events before it lets go.
            return await self._worker.is_alive(run), await self._store.read(run, after)

        # Nobody has acted yet, so a worker that only stalls gets time to retake its lease.
        patience = min(self._settings.lease_seconds / 2, _PATIENT_TICKS * TICK)
        heard_at = time.monotonic()
        await self._worker.signal(run, Signal.FOLLOW)
        while time.monotonic() < self.closes_at:
            alive, entries = await patiently(poll, self._settings.lease_seconds)
            for entry in entries:
                batch = _EVENTS.validate_json(entry.data)[after - entry.last :]
                after, is_last = entry.last, isinstance(batch[-1], RunFinished)
                yield batch
                if is_last:
                    return
            if alive or entries:
                heard_at = time.monotonic()
            elif time.monotonic() > heard_at + patience:
                if not key:
                    return
                # This ends the run, so that a reload says what we will. Then look once more.
                await patiently(partial(self._read, key), self._settings.lease_seconds)
                if not any(await patiently(poll, self._settings.lease_seconds)):
                    return
            if not entries:
                await asyncio.sleep(TICK)
