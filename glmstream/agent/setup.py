"""An agent's keywords, checked. Each run works on its own copy."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Generic, Self, Unpack

from glmstream.agent.output import FINAL_ANSWER, output_tool
from glmstream.agent.step import Prepare, Route, async_client
from glmstream.client import AsyncClient, ModelOptions, check_options, forced_name
from glmstream.core import ConfigurationError, OutputT
from glmstream.tools import Authorize, Executor, LocalExecutor, ToolLike, toolbox


@dataclass(frozen=True, slots=True, kw_only=True)
class Window:
    """Keeps a conversation going when it outgrows the model's context. The history stays whole."""

    max_tokens: int | None = None
    """Trim before a request would pass this. Without it, trim when the provider refuses one."""
    summarize: bool = False
    """Have the model sum up the rounds that are dropped."""

    def __post_init__(self) -> None:
        tokens = self.max_tokens
        if not (tokens is None or (type(tokens) is int and tokens > 0)):
            raise ConfigurationError("A window's max_tokens must be a positive integer.")


_DEFAULT_WINDOW = Window()


class Setup(Generic[OutputT]):
    """The base of `Agent`, and all that a run knows of it."""

    def __init__(
        self,
        model: str,
        tools: Iterable[ToolLike] = (),
        instructions: str | Callable[[Any], Any] | None = None,
        client: AsyncClient | None = None,
        executor: Executor | None = None,
        authorize: Authorize | None = None,
        max_steps: int = 25,
        *,
        prepare: Prepare | None = None,
        window: Window | None = _DEFAULT_WINDOW,
        fallbacks: Iterable[Route] = (),
        output: type[OutputT] | None = None,
        max_calls: int | None = None,
        max_total_tokens: int | None = None,
        max_seconds: float | None = None,
        max_repeats: int | None = 5,
        turn_retries: int = 2,
        max_argument_chars: int = 4_000_000,
        max_result_chars: int = 100_000,
        **options: Unpack[ModelOptions],
    ) -> None:
        """Set up an agent.

        Args:
            model: Such as `"glm-5.3"`.
            tools: `Tool`s, functions, pydantic models or chat-completions definitions.
            instructions: A system message, or a function of `deps` that gives one. It is sent
                first in every request, and not stored in the history.
            client: By default an `AsyncClient` set up from the environment.
            executor: By default a `LocalExecutor`.
            authorize: `authorize(call, deps)`, plain or async, says whether a valid call may run.
            max_steps: Turns in a run.
            prepare: `prepare(step)`, plain or async, may return a changed `Step` for one request.
            window: What to do when the context fills. None: fail.
            fallbacks: Asked in order when the model cannot answer.
            output: A pydantic model for the answer.
            max_calls: Tool calls in a run.
            max_total_tokens: No request is sent once the run has used this many.
            max_seconds: Wall time of a run.
            max_repeats: Steps in a row that only repeat earlier calls and get the same results.
            turn_retries: Further attempts at an interrupted or empty turn.
            max_argument_chars: The gate refuses a call with more.
            max_result_chars: A longer result is cut, and the model is told.
            options: See `ModelOptions`.
        """
        check_options(options)
        tools = list(tools)
        self.model = model
        self.tools = toolbox(each for each in tools if not _is_providers(each))
        self.provider_tools: list[Any] = [each for each in tools if _is_providers(each)]
        self.instructions = instructions
        self.executor = executor or LocalExecutor()
        self.authorize = authorize
        self.max_steps = max_steps
        self.prepare = prepare
        self.window = window
        self.fallbacks = tuple(fallbacks)
        self.output = output
        self.output_tool = None if output is None else output_tool(output)
        self.max_calls = max_calls
        self.max_total_tokens = max_total_tokens
        self.max_seconds = max_seconds
        self.max_repeats = max_repeats
        self.turn_retries = turn_retries
        self.max_argument_chars = max_argument_chars
        self.max_result_chars = max_result_chars
        self.options = options
        # A list, so that copies share the connections of a client that is made later.
        self._client = [] if client is None else [async_client(client)]
        self._check()

    def _check(self) -> None:
        if not (isinstance(self.instructions, str | None) or callable(self.instructions)):
            raise TypeError("instructions must be text, or a function of deps.")
        if not (self.prepare is None or callable(self.prepare)):
            raise TypeError("prepare must be a function of the step.")
        if not isinstance(self.window, Window | None):
            raise TypeError("window must be a Window, or None to turn it off.")
        if not all(isinstance(route, Route) for route in self.fallbacks):
            raise TypeError("Each fallback must be a Route(model, client).")
        if self.output and FINAL_ANSWER in self.tools:
            raise ConfigurationError(f"With output=, no tool can be called {FINAL_ANSWER}.")
        choice = self.options.get("tool_choice")
        has_none = not (self.tools or self.output)
        if forced_name(choice) not in (None, *self.tools) or (choice == "required" and has_none):
            raise ConfigurationError("tool_choice asks for a tool that the agent does not have.")

    @property
    def client(self) -> AsyncClient:
        """Made on first use, so that a module can define its agent without a key. Assignable."""
        if not self._client:
            self._client.append(AsyncClient())
        return self._client[0]

    @client.setter
    def client(self, client: AsyncClient) -> None:
        self._client = [async_client(client)]

    def replace(self, **changes: Any) -> Self:
        """A copy with other keywords. It shares the tools, the executor and the connections."""
        kept: dict[str, Any] = {name: getattr(self, name) for name in _KEYWORDS}
        kept["tools"] = [*self.tools.values(), *self.provider_tools]
        other = type(self)(**{**kept, **self.options, **changes})
        if "client" not in changes:
            other._client = self._client
        return other


_KEYWORDS = inspect.signature(Setup.__init__).parameters.keys() - {"self", "client", "options"}


def _is_providers(tool: object) -> bool:
    return isinstance(tool, Mapping) and tool.get("type", "function") != "function"
