"""One change to what has been learned. It needs no roster, so any worker applies it alike."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any

from ..model import checks
from ..model.evidence import PairScores, pair_rows
from ..model.fields import Amount, Fraction, Id, Ids, Tags, Total
from ..model.value import Value
from ..model.words import Words
from ..model.work import NO_TRIES, Tries
from .actuals import Actual, Weight

_LogOdds = Annotated[float, checks.number(-1e6, 1e6, "a number within a million of 0")]


@dataclass(frozen=True, slots=True)
class StoredObservation(Value):
    """One result of one agent on one skill. `weight` is the score's worth, up to one result.

    Observations with one `task_id`, `step` and skill are tries at the same work, in order. One that
    names a `step` brings the earlier `tries` along; for the others, the learner remembers them.
    """

    agent_id: Id
    skill: Id
    claim: Fraction | None  # None for an agent that is in no roster
    score: Fraction | None
    weight: Weight = 1.0
    retry: bool = False
    cost: Actual | None = None
    latency: Actual | None = None
    confidence: Fraction | None = None
    task_id: Id | None = None
    step: Id | None = None
    spent: Total | None = None  # as paid for this try, however far it got; for reports
    size: Amount | None = None
    tags: Tags = ()
    version: Id | None = None
    tries: Tries = NO_TRIES
    delivered: bool | None = None  # None if the try does not show it
    # A later report of a try replaces what was learned of it, if anything was.
    is_revision: bool = False
    former_score: Fraction | None = None
    former_cost: Actual | None = None
    is_audit: bool | None = None  # true for a later verdict on a step that was drawn at random
    words: Words | None = None
    # What an attempt had used when the run cut it short. Its totals are not known.
    cost_when_cut: Actual | None = None
    latency_when_cut: Actual | None = None

    _optional = (
        "delivered",
        "former_score",
        "former_cost",
        "is_audit",
        "words",
        "cost_when_cut",
        "latency_when_cut",
    )

    @property
    def teaches(self) -> bool:
        """Or else it only says what was spent, for reports."""
        news = self.score, self.cost, self.latency, self.delivered, self.former_cost
        return any(each is not None for each in news) or self.is_cut_short

    @property
    def is_whole(self) -> bool:
        """Whether this is the first report of an attempt that ran to its end."""
        is_from_run = self.step is not None and self.score is None
        return not self.is_revision and (bool(self.delivered) or not is_from_run)

    @property
    def is_cut_short(self) -> bool:
        return self.cost_when_cut is not None or self.latency_when_cut is not None


@dataclass(frozen=True, slots=True)
class Example(Value):
    """What the success model read of a plan, and how the whole task turned out."""

    team: Ids
    quality: _LogOdds
    weakest: _LogOdds
    retry: Fraction
    forecast: Fraction
    success: Fraction
    teaches: bool = True  # or else it is only for the report on calibration
    former_success: Fraction | None = None  # what this revises

    _optional = ("former_success",)


@dataclass(frozen=True, slots=True)
class Update(Value):
    """Learned whole or not at all. The fields from `task_id` on say where it came from."""

    lessons: tuple[StoredObservation, ...] = ()
    pair_scores: PairScores = field(default_factory=dict)
    example: Example | None = None
    task_id: Id | None = None
    decision_id: Id | None = None
    propensity: Fraction | None = None  # of that decision
    labels: Mapping[str, str] = field(default_factory=dict)
    run_id: str | None = None  # empty for a run that an earlier release began
    attempt_id: Id | None = None
    step_weight: Total | None = None  # if that attempt completed its step, which takes verdicts

    _optional = "run_id", "attempt_id", "step_weight"

    def to_dict(self) -> dict[str, Any]:
        return Value.to_dict(self) | {"pair_scores": pair_rows(self.pair_scores)}
