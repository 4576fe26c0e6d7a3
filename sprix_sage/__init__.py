"""Decides whether a task in flight stays with its owner, gains peers or is handed over."""

from .model.agent import Agent, Bid
from .model.decision import RouteDecision, StepEstimate
from .model.errors import InputError, NoRouteError, SageError
from .model.evidence import ExecutionOutcome, Observation
from .model.settings import RouterWeights
from .model.state import ExecutionState, Mode, StepProgress
from .model.task import Requirement, Task

__all__ = [
    "Agent",
    "Bid",
    "ExecutionOutcome",
    "ExecutionState",
    "InputError",
    "Mode",
    "NoRouteError",
    "Observation",
    "Requirement",
    "RouteDecision",
    "RouterWeights",
    "SageError",
    "StepEstimate",
    "StepProgress",
    "Task",
]
