"""A run for blocking code: the same loop, on a background thread."""

import asyncio
import inspect
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from types import UnionType
from typing import Any, Self, overload

from glmstream.agent.driver import Driver
from glmstream.agent.following.portal import background_loop
from glmstream.agent.following.run import (
    HANDLER_PATIENCE,
    BaseRun,
    E,
    Handler,
    logged,
    raise_if_run_failed,
)
from glmstream.agent.state import SyncSubscription
from glmstream.core import Event, OutputT, RunResult
from glmstream.tools import check_not_blocking


class SyncRun(BaseRun[OutputT]):
    """`Run` for a plain `with` and `for`."""

    def __init__(self, driver: Driver) -> None:
        super().__init__(driver)
        self._events = SyncSubscription(driver.log, at_end=lambda: raise_if_run_failed(driver))
        self._handlers: dict[threading.Thread, SyncSubscription] = {}

    def __enter__(self) -> Self:
        check_not_blocking(self._driver.setup.tools.values())
        with ExitStack() as stack:
            home = stack.enter_context(background_loop())
            self._enter(home)
            self._future = asyncio.run_coroutine_threadsafe(self._driver.run(), home)
            stack.callback(self._future.result)
            self._ending = stack.pop_all()
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        with self._ending:
            self.cancel()
        if isinstance(error, KeyboardInterrupt):
            vars(error)["result"] = self.result  # `run_sync` has no other way to give the history.
        for thread, events in self._handlers.items():
            before = None
            while thread.is_alive() and before != events.position:
                before = events.position
                thread.join(HANDLER_PATIENCE)

    def __iter__(self) -> Iterator[Event]:
        self._require_entered()
        return self._events

    def wait(self) -> RunResult[OutputT]:
        """Wait for the end, and return the result or raise the run's error. It takes no events."""
        self._stop_keeping_events()
        self._future.result()
        raise_if_run_failed(self._driver)
        return self.result

    def subscribe(self, after: int = 0) -> SyncSubscription:
        """Another reader of the events after number `after`, for any thread."""
        return SyncSubscription(self._driver.log, after)

    @overload
    def on(self, event_type: type[E], handler: Callable[[E], object]) -> None: ...
    @overload
    def on(self, event_type: UnionType, handler: Handler) -> None: ...
    def on(self, event_type: Any, handler: Handler) -> None:
        """Call `handler` with each event of a type or a union, from the first.

        It runs in a thread of its own. What it raises is logged.
        """
        if inspect.iscoroutinefunction(handler):
            raise TypeError("stream_sync takes plain handlers; an async one needs stream.")
        events = self.subscribe()
        thread = threading.Thread(target=_dispatch, args=(events, event_type, handler), daemon=True)
        self._handlers[thread] = events
        thread.start()


def _dispatch(events: SyncSubscription, event_type: Any, handler: Handler) -> None:
    with logged("fell behind and was dropped"):
        for event in events:
            if isinstance(event, event_type):
                with logged("raised"):
                    handler(event)
