"""What a record says of the chance that a score meets the pass mark."""

import math
from typing import NamedTuple

from ..model.fields import Amount, Fraction
from .beliefs import chance_of, probit
from .scores import MEMORY

# Marks are read within this of 0 and 1, past which a record's mean and spread say nothing.
_FINEST_MARK = 0.005
# About one score in ten falls this many standard deviations short of its agent's usual work.
_POOR_DEVIATIONS = 1.25
# A poor score under this is as good as 0: the record is one of pass or fail, or nearly.
_LEAST_POOR_SCORE = 0.05
# Cantelli's bound on a poor score's chance is exact for pass or fail. For steady scores, a normal
# tail is about this share of it.
_STEADY_TAIL = 0.25
# Scores are counted by the hundredth, which is as finely as anyone sets a mark.
_GRADES = 100
# Beside those counts, the normal curve weighs as much as this many scores.
_CURVE_WEIGHT = 2.0


class Grade(NamedTuple):
    score: Fraction  # the latest of those that are counted together
    weight: Amount


Grades = tuple[Grade, ...]


def graded(grades: Grades, score: float, weight: float, former: float | None) -> Grades:
    """With one more score, in place of any `former` one. Passes and fails alone need no count."""
    if not grades and score in (0.0, 1.0):
        return grades
    counts = {_place(grade.score): grade for grade in grades}
    if former is not None and (gone := counts.pop(_place(former), None)) and gone.weight > weight:
        counts[_place(former)] = Grade(gone.score, gone.weight - weight)
    alike = counts.get(_place(score))
    counts[_place(score)] = Grade(score, weight + (alike.weight if alike else 0.0))
    kept = MEMORY / max(sum(grade.weight for grade in counts.values()), MEMORY)
    return tuple([Grade(each, kept * count) for each, count in sorted(counts.values())])


def _place(score: float) -> int:
    return int(round(score * _GRADES, 6))  # since 0.29 * 100 is just under 29


def skew(mark: float | None, grades: Grades, dispersion: float) -> float:
    """How much more often its scores have failed than a normal curve says, in probits.

    A rubric's scores are few and lumpy, and many may lie on the mark itself.
    """
    if not (mark and grades) or dispersion >= 1.0:
        return 0.0
    count = sum(weight for _, weight in grades)
    mean = count and sum(score * weight for score, weight in grades) / count
    expected = chance_of(_shortfall(mark, mean, dispersion))
    failed = sum(weight for score, weight in grades if score < mark)
    return probit((failed + _CURVE_WEIGHT * expected) / (count + _CURVE_WEIGHT)) - probit(expected)


def against(
    mark: float | None, mean: float, dispersion: float, skewed: float = 0.0
) -> tuple[float, float]:
    """The score to expect, counting one that fails as 0, and the chance that it fails.

    A zero always fails. With a `mark`, so does any score under it.
    """
    varies = dispersion * (1.0 - mean)
    zero = varies and varies / (varies + mean)  # Cantelli's bound, exact for pass or fail
    if not mark or dispersion >= 1.0:
        return mean, zero
    failure = max(chance_of(_shortfall(mark, mean, dispersion) + skewed), zero)
    return max(mean - (failure - zero) * min(mean, mark), 0.0), failure


def _shortfall(mark: float, mean: float, dispersion: float) -> float:
    # Scores are taken as normal in probits. This width gives them their variance.
    width = math.sin(math.pi / 2.0 * dispersion)
    bar = probit(min(max(mark, _FINEST_MARK), 1.0 - _FINEST_MARK)) * math.sqrt(1.0 - width)
    return (bar - probit(mean)) / math.sqrt(width)


def poor_score(mean: float, dispersion: float) -> tuple[float, float]:
    """About the worst score that the record makes likely, and its chance."""
    variance = dispersion * mean * (1.0 - mean)
    fall = max(_POOR_DEVIATIONS * math.sqrt(variance), dispersion * mean)
    is_steady = mean - fall >= _LEAST_POOR_SCORE
    fall = fall if is_steady else mean
    chance = variance and variance / (variance + fall * fall)
    return mean - fall, chance * _STEADY_TAIL if is_steady else chance
