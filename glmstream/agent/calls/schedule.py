"""When each of a turn's calls runs.

While the turn streams, reads that nothing holds back start early. After a clean ending, `settle`
walks the calls in order: reads run side by side, a write runs alone, and a call that waits for
the user holds back what follows. Whatever can be refused is refused on the first walk.
"""

import asyncio
import contextvars
from collections.abc import Coroutine, Mapping, Sequence
from dataclasses import replace

from glmstream.agent.calls.call import Call, State
from glmstream.agent.state import AgentTool, RunState
from glmstream.core import (
    Approve,
    Decision,
    Deny,
    FailedCall,
    Output,
    PendingCall,
    ToolCall,
    ToolCallReady,
    ToolCallStarted,
    copied,
)
from glmstream.tools import Admitted, Gate, LocalExecutor, Tool, ToolError, not_run


class Schedule:
    """The calls of one attempt at a turn."""

    def __init__(
        self, run: RunState, step: int, tools: Mapping[str, Tool], *, parallel: bool = True
    ) -> None:
        self.calls: list[Call] = []
        """The calls in the history: none until `keep`."""
        self.pending: list[PendingCall] = []
        self.writing: Call | None = None
        setup = run.setup
        run.know(tools)
        self._run, self._step, self._parallel = run, step, parallel
        self._gate = Gate(
            tools, setup.executor, setup.authorize, run.deps, setup.max_argument_chars
        )
        self._streamed: dict[str, Call] = {}
        self._in_line: dict[str, Call] = {}  # Those that have yet to start, or hold others back.
        self._positions: dict[Call, int] = {}
        self._tasks: dict[Call, asyncio.Task[None]] = {}
        # Early reads start from within the turn's span, but belong to the run's.
        self._context = contextvars.copy_context()
        self._approved: set[str] = set()
        self._streaming = True
        self._halted = False
        self._blocked = False  # A call waits, and holds back all later ones.

    def _new_call(self, call_id: str, name: str, position: int) -> Call:
        gate, tool = self._gate, self._gate.tools.get(name)
        if tool and tool is self._run.setup.output_tool:  # An answer needs nobody's leave.
            gate, position = replace(gate, authorize=None), -1
        if isinstance(tool, AgentTool):  # It only waits, and in a slot would starve its own tools.
            gate = replace(gate, executor=LocalExecutor())
        call = Call(self._run, gate, call_id, name, self._tell_if_kept)
        self._positions[call] = position
        return call

    def _tell_if_kept(self, call: Call) -> None:
        if self.calls and call.state is State.FINISHED:
            call.tell(self._step)

    async def _admit(self, call: Call) -> None:
        await call.admit(within_budget=self._positions[call] < self._run.budget.calls_left)

    def observe(self, event: ToolCallStarted | ToolCallReady) -> bool:
        """Follow the stream. True if this started a read."""
        if isinstance(event, ToolCallStarted):
            call = self._new_call(event.id, event.name, len(self._streamed))
            self._streamed[event.id] = self._in_line[event.id] = call
            return False
        self._streamed[event.id].complete(event.call)
        before = len(self._tasks)
        self._start_reads()
        return len(self._tasks) > before

    def _start_reads(self) -> None:
        for call in list(self._in_line.values()) if self._streaming else ():
            if not call.tool or call.is_write:
                return
            if call.state is State.READY and call.tool.handler and call not in self._tasks:
                self._spawn(call, self._read_early(call))
            if _may_need_approval(call) or not self._parallel:
                return
            if call.state is not State.NAMED:
                del self._in_line[call.id]

    async def _read_early(self, call: Call) -> None:
        await self._admit(call)
        self._start_reads()
        if call.admitted and not call.admitted.needs_approval:
            await call.run()

    def _spawn(self, call: Call, work: Coroutine[None, None, None]) -> None:
        self._tasks[call] = asyncio.create_task(work, context=self._context.copy())

    def keep(self, sent: Sequence[ToolCall | FailedCall]) -> None:
        """The turn ended cleanly, and is now the transcript's last."""
        self._streaming, stored = False, self._run.transcript.last_results
        # A name that came late can put a write ahead of reads that have already begun.
        in_order = [each.id for each in sent if each.name] == list(self._streamed)
        for position, each in enumerate(sent):
            early = self._streamed.pop(each.id) if in_order and isinstance(each, ToolCall) else None
            self.calls.append(call := early or self._new_call(each.id, each.name, position))
            if each.id in stored:
                call.restore(stored[each.id])
            elif call.state is State.NAMED:
                call.complete(each)
            self._tell_if_kept(call)
        self._withdraw_the_rest()

    def _withdraw_the_rest(self) -> None:
        for call in self._streamed.values():
            call.withdraw()
            if (task := self._tasks.get(call)) and not task.cancelling():
                task.cancel()

    def decide(self, decisions: Mapping[str, Decision]) -> None:
        """Take the caller's word on the calls that are still open."""
        for call in self.calls:
            match decisions.get(call.id) if call.state is State.READY else None:
                case Approve(arguments):
                    self._approved.add(call.id)
                    if arguments is not None:
                        call.edit(arguments)
                case Deny(reason):
                    message = f"The user denied this call. {reason}".strip()
                    call.finish(ToolError(message, code="denied"))
                case Output(value):
                    call.finish(value)

    async def settle(self) -> None:
        """Run what can run. What waits for the user is left in `pending`."""
        ledger, write_failed = self._run.ledger, False
        for call in self.calls:
            if not await self._clear(call, write_failed=write_failed):
                write_failed |= _is_failed_write(call)
                continue
            admitted = call.admitted
            assert admitted
            if call.is_write and (why := ledger.doubt(call.write_id, admitted.tool)):
                call.finish(not_run(why))
                write_failed = True
            elif call.is_write and (why := ledger.repeat(call.write_id, admitted.tool)):
                call.finish(not_run(why))  # This is no failure, so later writes go on.
            elif self._must_wait(call, admitted):
                call.wait()
                ledger = ledger.expecting(call.write_id) if call.is_write else ledger
            else:
                await self._begin(call, admitted)
                write_failed |= _is_failed_write(call)
        await self._join()

    async def _clear(self, call: Call, *, write_failed: bool) -> bool:
        """Take a call through the gate when its time comes. True if it is left for us to run."""
        if (task := self._tasks.get(call)) and _may_need_approval(call):
            await asyncio.wait([task])
        if call.state is State.TOLD or (task and not task.done()):
            return False
        if call.is_write or not self._parallel:
            await self._join()
        if isinstance(call.sent, FailedCall):
            message = f"The call was not run: {call.sent.reason}. Send it again, complete."
            call.finish(ToolError(message, code="invalid_call", retryable=True))
        elif call.is_write and write_failed:
            call.finish(not_run("an earlier write in this turn failed or was denied"))
        elif call.state is State.READY:
            await self._admit(call)
        return call.state is State.ADMITTED

    def _must_wait(self, call: Call, admitted: Admitted) -> bool:
        """Whether the call is pending, or held back by one that is."""
        shown = replace(admitted.call, arguments=copied(admitted.call.arguments))
        if admitted.needs_approval and call.id not in self._approved:
            self.pending.append(PendingCall(shown, "approval", call.id))
            self._blocked = True
        elif self._blocked or (self.pending and (call.is_write or not self._parallel)):
            self._blocked = True
        elif not (admitted.tool.handler or admitted.tool is self._run.setup.output_tool):
            self.pending.append(PendingCall(shown, "output", call.id))
            self._blocked = call.is_write
        else:
            return False
        return True

    async def _begin(self, call: Call, admitted: Admitted) -> None:
        if not admitted.tool.handler:
            call.finish("The answer was received.")
        elif not call.is_write:
            self._start(call)
        else:
            self._run.append([call.if_lost()])
            await self._run.save()
            self._start(call)
            self.writing = call
            await self._join()
            self.writing = None
            self._raise_if_halted()
            await self._run.save()

    def _start(self, call: Call) -> None:
        self._raise_if_halted()
        self._spawn(call, call.run())

    def _raise_if_halted(self) -> None:
        if self._halted:  # The stop was a gentle one, or a hook of the caller's swallowed it.
            raise asyncio.CancelledError

    async def _join(self) -> None:
        if running := [task for task in self._tasks.values() if not task.done()]:
            await asyncio.wait(running)
        for call in [call for call in self._tasks if call.state is not State.WITHDRAWN]:
            if not (task := self._tasks.pop(call)).cancelled():
                task.result()

    def halt(self) -> None:
        """Let nothing more begin."""
        self._streaming, self._halted = False, True
        if self.writing and self.writing.delegation:
            self.writing.delegation.stop()

    def cancel(self) -> None:
        """Stop what is running, too."""
        self.halt()
        for task in self._tasks.values():
            if not task.cancelling():
                task.cancel()

    async def close(self, why: str | None = "the run was stopped first") -> None:
        """End everything. Calls without a result are told `why`, or with None left open."""
        self.cancel()
        self._withdraw_the_rest()
        await asyncio.gather(*self._tasks.values(), return_exceptions=True)
        for call in self._tasks:
            if call.state is State.WITHDRAWN:
                call.audit(self._step)
        self._tasks, self._streamed = {}, {}
        for call in self.calls:
            if why and call.state is not State.TOLD:
                call.finish(not_run(why))


def _is_failed_write(call: Call) -> bool:
    """A `not_run` is a harmless repeat, or was counted when it was decided."""
    return bool(call.is_write and call.result and call.result.error_code not in (None, "not_run"))


def _may_need_approval(call: Call) -> bool:
    if call.admitted:
        return call.admitted.needs_approval
    return bool(call.tool and call.tool.needs_approval and not call.result)
