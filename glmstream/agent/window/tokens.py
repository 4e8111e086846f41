"""Token counts where the provider gives none. No tokenizer fits every model, so they are rough."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from glmstream.agent.step import Step
from glmstream.core import Message, ToolCall, Turn, Usage, dumps

BYTES_PER_TOKEN = 4
_TOKENS_PER_FILE = 1000  # An image costs by its pixels, not by the length of its URL.
_TOKENS_PER_MESSAGE = 8
_SENT = ("content", "reasoning_content", "tool_calls", "tool_call_id")


def tokens_in(value: Any) -> int:
    """For text, or anything else that goes as JSON."""
    return len(dumps(value)) // BYTES_PER_TOKEN + 1


def message_tokens(messages: Iterable[Message]) -> int:
    """For messages."""
    total = 0
    for message in messages:
        if isinstance(parts := message.get("content"), list):
            total += sum(tokens_in(part) if "text" in part else _TOKENS_PER_FILE for part in parts)
            message = message | {"content": ""}
        # Signed reasoning repeats the message's text, and only one of the two is sent.
        total += tokens_in([message[key] for key in _SENT if key in message]) + _TOKENS_PER_MESSAGE
    return total


def fixed_tokens(step: Step) -> int:
    """The size of what no window can trim."""
    return tokens_in([step.instructions or "", *(tool.definition for tool in step.tools)])


def lacks_usage(turn: Turn) -> bool:
    """Whether the counts never came, or only the provisional ones that open a stream."""
    usage = turn.usage
    return not usage.completion_tokens or (not turn.finish_reason and usage.completion_tokens <= 1)


def with_estimate(turn: Turn, prompt_tokens: int) -> Turn:
    """`turn`, charged for what it streamed."""
    calls = [call.text if isinstance(call, ToolCall) else call.raw for call in turn.calls]
    reasoning = tokens_in(turn.reasoning) if turn.reasoning else 0
    completion = reasoning + tokens_in("".join([turn.content, *calls]))
    prompt, cached = turn.usage.prompt_tokens or prompt_tokens, turn.usage.cached_tokens
    usage = Usage(prompt, completion, prompt + completion, reasoning, cached, estimated=True)
    return replace(turn, usage=usage)
