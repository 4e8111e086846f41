"""What the parts of one run share: its transcript, events, budget and ledger."""

from glmstream.agent.state.budget import Budget
from glmstream.agent.state.inbox import Inbox
from glmstream.agent.state.ledger import write_id
from glmstream.agent.state.log import EventLog, Subscription, SyncSubscription
from glmstream.agent.state.run_state import AgentTool, Delegation, RunOptions, RunState

__all__ = [
    "AgentTool",
    "Budget",
    "Delegation",
    "EventLog",
    "Inbox",
    "RunOptions",
    "RunState",
    "Subscription",
    "SyncSubscription",
    "write_id",
]
