"""Reading requests and writing plain responses, for every app in this package."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeVar
from uuid import UUID

from pydantic_core import from_json
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Message, Receive, Scope

from glmstream.core import dumps
from glmstream.frontends import RequestError

T = TypeVar("T")
User = str | int | UUID
MAX_VALUES = 500_000
"""Parsed, a value takes up to thirty times its bytes, so a body's size alone bounds nothing."""


async def call(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call the app's function. A plain one may block on a database, so it gets a thread."""
    if inspect.iscoroutinefunction(function):
        return await function(*arguments)
    result = await run_in_threadpool(function, *arguments)
    return await result if inspect.isawaitable(result) else result


async def identified(request: Request, identify: Callable[[Request], Any]) -> User:
    """The id of the request's user."""
    user = await call(identify, request)
    if user is None or user is False or user == "":
        raise RequestError("Sign in first.", 401)
    if user is True or not isinstance(user, User):
        # Chats are keyed by its text, which different users could then have in common.
        raise TypeError(f"identify must return the user's id, not a {type(user).__name__}.")
    return user


def require_json(request: Request) -> None:
    """Another site's page cannot send this content type without the browser asking first."""
    media_type = request.headers.get("content-type", "").partition(";")[0]
    if media_type.strip().lower() != "application/json":
        raise RequestError("The content type must be application/json.", 415)


async def read_body(request: Request, max_bytes: int) -> bytes:
    """The bytes of a JSON body that is small enough to parse."""
    require_json(request)
    pieces, size = [], 0
    try:
        async for piece in request.stream():
            pieces.append(piece)
            if (size := size + len(piece)) > max_bytes:
                raise RequestError(f"The request is larger than {max_bytes:,} bytes.", 413)
    except ClientDisconnect:
        raise RequestError("The body stopped early.") from None
    body = b"".join(pieces)
    if _has_too_many_values(body):
        raise RequestError(f"The request has more than {MAX_VALUES:,} values.", 413)
    return body


def _has_too_many_values(body: bytes) -> bool:
    def is_crowded(text: bytes) -> bool:
        return sum(map(text.count, b"[{,")) > MAX_VALUES

    if len(body) <= MAX_VALUES or not is_crowded(body):
        return False
    # What stands inside strings does not count: an attached table is full of commas.
    unescaped = body.replace(b"\\\\", b"").replace(b'\\"', b"")
    if unescaped.count(b'"') > 4 * MAX_VALUES:
        return True
    return is_crowded(b"".join(unescaped.split(b'"')[::2]))


def parse_json(body: bytes) -> Any:
    """A body's value."""
    try:
        return from_json(body, allow_inf_nan=False)
    except ValueError as error:
        raise RequestError(f"The body is not valid JSON: {error}") from None


async def read_json(request: Request, max_bytes: int) -> Any:
    """The value of the request's body."""
    return parse_json(await read_body(request, max_bytes))


def with_body(scope: Scope, body: bytes) -> Request:
    """A request whose body can be read, though the connection's has been."""

    async def receive() -> Message:
        return {"type": "http.request", "body": body}

    return Request(scope, receive)


async def attended(
    work: Coroutine[Any, Any, T],
    receive: Receive,
    beat: Callable[[], Awaitable[None]] | None = None,
    seconds: float | None = None,
) -> T | None:
    """The result of `work`, or None if the client goes first. Awaits `beat` every `seconds`."""
    working = asyncio.create_task(work)
    tasks = (working, asyncio.create_task(_disconnected(receive)))
    try:
        while True:
            done, _ = await asyncio.wait(tasks, timeout=seconds, return_when="FIRST_COMPLETED")
            if done:
                return working.result() if working.done() else None
            if beat:
                await beat()
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


async def _disconnected(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass


def json_response(value: Any, status: int = 200) -> Response:
    """JSON that no cache keeps."""
    return Response(dumps(value), status, {"cache-control": "no-store"}, "application/json")


async def refusal(_: Request, error: Exception) -> Response:
    """The handler of `RequestError`."""
    assert isinstance(error, RequestError)
    return json_response({"error": str(error)}, error.status or 400)
