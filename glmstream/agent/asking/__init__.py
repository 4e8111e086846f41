"""One step: its request, and the attempts at it."""

from glmstream.agent.asking.asker import Asker
from glmstream.agent.asking.attempts import Verdict, giving_up, has_begun, is_refusal, judge
from glmstream.agent.asking.planning import fresh_step, offer_of, prepared

__all__ = [
    "Asker",
    "Verdict",
    "fresh_step",
    "giving_up",
    "has_begun",
    "is_refusal",
    "judge",
    "offer_of",
    "prepared",
]
