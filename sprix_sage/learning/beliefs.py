"""The smallest learners: each is an immutable value whose `add` returns the next one."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Annotated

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
# As much as ten bids that each stood 0.2 from trust and foretold nothing.
_FIDELITY_PRIOR = 0.4
# Fidelity follows about the last hundred bids, so an agent cannot live on old honesty.
_FIDELITY_MEMORY = 0.99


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
    # A score that was corrected for a retry may pass 1, and so may a mean of them.
    mean: Annotated[float, checks.number(0.0, 2.0, "a number from 0 to 2")]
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
            mean=max(self.mean + step * (weight / total), 0.0),
            squares=self.squares + step * step * weight * self.weight / total,
        )

    def scaled(self, factor: float) -> "Tally":
        return Tally(self.weight * factor, self.mean, self.squares * factor)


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


@dataclass(frozen=True, slots=True)
class Results(Value):
    """An agent's scores on a skill since it last changed, watched for a fall and for a rise."""

    tally: Tally = NO_TALLY
    fall: Drift = _NO_DRIFT
    rise: Drift = _NO_DRIFT
    changed: bool = False

    @property
    def mean(self) -> float:
        return min(self.tally.mean, 1.0)

    def add(self, score: float, weight: float) -> "Results":
        rate = (self.mean * self.tally.weight + 1.0) / (self.tally.weight + 2.0)  # Laplace's rule
        capped, steadiness = min(score, 1.0), self._steadiness()
        fall = self.fall.add(steadiness * _log_odds_of_fall(rate, capped), score, weight)
        rise = self.rise.add(
            steadiness * _log_odds_of_fall(1.0 - rate, 1.0 - capped), score, weight
        )
        for drift in (fall, rise):
            if drift.evidence > _CHANGE_EVIDENCE:
                return Results(drift.scores, changed=True)
        tally = self.tally.add(score, weight)
        return unchecked(Results, tally=tally, fall=fall, rise=rise, changed=self.changed)

    def _steadiness(self) -> float:
        """How much more pass or fail would vary around this mean than the scores did."""
        coin_squares = self.tally.weight * self.mean * (1.0 - self.mean)
        ratio = (coin_squares + _STEADINESS_PRIOR) / (self.tally.squares + _STEADINESS_PRIOR)
        return min(ratio, _MOST_STEADINESS)


NO_RESULTS = Results()


@dataclass(frozen=True, slots=True)
class Fidelity(Value):
    """A regression of how results differed from trust on how a bid's confidence did."""

    products: Signed = 0.0
    squares: Amount = 0.0

    @property
    def slope(self) -> float:
        """From 0 to 1: how far to move from trust toward a bid's confidence."""
        return min(max(self.products / (self.squares + _FIDELITY_PRIOR), 0.0), 1.0)

    def add(self, foretold: float, happened: float, weight: float) -> "Fidelity":
        kept = _FIDELITY_MEMORY**weight
        return Fidelity(
            kept * self.products + weight * foretold * happened,
            kept * self.squares + weight * foretold * foretold,
        )


NO_FIDELITY = Fidelity()
