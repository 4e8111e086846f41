"""A run's numbered events, which readers follow each at its own pace."""

import asyncio
import threading
from collections import deque
from collections.abc import Callable, Sequence
from typing import Self

from glmstream.core import Event, LaggedError

CAPACITY = 65_536
_LARGEST_READ = 1024


class EventLog:
    """Keeps at least the last `capacity` events. Publishing never waits for a reader."""

    def __init__(
        self, capacity: int = CAPACITY, tap: Callable[[Sequence[Event]], object] | None = None
    ) -> None:
        self._tap = tap
        self.closed = False
        self.keep_from: int | None = None
        """Set by the one reader that must miss nothing: events after this number are kept."""
        self._capacity = capacity
        self._events: list[Event] = []
        self._dropped = 0
        self._sleepers: list[Callable[[], object]] = []
        self._lock = threading.Lock()  # Blocking code reads from other threads.

    def publish(self, events: Sequence[Event] = (), *, last: bool = False) -> None:
        """Append events, and wake the readers."""
        with self._lock:
            self._events += events
            self.closed = last
            if len(self._events) > 2 * self._capacity:
                self._trim()
            if sleepers := self._sleepers:
                self._sleepers = []
                for wake in sleepers:
                    wake()
        if self._tap and events:
            self._tap(events)

    def _trim(self) -> None:
        surplus = len(self._events) - self._capacity
        if self.keep_from is not None:
            surplus = min(surplus, self.keep_from - self._dropped)
        if surplus >= self._capacity:
            del self._events[:surplus]
            self._dropped += surplus

    def read(self, after: int, wake: Callable[[], object]) -> list[Event] | None:
        """Events after number `after`, none at the end; or None, and `wake` is called later."""
        with self._lock:
            start = after - self._dropped
            if start < 0:
                raise LaggedError(f"Events {after + 1} to {self._dropped} have left the log.")
            if start < len(self._events) or self.closed:
                return self._events[start : start + _LARGEST_READ]
            self._sleepers.append(wake)
            return None


class _Reader:
    def __init__(
        self, log: EventLog, after: int = 0, at_end: Callable[[], object] | None = None
    ) -> None:
        self._log = log
        self._read = after
        self._unread: deque[Event] = deque()
        self._at_end = at_end  # Only the run's own iterator has one.

    @property
    def position(self) -> int:
        """The number of the last event given out. Events count from 1."""
        return self._read - len(self._unread)

    def _refill(self, wake: Callable[[], object]) -> bool:
        """Fetch events, or learn that none are left. False if `wake` has to be waited for."""
        if (events := self._log.read(self._read, wake)) is None:
            return False
        self._read += len(events)
        self._unread += events
        if self._at_end:
            self._log.keep_from = self._read
            if not events:
                self._at_end()
        return True


class Subscription(_Reader):
    """An async iterator over a run's events. It raises `LaggedError` if it falls too far behind."""

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Event:
        if not self._unread:
            await self._fill()
            if not self._unread:
                raise StopAsyncIteration
        return self._unread.popleft()

    async def next_batch(self) -> list[Event]:
        """The events that are there, waiting for at least one; none at the end."""
        if not self._unread:
            await self._fill()
        batch = list(self._unread)
        self._unread.clear()
        return batch

    async def _fill(self) -> None:
        woken = asyncio.Event()
        while not (self._unread or self._refill(woken.set)):
            await woken.wait()
            woken.clear()


class SyncSubscription(_Reader):
    """`Subscription` for a thread other than the run's."""

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Event:
        if not self._unread:
            (woken := threading.Lock()).acquire()
            while not self._refill(woken.release):
                woken.acquire()
            if not self._unread:
                raise StopIteration
        return self._unread.popleft()
