"""Decides whether a task in flight stays with its owner, gains peers or is handed over."""

from .learning.beliefs import BetaBelief
from .learning.success import OnlineSuccessModel
from .model.agent import Agent, Bid
from .model.decision import RouteDecision, StepEstimate
from .model.errors import InputError, NoRouteError, SageError
from .model.evidence import ExecutionOutcome, Observation
from .model.settings import RouterWeights
from .model.state import ExecutionState, Mode, StepProgress
from .model.task import Requirement, Task
from .router import SAGERouter
from .routing.trace import RoutingTrace
from .running.actions import Cancel, Start
from .running.events import Completed, Failed, Progress, Waiting

__all__ = [
    "Agent",
    "BetaBelief",
    "Bid",
    "Cancel",
    "Completed",
    "ExecutionOutcome",
    "ExecutionState",
    "Failed",
    "InputError",
    "Mode",
    "NoRouteError",
    "Observation",
    "OnlineSuccessModel",
    "Progress",
    "Requirement",
    "RouteDecision",
    "RouterWeights",
    "RoutingTrace",
    "SAGERouter",
    "SageError",
    "Start",
    "StepEstimate",
    "StepProgress",
    "Task",
    "Waiting",
]
