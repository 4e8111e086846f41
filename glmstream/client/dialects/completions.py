"""Writes chat-completions requests. History is kept in this form, so little changes."""

from collections.abc import Iterator, Sequence

from glmstream.client.dialects.shared import (
    ECHOED,
    Body,
    Definition,
    Dialect,
    fitting_id,
    is_own,
    may_be_paused,
)
from glmstream.client.providers import Provider
from glmstream.core import Message, parts_of


def _write(
    provider: Provider,
    body: Body,
    messages: list[Message],
    tools: Sequence[Definition],
    given: Body,
) -> None:
    body["messages"] = _history(provider, messages)
    if provider.streams_tools(body["model"]):
        body["tool_stream"] = True
    if provider.ask_for_usage:
        body["stream_options"] = {"include_usage": True}
    if tools:
        body["tools"] = tools
        body |= {key: given[key] for key in ("tool_choice", "parallel_tool_calls") if key in given}


def _history(provider: Provider, sent: list[Message]) -> list[Message]:
    if not all(map(ECHOED.isdisjoint, sent)):
        sent = [_without_echo(provider, message) for message in _unpaused(sent)]
    if provider.reasoning_echo != "reasoning_content" or provider.blank_reasoning is not None:
        sent = [_with_reasoning(provider, message) for message in sent]
    if pattern := provider.call_ids:
        sent = [_with_fitting_ids(message, pattern) for message in sent]
    return list(_bridged(sent)) if provider.answers_results else sent


def _unpaused(messages: list[Message]) -> list[Message]:
    """A turn that Anthropic's dialect paused is several messages, some without text. Here, one."""
    joined: list[Message] = []
    lead_in = ""
    for message, following in zip(messages, [*messages[1:], {}], strict=True):
        if lead_in:
            message, lead_in = message | {"content": lead_in + (message.get("content") or "")}, ""
        goes_on = following.get("role") == "assistant"
        if may_be_paused(message) and (goes_on or not message.get("content")):
            lead_in = message.get("content") or ""
        else:
            joined.append(message)
    return joined


def _without_echo(provider: Provider, message: Message) -> Message:
    if ECHOED.isdisjoint(message):
        return message
    # Details from an unknown source go only where they are known to be read.
    is_wanted = "signed_by" in message or provider.name in ("openrouter", "generic")
    dropped = ECHOED - {"reasoning_details"} if is_wanted and is_own(provider, message) else ECHOED
    return {key: value for key, value in message.items() if key not in dropped}


def _with_reasoning(provider: Provider, message: Message) -> Message:
    """History keeps reasoning in `reasoning_content`; some providers want it elsewhere."""
    if message.get("role") != "assistant":
        return message
    reasoning, message = provider.reasoning_of(message), dict(message)
    message.pop("reasoning_content", None)
    if reasoning is None or provider.reasoning_echo is None:
        return message
    if provider.reasoning_echo != "content_parts":
        return message | {provider.reasoning_echo: reasoning}
    thinking = {"type": "thinking", "thinking": [{"type": "text", "text": reasoning}]}
    return message | {"content": [thinking, *parts_of(message)]}


def _with_fitting_ids(message: Message, pattern: str) -> Message:
    if calls := message.get("tool_calls"):
        calls = [call | {"id": fitting_id(call["id"], pattern)} for call in calls]
        return message | {"tool_calls": calls}
    if "tool_call_id" in message:
        return message | {"tool_call_id": fitting_id(message["tool_call_id"], pattern)}
    return message


def _bridged(messages: list[Message]) -> Iterator[Message]:
    previous = None
    for message in messages:
        if previous == "tool" and message.get("role") in ("user", "system"):
            yield {"role": "assistant", "content": "Noted."}
        previous = message.get("role")
        yield message


COMPLETIONS = Dialect("/chat/completions", lambda _: {}, {}, _write)
