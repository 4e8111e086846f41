"""The event loop behind blocking code.

It is always the same loop, because a user's `httpx.AsyncClient` keeps connections that are tied
to one. It is never the caller's, which in a notebook is already running. Its thread lives only
while some run needs it.
"""

import asyncio
import atexit
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from glmstream.core import ConfigurationError

_creation = threading.Lock()


class _Portal:
    def __init__(self) -> None:
        self._loop = asyncio.new_event_loop()
        self._lock = threading.Lock()
        self._users = 0
        self._thread: threading.Thread | None = None
        self._process = os.getpid()
        atexit.register(self._close)

    @contextmanager
    def running(self) -> Iterator[asyncio.AbstractEventLoop]:
        if threading.current_thread() is self._thread:
            raise ConfigurationError("An async tool cannot block on a run: await agent.run().")
        with self._lock:
            self._users += 1
            if self._users == 1:
                self._thread = threading.Thread(
                    target=self._loop.run_forever, name="glmstream-loop", daemon=True
                )
                self._thread.start()
        try:
            yield self._loop
        finally:
            with self._lock:
                self._users -= 1
                if self._thread and not self._users:
                    self._loop.call_soon_threadsafe(self._loop.stop)
                    self._thread.join()

    def _close(self) -> None:
        if not self._users and self._process == os.getpid():
            self._loop.run_until_complete(self._close_pools())
            self._loop.close()

    async def _close_pools(self) -> None:
        await self._loop.shutdown_asyncgens()
        if closing := asyncio.all_tasks() - {asyncio.current_task()}:
            await asyncio.wait(closing, timeout=1)


@cache
def _portal(process: int) -> _Portal:
    return _Portal()  # One for each process: a forked child must not share its parent's selector.


@contextmanager
def background_loop() -> Iterator[asyncio.AbstractEventLoop]:
    """The shared loop, running for as long as the block lasts."""
    with _creation:
        portal = _portal(os.getpid())
    with portal.running() as loop:
        yield loop
