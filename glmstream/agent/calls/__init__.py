"""A turn's calls: the life of each, and their order."""

from glmstream.agent.calls.call import running_in
from glmstream.agent.calls.schedule import Schedule

__all__ = ["Schedule", "running_in"]
