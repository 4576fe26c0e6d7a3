"""What a scheduler tells a run about an attempt.

`quality` and `score` come from the caller's judge, never from the agent. `cost` is the attempt's
total so far, and `output` is JSON data: all that the attempt has produced.
"""

from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any

from ..model import checks
from ..model.fields import Amount, Fraction, Id, JsonData, Score
from ..model.value import Value
from .end_reasons import CAUSES, EndReason


def _check_cause(cause: Any, field: str) -> str:
    if cause not in CAUSES:
        checks.refuse(field, f"one of {CAUSES}", cause)
    return EndReason(cause).value


@dataclass(frozen=True, slots=True)
class Progress(Value):
    """The attempt is at work. What is None is unknown; with nothing else, it is a sign of life."""

    attempt_id: Id
    fraction: Fraction | None = None
    quality: Score | None = None
    cost: Amount | None = None
    output: JsonData = None

    _named_by = "attempt_id"


@dataclass(frozen=True, slots=True)
class Waiting(Value):
    """The attempt needs input or authentication. Until its next event it cannot stall."""

    attempt_id: Id
    reason: str

    _named_by = "attempt_id"


@dataclass(frozen=True, slots=True)
class Completed(Value):
    """The attempt has delivered."""

    attempt_id: Id
    score: Score | None = None
    cost: Amount | None = None
    output: JsonData = None

    _named_by = "attempt_id"


@dataclass(frozen=True, slots=True)
class Failed(Value):
    """The attempt has ended without delivering. Its `output` goes to the next one.

    `cause` is "work", "refused", "busy", "unreachable", "lost" or "caller". Only the first counts
    against the agent's skill. A busy or unreachable one is not asked again before `retry_after_ms`.
    """

    attempt_id: Id
    reason: str
    cost: Amount | None = None
    output: JsonData = None
    _: KW_ONLY
    cause: Annotated[str, _check_cause] = "work"
    retry_after_ms: Amount | None = None

    _named_by = "attempt_id"


Event = Progress | Waiting | Completed | Failed
