"""What is kept about one agent, and how an idle agent with a bad record gets another chance."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from ..model.fields import Count, Fraction, Id
from ..model.value import Value, amended
from . import kinds
from .beliefs import NO_RESULTS, NO_SLOPE, Results, Scored, Slope, Tally
from .bills import NO_BILLING, Billing
from .delivery import NO_DELIVERY, Delivery
from .kinds import Kind
from .timings import NO_TIMINGS, Timings
from .update import Lesson

# Results on a skill that an idle agent sits out before its bad record first fades: so many for each
# agent tried, or for each result in a poor record if that is more. Both bound what retrials cost.
_PATIENCE_PER_AGENT, _PATIENCE_PER_RESULT = 40, 10
# Each relapse doubles the wait, up to about a thousandfold, so nobody is barred for good.
_MOST_RELAPSES = 10
# A proven agent that has lapsed is probed after this many results, and at least this often. An
# outage is usually short, and one probe in so many costs under a hundredth of the work.
_FIRST_PROBE, _LONGEST_PROBE = 10, 160
# What a fade leaves. One bad result is gone after two fades, and a hundred after five.
_FADE, _FORGOTTEN = 0.25, 0.2
# Scoring this far below expectation, or billing this many times as much, is a bad record.
_BAD_SHORTFALL, _BAD_RATIO = 0.1, 1.25


@dataclass(frozen=True, slots=True)
class SkillRecord(Value):
    """One agent's evidence on one skill. `fades_at` is a reading of that skill's clock."""

    claim: Fraction  # when it last did such work
    results: Results = NO_RESULTS
    cost: Billing = NO_BILLING
    latency: Billing = NO_BILLING
    fades_at: Count | None = None
    on_probation: bool = False  # it has been given another chance, and has not yet used it up
    relapses: Count = 0
    kinds: tuple[Kind, ...] = ()
    timings: Timings | None = None
    delivery: Delivery = NO_DELIVERY

    _optional = ("timings",)

    def before(self, lesson: Lesson, now: int) -> "SkillRecord":
        """This record with the try's delivery counted, and without what the lesson revises."""
        record = self
        if lesson.delivered is not None:
            record = amended(record, delivery=self.delivery.add(lesson.delivered, now))
        if lesson.former_score is not None:
            taught = Tally(lesson.weight, lesson.former_score, 0.0)
            record = amended(record, results=Results(self.results.tally.without(taught)))
        if lesson.former_cost:
            record = amended(record, cost=self.cost.without(lesson.former_cost))
        return record

    def add(
        self, lesson: Lesson, scored: Scored | None, claim: float, expected: float
    ) -> "SkillRecord":
        """`expected` is what an agent with this claim and no record would score."""
        results, by_kind, score = self.results, self.kinds, scored.score if scored else None
        timings = self.timings
        if scored:
            results, timings = results.add(scored), self._timed(lesson, scored)
            if results.breaks_with(self.results):
                by_kind, timings = kinds.without_scores(by_kind), None
        if lesson.size is not None or lesson.tags:
            by_kind = kinds.learned(by_kind, lesson, scored)

        if self.results.proven is None:
            bills = lesson.cost, lesson.latency
            is_bad = _is_poor(score, expected) or any(b and _is_dear(b.ratio) for b in bills)
            on_probation, relapses = False, self.relapses + (self.on_probation and is_bad)
        elif results.proven is None:
            on_probation, relapses = False, 0
        else:
            on_probation = self.on_probation and (score is None or results.mends(self.results))
            relapses = self.relapses + (self.on_probation and not on_probation)
        cost = self.cost.add(lesson.cost, lesson.size) if lesson.cost else self.cost
        latency = self.latency.add(lesson.latency, lesson.size) if lesson.latency else self.latency
        standing = None, on_probation, relapses
        return SkillRecord(
            claim, results, cost, latency, *standing, by_kind, timings, self.delivery
        )

    def _timed(self, lesson: Lesson, scored: Scored) -> Timings | None:
        """The timings with this result, if it is of a first try whose time has a yardstick."""
        if lesson.latency is None or scored.odds != 1.0:
            return self.timings
        # A large step is not a late one, so it is measured against its own kind.
        alike = [kind.latency for kind in kinds.matching(self.kinds, lesson.size, lesson.tags)]
        took, bills = [self.latency, *alike][-1].compared(lesson.latency, lesson.size)
        if took is None or not (bills.weight and bills.mean):
            return self.timings
        weight = min(scored.weight, lesson.latency.weight)
        return (self.timings or NO_TIMINGS).add(took / bills.mean, scored.seen, weight)

    def patience(self, expected: float, agents_tried: int) -> int | None:
        """The results that the agent must sit out before another chance, if it needs one."""
        doubling = min(self.relapses, _MOST_RELAPSES)
        if self.results.proven is not None and not self.on_probation:
            return min(_FIRST_PROBE << doubling, _LONGEST_PROBE)
        if self._scores_poorly(expected) or _is_doubtful(self.cost) or _is_doubtful(self.latency):
            results = self.results.tally.weight if self._scores_poorly(expected) else 0.0
            return (
                max(_PATIENCE_PER_AGENT * max(agents_tried, 1), _PATIENCE_PER_RESULT * int(results))
                << doubling
            )
        return None

    def faded(self, expected: float) -> "SkillRecord":
        """This record on probation, with less weight on whatever in it is bad."""
        results = self.results
        if self._scores_poorly(expected):
            tally = results.tally.lightened(_faded(results.tally.weight))
            results = Results(tally, changed=results.changed) if tally.weight else NO_RESULTS
        cost, latency = (
            b.lightened(_faded(b.weight)) if _is_doubtful(b) else b
            for b in (self.cost, self.latency)
        )
        return replace(self, results=results, cost=cost, latency=latency, on_probation=True)

    def as_prior(self, weight: float) -> "SkillRecord":
        """What is left for a new version of the agent: scores of this weight, and one bill."""
        results = Results(self.results.tally.lightened(weight))
        return SkillRecord(
            self.claim, results, self.cost.lightened(1.0), self.latency.lightened(1.0)
        )

    def _scores_poorly(self, expected: float) -> bool:
        results = self.results
        return (
            results.tally.weight > 0.0 and not results.proven and _is_poor(results.mean, expected)
        )


def _is_poor(score: float | None, expected: float) -> bool:
    return score is not None and score < expected - _BAD_SHORTFALL


def _is_dear(ratio: float | None) -> bool:
    return ratio is not None and ratio > _BAD_RATIO


def _is_doubtful(billing: Billing) -> bool:
    """Dear against its quote or, with no quote to go by, known from one bill that may be wild."""
    if billing.ratios.weight:
        return _is_dear(billing.ratios.mean)
    return 0.0 < billing.amounts.weight <= 1.0


def _faded(weight: float) -> float:
    return weight * _FADE if weight * _FADE >= _FORGOTTEN else 0.0


@dataclass(frozen=True, slots=True)
class AgentRecord(Value):
    """One agent's evidence: by skill, about its confidence, and by partner."""

    skills: Mapping[str, SkillRecord] = field(default_factory=dict)
    fidelity: Slope = NO_SLOPE  # of how results differed from trust on how its bids did
    partners: Mapping[str, Tally] = field(default_factory=dict)
    version: Id | None = None
