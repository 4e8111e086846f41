"""A run as its caller sees it, in async and in blocking code."""

from glmstream.agent.following.run import Run
from glmstream.agent.following.sync import SyncRun

__all__ = ["Run", "SyncRun"]
