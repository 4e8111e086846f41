"""The attempt policy: whether, where and when to ask again. It does no I/O and keeps no state."""

import re
from collections.abc import Container
from dataclasses import dataclass
from typing import Literal

from glmstream.client import is_retried_by_client, retry_delay
from glmstream.core import Failure, RunOutcome, Turn

_MARKUP_NAME = re.compile(r'\s*(?:\{\s*"name"\s*:\s*")?([\w-]+)')
_REQUEST_FIELD = re.compile(r"\b(max_\w*tokens|temperature|top_p|tool_choice|reasoning_effort)\b")
_MESSAGES: dict[RunOutcome, str] = {
    "length": "The output limit cut the turn before an answer or a whole call, so nothing ran. "
    "Raise max_tokens.",
    "empty": "The model kept ending its turn without text or a call. Try again, or rephrase.",
    "tool_markup": "The model kept writing a tool call as text. Check the server's tool parser.",
    "tool_choice_ignored": "The model would not make the call that tool_choice or output needs.",
    "max_steps": "The model was still calling tools after max_steps turns. Raise it, or go on "
    "from result.messages.",
    "max_calls": "The model wanted more tool calls than max_calls allows.",
    "max_total_tokens": "The run has used up max_total_tokens.",
    "max_seconds": "The run took longer than max_seconds.",
    "max_repeats": "The model kept making the same calls and getting the same results.",
}


@dataclass(frozen=True, slots=True)
class Verdict:
    """How the run ends."""

    outcome: RunOutcome
    failure: Failure | None = None


@dataclass(frozen=True, slots=True)
class Retry:
    """Ask again, after this remedy. If there is none to be had, `verdict` stands."""

    verdict: Verdict
    remedy: Literal["wait", "remind", "trim", "leave_out_images", "fall_back"]
    delay: float = 0.0


@dataclass(frozen=True, slots=True, kw_only=True)
class Chances:
    """What a step asked for, and what is left to try."""

    tools: Container[str]
    must_call: bool
    retries: int
    """Spent so far on this route."""
    max_retries: int
    first_delay: float
    may_remind: bool
    has_fallback: bool


def giving_up(outcome: RunOutcome, *, retryable: bool = False) -> Verdict:
    """The verdict for an ending that the run itself decides on."""
    message = _MESSAGES.get(outcome)
    return Verdict(outcome, Failure("run", message, retryable) if message else None)


def decide(turn: Turn, chances: Chances) -> Verdict | Retry | None:
    """None if the turn is kept and the run goes on."""
    verdict = judge(turn, chances.tools, must_call=chances.must_call)
    if not (verdict and (failure := verdict.failure)):
        return verdict
    if failure.kind == "context_full":
        return Retry(verdict, "trim")
    if failure.kind == "invalid_request":
        return Retry(verdict, "leave_out_images")
    if verdict.outcome == "tool_choice_ignored":
        return Retry(verdict, "remind") if chances.may_remind else verdict
    if not is_retried_by_client(failure, began=has_begun(turn)):
        first_delay = chances.first_delay if turn.error else 0.0
        delay = retry_delay(failure, chances.retries, chances.max_retries, first_delay)
        if delay is not None:
            return Retry(verdict, "wait", delay)
    # Another route would be a way around moderation, and would hide a wrong key.
    is_the_routes_fault = failure.retryable or failure.kind in ("quota", "provider", "connection")
    return Retry(verdict, "fall_back") if chances.has_fallback and is_the_routes_fault else verdict


def is_refusal(verdict: Verdict, turn: Turn | None) -> bool:
    """Whether the provider would turn down every later request that held the same messages."""
    if not (turn and (failure := verdict.failure)) or has_begun(turn):
        return False
    if failure.kind == "invalid_request":
        is_about_model = failure.status == 404 or failure.code == "1211"
        return not (is_about_model or _REQUEST_FIELD.search(failure.message))
    return failure.kind in ("filtered", "context_full")


def has_begun(turn: Turn) -> bool:
    """Whether the model had said anything."""
    return bool(turn.reasoning or turn.content or turn.tool_calls or turn.failed_calls)


def judge(turn: Turn, tools: Container[str], *, must_call: bool) -> Verdict | None:
    """What a turn amounts to. None if it has calls to run, or is to be continued."""
    if turn.error and turn.outcome != "tool_calls":
        return Verdict(turn.outcome, turn.error)
    if turn.outcome == "length":
        cut_only_text = turn.content.strip() and not turn.failed_calls and not must_call
        return Verdict("length") if cut_only_text else giving_up("length")
    if turn.unfinished:
        return None
    if turn.outcome == "empty":
        return giving_up("empty", retryable=True)
    if must_call and not any(call.name in tools for call in turn.calls):
        return giving_up("tool_choice_ignored", retryable=True)
    if turn.outcome == "tool_calls":
        return None
    if _ends_in_markup(turn.content, tools):
        return giving_up("tool_markup", retryable=True)
    return Verdict("answer")


def _ends_in_markup(content: str, tools: Container[str]) -> bool:
    _, opened, markup = content.rstrip().rpartition("<tool_call>")
    body, closed, after = markup.partition("</tool_call>")
    name = _MARKUP_NAME.match(body)
    is_last = not after if closed else "<arg_key>" in body and "`" not in body.rpartition(">")[2]
    return bool(opened and name and name[1] in tools and is_last)
