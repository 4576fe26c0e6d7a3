"""The smallest learners: each is an immutable value whose `add` returns the next one."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Annotated, NamedTuple

from ..model import checks
from ..model.fields import Amount, Positive, Signed
from ..model.value import Value, unchecked

# A change leaves this much of the success rate, or of the failure rate; less is left to the mean.
_CHANGE_SIZE = 0.4
# Log odds at which a change is believed. A false alarm exiles a good agent, so they are 8,000 to 1.
_CHANGE_EVIDENCE = 9.0
# Scores steadier than pass or fail say more, up to this many times, so one outlier is no change.
_MOST_STEADINESS = 2.5
# The squared deviations of a few passes and fails, so that a short record proves no steadiness.
_STEADINESS_PRIOR = 0.5
# Results that a pair must share before half of its measured synergy is believed.
_SYNERGY_PRIOR = 2.0
# A record of this many results is proof enough to be worth going back to.
_PROVEN = 10.0
# A record this long outweighs a mere lapse. Setting its bad luck aside would only flatter it,
# until its ordinary results looked like a fall.
_LONG = 50.0
# Log odds of a fall at which an agent has lapsed, and of a recovery at which the slate is wiped:
# about two failures of a good agent, and four clean results.
_LAPSE_EVIDENCE, _RECOVERY_EVIDENCE = 3.0, 3.0
# A score that was corrected for a hard step may pass 1, and so may a mean of them.
_HIGHEST_MEAN = 2.0
# No rate is closer than this to 0 or 1, which keeps log odds finite.
_SUREST = 1e-9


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


@dataclass(frozen=True, slots=True)
class Tally(Value):
    """The weight, mean and summed squared deviation of some scores."""

    weight: Amount
    mean: Annotated[float, checks.number(0.0, _HIGHEST_MEAN, "a number from 0 to 2")]
    squares: Amount

    def _reconcile(self) -> None:
        if self.weight:
            checks.positive(self.weight, "weight")

    def add(self, score: float, weight: float) -> "Tally":
        total = self.weight + weight
        step = score - self.mean
        return unchecked(
            Tally,
            weight=total,
            mean=min(max(self.mean + step * (weight / total), 0.0), _HIGHEST_MEAN),
            squares=self.squares + step * step * weight * self.weight / total,
        )

    def lightened(self, weight: float) -> "Tally":
        """These scores, counting for no more than `weight`."""
        if self.weight <= weight:
            return self
        return Tally(weight, self.mean, self.squares * weight / self.weight)

    def without(self, latest: "Tally") -> "Tally":
        """These scores as they were before the latest of them."""
        weight = self.weight - latest.weight
        if weight < 1.0:
            return NO_TALLY
        mean = (self.weight * self.mean - latest.weight * latest.mean) / weight
        between = (mean - latest.mean) ** 2 * weight * latest.weight / self.weight
        squares = max(self.squares - latest.squares - between, 0.0)
        return Tally(weight, min(max(mean, 0.0), _HIGHEST_MEAN), squares)


NO_TALLY = Tally(0.0, 0.0, 0.0)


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
class Drift(Value):
    """A running sum of log odds that the rate has changed, with the scores since it was zero."""

    evidence: Amount
    scores: Tally

    def add(self, log_odds: float, score: float, weight: float) -> "Drift":
        evidence = self.evidence + weight * log_odds
        if evidence <= 0.0:
            return _NO_DRIFT
        return unchecked(Drift, evidence=evidence, scores=self.scores.add(score, weight))


_NO_DRIFT = Drift(0.0, NO_TALLY)


def _log_odds_of_fall(rate: float, score: float) -> float:
    fallen = rate * _CHANGE_SIZE
    return score * math.log(_CHANGE_SIZE) + (1.0 - score) * math.log((1.0 - fallen) / (1.0 - rate))


class Scored(NamedTuple):
    """One score, as it was given and as it counts."""

    seen: float
    odds: float  # of success on this step, over those on an ordinary one
    score: float  # as if on an ordinary step, which may lie outside 0 to 1
    weight: float


def _at_odds(rate: float, odds: float) -> float:
    moved = rate * odds / (rate * odds + 1.0 - rate)
    return min(max(moved, _SUREST), 1.0 - _SUREST)


@dataclass(frozen=True, slots=True)
class Results(Value):
    """An agent's scores on a skill since it last changed, watched for a fall and for a rise."""

    tally: Tally = NO_TALLY
    fall: Drift = _NO_DRIFT
    rise: Drift = _NO_DRIFT
    changed: bool = False
    former: Tally = NO_TALLY  # a proven record from before a fall
    recovery: Amount = 0.0  # a running sum of log odds that the agent is its former self again

    @property
    def mean(self) -> float:
        return self.tally.mean if self.tally.mean < 1.0 else 1.0

    @property
    def proven(self) -> float | None:
        """What the agent used to score, if it had a long record and has lapsed from it."""
        earlier = self._before_the_lapse()
        return min(earlier.mean, 1.0) if earlier.weight else None

    def add(self, scored: Scored) -> "Results":
        seen, odds, score, weight = scored
        rate, recovery = _at_odds(_laplace(self.tally), odds), 0.0
        earlier = self._before_the_lapse()
        if earlier.weight and (self.former.weight or self.tally.weight < _LONG):
            former_rate = _at_odds(_laplace(earlier), odds)
            recovery = self.recovery - weight * _log_odds_of_fall(former_rate, seen)
            if recovery > _RECOVERY_EVIDENCE:
                return Results(earlier)
            if not self.former.weight:
                # A short record sinks with a fall and hides it. Its good start may have been luck.
                rate = (rate + former_rate) / 2.0
        steadiness = min(1.0 / self.dispersion(1.0), _MOST_STEADINESS)
        fall = self.fall.add(steadiness * _log_odds_of_fall(rate, seen), score, weight)
        rise = self.rise.add(steadiness * _log_odds_of_fall(1.0 - rate, 1.0 - seen), score, weight)
        if fall.evidence > _CHANGE_EVIDENCE:
            return Results(fall.scores, changed=True, former=self._before_the_fall())
        if rise.evidence > _CHANGE_EVIDENCE:
            former = self.former if self.former.mean > rise.scores.mean else NO_TALLY
            return Results(rise.scores, changed=True, former=former)
        return unchecked(
            Results,
            tally=self.tally.add(score, weight),
            fall=fall,
            rise=rise,
            changed=self.changed,
            former=self.former,
            recovery=max(recovery, 0.0),
        )

    def mends(self, before: "Results") -> bool:
        """Whether the result that led here from `before` was like the agent's former self."""
        if self.former.weight:
            return self.recovery > before.recovery
        return self.fall.evidence < before.fall.evidence

    def breaks_with(self, before: "Results") -> bool:
        """Whether that result showed the agent to have changed. The end of a lapse does not."""
        has_begun_anew = self.changed and self.tally.weight < before.tally.weight
        return has_begun_anew or self.former != before.former

    def dispersion(self, usual: float) -> float:
        """The scores' variance, as a share of what pass or fail would have around their mean."""
        tally = self.tally
        coin_squares = tally.weight * tally.mean * (1.0 - tally.mean) if tally.mean < 1.0 else 0.0
        return dispersion(tally.squares, coin_squares, usual)

    def _before_the_lapse(self) -> Tally:
        has_lapsed = self.former.weight or self.fall.evidence >= _LAPSE_EVIDENCE
        return self._before_the_fall() if has_lapsed else NO_TALLY

    def _before_the_fall(self) -> Tally:
        earlier = self.former if self.former.weight else self.tally.without(self.fall.scores)
        return earlier if earlier.weight >= _PROVEN else NO_TALLY


NO_RESULTS = Results()


def dispersion(squares: float, coin_squares: float, usual: float) -> float:
    share = (squares + usual * _STEADINESS_PRIOR) / (coin_squares + _STEADINESS_PRIOR)
    return share if share < 1.0 else 1.0


def _laplace(scores: Tally) -> float:
    return (min(scores.mean, 1.0) * scores.weight + 1.0) / (scores.weight + 2.0)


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
