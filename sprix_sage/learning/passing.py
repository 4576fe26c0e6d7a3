"""What a record says of the chance that a score meets the pass mark."""

import math

from .beliefs import chance_of, probit

# Marks are read within this of 0 and 1, past which a record's mean and spread say nothing.
_FINEST_MARK = 0.005
# About one score in ten falls this many standard deviations short of its agent's usual work.
_POOR_DEVIATIONS = 1.25
# A poor score under this is as good as 0: the record is one of pass or fail, or nearly.
_LEAST_POOR_SCORE = 0.05
# Cantelli's bound on a poor score's chance is exact for pass or fail. For steady scores, a normal
# tail is about this share of it.
_STEADY_TAIL = 0.25


def against(mark: float | None, mean: float, dispersion: float) -> tuple[float, float]:
    """The score to expect, counting one that fails as 0, and the chance that it fails.

    A zero always fails. With a `mark`, so does any score under it.
    """
    varies = dispersion * (1.0 - mean)
    zero = varies and varies / (varies + mean)  # Cantelli's bound, exact for pass or fail
    if not mark or dispersion >= 1.0:
        return mean, zero
    # Scores are taken as normal in probits. This width gives them their variance.
    width = math.sin(math.pi / 2.0 * dispersion)
    bar = probit(min(max(mark, _FINEST_MARK), 1.0 - _FINEST_MARK)) * math.sqrt(1.0 - width)
    failure = max(chance_of((bar - probit(mean)) / math.sqrt(width)), zero)
    return max(mean - (failure - zero) * min(mean, mark), 0.0), failure


def poor_score(mean: float, dispersion: float) -> tuple[float, float]:
    """About the worst score that the record makes likely, and its chance."""
    variance = dispersion * mean * (1.0 - mean)
    fall = max(_POOR_DEVIATIONS * math.sqrt(variance), dispersion * mean)
    is_steady = mean - fall >= _LEAST_POOR_SCORE
    fall = fall if is_steady else mean
    chance = variance and variance / (variance + fall * fall)
    return mean - fall, chance * _STEADY_TAIL if is_steady else chance
