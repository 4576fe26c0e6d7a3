"""An attempt that has outlasted most of its agent's good results: when to look, what to expect."""

from ..core import Core
from ..learning.timings import Lag
from ..model.checks import MAX_AMOUNT
from ..model.decision import StepEstimate
from .attempt import Attempt


def lags_after_ms(core: Core, name: str, estimate: StepEstimate) -> float | None:
    usual = core.forecast(name, estimate)
    after = usual.timings.lags_after() if usual else None
    return after and min(after * estimate.latency_ms, MAX_AMOUNT)


def lag_of(core: Core, attempt: Attempt, now_ms: float) -> Lag | None:
    """Only the time is evidence here, so an attempt that reports its progress never lags."""
    if attempt.fraction is not None or not attempt.is_timed:
        return None
    usual = core.forecast(attempt.requirement, attempt.estimate)
    if not (usual and usual.latency.expected):
        return None
    return usual.timings.lag(attempt.worked_ms(now_ms) / usual.latency.expected)
