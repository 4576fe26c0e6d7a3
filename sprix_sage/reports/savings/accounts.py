"""What each run of a task earned and cost: the sum of its attempts, each at its latest figures."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from ...journal.records import Record
from ...learning.update import Example, StoredObservation, Update
from ..log import NO_CODE, RUN_ENDS, is_whole_entry, number_in
from .attempts import RecordedAttempt
from .steps import RecordedStep

_KEPT_OF_END = ("kind", "score", "spent", "billed", "elapsed_ms", "code")


class Terms(NamedTuple):
    """What a task was first routed under."""

    value: float | None  # if that is in money
    tries: int  # at a step, where a verdict comes in time for another
    allowed: frozenset[str]  # agents
    barred: frozenset[tuple[str, str]]  # each one of those, and a step


@dataclass
class RunAccount:
    """One run, or all that was recorded under a task's id outside any run that has an id.

    Add all its records first, since its figures are worked out once.
    """

    first_ms: int  # when its records were written
    last_ms: int
    labels: Mapping[str, str] = field(default_factory=dict)
    pool: str | None = None  # the name of its latest
    terms: Terms | None = None
    steps: dict[object, RecordedStep] = field(default_factory=dict)
    examples: list[tuple[int, Example]] = field(default_factory=list)  # each with its time
    _named: dict[str, RecordedAttempt] = field(default_factory=dict)
    _unnamed: list[RecordedAttempt] = field(
        default_factory=list
    )  # from evidence that names no attempt
    _has_log: bool = False
    _has_ledger: bool = False  # false for the records of the first two releases
    _is_rescored: bool = False  # a step has a score that the task's last total did not count
    _end: Record | None = None
    _unseen: float = 0.0  # of the spend at its end, what no attempt on record accounts for

    def add_evidence(self, update: Update, written_ms: int) -> None:
        self.labels = update.labels or self.labels
        for observation in update.lessons:
            name = observation.step or self._name_for(observation)
            step = self.steps.setdefault(name, RecordedStep.of(observation))
            is_unnamed = update.attempt_id is None and not update.example
            if is_unnamed and observation.step and step.tries and observation.spent is None:
                # So the first two releases told a verdict on a step that had no score.
                step.tries[-1] = step.tries[-1]._replace(score=observation.score)
                continue
            attempt = self._attempt_in(observation, name, update.attempt_id)
            attempt.add_observation(observation)
            attempt.weight = update.step_weight or attempt.weight
            attempt.turn = step.add(observation, update, attempt.turn)
            self._is_rescored |= observation.score is not None and update.attempt_id is not None
        if example := update.example:
            if example.former_success is not None and self.examples:
                self.examples.pop()
            self.examples.append((written_ms, example))
            if self._end and example.former_success is not None:
                self._end["score"] = example.success
            self._is_rescored = False

    def _name_for(self, observation: StoredObservation) -> object:
        """The first release named no steps, but it marked retries."""
        alike = (name for name, step in self.steps.items() if step.skill == observation.skill)
        return next(alike, len(self.steps)) if observation.retry else len(self.steps)

    def _attempt_in(
        self, observation: StoredObservation, step: object, attempt_id: str | None
    ) -> RecordedAttempt:
        new = RecordedAttempt(step, observation.agent_id, is_of_run=attempt_id is not None)
        if attempt_id is None:
            self._unnamed.append(new)
            return new
        self._has_ledger = True
        attempt = self._named.get(attempt_id)
        if observation.is_revision and (attempt is None or attempt.turn is None):
            # The run may have begun under a release whose evidence named no attempt.
            for old in reversed(self._unnamed):
                if (old.step, old.agent_id) == (step, observation.agent_id):
                    if attempt is None:
                        return old
                    attempt.turn = old.turn
                    break
        return self._named.setdefault(attempt_id, new)

    def add_log(self, record: Record) -> None:
        kind, attempt_id = record["kind"], str(record.get("attempt_id"))
        if isinstance(labels := record.get("labels"), dict):
            self.labels = {name: str(value) for name, value in labels.items()} or self.labels
        self.pool = str(record["pool"]) if record.get("pool") else self.pool
        if kind in RUN_ENDS:
            self._end = {name: record.get(name) for name in _KEPT_OF_END}
            total, seen = number_in(record, "spent") or 0.0, sum(self._costs())
            self._unseen = 0.0 if math.isclose(total, seen) else max(total - seen, 0.0)
            self._is_rescored = False
            return
        is_whole = is_whole_entry(record)
        if kind == "start" or (is_whole and attempt_id not in self._named):
            step, agent_id = str(record.get("requirement")), str(record.get("agent_id"))
            self._named[attempt_id], self._has_log = RecordedAttempt(step, agent_id), True
        if kind == "start":
            self._end = None
        if attempt := self._named.get(attempt_id):
            score = attempt.score
            attempt.add_log(record)
            self._is_rescored |= attempt.score != score
            self._has_ledger |= is_whole

    @cached_property
    def status(self) -> str:
        if self._end:
            return str(self._end["kind"])
        return "open" if self._has_log or not self.examples else "done"

    @property
    def blocked_code(self) -> str | None:
        return str((self._end or {}).get("code") or NO_CODE) if self.status == "blocked" else None

    @cached_property
    def score(self) -> float | None:
        """A blocked run has failed. One that is open, canceled or unjudged has no score."""
        if self.status != "done":
            return 0.0 if self.status == "blocked" else None
        kept = list(self.kept()) if self._is_rescored else []
        if kept and all(each.score is not None for each, _ in kept):
            return sum(share * (each.score or 0.0) for each, share in kept)
        outcome = self.examples[-1][1].success if self.examples else None
        return number_in(self._end or {}, "score", outcome)

    @cached_property
    def spend(self) -> float | None:
        costs, total = self._costs(), number_in(self._end or {}, "spent") or 0.0
        if not (costs or total):
            return None
        # With no ledger, only the run's total has every fee, and only the attempts a late cost.
        return sum(costs) + self._unseen if self._has_ledger else max(sum(costs), total)

    @cached_property
    def estimated(self) -> float:
        """The part of the spend for which no actual cost was reported."""
        if self._has_ledger:
            return sum(each.estimated for each in self._attempts())
        total, billed = (number_in(self._end or {}, name) for name in ("spent", "billed"))
        return 0.0 if total is None or billed is None else total - billed

    @cached_property
    def time_ms(self) -> float | None:
        if self.status != "done":
            return None
        return number_in(self._end or {}, "elapsed_ms", self.last_ms - self.first_ms)

    @cached_property
    def moves(self) -> int:
        return sum(a.agent_id != b.agent_id for each in self.turns for a, b in pairwise(each))

    @cached_property
    def waste(self) -> float:
        return sum(each.waste(each is turns[-1]) for turns in self.turns for each in turns)

    @cached_property
    def resent(self) -> int:
        return sum(each.resends for each in self._attempts())

    def _attempts(self) -> list[RecordedAttempt]:
        """Evidence that names no attempt tells of the same ones as the log, if there is a log."""
        return [*(() if self._has_log else self._unnamed), *self._named.values()]

    def _costs(self) -> list[float]:
        return [each.spent for each in self._attempts() if each.spent is not None]

    @cached_property
    def turns(self) -> list[list[RecordedAttempt]]:
        """The attempts at each step, in order."""
        turns = defaultdict(list)
        for attempt in self._attempts():
            turns[attempt.step].append(attempt)
        return list(turns.values())

    def kept(self) -> Iterator[tuple[RecordedAttempt, float]]:
        """The attempts whose work was kept, each with its step's share of the task."""
        return ((last, self._shares[last.step]) for *_, last in self.turns if last.is_kept)

    def share_of(self, step: object) -> float:
        """The first release's log and evidence name a step differently, so there all are alike."""
        return self._shares.get(step) or 1 / len(self.steps)

    @cached_property
    def _shares(self) -> dict[object, float]:
        whole = sum(last.weight for *_, last in self.turns)
        return {last.step: last.weight / whole for *_, last in self.turns}
