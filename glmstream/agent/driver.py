"""A run from start to end: ask the model, settle its calls, and ask again."""

import asyncio
import logging
from collections.abc import Mapping
from itertools import count
from typing import Any

from glmstream.agent.asking import Asker, Verdict, giving_up, has_begun, is_refusal
from glmstream.agent.calls import Schedule
from glmstream.agent.resuming import reoffer, report_passed_over
from glmstream.agent.state import Inbox, RunState
from glmstream.agent.telemetry import route_attributes, span, usage_attributes
from glmstream.agent.turns import stored_calls
from glmstream.agent.window import unanswered
from glmstream.core import (
    ApprovalRequested,
    Decision,
    EndEntry,
    Failure,
    MessageAdded,
    MessageEntry,
    RunFinished,
    RunResult,
    ToolCall,
    Turn,
)

logger = logging.getLogger("glmstream")
_PAUSED = Verdict("paused")
LAST_SAVE_SECONDS = 5.0
"""How long a run that has been stopped waits for its ending to be saved."""


class Driver:
    """`run` never raises: every way out ends in an `EndEntry` and `RunFinished`."""

    def __init__(self, state: RunState, decisions: Mapping[str, Decision]) -> None:
        self.log, self._inbox, self.setup = state.log, Inbox(), state.setup
        self.result: RunResult | None = None
        self.crash: Exception | None = None
        self._state, self._decisions = state, decisions
        self._asker = Asker(state)
        self._output: Any = None
        self._stopped: Verdict | None = None
        self._task: asyncio.Task[Any] | None = None  # Set while it may be cancelled.
        self._last_save: asyncio.Timeout | None = None

    @property
    def last_turn(self) -> Turn | None:
        """The latest attempt, kept or not."""
        return self._asker.last_turn

    def send(self, text: str) -> bool:
        """Queue a user's message, from any thread. False if it is too late."""
        return self._inbox.put(text, self._state.transcript.size)

    def stop(self, verdict: Verdict, *, gently: bool = False) -> None:
        """End the run early; if `gently`, only once a write that has started is done."""
        self._stopped = self._stopped or verdict
        self._inbox.close()
        schedule = self._asker.schedule
        if gently and schedule.writing:
            schedule.halt()
        elif task := self._task:
            self._task = None
            schedule.cancel()
            task.cancel()
        elif self._last_save and not self._last_save.when():
            self._last_save.reschedule(asyncio.get_running_loop().time() + LAST_SAVE_SECONDS)

    async def run(self) -> None:
        """Run to the end."""
        state, setup = self._state, self._state.setup
        about = route_attributes(setup.model, setup.client, state.conversation_id)
        with span("invoke_agent", "", about) as found:
            verdict = await self._end(await self._until_stopped())
            found |= usage_attributes(state.budget.usage)
            found["error.type"] = verdict.outcome if verdict.failure else None
        pending = tuple(self._asker.schedule.pending) if verdict is _PAUSED else ()
        self.result = RunResult.of(
            state.transcript,
            verdict.outcome,
            text=self._asker.text,
            usage=state.budget.usage,
            pending=pending,
            error=verdict.failure,
            output=self._output if verdict.outcome == "answer" else None,
        )
        asks = [ApprovalRequested(each.call) for each in pending if each.needs == "approval"]
        self.log.publish([*asks, RunFinished(self.result)], last=True)

    async def _until_stopped(self) -> Verdict:
        seconds, loop = self._state.setup.max_seconds, asyncio.get_running_loop()
        late = giving_up("max_seconds")
        timer = None if seconds is None else loop.call_later(seconds, self.stop, late)
        self._task = task = asyncio.current_task()
        try:
            try:
                # At once, so that no stop can lose what the caller has done.
                report_passed_over(self._state)
                self._take_up(Schedule(self._state, 0, self._state.setup.tools))
                return self._stopped or await self._steps()
            finally:
                if task and task.cancelling():
                    await asyncio.sleep(0)  # Take a stop from within now, not while cleaning up.
        except asyncio.CancelledError:
            return self._stopped or Verdict("cancelled")
        except Exception as error:
            return self._crashed(error)
        finally:
            self._task = None
            if timer:
                timer.cancel()

    def _crashed(self, error: Exception) -> Verdict:
        logger.error("The run failed", exc_info=error)
        self.crash = error
        message = f"The run failed with {type(error).__name__}. Its traceback is in the log."
        return Verdict("internal_error", Failure("run", message))

    def _take_up(self, schedule: Schedule) -> None:
        """Make the calls that the conversation left open this run's step 0."""
        transcript = self._state.transcript
        self._asker.schedule = schedule
        if transcript.last_turn and (transcript.open_calls or self._decisions):
            schedule.keep(stored_calls(transcript.last_turn.message))
            schedule.decide(self._decisions)

    async def _steps(self) -> Verdict:
        if self._state.transcript.open_calls:
            self._take_up(await reoffer(self._state))
        verdict: Verdict | None = None
        for step in count(1):
            verdict = self._stopped or verdict or await self._settle()
            if verdict and (verdict.failure or self._inbox.close(only_if_empty=True)):
                return self._stopped or verdict
            await self._asker.schedule.close("the user moved on")
            self._take_messages()
            if ceiling := self._state.budget.ceiling(step):
                return giving_up(ceiling)
            verdict = await self._asker.ask(step)
        raise AssertionError("count() has no end")

    async def _settle(self) -> Verdict | None:
        """Run the last turn's calls. None if the model is to hear of them."""
        schedule, state = self._asker.schedule, self._state
        await schedule.settle()
        if schedule.pending:
            return _PAUSED
        if not schedule.calls:
            return None
        if self._take_output(schedule):
            return Verdict("answer")
        state.budget.count_step(
            (c.name, c.arguments, c.result and c.result.content) for c in schedule.calls
        )
        await state.save()
        return self._stopped

    def _take_output(self, schedule: Schedule) -> bool:
        """An answer that came beside a call which then failed was written too soon."""
        tool = self._state.setup.output_tool
        turn = self._state.transcript.last_turn
        if not (tool and turn and all(call.result and call.result.ok for call in schedule.calls)):
            return False
        for call in stored_calls(turn.message):
            if call.name == tool.name and isinstance(call, ToolCall):
                self._output = tool.validate(call.text or "{}")[1]["arguments"]
                self._asker.text = call.text
                return True
        return False

    def _take_messages(self) -> None:
        for text, seen in self._inbox.take():
            unseen = self._state.transcript.size - seen
            entry = MessageEntry({"role": "user", "content": text}, steering=True, unseen=unseen)
            self._state.append([entry])
            self._state.emit(MessageAdded(entry.id, text))

    async def _end(self, verdict: Verdict) -> Verdict:
        """Close what is open, and store the ending. One that cannot be stored is no success."""
        state, schedule, shown = self._state, self._asker.schedule, self._asker.shown
        self._inbox.close()
        await (schedule.close(None) if verdict is _PAUSED else schedule.close())
        refused = unanswered(state.transcript) if is_refusal(verdict, self.last_turn) else ()
        self._take_messages()
        shown = shown if shown and has_begun(shown) else None
        state.append(
            [EndEntry(verdict.outcome, verdict.failure, state.budget.usage, shown, refused)]
        )
        try:
            async with asyncio.timeout(LAST_SAVE_SECONDS if self._stopped else None) as limit:
                self._last_save = limit
                await state.save(paused=verdict is _PAUSED)
        except Exception as error:
            self._last_save = None
            if verdict.failure or verdict is self._stopped:
                logger.exception("The ending of a run that gave no answer was not saved")
                return verdict
            verdict = self._crashed(error)
            await schedule.close()
            state.append([EndEntry(verdict.outcome, verdict.failure)])
        self._last_save = None
        return verdict
