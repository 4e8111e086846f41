"""Where a call runs once it has passed the gate."""

import asyncio
import concurrent.futures as futures
import contextvars
import inspect
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Protocol
from weakref import WeakKeyDictionary

from glmstream.core import ConfigurationError, ToolCall
from glmstream.tools.context import ToolContext, ToolError
from glmstream.tools.remote import RemoteCall, ToolRaised, by_name
from glmstream.tools.signature import Function, unwrap


class Executor(Protocol):
    """Runs calls. The gate has already checked them, and enforces the timeout."""

    async def execute(self, call: ToolCall, context: ToolContext) -> Any:
        """Return the tool's result, or raise `ToolError` to tell the model what went wrong."""


class LocalExecutor:
    """Runs coroutine functions on the event loop, and plain functions in threads or in `pool`.

    Args:
        pool: Any `concurrent.futures.Executor`, which is left open. Its workers must be able to
            import the tools and unpickle their arguments.
        max_concurrency: How many calls run at once on one event loop, across all runs.
    """

    def __init__(self, pool: futures.Executor | None = None, *, max_concurrency: int = 128) -> None:
        if max_concurrency < 1:
            raise ConfigurationError("max_concurrency must be at least 1.")
        self._pool = pool
        self._max_concurrency = max_concurrency
        self._slots: WeakKeyDictionary[asyncio.AbstractEventLoop, asyncio.Semaphore]
        self._slots = WeakKeyDictionary()

    async def execute(self, call: ToolCall, context: ToolContext) -> Any:
        """Run `context.tool` with `context.arguments`."""
        assert context.tool and context.tool.handler
        handler, keywords = context.tool.handler, dict(context.arguments)
        if name := context.tool.context_parameter:
            keywords[name] = context
        loop = asyncio.get_running_loop()
        slots = self._slots.setdefault(loop, asyncio.Semaphore(self._max_concurrency))
        context.queued = True
        await slots.acquire()
        context.queued = False
        job: futures.Future[Any] | None = None
        try:
            if inspect.iscoroutinefunction(unwrap(handler)):
                return await handler(**keywords)
            job = self._submit(handler, keywords, is_write=not context.tool.read_only)
            result = await (_wait_for_pool(job) if self._pool else _wait(job))
            return await result if inspect.isawaitable(result) else result
        finally:
            if job is None or job.done():
                slots.release()
            else:  # A thread cannot be stopped, so it keeps its slot until it returns.
                context.busy = True
                job.add_done_callback(lambda _: setattr(context, "busy", False))
                job.add_done_callback(lambda _: call_on(loop, slots.release))

    def _submit(
        self, handler: Function, keywords: dict[str, Any], *, is_write: bool
    ) -> futures.Future[Any]:
        if self._pool:
            return self._pool.submit(RemoteCall(by_name(handler), keywords, is_write))
        # A thread for each call ends with it; a shared pool would keep idle ones forever.
        thread = futures.ThreadPoolExecutor(1, "glmstream-tool")
        job = thread.submit(contextvars.copy_context().run, _call, handler, keywords)
        thread.shutdown(wait=False)
        return job


def _call(handler: Function, keywords: dict[str, Any]) -> Any:
    try:
        return handler(**keywords)
    except StopIteration as error:  # An asyncio future cannot hold it, and would never finish.
        raise RuntimeError("The tool raised StopIteration") from error


async def _wait(job: futures.Future[Any]) -> Any:
    try:
        return await asyncio.wrap_future(job)
    except asyncio.CancelledError:
        if job.done() and not job.cancelled():
            return job.result()  # It finished first, and a finished write must not be forgotten.
        raise


async def _wait_for_pool(job: futures.Future[Any]) -> Any:
    try:
        return await _wait(job)
    except (ToolError, ToolRaised):
        raise
    except Exception as error:  # A worker died, say, or the result could not be sent back.
        raise ConnectionError("The pool gave no result") from error


def call_on(loop: asyncio.AbstractEventLoop, callback: Callable[[], object]) -> None:
    """Call `callback` on `loop`: at once if we are on it, else soon, and never if it has closed."""
    if asyncio._get_running_loop() is loop:
        callback()
    else:
        with suppress(RuntimeError):
            loop.call_soon_threadsafe(callback)
