"""How far to believe the judge, by the steps that also have a later verdict.

A verdict with `audit=True` is on a step drawn at random, so audits correct the steps that nobody
checked. Any other verdict is feedback. People choose when to give it, so it corrects only its own
step. It can still show that the judge errs, which widens the range of a comparison.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from ...history.ranges import DEVIATIONS
from ...history.results import PASS_MARK
from .attempts import RecordedAttempt

_Stratum = tuple[str, bool]  # an agent, and whether the judge passed its work

# A judge errs more with some agents than others. The rate for all counts as this many audits.
_BORROWED = 4.0
# One more audit with the widest possible variance, so that a few that agree prove nothing.
_DOUBT = 0.25
# With no audit, each error that feedback reports may stand for this many that nobody reported.
# Without such a bound, one complaint would cast doubt on any number of steps.
_MOST_UNREPORTED = 9.0


@dataclass(slots=True)
class _AuditSums:
    """A change is a later verdict less the judge's score. A share is a step's part of its task."""

    unchecked: float = 0.0  # the shares of steps that have only the judge's score
    audited: int = 0
    change: float = 0.0  # by audits
    squares: float = 0.0
    feedback: float = 0.0  # the shares of steps that have it
    feedback_change: float = 0.0  # each times its share

    def add(self, other: "_AuditSums") -> None:
        self.unchecked += other.unchecked
        self.audited += other.audited
        self.change += other.change
        self.squares += other.squares
        self.feedback += other.feedback
        self.feedback_change += other.feedback_change

    @property
    def scatter(self) -> float:
        return max(self.squares - self.change**2 / (self.audited or 1), 0.0)

    @property
    def reach(self) -> float:
        """How far `correction` moves with the rate."""
        return self.unchecked + min(self.feedback / 2, self.unchecked)

    def rate(self, prior: float) -> float:
        return (self.change + _BORROWED * prior) / (self.audited + _BORROWED)

    def correction(self, rate: float) -> float:
        """To the unchecked steps. Feedback may shrink it, but never turns it around."""
        plain = rate * self.unchecked
        return plain - min(max(self.overlap(rate), -abs(plain)), abs(plain)) / 2

    def overlap(self, rate: float) -> float:
        """What feedback found beyond the audits' rate, which a correction might count again.

        A step takes only its first verdict. Audits that come before the feedback are a sample of
        all steps, so all of this would count twice. Those that come after it miss the steps with
        feedback, so none would. The records do not say which, so half is taken, give or take half.
        """
        return self.feedback_change - rate * self.feedback


class Audit:
    def __init__(self) -> None:
        self._sums: defaultdict[_Stratum, _AuditSums] = defaultdict(_AuditSums)
        self.judged = self.audited = self.overturned = 0
        self.feedback = self.disputed = 0  # judged steps that have it, and where it overturned
        self.feedback_only = 0  # steps that no judge scored
        self._shares = 0.0

    def add(self, attempt: RecordedAttempt, share: float) -> None:
        """`share` is what its score counts for, in whole tasks."""
        first, later = attempt.first_score, attempt.later_score
        if first is None or not attempt.is_of_run:
            self.feedback_only += later is not None and not attempt.is_audit
            return
        sums = self._sums[attempt.agent_id, first >= PASS_MARK]
        self.judged += 1
        self._shares += share
        if later is None:
            sums.unchecked += share
            return
        change, is_overturned = later - first, (first >= PASS_MARK) != (later >= PASS_MARK)
        if attempt.is_audit:
            sums.add(_AuditSums(audited=1, change=change, squares=change**2))
            self.audited += 1
            self.overturned += is_overturned
        else:
            sums.add(_AuditSums(feedback=share, feedback_change=share * change))
            self.feedback += 1
            self.disputed += is_overturned

    def merge(self, other: "Audit") -> None:
        for stratum, sums in other._sums.items():
            self._sums[stratum].add(sums)
        self.judged += other.judged
        self.audited += other.audited
        self.overturned += other.overturned
        self.feedback += other.feedback
        self.disputed += other.disputed
        self.feedback_only += other.feedback_only
        self._shares += other._shares

    def correction(self, whole: "Audit") -> float:
        """What to add to the sum of scores of this part of the `whole`."""
        return sum(sums.correction(rate) for sums, rate in self._rates(whole))

    def margin(self) -> float:
        """Half the 90% range of the correction: the error of each rate, and the steps' own luck."""
        variance = 0.0
        for side, strata in self._sides():
            if not side.audited:
                continue
            weights = [(s, s.reach / (s.audited + _BORROWED)) for s in strata.values()]
            pooled = _BORROWED * sum(weight for _, weight in weights) / side.audited
            usual = (side.scatter + _DOUBT) / side.audited
            for sums, weight in weights:
                noise = (sums.scatter + _BORROWED * usual) / (sums.audited + _BORROWED)
                # An agent that is seldom audited may differ from the rest.
                apart = _BORROWED * weight**2 * (1 - sums.audited / side.audited)
                variance += noise * (sums.audited * (weight + pooled) ** 2 + apart + sums.unchecked)
        overlap = sum(min(abs(s.overlap(rate)), s.unchecked) for s, rate in self._rates(self))
        return DEVIATIONS * math.sqrt(variance) + overlap / 2

    @property
    def known_error(self) -> float:
        """How far later verdicts have moved the mean of the judge's scores, either way."""
        found = sum(sums.change + sums.feedback_change for sums in self._sums.values())
        return abs(found + self.correction(self)) / (self._shares or 1.0)

    @property
    def possible_error(self) -> float:
        """How much further that mean may be off, where feedback shows errors and no audit does."""
        return sum(
            abs(side.feedback_change) * min(side.unchecked / side.feedback, _MOST_UNREPORTED)
            for side, _ in self._sides()
            if side.feedback and not side.audited
        ) / (self._shares or 1.0)

    def _rates(self, whole: "Audit") -> Iterator[tuple[_AuditSums, float]]:
        """A part is corrected by its own audits first, and then at the whole's rate."""
        rates = {
            stratum: sums.rate(side.change / side.audited)
            for side, strata in whole._sides()
            if side.audited
            for stratum, sums in strata.items()
        }
        for stratum, sums in self._sums.items():
            if (rate := rates.get(stratum)) is not None:
                yield sums, rate if self.judged == whole.judged else sums.rate(rate)

    def _sides(self) -> Iterator[tuple[_AuditSums, dict[_Stratum, _AuditSums]]]:
        """The work that the judge passed, and the work that it failed."""
        for passed in (True, False):
            side, strata = _AuditSums(), {k: s for k, s in self._sums.items() if k[1] == passed}
            for sums in strata.values():
                side.add(sums)
            yield side, strata
