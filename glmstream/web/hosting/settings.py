"""The options of `chat_app`, which describes them."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from starlette.requests import Request

from glmstream.agent import Agent, Run
from glmstream.core import ToolCall
from glmstream.frontends import ErrorText
from glmstream.web.http import User, call
from glmstream.web.stores import Store


@dataclass(frozen=True, slots=True, kw_only=True)
class Settings:
    """What the app has chosen."""

    agent: Agent | Callable[[Request, Any], Any]
    identify: Callable[[Request], Any]
    store: Store
    deps: Callable[[Request, Any], Any] | None
    on_run: Callable[[Any, str, Run], Any] | None
    can_approve: Callable[[Any, Any, ToolCall], Any] | None
    client_tools: bool
    models: Sequence[str]
    on_busy: Literal["interrupt", "reject"]
    error_text: ErrorText
    max_request_bytes: int
    max_chat_bytes: int
    max_runs_per_user: int
    approval_seconds: float
    heartbeat_seconds: float
    lease_seconds: float
    drain_seconds: float

    def __post_init__(self) -> None:
        if not (isinstance(self.agent, Agent) or callable(self.agent)):
            raise TypeError("agent must be an Agent, or a function agent(request, user).")
        if not callable(self.identify):
            raise TypeError("identify must be a function: identify(request).")
        for name in ("deps", "on_run", "can_approve"):
            if not ((function := getattr(self, name)) is None or callable(function)):
                raise TypeError(f"{name} must be a function.")
        if not isinstance(self.store, Store):
            raise TypeError("store must be a Store, such as SQLiteStore(path) or RedisStore(url).")
        if isinstance(self.models, str):
            raise TypeError("models must be a list of names.")
        if self.on_busy not in ("interrupt", "reject"):
            raise TypeError('on_busy must be "interrupt" or "reject".')

    async def agent_for(self, request: Request, user: User) -> Agent:
        """The agent that serves this request."""
        if isinstance(self.agent, Agent):
            return self.agent
        if not isinstance(agent := await call(self.agent, request, user), Agent):
            raise TypeError(f"The agent function must return an Agent, not {type(agent).__name__}.")
        return agent

    async def deps_for(self, request: Request, user: User) -> Any:
        """What its tools and policies get."""
        return await call(self.deps, request, user) if self.deps else user

    async def announce(self, user: User, chat_id: str, run: Run) -> None:
        """Call `on_run`. It gets no thread, since a run's handlers belong to the event loop."""
        if self.on_run and inspect.isawaitable(reply := self.on_run(user, chat_id, run)):
            await reply

    async def may_approve(self, user: User, owner: User, waiting: ToolCall) -> bool:
        """Whether `user` may decide on a call in `owner`'s chat."""
        verdict = await call(self.can_approve, user, owner, waiting) if self.can_approve else True
        if verdict and verdict is not True:
            raise TypeError(f"can_approve must return a bool, not a {type(verdict).__name__}.")
        return bool(verdict)
