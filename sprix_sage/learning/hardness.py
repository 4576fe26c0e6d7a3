"""What earlier tries at a step say about the next one.

A step has a hidden ease, a standard normal that all agents share, and an agent succeeds when ease
plus its own luck passes a threshold: a probit model. Hard steps also cost more. How strongly each
of these holds is learned from the fleet, so failures that are mere luck come to say nothing.
"""

import math
from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple

from ..model.fields import Fraction
from ..model.value import Value, amended
from ..model.work import NO_TRIES, Tries
from .beliefs import NO_SLOPE, Scored, Slope

_NORMAL = NormalDist()
# No agent is sure either way, which keeps every threshold finite.
_LEAST_CHANCE = 0.01
# One bill counts for no more than this many deviations, however wild.
LARGEST_EXCESS = 3.0
# Each correlation until it is measured, near what public results of coding agents show.
_SCORES, _BILLS, _BILL_WITH_FAILURE = 0.6, 0.45, 0.25
# Those guesses are worth this many pairs of results, and the estimates follow about a thousand.
_GUESS_WEIGHT, _MEMORY = 20.0, 0.999
# If agents all ran the same tasks, over half of further tries follow good ones, and if work was
# passed on only when it failed, none do. This tells the two apart, over about the last hundred.
_MANY_RERUNS, _RERUN_MEMORY = 0.15, 0.99
# A step whose result was all but certain still tells this much of what an ordinary one does.
_LEAST_TELLING = 0.5
# Some luck always remains, so that no try makes the next one certain.
_MOST_CORRELATION = 0.9


def _threshold(chance: float) -> tuple[float, float, float]:
    """The chance within its bounds, its normal quantile, and the density there."""
    chance = min(max(chance, _LEAST_CHANCE), 1.0 - _LEAST_CHANCE)
    quantile = _NORMAL.inv_cdf(chance)
    return chance, quantile, _NORMAL.pdf(quantile)


def with_score(tries: Tries, score: float, usual: float) -> Tries:
    """One more score, by an agent that usually scores `usual`."""
    usual, _, density = _threshold(usual)
    slope = density / (usual * (1.0 - usual))
    return tries._replace(
        scores=tries.scores + 1,
        surprise=tries.surprise + slope * (score - usual),
        information=tries.information + slope * density,
    )


def lagging_score(chance: float, usual: float) -> float:
    """What a lagging attempt counts as. Should it succeed, it was too near a thing to show ease."""
    return chance * usual


def with_excess(tries: Tries, excess: float) -> Tries:
    excess = min(max(excess, -LARGEST_EXCESS), LARGEST_EXCESS)
    return tries._replace(bills=tries.bills + 1, excess=tries.excess + excess)


def with_bill(tries: Tries, billed: float | None, expected: float | None, spread: float) -> Tries:
    """One more bill, by an agent whose log bills have this standard deviation."""
    if not (billed and expected and spread):
        return tries
    return with_excess(tries, (math.log(billed) - math.log(expected)) / spread + spread / 2.0)


class Hardness(NamedTuple):
    """A belief about one step."""

    shift: float  # of every agent's threshold
    narrowing: float  # the deviation of ease and luck together, which is 1 before any try
    excess: float  # expected of the next bill

    def quality(self, usual: float) -> float:
        """What to expect here of an agent that scores `usual` on steps at large."""
        bounded, quantile, _ = _threshold(usual)
        moved = _NORMAL.cdf((quantile + self.shift) / self.narrowing)
        return min(max(usual + moved - bounded, 0.0), 1.0)

    def dearness(self, spread: float) -> float:
        """What to multiply an agent's usual bill by. One whose bills are exact is unmoved."""
        return math.exp(spread * self.excess)


class Correlations(NamedTuple):
    """Between two tries at one step: of their ease, of their bills, and of a bill with failure."""

    scores: Fraction = _SCORES
    bills: Fraction = _BILLS
    bill_with_failure: Fraction = _BILL_WITH_FAILURE

    def hardness(self, tries: Tries) -> Hardness:
        """The best linear estimate, which for one pass or fail has the exact posterior mean."""
        loading = math.sqrt(min(self.scores, _MOST_CORRELATION))
        bill_loading = -min(self.bill_with_failure / loading, self.bills) if loading else 0.0
        precision, pull = 1.0, 0.0
        if tries.scores:
            luck = 1.0 - loading**2 * min(tries.information / tries.scores, 1.0)
            precision += loading**2 * tries.information / luck
            pull += loading * tries.surprise / luck
        # Beside its hardness, a step has a bulk that makes it dear for everyone.
        bulk, mean_excess, noise = self.bills - bill_loading**2, 0.0, math.inf
        if tries.bills:
            mean_excess = tries.excess / tries.bills
            noise = bulk + (1.0 - min(self.bills, _MOST_CORRELATION)) / tries.bills
            precision += bill_loading**2 / noise
            pull += bill_loading * mean_excess / noise
        ease = pull / precision
        excess = bill_loading * ease + bulk / noise * (mean_excess - bill_loading * ease)
        narrowing = math.sqrt(1.0 - loading**2 * (1.0 - 1.0 / precision))
        return Hardness(
            loading * ease, narrowing, min(max(excess, -LARGEST_EXCESS), LARGEST_EXCESS)
        )

    def as_a_first_try(self, score: float, weight: float, usual: float, earlier: Tries) -> Scored:
        """Take the step's hardness out, so that whoever gets the hard steps is not marked down."""
        if earlier == NO_TRIES:
            return Scored(score, 1.0, score, weight)
        bounded, _, _ = _threshold(usual)
        here, _, _ = _threshold(self.hardness(earlier).quality(bounded))
        odds = here / (1.0 - here) * (1.0 - bounded) / bounded
        # One step of Fisher scoring.
        telling = min(max(here * (1.0 - here) / (bounded * (1.0 - bounded)), _LEAST_TELLING), 1.0)
        return Scored(score, odds, bounded + (score - here) / telling, weight * telling)


GUESSED = Correlations()


@dataclass(frozen=True, slots=True)
class Likeness(Value):
    """The fleet's evidence for each of the `Correlations`."""

    scores: Slope = NO_SLOPE
    bills: Slope = NO_SLOPE
    bill_with_failure: Slope = NO_SLOPE
    reruns: Slope = NO_SLOPE  # the share of further tries that follow good ones

    @property
    def correlations(self) -> Correlations:
        slopes = self.scores, self.bills, self.bill_with_failure
        return Correlations(
            *(
                min(slope.estimate(guess, _GUESS_WEIGHT), _MOST_CORRELATION)
                for slope, guess in zip(slopes, GUESSED)
            )
        )

    def add(self, earlier: Tries, last: Tries) -> "Likeness":
        """Learn from one more try at a step. `last` describes that try alone."""
        scores, bills, bill_with_failure = self.scores, self.bills, self.bill_with_failure
        if earlier.scores and last.scores:
            # Earlier scores repeat each other, so their sum says less than its size.
            repeated = earlier.information * (1.0 - 1.0 / earlier.scores)
            foretold = earlier.surprise / (1.0 + self.correlations.scores * repeated)
            happened = last.surprise / last.information
            scores = scores.add(foretold, happened, last.information, _MEMORY)
        if earlier.bills and last.bills:
            bills = bills.add(1.0, last.excess * earlier.excess / earlier.bills, 1.0, _MEMORY)
        if earlier == NO_TRIES and last.scores and last.bills:
            happened = -last.surprise / last.information
            bill_with_failure = bill_with_failure.add(
                last.excess, happened, last.information, _MEMORY
            )
        return amended(self, scores=scores, bills=bills, bill_with_failure=bill_with_failure)

    def after_observing(self, earlier: Tries) -> "Likeness":
        """Take note of one more observed try at a step that had been tried before."""
        reruns = self.reruns.add(1.0, earlier.surprise > 0.0, 1.0, _RERUN_MEMORY)
        return amended(self, reruns=reruns)

    @property
    def is_trying_everyone(self) -> bool:
        """Whether steps are tried again however they went, which makes later tries fair."""
        return self.reruns.estimate(0.0, 1.0) > _MANY_RERUNS


NO_LIKENESS = Likeness()
