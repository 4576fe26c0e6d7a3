"""Decides whether a task in flight stays with its owner, gains peers or is handed over."""

from importlib import import_module
from typing import TYPE_CHECKING

from .learning.beliefs import BetaBelief
from .learning.success import OnlineSuccessModel
from .limits.pool import BudgetPool
from .model.agent import Agent, Bid, Quote
from .model.decision import RouteDecision, StepEstimate
from .model.errors import InputError, NoRouteError, SageError
from .model.evidence import ExecutionOutcome, Observation
from .model.settings import RouterWeights
from .model.state import Condition, ExecutionState, Mode, StepProgress
from .model.task import Requirement, Task
from .router import SAGERouter
from .routing.trace import RoutingTrace
from .running.actions import Cancel, Start
from .running.events import Completed, Failed, Progress, Waiting
from .running.run import TaskRun

if TYPE_CHECKING:
    from .journal.journal import Journal
    from .journal.replay import replay
    from .journal.router import JournaledRouter
    from .journal.store import JournalError, JournalWarning, StaleRunError
    from .running.driver import drive
else:
    # Loaded on first use, so that a program which only routes imports no asyncio or sqlite3.
    _LAZY = {
        "Journal": ".journal.journal",
        "JournalError": ".journal.store",
        "JournalWarning": ".journal.store",
        "StaleRunError": ".journal.store",
        "JournaledRouter": ".journal.router",
        "replay": ".journal.replay",
        "drive": ".running.driver",
    }

    def __getattr__(name):
        if name not in _LAZY:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(_LAZY[name], __name__), name)


__version__ = "0.1.0"

__all__ = [
    "Agent",
    "BetaBelief",
    "Bid",
    "BudgetPool",
    "Cancel",
    "Completed",
    "Condition",
    "ExecutionOutcome",
    "ExecutionState",
    "Failed",
    "InputError",
    "Journal",
    "JournalError",
    "JournalWarning",
    "JournaledRouter",
    "Mode",
    "NoRouteError",
    "Observation",
    "OnlineSuccessModel",
    "Progress",
    "Quote",
    "Requirement",
    "RouteDecision",
    "RouterWeights",
    "RoutingTrace",
    "SAGERouter",
    "SageError",
    "StaleRunError",
    "Start",
    "StepEstimate",
    "StepProgress",
    "Task",
    "TaskRun",
    "Waiting",
    "drive",
    "replay",
]
