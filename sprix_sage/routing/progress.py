"""What a reported fraction says about how much an attempt has left, in money or in time.

Its total is log-normal around the forecast: nearly always as narrowly as its agent's past amounts,
and now and then far more widely. An attempt that reports no fraction is read from a life table.
"""

import math

# One attempt in twenty is astray, and its total is then easily fivefold off.
_ASTRAY, _ASTRAY_SPREAD = 0.05, 1.5
# Starting up takes about this share of the work, and shows as no progress at all.
_START_UP = 0.05
# How unevenly work advances: the log error of a total that is extrapolated from halfway.
_UNEVENNESS = 0.25
# Past this multiple of the forecast every decision is the same, and the tails would underflow.
_MOST_USED = 1e9


def left_after(used: float, fraction: float, spread: float) -> float:
    """`used` and the result are multiples of the forecast. `spread` is a deviation of logs."""
    if fraction == 1.0:
        return 0.0
    bounded, done = min(used, _MOST_USED), (fraction + _START_UP) / (1.0 + _START_UP)
    noise, odds, total = _UNEVENNESS**2 * (1.0 - done) / done, 0.0, 0.0
    for chance, variance in ((1.0 - _ASTRAY, spread**2), (_ASTRAY, _ASTRAY_SPREAD**2)):
        error, both = math.log(bounded / done) + (variance - noise) / 2.0, variance + noise
        likelihood = chance * math.exp(-(error**2) / (2.0 * both)) / math.sqrt(both)
        odds += likelihood
        total += likelihood * math.exp(variance / both * (error + noise / 2.0) - variance / 2.0)
    # With no odds, it is so far ahead of its forecast that nothing foresaw it.
    return (1.0 - fraction) * (total / odds * used / bounded if odds else used)
