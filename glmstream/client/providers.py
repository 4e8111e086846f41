"""What each provider accepts, as data. A dotted field name is a path into the request body."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from glmstream.core import ConfigurationError, Message, digest

_THINKING_TYPE = ("thinking.type", "enabled", "disabled")


@dataclass(frozen=True, slots=True, kw_only=True)
class Provider:
    """One row of the provider table. Pass your own as `provider=` for a host that it lacks."""

    name: str = "custom"
    dialect: Literal["completions", "anthropic"] = "completions"
    """The wire format: chat completions, or Anthropic's Messages API."""
    base_urls: tuple[str, ...] = ()
    """The first is the default. All of them identify the provider."""
    domain: str | None = None
    """So does any HTTPS host under this domain."""
    key_variable: str | None = None
    """The environment variable with the key. It is read only for this provider's own hosts."""
    bearer: bool = True
    """Whether the key goes in `Authorization`. Anthropic's dialect also has `x-api-key`."""
    tool_stream: bool | None = False
    """Whether to ask for arguments in fragments. None: only of GLM models."""
    ask_for_usage: bool = True
    """Whether usage has to be requested with `stream_options`."""
    output_limit: str = "max_tokens"
    thinking: tuple[str, Any, Any] | None = None
    """The field that switches thinking, and its values for on and off."""
    clear_thinking: tuple[str, Any, Any] | None = None
    """Likewise, for dropping the reasoning of earlier turns."""
    effort: str = "reasoning_effort"
    effort_excludes_thinking: bool = False
    reasoning_echo: Literal["reasoning_content", "reasoning", "content_parts"] | None = (
        "reasoning_content"
    )
    """Where an assistant message carries its reasoning back. None: only what it signed goes."""
    blank_reasoning: str | None = None
    """What goes back for calls that came without reasoning, if they are refused without any."""
    call_ids: str | None = None
    """A pattern for the ids that it accepts. Others are replaced in the request."""
    answers_results: bool = False
    """Whether only the assistant may speak after a tool's result."""
    cache_marks: bool = True
    """In Anthropic's dialect, whether to mark the stable prefix with `cache_control`."""
    renamed: Mapping[str, str | None] = field(default_factory=dict)
    """Options that have another name here, or (None) that are not accepted."""
    throttles: tuple[str, ...] = ()
    """Error codes that mean something else on other hosts, and here only "slow down"."""
    server: str = field(default="", repr=False, compare=False)
    """Set by the client if the row names no host, since it may then stand for several."""

    def __post_init__(self) -> None:
        if self.dialect not in ("completions", "anthropic"):
            raise ConfigurationError("A provider's dialect is 'completions' or 'anthropic'.")
        if self.dialect == "anthropic" and not self.thinking:
            object.__setattr__(self, "thinking", _THINKING_TYPE)

    @property
    def signer(self) -> str:
        """What `signed_by` calls this route. Browsers may see it, so it hides the server's name."""
        return f"{self.name}@{digest(self.dialect, self.server)[:8]}" if self.server else self.name

    def streams_tools(self, model: str) -> bool:
        """Whether to ask this model for arguments in fragments."""
        return "glm" in model.lower() if self.tool_stream is None else self.tool_stream

    def reasoning_of(self, message: Message) -> str | None:
        """The reasoning to send with an assistant message, if any."""
        blank = self.blank_reasoning if message.get("tool_calls") else None
        return message.get("reasoning_content") or blank


_TEMPLATE_THINKING = ("chat_template_kwargs.enable_thinking", True, False)
_TEMPLATE_CLEAR = ("chat_template_kwargs.clear_thinking", True, False)
_REASONING_ENABLED = ("reasoning.enabled", True, False)
_BY_EFFORT = ("reasoning_effort", "high", "none")

_ZAI = Provider(
    name="zai",
    base_urls=("https://api.z.ai/api/paas/v4",),
    key_variable="ZAI_API_KEY",
    tool_stream=True,
    ask_for_usage=False,
    thinking=_THINKING_TYPE,
    clear_thinking=("thinking.clear_thinking", True, False),
    renamed={"user": "user_id", "seed": None},
)
_SELF_HOSTED = Provider(name="", thinking=_TEMPLATE_THINKING, clear_thinking=_TEMPLATE_CLEAR)
_DEEPSEEK = Provider(
    name="deepseek",
    base_urls=("https://api.deepseek.com", "https://api.deepseek.com/v1"),
    key_variable="DEEPSEEK_API_KEY",
    thinking=_THINKING_TYPE,
    blank_reasoning="",
    renamed={"user": "user_id", "seed": None},
)
_KIMI = Provider(
    name="kimi",
    base_urls=("https://api.moonshot.ai/v1", "https://api.moonshot.cn/v1"),
    key_variable="MOONSHOT_API_KEY",
    output_limit="max_completion_tokens",
    thinking=_THINKING_TYPE,
    blank_reasoning=" ",
)


def _for_anthropic(row: Provider, *base_urls: str, tool_stream: bool = False) -> Provider:
    """The same provider's row for Anthropic's dialect."""
    return Provider(
        name=f"{row.name}-anthropic",
        dialect="anthropic",
        base_urls=base_urls,
        key_variable=row.key_variable,
        tool_stream=tool_stream,
        blank_reasoning=row.blank_reasoning,
    )


_GENERIC = Provider(name="generic", tool_stream=None, thinking=_THINKING_TYPE)

_ROWS = (
    _ZAI,
    replace(_ZAI, name="zai-china", base_urls=("https://open.bigmodel.cn/api/paas/v4",)),
    replace(
        _ZAI,
        name="zai-coding",
        base_urls=(
            "https://api.z.ai/api/coding/paas/v4",
            "https://open.bigmodel.cn/api/coding/paas/v4",
        ),
    ),
    Provider(
        name="openrouter",
        base_urls=("https://openrouter.ai/api/v1",),
        key_variable="OPENROUTER_API_KEY",
        ask_for_usage=False,
        thinking=_REASONING_ENABLED,
        effort="reasoning.effort",
        reasoning_echo="reasoning",
    ),
    replace(_SELF_HOSTED, name="vllm", reasoning_echo="reasoning"),
    replace(_SELF_HOSTED, name="sglang"),
    replace(_SELF_HOSTED, name="llamacpp"),
    Provider(
        name="ollama",
        base_urls=("http://localhost:11434/v1", "http://127.0.0.1:11434/v1"),
        thinking=_BY_EFFORT,
        reasoning_echo="reasoning",
    ),
    Provider(
        name="together",
        base_urls=("https://api.together.ai/v1", "https://api.together.xyz/v1"),
        key_variable="TOGETHER_API_KEY",
        ask_for_usage=False,
        thinking=_REASONING_ENABLED,
        clear_thinking=_TEMPLATE_CLEAR,
    ),
    Provider(
        name="fireworks",
        base_urls=("https://api.fireworks.ai/inference/v1",),
        key_variable="FIREWORKS_API_KEY",
        ask_for_usage=False,
        thinking=_THINKING_TYPE,
        clear_thinking=("reasoning_history", "interleaved", "preserved"),
        effort_excludes_thinking=True,
    ),
    Provider(
        name="cerebras",
        base_urls=("https://api.cerebras.ai/v1",),
        key_variable="CEREBRAS_API_KEY",
        ask_for_usage=False,
        output_limit="max_completion_tokens",
        thinking=_BY_EFFORT,
        clear_thinking=("clear_thinking", True, False),
        reasoning_echo="reasoning",
    ),
    Provider(
        name="dashscope",
        base_urls=(
            "https://dashscope-intl.aliyuncs.com/compatible-mode/v1",
            "https://dashscope.aliyuncs.com/compatible-mode/v1",
        ),
        domain="maas.aliyuncs.com",  # A host for each workspace and region.
        key_variable="DASHSCOPE_API_KEY",
        throttles=("insufficient_quota",),
        thinking=("enable_thinking", True, False),
    ),
    replace(
        _SELF_HOSTED,
        name="nvidia",
        base_urls=("https://integrate.api.nvidia.com/v1",),
        key_variable="NVIDIA_API_KEY",
    ),
    Provider(
        name="mistral",
        base_urls=("https://api.mistral.ai/v1",),
        key_variable="MISTRAL_API_KEY",
        ask_for_usage=False,
        thinking=_BY_EFFORT,
        reasoning_echo="content_parts",
        call_ids="[a-zA-Z0-9]{9}",
        answers_results=True,
        renamed={"seed": "random_seed", "user": None},
    ),
    Provider(
        name="openai",
        base_urls=("https://api.openai.com/v1",),
        key_variable="OPENAI_API_KEY",
        output_limit="max_completion_tokens",
        thinking=_BY_EFFORT,
        reasoning_echo=None,
        call_ids=".{1,40}",
    ),
    _DEEPSEEK,
    _KIMI,
    _GENERIC,
    _for_anthropic(
        _ZAI,
        "https://api.z.ai/api/anthropic",
        "https://open.bigmodel.cn/api/anthropic",
        tool_stream=True,
    ),
    Provider(
        name="anthropic",
        dialect="anthropic",
        base_urls=("https://api.anthropic.com",),
        key_variable="ANTHROPIC_API_KEY",
        bearer=False,
        tool_stream=True,
        thinking=("thinking.type", "adaptive", "disabled"),
        reasoning_echo=None,
        renamed={"temperature": None, "top_p": None},
    ),
    _for_anthropic(_DEEPSEEK, "https://api.deepseek.com/anthropic"),
    _for_anthropic(_KIMI, "https://api.moonshot.ai/anthropic", "https://api.moonshot.cn/anthropic"),
    _for_anthropic(_GENERIC),
)

PROVIDERS: Mapping[str, Provider] = {row.name: row for row in _ROWS}
"""The provider table, by name."""
