"""All that has been learned about a roster, and the one place where it changes."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeVar

from ..model.agent import Agent
from ..model.frozen import EMPTY, FrozenMap
from . import quotes
from .beliefs import (
    NO_FIDELITY,
    NO_TALLY,
    BetaBelief,
    Fidelity,
    Results,
    Tally,
    mean_synergy,
    synergy,
)
from .records import AgentRecord, SkillRecord, is_dear, is_poor
from .snapshot import Snapshot
from .success import Features, OnlineSuccessModel, logistic, logit, trained
from .trust import Fleet, own_scores
from .update import Example, Lesson, Update

T = TypeVar("T")

# Work that was failed once tells half as much about the next agent to try it.
_RETRY_WEIGHT = 0.5
# Leaving must not wipe a record, yet churn must not fill memory: the latest leavers are kept.
_DEPARTED_KEPT = 10_000
# A bad record also counts against an agent's other skills, so it must fade even if its own skill
# is never asked for again. All clocks tick once while the average skill gets this many results.
_RESULTS_PER_TICK = 8


class Outlook(NamedTuple):
    """What is expected of an agent on each of some skills."""

    beliefs: Sequence[tuple[float, float]]  # mean and strength
    cost_ratios: Sequence[float]
    latency_ratios: Sequence[float]
    fidelity: float


class Standing(NamedTuple):
    """An agent's claims and quotes, corrected by nothing but its own record."""

    scores: Mapping[str, float]
    proven: Collection[str]  # the skills on which it has results
    cost_ratio: float
    latency_ratio: float


@dataclass(slots=True)
class _Evidence:
    """An `AgentRecord` that can be written to, with views of it that routing reads often."""

    skills: dict[str, SkillRecord] = field(default_factory=dict)
    fidelity: Fidelity = NO_FIDELITY
    partners: dict[str, Tally] = field(default_factory=dict)
    results: dict[str, Results] = field(default_factory=dict)
    costs: dict[str, quotes.Bills] = field(default_factory=dict)
    latencies: dict[str, quotes.Bills] = field(default_factory=dict)


_BLANK = _Evidence()


class Learner:
    """Records follow from the updates alone; the roster only says whose may be forgotten.

    It is not thread-safe: the router holds a lock.
    """

    def __init__(self, roster: Collection[str], success_model: OnlineSuccessModel) -> None:
        self.success_model = success_model
        self._roster = roster  # the router's own, which it keeps current
        self._evidence: dict[str, _Evidence] = {}
        self._departed: dict[str, None] = {}
        self._fleet = Fleet()
        self._results_seen: Counter[str] = Counter()
        self._all_results = self._ticks = 0
        self._fading: defaultdict[tuple[str, int], set[str]] = defaultdict(set)

    # Reading

    def outlook(self, agent: Agent, skills: Collection[str]) -> Outlook:
        own = self._evidence.get(agent.agent_id, _BLANK)
        unproven = [quotes.UNPROVEN] * len(skills)
        return Outlook(
            self._fleet.beliefs(agent.agent_id, agent.skills, own.results, skills),
            quotes.ratios(own.costs, skills) if own.costs else unproven,
            quotes.ratios(own.latencies, skills) if own.latencies else unproven,
            0.0 if own.fidelity is NO_FIDELITY else own.fidelity.slope,
        )

    def standing(self, agent: Agent) -> Standing:
        own = self._evidence.get(agent.agent_id)
        if own is None:
            return Standing(agent.skills, (), quotes.UNPROVEN, quotes.UNPROVEN)
        return Standing(
            own_scores(agent.skills, own.results) if own.results else agent.skills,
            frozenset(own.results),
            quotes.overall_ratio(own.costs.values()),
            quotes.overall_ratio(own.latencies.values()),
        )

    def trust(self, agent: Agent, skills: Collection[str]) -> BetaBelief:
        """The belief in one skill, or in several, each counted by how much is known of it."""
        beliefs = self.outlook(agent, skills).beliefs
        if not beliefs:
            return BetaBelief(1.0, 1.0)
        results = self._evidence.get(agent.agent_id, _BLANK).results
        seen = sum(results[skill].tally.weight for skill in skills if skill in results)
        total = sum(strength for _, strength in beliefs)
        mean = sum(mean * strength for mean, strength in beliefs) / total
        strength = seen + (total - seen) / len(beliefs)  # one prior, however many skills
        return BetaBelief(mean * strength, (1.0 - mean) * strength)

    def synergies(self, agent_id: str, among: Collection[str]) -> Mapping[str, float]:
        partners = self._evidence.get(agent_id, _BLANK).partners
        if not partners:
            return EMPTY
        shared = [other for other in min(partners, among, key=len) if other in partners]
        return FrozenMap({o: synergy(partners[o]) for o in sorted(shared) if o in among})

    def results_seen(self, skills: Iterable[str]) -> int:
        return sum(self._results_seen[skill] for skill in skills)

    # Learning

    def learn(self, update: Update) -> set[str]:
        """Apply an update, and return the agents whose records by skill have changed."""
        if update.example:
            self._learn_success(update.example)
        for pair, score in update.pair_scores.items():
            for agent_id, partner in (pair, pair[::-1]):
                partners = self._evidence_of(agent_id).partners
                partners[partner] = partners.get(partner, NO_TALLY).add(score, 1.0)

        due = []
        for lesson in update.lessons:
            self._add(lesson)
            due += self._count(lesson.skill)
        changed = {lesson.agent_id for lesson in update.lessons}
        for agent_id in changed:
            self._recount(agent_id)
        # Idleness counts from the end of the update, so that the order of a history is harmless.
        for agent_id, skill in {(lesson.agent_id, lesson.skill) for lesson in update.lessons}:
            self._set_fade(agent_id, skill, self._clock(skill))
        for skill, now in due:
            changed.update(self._fade(skill, now))
        self._forget_the_long_departed()
        return changed

    def _count(self, skill: str) -> list[tuple[str, int]]:
        """Count one result, and return the new reading of each clock that it moves."""
        self._results_seen[skill] += 1
        self._all_results += 1
        readings = [(skill, self._clock(skill))]
        if self._all_results % (_RESULTS_PER_TICK * len(self._results_seen)) == 0:
            self._ticks += 1
            readings += [(each, self._clock(each)) for each in sorted(self._results_seen)]
        return readings

    def _clock(self, skill: str) -> int:
        return self._results_seen[skill] + self._ticks

    def _learn_success(self, seen: Example) -> None:
        team = dict.fromkeys(seen.team)
        together = mean_synergy(team, {agent: self.synergies(agent, team) for agent in team})
        features = Features(1.0, seen.quality, seen.weakest, len(team) - 1.0, together, seen.retry)
        self.success_model = trained(self.success_model, features, seen.success)

    def _evidence_of(self, agent_id: str) -> _Evidence:
        if agent_id not in self._evidence:
            self._evidence[agent_id] = _Evidence()
            if agent_id not in self._roster:
                self._departed[agent_id] = None
        return self._evidence[agent_id]

    def _add(self, lesson: Lesson) -> None:
        own = self._evidence_of(lesson.agent_id)
        record = own.skills.get(lesson.skill) or SkillRecord(lesson.claim)
        expected = self._fleet.pulled_claim(lesson.agent_id, lesson.skill, lesson.claim)
        results, score, weight = record.results, lesson.score, lesson.weight
        if score is not None:
            usual = (expected + results.tally.weight * results.mean) / (1.0 + results.tally.weight)
            if lesson.retry:  # give back what the success model says that a retry takes away
                score += max(usual - logistic(logit(usual) + self.success_model.retry), 0.0)
                weight *= _RETRY_WEIGHT
            results = results.add(score, weight)
            if lesson.confidence is not None:
                own.fidelity = own.fidelity.add(lesson.confidence - usual, score - usual, weight)
        bills = lesson.cost, lesson.latency
        relapsed = record.on_probation and (
            is_poor(score, expected) or any(bill and is_dear(bill.ratio) for bill in bills)
        )
        cost, latency = (
            known.add(bill.ratio, bill.weight) if bill else known
            for known, bill in zip((record.cost, record.latency), bills)
        )
        own.skills[lesson.skill] = SkillRecord(
            lesson.claim, results, cost, latency, relapses=record.relapses + relapsed
        )

    def _expected(self, agent_id: str, skill: str) -> float:
        return self._fleet.pulled_claim(
            agent_id, skill, self._evidence[agent_id].skills[skill].claim
        )

    def _set_fade(self, agent_id: str, skill: str, now: int) -> None:
        skills = self._evidence[agent_id].skills
        fades_at = None
        if skills[skill].is_bad(self._expected(agent_id, skill)):
            fades_at = now + skills[skill].patience(self._fleet.agents_tried(skill))
            self._fading[skill, fades_at].add(agent_id)
        if fades_at != skills[skill].fades_at:
            skills[skill] = replace(skills[skill], fades_at=fades_at)

    def _fade(self, skill: str, now: int) -> Iterable[str]:
        for agent_id in sorted(self._fading.pop((skill, now), ())):
            skills = self._evidence.get(agent_id, _BLANK).skills
            if skill in skills and skills[skill].fades_at == now:
                skills[skill] = skills[skill].faded(self._expected(agent_id, skill))
                self._recount(agent_id)
                self._set_fade(agent_id, skill, now)
                yield agent_id

    def _recount(self, agent_id: str) -> None:
        """Refresh the views and the fleet's sums. Sorted, so sums never depend on history."""
        own = self._evidence[agent_id]
        records = _sorted(own.skills).items()
        own.results = {skill: r.results for skill, r in records if r.results.tally.weight}
        own.costs = {skill: r.cost for skill, r in records if r.cost.weight}
        own.latencies = {skill: r.latency for skill, r in records if r.latency.weight}
        self._fleet.enter(agent_id, {skill: r.claim for skill, r in records}, own.results)

    # The roster, and snapshots

    def roster_changed(self, agent_id: str) -> None:
        """Take note that this agent has joined or left."""
        if agent_id in self._roster:
            self._departed.pop(agent_id, None)
        elif agent_id in self._evidence:
            self._departed[agent_id] = None
            self._forget_the_long_departed()

    def _forget_the_long_departed(self) -> None:
        while len(self._departed) > _DEPARTED_KEPT:
            oldest = next(iter(self._departed))
            del self._departed[oldest]
            self._fleet.enter(oldest, {}, {})
            for partner in self._evidence.pop(oldest).partners:
                del self._evidence[partner].partners[oldest]

    def snapshot(self) -> Snapshot:
        records = {
            agent_id: AgentRecord(_sorted(own.skills), own.fidelity, _sorted(own.partners))
            for agent_id, own in _sorted(self._evidence).items()
        }
        roster, departed = tuple(sorted(self._roster)), tuple(self._departed)
        results_seen = _sorted(self._results_seen)
        return Snapshot(roster, departed, records, results_seen, self._ticks, self.success_model)

    @classmethod
    def restored(cls, roster: Collection[str], snapshot: Snapshot) -> "Learner":
        learner = cls(roster, snapshot.success_model)
        learner._results_seen.update(snapshot.results_seen)
        learner._all_results, learner._ticks = learner._results_seen.total(), snapshot.ticks
        for agent_id, record in snapshot.records.items():
            own = _Evidence(dict(record.skills), record.fidelity, dict(record.partners))
            learner._evidence[agent_id] = own
            learner._recount(agent_id)
            for skill, kept in own.skills.items():
                if kept.fades_at is not None and kept.fades_at > learner._clock(skill):
                    learner._fading[skill, kept.fades_at].add(agent_id)
        for agent_id in (*snapshot.departed, *snapshot.roster):
            learner.roster_changed(agent_id)
        return learner


def _sorted(by_name: Mapping[str, T]) -> dict[str, T]:
    return {name: by_name[name] for name in sorted(by_name)}
