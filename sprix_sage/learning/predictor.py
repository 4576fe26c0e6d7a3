"""Quality, cost and time for an agent on a step. Routing reads all that is learned from here."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..model.agent import Agent, Bid
from ..model.frozen import EMPTY
from . import kinds
from .beliefs import BetaBelief, beta_deviation
from .delivery import NO_DELIVERY, Delivery
from .hardness import Correlations
from .learner import Learner
from .prices import Price, PriceList, Tariff, Work, bid_for
from .records import SkillRecord
from .success import OnlineSuccessModel
from .timings import NO_TIMINGS, Timings
from .trust import own_scores

# A kind of step is taken to be like the rest of its skill, with the weight of this many results.
_KIND_PRIOR = 4.0
# A bid's confidence starts as if ten bids had each stood 0.2 from trust and foretold nothing.
_FIDELITY_PRIOR = 0.4
# An untried agent is given one standard error once others have had about 75 results on the skill,
# and never more than two. So trials begin when there is enough work to repay them.
_BOLDNESS, _MOST_BOLDNESS = 0.2, 2.0
# With a fallback behind it a first try decides less, and a later try is no place to gamble.
_WITH_RETRIES = 0.6
# About one score in ten falls this many standard deviations short of its agent's usual work.
_POOR_DEVIATIONS = 1.25
# A poor score under this is as good as 0: the record is one of pass or fail, or nearly.
_LEAST_POOR_SCORE = 0.05


@dataclass(slots=True)
class Forecast:
    """One agent's first try at one step."""

    trust: float  # on the skill at large
    uncertainty: float  # of that trust
    confidence: float | None  # from its bid
    quality: float
    optimism: float  # how much better than that it may well be
    dispersion: float  # 0 if its scores are steady, and 1 if they are pass or fail
    cost: Price
    latency: Price
    timings: Timings
    delivery: Delivery
    hope: float  # what the chance that it delivers may well be

    @property
    def variance(self) -> float:
        return self.dispersion * self.quality * (1.0 - self.quality)

    @property
    def poor_score(self) -> float:
        """About the worst that the record makes likely, which is 0 for scores of pass or fail."""
        fall = max(_POOR_DEVIATIONS * math.sqrt(self.variance), self.dispersion * self.quality)
        return self.quality - fall if self.quality - fall >= _LEAST_POOR_SCORE else 0.0

    def is_slip(self, score: float | None) -> bool:
        """Whether a draft with this score is a steady agent's wrong turn, not its usual work."""
        return score is not None and score <= self.poor_score and self.poor_score > 0.0


class Standing(NamedTuple):
    """What the shortlist sorts by. It reads the agent's own record alone, so it seldom changes."""

    scores: Mapping[str, float]  # on the scale of claims
    proven: Collection[str]  # the skills on which it has results
    results: float  # on all of them
    cost: Tariff
    latency: Tariff
    is_failing: bool = False  # it has lost its latest attempt at some skill


class Predictor:
    def __init__(self, learner: Learner) -> None:
        self._learner, self._fleet = learner, learner.fleet

    @property
    def success_model(self) -> OnlineSuccessModel:
        return self._learner.success_model

    @property
    def correlations(self) -> Correlations:
        return self._learner.correlations

    def synergies(self, agent_id: str, among: Collection[str]) -> Mapping[str, float]:
        return self._learner.synergies(agent_id, among)

    def results_seen(self, skills: Collection[str]) -> int:
        return self._learner.results_seen(skills)

    def forecasts(
        self, agent: Agent, works: Sequence[Work], bids: Mapping[str | None, Bid] = EMPTY
    ) -> list[Forecast]:
        own, usual_dispersion = self._learner.evidence(agent), self._fleet.dispersion
        skills = [work.skill for work in works]
        beliefs = self._fleet.beliefs(agent.agent_id, agent.skills, own.results, skills)
        costs = PriceList(agent, own, False).prices(works, bids)
        times = PriceList(agent, own, True).prices(works, bids)
        forecasts = []
        for work, (trust, strength, doubt), price, time in zip(works, beliefs, costs, times):
            quality, dispersion, timings, confidence = trust, usual_dispersion, NO_TIMINGS, None
            optimism = doubt * self._boldness(work, own.weight)
            delivery, hope = NO_DELIVERY, 1.0
            if work.skill in own.skills:
                record = own.skills[work.skill]
                delivery = record.delivery
                hope = delivery.hope(
                    self._learner.results_on(work.skill), self._boldness(work, own.weight)
                )
                dispersion = record.results.dispersion(dispersion)
                timings = record.timings or timings
                if record.kinds or record.on_probation:
                    quality, optimism = self._for_its_kind(record, work, trust, optimism)
            if bids and (bid := bid_for(work, bids)):
                confidence = bid.confidence
                quality += own.fidelity.estimate(0.0, _FIDELITY_PRIOR) * (confidence - quality)
            uncertainty = beta_deviation(trust, strength)
            optimism = optimism if optimism < 1.0 else 1.0  # no score passes another by more
            forecasts.append(
                Forecast(
                    trust,
                    uncertainty,
                    confidence,
                    quality,
                    optimism,
                    dispersion,
                    price,
                    time,
                    timings,
                    delivery,
                    hope,
                )
            )
        return forecasts

    def _for_its_kind(
        self, record: SkillRecord, work: Work, quality: float, optimism: float
    ) -> tuple[float, float]:
        """The quality and optimism, by the kind of step on which the agent differs most."""
        trust = quality
        for kind in kinds.matching(record.kinds, work.size, work.tags):
            weight = _KIND_PRIOR + kind.scores.weight
            mean = trust + (min(kind.scores.mean, 1.0) - trust) * kind.scores.weight / weight
            if abs(mean - trust) > abs(quality - trust):
                quality = mean
                optimism = self._fleet.doubt(weight) * self._boldness(work, kind.scores.weight)
        if record.on_probation and record.results.proven:
            optimism = max(optimism, record.results.proven - quality)
        return quality, optimism

    def _boldness(self, work: Work, own_results: float) -> float:
        """The standard errors of optimism: more, the further an agent has been left behind."""
        behind = self._learner.results_on(work.skill) / (own_results + 1.0)
        boldness = _BOLDNESS * math.log1p(behind + behind)
        boldness = boldness if boldness < _MOST_BOLDNESS else _MOST_BOLDNESS
        return boldness if work.is_only_try else boldness * _WITH_RETRIES

    def trust(self, agent: Agent, skills: Collection[str]) -> BetaBelief:
        """The belief in one skill, or in several, each counted by how much is known of it."""
        results = self._learner.evidence(agent).results
        beliefs = self._fleet.beliefs(agent.agent_id, agent.skills, results, skills)
        if not beliefs:
            return BetaBelief(1.0, 1.0)
        seen = sum(results[skill].tally.weight for skill in skills if skill in results)
        total = sum(strength for _, strength, _ in beliefs)
        mean = sum(mean * strength for mean, strength, _ in beliefs) / total
        strength = seen + (total - seen) / len(beliefs)  # one prior, however many skills
        return BetaBelief(mean * strength, (1.0 - mean) * strength)

    def standing(self, agent: Agent) -> Standing:
        own = self._learner.evidence(agent)
        rest = *self.tariffs(agent), any(record.delivery.streak for record in own.skills.values())
        if not own.results:
            return Standing(agent.skills, (), 0.0, *rest)
        scores = own_scores(agent.skills, own.results)
        for skill, record in own.skills.items():
            if record.on_probation and record.results.proven and skill in scores:
                scores[skill] = 1.0  # so that its probe is not kept off the shortlist
        return Standing(scores, frozenset(own.results), own.weight, *rest)

    def tariffs(self, agent: Agent) -> tuple[Tariff, Tariff]:
        own = self._learner.evidence(agent)
        return PriceList(agent, own, False).tariff(), PriceList(agent, own, True).tariff()


def summaries(learner: Learner) -> Iterator[dict[str, Any]]:
    """A row for each agent and skill that anything is known of, in a roster or not."""
    predictor = Predictor(learner)
    for agent_id, record in learner.snapshot().records.items():
        agent = Agent(agent_id, {skill: kept.claim for skill, kept in record.skills.items()})
        for skill, kept in record.skills.items():
            trust, cost, time = (
                predictor.trust(agent, [skill]),
                kept.cost.ratios,
                kept.latency.ratios,
            )
            yield {
                "agent_id": agent_id,
                "skill": skill,
                "evidence": kept.results.tally.weight,
                "claim": kept.claim,
                "trust": trust.mean,
                "uncertainty": trust.uncertainty,
                "cost_ratio": cost.mean if cost.weight else None,
                "latency_ratio": time.mean if time.weight else None,
            }
