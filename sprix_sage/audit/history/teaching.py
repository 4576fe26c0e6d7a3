"""A history as evidence for a journal, less whatever the journal has already learned."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from ...learning.credit import lesson_from
from ...learning.update import Lesson, Update
from ...model.evidence import Observation
from ...model.value import amended
from ..entries import RecordTable
from .results import Row

Keyed = tuple[str, Update]
_Work = tuple[str, str, str]  # a task, a skill and an agent

# Rows that are looked up at once: under the 999 values that an old SQLite allows a statement.
_BATCH = 900


class Teaching:
    """A row is known by its task, skill and agent, and by which of that agent's tries it is.

    Its figures are no part of its key, so a file that was saved again, rounded, teaches nothing.
    """

    def __init__(self, records: RecordTable) -> None:
        self._records = records
        self.already_run = 0  # rows that tell of the journal's own attempts, and add nothing

    def updates(self, tasks: Iterable[Sequence[Row]]) -> Iterator[Keyed]:
        """At most one for each row."""
        rows = _with_turns(tasks)
        while batch := list(islice(rows, _BATCH)):
            keys = [json.dumps(["import", *row[:3], turn + 1]) for row, turn in batch]
            imported = self._records.by_key(keys)
            attempts = self._attempts_at({row.task_id for row, _ in batch})
            for key, (row, turn) in zip(keys, batch):
                own = attempts.get(row[:3], ())
                if key in imported:
                    yield from self._filled_in(key, row, imported[key])
                elif turn >= len(own):
                    yield key, _update_of(row)
                elif verdict := _verdict(own[turn], row):
                    yield verdict
                else:
                    self.already_run += 1

    def _filled_in(self, key: str, row: Row, earlier: Update | None) -> Iterator[Keyed]:
        """The figures that the row has gained. Once it is pruned, what it lacked is not known."""
        count = 0
        while earlier:
            row = _beyond(row, earlier.lessons[0])
            if not row.has_figures:
                return
            count += 1
            later = self._records.by_key([later_key := f"{key}+{count}"])
            if not later:
                yield later_key, _update_of(row)
            earlier = later.get(later_key)

    def _attempts_at(self, task_ids: Iterable[str]) -> dict[_Work, list[Update]]:
        """Each attempt as an update with one lesson, which has its latest score."""
        attempts: defaultdict[_Work, list[Update]] = defaultdict(list)
        for update in self._records.evidence_of(list(task_ids)):
            for lesson in update.lessons:
                own = attempts[update.task_id or "", lesson.skill, lesson.agent_id]
                same = (n for n, each in enumerate(own) if _is_revised(each, update, lesson))
                if (turn := max(same, default=None)) is None:
                    own.append(amended(update, lessons=(lesson,)))
                elif lesson.score is not None:
                    own[turn] = amended(update, lessons=(lesson,))
        return attempts


def _with_turns(tasks: Iterable[Sequence[Row]]) -> Iterator[tuple[Row, int]]:
    for rows in tasks:
        turns: Counter[str] = Counter()
        for row in rows:
            yield row, turns[row.agent_id]
            turns[row.agent_id] += 1


def _update_of(row: Row) -> Update:
    seen = Observation(
        row.agent_id,
        row.skill,
        row.score,
        cost=row.cost,
        latency_ms=row.latency_ms,
        task_id=row.task_id,
        size=row.size,
        tags=row.tags,
    )
    return Update((lesson_from(seen, None),))


def _beyond(row: Row, taught: Lesson) -> Row:
    return row._replace(
        score=row.score if taught.score is None else None,
        cost=row.cost if taught.cost is None else None,
        latency_ms=row.latency_ms if taught.latency is None else None,
    )


def _is_revised(attempt: Update, update: Update, lesson: Lesson) -> bool:
    if update.attempt_id is not None:
        return (attempt.run_id, attempt.attempt_id) == (update.run_id, update.attempt_id)
    # The first two releases told a late verdict as a lesson with no spend.
    is_verdict = lesson.spent is None and not update.example
    return (
        is_verdict and attempt.lessons[0].step == lesson.step and attempt.lessons[0].score is None
    )


def _verdict(attempt: Update, row: Row) -> Keyed | None:
    """The row's score, if a result was delivered and never judged."""
    (lesson,) = attempt.lessons
    is_unjudged = lesson.score is None and lesson.weight == 1 and lesson.delivered is not False
    if row.score is None or not is_unjudged:
        return None
    news = {"score": row.score, "cost": None, "latency": None, "delivered": None, "spent": None}
    verdict = amended(lesson, **news, is_revision=attempt.attempt_id is not None, former_cost=None)
    # With the key of the run's own verdict, only the first of the two is learned.
    key = (
        f"{attempt.run_id or ''}{attempt.attempt_id or (attempt.decision_id, lesson.step)}#verdict"
    )
    return key, amended(attempt, lessons=(verdict,), example=None, pair_scores={})
