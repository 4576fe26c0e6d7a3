"""A verdict on a step by its task's id, for any worker's run.

It teaches what the run itself would have, under the same keys, so that only one of them counts.
"""

import math
from collections.abc import Iterable, Sequence

from ..learning.update import Update
from ..model.errors import InputError
from ..model.text import some
from ..model.value import amended
from ..running.plan import forecast_of
from ..running.updates import outcome_key, verdict_key
from . import record_table
from .attempt_rows import attempts_of
from .attempts import number_of
from .logged import AttemptRow, verdict_on_row
from .record_table import Entry
from .records import Record
from .rows import key_column, task_column
from .store import Statement
from .tables import Tables

_IS_NEW = "NOT EXISTS (SELECT 1 FROM sprix_records WHERE key IS NOT NULL AND key = :key)"
# Steps, scores and verdicts are only ever added, so a count shows whether any has come since.
_COUNT = """
    SELECT COUNT(*) + COUNT(score) + COUNT(verdict) FROM sprix_attempts
    WHERE task = :task AND ending = 'completed'"""
_IS_UNCHANGED = f"({_COUNT}) = :count"
# What the log's record of a verdict repeats from the attempt's last record.
_OF_THE_ATTEMPT = """
    task_id run_id at_ms labels pool attempt_id requirement skill agent_id decision_id ending
    took_ms spent billed estimated weight resends repeated
""".split()  # noqa: SIM905


def record_verdict(tables: Tables, task_id: str, name: str, score: float, audit: bool) -> bool:
    """Store it with all that follows from it, unless the step has one already."""
    database, task = tables.database, task_column(task_id)
    database.upgrade()
    while True:
        # Counted before the task is read, so that anything which comes later fails the guard.
        ((count,),) = database.query(_COUNT, task=task)
        rows, entries = attempts_of(database, task_id), list(tables.records.scan(task_id))
        row, evidence = _latest(rows, entries, task_id, name)
        if row.verdict is not None:
            return False
        key = verdict_key(row.run_id, evidence.attempt_id or "")
        steps = [each for each in rows if each.run_id == row.run_id and each.ending == "completed"]
        statements = [
            tables.evidence.adding(_revision(evidence, row, score, audit), key),
            *_about_the_run(tables, entries, evidence, steps, row, score, audit),
            *verdict_on_row(row, task_id, score, audit),
        ]
        guards: list[Statement] = [
            (_IS_NEW, {"key": key_column(key)}),
            (_IS_UNCHANGED, {"task": task, "count": count}),
        ]
        done = database.transaction(statements, guards, locks_runs=True, locks_evidence=True)
        if done.failed_guard is None or guards[done.failed_guard][0] is _IS_NEW:
            return done.failed_guard is None


def _latest(
    rows: Iterable[AttemptRow], entries: Sequence[Entry], task_id: str, name: str
) -> tuple[AttemptRow, Update]:
    """The attempt that last completed the step, and the evidence that a verdict must revise."""
    completed = {(row.run_id, row.number): row for row in rows if row.ending == "completed"}
    found = {
        row.step: (row, update)
        for update in _updates(entries)
        if update.attempt_id and update.step_weight is not None
        if (row := completed.get((update.run_id or "", number_of(update.attempt_id))))
    }
    if name not in found:
        known = sorted(map(repr, found))
        raise InputError(
            f"the journal knows of no completed step {name!r} of the task {task_id!r}"
            + (f", only of {some(known)}" if known else ": it has not run, or has been pruned")
        )
    return found[name]


def _updates(entries: Sequence[Entry]) -> list[Update]:
    return [update for entry in entries if isinstance(update := entry.change(), Update)]


def _revision(evidence: Update, row: AttemptRow, score: float, audit: bool) -> Update:
    revised = {"score": score, "former_score": row.score, "spent": row.spent}
    unchanged = dict.fromkeys(("cost", "latency", "delivered"))
    seen = amended(
        evidence.lessons[0], is_revision=True, is_audit=audit or None, **revised, **unchanged
    )
    return amended(evidence, lessons=(seen,), step_weight=None)


def _about_the_run(
    tables: Tables,
    entries: Sequence[Entry],
    evidence: Update,
    steps: Sequence[AttemptRow],
    row: AttemptRow,
    score: float,
    audit: bool,
) -> Iterable[Statement]:
    """The run's new outcome, and the record for its log. It gives `row` the verdict."""
    task_id, attempt_id = evidence.task_id or "", evidence.attempt_id or ""
    former, row.verdict = _score_of(steps), score
    if outcome := _outcome(row.run_id, steps, former, entries):
        key = outcome_key(row.run_id, task_id, None if former is None else attempt_id)
        yield tables.evidence.adding(amended(outcome, run_id=row.run_id), key)
    if logged := _logged(entries, row.run_id, attempt_id, score):
        yield record_table.adding(logged | {"audit": audit})


def _score_of(steps: Sequence[AttemptRow]) -> float | None:
    """The weighted mean of the steps' scores, if every one has a score."""
    if any(step.final_score is None for step in steps):
        return None
    total = sum((step.weight or 1.0) * (step.final_score or 0.0) for step in steps)
    return min(total / sum(step.weight or 1.0 for step in steps), 1.0)


def _outcome(
    run_id: str, steps: Sequence[AttemptRow], former: float | None, entries: Sequence[Entry]
) -> Update | None:
    """What the whole task's score now teaches, if the run is done and each step has a score."""
    score, own = _score_of(steps), [each for each in _updates(entries) if each.run_id == run_id]
    if score is None or score == former:
        return None
    update = next((each for each in reversed(own) if each.example), None)
    if update and update.example:
        if former is None or not math.isclose(update.example.success, former):
            return None  # it was taught as a failure, before a retry
        former = update.example.success
    else:
        decisions = (trace.selected for entry in entries if (trace := entry.trace()))
        first = next((each for each in decisions if each.decision_id == own[0].decision_id), None)
        if former is not None or first is None or first.steps.keys() - {s.step for s in steps}:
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
