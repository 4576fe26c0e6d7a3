"""One change to what has been learned. It needs no roster, so any worker applies it alike."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

from ..model import checks
from ..model.evidence import check_pair_scores, pair_rows
from ..model.value import Value, nested
from .quotes import check_ratio

# A score or bill with less say than this teaches nothing, and would only add rounding error.
LEAST_WEIGHT = 1e-9

_check_weight = checks.number(LEAST_WEIGHT, 1.0, "a number above 0, up to 1")
_check_log_odds = checks.number(-1e6, 1e6, "a number within a million of 0")


@dataclass(frozen=True, slots=True)
class Bill(Value):
    """Billed over quoted, and how much of one whole bill it is worth."""

    ratio: float
    weight: float

    _checks: ClassVar = {"ratio": check_ratio, "weight": _check_weight}


@dataclass(frozen=True, slots=True)
class Lesson(Value):
    """One result of one agent on one skill. `weight` is the score's worth, up to one result."""

    agent_id: str
    skill: str
    claim: float
    score: float | None
    weight: float = 1.0
    retry: bool = False
    cost: Bill | None = None
    latency: Bill | None = None
    confidence: float | None = None

    _checks: ClassVar = {
        "agent_id": checks.identifier,
        "skill": checks.identifier,
        "claim": checks.fraction,
        "score": checks.optional(checks.fraction),
        "weight": _check_weight,
        "retry": checks.flag,
        "cost": checks.optional(nested(Bill)),
        "latency": checks.optional(nested(Bill)),
        "confidence": checks.optional(checks.fraction),
    }


@dataclass(frozen=True, slots=True)
class Example(Value):
    """What the success model read of a plan, and how the whole task turned out."""

    team: tuple[str, ...]
    quality: float
    weakest: float
    retry: float
    forecast: float
    success: float

    _checks: ClassVar = {
        "team": checks.distinct,
        "quality": _check_log_odds,
        "weakest": _check_log_odds,
        "retry": checks.fraction,
        "forecast": checks.fraction,
        "success": checks.fraction,
    }


@dataclass(frozen=True, slots=True)
class Update(Value):
    """Learned whole or not at all. `task_id` says where it came from, and is not learned."""

    lessons: tuple[Lesson, ...] = ()
    pair_scores: Mapping[tuple[str, str], float] = field(default_factory=dict)
    example: Example | None = None
    task_id: str | None = None

    _checks: ClassVar = {
        "lessons": checks.each(nested(Lesson)),
        "pair_scores": check_pair_scores,
        "example": checks.optional(nested(Example)),
        "task_id": checks.optional(checks.identifier),
    }

    def to_dict(self) -> dict[str, Any]:
        return Value.to_dict(self) | {"pair_scores": pair_rows(self.pair_scores)}
