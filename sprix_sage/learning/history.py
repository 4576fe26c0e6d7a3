"""Which results in a history were fallbacks, and which were trials of one task."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import NamedTuple

from ..model.fields import Amount, Fraction, Id
from ..model.value import fingerprint
from ..model.work import NO_TRIES, Tries
from .update import StoredObservation

# Tries at one task may come in separate calls, with up to this many tasks in between.
_TASKS_KEPT = 1_000
# The habit is read from about this many of the latest results.
_MEMORY = 1_000.0
# If work is passed on when it fails, a pass is followed by another try far less often than a
# failure is. If every agent ran every task, it is as often. This is halfway.
_AS_OFTEN = 0.5


class OpenWork(NamedTuple):
    """The tries observed at one task, under a digest of its id and skill, and the last of them."""

    digest: Id
    tries: Tries
    agent_id: Id | None = None
    score: Fraction = 0.0


class LastTask(NamedTuple):
    """Where an agent was last observed, so that its trials are known when agents take turns."""

    agent_id: Id
    digest: Id


class Habit(NamedTuple):
    """Sums of scores, and of one less each: for all tries, and for those that another followed."""

    passed: Amount = 0.0
    failed: Amount = 0.0
    passed_then_tried: Amount = 0.0
    failed_then_tried: Amount = 0.0

    @property
    def passes_failures_on(self) -> bool:
        passed, failed, passed_then_tried, failed_then_tried = self
        return passed_then_tried * failed <= _AS_OFTEN * failed_then_tried * passed


NO_HABIT = Habit()

# The digest of an observation's task if it may have been a fallback, and its say on a change.
Place = tuple[str | None, float]
_ALONE: Place = None, 1.0


class History:
    """The latest observed tasks. A run's observations bring their own earlier tries."""

    def __init__(
        self,
        habit: Habit = NO_HABIT,
        open_work: Iterable[OpenWork] = (),
        last_tasks: Iterable[LastTask] = (),
    ) -> None:
        self.habit, self.open_work = habit, {work.digest: work for work in open_work}
        self.last_tasks = {last.agent_id: last for last in last_tasks}

    def read(self, observations: Sequence[StoredObservation]) -> list[Place]:
        """Learn the habit from a whole update at once, and place each of its observations."""
        digests = [_digest(observation) for observation in observations]
        if not any(digests):
            return [_ALONE] * len(observations)
        trials = Counter(zip(digests, [observation.agent_id for observation in observations]))
        says, latest, moves = [], dict[str, OpenWork](), dict[str, LastTask]()
        passed = failed = passed_then_tried = failed_then_tried = 0.0
        for digest, observation in zip(digests, observations):
            if digest is None or observation.score is None:
                says.append(1.0)
                continue
            earlier, here = self.open_work.get(digest), LastTask(observation.agent_id, digest)
            is_still_here = self.last_tasks.get(observation.agent_id) == here
            has_had_its_say = is_still_here or (
                earlier and earlier.agent_id == observation.agent_id
            )
            moves[observation.agent_id] = here
            says.append(0.0 if has_had_its_say else 1.0 / trials[digest, observation.agent_id])
            if last := latest.get(digest, earlier):
                passed_then_tried += last.score
                failed_then_tried += 1.0 - last.score
            passed, failed = passed + observation.score, failed + (1.0 - observation.score)
            latest[digest] = OpenWork(digest, NO_TRIES, observation.agent_id, observation.score)
        for agent_id, here in moves.items():
            self.last_tasks.pop(agent_id, None)
            self.last_tasks[agent_id] = here
        news = passed, failed, passed_then_tried, failed_then_tried
        kept = _MEMORY / (_MEMORY + passed + failed)
        self.habit = Habit(*[kept * old + new for old, new in zip(self.habit, news)])
        if self.habit.passes_failures_on:
            return list(zip(digests, says))
        for work in latest.values():
            self._keep(work)
        return [(None, say) for say in says]

    def before(self, digest: str, agent_id: str) -> Tries:
        """The tries that led to this one. Another trial by the same agent was led to by none."""
        work = self.open_work.get(digest)
        return work.tries if work and work.agent_id != agent_id else NO_TRIES

    def note(self, digest: str, observation: StoredObservation, tries: Tries) -> None:
        self._keep(OpenWork(digest, tries, observation.agent_id, observation.score or 0.0))

    def forget_the_oldest(self) -> None:
        for kept in (self.open_work, self.last_tasks):
            if len(kept) > _TASKS_KEPT:
                for key in list(islice(kept, len(kept) - _TASKS_KEPT)):
                    del kept[key]

    def _keep(self, work: OpenWork) -> None:
        self.open_work.pop(work.digest, None)
        self.open_work[work.digest] = work


def _digest(observation: StoredObservation) -> str | None:
    is_observed = (
        observation.task_id is not None
        and observation.step is None
        and observation.score is not None
    )
    return fingerprint(ascii((observation.task_id, observation.skill))) if is_observed else None
