"""What a request carries of a conversation that has outgrown the model's context."""

from glmstream.agent.window.fitting import Fitter
from glmstream.agent.window.tokens import fixed_tokens, lacks_usage, message_tokens, with_estimate
from glmstream.agent.window.view import View, unanswered

__all__ = [
    "Fitter",
    "View",
    "fixed_tokens",
    "lacks_usage",
    "message_tokens",
    "unanswered",
    "with_estimate",
]
