"""What a person tells a run. From another process, it comes as a row of the run's inbox."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum

from ..model.fields import Fraction, Id, JsonData, Signed, Total
from ..model.value import Value


class CommandKind(str, Enum):
    APPROVE = "approve"
    REJECT = "reject"
    ANSWER = "answer"
    RETRY = "retry"
    CANCEL = "cancel"
    VERDICT = "verdict"


@dataclass(frozen=True, slots=True)
class Command(Value):
    """It names what it was given for, since the run may have moved on by the time it is read."""

    kind: CommandKind
    by: str | None = None
    asked_ms: Signed | None = None  # since the epoch, if it came through a journal
    attempt_id: Id | None = None  # that an answer or a verdict is for
    text: JsonData = None  # an answer, or the reason for a cancel
    question: str | None = None  # that the answer is to
    score: Fraction | None = None
    is_audit: bool = False
    # The decision that is approved or rejected: who takes each step, and the task's total cost.
    assignments: Mapping[str, Id] = field(default_factory=dict)
    total: Total = 0.0
