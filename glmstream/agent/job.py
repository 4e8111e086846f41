"""One call's life in a run: running, progress, and exactly one result."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from time import monotonic
from typing import Any

from glmstream.agent.history import tool_message
from glmstream.agent.telemetry import audit, span
from glmstream.core import (
    Event,
    FailedCall,
    Message,
    ToolCall,
    ToolProgress,
    ToolResult,
    ToolRunning,
    digest,
)
from glmstream.tools import (
    Admitted,
    Gate,
    ToolContext,
    ToolError,
    call_on,
    gave_up,
    jsonable,
    logger,
    not_run,
    result_of,
    unknown_outcome,
)


@dataclass(frozen=True, slots=True)
class Step:
    """What the calls of one turn share."""

    number: int
    gate: Gate
    emit: Callable[[Event], None]
    key_scope: str
    calls_left: float
    max_result_chars: int


class Job:
    """A call, from its name to its result."""

    def __init__(self, step: Step, call_id: str, name: str, position: int) -> None:
        self.id, self.name = call_id, name
        self.tool = step.gate.tools.get(name)
        self.call: ToolCall | FailedCall | None = None
        self.admitted: Admitted | None = None
        self.task: asyncio.Task[None] | None = None
        self.result: ToolResult | None = None
        self.message: Message | None = None
        """The result, once it is part of the history."""
        self.may_have_run = False
        self._step = step
        self._within_budget = position < step.calls_left
        self._kept = self._withdrawn = False
        self._seconds = 0.0

    @property
    def is_write(self) -> bool:
        """A name that we do not know may be a garbled write, so it counts as one."""
        return not (self.tool and self.tool.read_only)

    @property
    def is_running(self) -> bool:
        """Whether it began early and has not ended."""
        return bool(self.task and not self.task.done())

    @property
    def arguments(self) -> Any:
        """What the model sent, parsed or not."""
        if isinstance(self.call, ToolCall):
            return self.call.arguments
        return self.call and self.call.raw

    async def admit(self) -> Admitted | None:
        """Pass the gate, or finish with its refusal."""
        assert isinstance(self.call, ToolCall)
        try:
            self.admitted = await self._step.gate.admit(
                self.call, within_budget=self._within_budget
            )
        except ToolError as refusal:
            self.finish(refusal)
        return self.admitted

    async def run(self) -> None:
        """Execute an admitted call. It finishes even when cancelled."""
        step, admitted, loop = self._step, self.admitted, asyncio.get_running_loop()
        assert admitted is not None

        def show(progress: ToolProgress) -> None:
            if not (self.result or self._withdrawn):  # A thread that we gave up on reports on.
                step.emit(progress)

        def report(value: Any) -> None:
            try:
                call_on(loop, partial(show, ToolProgress(self.id, jsonable(value))))
            except ValueError:  # Raised into the tool, it could break off a write halfway.
                logger.exception("The progress of %s cannot be serialised", self.name)

        key = digest(step.key_scope, self.id, self.name, self.arguments)
        context = ToolContext(
            self.id, key, step.gate.deps, admitted.tool, admitted.keywords, on_progress=report
        )
        step.emit(ToolRunning(self.id, self.name))
        started = monotonic()
        about = {"gen_ai.tool.name": self.name, "gen_ai.tool.call.id": self.id}
        with span("execute_tool", self.name, about) as found:
            try:
                value = await step.gate.execute(admitted, context)
            except ToolError as error:
                value = error
            except asyncio.CancelledError:
                value = gave_up(admitted.tool, context, "the run was stopped", "cancelled")
            self._seconds = monotonic() - started
            found["error.type"] = self.finish(value).error_code

    def finish(self, value: Any) -> ToolResult:
        """Settle on a value or a `ToolError`. It is held back until the turn is kept."""
        self.result = result_of(self.id, self.name, value, self._step.max_result_chars)
        if self._kept:
            self.keep()
        return self.result

    def keep(self) -> None:
        """The call is part of the history, so its result may be told."""
        self._kept = True
        if self.result and not self.message:
            self.message = tool_message(self.result)
            self._step.emit(self.result)
            self._audit(self.result.error_code or "ok")

    def withdraw(self) -> None:
        """The call will not be part of the history, so stop what it began early."""
        self._withdrawn = True
        if self.task and not self.task.cancelling():
            self.task.cancel()

    def discard(self) -> None:
        """The call was withdrawn. If it had reached the gate, that is still on record."""
        if self.task:
            self._audit("withdrawn")

    def message_if_lost(self) -> Message:
        """What the history should say if the process died now."""
        failure = unknown_outcome() if self.may_have_run else not_run("the run was interrupted")
        return self.message or tool_message(result_of(self.id, self.name, failure))

    def _audit(self, status: str) -> None:
        audit(self._step.number, self.id, self.name, self.arguments, status, self._seconds)
