"""The routes of the Vercel AI SDK."""

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from glmstream.frontends import ai_sdk, replay
from glmstream.web.hosting import Tab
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
    return backend.follow(Tab(started.key), started.run, encoder, ai_sdk.HEADERS)


async def _resume(backend: Backend, request: Request) -> Response:
    chat = await backend.host.read(await backend.key(request))
    head = chat.head
    if not (head.running or head.loaded_midway) or head.leaf != head.newest.number:
        return Response(status_code=204)
    [last] = await chat.rounds([head.newest])
    if head.running:
        encoder = ai_sdk.encoder_for(None, last, backend.error_text)
        return backend.follow(Tab(chat.key), head.run, encoder, ai_sdk.HEADERS)
    # The run has ended since the client loaded the chat, which would leave it without the answer.
    ending = await backend.host.events.for_one_tab(Tab(chat.key), last.ending(head.pending))
    encoder = ai_sdk.Encoder(last.reply_id, error_text=backend.error_text)
    return Response(encoder.encode([*replay(last.reply), ending]), 200, ai_sdk.HEADERS)
