"""`chat_app`, and its life in a server."""

import asyncio
import signal
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import ExitStack, asynccontextmanager, contextmanager
from typing import Any, Literal

from starlette.applications import Starlette
from starlette.requests import Request

from glmstream.agent import Agent, Run
from glmstream.core import ToolCall
from glmstream.frontends import ErrorText, RequestError, masked
from glmstream.web.hosting import Host, Settings
from glmstream.web.http import User, refusal
from glmstream.web.routes import Backend, all_routes
from glmstream.web.stores import SQLiteStore, Store


def chat_app(
    agent: Agent | Callable[[Request, Any], Agent | Awaitable[Agent]],
    *,
    identify: Callable[[Request], Any],
    store: Store | None = None,
    deps: Callable[[Request, Any], Any] | None = None,
    on_run: Callable[[Any, str, Run], Any] | None = None,
    can_approve: Callable[[Any, Any, ToolCall], bool | Awaitable[bool]] | None = None,
    client_tools: bool = False,
    models: Sequence[str] = (),
    on_busy: Literal["interrupt", "reject"] = "interrupt",
    error_text: ErrorText = masked,
    max_request_bytes: int = 32 * 2**20,
    max_chat_bytes: int = 64 * 2**20,
    max_runs_per_user: int = 8,
    approval_seconds: float = 24 * 3600,
    heartbeat_seconds: float = 15,
    lease_seconds: float = 10,
    drain_seconds: float = 25,
) -> "ChatApp":
    """A chat backend, to run alone or to mount in FastAPI or Starlette.

    All its functions may be plain or async. They refuse a request by raising `RequestError`.

    Args:
        agent: Serves every chat; or `agent(request, user)` gives each run its own.
        identify: Gives a request's user id (a string, an int or a UUID), or None for 401.
        store: By default `glmstream.db` in the working directory.
        deps: `deps(request, user)` makes a run's `deps`. By default they are the user's id.
        on_run: `on_run(user, chat_id, run)` is called on the event loop before each run starts.
        can_approve: `can_approve(user, owner, call)` says who may approve a call. By default a
            chat's owner may, and anyone for whom the app calls `chats.decide`.
        client_tools: Whether a page may declare browser tools, and send context for the model.
        models: The names that `/v1/models` lists. `agent` finds the choice in the body's `model`.
        on_busy: Whether a new message stops an answer that is under way, or gets 409.
        error_text: What a browser is told of a failure. The real cause is always logged.
        max_request_bytes: Larger bodies get 413.
        max_chat_bytes: A message that would make its chat larger gets 413.
        max_runs_per_user: More runs at once get 429.
        approval_seconds: How long an approval can be given.
        heartbeat_seconds: Between the comments that keep proxies from closing a quiet stream.
        lease_seconds: How long a dead worker's runs go unnoticed, and a store may be down.
        drain_seconds: How long runs may go on at shutdown.
    """
    options: dict[str, Any] = locals() | {"store": store or SQLiteStore()}
    return ChatApp(Settings(**options))


class ChatApp(Starlette):
    """What `chat_app` returns. Its `chats` are the stored chats, for the app's own code."""

    def __init__(self, settings: Settings) -> None:
        self._host = Host(settings)
        self._backend = Backend(self._host)
        self.chats = self._backend.chats
        super().__init__(
            routes=all_routes(self._backend),
            exception_handlers={RequestError: refusal},
            lifespan=self.lifespan,
        )

    async def user(self, request: Request) -> User:
        """The user that `identify` finds in a request. Raises `RequestError` if there is none."""
        return await self._backend.user(request)

    @asynccontextmanager
    async def lifespan(self, _: object) -> AsyncIterator[None]:
        """Calls `aclose` at shutdown. A mounted app gets no lifespan: give this to the outer."""
        try:
            # A server ends the lifespan only once its responses have ended, which ours may never.
            with ExitStack() as hooks:
                for number in (signal.SIGTERM, signal.SIGINT):
                    hooks.enter_context(_also_on(number, self._host.drain))
                yield
        finally:
            await self.aclose()

    async def aclose(self) -> None:
        """Let this worker's runs finish for `drain_seconds`, store them, and close the store."""
        await self._host.aclose()


@contextmanager
def _also_on(number: int, action: Callable[[], object]) -> Iterator[None]:
    """Act on a signal that the server handles, and let the server handle it too."""
    servers, loop = signal.getsignal(number), asyncio.get_running_loop()
    if not callable(servers) or threading.current_thread() is not threading.main_thread():
        yield
        return

    def handler(*arguments: Any) -> None:
        loop.call_soon_threadsafe(action)
        servers(*arguments)

    signal.signal(number, handler)
    try:
        yield
    finally:
        if signal.getsignal(number) is handler:
            signal.signal(number, servers)
