"""Whether an attempt's pace shows that its agent has slowed down for everyone."""

import math

from ..core import Core
from .attempt import Attempt

# Less of its work than this is mostly starting up, and says nothing of an attempt's pace.
_TELLING_PART = 0.1
# An attempt is slow if it takes half as long again as usual, and is this many deviations over its
# agent's usual times. About one ordinary attempt in twenty is.
_SLOW, _SLOW_DEVIATIONS = 1.5, 1.5


def slowness_shown(attempt: Attempt, foreseen: float, core: Core) -> float | None:
    """Its time as a multiple of the usual: 1 if it is ordinary, and None if that is not known yet.

    `foreseen` is the slowness that its forecast allowed for.
    """
    estimate, part = attempt.estimate, attempt.fraction or 0.0
    is_comparable = attempt.is_timed and estimate.latency_ms and not attempt.is_resumed
    if not is_comparable or part < _TELLING_PART:
        return None
    slowness = foreseen * attempt.worked_ms(attempt.heard_ms) / part / estimate.latency_ms
    usual = core.forecast(attempt.requirement, estimate) if slowness > _SLOW else None
    is_slow = usual and math.log(slowness) > _SLOW_DEVIATIONS * usual.latency.bills.spread
    return slowness if is_slow else 1.0
