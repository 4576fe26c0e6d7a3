"""What a scheduler tells a run about an attempt.

`quality` and `score` come from the caller's judge, never from the agent. `cost` is the attempt's
total so far, and `output` is JSON data: all that the attempt has produced.
"""

from dataclasses import dataclass
from typing import Any, ClassVar

from ..model import checks
from ..model.value import Value

_SPENT_AND_MADE: dict[str, checks.Check[Any]] = {
    "cost": checks.optional(checks.amount),
    "output": checks.json_value,
}


@dataclass(frozen=True, slots=True)
class Progress(Value):
    """The attempt is at work. What is None is unknown; with nothing else, it is a sign of life."""

    attempt_id: str
    fraction: float | None = None
    quality: float | None = None
    cost: float | None = None
    output: Any = None

    _named_by = "attempt_id"
    _checks: ClassVar = {
        "attempt_id": checks.identifier,
        "fraction": checks.optional(checks.fraction),
        "quality": checks.optional(checks.score),
        **_SPENT_AND_MADE,
    }


@dataclass(frozen=True, slots=True)
class Waiting(Value):
    """The attempt needs input or authentication. Until its next event it cannot stall."""

    attempt_id: str
    reason: str

    _named_by = "attempt_id"
    _checks: ClassVar = {"attempt_id": checks.identifier, "reason": checks.text}


@dataclass(frozen=True, slots=True)
class Completed(Value):
    """The attempt has delivered."""

    attempt_id: str
    score: float | None = None
    cost: float | None = None
    output: Any = None

    _named_by = "attempt_id"
    _checks: ClassVar = {
        "attempt_id": checks.identifier,
        "score": checks.optional(checks.score),
        **_SPENT_AND_MADE,
    }


@dataclass(frozen=True, slots=True)
class Failed(Value):
    """The attempt has ended without delivering. Its `output` goes to the next one."""

    attempt_id: str
    reason: str
    cost: float | None = None
    output: Any = None

    _named_by = "attempt_id"
    _checks: ClassVar = {"attempt_id": checks.identifier, "reason": checks.text, **_SPENT_AND_MADE}


Event = Progress | Waiting | Completed | Failed
