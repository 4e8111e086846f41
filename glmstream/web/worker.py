"""The runs that this process is hosting. They belong to no connection."""

import asyncio
import logging
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from glmstream.agent import Agent, EventLog
from glmstream.core import Decision, Event, Message, RunFinished, RunResult, dumps
from glmstream.frontends import broken_off
from glmstream.web.chat import Chat, last_reply
from glmstream.web.records import Record
from glmstream.web.store import LogEntry, Store

logger = logging.getLogger("glmstream.web")
TICK = 0.1
"""Seconds between a worker's writes to the event logs, and between other workers' reads."""
_LARGEST_ENTRY = 1024


class HostedRun:
    """A run, its chat and its events. Followers on this worker read `log`; others, the store."""

    def __init__(
        self, agent: Agent, record: Record, chat: Chat, decisions: Mapping[str, Decision], deps: Any
    ) -> None:
        self.id = chat.runs[-1]
        self.record, self.chat = record, chat
        self.log = EventLog()
        self.unstored: list[Event] = []
        self.stored = 0
        self.run = agent.stream(
            chat.messages, decisions, deps, conversation_id=record.key, checkpoint=self._checkpoint
        )

    async def _checkpoint(self, messages: list[Message]) -> None:
        if not await self.record.save(self.chat.at_checkpoint(messages)):
            raise RuntimeError("The run lost its lease, and its chat has moved on.")

    def entries(self) -> Iterator[LogEntry]:
        """The events that the store has yet to get."""
        for start in range(0, len(self.unstored), _LARGEST_ENTRY):
            events = self.unstored[start : start + _LARGEST_ENTRY]
            yield LogEntry(self.id, self.stored + start + len(events), dumps(events))


class Worker:
    """Drives runs to their end, and talks to the store once a tick for all of them together."""

    def __init__(self, store: Store, lease_seconds: float, approval_seconds: float) -> None:
        self.runs: dict[str, HostedRun] = {}
        self._store = store
        self._lease_seconds = lease_seconds
        self._approval_seconds = approval_seconds
        self._tasks: set[asyncio.Task[None]] = set()
        self._ticker: asyncio.Task[None] | None = None

    def host(self, hosted: HostedRun) -> None:
        """Start a run that has its lease and has claimed its chat."""
        self.runs[hosted.id] = hosted
        self._tasks.add(task := asyncio.create_task(self._drive(hosted)))
        task.add_done_callback(self._tasks.discard)
        if not self._ticker or self._ticker.done():
            self._ticker = asyncio.create_task(self._tick())

    async def _drive(self, hosted: HostedRun) -> None:
        last: list[Event] = []
        try:
            async with hosted.run:
                events = aiter(hosted.run)
                while not isinstance((batch := await events.next_batch())[-1], RunFinished):
                    hosted.unstored += batch
                    hosted.log.publish(batch)
                last = batch[:-1]
        finally:
            await self._finish(hosted, last)

    async def _finish(self, hosted: HostedRun, last: list[Event]) -> None:
        """Nobody hears of the ending until the chat is stored and free for their next request."""
        ending = broken_off("The conversation could not be stored.")
        try:
            with _logged("A chat could not be stored"):
                ending = await self._store_chat(hosted, hosted.run.result) or ending
            hosted.unstored += [*last, ending]
            with _logged("A run's ending could not be stored"):
                await self._store.append(list(hosted.entries()))
                await self._store.release(hosted.record.user, hosted.id)
        finally:
            del self.runs[hosted.id]
            hosted.log.publish([*last, ending], last=True)
            del hosted.run  # It refers back to us, and would keep its events until a collection.

    async def _store_chat(self, hosted: HostedRun, result: RunResult) -> RunFinished | None:
        if result.error:
            logger.warning(
                "Run %s ended as %s: %s", hosted.id, result.outcome, result.error.message
            )
        chat = hosted.chat.ended(result, time.time() + self._approval_seconds)
        if not await hosted.record.save(chat):
            return None
        return RunFinished(
            replace(result, messages=last_reply(chat.messages), pending=chat.pending)
        )

    async def _tick(self) -> None:
        renewed = time.monotonic()
        while self.runs:
            await asyncio.sleep(TICK)
            with _logged("The store could not be reached"):
                if time.monotonic() - renewed > self._lease_seconds / 4:
                    renewed = time.monotonic()
                    await self._store.renew(list(self.runs), self._lease_seconds)
                await self._store_events()
                for run_id in await self._store.stop_requests(list(self.runs)):
                    self.stop(run_id)

    async def _store_events(self) -> None:
        counts = {hosted: len(hosted.unstored) for hosted in self.runs.values() if hosted.unstored}
        if counts:
            await self._store.append([entry for hosted in counts for entry in hosted.entries()])
        for hosted, count in counts.items():
            del hosted.unstored[:count]
            hosted.stored += count

    def stop(self, run_id: str) -> bool:
        """Cancel a run. False if it is not here."""
        if hosted := self.runs.get(run_id):
            hosted.run.cancel()
        return hosted is not None

    async def aclose(self) -> None:
        """Stop every run, and wait until each is stored."""
        for run_id in list(self.runs):
            self.stop(run_id)
        await asyncio.gather(*self._tasks)
        if self._ticker:
            self._ticker.cancel()
            await asyncio.wait([self._ticker])


@contextmanager
def _logged(message: str) -> Iterator[None]:
    try:
        yield
    except Exception:
        logger.exception(message)
