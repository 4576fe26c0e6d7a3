"""The record: all that is known of one agent, version and skill."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from ..model.agent import ORDINARY_CLAIM
from ..model.checks import MIN_AMOUNT
from ..model.fields import Count, Fraction, Id
from ..model.value import Value, amended, builder
from ..model.work import Rate
from . import kinds
from .actuals import NO_HISTORY, ActualHistory
from .beliefs import NO_SLOPE, Slope, Tally, dispersion
from .delivery import NO_DELIVERY, Delivery
from .effects import KindContrasts
from .fleet import discounted
from .kinds import Kind
from .life import NO_LIFE_TABLE, LifeTable
from .passing import Grades, graded
from .scores import NO_SCORES, Scored, Scores
from .update import StoredObservation

# A new version starts from the last with the weight of this many passes or fails, and costs.
_OLD_VERSION = 1.0


def fixed_part(rate: Rate | None) -> float | None:
    return rate.fixed if rate else None


def log_price(price: float | None) -> float | None:
    return math.log(price) if price is not None and price >= MIN_AMOUNT else None


@dataclass(frozen=True, slots=True)
class SkillRecord(Value):
    claim: Fraction  # when it last did such work
    scores: Scores = NO_SCORES
    cost: ActualHistory = NO_HISTORY
    latency: ActualHistory = NO_HISTORY
    kinds: tuple[Kind, ...] = ()
    delivery: Delivery = NO_DELIVERY
    last_poor: Count = 0  # the count of the skill's results when it last scored under its claim
    last_billed: Count = 0  # the count of all results at its last cost
    grades: Grades = ()
    by_cost: LifeTable = NO_LIFE_TABLE
    by_time: LifeTable = NO_LIFE_TABLE

    def add(
        self,
        observation: StoredObservation,
        scored: Scored | None,
        now: int,
        overall: int,
        topic: int | None,
        topics: Collection[int],
        life_tables: tuple[LifeTable, LifeTable],
    ) -> "SkillRecord":
        """`scored` is the score as it counts or, if it replaces one, the difference."""
        scores, by_kind, delivery, grades = self.scores, self.kinds, self.delivery, self.grades
        if scored and observation.former_score is not None:
            scores = scores.revised(scored.counted)
        elif scored:
            scores = scores.add(scored, now)
            if scores.began_afresh(self.scores, scored):
                by_kind, grades = kinds.without_scores(by_kind), ()
                life_tables = NO_LIFE_TABLE, NO_LIFE_TABLE
        if scored and observation.score is not None:
            grades = graded(grades, scored.given, observation.weight, observation.former_score)
        if observation.size is not None or observation.tags or topic is not None:
            by_kind = kinds.learned(by_kind, observation, scored, topic, topics)
        if observation.delivered is not None:
            delivery = delivery.add(observation.delivered, now)
        claim = self.claim if observation.claim is None else observation.claim
        is_poor = scored and scored.given < discounted(claim) and not scores.is_mending
        return builder(SkillRecord)(
            claim,
            scores,
            self.cost.after(observation.cost, observation.size, observation.former_cost),
            self.latency.after(observation.latency, observation.size),
            by_kind,
            delivery,
            now if is_poor else self.last_poor,
            overall if observation.cost or observation.latency else self.last_billed,
            grades,
            *life_tables,
        )

    def contrasts(self) -> KindContrasts:
        """How its scores, costs and times on each kind differ from those on the skill."""
        found = []
        for kind in self.kinds:
            score, cost, time = kinds.score_contrast(kind.scores, self.scores.tally), None, None
            if kind.topic is None:
                cost = kinds.actuals_contrast(kind.cost, self.cost)
                time = kinds.actuals_contrast(kind.latency, self.latency)
            found.append((kind, (score, cost, time)))
        return found

    @property
    def log_price(self) -> float | None:
        """Of the quote that its costs were made under, so that a new quote buys no trust."""
        return log_price(fixed_part(self.cost.rate))

    def as_prior(self) -> "SkillRecord":
        """What is left for a new version of the agent."""
        tally = self.scores.current
        weight = _OLD_VERSION * dispersion(tally.middling, tally.coin_squares)
        return amended(
            self,
            scores=Scores(tally.lightened(weight)),
            cost=self.cost.lightened(_OLD_VERSION),
            latency=self.latency.lightened(_OLD_VERSION),
            kinds=(),
            grades=(),
            delivery=NO_DELIVERY,
            by_cost=NO_LIFE_TABLE,
            by_time=NO_LIFE_TABLE,
        )


NO_RECORD = SkillRecord(ORDINARY_CLAIM)


@dataclass(frozen=True, slots=True)
class Version(Value):
    """The records of a version other than the one that was last observed."""

    version: Id
    skills: Mapping[str, SkillRecord]


@dataclass(frozen=True, slots=True)
class AgentRecord(Value):
    """One agent's records by skill, and what is known of its confidence and its partners."""

    skills: Mapping[str, SkillRecord] = field(default_factory=dict)
    fidelity: Slope = NO_SLOPE  # of how results differed from trust on how its bids did
    partners: Mapping[str, Tally] = field(default_factory=dict)
    version: Id | None = None
    other_versions: tuple[Version, ...] = ()  # the longest unheard first
