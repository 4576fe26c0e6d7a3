"""Turns rows into evidence for a journal, leaving out whatever it has already learned."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from operator import attrgetter

from ..journal.attempt_rows import attempts_of
from ..journal.conversion import MOST_VALUES
from ..journal.evidence import Bundle
from ..journal.logged import AttemptRow, attempt_number, verdict_on_row
from ..journal.rows import in_parts
from ..journal.store import Statement
from ..journal.tables import Tables
from ..learning.actuals import Actual
from ..learning.update import StoredObservation, Update
from ..model.errors import InputError
from ..model.value import amended, builder
from ..running.updates import verdict_key
from .results import Row, words_of
from .results_file import Naming

_RowKey = tuple[str, str, str]  # a task, a skill and an agent

# Rows in one piece of evidence. Many are learned faster than one by one, and a page of such pieces
# still fits in a worker's memory. A task is never split, so its trials are learned as a mean.
_ROWS_TOGETHER = 100
# What may be filled in after a first import.
_FIGURES = {"score": attrgetter("score"), "cost": attrgetter("cost")}
_PLAIN = asdict(StoredObservation("agent", "skill", None, None))  # every field, at its default


class Importer:
    """A row is known by its task, skill and agent, and by which of that agent's tries it is.

    Its figures are no part of its key, so a file that was saved again, rounded, adds nothing.
    A missing score or cost is marked by a key that ends in `?score` or `?cost`. When a later file
    has that figure, it is learned under a key that ends in `+score` or `+cost`.
    """

    def __init__(self, tables: Tables, naming: Naming) -> None:
        self._records, self._is_blank = tables.records, not tables.evidence.last_position()
        self._database = tables.database
        self.new = 0  # rows with something new
        self.already_run = 0  # rows that only repeat the journal's own attempts
        self._naming_keys = self._naming_keys_for(naming)

    def _naming_keys_for(self, naming: Naming) -> list[str]:
        """The keys that record how this kind of file's rows get their ids, if they are new."""
        keys = [json.dumps(["imported", naming.source]), json.dumps(["imported", *naming])]
        if len(taken := self._taken(keys)) == 1:
            raise InputError(
                "the journal has learned a file with these headings under other --column options, "
                "so it could learn a row twice; give the same options, or import into a new journal"
            )
        return [] if taken else keys

    def bundles(self, tasks: Iterable[Sequence[Row]]) -> Iterator[Bundle]:
        batch: dict[str, tuple[Row, int]] = {}
        for rows in tasks:
            turns: Counter[str] = Counter()
            words = words_of(rows)
            for row in [each._replace(words=words) for each in rows] if words else rows:
                turn = turns[row.agent_id] = turns[row.agent_id] + 1
                key = json.dumps(["import", *row[:3], turn])
                if row.has_figures:  # if not, it keeps its turn until they are filled in
                    batch[key] = row, turn
                elif len(rows) > 1 and self._taken([key]):
                    # An earlier release gave a blank row no turn, so the next row has this one.
                    turns[row.agent_id] -= 1
            if len(batch) >= _ROWS_TOGETHER:
                yield from self._new_evidence(batch)
                batch = {}
        yield from self._new_evidence(batch)

    def _new_evidence(self, batch: dict[str, tuple[Row, int]]) -> Iterator[Bundle]:
        taken = self._taken(batch)
        taken |= self._taken(
            f"{key}{sign}{name}" for key in taken for name in _FIGURES for sign in "?+"
        )
        attempts = self._attempts_at({row.task_id for row, _ in batch.values()})
        rows, keys = list[Row](), list[str]()
        for key, (row, turn) in batch.items():
            own = attempts.get(row[:3], ())
            if key in taken:
                if gained := [name for name in _FIGURES if _is_gained(name, row, key, taken)]:
                    unchanged = {name: None for name in _FIGURES if name not in gained}
                    rows.append(row._replace(latency_ms=None, **unchanged))  # type: ignore[arg-type]
                    keys += (f"{key}+{name}" for name in gained)
            elif turn > len(own):
                rows.append(row)
                keys += key, *(f"{key}?{name}" for name in _FIGURES if _FIGURES[name](row) is None)
            elif (verdict := _verdict(own[turn - 1], row)) and not self._taken([verdict.key or ""]):
                self.new += 1
                yield verdict._replace(statements=self._scoring(own[turn - 1], row.score or 0.0))
            else:
                self.already_run += 1
        if rows:
            self.new += len(rows)
            keys, self._naming_keys = keys + self._naming_keys, []
            yield Bundle(Update(tuple([_observation_of(row) for row in rows])), None, keys)

    def _scoring(self, attempt: Update, score: float) -> list[Statement]:
        """What puts a verdict in the attempt's row, and in its run's inbox."""
        task_id = attempt.task_id or ""
        rows = [row for row in attempts_of(self._database, task_id) if _is_row_of(attempt, row)]
        return verdict_on_row(rows[-1], task_id, score, audit=False) if rows else []

    def _taken(self, keys: Iterable[str]) -> dict[str, Update | None]:
        found: dict[str, Update | None] = {}
        for some in () if self._is_blank else in_parts(keys, MOST_VALUES):
            found |= self._records.by_key(some)
        return found

    def _attempts_at(self, task_ids: Iterable[str]) -> dict[_RowKey, list[Update]]:
        """Each attempt as an update with one observation, which has its latest score."""
        attempts: defaultdict[_RowKey, list[Update]] = defaultdict(list)
        for update in () if self._is_blank else self._records.evidence_of(list(task_ids)):
            for observation in update.lessons:
                own = attempts[update.task_id or "", observation.skill, observation.agent_id]
                same = (n for n, each in enumerate(own) if _is_revised(each, update, observation))
                if (turn := max(same, default=None)) is None:
                    own.append(amended(update, lessons=(observation,)))
                elif observation.score is not None:
                    own[turn] = amended(update, lessons=(observation,))
        return attempts


def _observation_of(row: Row) -> StoredObservation:
    """As `observe` makes it for an agent with no quote, without checking each cell again."""
    figures = row.cost, row.latency_ms
    cost, latency = [None if x is None else builder(Actual)(None, 1.0, x, None) for x in figures]
    own = {"agent_id": row.agent_id, "skill": row.skill, "task_id": row.task_id, "score": row.score}
    own |= {"spent": row.cost, "size": row.size, "words": row.words}
    return builder(StoredObservation)(
        **_PLAIN | own | {"cost": cost, "latency": latency, "tags": frozenset(row.tags)}
    )


def _is_row_of(attempt: Update, row: AttemptRow) -> bool:
    if attempt.attempt_id is not None:
        return (row.run_id, row.number) == (attempt.run_id, attempt_number(attempt.attempt_id))
    # The first two releases named no attempt. An outcome, which has an example, has no row.
    (seen,) = attempt.lessons
    is_alike = (row.run_id, row.agent_id) == ("", seen.agent_id) and seen.step in (None, row.step)
    return is_alike and row.final_score is None and not attempt.example


def _is_gained(name: str, row: Row, key: str, taken: dict[str, Update | None]) -> bool:
    if _FIGURES[name](row) is None or f"{key}+{name}" in taken:
        return False
    # Earlier releases kept each row's own observation under its key.
    earlier = taken[key]
    return _FIGURES[name](earlier.lessons[0]) is None if earlier else f"{key}?{name}" in taken


def _is_revised(attempt: Update, update: Update, observation: StoredObservation) -> bool:
    if update.attempt_id is not None:
        return (attempt.run_id, attempt.attempt_id) == (update.run_id, update.attempt_id)
    # The first two releases stored a late verdict as an observation with no spend.
    is_verdict = observation.spent is None and not update.example
    return (
        is_verdict
        and attempt.lessons[0].step == observation.step
        and attempt.lessons[0].score is None
    )


def _verdict(attempt: Update, row: Row) -> Bundle | None:
    """The row's score, if a result was delivered and never judged."""
    (observation,) = attempt.lessons
    is_unjudged = (
        observation.score is None and observation.weight == 1 and observation.delivered is not False
    )
    if row.score is None or not is_unjudged:
        return None
    given = {"score": row.score, "cost": None, "latency": None, "delivered": None, "spent": None}
    verdict = amended(
        observation, **given, is_revision=attempt.attempt_id is not None, former_cost=None
    )
    # With the key of the run's own verdict, only the first of the two is learned.
    name = attempt.attempt_id or repr((attempt.decision_id, observation.step))
    update = amended(attempt, lessons=(verdict,), example=None, pair_scores={}, step_weight=None)
    return Bundle(update, verdict_key(attempt.run_id or "", name))
