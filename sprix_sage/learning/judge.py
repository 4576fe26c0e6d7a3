"""How much bad work the judge lets through, as later verdicts show."""

from typing import NamedTuple

from ..model.fields import Amount

# The judge is never taken to miss more bad work than it catches, however the sample looks.
_MOST_MISSED = 1.0


class Audits(NamedTuple):
    """Sums of scores, over all the tries that a run's judge has scored."""

    passed: Amount = 0.0
    failed: Amount = 0.0  # of one less the score
    # Over those that a later verdict has scored again.
    audited: Amount = 0.0  # as the judge scored them
    upheld: Amount = 0.0  # as that verdict did

    def judged(self, score: float, weight: float) -> "Audits":
        passed, failed, audited, upheld = self
        return Audits(passed + weight * score, failed + weight * (1.0 - score), audited, upheld)

    def revised(self, former: float, score: float, weight: float) -> "Audits":
        passed, failed, audited, upheld = self
        return Audits(passed, failed, audited + weight * former, upheld + weight * score)

    @property
    def missed(self) -> float:
        """The failures that the judge passes, for each one that it catches."""
        overturned = self.audited - self.upheld
        if not 0.0 < overturned < self.upheld:  # verdicts that are mostly complaints are no sample
            return 0.0
        rate = overturned / (self.audited + 1.0)
        return min(rate * self.passed / (self.failed + 1.0), _MOST_MISSED)

    @property
    def unreported(self) -> float:
        """Those of them that no later verdict will tell of."""
        missed = self.missed
        return missed and missed * max(1.0 - self.audited / self.passed, 0.0)


NO_AUDITS = Audits()
