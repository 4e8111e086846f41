"""Events to a chat frontend's protocol, and its requests to ours. No I/O, and no web framework.

`ai_sdk`, `ag_ui` and `native` each have `parse_request`, an `Encoder` and `HEADERS`. `openai` needs
stored chats for its approvals, so it is for `chat_app` alone.
"""

from glmstream.frontends import ag_ui, ai_sdk, completions, native, openai
from glmstream.frontends.encoder import SSE_HEADERS, BaseEncoder, ErrorText, broken_off, masked
from glmstream.frontends.request import START, Answer, ChatRequest, RequestError
from glmstream.frontends.rounds import Round, entries_of, replay, rounds, visible_messages

__all__ = [
    "SSE_HEADERS",
    "START",
    "Answer",
    "BaseEncoder",
    "ChatRequest",
    "ErrorText",
    "RequestError",
    "Round",
    "ag_ui",
    "ai_sdk",
    "broken_off",
    "completions",
    "entries_of",
    "masked",
    "native",
    "openai",
    "replay",
    "rounds",
    "visible_messages",
]
