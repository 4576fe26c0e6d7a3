"""The utility, defined once. Plans, and the bounds that prune them, are ranked by the same code.

It is the value times the chance of success, less a price on each of the plan's `Amounts`.
"""

import math
from dataclasses import dataclass

from ..learning.success import OnlineSuccessModel, success_chance
from ..model.checks import MIN_AMOUNT
from ..model.settings import Settings
from ..model.state import Condition
from .checkpoint import Checkpoint

_MS_PER_HOUR = 3_600_000.0
# However little time is worth, waiting this long to start costs the task's whole value.
_LONGEST_WAIT_MS = 24 * _MS_PER_HOUR
# Adding this rounds a figure near 1 to about 3e-11, so float noise never breaks a tie.
_GRID = 2.0**17
# A figure that is worked back from a few ranks is off by fewer steps of that grid than this.
_ROUNDINGS = 8

# A broken limit is taken to forfeit this share of a success.
_OVERRUN_LOSS = 0.3
# A forecast this many standard deviations under a limit is taken to be safe.
_SAFE_DEVIATIONS = 2.0
# The most that other tasks' attempts count against an agent with slots to spare, as a share of a
# success. It is only enough to have equal agents share the work.
_LOAD_PRICE = 0.01
# With this many such attempts, an agent bears half of that.
_HALF_LOAD = 10
# Taking one of an agent's last slots counts this many times as much, since others will wait for it.
_SCARCITY = 6.0

# Lower is better: how far over budget and deadline, then the shortfall in team size and
# minimums, and then minus the utility (on the grid).
Rank = tuple[float, float, float]


def breach(rank: Rank) -> tuple[float, float]:
    overrun, shortfall, _ = rank
    return overrun, shortfall


def disutility(rank: Rank) -> float:
    _, _, minus_utility = rank
    return minus_utility


def load_of(condition: Condition) -> float:
    return condition.load / (condition.load + _HALF_LOAD) + _SCARCITY * condition.occupancy


@dataclass(slots=True)
class Scales:
    """The cost and the time that count as 1."""

    cost: float
    latency: float


@dataclass(slots=True)
class Amounts:
    """What a plan, or a part of one, has of each thing that is priced."""

    cost: float = 0.0
    latency: float = 0.0
    risk: float = 0.0
    handoff: float = 0.0
    coordination: float = 0.0
    doubt: float = 0.0
    optimism: float = 0.0
    load: float = 0.0
    wait: float = 0.0


@dataclass(slots=True)
class Prices:
    """What one unit of each amount is worth."""

    value: float
    cost: float
    latency: float
    risk: float = 0.0
    handoff: float = 0.0
    coordination: float = 0.0
    uncertainty: float = 0.0
    exploration: float = 0.0
    unit: float = 1.0  # the size of a whole success, for judging what is a small difference
    is_money: bool = False  # a utility under zero is then a loss, and worse than stopping

    @classmethod
    def of(cls, settings: Settings, checkpoint: Checkpoint, scales: Scales) -> "Prices":
        weights, task, value = settings.weights, checkpoint.task, checkpoint.task.value
        if weights.monetary:
            value *= checkpoint.scope
            per_share, cost, latency = value, weights.cost, weights.latency / _MS_PER_HOUR
        else:
            per_share = 1.0
            cost, latency = weights.cost / scales.cost, weights.latency / scales.latency
        return cls(
            value,
            cost,
            latency,
            per_share * weights.risk * (1.0 - task.risk_tolerance),
            per_share * weights.handoff,
            per_share * weights.coordination * task.coordination_overhead,
            per_share * weights.uncertainty,
            per_share * weights.exploration if settings.exploration else 0.0,
            max(value, per_share, MIN_AMOUNT) if per_share else 1.0,
            weights.monetary,
        )

    @property
    def grid(self) -> float:
        return _GRID * self.unit

    def gain(
        self,
        cost: float,
        handoff: float,
        risk: float = 0.0,
        doubt: float = 0.0,
        optimism: float = 0.0,
        load: float = 0.0,
        wait: float = 0.0,
    ) -> float:
        """The sum of the `terms` that add up over steps and agents, for the search's loops."""
        gain = self.value * optimism + (self.exploration - self.uncertainty) * doubt
        gain -= self.cost * cost + self.handoff * handoff + self.risk * risk
        return gain - _LOAD_PRICE * self.unit * load - (wait and self.wait * wait)

    @property
    def wait(self) -> float:
        """What a wait costs beyond the price of its time, so that none is free."""
        return max(self.unit / _LONGEST_WAIT_MS - self.latency, 0.0)

    def terms(self, amounts: Amounts) -> dict[str, float]:
        """Each price times its amount, signed."""
        return {
            "cost": 0.0 - self.cost * amounts.cost,
            "latency": 0.0 - self.latency * amounts.latency,
            "risk": 0.0 - self.risk * amounts.risk,
            "handoff": 0.0 - self.handoff * amounts.handoff,
            "coordination": 0.0 - self.coordination * amounts.coordination,
            "uncertainty": 0.0 - self.uncertainty * amounts.doubt,
            "exploration": self.exploration * amounts.doubt,
            "optimism": self.value * amounts.optimism,
            "load": 0.0 - _LOAD_PRICE * self.unit * amounts.load,
            "wait": 0.0 - self.wait * amounts.wait,
        }


@dataclass(slots=True)
class Margins:
    """For cost and for time: up to where a limit is safe, and how fast the risk then grows."""

    safe_cost: float
    per_cost: float
    safe_latency: float
    per_ms: float

    @classmethod
    def of(cls, checkpoint: Checkpoint, cost_spread: float, latency_spread: float) -> "Margins":
        """The spreads are the standard deviations of the logs of the cost and of the time."""
        cost = _margin(checkpoint.budget_left, cost_spread)
        return cls(*cost, *_margin(checkpoint.time_left_ms, latency_spread))

    def forfeit(self, cost: float, latency: float) -> float:
        """The share of a success that costs above the forecast are expected to forfeit.

        Each chance is roughly a normal tail: a half at the limit, and a parabola below it.
        """
        chances = 0.0
        if cost > self.safe_cost:
            nearness = (cost - self.safe_cost) * self.per_cost
            chances = nearness * nearness if nearness < 1.0 else 1.0
        if latency > self.safe_latency:
            nearness = (latency - self.safe_latency) * self.per_ms
            chances += nearness * nearness if nearness < 1.0 else 1.0
        return 0.5 * _OVERRUN_LOSS * chances


def _margin(limit: float, spread: float) -> tuple[float, float]:
    if limit == math.inf or not spread:
        return math.inf, 0.0
    width = max(limit * min(_SAFE_DEVIATIONS * spread, 1.0), MIN_AMOUNT)
    return max(limit - width, 0.0), 1.0 / width


class Objective:
    """Ranks totals, whether those of a plan or the most that a partial plan can reach.

    `narrowest` are the margins of the most exact agents, so that bounds stay bounds.
    """

    def __init__(
        self,
        prices: Prices,
        scales: Scales,
        model: OnlineSuccessModel,
        checkpoint: Checkpoint,
        narrowest: Margins,
    ) -> None:
        self._scales, self._model, self._narrowest = scales, model, narrowest
        self._value, self._grid = prices.value, prices.grid
        self._slack = _ROUNDINGS * math.ulp(prices.grid)
        self._per_ms, self._per_edge = prices.latency, prices.coordination
        self._overhead = checkpoint.task.coordination_overhead
        self._budget, self._deadline = checkpoint.budget_left, checkpoint.time_left_ms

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
        margins: Margins | None = None,
    ) -> Rank:
        """`gain` is the sum of the terms that are priced step by step or agent by agent."""
        latency, overrun = makespan * (1.0 + self._overhead * edges), 0.0
        margins, value = margins or self._narrowest, self._value
        if cost > margins.safe_cost or latency > margins.safe_latency:
            value *= 1.0 - margins.forfeit(cost, latency)
        gain += value * success_chance(self._model, context, quality, weakest)
        gain -= self._per_ms * latency + self._per_edge * edges
        if cost > self._budget or latency > self._deadline:
            overrun = self.over_budget(cost) + self.over_deadline(latency)
        return overrun, shortfall, self._grid - gain

    def log_odds_to_beat(
        self, rival: Rank, gain: float, cost: float, makespan: float, edges: int
    ) -> float:
        """Under these log odds of success, no plan with such totals or worse beats the rival."""
        if breach(rival) != (0.0, 0.0):
            return -math.inf
        _, _, lost = self.rank(-math.inf, 0.0, 0.0, gain, cost, makespan, edges, 0.0)
        _, _, won = self.rank(math.inf, 0.0, 0.0, gain, cost, makespan, edges, 0.0)
        chance = (lost - disutility(rival) - self._slack) / (lost - won) if won < lost else 0.0
        return math.log(chance / (1.0 - chance)) if 0.0 < chance < 1.0 else -math.inf


def _excess(over: float, scale: float) -> float:
    return _GRID + over / scale - _GRID if over > 0.0 else 0.0
