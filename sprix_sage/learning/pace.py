"""What an attempt has used so far, in money or in time, says about what it has left.

Its total is log-normal around the forecast: nearly always as narrowly as its agent's bills, and
now and then far more widely. So twice the forecast means little, and twenty times means much.
"""

import math
from typing import NamedTuple

# One attempt in twenty is astray, and its total is then easily fivefold off.
_ASTRAY, _ASTRAY_SPREAD = 0.05, 1.5
# Starting up takes about this share of the work, and shows as no progress at all.
_START_UP = 0.05
# How unevenly work advances: the log error of a total that is extrapolated from halfway.
_UNEVENNESS = 0.25
# Past this multiple of the forecast every decision is the same, and the tails would underflow.
_MOST_USED = 1e9


class Pace(NamedTuple):
    left: float  # as a multiple of the forecast
    excess: float  # of the total over a usual one, in standard deviations of log bills


def pace(used: float, fraction: float | None, spread: float) -> Pace:
    """`used` is a multiple of the forecast, and `spread` the deviation of the agent's log bills."""
    if used <= 0.0 or fraction == 1.0:
        return Pace(1.0 - (fraction or 0.0), 0.0)
    bounded = min(used, _MOST_USED)
    odds = left = excess = 0.0
    for chance, width in ((1.0 - _ASTRAY, spread), (_ASTRAY, _ASTRAY_SPREAD)):
        if fraction:
            likelihood, own_left, log_total = _extrapolated(bounded, fraction, width)
        else:
            likelihood, own_left, log_total = _outlasted(bounded, width)
        odds += chance * likelihood
        left += chance * likelihood * own_left
        excess += chance * likelihood * (log_total / spread + spread / 2.0)
    if not odds:  # so far ahead of its forecast that nothing foresaw it
        return Pace(used * (1.0 - (fraction or 0.0)), 0.0)
    return Pace(left / odds * used / bounded, max(excess / odds, 0.0))


def _extrapolated(used: float, fraction: float, width: float) -> tuple[float, float, float]:
    """Given the fraction done: its likelihood, what is left, and the expected log of the total."""
    done = (fraction + _START_UP) / (1.0 + _START_UP)
    noise, variance = _UNEVENNESS**2 * (1.0 - done) / done, width**2
    error = math.log(used / done) + (variance - noise) / 2.0
    believed = variance / (variance + noise)
    log_total = believed * error - variance / 2.0
    likelihood = math.exp(-(error**2) / (2.0 * (variance + noise))) / math.sqrt(variance + noise)
    return likelihood, (1.0 - fraction) * math.exp(log_total + believed * noise / 2.0), log_total


def _outlasted(used: float, width: float) -> tuple[float, float, float]:
    """The same, given only that the attempt has not ended yet."""
    z = math.log(used) / width + width / 2.0
    likelihood = _tail(z)
    if not likelihood:
        return 0.0, 0.0, 0.0
    hazard = math.exp(-z * z / 2.0) / math.sqrt(math.tau) / likelihood
    left = max(_tail(z - width) / likelihood - used, 0.0)
    return likelihood, left, width * (hazard - width / 2.0)


def _tail(z: float) -> float:
    return math.erfc(z / math.sqrt(2.0)) / 2.0
