"""Our own routes that begin, follow and stop runs."""

from functools import partial
from urllib.parse import quote

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from glmstream.core import event_schema
from glmstream.frontends import ChatRequest, RequestError, native
from glmstream.web.directory import ChatState
from glmstream.web.hosting import Started, Tab
from glmstream.web.http import json_response, require_json
from glmstream.web.routes.backend import Backend
from glmstream.web.routes.history import state_of


def routes(backend: Backend) -> list[Route]:
    """Those that begin a run answer with its events."""
    return [
        backend.route("POST", "/chats/{chat}/messages", _send),
        backend.route("POST", "/chats/{chat}/decisions", _send),
        backend.route("POST", "/chats/{chat}/retry", _retry),
        backend.route("GET", "/chats/{chat}/events", _events),
        backend.route("POST", "/chats/{chat}/stop", _stop),
        Route("/events.schema.json", lambda _: json_response(event_schema())),
    ]


async def _send(backend: Backend, request: Request) -> Response:
    chat_id = request.path_params["chat"]
    return _answer(backend, await backend.start(request, partial(native.parse_request, chat_id)))


async def _retry(backend: Backend, request: Request) -> Response:
    chat_id = request.path_params["chat"]
    return _answer(backend, await backend.start(request, lambda _: ChatRequest(chat_id, "retry")))


def _answer(backend: Backend, started: Started) -> Response:
    last = started.round
    ids = {"x-run-id": started.run, "x-reply-id": last.reply_id, "x-message-id": last.message.id}
    headers = native.HEADERS | {name: quote(value) for name, value in ids.items()}
    encoder = native.Encoder(started.run, error_text=backend.error_text)
    return backend.follow(started.tab, started.run, encoder, headers)


async def _events(backend: Backend, request: Request) -> Response:
    run = (await backend.host.existing(key := await backend.key(request))).head.run
    if request.query_params.get("run", run) != run:
        raise RequestError("Another run has begun since. Load the chat again.", 409)
    after = native.resume_point(request.headers.get("last-event-id", ""), run)
    if not await backend.host.events.has_events(run, after):
        return Response(status_code=204)  # This also tells an EventSource not to come back.
    encoder = native.Encoder(run, after, error_text=backend.error_text)
    return backend.follow(Tab(key), run, encoder, native.HEADERS, after)


async def _stop(backend: Backend, request: Request) -> Response:
    key = await backend.key(request)
    if request.headers.get("sec-fetch-site") == "cross-site":
        require_json(request)
    await backend.host.existing(key)
    return json_response(state_of(backend, ChatState.of(await backend.host.stop(key))))
