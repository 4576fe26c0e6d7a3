"""What earlier tries at a step say about the next one.

A step has a hidden ease, a standard normal that all agents share, and an agent succeeds when ease
plus its own luck passes a threshold: a probit model. Hard steps also cost more.
"""

import math
from functools import lru_cache
from typing import NamedTuple

from ..model.fields import Fraction
from ..model.value import quickly
from ..model.work import NO_TRIES, Tries
from .beliefs import Tally, chance_of, density, probit
from .scores import Scored

# No agent is sure either way, which keeps every threshold finite.
_LEAST_CHANCE, _MOST_CHANCE = 0.01, 0.99
# One cost counts for no more than this many deviations, however wild.
LARGEST_EXCESS = 3.0
# Each correlation, near what public results of coding agents show.
_SCORES, _BILLS, _BILL_WITH_FAILURE = 0.6, 0.45, 0.25
# A step whose result was all but certain still tells this much of what an ordinary one does.
_LEAST_TELLING = 0.5
# Some luck always remains, so that no try makes the next one certain.
_MOST_CORRELATION = 0.9


def _bounded(chance: float) -> float:
    return (
        _LEAST_CHANCE
        if chance < _LEAST_CHANCE
        else _MOST_CHANCE
        if chance > _MOST_CHANCE
        else chance
    )


@lru_cache(256)  # a chain asks again for each first agent
def _slope_at(usual: float) -> tuple[float, float, float]:
    usual = _bounded(usual)
    height = density(probit(usual))
    return usual, height, height / (usual * (1.0 - usual))


def threshold_of(usual: float) -> tuple[float, float]:
    """An agent's threshold, and the part of its usual score that no hardness moves."""
    bounded = _bounded(usual)
    return probit(bounded), usual - bounded


def with_score(tries: Tries, score: float, usual: float) -> Tries:
    """One more score, by an agent that usually scores `usual`."""
    scores, surprise, information, bills, excess = tries
    usual, height, slope = _slope_at(usual)
    surprise, information = surprise + slope * (score - usual), information + slope * height
    return quickly(Tries, (scores + 1, surprise, information, bills, excess))


def with_lateness(tries: Tries, expected: float, usual: float, at_first: float) -> Tries:
    """An attempt in flight, now `expected` to score less than `at_first`, is part of a failure."""
    _, surprise, information, _, _ = with_score(NO_TRIES, 0.0, usual)
    part = 1.0 - expected / at_first
    return tries.plus(Tries(1, part * surprise, part * information))


def with_excess(tries: Tries, excess: float) -> Tries:
    excess = min(max(excess, -LARGEST_EXCESS), LARGEST_EXCESS)
    return tries._replace(bills=tries.bills + 1, excess=tries.excess + excess)


def with_actual(tries: Tries, billed: float | None, expected: float | None, spread: float) -> Tries:
    """One more cost, by an agent whose log costs have this standard deviation."""
    if not (billed and expected and spread):
        return tries
    return with_excess(tries, (math.log(billed) - math.log(expected)) / spread + spread / 2.0)


class Hardness(NamedTuple):
    """A belief about one step."""

    shift: float  # of every agent's threshold
    narrowing: float  # the deviation of ease and luck together, which is 1 before any try
    excess: float  # expected of the next cost

    def quality(self, usual: float) -> float:
        """What to expect here of an agent that scores `usual` on steps at large."""
        return self.quality_from(*threshold_of(usual))

    def quality_from(self, threshold: float, beyond: float) -> float:
        quality = beyond + chance_of((threshold + self.shift) / self.narrowing)
        return 0.0 if quality < 0.0 else 1.0 if quality > 1.0 else quality

    def dearness(self, spread: float) -> float:
        """What to multiply an agent's usual cost by. One whose costs are exact is unmoved."""
        return math.exp(spread * self.excess)


class Correlations(NamedTuple):
    """Between two tries at one step: of their ease, of their costs, and of a cost with failure."""

    scores: Fraction = _SCORES
    bills: Fraction = _BILLS
    bill_with_failure: Fraction = _BILL_WITH_FAILURE

    @lru_cache(256)  # noqa: B019 (a chain asks again for each order of its tries)
    def hardness(self, tries: Tries) -> Hardness:
        """The best linear estimate, which for one pass or fail has the exact posterior mean."""
        scores, surprise, information, bills, summed_excess = tries
        loading = math.sqrt(min(self.scores, _MOST_CORRELATION))
        bill_loading = -min(self.bill_with_failure / loading, self.bills) if loading else 0.0
        precision, pull = 1.0, 0.0
        if scores:
            luck = 1.0 - loading**2 * (information / scores if information < scores else 1.0)
            precision += loading**2 * information / luck
            pull += loading * surprise / luck
        # Beside its hardness, a step has a bulk that makes it dear for everyone.
        bulk, mean_excess, noise = self.bills - bill_loading**2, 0.0, math.inf
        if bills:
            mean_excess = summed_excess / bills
            noise = bulk + (1.0 - min(self.bills, _MOST_CORRELATION)) / bills
            precision += bill_loading**2 / noise
            pull += bill_loading * mean_excess / noise
        ease = pull / precision
        excess = bill_loading * ease + bulk / noise * (mean_excess - bill_loading * ease)
        narrowing = math.sqrt(1.0 - loading**2 * (1.0 - 1.0 / precision))
        if not -LARGEST_EXCESS < excess < LARGEST_EXCESS:
            excess = math.copysign(LARGEST_EXCESS, excess)
        return quickly(Hardness, (loading * ease, narrowing, excess))


CORRELATIONS = Correlations()


def as_a_first_try(score: float, weight: float, usual: float, earlier: Tries) -> Scored:
    """Take the step's hardness out, so that whoever gets the hard steps is not marked down."""
    if earlier == NO_TRIES:
        return quickly(Scored, (score, 1.0, Tally.of(score, weight), 1.0))
    usual = _bounded(usual)
    here = _bounded(CORRELATIONS.hardness(earlier).quality(usual))
    odds = here / (1.0 - here) * (1.0 - usual) / usual
    # One step of Fisher scoring.
    telling = min(max(here * (1.0 - here) / (usual * (1.0 - usual)), _LEAST_TELLING), 1.0)
    total = weight * (telling * usual + score - here)
    return Scored(score, odds, Tally(weight * telling, total, weight * score * (1.0 - score)))
