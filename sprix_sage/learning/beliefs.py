"""The smallest learners: each is an immutable value whose `add` returns the next one."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple

from ..model.fields import Amount, Positive, Signed
from ..model.value import Value, quickly, unchecked

# No chance is closer than this to 0 or 1, which keeps its probit finite.
_SUREST = 1e-6
# The squared deviations of a few passes and fails, so that a short record proves no steadiness.
_STEADINESS_PRIOR = 0.5
# However alike its scores, one result counts for no more than twenty of pass or fail.
_LEAST_DISPERSION = 0.05
# A short record is read in probits around a point that leans on the usual by this many results.
_LEANING = 2.0
# Results that a pair must share before half of its measured synergy is believed.
_SYNERGY_PRIOR = 2.0
# A probe is due each time that trouble has lasted this share longer, counted in results by others.
# So a dead agent costs few tasks, and one that is back is soon found.
_PROBE_AFTER = 0.5

_quantile, _HALF_ROOT, _PEAK = NormalDist().inv_cdf, math.sqrt(0.5), 1.0 / math.sqrt(math.tau)


def probit(chance: float) -> float:
    return _quantile(
        _SUREST if chance < _SUREST else 1.0 - _SUREST if chance > 1.0 - _SUREST else chance
    )


def chance_of(level: float) -> float:
    """The inverse of `probit`."""
    return 0.5 * math.erfc(-level * _HALF_ROOT)


def density(level: float) -> float:
    """The slope of `chance_of`."""
    return _PEAK * math.exp(-0.5 * level * level)


def is_probe_due(lasted: float, waited: int, soonest: float, latest: float) -> bool:
    """Whether to try again an agent whose trouble `lasted` so long, and which has `waited`."""
    return waited >= min(max(_PROBE_AFTER * lasted, soonest), latest)


@dataclass(frozen=True, slots=True)
class BetaBelief(Value):
    """A belief about a success rate."""

    alpha: Positive
    beta: Positive

    @property
    def mean(self) -> float:
        return self.alpha / (self.alpha + self.beta)

    @property
    def uncertainty(self) -> float:
        """The standard deviation."""
        return beta_deviation(self.mean, self.alpha + self.beta)


def beta_deviation(mean: float, strength: float) -> float:
    return math.sqrt(mean * (1.0 - mean) / (strength + 1.0))


class Tally(NamedTuple):
    """Sums over some scores. So their order is no matter, and a revision is one more term."""

    weight: Amount
    total: Signed  # of scores that were corrected for hard steps, and may lie outside 0 to 1
    middling: Signed  # of score * (1 - score), to which a plain pass or fail adds nothing

    @classmethod
    def of(cls, score: float, weight: float = 1.0) -> "Tally":
        return quickly(cls, (weight, weight * score, weight * score * (1.0 - score)))

    @property
    def mean(self) -> float:
        weight, total, _ = self
        return 0.0 if total <= 0.0 else 1.0 if total >= weight else total / weight

    @property
    def coin_squares(self) -> float:
        """The squared deviations that scores of pass or fail would have around this mean."""
        mean = self.mean
        return self.weight * mean * (1.0 - mean)

    def level(self, usual: float) -> tuple[float, float]:
        """The mean in probits, and the chance near which it was read, since 0 and 1 have none."""
        weight, mean = self.weight, self.mean
        near = (weight * mean + _LEANING * usual) / (weight + _LEANING)
        level = probit(near)
        return level + (mean - near) / density(level), near

    def plus(self, other: "Tally", times: float = 1.0) -> "Tally":
        (weight, total, middling), (more, added, between) = self, other
        weight = max(weight + times * more, 0.0)
        return quickly(Tally, (weight, total + times * added, middling + times * between))

    def lightened(self, weight: float) -> "Tally":
        """These scores, counting for no more than `weight`."""
        return self if self.weight <= weight else NO_TALLY.plus(self, weight / self.weight)


NO_TALLY = Tally(0.0, 0.0, 0.0)


def dispersion(middling: float, coin_squares: float, usual: float = 1.0) -> float:
    """The variance of some scores, as a share of what pass or fail would have at their mean."""
    steady = (middling + (1.0 - usual) * _STEADINESS_PRIOR) / (coin_squares + _STEADINESS_PRIOR)
    return 1.0 if steady <= 0.0 else max(1.0 - steady, _LEAST_DISPERSION)


def synergy(pair_scores: Tally) -> float:
    """From -1 to 1: how far a pair's scores stand from the neutral 0.5."""
    return (
        (2.0 * pair_scores.mean - 1.0) * pair_scores.weight / (pair_scores.weight + _SYNERGY_PRIOR)
    )


def mean_synergy(team: Collection[str], synergies: Mapping[str, Mapping[str, float]]) -> float:
    """The mean over the team's pairs, where a pair that was never scored counts as 0."""
    members = set(team)
    total = sum([v for a in team for b, v in synergies.get(a, {}).items() if b in members])
    return total / (len(team) * (len(team) - 1)) if total else 0.0


@dataclass(frozen=True, slots=True)
class Slope(Value):
    """A regression through the origin, of what happened on what was foretold."""

    products: Signed = 0.0
    squares: Amount = 0.0

    def estimate(self, guess: float, guess_weight: float) -> float:
        """From 0 to 1."""
        slope = (self.products + guess * guess_weight) / (self.squares + guess_weight)
        return min(max(slope, 0.0), 1.0)

    def add(self, foretold: float, happened: float, weight: float, memory: float) -> "Slope":
        kept = memory**weight
        return unchecked(
            Slope,
            products=kept * self.products + weight * foretold * happened,
            squares=kept * self.squares + weight * foretold * foretold,
        )


NO_SLOPE = Slope()
