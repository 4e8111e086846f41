"""What can be done with a chat, from any worker."""

import asyncio
import inspect
import math
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from starlette.requests import Request

from glmstream.agent import FINAL_ANSWER, Agent
from glmstream.core import (
    Approve,
    ConfigurationError,
    Deny,
    interruption,
)
from glmstream.frontends import ChatRequest, RequestError, Round
from glmstream.web.chats import (
    Chat,
    abandon,
    begin,
    checked_decisions,
    key_of,
    load_chat,
    resolve,
)
from glmstream.web.hosting.following import Following, Tab
from glmstream.web.hosting.hosted import WORKER_LOST, HostedRun, Signal
from glmstream.web.hosting.settings import Settings
from glmstream.web.hosting.worker import TICK, Worker
from glmstream.web.http import User

_STOP_SECONDS = 10
_BUSY_SECONDS = 60


@dataclass(frozen=True, slots=True)
class Started:
    """A run that a request has begun."""

    run: str
    key: str
    asked: ChatRequest
    """With its intent settled."""
    round: Round
    """As it stands where the run's events begin."""
    tab: Tab
    """The poster, for a protocol whose clients may answer a pause one call at a time."""


class Host:
    """Reads, starts, stops and deletes. Its `events` follow runs."""

    def __init__(self, settings: Settings) -> None:
        self.settings, self._store = settings, settings.store
        self._worker = Worker(settings)
        self._draining: asyncio.Task[None] | None = None
        self.events = Following(settings, self._worker, self.read)

    async def read(self, key: str) -> Chat:
        """The chat as it is now. If there is none, it is empty and has no revision."""
        return await self.settle(await load_chat(self._store, key))

    async def settle(self, chat: Chat) -> Chat:
        """If the worker of the chat's run has died, whoever notices first ends that run."""
        while chat.head.running and await self._is_dead(chat.head.run):
            await abandon(chat, interruption(WORKER_LOST))
            if await chat.commit():
                await self._store.signal(chat.head.run, Signal.CANCEL)  # It may only be stalled.
            else:
                chat = await load_chat(self._store, chat.key)
        return chat

    async def existing(self, key: str) -> Chat:
        """The chat, or a 404."""
        if not (chat := await self.read(key)).revision:
            raise RequestError("There is no such chat.", 404)
        return chat

    async def change(self, key: str, apply: Callable[[Chat], Awaitable[object] | object]) -> Chat:
        """Change a chat that exists, afresh for as long as others get there first."""
        while True:
            if inspect.isawaitable(applying := apply(chat := await self.existing(key))):
                await applying
            if await chat.commit():
                return chat

    async def _is_dead(self, run: str) -> bool:
        """If the store was down, every lease has lapsed, and their workers are about to renew."""
        if await self._worker.is_alive(run):
            return False
        await asyncio.sleep(3 * TICK)
        return not await self._worker.is_alive(run)

    async def start(
        self,
        request: Request,
        owner: User,
        asked: ChatRequest,
        by: User | None = None,
        adapt: Callable[[Agent], Agent] = lambda agent: agent,
    ) -> Started:
        """Begin a run in `owner`'s chat. Whatever several requests race for, only one gets."""
        if "/" in asked.chat_id:  # No route could stop, read or delete such a chat.
            raise RequestError("A chat's id must not contain a slash.")
        await self._worker.take_turn()
        agent = adapt(await self.settings.agent_for(request, owner))
        if self.settings.client_tools:
            agent = _with_page_tools(agent, asked)
        else:
            asked = replace(asked, context="")
        deps = await self.settings.deps_for(request, owner)
        deadline = time.monotonic() + _BUSY_SECONDS
        while time.monotonic() < deadline:
            if self._draining:
                raise RequestError("The server is shutting down. Try again.", 503)
            chat = await self.read(key_of(owner, asked.chat_id))
            resolved = await resolve(chat, asked)
            if chat.head.running:
                await self._make_way(chat, resolved, deadline)
                continue
            chat.owner, by = owner, owner if by is None else by
            if started := await self._begin(chat, resolved, agent, deps, by):
                return started
        raise RequestError("This chat is still busy. Try again.", 409)

    async def _make_way(self, chat: Chat, asked: ChatRequest, deadline: float) -> None:
        if asked.entry and self.settings.on_busy == "interrupt":
            await self._worker.signal(chat.head.run, Signal.STOP)
        # A decision waits its turn if the run is only carrying out an earlier one.
        elif asked.intent != "decide" or not asked.decisions(chat.head.pending):
            raise RequestError("This chat is already answering. Stop that, or wait.", 409)
        await self._worker.wait(chat.head.run, deadline)

    async def _begin(
        self, chat: Chat, asked: ChatRequest, agent: Agent, deps: Any, by: User
    ) -> Started | None:
        settings, owner = self.settings, chat.owner
        decisions = checked_decisions(chat, asked, agent)
        for waiting, decision in decisions:
            # Users may always withdraw what was asked for in their own chat.
            is_guarded = isinstance(decision, Approve if str(by) == str(owner) else Approve | Deny)
            if is_guarded and not await settings.may_approve(by, owner, waiting.call):
                raise RequestError("You may not decide on this call.", 403)
        opening = await begin(chat, asked, decisions, agent, str(by))
        if asked.intent != "decide" and chat.head.size > settings.max_chat_bytes:
            size = f"{settings.max_chat_bytes:,} bytes"
            raise RequestError(f"This chat would be larger than {size}. Start a new one.", 413)
        tab = Tab(chat.key, tuple(chat.head.newest.handed_over))
        hosted = HostedRun(settings, agent, deps, chat, opening)
        if not await self._lease(hosted, chat):
            return None
        if not await chat.commit():
            await self._store.release(hosted.user, hosted.id)
            await self._store.drop_logs([hosted.id])  # No chat names it, so no erasure would.
            return None
        try:
            await settings.announce(owner, chat.id, hosted.run)
        except BaseException:  # The run must not go unbilled, but its chat is claimed already.
            hosted.run.cancel(interruption("The app's on_run raised."))
            raise
        finally:
            self._worker.host(hosted)
        return Started(hosted.id, chat.key, asked, opening.round, tab)

    async def _lease(self, hosted: HostedRun, chat: Chat) -> bool:
        """False if the chat has changed meanwhile: a rival for it may have had the last lease."""
        limit, seconds = self.settings.max_runs_per_user, self.settings.lease_seconds
        for _ in range(3):  # A rival that loses, or a run that has ended, is about to let go.
            if await self._store.acquire(hosted.user, hosted.id, limit, seconds):
                return True
            await asyncio.sleep(TICK)
            if (await load_chat(self._store, chat.key)).revision != chat.revision:
                return False
        raise RequestError(f"You already have {limit} answers under way. Wait for one.", 429)

    async def wind_down(self, run: str) -> None:
        """Have a run end once a write that has started is done."""
        await self._worker.signal(run, Signal.STOP)

    async def stop(self, key: str) -> Chat:
        """Cancel the chat's run, and wait until what happened is stored."""
        if not (chat := await self.read(key)).head.running:
            return chat
        await self._worker.signal(chat.head.run, Signal.CANCEL)
        await self._worker.wait(chat.head.run, time.monotonic() + _STOP_SECONDS)
        return await self.read(key)

    async def delete(self, key: str) -> bool:
        """Stop and delete the chat, with all its branches and logs. False if there was none."""
        while row := await self._store.load(key):
            with suppress(ConfigurationError):  # What cannot be read must still be erased.
                chat = await self.stop(key)
                # A run stores its last events after it has freed its chat.
                await self._worker.wait(chat.head.run, time.monotonic() + _STOP_SECONDS)
                nodes = await chat.nodes(range(1, chat.head.newest.number + 1))
                await self._store.drop_logs([run for node in nodes for run in node.runs])
                row = row._replace(revision=chat.revision or row.revision)
            if await self._store.delete(key, row.revision):
                return True
        return False

    def drain(self) -> "asyncio.Task[None]":
        """Begin to shut down: take no new runs, and let the others finish."""
        if not self._draining:
            self._draining = asyncio.create_task(self._worker.drain())
            self.events.closes_at = time.monotonic() + self.settings.drain_seconds
        return self._draining

    async def aclose(self) -> None:
        """Drain, and close the store. After that the host can be used again."""
        await self.drain()
        await self._worker.drain()  # A request that was past the check may have started one more.
        await self._store.aclose()
        self._draining, self.events.closes_at = None, math.inf


def _with_page_tools(agent: Agent, asked: ChatRequest) -> Agent:
    if not (declared := asked.client_tools({*agent.tools, FINAL_ANSWER})):
        return agent
    try:
        return agent.replace(tools=[*agent.tools.values(), *agent.provider_tools, *declared])
    except ConfigurationError as error:  # Together they may be too many.
        raise RequestError(f"The page's tools cannot be used: {error}") from None
