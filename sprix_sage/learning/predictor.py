"""Quality, cost and time for an agent on a step. Routing reads all that is learned from here."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import repeat
from operator import attrgetter
from statistics import fmean
from typing import Any, NamedTuple

from ..model.agent import Agent, Bid
from ..model.frozen import EMPTY
from ..model.work import rates_of
from .beliefs import BetaBelief, beta_deviation, chance_of, density, is_probe_due, probit
from .effects import StepKind, priced
from .evidence import Evidence
from .fleet import Belief, discounted, own_scores
from .hierarchy import KindBelief, belief_on, without_its_worst_tag
from .kinds import NO_KINDS, OwnKinds
from .learner import Learner
from .life import LifeTable
from .passing import Grades
from .prices import Price, PriceList, Tariff, Work, bid_for
from .records import NO_RECORD, SkillRecord, fixed_part, log_price
from .success import OnlineSuccessModel

# A bid's confidence starts as if ten bids had each stood 0.2 from trust and foretold nothing.
_FIDELITY_PRIOR = 0.4
# An untried agent is given one standard error once others have had about 75 scores on the skill,
# and never more than three. So trials begin when there is enough work to repay them.
_BOLDNESS, _MOST_BOLDNESS = 0.2, 3.0
# A topic is busy once its results are so many times the square of the agents. Only then is it worth
# trials: with more agents there are more of them, and each gains less.
_BUSY = 1.5
# One cost may have been a runaway. It is set aside after this many results by others, so that the
# agent gets to show another.
_LONE_ACTUAL_KEPT = 200
# An agent that does worse than was expected of it may have been mended. It is probed after at least
# and at most this many results for each agent on the skill, which bounds what all probes cost.
_SOONEST_PROBE, _LATEST_PROBE = 40, 200

_skill_of = attrgetter("skill")


@dataclass(slots=True)
class Forecast:
    """One agent's first try at one step."""

    trust: float  # on the skill at large
    uncertainty: float  # of that trust
    confidence: float | None  # from its bid
    quality: float
    optimism: float  # how much better than that it may well be
    dispersion: float  # near 0 if its scores are steady, and 1 if they are pass or fail
    grades: Grades
    cost: Price
    latency: Price
    delivers: float  # the chance that it does not lose the work
    hope: float  # what that chance may well be
    on_kinds: KindBelief | None  # what the step's tags, size and topic made of `trust`
    by_cost: LifeTable
    by_time: LifeTable


class Standing(NamedTuple):
    """What the shortlist sorts by. It reads the agent's own record alone, so it seldom changes."""

    scores: Mapping[str, float]  # on the scale of claims
    proven: Collection[str]  # the skills on which it has results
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
    def caught_by_the_judge(self) -> float:
        """As a share of the work that is bad."""
        return 1.0 / (1.0 + self._learner.audits.missed)

    def synergies(self, agent_id: str, among: Collection[str]) -> Mapping[str, float]:
        return self._learner.synergies(agent_id, among)

    def results_seen(self, skills: Collection[str]) -> int:
        return self._learner.results_seen(skills)

    def forecasts(
        self, agent: Agent, works: Sequence[Work], bids: Mapping[str | None, Bid] = EMPTY
    ) -> list[Forecast]:
        own = self._learner.evidence(agent)
        beliefs = self._beliefs(agent, own, map(_skill_of, works))
        costs, times = self._price_lists(agent, own)
        forecasts, clocks = [], self._learner.clocks
        kinds = [self.kinds_of(w) if w.tags or w.words or w.size is not None else () for w in works]
        by_price = [*map(priced, kinds)] if any(kinds) else kinds
        for work, its_kinds, belief, price, time in zip(
            works,
            kinds,
            beliefs,
            costs.prices(works, by_price, bids),
            times.prices(works, by_price, bids),
        ):
            now, record = clocks.get(work.skill, 0), own.skills.get(work.skill)
            on_kinds = _on_kinds(agent, work.skill, its_kinds, belief, own) if its_kinds else None
            quality, optimism = self._prospect(belief, on_kinds, record, work.skill, now)
            chance, hope, confidence = 1.0, 1.0, None
            if record and ((delivery := record.delivery).lost or delivery.streak):
                chance = delivery.chance
                hope = delivery.hope(now, _boldness(now, delivery.delivered))
            if bids and (bid := bid_for(work, bids)):
                confidence = bid.confidence
                quality += own.fidelity.estimate(0.0, _FIDELITY_PRIOR) * (confidence - quality)
            trust, strength, dispersion, _ = belief
            kept = record or NO_RECORD
            forecast = Forecast(
                trust,
                beta_deviation(trust, strength),
                confidence,
                quality,
                optimism,
                dispersion,
                kept.grades,
                price,
                time,
                chance,
                hope,
                on_kinds,
                kept.by_cost,
                kept.by_time,
            )
            forecasts.append(forecast)
        return forecasts

    def kinds_of(self, work: Work) -> Sequence[StepKind]:
        if work.size is None and not (work.tags or work.words):
            return ()
        return self._learner.kinds_of(work.skill, work.size, work.tags, work.words)

    def prospect(self, agent: Agent, work: Work) -> tuple[float, float]:
        """The quality and optimism of a forecast, without the work of pricing it."""
        own, now = self._learner.evidence(agent), self._learner.clocks.get(work.skill, 0)
        (belief,), record = self._beliefs(agent, own, [work.skill]), own.skills.get(work.skill)
        kinds = self.kinds_of(work)
        on_kinds = _on_kinds(agent, work.skill, kinds, belief, own) if kinds else None
        return self._prospect(belief, on_kinds, record, work.skill, now)

    def trust_on(self, agent: Agent, skill: str, kinds: Sequence[StepKind]) -> BetaBelief:
        own = self._learner.evidence(agent)
        (belief,) = self._beliefs(agent, own, [skill])
        mean, strength, *_ = _on_kinds(agent, skill, kinds, belief, own)
        return BetaBelief(mean * strength, (1.0 - mean) * strength)

    def trust(self, agent: Agent, skills: Sequence[str], tags: Collection[str] = ()) -> BetaBelief:
        """The belief in one skill, or in several, each counted by how much is known of it."""
        if tags and skills:
            each = [
                self.trust_on(agent, s, self._learner.kinds_of(s, None, tags, None)) for s in skills
            ]
            return BetaBelief(fmean([b.alpha for b in each]), fmean([b.beta for b in each]))
        own = self._learner.evidence(agent)
        beliefs = self._beliefs(agent, own, skills)
        if not beliefs:
            return BetaBelief(1.0, 1.0)
        seen = sum(
            own.readings[skill].tally.weight / belief.dispersion
            for skill, belief in zip(skills, beliefs)
            if skill in own.readings
        )
        total = sum(strength for _, strength, _, _ in beliefs)
        mean = sum(mean * strength for mean, strength, _, _ in beliefs) / total
        strength = seen + (total - seen) / len(beliefs)  # one prior, however many skills
        return BetaBelief(mean * strength, (1.0 - mean) * strength)

    def has_delivered(self, agent: Agent) -> bool:
        records = self._learner.evidence(agent).skills.values()
        return any(record.delivery.delivered or record.scores.seen for record in records)

    def standing(self, agent: Agent) -> Standing:
        own = self._learner.evidence(agent)
        rest = *self.tariffs(agent), any(record.delivery.streak for record in own.skills.values())
        if not own.readings:
            return Standing(agent.skills, (), *rest)
        scores = own_scores(agent.skills, own.readings)
        for skill in scores.keys() & own.skills.keys():  # so that the shortlist finds its probe
            scores[skill] = max(scores[skill], own.skills[skill].scores.former)
        return Standing(scores, frozenset(own.readings), *rest)

    def tariffs(self, agent: Agent) -> tuple[Tariff, Tariff]:
        costs, times = self._price_lists(agent, self._learner.evidence(agent))
        return costs.tariff(), times.tariff()

    def _beliefs(self, agent: Agent, own: Evidence, skills: Iterable[str]) -> list[Belief]:
        asked: Iterable[tuple[str, float | None]]
        if agent.quotes:
            asked = [(skill, log_price(fixed_part(rates_of(agent, skill)[0]))) for skill in skills]
        else:
            asked = zip(skills, repeat(log_price(agent.cost)))
        return self._fleet.beliefs(agent.agent_id, agent.skills, own.readings, asked)

    def _price_lists(self, agent: Agent, own: Evidence) -> tuple[PriceList, PriceList]:
        oldest = self._learner.all_results - _LONE_ACTUAL_KEPT
        stale = [s for s, at in own.doubtful.items() if at <= oldest] if own.doubtful else []
        if own.prices and own.prices[0] is agent and own.prices[1] == stale:
            return own.prices[2], own.prices[3]
        lists = PriceList(agent, own, False, stale), PriceList(agent, own, True, stale)
        if own.skills:  # or else it is the blank that all strangers share
            own.prices = agent, stale, *lists
        return lists

    def _prospect(
        self,
        belief: Belief,
        on_kinds: KindBelief | None,
        record: SkillRecord | None,
        skill: str,
        now: int,
    ) -> tuple[float, float]:
        """The quality, and the optimism: standard errors in probits, so never past certainty."""
        quality, strength, _, prior = belief
        count, scores = record.scores.seen if record else 0.0, self._learner.scores_seen.get(skill)
        at_best = quality
        if on_kinds:
            prior += on_kinds.mean - quality
            quality = at_best = on_kinds.mean
            # Trials on every topic do not pay, but those of a little-known agent on a busy one do.
            kind = on_kinds.kind
            if on_kinds.is_worth_trials and (kind.topic is None or self._is_busy(kind, skill)):
                _, strength, results, at_best, _, _ = on_kinds
                count = min(count, results)
        elif record and record.kinds:
            at_best = without_its_worst_tag(belief, record.kinds)
        if not scores:  # a trial would show nothing
            return quality, 0.0
        level = probit(at_best)
        error = math.sqrt(max(at_best * (1.0 - at_best), 0.0) / strength) / density(level)
        hope = chance_of(level + _boldness(scores, count) * error)
        if record and prior > hope and self._has_sat_out(record, skill, now):
            hope = max(hope, min(prior, discounted(record.claim)))
        if record and record.scores.fall.evidence:
            hope = max(hope, record.scores.hope(now))
        return quality, hope - quality if hope > quality else 0.0

    def _is_busy(self, topic: StepKind, skill: str) -> bool:
        results = topic.effects.share * self._learner.scores_seen[skill]
        return results >= _BUSY * self._fleet.agents_tried(skill) ** 2

    def _has_sat_out(self, record: SkillRecord, skill: str, now: int) -> bool:
        agents, last = self._fleet.agents_tried(skill), record.last_poor
        waits = _SOONEST_PROBE * agents, _LATEST_PROBE * agents
        return last > 0 and is_probe_due(last, now - last, *waits)


def _on_kinds(
    agent: Agent, skill: str, kinds: Sequence[StepKind], belief: Belief, own: Evidence
) -> KindBelief:
    """After a change in the agent, the kinds with results from before it are left aside."""
    results, by_kind = 0.0, NO_KINDS
    if reading := own.readings.get(skill):
        results, by_kind = reading.tally.weight, own.by_kind.get(skill, NO_KINDS)
        if (record := own.skills[skill]).scores.has_changed:
            by_kind = OwnKinds([kind for kind in record.kinds if kind.scores.weight <= results])
    claims = agent.skills[skill], agent.specialties
    return belief_on(agent.agent_id, kinds, belief, results, by_kind, *claims)


def _boldness(results: int, own_results: float) -> float:
    """The standard errors of optimism: more, the further an agent has been left behind."""
    boldness = _BOLDNESS * math.log1p(2.0 * results / (own_results + 1.0))
    return boldness if boldness < _MOST_BOLDNESS else _MOST_BOLDNESS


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
            row = {
                "agent_id": agent_id,
                "skill": skill,
                "evidence": kept.scores.seen,
                "claim": kept.claim,
                "trust": trust.mean,
                "uncertainty": trust.uncertainty,
                "cost_ratio": cost.mean if cost.weight else None,
                "latency_ratio": time.mean if time.weight else None,
            }
            kinds = [*_kind_summaries(predictor, learner, agent, skill)]
            yield row | {"kinds": kinds} if kinds else row


def _kind_summaries(
    predictor: Predictor, learner: Learner, agent: Agent, skill: str
) -> Iterator[dict[str, Any]]:
    for kind in learner.evidence(agent).skills[skill].kinds:
        if kind.scores.weight and kind.topic in {None, *learner.topics.numbers}:
            size, tags = kind.size if kind.is_size else None, [kind.tag] if kind.tag else []
            (step_kind,) = learner.effects_on(skill).kinds_of(size, tags, kind.topic)
            trust = predictor.trust_on(agent, skill, [step_kind])
            yield {
                "kind": step_kind.family,
                "name": step_kind.name,
                "evidence": kind.scores.weight,
                "trust": trust.mean,
                "uncertainty": trust.uncertainty,
            }
