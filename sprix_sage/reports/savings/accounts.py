"""What each run of a task earned and cost: the sum of its attempts' rows."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from ...journal.logged import AttemptRow, number_in
from ...journal.records import Record
from ...learning.update import Example, Update
from ..log import NO_CODE, RUN_ENDS
from .attempts import RecordedAttempt
from .steps import RecordedSteps

_KEPT_OF_END = ("kind", "score", "elapsed_ms", "code")


class Terms(NamedTuple):
    """What a task was first routed under."""

    value: float | None  # if that is in money
    tries: int  # at a step, where a verdict comes in time for another
    allowed: frozenset[str]  # agents
    barred: frozenset[tuple[str, str]]  # each one of those, and a step


@dataclass
class RunAccount:
    """One run, or all that was recorded under a task's id outside any run that has an id.

    Its attempts come from their rows. Its log says only how it ended, and its evidence gives the
    tries that baselines compare. Add all of these first, since its figures are worked out once.
    """

    first_ms: int  # when its records were written
    last_ms: int
    labels: Mapping[str, str] = field(default_factory=dict)
    pool: str | None = None  # the name of its latest
    terms: Terms | None = None
    steps: RecordedSteps = field(default_factory=RecordedSteps)
    examples: list[tuple[int, Example]] = field(default_factory=list)  # each with its time
    _of_rows: list[RecordedAttempt] = field(default_factory=list)
    _of_outcomes: list[RecordedAttempt] = field(default_factory=list)
    _rest: AttemptRow | None = None  # spend that belongs to no attempt
    _has_log: bool = False
    _end: Record | None = None

    def add_row(self, row: AttemptRow) -> None:
        if row.agent_id is None:
            self._rest = row
        else:
            self._of_rows.append(RecordedAttempt.of_row(row, row.agent_id))

    def add_evidence(self, update: Update, written_ms: int) -> None:
        self.labels = update.labels or self.labels
        for observation in update.lessons:
            step = self.steps.add(observation, update)
            if update.example:  # from `record_outcome`, so no run made it, and it has no row
                self._of_outcomes.append(RecordedAttempt.of_outcome(observation, step))
        if example := update.example:
            if example.former_success is not None and self.examples:
                self.examples.pop()
            self.examples.append((written_ms, example))
            if self._end and example.former_success is not None:
                self._end["score"] = example.success

    def add_labels(self, record: Record) -> None:
        if (labels := record.get("labels")) and isinstance(labels, dict):
            self.labels = {name: str(value) for name, value in labels.items()}

    def add_log(self, record: Record) -> None:
        self.add_labels(record)
        self.pool = str(record["pool"]) if record.get("pool") else self.pool
        if record["kind"] in RUN_ENDS:
            self._end = {name: record.get(name) for name in _KEPT_OF_END}
        elif record["kind"] == "start":
            self._end, self._has_log = None, True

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
        lasts = [last for *_, last in self.turns]
        if lasts and all(a.is_kept and a.weight and a.score is not None for a in lasts):
            return min(sum(share * (each.score or 0.0) for each, share in self.kept()), 1.0)
        # An outcome has its own score, and so has a run whose rows have no weights or are pruned.
        outcome = self.examples[-1][1].success if self.examples else None
        return number_in(self._end or {}, "score", outcome)

    @cached_property
    def spend(self) -> float | None:
        costs = [each.spent for each in self._attempts() if each.spent is not None]
        costs += [self._rest.spent] if self._rest else []
        return sum(costs) if costs else None

    @cached_property
    def estimated(self) -> float:
        """The part of the spend for which no actual cost was reported."""
        rest = self._rest.estimated if self._rest else 0.0
        return rest + sum(each.estimated for each in self._attempts())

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
        """An outcome beside a log is the caller's own summary of the same attempts."""
        return self._of_rows if self._has_log else [*self._of_outcomes, *self._of_rows]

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
        whole = sum(last.weight or 1.0 for *_, last in self.turns)
        return {last.step: (last.weight or 1.0) / whole for *_, last in self.turns}
