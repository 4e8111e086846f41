"""Builds the request body that a provider expects."""

from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from typing import Any, Literal, TypedDict

from glmstream.client.dialects import DIALECTS, Body, refuse, without_foreign_pause
from glmstream.client.providers import Provider
from glmstream.core import ConfigurationError, Limits, Message, dumps
from glmstream.tools import Tool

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
    """Merged into the body last, as it is. Its `tools` are added to the others."""
    extra_headers: Mapping[str, str] | None
    limits: Limits
    argument_deltas: bool


_PLAIN = ("temperature", "top_p", "stop", "seed", "user", "response_format")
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
    may_name_tool: bool = True,
) -> Body:
    """The request for one streamed turn."""
    if isinstance(messages, str | Mapping):
        raise TypeError("messages must be a list, like [{'role': 'user', 'content': ...}].")
    given: Body = {name: value for name, value in options.items() if value is not None}
    dialect, extra = DIALECTS[provider.dialect], dict(given.get("extra_body", {}))
    names = {**dialect.names, **provider.renamed}
    body: Body = {"model": model, "messages": [], "stream": True}
    if isinstance(given.get("stop"), str):
        given["stop"] = [given["stop"]]  # Z.ai takes only a list.
    if "max_tokens" in given:
        body[provider.output_limit] = given["max_tokens"]
    for name in _PLAIN:
        if name in given:
            _put(body, names.get(name, name) or refuse(provider, name), given[name])
    _set_thinking(provider, given, body)
    if effort := given.get("reasoning_effort"):
        _put(body, names.get(provider.effort) or provider.effort, effort)
    offered = _offer(_joined(tools or (), extra.pop("tools", None)), given.get("tool_choice"))
    if not may_name_tool and forced_name(given.get("tool_choice")):
        given["tool_choice"] = "required"  # It means the same, now that one tool is on offer.
    try:
        dialect.write(provider, body, without_foreign_pause(provider, messages), offered, given)
    except (KeyError, TypeError, AttributeError) as error:
        raise ConfigurationError(
            f"A message or a tool is not in chat-completions form ({error!r})."
        ) from error
    _merge(body, extra)
    return body


def encode(body: Body) -> bytes:
    """The body as it is sent."""
    try:
        return dumps(body)
    except ValueError as error:
        raise ConfigurationError(f"The request cannot be sent as JSON: {error}") from None


def _joined(tools: Definitions, extra: Any) -> list[Mapping[str, Any]]:
    """The definitions of `tools`, then those of `extra_body` that say something new."""
    definitions = [tool.definition if isinstance(tool, Tool) else tool for tool in tools]
    if not extra:
        return definitions
    if not isinstance(extra, list | tuple) or not all(isinstance(d, Mapping) for d in extra):
        raise ConfigurationError("The tools in extra_body must be a list of definitions.")
    added = [definition for definition in extra if definition not in definitions]
    if both := set(map(_name_of, added)).intersection(map(_name_of, definitions)) - {None}:
        raise ConfigurationError(f"tools and extra_body both define {both.pop()!r}. Drop one.")
    return definitions + added


def _name_of(definition: Mapping[str, Any]) -> Any:
    return definition.get("function", definition).get("name")


def _offer(
    definitions: list[Mapping[str, Any]], choice: ToolChoice | None
) -> list[Mapping[str, Any]]:
    """Z.ai ignores `tool_choice`, so the list of tools has to say it."""
    if name := forced_name(choice):
        definitions = [d for d in definitions if _name_of(d) == name]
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
            path, on, off = switch or refuse(provider, name)
            _put(body, path, on if given[name] else off)


def _put(body: Body, path: str, value: Any) -> None:
    *parents, last = path.split(".")
    for parent in parents:
        body = body.setdefault(parent, {})
    body[last] = value


def _merge(body: Body, extra: Mapping[str, Any]) -> None:
    for name, value in extra.items():
        both_objects = isinstance(body.get(name), dict) and isinstance(value, Mapping)
        body[name] = {**body[name], **value} if both_objects else value
