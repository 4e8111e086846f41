"""Going on from a stored conversation."""

from collections.abc import Iterable, Mapping

from glmstream.agent.asking import fresh_step, offer_of, prepared
from glmstream.agent.calls import Schedule
from glmstream.agent.state import RunState
from glmstream.agent.telemetry import audit
from glmstream.agent.turns import stored_calls
from glmstream.agent.window import View
from glmstream.core import (
    Approve,
    ConfigurationError,
    Decision,
    EndEntry,
    Message,
    ResultEntry,
    ToolCall,
    ToolResult,
    Transcript,
    TurnEntry,
    dumps,
)

Prompt = str | Transcript | Iterable[Message]


def as_transcript(prompt: Prompt) -> Transcript:
    """Whichever form the caller gave."""
    if isinstance(prompt, str):
        return Transcript().add(prompt)
    return prompt if isinstance(prompt, Transcript) else Transcript(prompt)


def check_decisions(transcript: Transcript, decisions: Mapping[str, Decision]) -> None:
    """Raise unless each is a decision about a call that waits."""
    if not isinstance(decisions, Mapping):
        raise TypeError(
            "decisions must be a dict by call id. A new user message goes at the end of the "
            "messages."
        )
    waiting = {call["id"] for call in transcript.open_calls}
    for call_id, decision in decisions.items():
        if not isinstance(decision, Decision):
            raise TypeError("A decision is Approve(), Deny(reason) or Output(value).")
        if call_id not in waiting:
            raise ConfigurationError(f"No call {call_id!r} is waiting in these messages.")
        if isinstance(decision, Approve) and decision.arguments is not None:
            if not isinstance(decision.arguments, dict):
                raise TypeError("Approve(arguments=) takes a dict.")
            try:
                dumps(decision.arguments)
            except ValueError as error:
                raise ConfigurationError(f"The approved arguments are no JSON: {error}") from None


def report_passed_over(run: RunState) -> None:
    """Tell of the calls that were left waiting when the user moved on, so that their cards end."""
    results: list[ResultEntry] = []
    for entry in run.transcript.backwards():
        if isinstance(entry, ResultEntry) and entry.passed_over:
            results.insert(0, entry)
        elif isinstance(entry, EndEntry) and not results:
            return
        elif isinstance(entry, TurnEntry):
            calls = {call.id: call for call in stored_calls(entry.message)} if results else {}
            for result in results:
                run.emit(ToolResult(result.call_id, result.name, result.content, "not_run"))
                call = calls[result.call_id]
                arguments = call.arguments if isinstance(call, ToolCall) else None
                audit(0, call.id, call.name, arguments, "not_run", 0)
            return


async def reoffer(run: RunState) -> Schedule:
    """A schedule for a paused turn, with the tools that `prepare` gives for its step today."""
    transcript, turn = run.transcript, run.transcript.last_turn
    assert turn
    messages = View(transcript, transcript.cut, ()).messages()
    end = max(at for at, message in enumerate(messages) if message is turn.message)
    earlier = transcript.between(transcript.spoke_at(), transcript.position(turn.id))
    turns = sum(isinstance(entry, TurnEntry) for entry in earlier)
    step = await fresh_step(run, turn.step or turns + 1, messages[:end], after_results=turns > 0)
    offer = offer_of(await prepared(run.setup, step), run.setup.output_tool)
    return Schedule(run, 0, offer.tools, parallel=offer.is_parallel)
