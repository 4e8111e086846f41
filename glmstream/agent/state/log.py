"""A run's numbered events, which readers follow each at its own pace."""

import asyncio
import threading
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, Self, cast

from glmstream.core import ContentDelta, Event, LaggedError, ReasoningDelta

CAPACITY = 65_536
_LARGEST_READ = 1024
_WORTH_PACKING = 16


class EventLog:
    """Keeps at least the last `capacity` events. Publishing never waits for a reader."""

    def __init__(
        self, capacity: int = 0, tap: Callable[[Sequence[Event]], object] | None = None
    ) -> None:
        self._tap = tap
        self.closed = False
        self.keep_from: int | None = None
        """Set by the one reader that must miss nothing: events after this number are kept."""
        self.pinned: int | None = None
        """Likewise, for a host that stores the events."""
        self._capacity = capacity or CAPACITY
        self._events: list[Any] = []
        self._dropped = self._packed = 0
        self._sleepers: list[Callable[[], object]] = []
        self._waiters: list[tuple[asyncio.Future[None], Any]] = []
        self._lock = threading.Lock()  # Blocking code reads from other threads.

    @property
    def size(self) -> int:
        """The number of the last event."""
        return self._dropped + len(self._events)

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
        if waiters := self._waiters:
            self._waiters = []
            for woken, wanted in waiters:
                if woken.done():
                    continue
                if wanted and not last and self._can_wait(events, wanted):
                    self._waiters.append((woken, wanted))
                else:
                    woken.set_result(None)
        if self._tap and events:
            self._tap(events)

    def _can_wait(self, events: Sequence[Event], wanted: Any) -> bool:
        """Now and then a reader is woken for nothing, lest it fall behind."""
        for event in events:
            if isinstance(event, wanted):
                return False
        return self.size % _LARGEST_READ >= len(events)

    def changed(self, wanted: Any = None) -> "asyncio.Future[None]":
        """For the run's own event loop: done at the next events, or the next of a `wanted` type."""
        self._waiters.append((woken := asyncio.get_running_loop().create_future(), wanted))
        return woken

    def _trim(self) -> None:
        surplus = len(self._events) - self._capacity
        for needed in (self.keep_from, self.pinned):
            if needed is not None:
                surplus = min(surplus, needed - self._dropped)
        if surplus >= self._capacity:
            del self._events[:surplus]
            self._dropped += surplus

    def pack(self) -> None:
        """Keep the text so far as plain strings, which the garbage collector need not track."""
        if self.size - self._packed >= _WORTH_PACKING:
            with self._lock:
                start, self._packed = max(self._packed - self._dropped, 0), self.size
                self._events[start:] = map(_packed, self._events[start:])

    def read(self, after: int, wake: Callable[[], object] | None = None) -> list[Event] | None:
        """Events after number `after`, none at the end; or None, and `wake` is called later."""
        with self._lock:
            start = after - self._dropped
            if start < 0:
                raise LaggedError(f"Events {after + 1} to {self._dropped} have left the log.")
            if start < len(self._events) or self.closed:
                events = self._events[start : start + _LARGEST_READ]
                return events if after >= self._packed else list(map(_unpacked, events))
            if wake:
                self._sleepers.append(wake)
            return None


def _packed(event: Event) -> object:
    if type(event) is ContentDelta:
        return event.text
    return (event.text,) if type(event) is ReasoningDelta else event


def _unpacked(kept: Any) -> Event:
    if type(kept) is str:
        return ContentDelta(kept)
    return ReasoningDelta(*kept) if type(kept) is tuple else cast(Event, kept)


class _Reader:
    def __init__(
        self,
        log: EventLog,
        after: int = 0,
        at_end: Callable[[], object] | None = None,
        wanted: Any = None,
    ) -> None:
        self._log, self._wanted = log, wanted
        self._read = after
        self._unread: deque[Event] = deque()
        self._at_end = at_end  # Only the run's own iterator has one.

    @property
    def position(self) -> int:
        """The number of the last event given out. Events count from 1."""
        return self._read - len(self._unread)

    def _fetch(self, wake: Callable[[], object] | None = None) -> list[Event] | None:
        """`EventLog.read` from our place."""
        if (events := self._log.read(self._read, wake)) is None:
            return None
        self._read += len(events)
        if self._at_end:
            self._log.keep_from = self._read
            if not events:
                self._at_end()
        return events


class Subscription(_Reader):
    """An async iterator over a run's events. It raises `LaggedError` if it falls too far behind."""

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Event:
        if not self._unread:
            if not (events := await self.next_batch()):
                raise StopAsyncIteration
            self._unread += events
        return self._unread.popleft()

    async def next_batch(self) -> list[Event]:
        """The events that are there, waiting for at least one; none at the end."""
        log = self._log
        while not self._unread:
            if self._read >= log.size and not log.closed:
                await log.changed(self._wanted)
            elif (events := self._fetch()) is not None:
                return events
        batch = list(self._unread)
        self._unread.clear()
        return batch


class SyncSubscription(_Reader):
    """`Subscription` for a thread other than the run's."""

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Event:
        if not self._unread:
            (woken := threading.Lock()).acquire()
            while (events := self._fetch(woken.release)) is None:
                woken.acquire()
            if not events:
                raise StopIteration
            self._unread += events
        return self._unread.popleft()
