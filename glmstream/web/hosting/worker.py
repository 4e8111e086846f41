"""The runs that this process is hosting."""

import asyncio
import time
from functools import partial

from glmstream.core import RunFinished, interruption
from glmstream.frontends import broken_off
from glmstream.web.hosting.feed import BACKLOG
from glmstream.web.hosting.hosted import WORKER_LOST, HostedRun, Signal, logged, logger, patiently
from glmstream.web.hosting.settings import Settings

TICK = 0.1
"""Seconds between a worker's visits to the store, to write events or to read them."""
WRITE_GRACE_SECONDS = 3.0
"""How long after `drain_seconds` a write that has started may still finish."""


class Worker:
    """Drives runs to their end, and talks to the store once a tick for all of them together."""

    def __init__(self, settings: Settings) -> None:
        self.runs: dict[str, HostedRun] = {}
        self._settings, self._store = settings, settings.store
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._ticker: asyncio.Task[None] | None = None
        self._renewed = 0.0
        self._writing, self._turns = asyncio.Lock(), asyncio.Lock()

    async def take_turn(self) -> None:
        """Start one run to a pass of the event loop, so that a burst stalls no stream."""
        if not self._turns.locked():  # A lock keeps to one event loop, and an app need not.
            self._turns = asyncio.Lock()
        async with self._turns:
            await asyncio.sleep(0)

    def host(self, hosted: HostedRun) -> None:
        """Start a run that has its lease and has claimed its chat."""
        self.runs[hosted.id] = hosted
        self._tasks[hosted.id] = asyncio.create_task(self._drive(hosted))
        if not self._ticker or self._ticker.done():
            self._writing = asyncio.Lock()
            self._ticker = asyncio.create_task(self._tick())

    async def _drive(self, hosted: HostedRun) -> None:
        ending = broken_off(WORKER_LOST)
        try:
            ending = await hosted.drive()
            with logged("A run's events could not be stored"):
                await patiently(partial(self._let_go, hosted, ending), self._settings.lease_seconds)
        finally:
            del self.runs[hosted.id], self._tasks[hosted.id]
            hosted.feed.ending.set_result(ending)
            del hosted.run  # It refers back to us, and would keep its events until a collection.

    async def _let_go(self, hosted: HostedRun, ending: RunFinished) -> None:
        hosted.is_ending = True
        async with self._writing:  # A tick under way must not renew it, or store events, later.
            pass
        if hosted.is_lost:  # Its chat may have been erased.
            await self._store.drop_logs([hosted.id])
        last = [] if hosted.is_lost else list(hosted.feed.unstored(ending))
        await self._store.release(hosted.user, hosted.id, last)

    async def _tick(self) -> None:
        self._renewed, is_down = time.monotonic(), False
        while self.runs:
            await asyncio.sleep(min(TICK, self._settings.lease_seconds / 4))
            for each in self.runs.values():
                each.feed.log.pack()
            try:
                async with self._writing:
                    await self._visit_store()
                is_down = False
            except Exception:
                if not is_down:
                    logger.exception("The store could not be reached")
                is_down = True

    async def _visit_store(self) -> None:
        runs = {run: each for run, each in self.runs.items() if not each.is_ending}
        if (now := time.monotonic()) - self._renewed >= self._settings.lease_seconds / 4:
            users = {run: hosted.user for run, hosted in runs.items()}
            await self._store.renew(users, self._settings.lease_seconds)
            self._renewed = now
        for run, signal in (await self._store.signals(list(runs))).items():
            runs[run].obey(signal)
        await self._store_events(list(runs.values()))

    async def _store_events(self, runs: list[HostedRun]) -> None:
        feeds = [each.feed for each in runs if each.signal or each.feed.backlog >= BACKLOG]
        if sizes := {feed: feed.size for feed in feeds if feed.backlog}:
            await self._store.append([entry for feed in sizes for entry in feed.unstored()])
        for feed, size in sizes.items():
            feed.mark_stored(size)

    async def is_alive(self, run: str) -> bool:
        """Whether a run is ours, or another worker holds its lease."""
        return run in self.runs or await self._store.is_alive(run)

    async def signal(self, run: str, signal: Signal) -> None:
        """Tell a run, whichever worker has it."""
        if hosted := self.runs.get(run):
            hosted.obey(signal)
        else:
            await self._store.signal(run, signal)

    async def wait(self, run: str, deadline: float) -> None:
        """Wait until a run has ended, whichever worker has it."""
        if task := self._tasks.get(run):
            await asyncio.wait([task], timeout=deadline - time.monotonic())
        while await self.is_alive(run) and time.monotonic() < deadline:  # noqa: ASYNC110
            await asyncio.sleep(TICK / 4)

    async def drain(self) -> None:
        """Let the runs finish. What is left after `drain_seconds` is interrupted, and stored."""
        failure = interruption("The server was shut down in the middle of the answer.")
        await self._wait_for_all(self._settings.drain_seconds)
        for hosted in self.runs.values():
            hosted.run.stop(failure)
        await self._wait_for_all(WRITE_GRACE_SECONDS)
        while self.runs:
            for hosted in self.runs.values():
                hosted.run.cancel(failure)
            await self._wait_for_all(TICK)
        if self._ticker:
            self._ticker.cancel()
            await asyncio.wait([self._ticker])
            self._ticker = None

    async def _wait_for_all(self, seconds: float) -> None:
        if self._tasks:
            await asyncio.wait(self._tasks.values(), timeout=seconds)
