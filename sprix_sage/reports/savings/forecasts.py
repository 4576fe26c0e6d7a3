"""What the router's record expects of an agent at a step that others were given."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache, partial
from statistics import fmean
from typing import NamedTuple

from ...history.ranges import DEVIATIONS
from ...history.results import PASS_MARK
from ...learning.actuals import Actuals
from ...learning.hardness import CORRELATIONS, with_actual, with_score
from ...learning.learner import Learner
from ...learning.passing import against, skew
from ...learning.predictor import Predictor
from ...learning.prices import Work
from ...model.agent import ORDINARY_CLAIM, Agent
from ...model.work import NO_TRIES
from .steps import RecordedStep, RecordedTry

# What an agent's other skills say of its costs on this one is worth this many of them.
_BORROWED_COSTS = 1.0
# The deviation of log costs until costs show it, which includes the error of that guess.
_COST_SPREAD = 0.7
# A few wild costs can show a deviation past this, whose lognormal tail no real costs have.
_WIDEST_SPREAD = 1.5
# The record cuts runaway costs down, and may have met none, so its mean can be short by this many
# deviations of a cost. It is what the baseline study needs for the range to hold.
_RUNAWAYS = 0.25
# Rounds of fitting a level to each agent and each skill. It hardly moves after these.
_ROUNDS = 10
_KINDS_REMEMBERED = 4_096


class Figure(NamedTuple):
    """One try's score or cost."""

    mean: float
    doubt: float  # the deviation of that mean, which all such tries share
    noise: float  # the variance of the try around it
    borrowed: float  # the share of the doubt's variance that the agent's other skills have too


class TryForecast(NamedTuple):
    score: Figure
    cost: Figure | None
    passing: float  # the score to expect, if one under the pass mark counts as 0
    failure: float  # the chance of one that the judge catches, and so of another try


class Sum:
    """Known figures and forecasts together, with the error of the forecasts."""

    def __init__(self) -> None:
        self.known = self._forecast = self._noise = self._deviations = 0.0
        self._doubts: defaultdict[tuple[str, str | None], float] = defaultdict(float)

    def add(
        self, figure: Figure, agent_id: str, skill: str, weight: float = 1.0, chance: float = 1.0
    ) -> None:
        """A try that is made with this `chance`."""
        mean, doubt, noise, borrowed = figure
        self._forecast += weight * chance * mean
        self._noise += weight**2 * chance * (noise + (1 - chance) * mean**2)
        self._deviations += weight * chance * math.sqrt(noise)
        self._doubts[agent_id, skill] += weight * chance * doubt * math.sqrt(1 - borrowed)
        self._doubts[agent_id, None] += weight * chance * doubt * math.sqrt(borrowed)

    @property
    def total(self) -> float:
        return self.known + self._forecast

    @property
    def margin(self) -> float:
        return DEVIATIONS * math.sqrt(self._noise + sum(x * x for x in self._doubts.values()))

    def skewed_range(self) -> dict[str, float]:
        """A range for costs, which can be many times their forecast but never negative."""
        factor = 1.0
        if self._forecast:
            factor = math.exp(DEVIATIONS * _log_spread(self.margin / DEVIATIONS / self._forecast))
        low, high = self._forecast / factor, self._forecast * factor + _RUNAWAYS * self._deviations
        return {"estimate": self.total, "low": self.known + low, "high": self.known + high}


def _log_spread(variation: float) -> float:
    return math.sqrt(math.log1p(variation**2))


def _mean_cost_factor(spread: float, bills: float) -> float:
    """Over all steps. It is above 1, since doubling a cost adds more than halving it takes off."""
    shared = CORRELATIONS.bills
    explained = shared**2 * bills / (1 + shared * (bills - 1))
    return math.exp(spread**2 * explained / 2)


class _Usual(NamedTuple):
    score: Figure
    dispersion: float
    skewed: float  # of its scores around the pass mark
    cost: Figure | None
    spread: float  # of its log costs


class Forecasts:
    def __init__(self, learner: Learner) -> None:
        self._predictor, self._records = Predictor(learner), learner.snapshot().records
        self._agent_levels, self._skill_levels = _levels(
            {
                (agent_id, skill): kept.cost.amounts
                for agent_id, record in self._records.items()
                for skill, kept in record.skills.items()
                if kept.cost.amounts.weight and kept.cost.amounts.mean
            }
        )
        self._usual = lru_cache(_KINDS_REMEMBERED)(self._usual_of)
        self._by_skill: defaultdict[str, list[str]] = defaultdict(list)
        for agent_id, record in self._records.items():
            for skill in record.skills:
                if self.has_tried(agent_id, skill):
                    self._by_skill[skill].append(agent_id)
        for skill, agents in self._by_skill.items():
            agents.sort(key=partial(self.scores_of, skill=skill), reverse=True)

    def agents_of(self, skill: str) -> Sequence[str]:
        """Those that have tried it, the longest record first."""
        return self._by_skill.get(skill, ())

    def has_tried(self, agent_id: str, skill: str) -> bool:
        return bool(self.scores_of(agent_id, skill) or self.costs_of(agent_id, skill))

    def scores_of(self, agent_id: str, skill: str) -> float:
        kept = agent_id in self._records and self._records[agent_id].skills.get(skill)
        return kept.scores.seen if kept else 0.0

    def costs_of(self, agent_id: str, skill: str) -> float:
        kept = agent_id in self._records and self._records[agent_id].skills.get(skill)
        return kept.cost.amounts.weight if kept else 0.0

    def at(self, step: RecordedStep, agent_id: str, seen: Iterable[RecordedTry]) -> TryForecast:
        """On a step as hard and as bulky as the tries `seen` show."""
        tries = NO_TRIES
        for each in seen:
            usual = self._usual(each.agent_id, step.skill, step.size, step.tags)
            if each.score is not None:
                tries = with_score(tries, each.score, usual.score.mean)
            tries = with_actual(tries, each.cost, usual.cost and usual.cost.mean, usual.spread)
        hardness = CORRELATIONS.hardness(tries)
        usual = self._usual(agent_id, step.skill, step.size, step.tags)
        score, dispersion, skewed, cost, spread = usual
        low, mean, high = (hardness.quality(score.mean + n * score.doubt) for n in (-1, 0, 1))
        score = Figure(mean, (high - low) / 2, dispersion * mean * (1 - mean), score.borrowed)
        if cost:
            times = hardness.dearness(spread) / _mean_cost_factor(spread, tries.bills)
            cost = Figure(
                cost.mean * times, cost.doubt * times, cost.noise * times**2, cost.borrowed
            )
        passing, failure = against(PASS_MARK, mean, dispersion, skewed)
        return TryForecast(score, cost, passing, failure * self._predictor.caught_by_the_judge)

    def _usual_of(
        self, agent_id: str, skill: str, size: float | None, tags: frozenset[str]
    ) -> _Usual:
        known = self._records[agent_id].skills if agent_id in self._records else {}
        claims = {name: kept.claim for name, kept in known.items()}
        agent = Agent(agent_id, {skill: fmean(claims.values() or [ORDINARY_CLAIM]), **claims})
        (forecast,) = self._predictor.forecasts(agent, [Work("", skill, 1.0, size, tags)])
        seen, variance = self.scores_of(agent_id, skill), forecast.uncertainty**2
        own = seen * variance / (forecast.dispersion * forecast.trust * (1 - forecast.trust))
        score = Figure(forecast.quality, forecast.uncertainty, 0.0, max(1 - own, 0.0))
        mean, bills = forecast.cost.expected, forecast.cost.actuals
        spread = min(bills.spread, _WIDEST_SPREAD) if bills.weight > 1 else _COST_SPREAD
        skewed = skew(PASS_MARK, forecast.grades, forecast.dispersion)
        cost = self._cost(agent_id, skill, mean, bills)
        return _Usual(score, forecast.dispersion, skewed, cost, spread)

    def _cost(self, agent_id: str, skill: str, mean: float | None, bills: Actuals) -> Figure | None:
        """The record has no price for a skill with no costs, and little for one with few."""
        weight, borrowed = bills.weight, 0.0
        squares = weight * min(bills.spread, _WIDEST_SPREAD) ** 2
        variance = (squares + _BORROWED_COSTS * _COST_SPREAD**2) / (weight + _BORROWED_COSTS)
        if agent_id in self._agent_levels and skill in self._skill_levels:
            guess = math.exp(self._agent_levels[agent_id] + self._skill_levels[skill])
            borrowed = _BORROWED_COSTS / (weight + _BORROWED_COSTS)
            mean = borrowed * guess + (1 - borrowed) * (mean or 0.0)
        if mean is None:
            return None
        noise = mean**2 * math.expm1(variance)
        doubt = math.sqrt(noise / (weight + _BORROWED_COSTS))
        return Figure(mean, doubt, noise, borrowed)


def _levels(bills: Mapping[tuple[str, str], Actuals]) -> tuple[dict[str, float], dict[str, float]]:
    """Log prices, as the sum of a level for the agent and one for the skill."""
    levels: list[dict[str, float]] = [{}, {}]
    for side in (1, 0) * _ROUNDS:
        sums, weights = defaultdict[str, float](float), defaultdict[str, float](float)
        for pair, own in bills.items():
            weight = own.weight / (own.weight + _BORROWED_COSTS)
            sums[pair[side]] += weight * (
                math.log(own.mean) - levels[1 - side].get(pair[1 - side], 0)
            )
            weights[pair[side]] += weight
        levels[side] = {name: sums[name] / weights[name] for name in sums}
    return levels[0], levels[1]
