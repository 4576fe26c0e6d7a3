"""The attempts of one task, rebuilt from the logs and evidence of journals before version 4.

    Version  A log record                     A piece of evidence
    -------  -------------------------------  ------------------------------------
    1        names no run, and has one event  names no run, attempt or step
    2        the same                         names its step
    3        has its attempt as it stands     names its run, its attempt and step

All the runs of a task that have no id count as one, whose id is empty.
"""

import math
from collections.abc import Callable, Iterable, Sequence

from ..learning.update import StoredObservation, Update
from ..running.attempt import Attempt
from ..running.updates import verdict_key
from .logged import UNKNOWN, AttemptRow, attempt_number, number_in, row_in
from .record_table import Entry
from .records import Record

_ENDS_AN_ATTEMPT, _ENDS_A_RUN = ("completed", "failed", "cancel"), ("done", "blocked", "canceled")
_UNNUMBERED = 0


class OldRun:
    def __init__(self, run_id: str) -> None:
        self.run_id = run_id
        self._numbered: dict[int, AttemptRow] = {}
        self._logged: set[int] = set()  # those whose end the log has told
        self._unnumbered: list[AttemptRow] = []  # from evidence before version 3
        self._first_steps: dict[str, str] = {}  # version 1's steps, by skill
        self._has_log = self._is_version_3 = False
        self._end: Record = {}
        self._unexplained = 0.0  # of the spend at its end

    def add_log(self, record: Record) -> None:
        kind, number = record.get("kind"), attempt_number(record.get("attempt_id"))
        if kind in _ENDS_A_RUN:
            self._end, total = record, number_in(record, "spent") or 0.0
            self._unexplained = _excess(total, self._attempts())
        elif whole := row_in(record):
            self._add_whole(whole)
        elif kind == "start" and number is not None:
            step, agent_id = str(record.get("requirement")), str(record.get("agent_id"))
            self._numbered[number] = AttemptRow(self.run_id, number, step, agent_id)
            self._has_log = True
        elif number in self._numbered and kind in ("progress", *_ENDS_AN_ATTEMPT):
            self._add_event(self._numbered[number], record)
        if kind == "start":
            self._end = {}

    def _add_whole(self, row: AttemptRow) -> None:
        self._is_version_3 = True
        if was := self._numbered.get(row.number):
            row.is_priced |= was.is_priced
            row.weight = row.weight or was.weight
            if was.score is not None or was.verdict is not None:
                row.score = was.score
            row.verdict = row.verdict if was.verdict is None else was.verdict
        else:
            self._has_log = True
        row.is_audit = False
        self._numbered[row.number] = row
        self._logged.update([row.number] if row.ending else [])

    def _add_event(self, row: AttemptRow, record: Record) -> None:
        kind, is_late = record["kind"], record.get("late")
        row.took_ms = number_in(record, "took_ms", row.took_ms)
        spent = number_in(record, "spent") or number_in(record, "cost")
        if spent is not None:
            _set_spend(row, spent, spent * (record.get("billed") is False))
        if kind in _ENDS_AN_ATTEMPT and not is_late:
            older = "completed" if record.get("accepted") else "work"
            row.ending = str(record.get("ending", "moved" if kind == "cancel" else older))
            row.score = number_in(record, "score") if kind == "completed" else None
            self._logged.add(row.number)

    def add_evidence(self, update: Update, is_taken: Callable[[str], bool]) -> None:
        number = attempt_number(update.attempt_id)
        for seen in update.lessons:
            if number is None:
                self._add_unnumbered(seen)
                continue
            self._is_version_3, row = True, self._row_for(number, seen)
            row.weight = update.step_weight or row.weight
            if not seen.is_revision:
                if number not in self._logged:
                    _set_result(row, seen, "completed" if update.step_weight else UNKNOWN)
            elif seen.score is None:
                if seen.spent is not None and not math.isclose(seen.spent, row.spent):
                    _set_spend(row, seen.spent, row.repeated)
            else:
                # Only its key tells a verdict from a judge's score that came late.
                is_verdict = seen.former_score is not None or is_taken(
                    verdict_key(self.run_id, update.attempt_id or "")
                )
                if is_verdict:
                    row.score, row.verdict = seen.former_score, seen.score
                else:
                    row.score = seen.score
                if seen.spent and seen.spent > row.spent and not row.estimated:
                    _set_spend(row, seen.spent)  # by the judge's fee

    def _row_for(self, number: int, seen: StoredObservation) -> AttemptRow:
        row = AttemptRow(self.run_id, number, seen.step or seen.skill, seen.agent_id)
        if seen.is_revision and number not in self._numbered:
            # The attempt may have ended under a release whose evidence did not name it.
            alike = [n for n, old in enumerate(self._unnumbered) if _is_alike(old, row)]
            row = self._unnumbered.pop(alike[-1]) if alike else row
            row.number, row.ending = number, row.ending or UNKNOWN
        return self._numbered.setdefault(number, row)

    def _add_unnumbered(self, seen: StoredObservation) -> None:
        earlier = [row for row in self._attempts() if row.step == seen.step and row.ending]
        has_evidence = any(row.step == seen.step for row in self._unnumbered)
        if seen.spent is None and earlier and has_evidence:
            # This is how a verdict was stored. Only a step with no score could take one.
            if earlier[-1].final_score is None:
                earlier[-1].verdict = seen.score
            return
        step = seen.step or f"{seen.skill} {len(self._unnumbered)}"
        first = self._first_steps.setdefault(seen.skill, step)
        step = first if seen.retry and not seen.step else step
        self._unnumbered.append(AttemptRow(self.run_id, _UNNUMBERED, step, seen.agent_id))
        _set_result(self._unnumbered[-1], seen, UNKNOWN)

    def _attempts(self) -> list[AttemptRow]:
        """Evidence that names no attempt tells of the same ones as the log, if there is a log."""
        return [*(() if self._has_log else self._unnumbered), *self._numbered.values()]

    def rows(self, saved: Sequence[Attempt]) -> list[AttemptRow]:
        """In order. Those with no number take one from the run's save, or else the first free."""
        rows = dict(self._numbered)
        known = [
            AttemptRow(self.run_id, attempt_number(a.attempt_id) or 0, a.requirement, a.agent_id)
            for a in saved
            if a.ending
        ]
        reserved, free = {attempt_number(a.attempt_id) for a in saved if not a.ending}, 1
        for row in () if self._has_log else self._unnumbered:
            while free in rows or free in reserved:
                free += 1
            alike = (old.number for old in known if _is_alike(old, row) and old.number not in rows)
            row.number = next(alike, free)
            rows[row.number] = row
        return [rows[number] for number in sorted(rows)]

    def rest(self) -> AttemptRow | None:
        """What the run's own total says beyond its attempts, such as its judge's fees."""
        rows, spent, estimated = self._attempts(), self._unexplained, 0.0
        if not self._is_version_3:
            total, billed = (number_in(self._end, name) for name in ("spent", "billed"))
            spent = _excess(total or 0.0, rows)
            if total is not None and billed is not None:
                estimated = total - billed - sum(row.estimated for row in rows)
        if not spent and math.isclose(estimated, 0.0, abs_tol=math.ulp(1.0)):
            return None
        row = AttemptRow(self.run_id, _UNNUMBERED, "", None, ending=UNKNOWN)
        _set_spend(row, spent, estimated)
        return row


def old_runs(entries: Iterable[Entry], is_taken: Callable[[str], bool]) -> dict[str, OldRun]:
    """By run id. `is_taken` says whether any evidence has a given key."""
    runs: dict[str, OldRun] = {}

    def run_of(run_id: object) -> OldRun:
        name = str(run_id or "")
        return runs.get(name) or runs.setdefault(name, OldRun(name))

    for entry in entries:
        record = entry.record
        if number_in(record, "at_ms") is not None:
            run_of(record.get("run_id")).add_log(record)
        # Observations that come with the task's outcome are from `record_outcome`, not a run.
        elif not record.get("example") and isinstance(update := entry.change(), Update):
            run_of(update.run_id).add_evidence(update, is_taken)
    return runs


def _is_alike(one: AttemptRow, other: AttemptRow) -> bool:
    return (one.step, one.agent_id) == (other.step, other.agent_id)


def _excess(total: float, rows: Iterable[AttemptRow]) -> float:
    explained = sum(row.spent for row in rows)
    return 0.0 if math.isclose(total, explained) else max(total - explained, 0.0)


def _set_spend(row: AttemptRow, spent: float, estimated: float = 0.0) -> None:
    row.billed, row.estimated, row.is_priced = spent - estimated, estimated, True


def _set_result(row: AttemptRow, seen: StoredObservation, ending: str) -> None:
    """Evidence shows an attempt that was lost or cut short, but few other ways to end."""
    _set_spend(row, seen.spent or 0.0, row.repeated)
    row.is_priced = bool(seen.spent or (seen.cost and seen.spent is not None))
    if seen.delivered is False or seen.weight < 1:
        row.ending = "lost" if seen.delivered is False else "moved"
    else:
        row.ending, row.score = ending, seen.score
