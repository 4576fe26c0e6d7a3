"""How far to believe the judge, by the steps that have a later verdict too."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from ...history.ranges import DEVIATIONS
from ...history.results import PASS_MARK
from .attempts import RecordedAttempt

_Stratum = tuple[str, bool]  # an agent, and whether the judge passed its work

# A judge errs more with some agents than others. The rate for all counts as this many verdicts.
_BORROWED = 4.0
# One more verdict with the widest possible variance, so that a few that agree prove nothing.
_DOUBT = 0.25
# No judge in use is wrong this often, so such verdicts were sent because it was.
_PICKED = 0.8


@dataclass(slots=True)
class _AuditSums:
    unaudited: float = 0.0  # steps with only the judge's score, each by its share of its task
    audited: int = 0
    change: float = 0.0  # later verdicts, less the judge's
    squares: float = 0.0

    def add(self, other: "_AuditSums") -> None:
        self.unaudited += other.unaudited
        self.audited += other.audited
        self.change += other.change
        self.squares += other.squares

    @property
    def scatter(self) -> float:
        return max(self.squares - self.change**2 / (self.audited or 1), 0.0)

    def rate(self, prior: float) -> float:
        return (self.change + _BORROWED * prior) / (self.audited + _BORROWED)


class Audit:
    def __init__(self) -> None:
        self._sums: defaultdict[_Stratum, _AuditSums] = defaultdict(_AuditSums)
        self.judged = self.audited = self.overturned = self._complaints = 0

    def add(self, attempt: RecordedAttempt, share: float) -> None:
        """`share` is what its score counts for, in whole tasks."""
        first, later = attempt.first_score, attempt.later_score
        if first is None or not attempt.is_of_run:
            return
        sums = self._sums[attempt.agent_id, first >= PASS_MARK]
        self.judged += 1
        if later is None:
            sums.unaudited += share
            return
        sums.add(_AuditSums(0.0, 1, later - first, (later - first) ** 2))
        self.audited += 1
        self.overturned += (first >= PASS_MARK) != (later >= PASS_MARK)
        self._complaints += later < PASS_MARK

    def merge(self, other: "Audit") -> None:
        for kind, sums in other._sums.items():
            self._sums[kind].add(sums)
        self.judged += other.judged
        self.audited += other.audited
        self.overturned += other.overturned
        self._complaints += other._complaints

    @property
    def one_sided(self) -> str | None:
        """Verdicts that are all of one kind are no sample: nobody may be sending the other."""
        if not self.audited or (0 < self._complaints < self.audited and not self._is_picked):
            return None
        return "complaints" if 2 * self._complaints >= self.audited else "praise"

    @property
    def _is_picked(self) -> bool:
        return self.overturned >= _PICKED * (self.audited + 1)

    def rates(self) -> dict[_Stratum, float]:
        """What to add to a score that only the judge has given."""
        if self.one_sided:
            return {}
        return {
            kind: sums.rate(side.change / side.audited)
            for side, kinds in self._sides()
            for kind, sums in kinds.items()
        }

    def correction(self, whole: "Audit") -> float:
        """To the sum of scores of a part of the `whole`, whose own verdicts count first."""
        rates = {} if self._is_picked else whole.rates()
        is_whole = self.judged == whole.judged
        return sum(
            sums.unaudited * (rates[kind] if is_whole else sums.rate(rates[kind]))
            for kind, sums in self._sums.items()
            if kind in rates
        )

    def margin(self) -> float:
        """Half the 90% range of the correction: the error of each rate, and the steps' own luck."""
        variance = 0.0
        for side, kinds in self._sides():
            says = [(s, s.unaudited / (s.audited + _BORROWED)) for s in kinds.values()]
            pooled = _BORROWED * sum(say for _, say in says) / side.audited
            usual = (side.scatter + _DOUBT) / side.audited
            for sums, say in says:
                noise = (sums.scatter + _BORROWED * usual) / (sums.audited + _BORROWED)
                # An agent that is seldom audited may differ from the rest.
                apart = _BORROWED * say**2 * (1 - sums.audited / side.audited)
                variance += noise * (sums.audited * (say + pooled) ** 2 + apart + sums.unaudited)
        return DEVIATIONS * math.sqrt(variance)

    def _sides(self) -> Iterable[tuple[_AuditSums, dict[_Stratum, _AuditSums]]]:
        """The work that the judge passed and the work that it failed, if any of it was audited."""
        for passed in (True, False):
            side, kinds = (
                _AuditSums(),
                {k: sums for k, sums in self._sums.items() if k[1] == passed},
            )
            for sums in kinds.values():
                side.add(sums)
            if side.audited:
                yield side, kinds
