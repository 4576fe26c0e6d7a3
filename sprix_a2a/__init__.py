"""Agent Cards, execution plans and exchanges with A2A agents, for the router. No I/O."""

from .cards.profile import AgentCardProfile, profile_from_agent_card
from .exchange import Exchange
from .plans import ExecutionPlan, ExecutionStep, execution_plan
from .wire.reports import METADATA_KEY

__all__ = [
    "METADATA_KEY",
    "AgentCardProfile",
    "Exchange",
    "ExecutionPlan",
    "ExecutionStep",
    "execution_plan",
    "profile_from_agent_card",
]
