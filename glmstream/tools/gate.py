"""The checks that stand in front of every executor."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from glmstream.core import ToolCall, canonical, copied, digest, excerpt
from glmstream.tools.arguments import Arguments
from glmstream.tools.context import ToolContext
from glmstream.tools.definition import Tool
from glmstream.tools.errors import (
    ToolError,
    crashed,
    declared,
    invalid_arguments,
    logger,
    not_run,
    unknown_outcome,
)
from glmstream.tools.executor import Executor, resolved, slot

_CALLS_AT_ONCE = 128

Authorize = Callable[[ToolCall, Any], bool | Awaitable[bool]]
"""Takes a validated call and the run's `deps`; returns, or resolves to, whether it may run."""


@dataclass(frozen=True, slots=True)
class Admitted:
    """A call that has passed the gate, short of approval."""

    tool: Tool
    call: ToolCall
    """With the effective arguments, and the model's own text."""
    keywords: Arguments
    needs_approval: bool


@dataclass(frozen=True, slots=True)
class Gate:
    """Admits and runs one step's calls. Whatever goes wrong comes out as a `ToolError`."""

    tools: Mapping[str, Tool]
    executor: Executor
    authorize: Authorize | None
    deps: Any
    max_argument_chars: int
    _slots: asyncio.Semaphore = field(
        default_factory=lambda: asyncio.Semaphore(_CALLS_AT_ONCE), init=False
    )

    async def admit(self, call: ToolCall, *, within_budget: bool) -> Admitted:
        """Check, in order: name, size, schema, `authorize`, budget and the need for approval."""
        if not (tool := self.tools.get(call.name)):
            known = ", ".join(self.tools) or "none"
            message = f"There is no tool {excerpt(call.name, 80)!r}. Available: {known}."
            raise ToolError(message, code="unknown_tool", retryable=True)
        if len(call.text) > self.max_argument_chars:
            raise ToolError("The arguments are too large.", code="arguments_too_large")
        if not (tool.read_only or call.text) and tool.parameters.get("properties"):
            raise invalid_arguments(
                "No arguments arrived, so the call may have been cut. Send them, or `{}`."
            )
        try:
            arguments, keywords = tool.validate(_text_of(call))
            # Each policy gets a copy, so that none can change what the others and the tool see.
            if self.authorize:
                shown = ToolCall(call.id, call.name, copied(arguments), call.text)
                _require_true(await resolved(self.authorize(shown, self.deps)))
            if not within_budget:
                raise ToolError("The run has used up its tool calls.", code="budget_exceeded")
            ask = tool.needs_approval
            needs_approval = bool(await resolved(ask(copied(arguments))) if callable(ask) else ask)
        except ToolError:
            raise
        except (Exception, SystemExit):  # Its text may hold secrets, so it is only logged.
            logger.exception("Checking a call to %s raised", tool.name)
            raise ToolError("Not run: it could not be checked.", code="tool_failed") from None
        checked = ToolCall(call.id, call.name, arguments, call.text)
        return Admitted(tool, checked, keywords, needs_approval)

    async def execute(self, admitted: Admitted, context: ToolContext) -> Any:
        """Run an admitted call within its timeout."""
        tool, task = admitted.tool, asyncio.current_task()
        limit = asyncio.timeout(tool.timeout)
        try:
            async with limit, slot(self._slots, context):
                return await self.executor.execute(admitted.call, context)
        except (ToolError, KeyboardInterrupt, GeneratorExit):
            raise
        except BaseException as error:
            # A tool also raises `CancelledError` by awaiting something that was cancelled.
            if isinstance(error, asyncio.CancelledError) and task and task.cancelling():
                context.cancelled.set()
                raise
            if limit.expired():
                context.cancelled.set()
                raise gave_up(tool, context, "it timed out", "timeout") from None
            if isinstance(error, tool.errors):
                raise declared(error) from None
            raise crashed(tool.name, read_only=tool.read_only) from None


def gave_up(tool: Tool, context: ToolContext, why: str, code: str) -> ToolError:
    """The failure of a call that we stopped waiting for."""
    if context.queued:
        return not_run(f"{why} while waiting for its turn")
    if tool.read_only:
        return ToolError(f"No result: {why}.", code=code, retryable=True)
    return unknown_outcome()


def fingerprint(tool: Tool | None, call: ToolCall) -> str:
    """Equal for calls of one tool that would do the same thing."""
    try:
        arguments = tool.lasting_arguments(_text_of(call)) if tool else call.arguments
    except Exception:  # A stored call may no longer validate.
        arguments = call.arguments
    return digest(json.loads(canonical(arguments), parse_float=_plain_number))


def effective_arguments(tool: Tool, call: ToolCall) -> Arguments:
    """The one form of a stored call's arguments, or its own if they no longer validate."""
    try:
        return tool.validate(_text_of(call))[0]
    except Exception:
        return call.arguments


def _text_of(call: ToolCall) -> str:
    return call.text or "{}"  # Never `call.arguments`, which every subscriber holds.


def _plain_number(text: str) -> float:
    number = float(text)
    return int(number) if number.is_integer() else number


def _require_true(verdict: object) -> None:
    if not verdict:
        raise ToolError("This call is not allowed.", code="unauthorized")
    if verdict is not True:  # `Deny()` and "no" are truthy too.
        raise TypeError(f"authorize must return True or False, not a {type(verdict).__name__}.")
