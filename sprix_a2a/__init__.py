"""From A2A Agent Cards to the router's agents, and from its decisions to plans. No I/O."""

from .cards.profile import AgentCardProfile, profile_from_agent_card
from .plans import ExecutionPlan, ExecutionStep, execution_plan

__all__ = [
    "AgentCardProfile",
    "ExecutionPlan",
    "ExecutionStep",
    "execution_plan",
    "profile_from_agent_card",
]
