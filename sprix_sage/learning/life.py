"""The life table: how much time or money an agent's attempts have used, and how they then ended.

An attempt that was cut short is censored. It shows that attempts get that far, and is no failure.
"""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from functools import lru_cache
from operator import itemgetter
from typing import NamedTuple

from ..model.checks import MAX_AMOUNT, MIN_AMOUNT
from ..model.fields import Amount, Count, Fraction, Total
from ..model.value import quickly

# An amount joins a row that is at most this many times as long. Past so many rows, the two closest
# become one.
_SAME_ROW, _MOST_ROWS = 1.15, 20
# Amounts that differ by less than this factor are equal, but for rounding and a clock's last digit.
_ROUNDING = 1.001
# All counts are halved at this many attempts. A long memory keeps the rare late ones in view.
_MEMORY = 2_000.0
# A forecast wanders by about an eighth of its amounts' coefficient of variation. It says that a
# step is longer or shorter than usual only if off by this much of that, or by the factor after it.
_WANDERING, _WIDEST_WANDERING = 0.6, math.log(2.5)
# Length is believed to foretell the score only as far as the square of its z-score exceeds this.
_CHANCE_ASSOCIATION = 4.0
# Past every attempt on record, one is expected to go on for as long again as it is past them, and
# for this many deviations of its log amounts besides.
_SCATTER = 0.6
# One attempt runs on after as many cut-offs as there are attempts to vouch for them, within these
# bounds. It runs until well past the longest that ended, or to so many times the last cut-off.
_FEWEST_CUTS, _MOST_CUTS, _REACH = 3, 20, 10.0
# An attempt that got this many times as far as a cut-off, and had not ended, vouches for it too.
_WELL_PAST = 2.0
# A hard step shows in an attempt's length. So among attempts of one length, it lowers the log odds
# of a pass by only this share of what it does over all lengths.
_BEYOND_LENGTH = 0.5
# A score under this bears a cut-off out.
_POOR = 0.5

_longest = itemgetter(0)


class LifeRow(NamedTuple):
    """The attempts that stopped at about one amount."""

    longest: Total  # the most that any of them used
    ended: Amount = 0.0
    judged: Amount = 0.0  # those of them that had a score
    passed: Amount = 0.0  # the sum of those scores
    cut: Amount = 0.0  # cut short here, and so not among those that ended
    other: Total = 0.0  # the sum of their money or time, as multiples of what was forecast

    def plus(self, row: "LifeRow") -> "LifeRow":
        longest, ended, judged, passed, cut, other = self
        sums = ended + row[1], judged + row[2], passed + row[3], cut + row[4], other + row[5]
        return quickly(LifeRow, (longest, *sums))


class LifePoint(NamedTuple):
    """One row as a forecast. Its two shares are of all the passes, and of all the failures."""

    amount: float
    passes: float
    failures: float


class Curve(NamedTuple):
    """When attempts end if none is cut short, by the Kaplan-Meier estimate."""

    points: Sequence[LifePoint]
    is_telling: bool  # whether an attempt's length has foretold its score
    metered: float  # the share of the other measure that grows with this one
    attempts: float
    score: float  # the mean of all of them

    def on_a_step_of(self, quality: float) -> "Curve":
        """For a step that is harder than usual, on which passes are both fewer and later."""
        usual = self.score
        if not (self.is_telling and 0.0 < quality < usual < 1.0):
            return self
        odds = (quality / (1.0 - quality) * (1.0 - usual) / usual) ** _BEYOND_LENGTH
        ends = []
        for amount, passes, failures in self.points:
            passing = odds * usual * passes
            score = passing and passing / (passing + (1.0 - usual) * failures)
            ends.append((amount, quality * passes + (1.0 - quality) * failures, score))
        kept = quality / (sum([share * score for _, share, score in ends]) or 1.0)
        ends = [(amount, share, min(kept * score, 1.0)) for amount, share, score in ends]
        return self._replace(points=_points_of(ends), score=quality)

    def ahead(self, used: float) -> Sequence[LifePoint]:
        return self.points[bisect_right(self.points, used * _ROUNDING, key=_longest) :]

    def quality_after(self, used: float, quality: float) -> float:
        """What to expect of an attempt that has got so far, if `quality` was expected at first."""
        if not self.is_telling:
            return quality
        ahead = self.ahead(used) or self.points[-1:]
        passing = quality * sum([point.passes for point in ahead])
        failing = (1.0 - quality) * sum([point.failures for point in ahead])
        return passing / (passing + failing) if passing else 0.0


class LifeTable(NamedTuple):
    """Of one agent on one skill, in time or in money. Amounts are for a step of usual length."""

    rows: tuple[LifeRow, ...] = ()
    attempts: Amount = 0.0
    mean: Total = 0.0  # of the attempts' totals, with an estimate for each that was cut short
    variance: Total = 0.0
    cuts: Count = 0  # since an attempt last ran on and bore them out
    last_cut: Total = 0.0
    association: Fraction = 0.0  # how much of the difference between rows' scores is not luck

    @property
    def curve(self) -> Curve:
        return _curve_of(self.rows, self.association)

    def scale(self, forecast: float | None) -> float:
        """How many times the usual length a step is, if this much is forecast for it."""
        if not forecast or forecast == self.mean or min(forecast, self.mean) < MIN_AMOUNT:
            return 1.0
        wandering = min(_WANDERING * math.sqrt(self.variance) / self.mean, _WIDEST_WANDERING)
        scale = forecast / self.mean
        return 1.0 if abs(math.log(scale)) <= wandering else scale

    def left_after(self, used: float, quality: float, forecast: float, spread: float) -> float:
        """What an attempt that has got so far is expected to use yet. `quality` is as at first."""
        longest = max(self.rows[-1].longest, forecast) if self.rows else forecast
        unseen = max(forecast - used, max(used - longest, 0.0) + _SCATTER * spread * used)
        # Beside those on record, one attempt is taken to be unlike any of them.
        curve, left, weight = self.curve, unseen, 1.0
        for amount, passes, failures in curve.ahead(used):
            attempts = curve.attempts * (quality * passes + (1.0 - quality) * failures)
            left, weight = left + attempts * (amount - used), weight + attempts
        return left / weight

    def record_after(self, used: float) -> tuple[float, float]:
        """Of the judged attempts that ended later than this: how many passed, and their number."""
        later = [row for row in self.rows if row.longest > used * _ROUNDING]
        return sum([row.passed for row in later]), sum([row.judged for row in later])

    def lets_run_on(self, used: float) -> bool:
        """Whether it is time to see a late attempt out. Only that can show a cut-off wrong.

        Each cut-off adds one to `cuts`. Once they outnumber the attempts that were seen to go
        further, attempts run on, until one of them fails or hangs and so sets `cuts` back to 0.
        """
        if self.cuts < _FEWEST_CUTS:
            return False
        longest = max([row.longest for row in self.rows if row.ended], default=0.0)
        if used > max(_REACH * self.last_cut, _WELL_PAST * longest):
            return False
        ended = sum([row.ended for row in self.rows if row.longest > self.last_cut * _ROUNDING])
        hung = sum([row.cut for row in self.rows if row.longest > self.last_cut * _WELL_PAST])
        return self.cuts >= min(ended + hung, _MOST_CUTS)

    def with_ended(self, amount: float, score: float | None, other: float) -> "LifeTable":
        """With an attempt that ran to its end. A late one that passes lets the next run on too."""
        is_late = amount > self.last_cut * _ROUNDING
        cuts = 0 if is_late and (score is None or score < _POOR) else self.cuts
        row = amount, 1.0, float(score is not None), score or 0.0, 0.0, other
        return self._with(quickly(LifeRow, row), amount, cuts, self.last_cut)

    def with_cut(self, amount: float, total: float) -> "LifeTable":
        """With an attempt that was cut short at `amount`, and was on its way to `total`."""
        row = LifeRow(amount, cut=1.0)
        if self.lets_run_on(self.last_cut) and amount > self.last_cut * _WELL_PAST:
            return self._with(row, total, 0, self.last_cut)  # it ran on, and did not end
        return self._with(row, total, self.cuts + 1, amount)

    def _with(self, new: LifeRow, total: float, cuts: int, last_cut: float) -> "LifeTable":
        amount, rows = new.longest, list(self.rows)
        if not MIN_AMOUNT <= amount <= MAX_AMOUNT:
            return self
        at = bisect_left(rows, amount / _ROUNDING, key=_longest)
        if new.cut and at and amount <= rows[at - 1].longest * _SAME_ROW:
            rows[at - 1] = rows[at - 1].plus(new)  # it outlasted that row, and no other
        elif at < len(rows) and rows[at].longest <= amount * (_ROUNDING if new.cut else _SAME_ROW):
            rows[at] = rows[at].plus(new)
        else:
            rows.insert(at, new)
            if len(rows) > _MOST_ROWS:
                at = min(range(_MOST_ROWS), key=lambda n: rows[n + 1].longest / rows[n].longest)
                rows[at : at + 2] = [rows[at + 1].plus(rows[at])]
        count, error = self.attempts + 1.0, min(total, MAX_AMOUNT) - self.mean
        variance = (self.variance + error * error / count) * (1.0 - 1.0 / count)
        mean = self.mean + error / count
        if count >= _MEMORY:
            count, rows = count / 2.0, [LifeRow(r[0], *[x / 2.0 for x in r[1:]]) for r in rows]
        association = _association(rows) if len(rows) > 1 else 0.0
        return quickly(LifeTable, (tuple(rows), count, mean, variance, cuts, last_cut, association))


NO_LIFE_TABLE = LifeTable()


@lru_cache(512)  # a decision reads the same few tables as the last, and one of them has changed
def _curve_of(rows: tuple[LifeRow, ...], believed: float) -> Curve:
    at_risk = attempts = sum([row.ended + row.cut for row in rows])
    judged_later = sum([row.judged for row in rows])
    passed_later = sum([row.passed for row in rows])
    usual = (passed_later + 0.5) / (judged_later + 1.0)
    surviving, ends = 1.0, []
    for longest, ended, judged, passed, cut, _ in rows:
        # Each row leans on the later ones, and those on the usual score, by one attempt in all.
        later = (passed_later + usual) / (judged_later + 1.0)
        if ended:
            lean = (judged or 1.0) / max(judged_later, 1.0)
            score = (passed + lean * later) / (judged + lean)
            share = surviving * min(ended / at_risk, 1.0) if at_risk > 0.0 else surviving
            ends.append((longest, share, usual + believed * (score - usual)))
            surviving -= share
        at_risk -= ended + cut
        passed_later, judged_later = max(passed_later - passed, 0.0), judged_later - judged
    if rows and rows[-1].cut and surviving > 0.0:  # nothing is known of how the longest would end
        ends.append((_WELL_PAST * rows[-1].longest, surviving, ends[-1][2] if ends else usual))
    mean = sum([share * score for _, share, score in ends]) / (sum([e[1] for e in ends]) or 1.0)
    metered = _metered(rows) if believed else 0.0
    return Curve(_points_of(ends), believed > 0.0, metered, attempts, mean)


def _points_of(ends: Sequence[tuple[float, float, float]]) -> list[LifePoint]:
    """From each row's amount, its share of all attempts, and their mean score."""
    passes = sum([share * score for _, share, score in ends]) or 1.0
    failures = sum([share * (1.0 - score) for _, share, score in ends]) or 1.0
    return [
        quickly(LifePoint, (amount, share * score / passes, share * (1.0 - score) / failures))
        for amount, share, score in ends
    ]


def _association(rows: Sequence[LifeRow]) -> float:
    """By a test of trend in the scores over the ranks of their amounts, shrunk toward none."""
    judged = passed = squares = products = 0.0
    for _, _, count, scores, _, _ in rows:
        rank = judged + count / 2.0
        judged, passed = judged + count, passed + scores
        squares, products = squares + count * rank * rank, products + scores * rank
    usual = (passed + 0.5) / (judged + 1.0)
    luck = _CHANCE_ASSOCIATION * usual * (1.0 - usual) * (squares - judged**3 / 4.0)
    found = (products - passed * judged / 2.0) ** 2
    return 1.0 - luck / found if found > luck > 0.0 else 0.0


def _metered(rows: Sequence[LifeRow]) -> float:
    """By least squares: 0 for a flat price, which a cut-off does not save, and 1 for a meter."""
    count = sum([row.ended for row in rows]) or 1.0
    mean = sum([row.ended * row.longest for row in rows]) / count or 1.0
    squares = sum([row.ended * (row.longest / mean - 1.0) ** 2 for row in rows])
    products = sum([row.other * (row.longest / mean - 1.0) for row in rows])
    other = sum([row.other for row in rows]) / count
    return min(max(products / (squares * other), 0.0), 1.0) if squares * other else 0.0
