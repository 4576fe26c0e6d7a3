"""All that has been learned about a roster, and the one place where it changes."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

from ..model.agent import ORDINARY_CLAIM, Agent
from ..model.frozen import EMPTY, FrozenMap
from ..model.value import amended, quickly
from ..model.work import Tries
from .actuals import Actual, ActualHistory
from .beliefs import NO_TALLY, Tally, mean_synergy, synergy
from .effects import NO_EFFECTS, SkillEffects, StepKind
from .evidence import Evidence, by_name
from .fleet import Fleet
from .hardness import CORRELATIONS, as_a_first_try, with_actual, with_score
from .hierarchy import belief_on, odds_on
from .history import History, Place
from .judge import NO_AUDITS
from .lengths import Kinds, after_cut, after_whole
from .records import NO_RECORD, SkillRecord
from .scores import Scored
from .snapshot import Snapshot
from .success import Features, OnlineSuccessModel, trained
from .topics import Topics
from .update import Example, StoredObservation, Update

# Leaving must not wipe a record, yet churn must not fill memory: the latest leavers are kept.
_DEPARTED_KEPT = 10_000
# Fidelity follows about the last hundred bids, so an agent cannot live on old honesty.
_FIDELITY_MEMORY = 0.99
# Topics move no forecast until a skill has this many scores for each agent tried. Any sooner, they
# would send each agent's first trials to the hardest topics, where even the best is likely to fail.
_BEFORE_TOPICS = 20
# The kinds of this many different steps are remembered from one update to the next.
_STEPS_REMEMBERED = 256

_BLANK = Evidence()


class Learner:
    """Records follow from the updates alone; the roster only says whose may be forgotten.

    It is not thread-safe: the router holds a lock.
    """

    def __init__(self, roster: Collection[str], success_model: OnlineSuccessModel) -> None:
        self.success_model, self.fleet, self.audits = success_model, Fleet(), NO_AUDITS
        self._roster = roster  # the router's own, which it keeps current
        self._evidence: dict[str, Evidence] = {}
        self._departed: dict[str, None] = {}
        self._history = History()
        self.clocks: Counter[str] = Counter()  # the results on each skill
        self.scores_seen: Counter[str] = Counter()  # those of them that have a score
        self.all_results = 0
        self.topics = Topics()
        self._effects: dict[str, SkillEffects] = {}  # of the skills whose steps have had kinds
        self._with_kinds: defaultdict[str, set[str]] = defaultdict(set)  # agents, by skill
        self._step_kinds: dict[object, Sequence[StepKind]] = {}

    # Reading

    def evidence(self, agent: Agent) -> Evidence:
        """What is known of this version of the agent. It is for reading only."""
        return self._evidence.get(agent.agent_id, _BLANK).of_version(agent.version)

    def synergies(self, agent_id: str, among: Collection[str]) -> Mapping[str, float]:
        partners = self._evidence.get(agent_id, _BLANK).partners
        if not partners:
            return EMPTY
        shared = [other for other in min(partners, among, key=len) if other in partners]
        return FrozenMap({o: synergy(partners[o]) for o in sorted(shared) if o in among})

    def kinds_of(
        self, skill: str, size: float | None, tags: Collection[str], words: str | None
    ) -> Sequence[StepKind]:
        """The kinds that such a step belongs to, with what the fleet has shown of each."""
        step = skill, size, frozenset(tags), words
        if (kinds := self._step_kinds.get(step)) is None:
            if len(self._step_kinds) >= _STEPS_REMEMBERED:
                self._step_kinds.clear()
            is_explored = self.scores_seen[skill] >= _BEFORE_TOPICS * self.fleet.agents_tried(skill)
            topic = self.topics.topic_of(words) if words and is_explored else None
            effects = self._effects.get(skill, NO_EFFECTS)
            kinds = self._step_kinds[step] = effects.kinds_of(size, tags, topic)
        return kinds

    def effects_on(self, skill: str) -> SkillEffects:
        return self._effects.get(skill, NO_EFFECTS)

    def results_seen(self, skills: Iterable[str]) -> int:
        return sum(self.clocks[skill] for skill in skills)

    # Learning

    def learn(self, update: Update) -> set[str]:
        """Apply an update, and return the agents whose records by skill have changed."""
        if update.example and update.example.teaches:
            self._learn_success(update.example)
        if not (update.lessons or update.pair_scores):
            return set()
        for pair, score in update.pair_scores.items():
            for agent_id, partner in (pair, pair[::-1]):
                partners = self._evidence_of(agent_id).partners
                partners[partner] = partners.get(partner, NO_TALLY).plus(Tally.of(score))

        observations = [observation for observation in update.lessons if observation.teaches]
        topics, is_judged = self._topics_of(observations), update.attempt_id is not None
        for observation, place in zip(observations, self._history.read(observations)):
            self._add(observation, place, topics.get(observation.words or ""), is_judged)
        changed = {observation.agent_id for observation in observations}
        for agent_id in changed:
            self._recount(agent_id)
        if self._effects:
            self._fit_those_due({observation.skill for observation in observations})
        self._step_kinds.clear()
        self._forget_the_long_departed()
        self._history.forget_the_oldest()
        return changed

    def _topics_of(self, observations: Sequence[StoredObservation]) -> dict[str, int | None]:
        """Each text's topic, once all of them have been read, so that a history is sorted alike."""
        if not (texts := {each.words for each in observations if each.words}):
            return {}
        for observation in observations:
            if observation.words and not (observation.is_revision or observation.retry):
                self.topics.learn(observation.words)
        return {words: self.topics.topic_of(words) for words in texts}

    def _fit_those_due(self, skills: Iterable[str]) -> None:
        for skill in skills:
            if (effects := self._effects.get(skill)) and not effects.due_in:
                agents = {
                    agent_id: self._evidence[agent_id].skills.get(skill, NO_RECORD).contrasts()
                    for agent_id in sorted(self._with_kinds[skill])
                }
                self._effects[skill] = effects.fitted(agents)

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

    def _add(
        self, observation: StoredObservation, place: Place, topic: int | None, is_judged: bool
    ) -> None:
        (digest, say), agent_id, skill = place, observation.agent_id, observation.skill
        own = self._evidence[agent_id] = self._evidence_of(agent_id).of_version(observation.version)
        own.version = observation.version or own.version
        self.clocks[skill] += not observation.is_revision
        self.all_results += not observation.is_revision
        record, earlier, usual = (
            own.skills.get(skill, NO_RECORD),
            observation.tries,
            ORDINARY_CLAIM,
        )
        kinds = self._kinds_in(observation, topic, own, record)
        is_compared = observation.confidence is not None or observation.is_cut_short
        if digest or earlier.scores or observation.retry or is_compared:
            usual = self._usual_score(observation, own, record, kinds)
        if digest:
            earlier = self._history.before(digest, agent_id)
            self._history.note(digest, observation, _with_try(earlier, observation, record, usual))
        if (
            observation.retry and not earlier.scores
        ):  # by whom is not known, so by an agent like this
            earlier = with_score(earlier, 0.0, usual)

        if observation.former_score is not None and not record.scores.tally.weight:
            observation = amended(observation, former_score=None)  # another router learned it
        scored = self._scored(observation, earlier, usual, is_judged)
        if scored and observation.former_score is None:
            self.scores_seen[skill] += 1
        if scored and say != 1.0:
            scored = scored._replace(say=say)
        if scored and observation.confidence is not None and observation.former_score is None:
            weight, total, _ = scored.counted
            foretold, happened = observation.confidence - usual, total / weight - usual
            own.fidelity = own.fidelity.add(foretold, happened, weight, _FIDELITY_MEMORY)
        life_tables = record.by_cost, record.by_time
        if observation.is_cut_short:
            here = CORRELATIONS.hardness(earlier).quality(usual)
            found = after_cut(record, observation, kinds, here)
            life_tables = found.by_cost, found.by_time
            observation = amended(observation, cost=found.cost, latency=found.latency)
            if scored is None and found.score is not None:
                scored = as_a_first_try(found.score, 1.0, usual, earlier)
                scored = scored._replace(counted=scored.counted._replace(middling=0.0))
        elif observation.is_whole:
            life_tables = after_whole(record, observation, kinds)
        if scored and kinds:
            odds = odds_on(kinds.of_step, kinds.own, record.scores.tally)
            scored = scored._replace(odds=scored.odds * odds)
        if earlier.scores:
            observation = _with_usual_actuals(observation, record, earlier)
        clocks = self.clocks[skill], self.all_results
        record = record.add(observation, scored, *clocks, topic, self.topics.numbers, life_tables)
        own.skills[skill] = record
        if record.kinds or skill in self._effects:
            effects = self.effects_on(skill)
            self._effects[skill] = effects.after(observation.size, observation.tags, topic)

    def _kinds_in(
        self, observation: StoredObservation, topic: int | None, own: Evidence, record: SkillRecord
    ) -> Kinds | None:
        size, tags = observation.size, observation.tags
        if size is None and not tags and topic is None:
            return None
        of_step = self.effects_on(observation.skill).kinds_of(size, tags, topic)
        return quickly(Kinds, (of_step, own.kinds_in(observation.skill, record)))

    def _usual_score(
        self,
        observation: StoredObservation,
        own: Evidence,
        record: SkillRecord,
        kinds: Kinds | None,
    ) -> float:
        """Trust on such a step as it stood before this update, moved by its earlier scores."""
        skill, tally = observation.skill, record.scores.current
        claim = record.claim if observation.claim is None else observation.claim
        asked = [(skill, record.log_price)]
        (belief,) = self.fleet.beliefs(observation.agent_id, {skill: claim}, own.readings, asked)
        if (read := own.read_from.get(skill, NO_RECORD)) is not record:
            since = record.scores.seen - read.scores.seen
            moved = (tally.mean - belief.mean) * since / (since + belief.strength)
            belief = belief._replace(mean=belief.mean + moved)
        if kinds is None:
            return belief.mean
        own_record = belief, tally.weight, kinds.own
        return belief_on(observation.agent_id, kinds.of_step, *own_record, claim, EMPTY).mean

    def _scored(
        self, observation: StoredObservation, earlier: Tries, usual: float, is_judged: bool
    ) -> Scored | None:
        score, former, weight = observation.score, observation.former_score, observation.weight
        if score is None:
            return None
        if former is not None:
            if observation.is_audit:  # other verdicts are no random sample of the judge's work
                self.audits = self.audits.revised(former, score, weight)
            return Scored(score, 1.0, Tally.of(score, weight).plus(Tally.of(former, weight), -1.0))
        scored = as_a_first_try(score, weight, usual, earlier)
        if not is_judged or observation.is_revision:
            return scored
        # Each failure that the judge catches stands for those that it lets through unnoticed.
        hidden = Tally(0.0, weight * (1.0 - score) * self.audits.unreported, 0.0)
        self.audits = self.audits.judged(score, weight)
        return (
            scored._replace(counted=scored.counted.plus(hidden, -1.0)) if hidden.total else scored
        )

    def _recount(self, agent_id: str) -> None:
        own = self._evidence[agent_id].refresh()
        self.fleet.enter(agent_id, own.readings)
        for skill, record in own.skills.items():
            if record.kinds:
                self._with_kinds[skill].add(agent_id)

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
            self.fleet.enter(oldest, {})
            for agents in self._with_kinds.values():
                agents.discard(oldest)
            for partner in self._evidence.pop(oldest).partners:
                del self._evidence[partner].partners[oldest]

    def snapshot(self) -> Snapshot:
        return Snapshot(
            tuple(sorted(self._roster)),
            tuple(self._departed),
            {agent_id: own.record() for agent_id, own in by_name(self._evidence).items()},
            by_name(self.clocks),
            self.success_model,
            by_name(self.scores_seen),
            self.audits,
            self._history.habit,
            tuple(self._history.open_work.values()),
            tuple(self._history.last_tasks.values()),
            self.topics.saved(),
            by_name(self._effects),
        )

    @classmethod
    def restored(cls, roster: Collection[str], snapshot: Snapshot) -> "Learner":
        learner = cls(roster, snapshot.success_model)
        learner.clocks.update(snapshot.results_seen)
        learner.scores_seen.update(snapshot.scores_seen)
        learner.all_results, learner.audits = learner.clocks.total(), snapshot.audits
        learner._history = History(snapshot.habit, snapshot.open_work, snapshot.last_tasks)
        for agent_id, record in snapshot.records.items():
            learner._evidence[agent_id] = Evidence.of(record)
            learner._recount(agent_id)
        learner.topics, learner._effects = Topics(snapshot.topics), dict(snapshot.effects)
        for skill in learner._with_kinds.keys() - snapshot.effects.keys():  # before version 4
            learner._effects[skill] = NO_EFFECTS
            for agent_id in sorted(learner._with_kinds[skill]):
                for kind in snapshot.records[agent_id].skills[skill].kinds:
                    size = kind.size if kind.is_size else None
                    learner._effects[skill] = learner._effects[skill].with_size(size)
            learner._fit_those_due([skill])
        for agent_id in (*snapshot.departed, *snapshot.roster):
            learner.roster_changed(agent_id)
        return learner


def _with_try(
    earlier: Tries, observation: StoredObservation, record: SkillRecord, usual: float
) -> Tries:
    tries = with_score(earlier, observation.score or 0.0, usual)
    if not observation.cost:
        return tries
    billed, actuals = record.cost.compared(observation.cost, observation.size)
    return with_actual(tries, billed, actuals.mean if actuals.weight else None, actuals.spread)


def _with_usual_actuals(
    observation: StoredObservation, record: SkillRecord, earlier: Tries
) -> StoredObservation:
    """Hard steps cost more, which is not held against whoever gets them.

    It takes out just what a forecast puts in, so an agent's later tries are priced as they cost.
    """
    hardness = CORRELATIONS.hardness(earlier)

    def usual_actual(actual: Actual | None, history: ActualHistory) -> Actual | None:
        if actual is None:
            return None
        figure, actuals = history.compared(actual, observation.size)
        if not actuals.weight or math.isclose(figure or 0.0, actuals.last):  # a flat price
            return actual
        return actual.over(hardness.dearness(actuals.spread))

    return amended(
        observation,
        cost=usual_actual(observation.cost, record.cost),
        former_cost=usual_actual(observation.former_cost, record.cost),
        latency=usual_actual(observation.latency, record.latency),
    )
