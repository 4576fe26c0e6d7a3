"""An agent's scores on one skill, watched for a fall and for a rise."""

import math
from typing import NamedTuple

from ..model.fields import Amount, Count
from ..model.value import quickly
from .beliefs import NO_TALLY, Tally, dispersion, is_probe_due

# The mean follows about this many results: enough to tell 100% from 99%, and to see a slow drift.
MEMORY = 1_000.0
# A change leaves this much of the success rate, or of the failure rate; less is left to the mean.
_CHANGE_SIZE = 0.4
_LOG_CHANGE_SIZE = math.log(_CHANGE_SIZE)
# Log odds at which a change is first suspected, and at which it is wholly believed. A steady agent
# reaches the first about once in 50,000 results.
_SUSPECTED, BELIEVED = 9.0, 14.0
# At these log odds the latest scores are left out of the rate that they are tested against, for
# as long as they are the lesser part of the record.
_SET_APART = 3.0
# Scores steadier than pass or fail say more, up to this many times, so one outlier is no change.
_MOST_STEADINESS = 2.5
# A change that has lasted this many results is no passing phase, and what came before is forgotten.
_LASTING = 50.0
# The least and the most results between probes of an agent that has fallen: it is likely to mend.
_WAIT_AFTER_A_FALL = 20, 150
# No rate is closer than this to 0 or 1, which keeps log odds finite.
_SUREST = 1e-9


class Scored(NamedTuple):
    """One score, as it was given and as it counts."""

    given: float
    odds: float  # of success on this step, over those on an ordinary one
    counted: Tally  # as if on an ordinary step, before an exact judge
    say: float = 1.0  # on whether the agent has changed, which trials of one task share


class Drift(NamedTuple):
    """A running sum of log odds that the rate has changed, with the scores since it was zero."""

    evidence: Amount
    scores: Tally
    # Readings of the skill's clock: at the first of those scores, and the last that raised the sum.
    first: Count = 0
    last: Count = 0
    peak: Amount = 0.0  # of the sum

    def add(self, log_odds: float, counted: Tally, now: int) -> "Drift":
        evidence, scores, first, last, peak = self
        if evidence + log_odds <= 0.0:
            return _NO_DRIFT
        # The sum is capped, so that a few good results can undo any number of bad ones.
        first, evidence = first if evidence else now, min(evidence + log_odds, BELIEVED)
        if log_odds > 0.0:
            last, peak = now, max(peak, evidence)
        return quickly(Drift, (evidence, scores.plus(counted), first, last, peak))

    def undone(self, log_odds: float, change: Tally) -> "Drift":
        evidence, scores, first, last, peak = self
        if evidence <= log_odds:
            return _NO_DRIFT
        peak = max(peak, evidence) - log_odds
        return Drift(evidence - log_odds, scores.plus(change), first, last, peak)

    @property
    def has_lasted(self) -> bool:
        return self.evidence >= BELIEVED and self.scores.weight >= _LASTING


_NO_DRIFT = Drift(0.0, NO_TALLY)


class Scores(NamedTuple):
    tally: Tally = NO_TALLY
    fall: Drift = _NO_DRIFT
    rise: Drift = _NO_DRIFT
    seen: Amount = 0.0  # the weight of all that it ever had, forgotten or not

    def add(self, scored: Scored, now: int) -> "Scores":
        (given, odds, counted, say), (tally, fall, rise, seen) = scored, self
        weight = counted.weight
        say *= weight * self._say
        fall = fall.add(say * _odds_of_fall(self._rate(fall, odds), given), counted, now)
        rise = rise.add(
            say * _odds_of_fall(1.0 - self._rate(rise, odds), 1.0 - given), counted, now
        )
        if self.fall.peak > _SUSPECTED and not fall.evidence:  # it is back, so that was a phase
            tally = tally.plus(self.fall.scores, -_belief(self.fall.peak))
            return Scores(tally.plus(counted), seen=seen + weight)
        for drift in (fall, rise):
            if drift.has_lasted:
                return Scores(drift.scores, seen=seen + weight)
        return quickly(Scores, (tally.plus(counted).lightened(MEMORY), fall, rise, seen + weight))

    def began_afresh(self, before: "Scores", added: Scored) -> bool:
        """Whether a lasting change has just replaced the tally. A lapse that ends only thins it."""
        if self.tally.weight >= before.tally.weight - 1.0:
            return False
        return self.tally in (d.scores.plus(added.counted) for d in (before.fall, before.rise))

    def revised(self, change: Tally) -> "Scores":
        """With a score put in place of an earlier one, which leaves their weight as it was."""
        tally, fall, rise, seen = self
        # Verdicts may come in heaps of complaints alone. So they undo a drift, and start none.
        if change.total > 0.0:
            fall = fall.undone(self._say * _slope(self._rate(fall, 1.0)) * change.total, change)
        else:
            rise = rise.undone(
                self._say * _slope(1.0 - self._rate(rise, 1.0)) * -change.total, change
            )
        return Scores(tally.plus(change), fall, rise, seen)

    @property
    def _say(self) -> float:
        tally = self.tally
        return 1.0 / max(dispersion(tally.middling, tally.coin_squares), 1.0 / _MOST_STEADINESS)

    @property
    def current(self) -> Tally:
        """What speaks for the agent now: all its scores or, after a change, only the latest."""
        tally, fall, rise, _ = self
        drift = fall if fall.evidence > rise.evidence else rise
        if drift.evidence <= _SUSPECTED or not (drift.scores.weight and tally.weight):
            return tally
        belief = _belief(drift.evidence)
        latest, earlier = belief / drift.scores.weight, (1.0 - belief) / tally.weight
        mixed = NO_TALLY.plus(drift.scores, latest).plus(tally, earlier)
        return NO_TALLY.plus(mixed, 1.0 / (latest + earlier))

    @property
    def has_changed(self) -> bool:
        return self.fall.evidence > _SUSPECTED or self.rise.evidence > _SUSPECTED

    @property
    def is_mending(self) -> bool:
        return self.rise.evidence > _SET_APART

    @property
    def former(self) -> float:
        """What the agent used to score, if it seems to have fallen. Otherwise 0."""
        if self.fall.peak <= _SUSPECTED:
            return 0.0
        earlier = self.tally.plus(self.fall.scores, -1.0)
        return earlier.mean * earlier.weight / (earlier.weight + 1.0)

    def hope(self, now: int) -> float:
        """That former score, whenever it is time to see whether the agent is back."""
        if not (former := self.former):
            return 0.0
        evidence, _, first, last, _ = self.fall
        lasted = (last - first) * _belief(evidence) ** 2  # so a hopeful probe is soon repeated
        return former * is_probe_due(lasted, now - last, *_WAIT_AFTER_A_FALL)

    def _rate(self, drift: Drift, odds: float) -> float:
        """The chance on such a step if there has been no change."""
        tally = self.tally
        if drift.evidence > _SET_APART and 2.0 * drift.scores.weight < tally.weight:
            tally = tally.plus(drift.scores, -1.0)
        rate = (tally.mean * tally.weight + 1.0) / (tally.weight + 2.0)
        if odds == 1.0:
            return rate
        return min(max(rate * odds / (rate * odds + 1.0 - rate), _SUREST), 1.0 - _SUREST)


NO_SCORES = Scores()


def _belief(evidence: float) -> float:
    return min(max(evidence - _SUSPECTED, 0.0) / (BELIEVED - _SUSPECTED), 1.0)


def _odds_of_fall(rate: float, score: float) -> float:
    fallen = rate * _CHANGE_SIZE
    return score * _LOG_CHANGE_SIZE + (1.0 - score) * math.log((1.0 - fallen) / (1.0 - rate))


def _slope(rate: float) -> float:
    """How far those odds drop between a failure and a pass."""
    return _odds_of_fall(rate, 0.0) - _LOG_CHANGE_SIZE
