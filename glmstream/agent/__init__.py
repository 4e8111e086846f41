"""The tool loop, its history and its subscribers."""

from glmstream.agent.agent import Agent
from glmstream.agent.history import assistant_message, open_conversation, stored_calls, tool_message
from glmstream.agent.log import EventLog, Subscription
from glmstream.agent.run import Run
from glmstream.agent.sync import SyncRun

__all__ = [
    "Agent",
    "EventLog",
    "Run",
    "Subscription",
    "SyncRun",
    "assistant_message",
    "open_conversation",
    "stored_calls",
    "tool_message",
]
