"""All that has been learned about a roster, and the one place where it changes."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from itertools import islice

from ..model.agent import ORDINARY_CLAIM, Agent
from ..model.frozen import EMPTY, FrozenMap
from ..model.value import amended, fingerprint
from ..model.work import NO_TRIES, Tries
from .beliefs import NO_TALLY, mean_synergy, synergy
from .bills import LEAST_WEIGHT, Bill, Billing
from .evidence import Evidence, by_name
from .hardness import Likeness, with_bill, with_score
from .records import SkillRecord
from .snapshot import OpenWork, Snapshot
from .success import Features, OnlineSuccessModel, trained
from .trust import Fleet
from .update import Example, Lesson, Update

# Leaving must not wipe a record, yet churn must not fill memory: the latest leavers are kept.
_DEPARTED_KEPT = 10_000
# Observed tries at one task may come in separate calls, with up to this many tasks in between.
_TASKS_KEPT = 1_000
# A bad record also counts against an agent's other skills, so it must fade even if its own skill
# is never asked for again. All clocks tick once while the average skill gets this many results.
_RESULTS_PER_TICK = 8
# Fidelity follows about the last hundred bids, so an agent cannot live on old honesty.
_FIDELITY_MEMORY = 0.99
# An old version's scores have this much of the say that the new version's claim has.
_OLD_VERSION = 0.25
# A result shows how alike two tries are only if its agent's usual score rests on this many.
_KNOWN_WELL = 10.0

_BLANK = Evidence()


class Learner:
    """Records follow from the updates alone; the roster only says whose may be forgotten.

    It is not thread-safe: the router holds a lock.
    """

    def __init__(self, roster: Collection[str], success_model: OnlineSuccessModel) -> None:
        self.success_model, self.fleet = success_model, Fleet()
        self._likeness = Likeness()
        self.correlations = self._likeness.correlations
        self._roster = roster  # the router's own, which it keeps current
        self._evidence: dict[str, Evidence] = {}
        self._departed: dict[str, None] = {}
        self._open_work: dict[str, Tries] = {}  # the latest last
        self._results_seen: Counter[str] = Counter()
        self._all_results = self._ticks = 0
        self._fading: defaultdict[tuple[str, int], set[str]] = defaultdict(set)

    # Reading

    def evidence(self, agent: Agent) -> Evidence:
        """What is known of this version of the agent. It is for reading only."""
        return self._of_version(self._evidence.get(agent.agent_id, _BLANK), agent.version)

    def _of_version(self, own: Evidence, version: str | None) -> Evidence:
        if version is None or own.version in (None, version):
            return own
        return own.as_prior(version, _OLD_VERSION * self.fleet.prior_strength)

    def without_stragglers(self, update: Update, agents: Mapping[str, Agent]) -> Update:
        """The update, with no say left to results of a version that has since been replaced.

        One of those would pass for yet another version, and wipe the current one's record.
        """

        def current(lesson: Lesson) -> Lesson:
            agent, known = agents.get(lesson.agent_id), self._evidence.get(lesson.agent_id, _BLANK)
            if not (agent and agent.version) or known.version != agent.version:
                return lesson
            if lesson.version in (None, agent.version):
                return lesson
            return amended(lesson, version=None, weight=LEAST_WEIGHT, cost=None, latency=None)

        if not any(lesson.version for lesson in update.lessons):
            return update
        return amended(update, lessons=tuple(map(current, update.lessons)))

    def synergies(self, agent_id: str, among: Collection[str]) -> Mapping[str, float]:
        partners = self._evidence.get(agent_id, _BLANK).partners
        if not partners:
            return EMPTY
        shared = [other for other in min(partners, among, key=len) if other in partners]
        return FrozenMap({o: synergy(partners[o]) for o in sorted(shared) if o in among})

    def results_on(self, skill: str) -> int:
        return self._results_seen.get(skill, 0)

    def results_seen(self, skills: Iterable[str]) -> int:
        return sum(self._results_seen[skill] for skill in skills)

    # Learning

    def learn(self, update: Update) -> set[str]:
        """Apply an update, and return the agents whose records by skill have changed."""
        if update.example and update.example.teaches:
            self._learn_success(update.example)
        for pair, score in update.pair_scores.items():
            for agent_id, partner in (pair, pair[::-1]):
                partners = self._evidence_of(agent_id).partners
                partners[partner] = partners.get(partner, NO_TALLY).add(score, 1.0)

        lessons = [lesson for lesson in update.lessons if lesson.teaches]
        due = []
        for lesson in lessons:
            self._add(lesson)
            self._results_seen.setdefault(lesson.skill, 0)  # a late bill may be its first news
            due += [] if lesson.is_revision else self._count(lesson.skill)
        changed = {lesson.agent_id for lesson in lessons}
        for agent_id in changed:
            self._recount(agent_id)
        # Idleness counts from the end of the update, so that the order of a history is harmless.
        for agent_id, skill in {(lesson.agent_id, lesson.skill) for lesson in lessons}:
            self._set_fade(agent_id, skill, self._clock(skill))
        for skill, now in due:
            changed.update(self._fade(skill, now))
        self._forget_the_long_departed()
        for work in list(islice(self._open_work, max(len(self._open_work) - _TASKS_KEPT, 0))):
            del self._open_work[work]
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
        self.success_model = trained(
            self.success_model, features, seen.success, seen.former_success
        )

    def _evidence_of(self, agent_id: str) -> Evidence:
        if agent_id not in self._evidence:
            self._evidence[agent_id] = Evidence()
            if agent_id not in self._roster:
                self._departed[agent_id] = None
        return self._evidence[agent_id]

    def _add(self, lesson: Lesson) -> None:
        own = self._of_version(self._evidence_of(lesson.agent_id), lesson.version)
        self._evidence[lesson.agent_id], own.version = own, lesson.version or own.version
        record = own.skills.get(lesson.skill) or SkillRecord(ORDINARY_CLAIM)
        record = record.before(lesson, self._results_seen[lesson.skill])
        claim = record.claim if lesson.claim is None else lesson.claim
        expected = self.fleet.pulled_claim(lesson.agent_id, lesson.skill, claim)
        tally, strength = record.results.tally, self.fleet.prior_strength
        usual = (strength * expected + tally.weight * record.results.mean) / (
            strength + tally.weight
        )

        earlier, scored = self._note_try(lesson, record, usual), None
        if lesson.score is not None:
            scored = self.correlations.as_a_first_try(lesson.score, lesson.weight, usual, earlier)
            if lesson.confidence is not None:
                foretold, happened = lesson.confidence - usual, scored.score - usual
                own.fidelity = own.fidelity.add(foretold, happened, scored.weight, _FIDELITY_MEMORY)
        if earlier.scores:
            lesson = self._with_usual_bills(lesson, record, earlier)
        own.skills[lesson.skill] = record.add(lesson, scored, claim, expected)

    def _note_try(self, lesson: Lesson, record: SkillRecord, usual: float) -> Tries:
        """Learn how alike tries at one step are, and return those that came before this one."""
        last, earlier = NO_TRIES, lesson.tries
        if lesson.score is not None and lesson.weight == 1.0:
            last = with_score(last, lesson.score, usual)
        if (bill := lesson.cost) and bill.weight == 1.0:
            billed, bills = record.cost.compared(bill, lesson.size)
            last = with_bill(last, billed, bills.mean if bills.weight else None, bills.spread)
        is_observed = lesson.task_id is not None and lesson.step is None
        if is_observed:
            work = fingerprint(ascii((lesson.task_id, lesson.skill)))
            earlier = self._open_work.pop(work, NO_TRIES)
            self._open_work[work] = earlier.plus(last)
        if record.results.tally.weight >= _KNOWN_WELL:
            self._likeness = self._likeness.add(earlier, last)
            self.correlations = self._likeness.correlations
        if is_observed and earlier.scores:
            self._likeness = self._likeness.after_observing(earlier)
            if self._likeness.is_trying_everyone:
                earlier = NO_TRIES
        if lesson.retry and not earlier.scores:  # by whom is not known, so by an agent like this
            earlier = with_score(earlier, 0.0, usual)
        return earlier

    def _with_usual_bills(self, lesson: Lesson, record: SkillRecord, earlier: Tries) -> Lesson:
        """Hard steps cost more, which is not held against whoever gets them."""
        # Steps are passed on for failing, not for their bills, so only that could mislead.
        failed = self.correlations.hardness(earlier._replace(bills=0, excess=0.0))

        def usual_bill(bill: Bill | None, billing: Billing) -> Bill | None:
            if bill is None:
                return None
            figure, bills = billing.compared(bill, lesson.size)
            if not bills.weight or math.isclose(figure or 0.0, bills.last):  # a flat price
                return bill
            return bill.over(failed.dearness(bills.spread))

        cost = usual_bill(lesson.cost, record.cost)
        latency = usual_bill(lesson.latency, record.latency)
        return amended(lesson, cost=cost, latency=latency)

    def _expected(self, agent_id: str, skill: str) -> float:
        return self.fleet.pulled_claim(
            agent_id, skill, self._evidence[agent_id].skills[skill].claim
        )

    def _set_fade(self, agent_id: str, skill: str, now: int) -> None:
        skills = self._evidence[agent_id].skills
        wait = skills[skill].patience(
            self._expected(agent_id, skill), self.fleet.agents_tried(skill)
        )
        fades_at = None if wait is None else now + wait
        if fades_at is not None:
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
        own = self._evidence[agent_id].refresh()
        self.fleet.enter(
            agent_id, {s: record.claim for s, record in own.skills.items()}, own.results
        )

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
            self.fleet.enter(oldest, {}, {})
            for partner in self._evidence.pop(oldest).partners:
                del self._evidence[partner].partners[oldest]

    def snapshot(self) -> Snapshot:
        return Snapshot(
            tuple(sorted(self._roster)),
            tuple(self._departed),
            {agent_id: own.record() for agent_id, own in by_name(self._evidence).items()},
            by_name(self._results_seen),
            self._ticks,
            self.success_model,
            self._likeness,
            tuple([OpenWork(*item) for item in self._open_work.items()]),
        )

    @classmethod
    def restored(cls, roster: Collection[str], snapshot: Snapshot) -> "Learner":
        learner = cls(roster, snapshot.success_model)
        learner._results_seen.update(snapshot.results_seen)
        learner._all_results, learner._ticks = learner._results_seen.total(), snapshot.ticks
        learner._likeness, learner.correlations = snapshot.likeness, snapshot.likeness.correlations
        learner._open_work = dict(snapshot.open_work)
        for agent_id, record in snapshot.records.items():
            own = Evidence.of(record)
            learner._evidence[agent_id] = own
            learner._recount(agent_id)
            for skill, kept in own.skills.items():
                if kept.fades_at is not None and kept.fades_at > learner._clock(skill):
                    learner._fading[skill, kept.fades_at].add(agent_id)
        for agent_id in (*snapshot.departed, *snapshot.roster):
            learner.roster_changed(agent_id)
        return learner
