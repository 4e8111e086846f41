"""The chat page on the developer's own machine: one user, chats in a file, and no cause hidden."""

import inspect
import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request

from glmstream.agent import Agent
from glmstream.cli.listen import listen
from glmstream.core import ConfigurationError, ToolCall, excerpt
from glmstream.tools import Executor, ToolContext, ToolError
from glmstream.web import ChatApp, LocalOnly, RequestError, SQLiteStore, chat_app, chat_page

DRAIN_SECONDS = 2
"""How long Ctrl-C waits for answers."""
_FOLDER = Path(".glmstream")


def serve(agent: Any, name: str, port: int, **looks: Any) -> None:
    """Serve an agent, a function that makes one, or a `chat_app`, until interrupted."""
    if isinstance(agent, ChatApp):
        api, note = agent, ""
    else:
        if isinstance(agent, Agent):
            looks.setdefault("subtitle", agent.model)
            agent.client  # noqa: B018 (a missing key is better found now than after a prompt)
        elif not callable(agent):
            raise ConfigurationError(f"{name} must be an Agent, not {type(agent).__name__}.")
        _FOLDER.mkdir(mode=0o700, exist_ok=True)
        (_FOLDER / ".gitignore").write_text("*\n")
        api, note = backend(agent, file := _FOLDER / f"{name}.db"), f" Chats are kept in {file}."
    page = chat_page(api, **{"title": name} | looks)
    listen(LocalOnly(page), port, f"Open {{url}}\nCtrl-C stops it.{note}")


def backend(agent: Any, file: Path) -> ChatApp:
    """`chat_app` for an agent, or for a function that makes one."""

    async def agent_for(request: Request, user: Any) -> Agent:
        try:
            made = await run_in_threadpool(agent, request, user) if callable(agent) else agent
            made = await made if inspect.isawaitable(made) else made
            if not isinstance(made, Agent):
                raise TypeError(f"The function must return an Agent, not {type(made).__name__}.")
            return made.replace(argument_deltas=True, executor=_Candid(made.executor))
        except RequestError:
            raise
        except Exception as error:
            logging.getLogger("glmstream").exception("The agent could not be made")
            raise RequestError(_described(error), 500) from None

    return chat_app(
        agent_for,
        identify=lambda _: "me",
        store=SQLiteStore(file),
        error_text=lambda failure: failure.message,
        drain_seconds=DRAIN_SECONDS,
    )


@dataclass(frozen=True)
class _Candid:
    """Shows the page what a tool raised. The model is told what it would be told in production."""

    executor: Executor

    async def execute(self, call: ToolCall, context: ToolContext) -> Any:
        try:
            return await self.executor.execute(call, context)
        except Exception as error:
            if not isinstance(error, ToolError):
                context.progress({"exception": _described(error)})
            raise


def _described(error: Exception) -> str:
    return excerpt(f"{type(error).__name__}: {error}", 2000)
