"""One step's attempts, until a turn is kept or the run is given up."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import count
from typing import Any

from glmstream.agent.asking.attempts import Chances, Retry, Verdict, decide, giving_up, has_begun
from glmstream.agent.asking.planning import (
    Offer,
    fresh_step,
    offer_of,
    on_route,
    prepared,
    request_messages,
)
from glmstream.agent.calls import Schedule
from glmstream.agent.state import RunState
from glmstream.agent.step import Route, Step
from glmstream.agent.telemetry import chat_span
from glmstream.agent.turns import turn_entry
from glmstream.agent.window import Fitter, fixed_tokens, lacks_usage, message_tokens, with_estimate
from glmstream.core import (
    Message,
    ToolCallReady,
    ToolCallStarted,
    Turn,
    TurnFinished,
    TurnRetrying,
    TurnStarted,
)

_EVENTS_BEFORE_YIELDING = 512  # A fast stream never suspends, and would starve other tasks.
_WATCHED = frozenset({ToolCallStarted, ToolCallReady})
_NOT_FOR_SUMMARIES = ("tool_choice", "response_format", "stop")


class Asker:
    """Asks the model, and carries out what the attempt policy decides."""

    def __init__(self, run: RunState) -> None:
        self.schedule = Schedule(run, 0, {})
        """The calls of the latest attempt."""
        self.last_turn: Turn | None = None
        self.shown: Turn | None = None
        """What the user has seen of an attempt that is neither kept nor withdrawn."""
        self.text = ""
        self._run, self._fitter = run, Fitter(run)
        self._route: Route | None = None
        self._routes_left = list(run.setup.fallbacks)
        self._events_since_yielding = 0

    async def ask(self, number: int) -> Verdict | None:
        """Get a turn, asking again if need be. None if the run goes on from it."""
        run, setup = self._run, self._run.setup
        self.text, retries, reminders = "", 0, 0
        reminder: list[Message] = []
        for attempt in count(1):
            step = await self._plan(number)
            offer = offer_of(step, setup.output_tool)
            turn = await self._attempt(step, offer, attempt, reminder)
            chances = Chances(
                tools=offer.tools,
                must_call=offer.is_forced or bool(setup.output and turn.outcome != "tool_calls"),
                retries=retries,
                max_retries=setup.turn_retries,
                first_delay=step.client.settings.retry_delay,
                may_remind=reminders < (1 if offer.is_forced else setup.turn_retries),
                has_fallback=bool(self._routes_left),
            )
            decision = decide(turn, chances)
            if not (isinstance(decision, Retry) or (decision and decision.failure)):
                self._keep(turn, step, is_last=bool(decision))
                return decision
            await self.schedule.close()
            if isinstance(decision, Verdict):
                return decision
            if run.budget.is_out_of_tokens:
                return giving_up("max_total_tokens")
            if not await self._remedy(decision, step):
                return decision.verdict
            if decision.remedy == "remind":
                reminders, reminder = reminders + 1, offer.reminder(turn.content)
            retries = 0 if decision.remedy == "fall_back" else retries + (decision.remedy == "wait")
            self.shown = None
            run.emit(TurnRetrying(decision.verdict.outcome, decision.delay))
            await asyncio.sleep(decision.delay)
        raise AssertionError("count() has no end")

    async def _plan(self, number: int) -> Step:
        run, fitter = self._run, self._fitter
        after_results = bool(run.transcript.last_results)

        async def finished() -> Step:
            step = await fresh_step(
                run, number, fitter.view.messages(), after_results=after_results
            )
            return on_route(await prepared(run.setup, step), self._route)

        step = await finished()
        # `prepare` may have chosen where a summary goes, so it comes first, and again after a trim.
        if await fitter.keep_within_limit(step, partial(self._aside, step)):
            step = await finished()
        return step

    async def _remedy(self, retry: Retry, step: Step) -> bool:
        match retry.remedy:
            case "trim":
                return await self._fitter.shrink(step, partial(self._aside, step))
            case "leave_out_images":
                return self._fitter.leave_out_images()
            case "fall_back":
                self._route = self._routes_left.pop(0)
        return True

    async def _attempt(
        self, step: Step, offer: Offer, attempt: int, reminder: list[Message]
    ) -> Turn:
        self.schedule = Schedule(self._run, step.number, offer.tools, parallel=offer.is_parallel)
        stream = step.client.stream(
            model=step.model,
            messages=[*request_messages(step), *reminder],
            tools=offer.definitions,
            is_taken=self._run.transcript.has_call,
            **offer.options,
        )
        self._run.emit(TurnStarted(step.number, attempt, step.model))
        with chat_span(step, self._run.conversation_id) as report:
            try:
                await stream.forward(self._take)
            except asyncio.CancelledError:
                turn = self._finish(step, stream.turn)
                if turn.outcome != "filtered" and turn.content.strip():
                    self._keep(turn, step, is_last=True)
                    self.shown = replace(turn, content="", reasoning="", sources=())
                raise
            else:
                return self._finish(step, stream.turn)
            finally:
                report(stream.turn)

    def _take(self, events: Sequence[Any]) -> bool:
        """Publish a read's events. True if other tasks should get a turn now."""
        if events and type(events[-1]) is TurnFinished:
            events = events[:-1]  # `_finish` tells it, with its usage.
        self._run.log.publish(events)
        self._events_since_yielding += len(events)
        for event in events:
            if type(event) in _WATCHED and self.schedule.observe(event):
                self._events_since_yielding = _EVENTS_BEFORE_YIELDING
        if self._events_since_yielding < _EVENTS_BEFORE_YIELDING:
            return False
        self._events_since_yielding = 0
        return True

    def _finish(self, step: Step, turn: Turn) -> Turn:
        turn = self.last_turn = self._charged(step, turn)
        self.shown = None if turn.outcome == "filtered" else turn
        self._run.emit(TurnFinished(turn))
        return turn

    def _charged(self, step: Step, turn: Turn) -> Turn:
        if has_begun(turn) and lacks_usage(turn):
            turn = with_estimate(turn, fixed_tokens(step) + message_tokens(step.messages))
        self._run.budget.charge(turn.usage)
        return turn

    def _keep(self, turn: Turn, step: Step, *, is_last: bool) -> None:
        entry = turn_entry(turn, step.model, with_calls=not is_last)
        self._run.append([*self._fitter.accepted(), replace(entry, step=step.number)])
        self.shown = None
        if is_last:
            self.text = turn.content
        else:
            self.schedule.keep(turn.calls)

    async def _aside(self, step: Step, messages: list[Message]) -> Turn:
        """A request that the chat does not see."""
        options: Any = {k: v for k, v in step.options.items() if k not in _NOT_FOR_SUMMARIES}
        step = replace(step, instructions=None, tools=(), messages=messages)
        stream = step.client.stream(model=step.model, messages=messages, **options)
        with chat_span(step, self._run.conversation_id) as report:
            try:
                await stream.forward(lambda _: False)
            finally:
                report(turn := self._charged(step, stream.turn))
        return turn
