"""The routes."""

import inspect
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from contextlib import asynccontextmanager
from typing import Any
from uuid import UUID

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from glmstream.agent import Agent
from glmstream.core import Event, dumps, event_schema
from glmstream.frontends import (
    BaseEncoder,
    ChatRequest,
    ErrorText,
    RequestError,
    ag_ui,
    ai_sdk,
    masked,
    native,
    replay,
)
from glmstream.web.chat import Chat, last_reply
from glmstream.web.chats import Chats
from glmstream.web.records import Record
from glmstream.web.sqlite import SQLiteStore
from glmstream.web.store import Store
from glmstream.web.transport import EventResponse, read_json, require_json


def chat_app(
    agent: Agent,
    *,
    identify: Callable[[Request], Any],
    store: Store | None = None,
    deps: Callable[[Request, Any], Any] | None = None,
    error_text: ErrorText = masked,
    max_request_bytes: int = 32 * 2**20,
    max_runs_per_user: int = 8,
    approval_seconds: float = 24 * 3600,
    heartbeat_seconds: float = 15,
    lease_seconds: float = 10,
) -> "ChatApp":
    """A chat backend for `agent`, to run alone or to mount in FastAPI or Starlette.

    Args:
        agent: Serves every chat.
        identify: Gives a request's user id (a string, an int or a UUID), or None for 401. Plain
            or async.
        store: By default `glmstream.db` in the working directory.
        deps: `deps(request, user)` makes a run's `deps`. By default they are the user's id.
        error_text: What a browser is told of a failure. The real cause is always logged.
        max_request_bytes: Larger bodies get 413.
        max_runs_per_user: More runs at once get 429.
        approval_seconds: How long an approval can be given.
        heartbeat_seconds: Between the comments that keep proxies from closing a quiet stream.
        lease_seconds: How long a dead worker's runs go unnoticed.
    """
    if not callable(identify) or not (deps is None or callable(deps)):
        raise TypeError("identify and deps are functions: identify(request), deps(request, user).")
    if not isinstance(store, Store | None):
        raise TypeError("store must be a Store, such as SQLiteStore(path) or RedisStore(url).")
    chats = Chats(agent, store or SQLiteStore(), max_runs_per_user, lease_seconds, approval_seconds)
    return ChatApp(chats, identify, deps, error_text, max_request_bytes, heartbeat_seconds)


class ChatApp(Starlette):
    """What `chat_app` returns."""

    def __init__(
        self,
        chats: Chats,
        identify: Callable[[Request], Any],
        deps: Callable[[Request, Any], Any] | None,
        error_text: ErrorText,
        max_request_bytes: int,
        heartbeat_seconds: float,
    ) -> None:
        self._chats, self._identify, self._deps = chats, identify, deps
        self._error_text = error_text
        self._max_request_bytes, self._heartbeat_seconds = max_request_bytes, heartbeat_seconds
        super().__init__(
            routes=[
                Route("/ai-sdk", self._ai_sdk, methods=["POST"]),
                Route("/ai-sdk/{chat}/stream", self._ai_sdk_resume),
                Route("/ag-ui", self._ag_ui, methods=["POST"]),
                Route("/chats/{chat}", self._history),
                Route("/chats/{chat}", self._delete, methods=["DELETE"]),
                Route("/chats/{chat}/messages", self._send, methods=["POST"]),
                Route("/chats/{chat}/decisions", self._send, methods=["POST"]),
                Route("/chats/{chat}/events", self._events),
                Route("/chats/{chat}/stop", self._stop, methods=["POST"]),
                Route("/events.schema.json", lambda _: _json(event_schema())),
            ],
            exception_handlers={RequestError: _refusal},
            lifespan=self.lifespan,
        )

    @asynccontextmanager
    async def lifespan(self, _: object) -> AsyncIterator[None]:
        """Calls `aclose` at shutdown. A mounted app gets no lifespan: give this to the outer."""
        try:
            yield
        finally:
            await self.aclose()

    async def aclose(self) -> None:
        """Stop this worker's runs, store what they did, and close the store."""
        await self._chats.worker.aclose()
        await self._chats.store.aclose()

    async def _user(self, request: Request) -> Any:
        user = await _call(self._identify, request)
        if user is None or user is False or user == "":
            raise RequestError("Sign in first.", 401)
        if user is True or not isinstance(user, str | int | UUID):
            # Chats are keyed by its text, which different users could then have in common.
            raise TypeError(f"identify must return the user's id, not a {type(user).__name__}.")
        return user

    async def _record(self, request: Request) -> Record:
        user = await self._user(request)
        return Record(self._chats.store, str(user), request.path_params["chat"])

    async def _start(
        self, request: Request, parse: Callable[[Any], ChatRequest]
    ) -> tuple[Any, ChatRequest, Chat]:
        user = await self._user(request)
        asked = parse(body := await read_json(request, self._max_request_bytes))
        if "/" in asked.chat_id:  # No route could stop, read or delete such a chat.
            raise RequestError("A chat's id must not contain a slash.")
        deps = await _call(self._deps, request, user) if self._deps else user
        record = Record(self._chats.store, str(user), asked.chat_id)
        return body, asked, await self._chats.start(record, asked, deps)

    def _follow(
        self,
        chat: Chat,
        encoder: BaseEncoder,
        headers: Mapping[str, str],
        preface: Iterable[Event] = (),
        after: int = 0,
    ) -> Response:
        batches = self._chats.follow(chat.runs[-1], after)
        return EventResponse(batches, encoder, headers, self._heartbeat_seconds, preface)

    async def _ai_sdk(self, request: Request) -> Response:
        _, asked, chat = await self._start(request, ai_sdk.parse_request)
        return self._follow_as_ai_sdk(chat, continues=asked.message is None)

    async def _ai_sdk_resume(self, request: Request) -> Response:
        chat = await self._chats.read(await self._record(request))
        if not (chat and chat.running):
            return Response(status_code=204)
        return self._follow_as_ai_sdk(chat, continues=False)

    def _follow_as_ai_sdk(self, chat: Chat, *, continues: bool) -> Response:
        encoder = ai_sdk.Encoder(chat.ids[-1][1], continues=continues, error_text=self._error_text)
        earlier_steps = () if continues else replay(last_reply(chat.messages))
        return self._follow(chat, encoder, ai_sdk.HEADERS, earlier_steps)

    async def _ag_ui(self, request: Request) -> Response:
        body, asked, chat = await self._start(request, ag_ui.parse_request)
        encoder = ag_ui.Encoder(
            body["threadId"], body["runId"], body["messages"], error_text=self._error_text
        )
        kept_steps = replay(last_reply(chat.messages)) if asked.message else ()
        return self._follow(chat, encoder, ag_ui.HEADERS, kept_steps)

    async def _send(self, request: Request) -> Response:
        chat_id = request.path_params["chat"]
        *_, chat = await self._start(request, lambda body: native.parse_request(chat_id, body))
        return self._follow_natively(chat, 0)

    async def _events(self, request: Request) -> Response:
        chat = _found(await self._chats.read(await self._record(request)))
        after = native.resume_point(request.headers.get("last-event-id", ""), chat.runs[-1])
        if not await self._chats.has_events(chat.runs[-1], after):
            return Response(status_code=204)  # This also tells an EventSource not to come back.
        return self._follow_natively(chat, after)

    def _follow_natively(self, chat: Chat, after: int) -> Response:
        encoder = native.Encoder(chat.runs[-1], after, error_text=self._error_text)
        return self._follow(chat, encoder, native.HEADERS, after=after)

    async def _history(self, request: Request) -> Response:
        chat = _found(await self._chats.read(await self._record(request)))
        match request.query_params.get("format"):
            case "ai-sdk":
                messages = ai_sdk.to_messages(chat.rounds(), chat.pending)
            case "ag-ui":
                messages = ag_ui.to_messages(chat.rounds())
            case None:
                messages = chat.messages
            case _:
                raise RequestError("The format must be ai-sdk or ag-ui, or be left out.")
        message_ids = [message_id for message_id, _ in chat.ids]
        return _json({"messages": messages, "message_ids": message_ids, **self._state(chat)})

    def _state(self, chat: Chat) -> dict[str, Any]:
        return {
            "running": chat.running,
            "outcome": chat.outcome,
            "error": chat.error and native.public(chat.error, self._error_text),
            "pending": chat.pending,
            "usage": chat.usage,
        }

    async def _stop(self, request: Request) -> Response:
        record = await self._record(request)
        if request.headers.get("sec-fetch-site") == "cross-site":
            require_json(request)
        return _json(self._state(_found(await self._chats.stop(record))))

    async def _delete(self, request: Request) -> Response:
        _found(await self._chats.delete(await self._record(request)))
        return Response(status_code=204)


async def _call(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call the user's function. A plain one may block on a database, so it gets a thread."""
    if inspect.iscoroutinefunction(function):
        return await function(*arguments)
    result = await run_in_threadpool(function, *arguments)
    return await result if inspect.isawaitable(result) else result


def _found(chat: Chat | None) -> Chat:
    if chat is None:
        raise RequestError("There is no such chat.", 404)
    return chat


def _json(value: Any, status: int = 200) -> Response:
    return Response(dumps(value), status, {"cache-control": "no-store"}, "application/json")


async def _refusal(_: Request, error: Exception) -> Response:
    assert isinstance(error, RequestError)
    return _json({"error": str(error)}, error.status or 400)
