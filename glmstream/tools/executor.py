"""Where a call runs once it has passed the gate."""

import asyncio
import concurrent.futures as futures
import contextvars
import inspect
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any, Protocol
from weakref import WeakKeyDictionary

from glmstream.core import ConfigurationError, ToolCall
from glmstream.tools.context import ToolContext
from glmstream.tools.definition import Tool
from glmstream.tools.errors import ToolError, crashed
from glmstream.tools.remote import RemoteCall, by_name
from glmstream.tools.results import drained
from glmstream.tools.signature import Function, unwrap

_SECONDS_TO_UNWIND = 1.0


class Executor(Protocol):
    """Runs calls. The gate has already checked them, and enforces the timeout."""

    async def execute(self, call: ToolCall, context: ToolContext) -> Any:
        """Return the tool's result, or raise `ToolError` to tell the model what went wrong."""


class LocalExecutor:
    """Runs coroutine functions on the event loop, and plain functions in threads or in `pool`.

    Args:
        pool: Any `concurrent.futures.Executor`, which is left open. Its workers must be able to
            import the tools and unpickle their arguments.
        max_concurrency: A cap that all runs on one event loop share. A call that was given up on
            no longer counts.
    """

    def __init__(
        self, pool: futures.Executor | None = None, *, max_concurrency: int | None = None
    ) -> None:
        if max_concurrency is not None and max_concurrency < 1:
            raise ConfigurationError("max_concurrency must be at least 1.")
        self._pool = pool
        self._max_concurrency = max_concurrency
        self._slots: WeakKeyDictionary[asyncio.AbstractEventLoop, asyncio.Semaphore]
        self._slots = WeakKeyDictionary()

    async def execute(self, call: ToolCall, context: ToolContext) -> Any:
        """Run `context.tool` with `context.arguments`."""
        if not self._max_concurrency:
            return await self._run(context)
        loop = asyncio.get_running_loop()
        slots = self._slots.setdefault(loop, asyncio.Semaphore(self._max_concurrency))
        async with slot(slots, context):
            return await self._run(context)

    async def _run(self, context: ToolContext) -> Any:
        tool, keywords = context.tool, dict(context.arguments)
        assert tool and tool.handler
        if tool.context_parameter:
            keywords[tool.context_parameter] = context
        if inspect.iscoroutinefunction(unwrap(tool.handler)):
            result = tool.handler(**keywords)
        elif self._pool:
            result = await _in_pool(self._pool, tool, keywords, context)
        else:
            # A thread for each call ends with it; a shared pool would keep idle ones forever.
            thread = futures.ThreadPoolExecutor(1, "glmstream-tool")
            job = thread.submit(contextvars.copy_context().run, _call, tool.handler, keywords)
            thread.shutdown(wait=False)
            result = await _wait(job, context, can_withdraw=True)
        is_pending = inspect.isawaitable(result) or isinstance(result, AsyncIterator)
        return await _in_task(result, context) if is_pending else result


@asynccontextmanager
async def slot(slots: asyncio.Semaphore, context: ToolContext) -> AsyncIterator[None]:
    """Hold one of `slots`. Until it is free, the call counts as not begun."""
    context.queued = True
    async with slots:
        context.queued = False
        yield


def _call(handler: Function, keywords: dict[str, Any]) -> Any:
    try:
        return drained(handler(**keywords))
    except BaseException as error:
        if isinstance(error, Exception) and not isinstance(error, StopIteration):
            raise
        # In an asyncio future, these would stop the event loop or never arrive.
        raise RuntimeError(f"The tool raised {type(error).__name__}") from error


async def _in_pool(
    pool: futures.Executor, tool: Tool, keywords: dict[str, Any], context: ToolContext
) -> Any:
    assert tool.handler
    # Dask says that it has cancelled a task which in fact runs on.
    can_withdraw = isinstance(pool, futures.ThreadPoolExecutor | futures.ProcessPoolExecutor)
    call = RemoteCall(by_name(tool.handler), keywords, not tool.read_only, tool.errors)
    try:
        return await _wait(pool.submit(call), context, can_withdraw=can_withdraw)
    except ToolError:
        raise
    except Exception:  # It may be the pool's own, which the tool's `errors` do not speak for.
        raise crashed(tool.name, read_only=tool.read_only) from None


async def _wait(job: futures.Future[Any], context: ToolContext, *, can_withdraw: bool) -> Any:
    try:
        return await asyncio.wrap_future(job)
    except asyncio.CancelledError:
        if job.done() and not job.cancelled():
            return job.result()  # It finished first, and a finished write must not be forgotten.
        if not job.cancel():
            _busy_until(job, context)
        elif can_withdraw:
            context.queued = True
        else:
            context.busy = True
        raise


async def _in_task(work: Any, context: ToolContext) -> Any:
    """In a task of its own, so that a coroutine which ignores a cancel cannot hold up the run."""
    task = asyncio.create_task(_awaited(work))
    try:
        await asyncio.wait([task])
    except asyncio.CancelledError:
        if not task.done():
            context.cancelled.set()
            task.cancel()
            _busy_until(task, context)
            await asyncio.wait([task], timeout=_SECONDS_TO_UNWIND)
        has_ended = task.done() and not task.cancelled()
        if not (has_ended and isinstance(task.exception(), ToolError | None)):
            raise
    return task.result()


async def _awaited(work: Any) -> Any:
    try:
        if isinstance(result := await resolved(work), AsyncIterator):
            return [each async for each in result]
        return drained(result)
    except SystemExit as error:  # Out of a task, it would stop the event loop.
        raise RuntimeError("The tool raised SystemExit") from error


def _busy_until(work: futures.Future[Any] | asyncio.Task[Any], context: ToolContext) -> None:
    context.busy = True
    work.add_done_callback(lambda _: setattr(context, "busy", False))


def running_loop() -> asyncio.AbstractEventLoop | None:
    """The event loop that this thread is running, if any."""
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None


def call_on(loop: asyncio.AbstractEventLoop, callback: Callable[[], object]) -> None:
    """Call `callback` on `loop`: at once if we are on it, else soon, and never if it has closed."""
    if running_loop() is loop:
        callback()
    else:
        with suppress(RuntimeError):
            loop.call_soon_threadsafe(callback)


async def resolved(value: Any) -> Any:
    """What a plain or an async function returned."""
    return await value if inspect.isawaitable(value) else value
