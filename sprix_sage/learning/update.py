"""One change to what has been learned. It needs no roster, so any worker applies it alike."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any

from ..model import checks
from ..model.evidence import check_pair_scores, pair_rows
from ..model.fields import Fraction, Id, Ids, Total
from ..model.value import Value
from .quotes import check_ratio

# A score or bill with less say than this teaches nothing, and would only add rounding error.
LEAST_WEIGHT = 1e-9

_check_weight = checks.number(LEAST_WEIGHT, 1.0, "a number above 0, up to 1")
_check_log_odds = checks.number(-1e6, 1e6, "a number within a million of 0")


@dataclass(frozen=True, slots=True)
class Bill(Value):
    """Billed over quoted, and how much of one whole bill it is worth."""

    ratio: Annotated[float, check_ratio]
    weight: Annotated[float, _check_weight]


@dataclass(frozen=True, slots=True)
class Lesson(Value):
    """One result of one agent on one skill. `weight` is the score's worth, up to one result."""

    agent_id: Id
    skill: Id
    claim: Fraction
    score: Fraction | None
    weight: Annotated[float, _check_weight] = 1.0
    retry: bool = False
    cost: Bill | None = None
    latency: Bill | None = None
    confidence: Fraction | None = None
    # Lessons with one `task_id`, `step` and skill are tries at the same work, in order.
    task_id: Id | None = None
    step: Id | None = None
    spent: Total | None = None  # as billed for this try, however far it got; for reports


@dataclass(frozen=True, slots=True)
class Example(Value):
    """What the success model read of a plan, and how the whole task turned out."""

    team: Ids
    quality: Annotated[float, _check_log_odds]
    weakest: Annotated[float, _check_log_odds]
    retry: Fraction
    forecast: Fraction
    success: Fraction


@dataclass(frozen=True, slots=True)
class Update(Value):
    """Learned whole or not at all. The fields from `task_id` on say where it came from."""

    lessons: tuple[Lesson, ...] = ()
    pair_scores: Annotated[Mapping[tuple[str, str], float], check_pair_scores] = field(
        default_factory=dict
    )
    example: Example | None = None
    task_id: Id | None = None
    decision_id: Id | None = None
    propensity: Fraction | None = None  # of that decision
    labels: Mapping[str, str] = field(default_factory=dict)

    def to_dict(self) -> dict[str, Any]:
        return Value.to_dict(self) | {"pair_scores": pair_rows(self.pair_scores)}
