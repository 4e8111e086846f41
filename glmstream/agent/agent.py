"""A model, its tools and the rules for running them."""

from collections.abc import Iterable, Mapping
from typing import Any, TypedDict, Unpack

from glmstream.agent.history import open_conversation
from glmstream.agent.loop import Checkpoint, Loop
from glmstream.agent.run import Run
from glmstream.agent.sync import SyncRun
from glmstream.client import (
    AsyncClient,
    ModelOptions,
    build_body,
    check_options,
    encode,
    forced_name,
)
from glmstream.core import ConfigurationError, Decision, Message, RunResult
from glmstream.tools import Authorize, Executor, LocalExecutor, ToolLike, toolbox

Prompt = str | Iterable[Message]
Decisions = Mapping[str, Decision] | None


class RunOptions(TypedDict, total=False):
    """Further keywords of `stream`, `run` and their sync forms."""

    conversation_id: str | None
    """Keeps idempotency keys of different conversations apart, and labels spans."""
    checkpoint: Checkpoint | None
    """Awaited around each write and after each step, with the history that should stand if the
    process died next. If it raises, the run ends and the write does not start."""


class Agent:
    """Runs the tool loop. It keeps nothing between runs, so one agent serves any number of chats.

    Args:
        model: Such as `"glm-5.2"`.
        tools: `Tool`s, functions, pydantic models or chat-completions definitions.
        instructions: A system message, sent first in every request but not stored in the history.
        client: By default an `AsyncClient` set up from the environment.
        executor: By default a `LocalExecutor`.
        authorize: `authorize(call, deps)`, plain or async, says whether a validated call may run.
        max_steps: Turns in a run.
        max_calls: Tool calls in a run.
        max_total_tokens: No request is sent once the run has used this many.
        max_seconds: Wall time of a run.
        max_repeats: Steps in a row that only repeat earlier calls and get the same results.
        turn_retries: Further attempts at an interrupted or empty turn.
        max_argument_chars: The gate refuses a call with more.
        max_result_chars: A longer result is cut, and the model is told.
        options: See `ModelOptions`.
    """

    def __init__(
        self,
        model: str,
        tools: Iterable[ToolLike] = (),
        instructions: str | None = None,
        client: AsyncClient | None = None,
        executor: Executor | None = None,
        authorize: Authorize | None = None,
        max_steps: int = 25,
        *,
        max_calls: int | None = None,
        max_total_tokens: int | None = None,
        max_seconds: float | None = None,
        max_repeats: int | None = 5,
        turn_retries: int = 2,
        max_argument_chars: int = 4_000_000,
        max_result_chars: int = 100_000,
        **options: Unpack[ModelOptions],
    ) -> None:
        check_options(options)
        self.model = model
        self.tools = toolbox(tools)
        self.instructions = instructions
        self.executor = executor or LocalExecutor()
        self.authorize = authorize
        self.max_steps = max_steps
        self.max_calls = max_calls
        self.max_total_tokens = max_total_tokens
        self.max_seconds = max_seconds
        self.max_repeats = max_repeats
        self.turn_retries = turn_retries
        self.max_argument_chars = max_argument_chars
        self.max_result_chars = max_result_chars
        self.options = options
        name = forced_name(options.get("tool_choice"))
        if name not in (None, *self.tools) or (
            options.get("tool_choice") == "required" and not self.tools
        ):
            raise ConfigurationError("tool_choice asks for a tool that the agent does not have.")
        self._client: AsyncClient | None = None
        if client is not None:
            self.client = client

    @property
    def client(self) -> AsyncClient:
        """Made on first use, so that a module can define its agent without a key. Assignable."""
        if not self._client:
            self._client = AsyncClient()
        return self._client

    @client.setter
    def client(self, client: AsyncClient) -> None:
        if not isinstance(client, AsyncClient):
            raise TypeError("An agent needs an AsyncClient, also for run_sync and stream_sync.")
        self._client = client

    def stream(
        self,
        prompt_or_messages: Prompt,
        decisions: Decisions = None,
        deps: Any = None,
        **options: Unpack[RunOptions],
    ) -> Run:
        """A run, for `async with`. The messages are trusted, and are not changed.

        Args:
            prompt_or_messages: A user's text, or a conversation.
            decisions: By call id, for the calls that a paused conversation left pending.
            deps: Anything; `authorize` and `ToolContext` get it.
            options: See `RunOptions`.
        """
        return Run(self._prepare(prompt_or_messages, decisions, deps, options))

    def stream_sync(
        self,
        prompt_or_messages: Prompt,
        decisions: Decisions = None,
        deps: Any = None,
        **options: Unpack[RunOptions],
    ) -> SyncRun:
        """`stream` for a plain `with`. It also works where an event loop is running."""
        return SyncRun(self._prepare(prompt_or_messages, decisions, deps, options))

    async def run(
        self,
        prompt_or_messages: Prompt,
        decisions: Decisions = None,
        deps: Any = None,
        **options: Unpack[RunOptions],
    ) -> RunResult:
        """`stream` without the events."""
        async with self.stream(prompt_or_messages, decisions, deps, **options) as run:
            return await run.wait()

    def run_sync(
        self,
        prompt_or_messages: Prompt,
        decisions: Decisions = None,
        deps: Any = None,
        **options: Unpack[RunOptions],
    ) -> RunResult:
        """`stream_sync` without the events."""
        with self.stream_sync(prompt_or_messages, decisions, deps, **options) as run:
            return run.wait()

    def _prepare(
        self, prompt: Prompt, decisions: Decisions, deps: Any, options: RunOptions
    ) -> Loop:
        """Find the caller's mistakes now, before anything has run."""
        if unknown := options.keys() - RunOptions.__annotations__.keys():
            raise TypeError(f"Unexpected keyword {min(unknown)!r}. Model options go to Agent().")
        if not isinstance(decisions, Mapping | None):
            raise TypeError(
                "decisions must be a dict by call id. A new user message goes at the end of the "
                "messages."
            )
        opening = open_conversation(prompt)
        provider, tools = self.client.provider, self.tools.values()
        encode(build_body(provider, self.model, opening.messages, tools, self.options))
        waiting = {call.id for call in opening.calls} - opening.answered.keys()
        for call_id, decision in (decisions or {}).items():
            if not isinstance(decision, Decision):
                raise TypeError("A decision is Approve(), Deny(reason) or Output(value).")
            if call_id not in waiting:
                raise ConfigurationError(f"No call {call_id!r} is waiting in these messages.")
        return Loop(self, opening, dict(decisions or {}), deps, **options)
