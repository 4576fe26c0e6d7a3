"""Means with 95% intervals. The seed is the unit, since tasks within a seed are not independent."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import fmean, stdev

# Student's t at 97.5%, by degrees of freedom. Between entries the wider one is used.
_T_QUANTILES = {
    1: 12.706,
    2: 4.303,
    3: 3.182,
    4: 2.776,
    5: 2.571,
    6: 2.447,
    7: 2.365,
    8: 2.306,
    9: 2.262,
    14: 2.145,
    19: 2.093,
    29: 2.045,
    49: 2.010,
    99: 1.984,
}


@dataclass(frozen=True)
class Estimate:
    mean: float
    margin: float | None  # half of the interval; one seed gives none
    by_seed: tuple[float, ...]


def estimate(by_seed: Iterable[float]) -> Estimate:
    values = tuple(by_seed)
    if len(values) == 1:
        return Estimate(values[0], None, values)
    quantile = _T_QUANTILES[max(freedom for freedom in _T_QUANTILES if freedom < len(values))]
    return Estimate(fmean(values), quantile * stdev(values) / math.sqrt(len(values)), values)


def difference(first: Estimate, second: Estimate) -> Estimate:
    """Paired by seed, so that the luck which both met cancels out."""
    return estimate(a - b for a, b in zip(first.by_seed, second.by_seed, strict=True))
