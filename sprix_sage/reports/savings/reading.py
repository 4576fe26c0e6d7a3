"""A journal's records as accounts, one task id at a time."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from ...journal.logged import AttemptRow
from ...journal.record_table import Entry
from ...journal.records import EVIDENCE, TRACE, Record
from ...learning.update import Update
from ...model.state import Mode
from ..log import is_logged_by_run
from .accounts import RunAccount, Terms


class _TraceSummary(NamedTuple):
    """The little that a report needs of a trace."""

    mode: Mode
    switches: bool
    is_feasible: bool
    labels: Mapping[str, str]
    terms: Terms | None  # None if only its summary was read

    @classmethod
    def at(cls, trace: Mapping[str, Any]) -> "_TraceSummary":
        selected, task = trace["selected"], trace["task"]
        return cls(
            Mode(selected["mode"]),
            bool(selected["switch_recommended"]),
            bool(selected["feasible"]),
            {name: str(value) for name, value in task.get("labels", {}).items()},
            _terms_in(trace) if "state" in trace else None,
        )


def _terms_in(trace: Mapping[str, Any]) -> Terms:
    barred = trace["barred_steps"]
    return Terms(
        float(trace["task"]["value"]) if trace["settings"]["weights"]["monetary"] else None,
        1 + int(trace["state"].get("retries_left", 0)),
        frozenset((*trace["eligible_agents"], *trace["prefiltered_agents"])),
        frozenset((agent_id, step) for agent_id in barred for step in barred[agent_id]),
    )


def _summary_of(entry: Entry) -> _TraceSummary | None:
    """Checking a whole trace takes longer than all else, so only one that looks wrong gets that."""
    try:
        return _TraceSummary.at(entry.record["trace"])
    except (AttributeError, KeyError, TypeError, ValueError):
        trace = entry.trace()
        return _TraceSummary.at(trace.to_dict()) if trace else None


def _is_of_an_attempt(record: Record) -> bool:
    """Whether it is evidence, in good shape, whose figures are in an attempt's row."""
    seen = record.get("lessons")
    is_sound = isinstance(seen, list) and all(isinstance(each, dict) for each in seen)
    return record.get("kind") == EVIDENCE and is_sound and bool(record.get("attempt_id"))


def accounts_in(
    entries: Iterable[Entry],
    rows: Sequence[AttemptRow],
    decisions: Counter[str],
    since_ms: float,
    reads_tries: bool = False,
) -> Collection[RunAccount]:
    """Those under one task id. It also counts the `decisions` made since then.

    Only comparisons need a run's tries, and checking that evidence is a third of all the work.
    """
    by_run: dict[str, RunAccount] = {}
    # They name no run, so they go to the next one heard of.
    traces: list[tuple[int, _TraceSummary]] = []

    def account_of(run_id: object, written_ms: int, is_late: bool = False) -> RunAccount:
        first_ms = traces[0][0] if traces else written_ms
        if (run := str(run_id or "")) not in by_run:
            by_run[run] = RunAccount(first_ms, first_ms)
        account = by_run[run]
        for _, summary in traces:
            account.labels = summary.labels or account.labels
            account.terms = account.terms or summary.terms  # later ones exclude who failed
        traces.clear()
        if not is_late:  # or one task's spend would be in two weeks' reports
            account.last_ms = max(account.last_ms, written_ms)
        return account

    for entry in entries:
        record, written_ms = entry.record, entry.written_ms
        if record.get("kind") == TRACE:
            if summary := _summary_of(entry):
                traces.append((written_ms, summary))
            if summary and written_ms >= since_ms:
                decisions[summary.mode.value] += 1
                decisions["switches"] += summary.switches
                decisions["infeasible"] += not summary.is_feasible
        elif is_logged_by_run(record):
            is_late = record.get("kind") == "verdict" or bool(record.get("late"))
            account_of(record.get("run_id"), written_ms, is_late).add_log(record)
        elif not reads_tries and _is_of_an_attempt(record):
            is_late = all(each.get("is_revision") for each in record["lessons"])
            account_of(record.get("run_id"), written_ms, is_late).add_labels(record)
        elif isinstance(update := entry.change(), Update):
            is_late = bool(update.run_id) and all(each.is_revision for each in update.lessons)
            account_of(update.run_id, written_ms, is_late).add_evidence(update, written_ms)
    if traces:
        # A run with no log has only its traces and its rows until its first attempt ends.
        unheard = (row.run_id for row in rows if row.run_id not in by_run)
        account_of(next(unheard, next(reversed(by_run), "")), traces[-1][0])
    for row in rows:
        if account := by_run.get(row.run_id):
            account.add_row(row)
    return by_run.values()
