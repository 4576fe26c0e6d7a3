"""The plan in force: who owns the task, and who has each open step."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from ..learning.credit import example_of
from ..learning.update import Update
from ..model.decision import RouteDecision
from ..model.fields import Id, Score, Total
from ..model.frozen import EMPTY
from ..model.state import Mode
from ..model.value import Value, amended, builder
from .exact import exact, nearest_float
from .ledger import Ledger

# A long task is planned whole again once this share of its steps is new: linear time in all.
_MOST_UNPLANNED = 0.1


class Reserve(NamedTuple):
    """What a step was to take of the budget and of the deadline, when all were planned."""

    cost: Total
    latency_ms: Total


@dataclass(frozen=True, slots=True)
class SavedPlan(Value):
    owner_id: Id | None
    mode: Mode | None = None  # None before the first decision acts
    assignments: Mapping[str, Id] = field(default_factory=dict)
    # The update that the task's end will make to its first plan, with its score still to come.
    forecast: Update | None = None
    taught: Score | None = None  # that score, once it has
    # For a long task alone: the decision that routine starts follow, and each step's reserve.
    current: RouteDecision | None = None
    reserves: Mapping[str, Reserve] = field(default_factory=dict)

    _label = "TaskRun"


def forecast_of(decision: RouteDecision) -> Update:
    source = decision.task_id, decision.decision_id, decision.propensity, decision.labels
    return builder(Update)((), EMPTY, example_of(decision, 0.0, with_fallbacks=True), *source)


class CurrentPlan:
    def __init__(self, saved: SavedPlan) -> None:
        self.owner_id, self.mode, self.current = saved.owner_id, saved.mode, saved.current
        self.assignments, self._forecast = dict(saved.assignments), saved.forecast
        self._learned = saved.taught
        self._reserved: list[int] = []
        self._reserve(saved.reserves)

    def saved(self) -> SavedPlan:
        kept = dict(self.assignments), self._forecast, self._learned, self.current
        return builder(SavedPlan)(self.owner_id, self.mode, *kept, dict(self._reserves))

    def is_changed_by(self, decision: RouteDecision) -> bool:
        return self.mode is None or decision.switch_recommended

    def has_reserves_for(self, ledger: Ledger) -> bool:
        """Whether a long task can be planned at its frontier alone."""
        unplanned = len(ledger.steps) - len(ledger.completed) - len(self._reserves)
        return unplanned <= _MOST_UNPLANNED * len(ledger.steps)

    def adopt(self, decision: RouteDecision, ledger: Ledger, is_long: bool) -> None:
        if self.mode is None:
            self._forecast = forecast_of(decision)
        is_at_frontier = is_long and self.has_reserves_for(ledger)
        self.current = decision if is_at_frontier else None
        if is_long and not is_at_frontier:
            self._reserve(_reserves_of(decision))
        if self.is_changed_by(decision):
            self.owner_id, self.mode = decision.agents[0], decision.mode
        self.assignments.update(decision.assignments)

    def complete(self, name: str) -> None:
        self.assignments.pop(name, None)
        if reserve := self._reserves.pop(name, None):
            self._reserved = [total - exact(x) for total, x in zip(self._reserved, reserve)]

    def outcome(self, score: float, former: float | None) -> Update | None:
        """The update for the task's score. There is one, and a verdict may revise its `former`."""
        forecast = self._forecast
        if not (forecast and forecast.example) or former != self._learned or score == former:
            return None
        self._learned = score
        example = amended(forecast.example, success=score, former_success=former)
        return amended(forecast, example=example)

    def reserve_beyond(self, names: Iterable[str]) -> Reserve:
        within = [self._reserves[name] for name in names if name in self._reserves]
        cost, latency_ms = (
            max(nearest_float(total) - sum(reserve[side] for reserve in within), 0.0)
            for side, total in enumerate(self._reserved)
        )
        return Reserve(cost, latency_ms)

    def _reserve(self, reserves: Mapping[str, Reserve]) -> None:
        self._reserves = dict(reserves)
        self._reserved = [sum(map(exact, side)) for side in zip(*reserves.values())] or [0, 0]


def _reserves_of(decision: RouteDecision) -> dict[str, Reserve]:
    """Steps overlap, so each gets a part of the plan's time in proportion to its own."""
    steps = {name: decision.steps[name] for name in decision.assignments}
    overlap = decision.latency_ms / (sum(step.latency_ms for step in steps.values()) or 1.0)
    return {name: Reserve(step.cost, step.latency_ms * overlap) for name, step in steps.items()}
