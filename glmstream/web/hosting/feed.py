"""A hosted run's events: the one log that they pass on their way to a browser."""

import asyncio
from collections.abc import Iterable, Iterator, Sequence

from glmstream.core import Event, dumps
from glmstream.web.stores import LogEntry

BATCH = 1024
"""The most events that are stored, or given to a follower, in one piece."""
KEPT = 16 * BATCH
"""A follower that is further behind reads from the store."""


class Feed:
    """Events, numbered from 1. Publishing never waits for a follower or for the store."""

    def __init__(self, run: str) -> None:
        self.size = 0
        self.stored = 0
        self.closed = False
        self._run = run
        self._events: list[Event] = []
        self._dropped = 0
        self._sleepers: list[asyncio.Future[None]] = []
        self._loop = asyncio.get_running_loop()

    @property
    def backlog(self) -> int:
        """How many events the store has yet to get."""
        return self.size - self.stored

    def publish(self, events: Sequence[Event]) -> None:
        """Append events, and wake the followers."""
        self._events += events
        self.size += len(events)
        if sleepers := self._sleepers:
            self._sleepers = []
            for sleeper in sleepers:
                if not sleeper.done():
                    sleeper.set_result(None)

    def changed(self) -> "asyncio.Future[None]":
        """Done at the next `publish`."""
        self._sleepers.append(sleeper := self._loop.create_future())
        return sleeper

    def read(self, after: int) -> list[Event] | None:
        """The next events, or None if only the store still has them."""
        start = after - self._dropped
        return self._events[start : start + BATCH] if start >= 0 else None

    def unstored(self, ending: Iterable[Event] = ()) -> Iterator[LogEntry]:
        """What the store has yet to get, and after it any events that are not published yet."""
        events = [*self._events[self.stored - self._dropped :], *ending]
        for start in range(0, len(events), BATCH):
            batch = events[start : start + BATCH]
            yield LogEntry(self._run, self.stored + start + len(batch), dumps(batch))

    def mark_stored(self, last: int) -> None:
        """The store has the events up to this number."""
        self.stored = last
        if (surplus := min(last, self.size) - self._dropped - KEPT) > KEPT:
            del self._events[:surplus]
            self._dropped += surplus
