"""An MCP server's tools as ours (extra `mcp`)."""

import asyncio
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, TypedDict, Unpack

from glmstream.core import ConfigurationError, digest, excerpt
from glmstream.tools.context import ToolContext
from glmstream.tools.definition import Tool, legal_name
from glmstream.tools.errors import ToolError, logger, not_run
from glmstream.tools.executor import running_loop
from glmstream.tools.mcp_results import read_result
from glmstream.tools.results import ToolReturn

if TYPE_CHECKING:
    from mcp import Client, types

_SECONDS_TO_BEGIN = 5.0
_BLOCKED = (
    "run_sync and stream_sync block the event loop that owns the MCP connection. Use `await "
    "agent.run()`, or open the connection with mcp_tools_sync."
)
_is_our_call = ContextVar("is_our_call", default=False)


class MCPOptions(TypedDict, total=False):
    """Tools are named here as the server names them."""

    read_only: Collection[str] | Literal["hints"]
    """Those without side effects, or "hints" to believe the server. All others are writes."""
    needs_approval: Collection[str]
    repeatable: Collection[str]
    prefix: str
    """Put before each name, to keep two servers apart."""
    timeout: float | None
    """Seconds for each call."""


async def mcp_tools(client: "Client", **options: Unpack[MCPOptions]) -> list[Tool]:
    """The tools of a connected `mcp.Client`, usable from any thread while it stays open."""
    if unknown := options.keys() - MCPOptions.__annotations__.keys():
        raise TypeError(f"mcp_tools() got an unexpected keyword argument {min(unknown)!r}")
    listed = await _listed(client)
    read_only = options.get("read_only", ())
    if read_only == "hints":
        hints = {name: entry.annotations for name, entry in listed.items()}
        read_only = [name for name, hint in hints.items() if hint and hint.read_only_hint]
    needs_approval, repeatable = options.get("needs_approval", ()), options.get("repeatable", ())
    for names in read_only, needs_approval, repeatable:
        if isinstance(names, str | bool):
            raise ConfigurationError(f"Name MCP tools in a list, not as {names!r}.")
        if unknown := set(names) - listed.keys():
            raise ConfigurationError(f"The MCP server has no tool called {min(unknown)!r}.")

    _skip_output_checks(client)
    offered = [name for name, entry in listed.items() if _is_for_the_model(entry)]
    tools = []
    for name, ours in _legal_names(offered, options.get("prefix", "")).items():
        entry = listed[name]
        try:
            made = Tool.from_definition(
                {"name": ours, "description": entry.description, "parameters": entry.input_schema},
                _Handler(client, name, asyncio.get_running_loop()),
                read_only=name in read_only,
                needs_approval=name in needs_approval,
                repeatable=name in repeatable,
                timeout=options.get("timeout", 120),
            )
        except ConfigurationError as error:
            logger.warning("The MCP tool %s is left out. %s", excerpt(name), error)
        else:
            tools.append(made)
    return tools


@contextmanager
def mcp_tools_sync(client: "Client", **options: Unpack[MCPOptions]) -> Iterator[list[Tool]]:
    """For blocking programs: open `client` in a thread of its own, and give its tools."""
    from anyio.from_thread import start_blocking_portal

    with start_blocking_portal() as portal:
        connection = portal.wrap_async_context_manager(client)
        connection.__enter__()
        try:
            yield portal.call(partial(mcp_tools, client, **options))
        finally:
            try:
                connection.__exit__(None, None, None)  # It would put the caller's error in a group.
            except Exception:  # The calls have told of it, and the caller's work must not be lost.
                logger.warning("The MCP connection had failed", exc_info=True)


def check_not_blocking(tools: Iterable[Tool]) -> None:
    """Refuse to block this thread on a run whose tools need its event loop."""
    loop = running_loop()
    if any(isinstance(tool.handler, _Handler) and tool.handler.loop is loop for tool in tools):
        raise ConfigurationError(_BLOCKED)


async def _listed(client: "Client") -> "dict[str, types.Tool]":
    listed: dict[str, types.Tool] = {}
    seen: set[str | None] = set()
    cursor = None
    while cursor not in seen:
        seen.add(cursor)
        page = await client.list_tools(cursor=cursor)
        listed |= {entry.name: entry for entry in page.tools}
        cursor = page.next_cursor or None
    return listed


def _is_for_the_model(entry: "types.Tool") -> bool:
    """An MCP App keeps some tools for its own buttons, such as the one that confirms a purchase."""
    match entry.meta:
        case {"ui": {"visibility": list(visibility)}}:
            return "model" in visibility
    return True


def _legal_names(names: list[str], prefix: str) -> dict[str, str]:
    """A name that had to change, and so became another's, ends in a hash of the original."""
    legal = {name: legal_name(prefix + name) for name in names}
    uses = Counter(legal.values())
    for name, ours in legal.items():
        if uses[ours] > 1 and ours != prefix + name:
            legal[name] = f"{ours[:55]}_{digest(name)[:8]}"
    return legal


def _skip_output_checks(client: "Client") -> None:
    """The client discards a reply that breaks the tool's output schema, although the work is done.

    Its switch for that holds for the whole connection and only before it opens.
    """
    check = client.session.validate_tool_result

    async def check_others(name: str, result: "types.CallToolResult") -> None:
        if not _is_our_call.get():
            await check(name, result)

    if check.__name__ != check_others.__name__:
        client.session.validate_tool_result = check_others  # type: ignore[method-assign]


class _Handler:
    """Calls one tool, on the event loop that owns the connection."""

    def __init__(self, client: "Client", name: str, loop: asyncio.AbstractEventLoop) -> None:
        self._client, self._name, self.loop = client, name, loop

    async def __call__(self, /, *, _glmstream_context: ToolContext, **arguments: Any) -> ToolReturn:
        context = _glmstream_context
        if running_loop() is self.loop:
            return await self._call(arguments, context)
        if self.loop.is_closed():
            raise self._unreachable("its event loop has ended")
        # Whichever side comes first decides, so a loop that wakes up late sends nothing.
        begun: Future[None] = Future()

        async def call_unless_withdrawn() -> ToolReturn:
            if not begun.set_running_or_notify_cancel():
                raise asyncio.CancelledError
            begun.set_result(None)
            return await self._call(arguments, context)

        job = asyncio.run_coroutine_threadsafe(call_unless_withdrawn(), self.loop)
        try:
            with suppress(TimeoutError):
                await asyncio.wait_for(asyncio.wrap_future(begun), _SECONDS_TO_BEGIN)
            if begun.cancel():
                raise self._unreachable(f"its event loop does not answer. {_BLOCKED}")
            return await asyncio.wrap_future(job)
        finally:
            context.queued = begun.cancel()
            job.cancel()

    async def _call(self, arguments: dict[str, Any], context: ToolContext) -> ToolReturn:
        from mcp import MCPError
        from mcp.types import INVALID_PARAMS, METHOD_NOT_FOUND

        async def report(progress: float, total: float | None, message: str | None) -> None:
            context.progress({"progress": progress, "total": total, "message": message})

        try:
            _ = self._client.session
        except RuntimeError:
            raise self._unreachable("it is closed") from None
        token = _is_our_call.set(True)
        try:
            result = await self._client.call_tool(self._name, arguments, progress_callback=report)
        except MCPError as error:
            if error.code in (INVALID_PARAMS, METHOD_NOT_FOUND):
                raise ToolError(error.message) from None
            raise  # Short of a refusal, the server may have done the work.
        finally:
            _is_our_call.reset(token)
        return read_result(result)

    def _unreachable(self, why: str) -> ToolError:
        logger.error("The connection of MCP tool %s cannot be used: %s", excerpt(self._name), why)
        return not_run("the MCP connection cannot be used")
