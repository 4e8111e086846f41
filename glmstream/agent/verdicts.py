"""What the loop makes of a turn, and what it says when it gives up."""

import re
from collections.abc import Container
from dataclasses import dataclass

from glmstream.client import is_retried_by_client
from glmstream.core import Failure, RunOutcome, Turn

_MARKUP_NAME = re.compile(r'\s*(?:\{\s*"name"\s*:\s*")?([\w-]+)')
_MESSAGES: dict[RunOutcome, str] = {
    "length": "The output limit cut the turn before an answer or a whole call, so nothing ran. "
    "Raise max_tokens.",
    "empty": "The model kept ending its turn without text or a call. Try again, or rephrase.",
    "tool_markup": "The model kept writing a tool call as text. Check the server's tool parser.",
    "tool_choice_ignored": "The model did not make the call that tool_choice requires, twice.",
    "max_steps": "The model was still calling tools after max_steps turns. Raise it, or go on "
    "from result.messages.",
    "max_calls": "The model wanted more tool calls than max_calls allows.",
    "max_total_tokens": "The run has used up max_total_tokens.",
    "max_seconds": "The run took longer than max_seconds.",
    "max_repeats": "The model kept making the same calls and getting the same results.",
}


@dataclass(frozen=True, slots=True)
class Verdict:
    """How the run ends, unless asking again helps."""

    outcome: RunOutcome
    failure: Failure | None = None
    retry: bool = False


def giving_up(outcome: RunOutcome, *, retry: bool = False) -> Verdict:
    """The verdict for an ending that the loop itself decides on."""
    message = _MESSAGES.get(outcome)
    return Verdict(outcome, Failure("run", message, retryable=retry) if message else None, retry)


def judge(turn: Turn, tools: Container[str], *, must_call: bool) -> Verdict | None:
    """None if the turn's calls are to be run."""
    if turn.error and turn.outcome != "tool_calls":
        began = turn.reasoning or turn.content or turn.failed_calls
        # What failed before its first event has had the client's retries already.
        retry = turn.error.retryable and not is_retried_by_client(turn.error, began=bool(began))
        return Verdict(turn.outcome, turn.error, retry)
    if turn.outcome == "length":
        cut_only_text = turn.content.strip() and not turn.failed_calls and not must_call
        return Verdict("length") if cut_only_text else giving_up("length")
    if turn.outcome == "empty":
        return giving_up("empty", retry=True)
    if must_call and not any(call.name in tools for call in turn.calls):
        return giving_up("tool_choice_ignored", retry=True)
    if turn.outcome == "tool_calls":
        return None
    if _ends_in_markup(turn.content, tools):
        return giving_up("tool_markup", retry=True)
    return Verdict("answer")


def _ends_in_markup(content: str, tools: Container[str]) -> bool:
    _, opened, markup = content.rstrip().rpartition("<tool_call>")
    body, closed, after = markup.partition("</tool_call>")
    name = _MARKUP_NAME.match(body)
    is_last = not after if closed else "<arg_key>" in body and "`" not in body.rpartition(">")[2]
    return bool(opened and name and name[1] in tools and is_last)
