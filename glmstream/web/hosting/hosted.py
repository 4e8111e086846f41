"""One run on this worker, from its claim of the chat to its stored ending."""

import asyncio
import logging
import math
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from enum import IntEnum
from typing import Any, TypeVar

from glmstream.agent import Agent
from glmstream.core import (
    EndEntry,
    GLMStreamError,
    RunFinished,
    RunResult,
    Transcript,
    TurnEntry,
)
from glmstream.frontends import broken_off, visible_messages
from glmstream.web.chats import Chat, Opening, end, load_chat, owner_key, record
from glmstream.web.hosting.feed import Feed
from glmstream.web.hosting.settings import Settings

T = TypeVar("T")
logger = logging.getLogger("glmstream.web")
WORKER_LOST = "The server stopped in the middle of the answer."


class Signal(IntEnum):
    """What another worker wants of a run. Each includes those before it."""

    FOLLOW = 1
    """Store its events as they come. Otherwise that waits for the ending."""
    STOP = 2
    """Let a started write finish, and end."""
    CANCEL = 3


class LostChatError(GLMStreamError):
    """The run's lease lapsed, and another worker has ended it or deleted its chat."""


class HostedRun:
    """A run, its chat and its events."""

    def __init__(
        self, settings: Settings, agent: Agent, deps: Any, chat: Chat, opening: Opening
    ) -> None:
        self.id, self.user = chat.head.run, owner_key(chat.owner)
        self.signal, self.is_ending, self.is_lost = 0, False, False
        self._settings, self._key = settings, chat.key
        self._chat: Chat | None = chat
        self._start = opening.transcript.size - chat.head.newest.entries
        self._saving = asyncio.Lock()
        self.run = agent.stream(
            opening.transcript,
            opening.decisions,
            deps,
            conversation_id=chat.key,
            save=self._save,
        )
        self.run.handler_patience = settings.lease_seconds  # A bill may wait for a slow database.
        self.run.log.publish(opening.results)
        self.feed = Feed(self.id, self.run.log)

    def obey(self, signal: int) -> None:
        """Act on a signal, once."""
        if signal > self.signal:
            self.signal = signal
            if signal == Signal.CANCEL:
                self.run.cancel()
            elif signal == Signal.STOP:
                self.run.stop()

    async def drive(self) -> RunFinished:
        """Run to the end and store that. Returns the last event, which is not yet published."""
        async with self.run:
            with suppress(GLMStreamError):  # It is in the result.
                await self.run.wait()
        if error := (result := self.run.result).error:
            logger.warning("Run %s ended as %s: %s", self.id, result.outcome, error.message)
        with logged("A chat could not be stored"):
            chat = await self._update(result.transcript, result)
            messages = visible_messages(result.transcript.between(self._start + 1))
            return RunFinished(replace(result, messages=messages, pending=chat.head.pending))
        return broken_off("The conversation could not be stored.")

    async def _save(self, transcript: Transcript) -> None:
        last = next(transcript.backwards())
        # The ending, which follows an answer at once, is stored together with freeing the chat.
        if not (isinstance(last, EndEntry) or (isinstance(last, TurnEntry) and not last.calls)):
            await self._update(transcript, None)

    async def _update(self, transcript: Transcript, result: RunResult | None) -> Chat:
        async def attempt() -> Chat:
            while True:
                # After a commit that failed or was cancelled, only the store knows what stands.
                chat, self._chat = self._chat, None
                chat = chat or await load_chat(self._settings.store, self._key)
                if chat.head.run != self.id or chat.head.abandoned:
                    self.is_lost = True
                    self.run.cancel()
                    raise LostChatError("The run lost its lease, and its chat has moved on.")
                if not chat.head.running:  # Our own ending, of which we never heard back.
                    return chat
                await record(chat, transcript, self._start)
                if result:
                    end(chat, result, self._settings.approval_seconds)
                if await chat.commit():
                    self._chat = chat
                    return chat

        async with self._saving:
            return await patiently(attempt, self._settings.lease_seconds)


async def patiently(action: Callable[[], Awaitable[T]], seconds: float) -> T:
    """Use the store, trying again through an outage of up to `seconds`."""
    deadline, delay = math.inf, 0.02
    while True:
        try:
            return await action()
        except GLMStreamError:
            raise
        except Exception:
            # It counts from the first failure, which a blocked event loop may have caused late.
            if time.monotonic() > (deadline := min(deadline, time.monotonic() + seconds)):
                raise
        await asyncio.sleep(delay := min(2 * delay, seconds / 10))


@contextmanager
def logged(message: str) -> Iterator[None]:
    """Log an exception, and go on."""
    try:
        yield
    except Exception:
        logger.exception(message)
