"""Agent Cards, execution plans and calls to A2A agents."""

from .cards.profile import AgentCardProfile, profile_from_agent_card
from .client.calls import AgentBusy, Call
from .client.dispatcher import Dispatcher
from .exchange import Exchange
from .plans import ExecutionPlan, ExecutionStep, execution_plan
from .wire.reports import METADATA_KEY

__all__ = [
    "METADATA_KEY",
    "AgentBusy",
    "AgentCardProfile",
    "Call",
    "Dispatcher",
    "Exchange",
    "ExecutionPlan",
    "ExecutionStep",
    "execution_plan",
    "profile_from_agent_card",
]
