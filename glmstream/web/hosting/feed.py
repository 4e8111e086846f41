"""A hosted run's events, on their way from its log to browsers and to the store."""

import asyncio
from collections.abc import Iterator

from glmstream.agent import EventLog
from glmstream.core import RunFinished, dumps
from glmstream.web.stores import LogEntry

BACKLOG = 1024
"""So many events are stored even if nobody follows. Fewer wait for the ending."""


class Feed:
    """The run's log with our own ending, which comes once the chat is stored and free."""

    def __init__(self, run: str, log: EventLog) -> None:
        self.log, self.stored = log, 0
        self.ending: asyncio.Future[RunFinished] = asyncio.get_running_loop().create_future()
        self._run = run
        log.pinned = 0

    @property
    def size(self) -> int:
        """How many events there are, short of the ending."""
        return self.log.size - self.log.closed

    @property
    def backlog(self) -> int:
        """How many of them the store has yet to get."""
        return self.size - self.stored

    def unstored(self, ending: RunFinished | None = None) -> Iterator[LogEntry]:
        """What the store has yet to get. Without an ending, that never includes the last event."""
        last = self.stored
        while batch := self.log.read(last):
            last += len(batch)
            if type(batch[-1]) is RunFinished:
                batch[-1:] = [ending] if ending else []
            if batch:
                yield LogEntry(self._run, last if ending else min(last, self.size), dumps(batch))

    def mark_stored(self, last: int) -> None:
        """The store has the events up to this number."""
        self.stored = self.log.pinned = last
