"""One request, from its first attempt to its answer."""

import asyncio
import logging
import time
from contextlib import suppress

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from glmstream.agent import judge
from glmstream.client import AsyncClient, retry_delay
from glmstream.core import ConfigurationError, Failure, Turn, excerpt
from glmstream.web.http import attended
from glmstream.web.proxy.answers import Answer, StreamedAnswer, WholeAnswer
from glmstream.web.proxy.request import Question

_log = logging.getLogger("glmstream")


class Relay(Response):
    """Asks the model for as long as the caller stays, with heartbeats in between."""

    def __init__(self, client: AsyncClient, question: Question, heartbeat_seconds: float) -> None:
        self.background = None
        self._client, self._question = client, question
        self._heartbeat_seconds = heartbeat_seconds
        self._first_beat = time.monotonic() + heartbeat_seconds

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Serve the response."""
        answer = (StreamedAnswer if self._question.stream else WholeAnswer)(self._question, send)
        with suppress(OSError):  # How some servers say that the caller has gone.
            match await attended(self._ask(answer), receive, answer.beat, self._heartbeat_seconds):
                case Turn() as turn:
                    await answer.succeed(turn)
                case Failure() as failure:
                    await answer.fail(failure)

    async def _ask(self, answer: Answer) -> Turn | Failure:
        """The turn to pass on, or why there is none."""
        asked, retries = self._question, 0
        while True:
            try:
                turn = await asked.put_to(self._client).attempt(answer.show)
            except ConfigurationError as error:
                return Failure("invalid_request", str(error))
            if not (failure := _fault(turn, asked)):
                return turn
            if (delay := self._delay(failure, retries, answer)) is None:
                _log.warning("A proxied request failed. %s", failure.message)
                return failure
            _log.info("Asking again in %.1f s. %s", delay, failure.message)
            answer.start_over()
            retries += 1
            await asyncio.sleep(delay)

    def _delay(self, failure: Failure, retries: int, answer: Answer) -> float | None:
        """The seconds until another attempt, or None to give up."""
        # A heartbeat would cost the error its status, so a wait past it is left to the caller.
        is_long = failure.retry_after and time.monotonic() + failure.retry_after > self._first_beat
        if answer.has_text or (is_long and not answer.begun):
            return None
        settings = self._client.settings
        return retry_delay(failure, retries, settings.max_retries, settings.retry_delay)


def _fault(turn: Turn, question: Question) -> Failure | None:
    """What keeps a turn from going out. A run could go on from more than a caller can."""
    if turn.error or turn.outcome == "length":
        return turn.error
    if turn.failed_calls:
        why = excerpt(turn.failed_calls[0].reason)
        return Failure("provider", f"The model made a broken call: {why}.", retryable=True)
    if any(question.rules_out(call.name) for call in turn.tool_calls):
        return Failure(
            "provider", "The model made a call that tool_choice forbids.", retryable=True
        )
    verdict = judge(turn, question.tool_names, must_call=question.must_call)
    return verdict.failure if verdict else None
