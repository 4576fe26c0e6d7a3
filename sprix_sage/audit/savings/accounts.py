"""What each routed task earned and cost, from its run's log or else from its evidence alone."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import pairwise
from statistics import fmean, median
from typing import Any

from ...learning.update import Lesson, Update
from ..log import ENDINGS, RUN_ENDS, ending_of, number_in
from ..records import Record
from .steps import Step, spent_on

Json = dict[str, Any]

_KEPT_OF_END = ("kind", "score", "spent", "billed", "elapsed_ms")


@dataclass(slots=True)
class _Attempt:
    step: object
    agent_id: str
    spent: float | None = None
    is_wasted: bool = False


@dataclass(slots=True)
class Account:
    """Everything under one task id is one task."""

    first_ms: int  # when its records were written
    last_ms: int
    labels: Mapping[str, str] = field(default_factory=dict)
    steps: dict[object, Step] = field(default_factory=dict)
    _outcome: float | None = None
    _taught: list[_Attempt] = field(default_factory=list)
    _logged: dict[str, _Attempt] = field(default_factory=dict)
    _end: Record | None = None

    def add_evidence(self, update: Update) -> None:
        self.labels = update.labels or self.labels
        for lesson in update.lessons:
            name = lesson.step or self._name_for(lesson)
            step = self.steps.setdefault(name, Step.of(lesson))
            if lesson.step and step.tries and lesson.spent is None and not update.example:
                step.tries[-1] = step.tries[-1]._replace(score=lesson.score)  # a late verdict
            else:
                step.add(lesson, update)
                self._taught.append(_Attempt(name, lesson.agent_id, spent_on(lesson)))
        if update.example:
            self._outcome = update.example.success

    def _name_for(self, lesson: Lesson) -> object:
        """The first release named no steps, but it marked retries."""
        alike = (name for name, step in self.steps.items() if step.skill == lesson.skill)
        return next(alike, len(self.steps)) if lesson.retry else len(self.steps)

    def add_log(self, record: Record) -> None:
        kind, attempt_id = record["kind"], str(record.get("attempt_id"))
        if isinstance(labels := record.get("labels"), dict):
            self.labels = {name: str(value) for name, value in labels.items()} or self.labels
        if kind in RUN_ENDS:
            self._end = {name: record.get(name) for name in _KEPT_OF_END}
        elif kind == "start":
            step, agent_id = str(record.get("requirement")), str(record.get("agent_id"))
            self._logged[attempt_id], self._end = _Attempt(step, agent_id), None
        elif attempt := self._logged.get(attempt_id):
            attempt.spent = number_in(record, "spent") or number_in(record, "cost", attempt.spent)
            if kind in ENDINGS and not record.get("late"):
                attempt.is_wasted = ending_of(record) != "completed"

    @property
    def status(self) -> str:
        if self._end:
            return str(self._end["kind"])
        return "open" if self._logged or self._outcome is None else "done"

    @property
    def score(self) -> float | None:
        """A blocked run has failed. One that is open, canceled or unjudged has no score."""
        if self.status == "done":
            return number_in(self._end or {}, "score", self._outcome)
        return 0.0 if self.status == "blocked" else None

    @property
    def spend(self) -> float | None:
        """The run's own total has the judge's fees too, but not a bill that came after its end."""
        bills = [each.spent for each in self._attempts() if each.spent is not None]
        total = number_in(self._end or {}, "spent") or 0.0
        return max(sum(bills), total) if bills or total else None

    @property
    def estimated(self) -> float:
        """The part of the spend for which no bill had come when the run ended."""
        total, billed = (number_in(self._end or {}, name) for name in ("spent", "billed"))
        return 0.0 if total is None or billed is None else total - billed

    @property
    def time_ms(self) -> float | None:
        if self.status != "done":
            return None
        return number_in(self._end or {}, "elapsed_ms", self.last_ms - self.first_ms)

    @property
    def moves(self) -> int:
        turns = _by_step(self._attempts())
        return sum(a.agent_id != b.agent_id for each in turns for a, b in pairwise(each))

    @property
    def waste(self) -> float:
        return sum(each.spent or 0.0 for each in self._attempts() if each.is_wasted)

    def _attempts(self) -> Collection[_Attempt]:
        """With no log, an attempt is known to be wasted only by another that follows it."""
        return self._logged.values() or [
            replace(each, is_wasted=each is not turns[-1])
            for turns in _by_step(self._taught)
            for each in turns
        ]


def _by_step(attempts: Iterable[_Attempt]) -> Iterable[list[_Attempt]]:
    turns = defaultdict(list)
    for attempt in attempts:
        turns[attempt.step].append(attempt)
    return turns.values()


def totals(accounts: Collection[Account]) -> Json:
    scores, spends, times = (
        [figure for account in accounts if (figure := getattr(account, name)) is not None]
        for name in ("score", "spend", "time_ms")
    )
    statuses = [account.status for account in accounts]
    return {
        "tasks": len(accounts),
        **{status: statuses.count(status) for status in (*RUN_ENDS, "open")},
        "success": fmean(scores) if scores else None,
        "spend": sum(spends) if spends else None,
        "spend_per_task": fmean(spends) if spends else None,
        "estimated": sum(account.estimated for account in accounts),
        "unpriced": len(accounts) - len(spends),
        "time_ms": median(times) if times else None,
        "moves": sum(account.moves for account in accounts),
        "waste": sum(account.waste for account in accounts) if spends else None,
    }
