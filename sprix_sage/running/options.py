"""How a run was asked to behave. None of it changes."""

from dataclasses import dataclass

from ..model.fields import Amount, AtLeastOne, Fraction, Positive
from ..model.value import Value


@dataclass(frozen=True, slots=True)
class Options(Value):
    stall_after_ms: Positive | None
    accept_score: Fraction
    max_attempts: AtLeastOne
    retry_in_place: bool
    stop_at_limits: bool = False
    judge_cost: Amount = 0.0
    has_pool: bool = False

    _label = "TaskRun"
