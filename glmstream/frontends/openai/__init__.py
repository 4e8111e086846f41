"""An agent as one model of OpenAI's chat completions, for UIs that speak nothing else.

Tools run on the server. None is ever sent as `tool_calls`, since a UI would try to run it again.
"""

from glmstream.frontends.encoder import SSE_HEADERS as HEADERS
from glmstream.frontends.openai.cards import encoder_for
from glmstream.frontends.openai.request import Posted, parse_request, reply_seen
from glmstream.frontends.openai.stream import failure_of, whole

__all__ = ["HEADERS", "Posted", "encoder_for", "failure_of", "parse_request", "reply_seen", "whole"]
