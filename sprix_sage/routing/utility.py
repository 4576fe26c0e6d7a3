"""The utility, defined once. Plans, and the bounds that prune them, are ranked by the same code.

U = V·p - λc·cost - λl·latency - λr·risk - λh·handoff - λo·coordination - λu·doubt + β·doubt
"""

from typing import NamedTuple

from ..learning.success import OnlineSuccessModel, success_chance
from ..model.checks import MIN_AMOUNT
from ..model.settings import Settings
from ..model.task import Task
from .checkpoint import Checkpoint

_MS_PER_HOUR = 3_600_000.0
# Adding this rounds a figure near 1 to about 3e-11, so float noise never breaks a tie.
_GRID = 2.0**17

# Lower is better: how far over budget and deadline, then the shortfall in team size and
# minimums, and then minus the utility (on the grid).
Rank = tuple[float, float, float]


def breach(rank: Rank) -> tuple[float, float]:
    overrun, shortfall, _ = rank
    return overrun, shortfall


def disutility(rank: Rank) -> float:
    *_, minus_utility = rank
    return minus_utility


class Scales(NamedTuple):
    """The cost and the time that count as 1."""

    cost: float
    latency: float


class Prices(NamedTuple):
    """What one unit of each amount is worth. The names are those of a decision's terms."""

    value: float
    cost: float
    latency: float
    risk: float = 0.0
    handoff: float = 0.0
    coordination: float = 0.0
    uncertainty: float = 0.0
    exploration: float = 0.0
    unit: float = 1.0  # the size of a whole success, for judging what is a small difference

    @classmethod
    def of(cls, settings: Settings, task: Task, scales: Scales) -> "Prices":
        weights = settings.weights
        if weights.monetary:
            per_share, cost, latency = task.value, weights.cost, weights.latency / _MS_PER_HOUR
        else:
            per_share = 1.0
            cost, latency = weights.cost / scales.cost, weights.latency / scales.latency
        return cls(
            task.value,
            cost,
            latency,
            per_share * weights.risk * (1.0 - task.risk_tolerance),
            per_share * weights.handoff,
            per_share * weights.coordination * task.coordination_overhead,
            per_share * weights.uncertainty,
            per_share * weights.exploration if settings.exploration else 0.0,
            max(task.value, per_share, MIN_AMOUNT) if per_share else 1.0,
        )

    @property
    def grid(self) -> float:
        return _GRID * self.unit

    def gain(self, cost: float, handoff: float, risk: float = 0.0, doubt: float = 0.0) -> float:
        """The terms that add up over steps and agents, so that each part is priced once."""
        doubt_price = self.uncertainty - self.exploration
        return -(self.cost * cost + self.handoff * handoff + self.risk * risk + doubt_price * doubt)

    def itemised(
        self,
        chance: float,
        cost: float,
        latency: float,
        risk: float,
        handoff: float,
        edges: int,
        doubt: float,
    ) -> dict[str, float]:
        """Each price times its amount, signed."""
        amounts = chance, -cost, -latency, -risk, -handoff, -edges, -doubt, doubt
        return {term: price * x + 0.0 for term, price, x in zip(self._fields, self, amounts)}


class Objective:
    """Ranks totals, whether those of a plan or the most that a partial plan can reach."""

    def __init__(
        self, prices: Prices, scales: Scales, model: OnlineSuccessModel, checkpoint: Checkpoint
    ) -> None:
        task, state = checkpoint.task, checkpoint.state
        self._prices, self._scales, self._model, self._grid = prices, scales, model, prices.grid
        self._overhead = task.coordination_overhead
        self._budget = task.budget - state.spent
        self._deadline = task.deadline_ms - state.elapsed_ms

    def latency(self, makespan: float, edges: int) -> float:
        return makespan * (1.0 + self._overhead * edges)

    def over_budget(self, cost: float) -> float:
        return _excess(cost - self._budget, self._scales.cost)

    def over_deadline(self, latency: float) -> float:
        return _excess(latency - self._deadline, self._scales.latency)

    def rank(
        self,
        context: float,
        quality: float,
        weakest: float,
        gain: float,
        cost: float,
        makespan: float,
        edges: int,
        shortfall: float,
    ) -> Rank:
        """`gain` is the sum of the terms that are priced step by step or agent by agent."""
        prices, latency = self._prices, self.latency(makespan, edges)
        gain += prices.value * success_chance(self._model, context, quality, weakest)
        gain -= prices.latency * latency + prices.coordination * edges
        overrun = 0.0
        if cost > self._budget or latency > self._deadline:
            overrun = self.over_budget(cost) + self.over_deadline(latency)
        return overrun, shortfall, self._grid - gain


def _excess(over: float, scale: float) -> float:
    return _GRID + over / scale - _GRID if over > 0.0 else 0.0
