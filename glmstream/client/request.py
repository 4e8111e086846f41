"""Builds the request body that a provider expects."""

from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from typing import Any, Literal, TypedDict

from glmstream.client.providers import Provider
from glmstream.core import ConfigurationError, Limits, Message, dumps
from glmstream.tools import Tool

Body = dict[str, Any]
ToolChoice = Literal["auto", "none", "required"] | Mapping[str, Any]
Definitions = Iterable[Mapping[str, Any] | Tool]


class ModelOptions(TypedDict, total=False):
    """The keywords that `Client.stream` and `Agent` take. What is not set is not sent."""

    max_tokens: int | None
    temperature: float | None
    top_p: float | None
    stop: Sequence[str] | None
    seed: int | None
    user: str | None
    response_format: Mapping[str, Any] | None
    thinking: bool | None
    clear_thinking: bool | None
    reasoning_effort: str | None
    tool_choice: ToolChoice | None
    parallel_tool_calls: bool | None
    extra_body: Mapping[str, Any] | None
    """Merged into the body last, as it is."""
    extra_headers: Mapping[str, str] | None
    limits: Limits
    argument_deltas: bool


_PLAIN = ("temperature", "top_p", "stop", "seed", "user", "response_format")
_ABOUT_TOOLS = ("tool_choice", "parallel_tool_calls")
_SWITCHES = ("thinking", "clear_thinking")
_OF_CLIENTS = (
    *("api_key", "base_url", "provider", "http_client", "record_to"),
    *("max_retries", "retry_delay", "stall_timeout", "finish_grace"),
)


def check_options(options: Mapping[str, Any]) -> None:
    """Raise `TypeError` for a keyword that `ModelOptions` lacks, as a signature would."""
    if unknown := options.keys() - ModelOptions.__annotations__.keys():
        raise TypeError(f"Unexpected keyword {min(unknown)!r}. {_advice(min(unknown))}")
    for switch in _SWITCHES:
        if not isinstance(options.get(switch), bool | None):
            raise TypeError(f"{switch} must be True or False; the provider's form is derived.")
    for name, value in (options.get("extra_headers") or {}).items():
        # The HTTP libraries would quote the value, which may be a key.
        if not (value.isascii() and value.isprintable()) or value != value.strip():
            raise ConfigurationError(f"The header {name!r} has a character that HTTP forbids.")


def _advice(keyword: str) -> str:
    if keyword in _OF_CLIENTS:
        return f"It belongs to the client, as in Agent(client=AsyncClient({keyword}=...))."
    typo = "".join(
        f"Did you mean {near}? "
        for near in get_close_matches(keyword, ModelOptions.__annotations__, 1, 0.85)
    )
    return f"{typo}Fields of the provider's own go in extra_body."


def forced_name(choice: ToolChoice | None) -> str | None:
    """The function that `tool_choice` names, if it names one."""
    match choice:
        case None | "auto" | "none" | "required":
            return None
        case {"function": {"name": str(name)}}:
            return name
    raise ConfigurationError(
        "tool_choice must be 'auto', 'none', 'required' or "
        "{'type': 'function', 'function': {'name': ...}}."
    )


def build_body(
    provider: Provider,
    model: str,
    messages: Iterable[Message],
    tools: Definitions | None,
    options: ModelOptions,
) -> Body:
    """The request for one streamed turn."""
    if isinstance(messages, str | Mapping):
        raise TypeError("messages must be a list, like [{'role': 'user', 'content': ...}].")
    given: Body = {name: value for name, value in options.items() if value is not None}
    body: Body = {
        "model": model,
        "messages": [_echo(provider, m) for m in messages],
        "stream": True,
    }
    if provider.tool_stream or (provider.tool_stream is None and "glm" in model.lower()):
        body["tool_stream"] = True
    if provider.ask_for_usage:
        body["stream_options"] = {"include_usage": True}
    if offered := _offer(tools or (), given.get("tool_choice")):
        body["tools"] = offered
        body |= {name: given[name] for name in _ABOUT_TOOLS if name in given}
    if isinstance(given.get("stop"), str):
        given["stop"] = [given["stop"]]  # Z.ai takes only a list.
    if "max_tokens" in given:
        body[provider.output_limit] = given["max_tokens"]
    for name in _PLAIN:
        if name in given:
            body[provider.renamed.get(name, name) or _refuse(provider, name)] = given[name]
    _set_thinking(provider, given, body)
    _merge(body, given.get("extra_body", {}))
    return body


def encode(body: Body) -> bytes:
    """The body as it is sent."""
    try:
        return dumps(body)
    except ValueError as error:
        raise ConfigurationError(f"The request cannot be sent as JSON: {error}") from None


def _offer(tools: Definitions, choice: ToolChoice | None) -> list[Mapping[str, Any]]:
    """Z.ai ignores `tool_choice`, so the list of tools has to say it."""
    definitions = [tool.definition if isinstance(tool, Tool) else tool for tool in tools]
    if name := forced_name(choice):
        definitions = [d for d in definitions if d.get("function", {}).get("name") == name]
        if not definitions:
            raise ConfigurationError(f"tool_choice names {name!r}, which is not among the tools.")
    return [] if choice == "none" else definitions


def _set_thinking(provider: Provider, given: Body, body: Body) -> None:
    effort = given.get("reasoning_effort")
    if effort and given.get("thinking") is False:
        raise ConfigurationError("thinking=False and reasoning_effort contradict each other.")
    for name, switch in zip(_SWITCHES, (provider.thinking, provider.clear_thinking), strict=True):
        implied = name == "thinking" and effort and provider.effort_excludes_thinking
        if name in given and not implied:
            path, on, off = switch or _refuse(provider, name)
            _put(body, path, on if given[name] else off)
    if effort:
        _put(body, provider.effort, effort)


def _refuse(provider: Provider, option: str) -> Any:
    raise ConfigurationError(
        f"Provider {provider.name!r} has no field for {option}. Leave it out, or use extra_body."
    )


def _put(body: Body, path: str, value: Any) -> None:
    *parents, last = path.split(".")
    for parent in parents:
        body = body.setdefault(parent, {})
    body[last] = value


def _merge(body: Body, extra: Mapping[str, Any]) -> None:
    for name, value in extra.items():
        both_objects = isinstance(body.get(name), dict) and isinstance(value, Mapping)
        body[name] = {**body[name], **value} if both_objects else value


def _echo(provider: Provider, message: Message) -> Message:
    """History keeps reasoning in `reasoning_content`; some providers want it elsewhere."""
    if provider.reasoning_echo == "reasoning_content" or "reasoning_content" not in message:
        return message
    message = dict(message)
    if not (reasoning := message.pop("reasoning_content")):
        return message
    if provider.reasoning_echo == "reasoning":
        return message | {"reasoning": reasoning}
    content = message.get("content") or []
    parts = [{"type": "text", "text": content}] if isinstance(content, str) else content
    thinking = {"type": "thinking", "thinking": [{"type": "text", "text": reasoning}]}
    return message | {"content": [thinking, *parts]}
