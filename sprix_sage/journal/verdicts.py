"""A verdict on a step by its task's id, made from the evidence that the step's run left.

It teaches what the run itself would have, under the same keys, so that only one of them counts.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from ..learning.update import Update
from ..model.errors import InputError
from ..model.text import some
from ..model.value import amended
from ..running.changes import RunName
from ..running.plan import forecast_of
from ..running.updates import outcome_key, verdict_key
from . import inbox, record_table
from .attempts import HAS_NO_VERDICT
from .record_table import Entry
from .records import Record
from .rows import key_column
from .store import Statement
from .tables import Tables

_IS_NEW = "NOT EXISTS (SELECT 1 FROM sprix_records WHERE key IS NOT NULL AND key = :key)"
# What the log's record of a verdict repeats from the attempt's last record.
_OF_THE_ATTEMPT = """
    task_id run_id at_ms labels attempt_id requirement skill agent_id decision_id ending took_ms
    spent billed estimated weight resends repeated
""".split()  # noqa: SIM905


@dataclass(slots=True)
class _Step:
    update: Update  # of the attempt that completed it
    score: float | None
    spent: float | None


@dataclass(slots=True)
class _Run:
    """As its evidence tells of it."""

    decision_id: str | None  # its first
    steps: dict[str, _Step] = field(default_factory=dict)  # those that are completed
    outcome: Update | None = None  # as last taught

    def add(self, update: Update) -> None:
        if update.example:
            self.outcome = update
        for observation in update.lessons:
            name = observation.step or ""
            if update.step_weight is not None:
                self.steps[name] = _Step(update, observation.score, observation.spent)
            elif (step := self.steps.get(name)) and step.update.attempt_id == update.attempt_id:
                step.score = step.score if observation.score is None else observation.score
                step.spent = observation.spent

    def score(self) -> float | None:
        weighed = [(step.update.step_weight or 0.0, step.score) for step in self.steps.values()]
        if any(score is None for _, score in weighed):
            return None
        total = sum(weight * (score or 0.0) for weight, score in weighed)
        return min(total / sum(weight for weight, _ in weighed), 1.0)


def record_verdict(tables: Tables, task_id: str, name: str, score: float, audit: bool) -> bool:
    """Store it with all that follows from it, unless the step has one already."""
    entries = list(tables.records.scan(task_id))
    run_id, run = _latest_run(entries, task_id, name)
    step, former_score = run.steps[name], run.score()
    attempt_id = step.update.attempt_id or ""
    news = {
        "score": score,
        "former_score": step.score,
        "spent": step.spent,
        "is_audit": audit or None,
    }
    unchanged = dict.fromkeys(("cost", "latency", "delivered"))
    observation = amended(step.update.lessons[0], is_revision=True, **news, **unchanged)
    verdict, step.score = amended(step.update, lessons=(observation,), step_weight=None), score
    outcome = _outcome(run, former_score, entries)
    key = outcome_key(run_id, task_id, None if former_score is None else attempt_id)
    logged = _logged(entries, run_id, attempt_id, score)

    values = inbox.verdict_values(RunName(task_id, run_id), attempt_id, score, audit)
    own_key = verdict_key(run_id, attempt_id)
    statements = [tables.evidence.adding(verdict, own_key)]
    if outcome:
        statements.append(tables.evidence.adding(amended(outcome, run_id=run_id), key))
    if logged:
        statements.append(record_table.adding(logged | {"audit": audit}))
    statements += inbox.giving_verdict(values)
    guards: list[Statement] = [(HAS_NO_VERDICT, values), (_IS_NEW, {"key": key_column(own_key)})]
    done = tables.database.transaction(statements, guards, locks_runs=True, locks_evidence=True)
    return done.failed_guard is None


def _latest_run(entries: Sequence[Entry], task_id: str, name: str) -> tuple[str, _Run]:
    """Of those that have completed the step."""
    runs: dict[str, _Run] = {}
    latest = None
    for update in (entry.change() for entry in entries):
        if isinstance(update, Update) and update.run_id is not None:
            runs.setdefault(update.run_id, _Run(update.decision_id)).add(update)
            if update.step_weight is not None and name in (each.step for each in update.lessons):
                latest = update.run_id
    if latest is None:
        known = sorted({repr(step) for run in runs.values() for step in run.steps})
        raise InputError(
            f"the journal knows of no completed step {name!r} of the task {task_id!r}"
            + (f", only of {some(known)}" if known else ": it has not run, or has been pruned")
        )
    return latest, runs[latest]


def _outcome(run: _Run, former: float | None, entries: Sequence[Entry]) -> Update | None:
    """What the whole task's score now teaches, if the run is done and each step has a score."""
    score, update = run.score(), run.outcome
    if score is None or score == former:
        return None
    if update and update.example:
        if former is None or not math.isclose(update.example.success, former):
            return None  # it was taught as a failure, before a retry
        former = update.example.success
    else:
        decisions = (trace.selected for entry in entries if (trace := entry.trace()))
        first = next((each for each in decisions if each.decision_id == run.decision_id), None)
        if former is not None or first is None or first.steps.keys() - run.steps.keys():
            return None
        update = forecast_of(first)
    example = update.example and amended(update.example, success=score, former_success=former)
    return amended(update, example=example)


def _logged(entries: Sequence[Entry], run_id: str, attempt_id: str, score: float) -> Record | None:
    """The record for the run's log, if it kept one here."""
    for _, _, record in reversed(entries):
        is_its = (record.get("run_id"), record.get("attempt_id")) == (run_id, attempt_id)
        if is_its and record.get("ending") == "completed":
            about = {name: record[name] for name in _OF_THE_ATTEMPT if name in record}
            return {"kind": "verdict", **about, "step_score": score, "score": score}
    return None
