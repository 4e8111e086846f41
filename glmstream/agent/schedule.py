"""When each of a turn's calls runs.

While the turn streams, reads that nothing holds back start early. After a clean ending, `settle`
walks the calls in order: reads run side by side, a write runs alone, and a call that waits for
the user holds back what follows. Whatever can be refused is refused on the first walk, so a
resumed walk need not interpret the results that it finds.
"""

import asyncio
import contextvars
from collections.abc import Awaitable, Callable, Coroutine, Mapping, Sequence

from glmstream.agent.job import Job, Step
from glmstream.core import (
    Approve,
    Decision,
    Deny,
    FailedCall,
    Message,
    Output,
    PendingCall,
    ToolCall,
    ToolCallReady,
    ToolCallStarted,
)
from glmstream.tools import Admitted, ToolError, not_run


class Schedule:
    """The calls of one attempt at a turn."""

    def __init__(self, step: Step, *, parallel: bool, uncertain: set[str]) -> None:
        self.jobs: list[Job] = []
        """The calls in the history: none until `keep`."""
        self.pending: list[PendingCall] = []
        self._step = step
        self._parallel = parallel
        self._uncertain = uncertain  # The run's writes that ended as `outcome_unknown`.
        self._streamed: dict[str, Job] = {}
        self._in_line: dict[str, Job] = {}  # Those that have yet to start, or hold others back.
        self._tasks: list[asyncio.Task[None]] = []
        # Early reads start from within the turn's span, but belong to the run's.
        self._context = contextvars.copy_context()
        self._approved: set[str] = set()
        self._streaming = True
        self._cancelled = False
        self._writes: set[str] = set()
        self._write_failed = False
        self._blocked = False

    def observe(self, event: ToolCallStarted | ToolCallReady) -> bool:
        """Follow the stream. True if this started a read."""
        if isinstance(event, ToolCallStarted):
            self._streamed[event.id] = Job(self._step, event.id, event.name, len(self._streamed))
            self._in_line[event.id] = self._streamed[event.id]
            return False
        self._streamed[event.id].call = event.call
        before = len(self._tasks)
        self._start_reads()
        return len(self._tasks) > before

    def _start_reads(self) -> None:
        for job in list(self._in_line.values()) if self._streaming else ():
            if not job.tool or job.is_write:
                return
            if job.call and job.tool.handler and not job.task:
                self._spawn(job, self._read_early(job))
            if _may_need_approval(job) or not self._parallel:
                return
            if job.call:
                del self._in_line[job.id]

    async def _read_early(self, job: Job) -> None:
        admitted = await job.admit()
        self._start_reads()
        if admitted and not admitted.needs_approval:
            await job.run()

    def _spawn(self, job: Job, work: Coroutine[None, None, None]) -> None:
        job.task = asyncio.create_task(work, context=self._context.copy())
        self._tasks.append(job.task)

    def keep(self, calls: Sequence[ToolCall | FailedCall], answered: Mapping[str, Message]) -> None:
        """The turn ended cleanly and is now history. `answered` has its stored results."""
        self._streaming = False
        # A name that came late can put a write ahead of reads that have already begun.
        in_order = [call.id for call in calls if call.name] == list(self._streamed)
        for position, call in enumerate(calls):
            stands = in_order and isinstance(call, ToolCall)
            early = self._streamed.pop(call.id) if stands else None
            job = early or Job(self._step, call.id, call.name, position)
            job.call, job.message = call, answered.get(call.id)
            job.keep()
            self.jobs.append(job)
        for job in self._streamed.values():
            job.withdraw()

    def decide(self, decisions: Mapping[str, Decision]) -> None:
        """Take the caller's word at once, so that no stop can lose what the caller has done."""
        for job in self.jobs:
            match decisions.get(job.id):
                case Approve():
                    self._approved.add(job.id)
                case Deny(reason):
                    message = f"The user denied this call. {reason}".strip()
                    job.finish(ToolError(message, code="denied"))
                case Output(value):
                    job.finish(value)

    async def settle(self, checkpoint: Callable[[], Awaitable[None]]) -> None:
        """Run what can run. What waits for the user is left in `pending`."""
        for job in self.jobs:
            if job.task and _may_need_approval(job):
                await asyncio.wait([job.task])
            admitted = None if job.message or job.is_running else await self._clear(job)
            if admitted and self._is_repeat(job, admitted):
                job.finish(not_run("it repeats an earlier write in this turn"))
                continue  # This is no failure, so later writes go on.
            if admitted and self._is_next(job, admitted):
                if job.is_write:
                    await self._write(job, admitted, checkpoint)
                else:
                    self._start(job)
            self._write_failed |= job.is_write and bool(job.result and not job.result.ok)
        await self._join()

    async def _clear(self, job: Job) -> Admitted | None:
        """Take a call through the gate when its time comes, or finish it with a refusal."""
        if job.is_write or not self._parallel:
            await self._join()
        if isinstance(job.call, FailedCall):
            message = f"The call was not run: {job.call.reason}. Send it again, complete."
            job.finish(ToolError(message, code="invalid_call", retryable=True))
        elif job.is_write and self._write_failed:
            job.finish(not_run("an earlier write in this turn failed or was denied"))
        elif admitted := job.admitted or await job.admit():
            if admitted.tool.repeatable or admitted.fingerprint not in self._uncertain:
                return admitted
            job.finish(not_run("it repeats a write that may already have taken effect"))
        return None

    def _is_repeat(self, job: Job, admitted: Admitted) -> bool:
        if not job.is_write or admitted.tool.repeatable:
            return False
        seen = admitted.fingerprint in self._writes
        self._writes.add(admitted.fingerprint)
        return seen

    def _is_next(self, job: Job, admitted: Admitted) -> bool:
        """Whether we run the call now. If not, it is pending or held back."""
        if admitted.needs_approval and job.id not in self._approved:
            self.pending.append(PendingCall(admitted.call, "approval", job.id))
            self._blocked = True
        elif self._blocked or (self.pending and (job.is_write or not self._parallel)):
            self._blocked = True
        elif not admitted.tool.handler:
            self.pending.append(PendingCall(admitted.call, "output", job.id))
            self._blocked = job.is_write
        else:
            return True
        return False

    async def _write(
        self, job: Job, admitted: Admitted, checkpoint: Callable[[], Awaitable[None]]
    ) -> None:
        job.may_have_run = True
        await checkpoint()
        self._start(job)
        await self._join()
        if job.result and job.result.error_code == "outcome_unknown":
            self._uncertain.add(admitted.fingerprint)
        await checkpoint()

    def _start(self, job: Job) -> None:
        if self._cancelled:  # `authorize` or the checkpoint stopped the run, or swallowed the stop.
            raise asyncio.CancelledError
        self._spawn(job, job.run())

    async def _join(self) -> None:
        if self._tasks:
            await asyncio.wait(self._tasks)
            tasks, self._tasks = self._tasks, []
            for task in tasks:
                if not task.cancelled():
                    task.result()

    def cancel(self) -> None:
        """Stop what is running, and let nothing more begin."""
        self._streaming, self._cancelled = False, True
        for task in self._tasks:
            if not task.cancelling():
                task.cancel()

    async def close(self, *, paused: bool = False) -> list[Message]:
        """End everything, and return the results in call order. Only a pause leaves gaps."""
        self.cancel()
        for job in self._streamed.values():
            job.withdraw()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        self._tasks = []
        while self._streamed:
            self._streamed.popitem()[1].discard()
        for job in self.jobs:
            if not (job.message or paused):
                job.finish(not_run("the run was stopped first"))
        return [job.message for job in self.jobs if job.message]


def _may_need_approval(job: Job) -> bool:
    if job.admitted:
        return job.admitted.needs_approval
    return bool(job.tool and job.tool.needs_approval and not job.result)
