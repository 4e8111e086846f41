"""One call's life in a run, from its name to exactly one result.

    NAMED ─▶ READY ─▶ ADMITTED ─▶ RUNNING ─▶ FINISHED ─▶ TOLD
               │         │ └────▶ WAITING ──▶ ▲
               └─────────┴────────────────────┘

Reads move along this while their turn still streams. Until it has ended cleanly, a result is
held in FINISHED, and any call can still be WITHDRAWN.
"""

import asyncio
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import replace
from enum import Enum
from functools import cached_property, partial
from time import monotonic
from typing import Any

from glmstream.agent.state import AgentTool, Delegation, RunState, write_id
from glmstream.agent.telemetry import audit, span
from glmstream.core import (
    Event,
    FailedCall,
    ResultEntry,
    ToolCall,
    ToolProgress,
    ToolResult,
    ToolRunning,
    copied,
    digest,
    dumps,
    edit_notice,
    tool_message,
)
from glmstream.tools import (
    Admitted,
    Gate,
    Tool,
    ToolContext,
    ToolError,
    call_on,
    effective_arguments,
    fingerprint,
    gave_up,
    jsonable,
    logger,
    result_of,
    unknown_outcome,
)

State = Enum("State", "NAMED READY ADMITTED WAITING RUNNING FINISHED TOLD WITHDRAWN")
_TRANSITIONS: dict[State, set[State]] = {
    State.NAMED: {State.READY, State.TOLD, State.WITHDRAWN},  # TOLD: by an earlier run.
    State.READY: {State.ADMITTED, State.FINISHED, State.WITHDRAWN},
    State.ADMITTED: {State.WAITING, State.RUNNING, State.FINISHED, State.WITHDRAWN},
    State.WAITING: {State.FINISHED},
    State.RUNNING: {State.FINISHED, State.WITHDRAWN},
    State.FINISHED: {State.TOLD, State.WITHDRAWN},
    State.TOLD: set(),
    State.WITHDRAWN: set(),
}
running_in: ContextVar[Delegation | None] = ContextVar("running_in", default=None)
"""Set while a tool that is an agent runs."""


class Call:
    """A call. The schedule says when it moves; `on_finish` hears that it has its result."""

    def __init__(
        self,
        run: RunState,
        gate: Gate,
        call_id: str,
        name: str,
        on_finish: Callable[["Call"], None],
    ) -> None:
        self.id, self.name = call_id, name
        self.state = State.NAMED
        self.tool = gate.tools.get(name)
        self.sent: ToolCall | FailedCall | None = None
        self.admitted: Admitted | None = None
        self.result: ToolResult | None = None
        is_agent = isinstance(self.tool, AgentTool)
        self.delegation = Delegation(run, name, self._show) if is_agent else None
        self._run, self._gate, self._on_finish = run, gate, on_finish
        self._edited: dict[str, Any] | None = None
        self._seconds = 0.0

    def _move(self, state: State) -> bool:
        """False if the call has been withdrawn, which its own task may learn late."""
        if self.state is State.WITHDRAWN:
            return False
        if state not in _TRANSITIONS[self.state]:
            raise RuntimeError(f"A call cannot go from {self.state.name} to {state.name}.")
        self.state = state
        return True

    @property
    def is_write(self) -> bool:
        """A name that we do not know may be a garbled write, so it counts as one."""
        return not (self.tool and self.tool.read_only)

    @property
    def arguments(self) -> Any:
        """What the model sent, parsed or not."""
        sent = self.sent
        return sent.arguments if isinstance(sent, ToolCall) else sent and sent.raw

    @property
    def write_id(self) -> str:
        """What the ledger knows a write by."""
        return write_id(self._run.ledger_name(self.name), self._fingerprint)

    @cached_property
    def _fingerprint(self) -> str:
        if self.is_write and isinstance(self.sent, ToolCall):
            return fingerprint(self.tool, self.sent)
        return ""

    def complete(self, sent: ToolCall | FailedCall) -> None:
        """All of the call has come."""
        self._move(State.READY)
        self.sent = sent

    def restore(self, stored: ResultEntry) -> None:
        """An earlier run has settled the call."""
        self._move(State.TOLD)
        self.result = ToolResult(self.id, self.name, stored.content, stored.error_code)

    def edit(self, arguments: dict[str, Any]) -> None:
        """Take the user's arguments in place of the model's."""
        edited = ToolCall(self.id, self.name, copied(arguments), dumps(arguments).decode())
        if self._effective(edited) != self._effective(self.sent):
            self.sent, self._edited = edited, edited.arguments

    def _effective(self, sent: ToolCall | FailedCall | None) -> dict[str, Any] | None:
        if not isinstance(sent, ToolCall):
            return None
        return effective_arguments(self.tool, sent) if self.tool else sent.arguments

    async def admit(self, *, within_budget: bool) -> None:
        """Pass the gate, or finish with its refusal."""
        assert isinstance(self.sent, ToolCall)
        try:
            self.admitted = await self._gate.admit(self.sent, within_budget=within_budget)
        except ToolError as refusal:
            self.finish(refusal)
        else:
            self._move(State.ADMITTED)

    def wait(self) -> None:
        """The run pauses for this call, or for one before it."""
        self._move(State.WAITING)

    def if_lost(self) -> ResultEntry:
        """What stands for a write from just before it starts."""
        return self._entry(self._result_of(unknown_outcome()))

    async def run(self) -> None:
        """Execute an admitted call. It finishes even when cancelled."""
        run, admitted = self._run, self.admitted
        if not (admitted and self._move(State.RUNNING)):
            return
        report = partial(self._report, asyncio.get_running_loop())
        context = ToolContext(
            self.id,
            self._key(admitted.tool),
            run.deps,
            admitted.tool,
            admitted.keywords,
            on_progress=report,
        )
        running_in.set(self.delegation)
        run.emit(ToolRunning(self.id, self.name))
        started = monotonic()
        about = {"gen_ai.tool.name": self.name, "gen_ai.tool.call.id": self.id}
        with span("execute_tool", self.name, about) as found:
            try:
                value = await self._gate.execute(admitted, context)
            except ToolError as error:
                value = error
            except asyncio.CancelledError:
                value = gave_up(admitted.tool, context, "the run was stopped", "cancelled")
            if self.is_write and context.busy:
                run.ledger.given_up.append(context)
            self._seconds = monotonic() - started
            found["error.type"] = self.finish(value).error_code

    def _key(self, tool: Tool) -> str:
        run = self._run
        if tool.repeatable or tool.read_only:  # Two sub-agents' calls may have the same id.
            return digest(run.key_scope, run.conversation_id, self.id, self.write_id)
        first = run.ledger.first_ids.get(self.write_id, self.id)
        return digest(run.key_scope, first, self.write_id)

    def _report(self, loop: asyncio.AbstractEventLoop, value: Any) -> None:
        try:
            call_on(loop, partial(self._show, ToolProgress(self.id, jsonable(value))))
        except ValueError:  # Raised into the tool, it could break off a write halfway.
            logger.exception("%s reported no JSON", self.name)

    def _show(self, event: Event) -> None:
        if self.state is State.RUNNING:  # A thread that we gave up on reports on.
            self._run.emit(event)

    def finish(self, value: Any) -> ToolResult:
        """Settle on a value or a `ToolError`."""
        self.result = self._result_of(value)
        if self._move(State.FINISHED):
            self._on_finish(self)
        return self.result

    def _result_of(self, value: Any) -> ToolResult:
        result = result_of(self.id, self.name, value, self._run.setup.max_result_chars)
        if self._edited is None:
            return result
        edited = copied(self.admitted.call.arguments) if self.admitted else self._edited
        return replace(
            result, content=edit_notice(edited, result.content, result.ok), edited=edited
        )

    def tell(self, step: int) -> None:
        """The turn is history, so the result becomes so too."""
        assert self.result
        self._move(State.TOLD)
        self._run.append([entry := self._entry(self.result)])
        if entry.may_have_written():
            self._run.record(entry)
        self._run.emit(self.result)
        self.audit(step)

    def _entry(self, result: ToolResult) -> ResultEntry:
        arguments = self.admitted.call.arguments if self.admitted else None
        entry = ResultEntry(
            tool_message(self.id, result.content),
            self.name,
            result.error_code,
            copied(arguments),
            self.is_write if self.tool else None,
            result.images,
            copied(result.ui),
            result.sources,
            edited=result.edited is not None,
            writes=tuple(self.delegation.writes) if self.delegation else None,
        )
        if not (self.tool and entry.may_have_written()):
            return entry
        if arguments is None:  # The caller ran it.
            entry = replace(entry, arguments=self._effective(self.sent))
        return replace(entry, fingerprint=self._fingerprint)

    def withdraw(self) -> None:
        """The call will not be part of the history."""
        self._move(State.WITHDRAWN)

    def audit(self, step: int) -> None:
        """Put the call on record."""
        told = self.result if self.state is State.TOLD else None
        status = (told.error_code or "ok") if told else "withdrawn"
        audit(step, self.id, self.name, self.arguments, status, self._seconds)
