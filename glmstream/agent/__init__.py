"""The tool loop. Each part imports only from those below it:

agent, subagent         what users call
following/              a run as its caller sees it, async or blocking
driver, resuming        a run from start to end
asking/                 one step's attempts
window/, calls/         what a request carries; when each call runs
state/                  what the parts of a run share
setup, step             an agent's keywords, and one request's
"""

from glmstream.agent.agent import Agent
from glmstream.agent.asking import judge
from glmstream.agent.following import Run, SyncRun
from glmstream.agent.output import FINAL_ANSWER
from glmstream.agent.setup import Window
from glmstream.agent.state import EventLog, Subscription
from glmstream.agent.step import Route, Step
from glmstream.agent.turns import stored_calls

__all__ = [
    "FINAL_ANSWER",
    "Agent",
    "EventLog",
    "Route",
    "Run",
    "Step",
    "Subscription",
    "SyncRun",
    "Window",
    "judge",
    "stored_calls",
]
