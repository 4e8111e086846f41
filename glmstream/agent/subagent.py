"""An agent as another's tool."""

from collections.abc import Sequence
from contextlib import suppress
from copy import copy
from typing import Any, Unpack

from glmstream.agent.calls import running_in
from glmstream.agent.driver import Driver
from glmstream.agent.following import Run
from glmstream.agent.setup import Setup
from glmstream.agent.state import AgentTool, RunState
from glmstream.core import (
    ConfigurationError,
    Event,
    GLMStreamError,
    ResultEntry,
    RunResult,
    SubagentEvent,
    Transcript,
    settled,
)
from glmstream.tools import Tool, ToolContext, ToolError, ToolOptions


def agent_tool(child: Setup, **options: Unpack[ToolOptions]) -> Tool:
    """A tool that gives `child` a task in a conversation of its own."""
    for tool in child.tools.values():
        if tool.needs_approval or not tool.handler:
            raise ConfigurationError(
                f"{tool.name} could pause, which a sub-agent cannot. Give it to the parent, or "
                "pass as_tool needs_approval=True."
            )

    async def delegate(task: str, context: ToolContext) -> Any:
        """Delegate a task.

        Args:
            task: All that is needed to do the work. Nothing else of this conversation is seen.
        """
        parent = running_in.get()

        def relay(events: Sequence[Event]) -> None:
            if parent:
                for event in events:
                    parent.emit(SubagentEvent(context.call_id, event))

        transcript, key = Transcript().add(task), context.idempotency_key
        state = RunState(
            copy(child), transcript, context.deps, parent, conversation_id=key, tap=relay
        )
        async with Run(Driver(state, {})) as run:
            if parent:
                parent.stop = run.stop
            with suppress(GLMStreamError):
                await run.wait()
        return _answer(run.result)

    read_only = all(tool.read_only for tool in child.tools.values())
    defaults: ToolOptions = {"read_only": read_only, "timeout": None}  # It has its own ceilings.
    return AgentTool.from_function(delegate, **defaults | options)


def _answer(result: RunResult) -> Any:
    if result.outcome == "answer":
        return result.text if result.output is None else result.output
    # The error's own text is the operator's business, and results reach the browser.
    message = f"The sub-agent ended as {result.outcome}, without a whole answer."
    entries = settled(result.transcript.entries)
    if writes := [e.name for e in entries if isinstance(e, ResultEntry) and e.may_have_written()]:
        names = ", ".join(dict.fromkeys(writes))
        raise ToolError(f"{message} It had called {names}: check first.", code="outcome_unknown")
    raise ToolError(message, retryable=bool(result.error and result.error.retryable))
