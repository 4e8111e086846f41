"""What can be done with a chat, from any worker."""

import asyncio
import time
from collections.abc import AsyncGenerator
from typing import Annotated, Any

from pydantic import Field, TypeAdapter

from glmstream.agent import Agent, Subscription
from glmstream.core import Event, LaggedError, RunFinished, interruption
from glmstream.frontends import ChatRequest, RequestError, broken_off
from glmstream.web.chat import Chat, new_id
from glmstream.web.records import Record
from glmstream.web.store import Store
from glmstream.web.worker import TICK, HostedRun, Worker

_EVENTS: TypeAdapter[list[Event]] = TypeAdapter(list[Annotated[Event, Field(discriminator="type")]])
_WORKER_LOST = "The server stopped in the middle of the answer."
_STOP_SECONDS = 10


class Chats:
    """Starts, follows, stops and deletes."""

    def __init__(
        self,
        agent: Agent,
        store: Store,
        max_runs_per_user: int,
        lease_seconds: float,
        approval_seconds: float,
    ) -> None:
        self.store = store
        self.worker = Worker(store, lease_seconds, approval_seconds)
        self._agent = agent
        self._max_runs_per_user = max_runs_per_user
        self._lease_seconds = lease_seconds

    async def read(self, record: Record) -> Chat | None:
        """The chat. If the worker of its run has died, whoever notices first ends that run."""
        while (chat := await record.load()) and chat.running:
            if await self._is_alive(chat.runs[-1]):
                break
            await record.save(chat.abandoned(interruption(_WORKER_LOST)))
        return chat

    async def _is_alive(self, run: str) -> bool:
        return run in self.worker.runs or await self.store.is_alive(run)

    async def start(self, record: Record, request: ChatRequest, deps: Any) -> Chat:
        """Begin a run. Of several requests that race, one claims the chat and the others fail."""
        run, before = new_id(), await self.read(record) or Chat()
        chat, decisions = before.begin(request, run, self._agent.tools, time.time())
        hosted = HostedRun(self._agent, record, chat, decisions, deps)
        limit = self._max_runs_per_user
        if not await self.store.acquire(record.user, run, limit, self._lease_seconds):
            raise RequestError(f"You already have {limit} answers under way. Wait for one.", 429)
        if not await record.save(chat):
            await self.store.release(record.user, run)
            raise RequestError("Another request got to this chat first.", 409)
        self.worker.host(hosted)
        return chat

    async def has_events(self, run: str, after: int) -> bool:
        """Whether `follow` has anything real to tell."""
        return await self._is_alive(run) or bool(await self.store.read(run, after))

    async def follow(self, run: str, after: int = 0) -> AsyncGenerator[list[Event], None]:
        """A run's events after number `after`, in batches, always ending in `RunFinished`."""
        if run in self.worker.runs:
            events = Subscription(self.worker.runs[run].log, after)
            try:
                while batch := await events.next_batch():
                    yield batch
                return
            except LaggedError:
                after = events.position
        alive = True
        while (entries := await self.store.read(run, after)) or alive:
            for entry in entries:
                batch = _EVENTS.validate_json(entry.data)[after - entry.last :]
                after = entry.last
                yield batch
                if isinstance(batch[-1], RunFinished):
                    return
            # A run stores its last events before it lets go, so one more read settles it.
            if not entries and (alive := await self._is_alive(run)):
                await asyncio.sleep(TICK)
        yield [broken_off(_WORKER_LOST)]

    async def stop(self, record: Record) -> Chat | None:
        """Stop the chat's run, and wait until what happened is stored."""
        chat = await self.read(record)
        if not (chat and chat.running):
            return chat
        run, deadline = chat.runs[-1], time.monotonic() + _STOP_SECONDS
        if not self.worker.stop(run):
            await self.store.request_stop(run)
        while await self._is_alive(run) and time.monotonic() < deadline:  # noqa: ASYNC110
            await asyncio.sleep(TICK / 4)
        return await self.read(record)

    async def delete(self, record: Record) -> Chat | None:
        """Delete the chat and its logs, and return what it was."""
        while chat := await self.stop(record):
            if await record.save(None):
                await self.store.drop_logs(chat.runs)
                break
        return chat
