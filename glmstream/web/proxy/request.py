"""A caller's chat-completions request, as a turn to ask the client for."""

from dataclasses import dataclass
from typing import Any, cast

from pydantic import BaseModel, Field, ValidationError

from glmstream.client import AsyncClient, AsyncStream, ModelOptions, Provider, forced_name
from glmstream.core import Message
from glmstream.frontends import RequestError, completions

# The client knows each route's form of these. Any other field goes on as it came.
_OPTIONS = (
    *("max_tokens", "temperature", "top_p", "stop", "seed", "user", "response_format"),
    *("reasoning_effort", "tool_choice", "parallel_tool_calls"),
)
# Unless at these values, they ask for what would be paid for and then left out of the answer.
_UNANSWERABLE = {"n": 1, "logprobs": False, "functions": None, "audio": None}
# Anthropic's dialect refuses these, and many tools cannot be told to leave them out.
_HINTS = (
    *("seed", "frequency_penalty", "presence_penalty", "logit_bias", "tool_stream"),
    *("store", "metadata", "prompt_cache_key", "safety_identifier"),
)


class _Function(BaseModel):
    name: str


class _Call(BaseModel):
    id: str
    function: _Function


class _Message(BaseModel):
    role: str
    content: str | list[dict[str, Any]] | None = None
    tool_calls: list[_Call] | None = None


class _Tool(BaseModel):
    custom: None = None
    """A call to such a tool has free text for arguments, and would be left out of the answer."""
    function: _Function = _Function(name="")
    """Absent from the tools that the provider runs itself."""


class _Body(BaseModel, strict=True):
    """The parts that we read. The provider judges the rest."""

    model: str = Field(max_length=completions.LONGEST_MODEL)
    messages: list[_Message] = Field(min_length=1)
    tools: list[_Tool] = []
    max_tokens: int | None = None
    stream: bool = False
    stream_options: dict[str, Any] = {}


@dataclass(frozen=True, slots=True)
class Question:
    """What to ask the model, and how the caller wants the answer."""

    model: str
    messages: list[Message]
    tools: list[Message]
    options: ModelOptions
    stream: bool
    include_usage: bool

    @property
    def tool_names(self) -> set[str]:
        """The functions that the caller has."""
        return {tool["function"]["name"] for tool in self.tools if "function" in tool}

    @property
    def must_call(self) -> bool:
        """Whether `tool_choice` rules out an answer in prose."""
        return bool(self.tools) and self.options.get("tool_choice") not in (None, "auto", "none")

    def rules_out(self, name: str) -> bool:
        """Whether `tool_choice` forbids a call. Callers rely on that, but Z.ai ignores it."""
        choice = self.options.get("tool_choice")
        return choice == "none" or forced_name(choice) not in (None, name)

    def put_to(self, client: AsyncClient) -> AsyncStream:
        """A new attempt, not yet sent. Raises `ConfigurationError` if it cannot be written."""
        return client.stream(
            model=self.model, messages=self.messages, tools=self.tools, **self.options
        )


def parse_request(body: Any, provider: Provider) -> Question:
    """Read a request's JSON, or raise `RequestError`."""
    fields = _checked(body)
    lacking = {name for name, field in provider.renamed.items() if not field}
    if provider.dialect == "anthropic":
        fields = {name: fields[name] for name in fields.keys() - lacking.union(_HINTS)}
    options = {name: fields.pop(name) for name in (fields.keys() & _OPTIONS) - lacking}
    return Question(
        model=fields.pop("model"),
        messages=[_with_old_role(message) for message in fields.pop("messages")],
        tools=fields.pop("tools", []),
        stream=fields.pop("stream", False),
        include_usage=bool(fields.pop("stream_options", {}).get("include_usage")),
        options=cast(ModelOptions, options | {"extra_body": fields}),
    )


def _checked(body: Any) -> dict[str, Any]:
    """The fields that are set."""
    if not isinstance(body, dict):
        raise RequestError("The body must be a JSON object.")
    fields = {name: value for name, value in body.items() if value is not None}
    for name, harmless in _UNANSWERABLE.items():
        if fields.pop(name, harmless) != harmless:
            raise RequestError(f"This proxy gives one choice, with text and calls: drop {name}.")
    if "max_completion_tokens" in fields:
        fields["max_tokens"] = fields.pop("max_completion_tokens")
    try:
        _Body.model_validate(fields)
    except ValidationError as error:
        first = error.errors()[0]
        raise RequestError(f"{'.'.join(map(str, first['loc']))}: {first['msg']}.") from None
    return fields


def _with_old_role(message: Message) -> Message:
    """Only OpenAI knows `developer`, its newer name for `system`."""
    return message | {"role": "system"} if message["role"] == "developer" else message
