"""The agent as a model of OpenAI's API. Here a closed connection is a Stop."""

import time
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import aclosing, asynccontextmanager
from dataclasses import replace
from functools import partial

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from glmstream.agent import Agent
from glmstream.core import Event, RunFinished, RunResult, Transcript, new_id
from glmstream.frontends import ChatRequest, RequestError, Round, completions, openai
from glmstream.web.chats import Chat, key_of, owner_key
from glmstream.web.hosting import Host, logger
from glmstream.web.http import User, attended, json_response
from glmstream.web.routes.backend import Backend

Batches = AsyncGenerator[list[Event], None]
_TASK_SECONDS = 60


def routes(backend: Backend) -> list[Route]:
    """The two that a UI needs under its base URL."""
    return [
        Route("/v1/models", _Endpoint(partial(_models, backend)), methods=["GET"]),
        Route("/v1/chat/completions", _Endpoint(partial(_complete, backend)), methods=["POST"]),
    ]


class _Endpoint:
    """Lets a handler outlast its response, and refuses in OpenAI's shape."""

    def __init__(self, handler: Callable[[Request, Send], Awaitable[None]]) -> None:
        self._handler = handler

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await self._handler(Request(scope, receive), send)
        except RequestError as error:
            status = error.status or 400
            refusal = json_response(completions.error(str(error), status), status)
            if status == 409:  # SDKs would ask again, to no end.
                refusal.headers["x-should-retry"] = "false"
            await refusal(scope, receive, send)


async def _models(backend: Backend, request: Request, send: Send) -> None:
    await backend.user(request)
    agent = backend.settings.agent
    names = backend.settings.models or [agent.model if isinstance(agent, Agent) else "assistant"]
    await json_response(completions.models(names))(request.scope, request.receive, send)


async def _complete(backend: Backend, connection: Request, send: Send) -> None:
    user = await backend.user(connection)
    request, body = await backend.read(connection)
    posted = openai.parse_request(body, request.headers)
    running = _task if posted.is_task else _chat_run
    async with running(backend.host, request, user, posted) as (so_far, batches):
        completion = completions.Completion(posted.model, time.time())
        if posted.stream:
            encoder = openai.encoder_for(posted, so_far, completion, backend.error_text)
            response = backend.stream(batches, encoder, openai.HEADERS)
        elif result := await attended(_result(batches), connection.receive):
            response = _whole(result, posted, completion, backend)
        else:
            return
        await response(connection.scope, connection.receive, send)


@asynccontextmanager
async def _chat_run(
    host: Host, request: Request, user: User, posted: openai.Posted
) -> AsyncIterator[tuple[Round, Batches]]:
    chat = await host.read(key_of(user, posted.request.chat_id))
    if (asked := posted.request).answers:
        asked = posted.matched(chat.head.pending, failed=chat.head.error is not None)
    asked = replace(asked, follows_reply=await _reply_seen(chat, asked), model=posted.model)
    started = await host.start(request, user, asked, adapt=partial(_fitted, posted))
    has_ended = False

    async def follow() -> Batches:
        nonlocal has_ended
        async with aclosing(host.events.follow(started.run)) as batches:
            async for batch in batches:
                if type(last := batch[-1]) is RunFinished:
                    if posted.chat_code and not last.result.pending:  # Nothing leads back to it.
                        await host.delete(started.key)
                    has_ended = True
                yield batch

    try:
        yield started.round, follow()
    finally:
        if not has_ended:
            await host.wind_down(started.run)
            async for _ in follow():
                pass


async def _reply_seen(chat: Chat, asked: ChatRequest) -> str | None:
    """After a regenerate, a user may go on from either answer. Only its text says which."""
    if not (asked.follows and (node := await chat.find_message(asked.follows))):
        return None
    siblings = await chat.nodes((await chat.node(node.parent)).children)
    rivals = [each for each in siblings if each.message_id == node.message_id]
    return openai.reply_seen(asked, await chat.rounds(rivals)) if len(rivals) > 1 else None


def _fitted(posted: openai.Posted, agent: Agent) -> Agent:
    """The agent without browser tools, which these UIs could not run."""
    ours = [tool for tool in agent.tools.values() if tool.handler]
    has_no_record = posted.chat_code and posted.request.entry
    if posted.is_resent and has_no_record and not all(tool.read_only for tool in ours):
        raise RequestError(
            "This is an automatic retry, and the first try may have run tools. "
            "Send the header X-Chat-Id, under which no write is repeated.",
            409,
        )
    is_all = len(ours) == len(agent.tools)
    return agent if is_all else agent.replace(tools=[*ours, *agent.provider_tools])


@asynccontextmanager
async def _task(
    host: Host, request: Request, user: User, posted: openai.Posted
) -> AsyncIterator[tuple[Round, Batches]]:
    """A UI's request for a title or the like: limited and billed, but with no tools or chat."""
    settings, asked, lease = host.settings, posted.request, (f"{owner_key(user)}/tasks", new_id())
    assert asked.entry
    agent = (await settings.agent_for(request, user)).replace(
        tools=(), tool_choice="none", authorize=lambda *_: False, instructions=None, output=None
    )
    transcript = Transcript().extend([*asked.history, asked.entry])
    run = agent.stream(transcript, deps=await settings.deps_for(request, user))
    if not await settings.store.acquire(*lease, settings.max_runs_per_user, _TASK_SECONDS):
        raise RequestError("You have too many requests under way. Wait for one.", 429)

    async def follow() -> Batches:
        events = aiter(run)
        while type((batch := await events.next_batch())[-1]) is not RunFinished:
            yield batch
        if failure := run.result.error:
            logger.warning("A UI's own request failed: %s", failure.message)
        yield batch

    try:
        await settings.announce(user, asked.chat_id, run)
        async with run:
            yield Round(asked.entry, ""), follow()
    finally:
        await settings.store.release(*lease)


async def _result(batches: Batches) -> RunResult:
    async for batch in batches:
        last = batch[-1]
    assert isinstance(last, RunFinished)
    return last.result


def _whole(
    result: RunResult, posted: openai.Posted, completion: completions.Completion, backend: Backend
) -> Response:
    if not (failure := openai.failure_of(result, backend.error_text)):
        return json_response(openai.whole(result, posted, completion))
    body = completions.error_of(failure, failure.message)
    response = json_response(body, completions.status_of(failure))
    response.headers["x-should-retry"] = "false"  # An SDK's own retry would run the tools again.
    return response
