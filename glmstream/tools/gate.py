"""The checks that stand in front of every executor."""

import asyncio
import inspect
import json
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from glmstream.assembly import parse
from glmstream.core import ToolCall, canonical, copied, digest, excerpt
from glmstream.tools.context import ToolContext, ToolError
from glmstream.tools.definition import Arguments, Tool
from glmstream.tools.executor import Executor
from glmstream.tools.results import logger, not_run, unknown_outcome

Authorize = Callable[[ToolCall, Any], bool | Awaitable[bool]]
"""Takes a validated call and the run's `deps`; returns, or resolves to, whether it may run."""


@dataclass(frozen=True, slots=True)
class Admitted:
    """A call that has passed the gate, short of approval."""

    tool: Tool
    call: ToolCall
    keywords: Arguments
    needs_approval: bool
    fingerprint: str
    """Empty for a read, which may be repeated."""


@dataclass(frozen=True, slots=True)
class Gate:
    """Admits and runs one step's calls. Whatever goes wrong comes out as a `ToolError`."""

    tools: Mapping[str, Tool]
    executor: Executor
    authorize: Authorize | None
    deps: Any
    max_argument_chars: int

    async def admit(self, call: ToolCall, *, within_budget: bool) -> Admitted:
        """Check, in order: name, size, schema, `authorize`, budget and the need for approval."""
        if not (tool := self.tools.get(call.name)):
            known = ", ".join(self.tools) or "none"
            message = f"There is no tool {excerpt(call.name, 80)!r}. Available: {known}."
            raise ToolError(message, code="unknown_tool", retryable=True)
        if len(call.text) > self.max_argument_chars:
            raise ToolError("The arguments are too large.", code="arguments_too_large")
        if not (tool.read_only or call.text) and tool.parameters.get("properties"):
            message = "No arguments arrived, so the call may have been cut. Send them, or `{}`."
            raise ToolError(message, code="invalid_arguments", retryable=True)

        with _masked(f"Checking a call to {tool.name}", "Not run: it could not be checked."):
            arguments, keywords = tool.validate(_sent(call))
            effective = ToolCall(call.id, call.name, copied(arguments), call.text)
            if self.authorize:
                _require_true(await _resolve(self.authorize(effective, self.deps)))
            if not within_budget:
                raise ToolError("The run has used up its tool calls.", code="budget_exceeded")
            ask = tool.needs_approval
            needs_approval = await _resolve(ask(copied(arguments))) if callable(ask) else ask
        checked = ToolCall(call.id, call.name, arguments, call.text)
        effect = "" if tool.read_only else fingerprint(tool.name, arguments)
        return Admitted(tool, checked, keywords, bool(needs_approval), effect)

    async def execute(self, admitted: Admitted, context: ToolContext) -> Any:
        """Run an admitted call within its timeout."""
        tool = admitted.tool
        limit = asyncio.timeout(tool.timeout)
        with _masked(f"Tool {tool.name}", "The tool failed."):
            try:
                async with limit:
                    return await self.executor.execute(admitted.call, context)
            except asyncio.CancelledError:
                context.cancelled.set()
                raise
            except ToolError:
                raise
            except (Exception, SystemExit):
                if limit.expired():
                    context.cancelled.set()
                    raise gave_up(tool, context, "it timed out", "timeout") from None
                if tool.read_only:
                    raise
                logger.exception("Tool %s raised", tool.name)
                raise unknown_outcome() from None


def gave_up(tool: Tool, context: ToolContext, why: str, code: str) -> ToolError:
    """The failure of a call that we stopped waiting for."""
    if context.queued:
        return not_run(f"{why} while waiting for its turn")
    if tool.read_only:
        return ToolError(f"No result: {why}.", code=code, retryable=True)
    return unknown_outcome()


def fingerprint(name: str, arguments: Arguments) -> str:
    """Equal for calls whose effective arguments would do the same thing."""
    return digest(name, json.loads(canonical(arguments), parse_float=_plain_number))


def effective_arguments(tool: Tool, call: ToolCall) -> Arguments:
    """The one form of a stored call's arguments, or its own if they no longer validate."""
    try:
        return tool.validate(_sent(call))[0]
    except Exception:
        return call.arguments


def _sent(call: ToolCall) -> Arguments:
    """Read from the text, since every subscriber holds `call.arguments`."""
    return parse(call.text) or {} if call.text else copied(call.arguments)


def _plain_number(text: str) -> float:
    number = float(text)
    return int(number) if number.is_integer() else number


def _require_true(verdict: object) -> None:
    if not verdict:
        raise ToolError("This call is not allowed.", code="unauthorized")
    if verdict is not True:  # `Deny()` and "no" are truthy too.
        raise TypeError(f"authorize must return True or False, not a {type(verdict).__name__}.")


async def _resolve(value: Any) -> Any:
    return await value if inspect.isawaitable(value) else value


@contextmanager
def _masked(culprit: str, message: str) -> Iterator[None]:
    """An exception's text may hold secrets, so it goes to the log and not to the model."""
    try:
        yield
    except ToolError:
        raise
    except (Exception, SystemExit):
        logger.exception("%s raised", culprit)
        raise ToolError(message, code="tool_failed") from None
