"""What all routes share."""

from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from glmstream.core import Event
from glmstream.frontends import BaseEncoder, ChatRequest, completions
from glmstream.web.chats import key_of
from glmstream.web.directory import Chats
from glmstream.web.hosting import Host, Started, Tab
from glmstream.web.http import User, identified, parse_json, read_body, with_body
from glmstream.web.routes.streaming import EventResponse


class Backend:
    """Takes a route from a request to a chat, and from a run to a response."""

    def __init__(self, host: Host) -> None:
        self.host, self.chats = host, Chats(host)
        self.settings, self.error_text = host.settings, host.settings.error_text

    def route(
        self, method: str, path: str, handler: Callable[["Backend", Request], Awaitable[Response]]
    ) -> Route:
        """A route to `handler(backend, request)`."""
        return Route(path, partial(handler, self), methods=[method])

    async def user(self, request: Request) -> User:
        """The request's user, or a 401."""
        return await identified(request, self.settings.identify)

    async def key(self, request: Request) -> str:
        """The key of the chat that the path names."""
        return key_of(await self.user(request), request.path_params["chat"])

    async def read(self, request: Request) -> tuple[Request, Any]:
        """The request, with a body that the app's functions can read again, and that body."""
        body = await read_body(request, self.settings.max_request_bytes)
        return with_body(request.scope, body), parse_json(body)

    async def start(self, request: Request, parse: Callable[[Any], ChatRequest]) -> Started:
        """Begin the run that a request asks for."""
        user = await self.user(request)
        request, body = await self.read(request)
        return await self.host.start(request, user, replace(parse(body), model=_picked(body)))

    def follow(
        self, tab: Tab, run: str, encoder: BaseEncoder, headers: Mapping[str, str], after: int = 0
    ) -> Response:
        """The response that gives a tab a run's events."""
        return self.stream(self.host.events.follow(run, after, tab), encoder, headers)

    def stream(
        self,
        batches: AsyncGenerator[list[Event], None],
        encoder: BaseEncoder,
        headers: Mapping[str, str],
    ) -> Response:
        """The response for any run's batches of events."""
        return EventResponse(batches, encoder, headers, self.settings.heartbeat_seconds)


def _picked(body: Any) -> str | None:
    model = body.get("model") if isinstance(body, dict) else None
    return model[: completions.LONGEST_MODEL] if isinstance(model, str) else None
