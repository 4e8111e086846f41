"""A run as its caller sees it."""

import asyncio
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Self

from glmstream.agent.log import Subscription
from glmstream.agent.loop import Loop, logger
from glmstream.core import ConfigurationError, RunResult, error_for
from glmstream.tools import call_on

Handler = Callable[[Any], object]
HANDLER_PATIENCE = 1.0
"""On leaving the block, a handler is waited for while it takes an event this often, in seconds."""


class BaseRun:
    """What `Run` and `SyncRun` share."""

    def __init__(self, loop: Loop) -> None:
        self._loop = loop
        self._home: asyncio.AbstractEventLoop | None = None
        loop.log.keep_from = 0

    @property
    def result(self) -> RunResult:
        """How the run ended. It is there after `RunFinished`, and after leaving the block."""
        if self._loop.result is None:
            raise ConfigurationError("The run has not ended yet: iterate it, or call wait().")
        return self._loop.result

    def cancel(self) -> None:
        """Stop the run, from any thread. It ends as `cancelled`, with a valid history."""
        if self._home:
            call_on(self._home, lambda: self._loop.stop("cancelled"))
        else:
            self._loop.stop("cancelled")

    def _enter(self, home: asyncio.AbstractEventLoop) -> None:
        if self._home:
            raise ConfigurationError("A run can be entered only once.")
        self._home = home

    def _stop_keeping_events(self) -> None:
        """Nobody may ever iterate. Whoever does claims the log again with the next read."""
        self._require_entered()
        self._loop.log.keep_from = None

    def _require_entered(self) -> None:
        if not self._home:
            raise ConfigurationError("Enter the run's `with` block first; that starts it.")


def raise_if_run_failed(loop: Loop) -> None:
    """Raise the error that ended the run, if one did."""
    if loop.result and loop.result.error:
        raise error_for(loop.result.error, loop.last_turn, loop.result) from loop.crash


class Run(BaseRun):
    """A run's events. Entering starts it; leaving cancels what is left and waits for that.

    Iteration never misses an event, and raises after `RunFinished` if the run failed.
    """

    def __init__(self, loop: Loop) -> None:
        super().__init__(loop)
        self._events = Subscription(loop.log, at_end=lambda: raise_if_run_failed(loop))
        self._handlers: dict[asyncio.Task[None], Subscription] = {}

    async def __aenter__(self) -> Self:
        self._enter(asyncio.get_running_loop())
        self._task = asyncio.create_task(self._loop.run())
        return self

    async def __aexit__(self, *_: object) -> None:
        self.cancel()
        try:
            await asyncio.shield(self._task)
            await self._let_handlers_finish()
        finally:
            for task in self._handlers:
                if task.cancel():
                    logger.warning("An event handler was still busy after the run, and was stopped")
        await asyncio.gather(*self._handlers, return_exceptions=True)

    def __aiter__(self) -> Subscription:
        self._require_entered()
        return self._events

    async def wait(self) -> RunResult:
        """Wait for the end, and return the result or raise the run's error. It takes no events."""
        self._stop_keeping_events()
        await asyncio.shield(self._task)
        raise_if_run_failed(self._loop)
        return self.result

    def subscribe(self, after: int = 0) -> Subscription:
        """Another reader of the events after number `after`. It cannot stall or break the run."""
        return Subscription(self._loop.log, after)

    def on(self, event_type: Any, handler: Handler) -> None:
        """Call `handler`, plain or async, with each event of a type or a union, from the first.

        It has a task of its own on the event loop, and must not block. What it raises is logged.
        """
        events = self.subscribe()
        self._handlers[asyncio.create_task(_dispatch(events, event_type, handler))] = events

    async def _let_handlers_finish(self) -> None:
        before = None
        while self._handlers and before != (now := [e.position for e in self._handlers.values()]):
            before = now
            await asyncio.wait(self._handlers, timeout=HANDLER_PATIENCE)


async def _dispatch(events: Subscription, event_type: Any, handler: Handler) -> None:
    with logged("fell behind and was dropped"):
        async for event in events:
            if isinstance(event, event_type):
                with logged("raised"):
                    if inspect.isawaitable(reply := handler(event)):
                        await reply


@contextmanager
def logged(what: str) -> Iterator[None]:
    """Keep a handler's trouble away from the run."""
    try:
        yield
    except Exception:
        logger.exception("An event handler %s", what)
