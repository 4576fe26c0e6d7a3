"""How a run was asked to behave. None of it changes."""

from dataclasses import dataclass

from ..model.checks import MIN_AMOUNT
from ..model.fields import Amount, AtLeastOne, Fraction, Positive
from ..model.value import Value


@dataclass(frozen=True, slots=True)
class Options(Value):
    stall_after_ms: Positive | None
    accept_score: Fraction | None
    max_attempts: AtLeastOne
    retry_in_place: bool
    stop_at_limits: bool = False
    judge_cost: Amount = 0.0
    # What a save cannot hold, and a restore must therefore be given again.
    has_pool: bool = False
    has_approval: bool = False

    _label = "TaskRun"

    @property
    def pass_mark(self) -> float:
        """The least score that completes a step. By default only a zero fails."""
        return MIN_AMOUNT if self.accept_score is None else self.accept_score
