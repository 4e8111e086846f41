"""The routes, and who may use them."""

from collections.abc import Callable, Collection
from typing import Any

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from glmstream.client import AsyncClient
from glmstream.frontends import RequestError, completions
from glmstream.web.http import identified, json_response, read_json
from glmstream.web.proxy.relay import Relay
from glmstream.web.proxy.request import parse_request


def proxy_app(
    client: AsyncClient,
    *,
    identify: Callable[[Request], Any],
    models: Collection[str] = ("glm-5.3",),
    origins: Collection[str] = (),
    max_request_bytes: int = 32 * 2**20,
    heartbeat_seconds: float = 15,
) -> Starlette:
    """An OpenAI endpoint that passes on only whole calls and honest endings. It keeps no state.

    Args:
        client: The route, its key, and how often to ask again (`max_retries`).
        identify: Gives a request's user id, or None for 401. Plain or async.
        models: What `/v1/models` lists. A request may name any model.
        origins: The sites whose pages may call, such as `"https://app.example.com"`.
        max_request_bytes: Larger bodies get 413.
        heartbeat_seconds: Between the bytes that keep a quiet connection open.
    """
    if not isinstance(client, AsyncClient) or not callable(identify):
        raise TypeError("proxy_app takes an AsyncClient, and a function identify(request).")
    if isinstance(models, str) or isinstance(origins, str):
        raise TypeError("models and origins are lists of strings.")

    async def admit(request: Request) -> None:
        # Every POST from a page has an Origin, even one whose site points its name at us.
        if "origin" in request.headers and request.headers["origin"] not in origins:
            raise RequestError("This proxy does not answer that site's pages.", 403)
        await identified(request, identify)

    async def list_models(request: Request) -> Response:
        await admit(request)
        return json_response(completions.models(models))

    async def complete(request: Request) -> Response:
        await admit(request)
        question = parse_request(await read_json(request, max_request_bytes), client.provider)
        return Relay(client, question, heartbeat_seconds)

    cors = Middleware(CORSMiddleware, list(origins), allow_methods=["*"], allow_headers=["*"])
    return Starlette(
        routes=[
            Route("/v1/models", list_models),
            Route("/v1/chat/completions", complete, methods=["POST"]),
        ],
        middleware=[cors] if origins else [],
        exception_handlers={RequestError: _refusal, HTTPException: _no_such_route},
    )


async def _refusal(_: Request, error: Exception) -> Response:
    assert isinstance(error, RequestError)
    assert error.status
    return json_response(completions.error(str(error), error.status), error.status)


async def _no_such_route(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    message = "This proxy serves POST /v1/chat/completions and GET /v1/models."
    return await _refusal(request, RequestError(message, error.status_code))
