"""The page's routes."""

from collections.abc import Iterable
from pathlib import Path

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import Scope

from glmstream.frontends import RequestError
from glmstream.web.app import ChatApp
from glmstream.web.http import json_response, read_json, refusal
from glmstream.web.page.markdown import render

_MAX_MARKDOWN_BYTES = 2**20
_HEADERS = {
    # In a frame, another site could lay its own button over Approve.
    "content-security-policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "connect-src 'self'; img-src 'self' data:; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'self'",
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cache-control": "no-cache",  # Or an upgrade would mix old modules with new.
}


def chat_page(
    api: ChatApp, *, title: str = "Chat", subtitle: str = "", suggestions: Iterable[str] = ()
) -> Starlette:
    """An app with a chat page at `/` and `api` under `/api`, to run alone or to mount anywhere.

    Args:
        api: What `chat_app` returned. Its `identify` says who the page's user is.
        title: The page's name.
        subtitle: Shown above the chat, such as the model's name.
        suggestions: Prompts that an empty chat offers.
    """
    if not isinstance(api, ChatApp):
        raise TypeError("chat_page takes the app that chat_app returns.")
    about = {"title": title, "subtitle": subtitle, "suggestions": list(suggestions)}

    async def markdown(request: Request) -> Response:
        await api.user(request)
        texts = await read_json(request, _MAX_MARKDOWN_BYTES)
        if not (isinstance(texts, list) and all(isinstance(text, str) for text in texts)):
            raise RequestError("Expected a list of texts.")
        return json_response(await run_in_threadpool(render, texts))

    return Starlette(
        routes=[
            Mount("/api", api),
            Route("/about", lambda _: json_response(about)),
            Route("/markdown", markdown, methods=["POST"]),
            Mount("/", _Files(directory=Path(__file__).with_name("static"), html=True)),
        ],
        exception_handlers={RequestError: refusal},
        lifespan=api.lifespan,
    )


class _Files(StaticFiles):
    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        response.headers.update(_HEADERS)
        return response
