"""The tool loop: steps, attempts, the window, the order of calls, and subscribers."""

from glmstream.agent.agent import Agent
from glmstream.agent.attempts import Chances, Retry, Verdict, decide, judge
from glmstream.agent.log import EventLog, Subscription
from glmstream.agent.output import FINAL_ANSWER
from glmstream.agent.run import Run
from glmstream.agent.step import Route, Step
from glmstream.agent.sync import SyncRun
from glmstream.agent.turns import stored_calls, turn_entry
from glmstream.agent.window import Window

__all__ = [
    "FINAL_ANSWER",
    "Agent",
    "Chances",
    "EventLog",
    "Retry",
    "Route",
    "Run",
    "Step",
    "Subscription",
    "SyncRun",
    "Verdict",
    "Window",
    "decide",
    "judge",
    "stored_calls",
    "turn_entry",
]
