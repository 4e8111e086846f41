"""The routes of the Vercel AI SDK."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import replace

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from glmstream.core import Event, RunFinished
from glmstream.frontends import ai_sdk, replay
from glmstream.web.hosting import Host
from glmstream.web.routes.backend import Backend


def routes(backend: Backend) -> list[Route]:
    """Where `DefaultChatTransport` posts, and where it resumes."""
    return [
        backend.route("POST", "/ai-sdk", _run),
        backend.route("GET", "/ai-sdk/{chat}/stream", _resume),
    ]


async def _run(backend: Backend, request: Request) -> Response:
    started = await backend.start(request, ai_sdk.parse_request)
    encoder = ai_sdk.encoder_for(started.asked, started.round, backend.error_text)
    return backend.stream(_follow(backend.host, started.key, started.run), encoder, ai_sdk.HEADERS)


async def _resume(backend: Backend, request: Request) -> Response:
    chat = await backend.host.read(await backend.key(request))
    head = chat.head
    if not (head.running or head.loaded_midway) or head.leaf != head.newest.number:
        return Response(status_code=204)
    [last] = await chat.rounds([head.newest])
    if head.running:
        encoder = ai_sdk.encoder_for(None, last, backend.error_text)
        return backend.stream(_follow(backend.host, chat.key, head.run), encoder, ai_sdk.HEADERS)
    # The run has ended since the client loaded the chat, which would leave it without the answer.
    ending = await _for_one_tab(backend.host, chat.key, head.run, last.ending(head.pending))
    encoder = ai_sdk.Encoder(last.reply_id, error_text=backend.error_text)
    return Response(encoder.encode([*replay(last.reply), ending]), 200, ai_sdk.HEADERS)


async def _follow(host: Host, key: str, run: str) -> AsyncGenerator[list[Event], None]:
    async with aclosing(host.follow(run)) as batches:
        async for batch in batches:
            if type(last := batch[-1]) is RunFinished:
                batch[-1] = await _for_one_tab(host, key, run, last)
            yield batch


async def _for_one_tab(host: Host, key: str, run: str, ending: RunFinished) -> RunFinished:
    """Every tab runs the browser tools that it is told of, so only the first is told."""
    approvals = tuple(each for each in ending.result.pending if each.needs == "approval")
    while len(approvals) < len(ending.result.pending):
        if (chat := await host.read(key)).head.run != run or chat.head.handed_over:
            return RunFinished(replace(ending.result, pending=approvals))
        chat.head.handed_over = True
        if await chat.commit():
            break
    return ending
