"""Which results in a history were fallbacks, and so had a harder step than usual."""

from collections.abc import Iterable, Sequence
from itertools import islice
from typing import NamedTuple

from ..model.fields import Amount, Fraction, Id
from ..model.value import fingerprint
from ..model.work import NO_TRIES, Tries
from .update import Lesson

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


class History:
    """The latest observed tasks. A run's lessons name a step, and bring their own earlier tries."""

    def __init__(self, habit: Habit = NO_HABIT, open_work: Iterable[OpenWork] = ()) -> None:
        self.habit, self.open_work = habit, {work.digest: work for work in open_work}

    def read(self, lessons: Sequence[Lesson]) -> list[str | None]:
        """Learn the habit from a whole update at once, and give the digest of each lesson's task.

        Results that were not chosen for being hard need no correction, and get None.
        """
        digests: list[str | None] = []
        passed = failed = passed_then_tried = failed_then_tried = 0.0
        latest: dict[str, OpenWork] = {}
        for lesson in lessons:
            if lesson.task_id is None or lesson.step is not None or lesson.score is None:
                digests.append(None)
                continue
            digests.append(digest := fingerprint(ascii((lesson.task_id, lesson.skill))))
            if last := latest.get(digest) or self.open_work.get(digest):
                passed_then_tried += last.score
                failed_then_tried += 1.0 - last.score
            passed, failed = passed + lesson.score, failed + 1.0 - lesson.score
            latest[digest] = OpenWork(digest, NO_TRIES, lesson.agent_id, lesson.score)
        if not latest:
            return digests
        news = passed, failed, passed_then_tried, failed_then_tried
        kept = _MEMORY / (_MEMORY + passed + failed)
        self.habit = Habit(*[kept * old + max(new, 0.0) for old, new in zip(self.habit, news)])
        if self.habit.passes_failures_on:
            return digests
        for work in latest.values():
            self._keep(work)
        return [None] * len(lessons)

    def before(self, digest: str, agent_id: str) -> Tries:
        """The tries that led to this one. Another trial by the same agent was led to by none."""
        work = self.open_work.get(digest)
        return work.tries if work and work.agent_id != agent_id else NO_TRIES

    def note(self, digest: str, lesson: Lesson, tries: Tries) -> None:
        self._keep(OpenWork(digest, tries, lesson.agent_id, lesson.score or 0.0))

    def forget_the_oldest(self) -> None:
        for digest in list(islice(self.open_work, max(len(self.open_work) - _TASKS_KEPT, 0))):
            del self.open_work[digest]

    def _keep(self, work: OpenWork) -> None:
        self.open_work.pop(work.digest, None)
        self.open_work[work.digest] = work
