"""A run as its caller sees it."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from types import UnionType
from typing import Any, Generic, Self, TypeVar, overload

from glmstream.agent.asking import Verdict
from glmstream.agent.driver import Driver, logger
from glmstream.agent.state import Subscription
from glmstream.core import (
    ConfigurationError,
    Failure,
    OutputT,
    RunResult,
    encodable,
    error_for,
)
from glmstream.tools import call_on, resolved

E = TypeVar("E")
Handler = Callable[[Any], object]
HANDLER_PATIENCE = 1.0
"""On leaving the block, a handler is waited for while it takes an event this often, in seconds."""


class BaseRun(Generic[OutputT]):
    """What `Run` and `SyncRun` share."""

    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        self._home: asyncio.AbstractEventLoop | None = None
        driver.log.keep_from = 0

    @property
    def result(self) -> RunResult[OutputT]:
        """How the run ended. It is there after `RunFinished`, and after leaving the block."""
        if self._driver.result is None:
            raise ConfigurationError("The run has not ended yet: iterate it, or call wait().")
        return self._driver.result

    def send(self, text: str) -> bool:
        """Add a user's message before the next request, from any thread. False if it is too late.

        A run that was about to end or pause goes on.
        """
        if not (isinstance(text, str) and text.strip()):
            raise ConfigurationError("send takes the text of a message.")
        return self._driver.send(encodable(text))

    def cancel(self, failure: Failure | None = None) -> None:
        """Stop the run, from any thread. It ends as `cancelled`, with a valid history.

        With a `failure`, it ends as `interrupted`, with that error.
        """
        self._stop(failure, gently=False)

    def stop(self, failure: Failure | None = None) -> None:
        """`cancel`, except that a write which has started may finish."""
        self._stop(failure, gently=True)

    def _stop(self, failure: Failure | None, *, gently: bool) -> None:
        verdict = Verdict("interrupted" if failure else "cancelled", failure)
        stop = partial(self._driver.stop, verdict, gently=gently)
        if self._home:
            call_on(self._home, stop)
        else:
            stop()

    def _enter(self, home: asyncio.AbstractEventLoop) -> None:
        if self._home:
            raise ConfigurationError("A run can be entered only once.")
        self._home = home

    def _stop_keeping_events(self) -> None:
        """Nobody may ever iterate. Whoever does claims the log again with the next read."""
        self._require_entered()
        self._driver.log.keep_from = None

    def _require_entered(self) -> None:
        if not self._home:
            raise ConfigurationError("Enter the run's `with` block first; that starts it.")


def raise_if_run_failed(driver: Driver) -> None:
    """Raise the error that ended the run, if one did."""
    if driver.result and driver.result.error:
        raise error_for(driver.result.error, driver.last_turn, driver.result) from driver.crash


class Run(BaseRun[OutputT]):
    """A run's events. Entering starts it; leaving cancels what is left and waits for that.

    Iteration never misses an event, and raises after `RunFinished` if the run failed.
    """

    def __init__(self, driver: Driver) -> None:
        super().__init__(driver)
        self._events = Subscription(driver.log, at_end=lambda: raise_if_run_failed(driver))
        self._handlers: dict[asyncio.Task[None], Subscription] = {}
        self.log, self.handler_patience = driver.log, HANDLER_PATIENCE  # For `chat_app`.

    async def __aenter__(self) -> Self:
        self._enter(asyncio.get_running_loop())
        self._task = asyncio.create_task(self._driver.run())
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

    async def wait(self) -> RunResult[OutputT]:
        """Wait for the end, and return the result or raise the run's error. It takes no events."""
        self._stop_keeping_events()
        await asyncio.shield(self._task)
        raise_if_run_failed(self._driver)
        return self.result

    def subscribe(self, after: int = 0) -> Subscription:
        """Another reader of the events after number `after`. It cannot stall or break the run."""
        return Subscription(self._driver.log, after)

    @overload
    def on(self, event_type: type[E], handler: Callable[[E], object]) -> None: ...
    @overload
    def on(self, event_type: UnionType, handler: Handler) -> None: ...
    def on(self, event_type: Any, handler: Handler) -> None:
        """Call `handler`, plain or async, with each event of a type or a union, from the first.

        It has a task of its own on the event loop, and must not block. What it raises is logged.
        """
        isinstance(None, event_type)  # What is no type must fail here, and not in the run.
        events = Subscription(self._driver.log, wanted=event_type)
        self._handlers[asyncio.create_task(_dispatch(events, event_type, handler))] = events

    async def _let_handlers_finish(self) -> None:
        before = None
        while self._handlers and before != (now := [e.position for e in self._handlers.values()]):
            before = now
            await asyncio.wait(self._handlers, timeout=self.handler_patience)


async def _dispatch(events: Subscription, event_type: Any, handler: Handler) -> None:
    with logged("fell behind and was dropped"):
        async for event in events:
            if isinstance(event, event_type):
                with logged("raised"):
                    await resolved(handler(event))


@contextmanager
def logged(what: str) -> Iterator[None]:
    """Keep a handler's trouble away from the run."""
    try:
        yield
    except Exception:
        logger.exception("An event handler %s", what)
