"""Ask the model, run its calls, and ask again."""

import asyncio
import logging
import math
from collections.abc import Awaitable, Callable, Mapping
from itertools import count
from typing import TYPE_CHECKING, Any

from glmstream.agent.history import Opening, assistant_message, uncertain_calls
from glmstream.agent.job import Step
from glmstream.agent.log import EventLog
from glmstream.agent.schedule import Schedule
from glmstream.agent.telemetry import audit, span, usage_attributes
from glmstream.agent.verdicts import Verdict, giving_up, judge
from glmstream.client import ModelOptions, backoff, forced_name
from glmstream.core import (
    ApprovalRequested,
    Decision,
    Event,
    Failure,
    Message,
    RunFinished,
    RunOutcome,
    RunResult,
    ToolCallReady,
    ToolCallStarted,
    Turn,
    TurnRetrying,
    TurnStarted,
    Usage,
    digest,
)
from glmstream.tools import Gate, Tool, effective_arguments, fingerprint

if TYPE_CHECKING:
    from glmstream.agent.agent import Agent

logger = logging.getLogger("glmstream")
Checkpoint = Callable[[list[Message]], Awaitable[None]]
_EVENTS_BETWEEN_BREATHS = 512  # A fast stream never suspends, and would starve other tasks.
_SCHEDULED = (ToolCallStarted, ToolCallReady)


class Loop:
    """The state of one run. `run` never raises: every way out ends in `RunFinished`."""

    def __init__(
        self,
        agent: "Agent",
        opening: Opening,
        decisions: Mapping[str, Decision],
        deps: Any,
        conversation_id: str | None = None,
        checkpoint: Checkpoint | None = None,
    ) -> None:
        self.log = EventLog()
        self.result: RunResult | None = None
        self.last_turn: Turn | None = None
        self.crash: Exception | None = None
        self._agent, self._client = agent, agent.client
        self._opening, self._messages = opening, opening.messages
        self._decisions, self._deps = decisions, deps
        self._conversation_id, self._checkpoint = conversation_id, checkpoint
        asked = [message for message in self._messages if message["role"] == "user"]
        self._key_scope = digest(conversation_id, asked[-1:])
        self._about = {
            "gen_ai.provider.name": self._client.provider.name,
            "gen_ai.request.model": agent.model,
        } | ({"gen_ai.conversation.id": conversation_id} if conversation_id else {})

        self._text = ""
        self._usage = Usage()
        self._calls = 0
        self._seen: set[str] = set()
        self._stale_steps = 0
        self._uncertain = {
            fingerprint(call.name, effective_arguments(agent.tools[call.name], call))
            for call in uncertain_calls([*self._messages, *opening.answered.values()])
            if call.name in agent.tools
        }
        self._unbreathed = 0
        self._stopped: RunOutcome | None = None
        self._task: asyncio.Task[Any] | None = None  # Set while it may be cancelled.
        self._schedule = self._new_schedule(0, {})

    def stop(self, outcome: RunOutcome) -> None:
        """End the run early."""
        if not self._stopped:
            self._stopped = outcome
            if self._task:
                self._schedule.cancel()
                self._task.cancel()

    async def run(self) -> None:
        """Run to the end."""
        with span("invoke_agent", "", self._about) as found:
            self._resume()
            verdict = await self._until_stopped()
            paused = verdict.outcome == "paused"
            self._messages += await self._schedule.close(paused=paused)
            found |= usage_attributes(self._usage)
            found["error.type"] = verdict.outcome if verdict.failure else None
        pending = tuple(self._schedule.pending) if paused else ()
        self.result = RunResult(
            verdict.outcome, self._text, self._messages, self._usage, pending, verdict.failure
        )
        asks = [ApprovalRequested(each.call) for each in pending if each.needs == "approval"]
        self.log.publish([*asks, RunFinished(self.result)], last=True)

    def _resume(self) -> None:
        """Take up the calls that the conversation left open, as step 0."""
        self.log.publish(self._opening.passed_over)
        for result in self._opening.passed_over:
            audit(0, result.id, result.name, self._opening.arguments[result.id], "not_run", 0)
        self._schedule = self._new_schedule(0, self._agent.tools)
        self._schedule.keep(self._opening.calls, self._opening.answered)
        self._schedule.decide(self._decisions)

    async def _until_stopped(self) -> Verdict:
        seconds, loop = self._agent.max_seconds, asyncio.get_running_loop()
        timer = None if seconds is None else loop.call_later(seconds, self.stop, "max_seconds")
        self._task = task = asyncio.current_task()
        try:
            try:
                return giving_up(self._stopped) if self._stopped else await self._steps()
            finally:
                if task and task.cancelling():
                    await asyncio.sleep(0)  # Take a stop from within now, not while cleaning up.
        except asyncio.CancelledError:
            return giving_up(self._stopped or "cancelled")
        except Exception as error:
            logger.exception("The run failed")
            self.crash = error
            message = f"The run failed with {type(error).__name__}; see this error's cause."
            return Verdict("internal_error", Failure("run", message))
        finally:
            self._task = None
            if timer:
                timer.cancel()

    async def _steps(self) -> Verdict:
        for step in count(1):
            await self._schedule.settle(self._save)
            if self._schedule.pending:
                return Verdict("paused")
            await self._end_step()
            if ending := self._stopped or self._ceiling(step):
                return giving_up(ending)
            if verdict := await self._ask(step):
                return verdict
        raise AssertionError("count() has no end")

    async def _end_step(self) -> None:
        jobs = self._schedule.jobs
        self._messages += await self._schedule.close()
        self._schedule = self._new_schedule(0, {})
        if jobs:
            self._calls += len(jobs)
            outcomes = {digest(j.name, j.arguments, j.result and j.result.content) for j in jobs}
            self._stale_steps = self._stale_steps + 1 if outcomes <= self._seen else 0
            self._seen |= outcomes
            await self._save()

    def _ceiling(self, step: int) -> RunOutcome | None:
        agent = self._agent
        if agent.max_calls is not None and self._calls > agent.max_calls:
            return "max_calls"
        if step > agent.max_steps:
            return "max_steps"
        if agent.max_repeats is not None and self._stale_steps >= max(agent.max_repeats, 1):
            return "max_repeats"
        return "max_total_tokens" if self._is_out_of_tokens() else None

    def _is_out_of_tokens(self) -> bool:
        ceiling = self._agent.max_total_tokens
        return ceiling is not None and self._usage.total_tokens >= ceiling

    async def _ask(self, step: int) -> Verdict | None:
        """Get a turn, asking again if need be. None if it has calls to settle."""
        options, tools, must_call = self._choose_tools()
        reminder: list[Message] = []
        retries = 0
        for attempt in count(1):
            self._schedule = self._new_schedule(step, tools)
            turn = await self._stream(TurnStarted(step, attempt), reminder, tools, options)
            if not (verdict := judge(turn, tools, must_call=must_call)):
                self._messages.append(assistant_message(turn, with_calls=True))
                self._schedule.keep(turn.calls, {})
                return None
            if not verdict.failure:
                self._keep_text(turn)
                return verdict

            await self._schedule.close()
            if verdict.outcome == "tool_choice_ignored":
                again = not reminder
                request = f"Reply with a call to one of these tools: {', '.join(tools)}."
                reminder = [{"role": "user", "content": request}]
            else:
                retries += 1
                again = verdict.retry and retries <= self._agent.turn_retries
            if not again:
                return verdict
            if self._is_out_of_tokens():
                return giving_up("max_total_tokens")
            delay = backoff(retries - 1, self._client.settings.retry_delay) if turn.error else 0.0
            self._emit(TurnRetrying(verdict.outcome, delay))
            await asyncio.sleep(delay)
        raise AssertionError("count() has no end")

    def _choose_tools(self) -> tuple[ModelOptions, Mapping[str, Tool], bool]:
        """The request's options, the tools on offer, and whether one of them must be called."""
        options, tools = self._agent.options.copy(), self._agent.tools
        choice = options.get("tool_choice")
        if choice in (None, "auto", "none"):
            return options, {} if choice == "none" else tools, False
        if self._messages and self._messages[-1]["role"] == "tool":
            del options["tool_choice"]  # Were it to bind every step, the run could never answer.
            return options, tools, False
        name = forced_name(choice)
        return options, {name: tools[name]} if name else tools, True

    async def _stream(
        self,
        started: TurnStarted,
        reminder: list[Message],
        tools: Mapping[str, Tool],
        options: ModelOptions,
    ) -> Turn:
        agent, messages = self._agent, [*self._messages, *reminder]
        system = {"role": "system", "content": agent.instructions}
        if agent.instructions and system not in messages[:1]:
            messages.insert(0, system)
        stream = self._client.stream(
            model=agent.model, messages=messages, tools=tools.values(), **options
        )
        self._emit(started)
        with span("chat", agent.model, self._about) as found:
            try:
                return await stream.forward(self._take)
            except asyncio.CancelledError:
                if stream.turn.outcome != "filtered":
                    self._keep_text(stream.turn)
                raise
            finally:
                turn = self.last_turn = stream.turn
                self._usage += turn.usage
                found |= usage_attributes(turn.usage)
                found["gen_ai.response.finish_reasons"] = [turn.finish_reason or turn.outcome]
                found["error.type"] = turn.error and turn.error.kind

    def _take(self, events: list[Event]) -> bool:
        """Publish a read's events. True if other tasks should get a turn now."""
        self.log.publish(events)
        self._unbreathed += len(events)
        for event in events:
            if isinstance(event, _SCHEDULED) and self._schedule.observe(event):
                self._unbreathed = _EVENTS_BETWEEN_BREATHS
        if breathe := self._unbreathed >= _EVENTS_BETWEEN_BREATHS:
            self._unbreathed = 0
        return breathe

    def _keep_text(self, turn: Turn) -> None:
        if turn.content.strip():
            self._text = turn.content
            self._messages.append(assistant_message(turn, with_calls=False))

    def _new_schedule(self, step: int, tools: Mapping[str, Tool]) -> Schedule:
        agent = self._agent
        gate = Gate(tools, agent.executor, agent.authorize, self._deps, agent.max_argument_chars)
        calls_left = math.inf if agent.max_calls is None else agent.max_calls - self._calls
        return Schedule(
            Step(step, gate, self._emit, self._key_scope, calls_left, agent.max_result_chars),
            parallel=agent.options.get("parallel_tool_calls") is not False,
            uncertain=self._uncertain,
        )

    def _emit(self, event: Event) -> None:
        self.log.publish((event,))

    async def _save(self) -> None:
        if self._checkpoint:
            results = [job.message_if_lost() for job in self._schedule.jobs]
            await self._checkpoint([*self._messages, *results])
