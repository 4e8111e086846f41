"""An agent as one model of OpenAI's chat completions, for UIs that speak nothing else.

Tools run on the server. None is ever sent as `tool_calls`, since a UI would try to run it again.
"""

from glmstream.frontends.encoder import SSE_HEADERS as HEADERS
from glmstream.frontends.openai.cards import CardEncoder
from glmstream.frontends.openai.request import Posted, parse_request
from glmstream.frontends.openai.stream import TextEncoder, failure_of, whole

__all__ = [
    "HEADERS",
    "CardEncoder",
    "Posted",
    "TextEncoder",
    "failure_of",
    "parse_request",
    "whole",
]
