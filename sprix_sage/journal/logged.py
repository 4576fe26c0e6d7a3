"""An attempt's row as Python reads it, and the row that one record of a run's log describes.

A run that commits to the journal keeps its own rows. One that only has its records passed to
`Journal.append` does not, so `append` keeps them, marked `is_from_log`. They are in no pool.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from typing import Any

from ..model.checks import MAX_AMOUNT
from ..running.changes import RunName
from . import inbox
from .attempts import THE_ATTEMPT, row_key, run_values
from .rows import name_column
from .store import Statement

# The ending of an old attempt whose run kept no log here.
UNKNOWN = "unknown"
# Nine digits fit an INTEGER column.
_NUMBERED = re.compile(r".*#([0-9]{1,9})", re.DOTALL)
_MOST_RESENDS = 10**9

_INSERT = f"""
    INSERT INTO sprix_attempts (
        key, task, run_id, number, billed, estimated, is_from_log, written_ms)
    SELECT :key, :task, :run_id, :number, 0, 0, 1, :now
    WHERE :allowed AND NOT EXISTS (SELECT 1 FROM sprix_attempts WHERE {THE_ATTEMPT})"""
# A restored run may send an earlier record again, which must not undo a later one.
_UPDATE = f"""
    UPDATE sprix_attempts SET step = :step, agent = :agent, weight = COALESCE(:weight, weight),
        billed = :billed, estimated = :estimated, resends = :resends, repeated = :repeated,
        is_priced = CASE WHEN step IS NULL OR :is_priced = 1 THEN :is_priced ELSE is_priced END,
        score = CASE WHEN score IS NULL AND verdict IS NULL THEN :score ELSE score END,
        ending = :ending, took_ms = :took_ms, written_ms = :now
    WHERE {THE_ATTEMPT} AND is_from_log = 1 AND :allowed
        AND (ending IS NULL OR :has_ended = 1 AND billed <= :billed)"""
_IS_FROM_LOG = f"EXISTS (SELECT 1 FROM sprix_attempts WHERE {THE_ATTEMPT} AND is_from_log = 1)"


@dataclass(slots=True)
class AttemptRow:
    run_id: str
    number: int
    step: str
    agent_id: str | None  # None for the spend of an old run that none of its attempts explains
    weight: float | None = None  # of its step. The first two releases recorded none.
    billed: float = 0.0
    estimated: float = 0.0  # with its reservation while it is open, as its agent may be at work
    is_priced: bool = False
    resends: int = 0
    repeated: float = 0.0  # the part of the estimate that is for its earlier sends
    ending: str | None = None
    took_ms: float | None = None
    score: float | None = None  # its judge's
    verdict: float | None = None  # a later score, in place of that
    is_audit: bool = False

    @property
    def spent(self) -> float:
        return self.billed + self.estimated

    @property
    def final_score(self) -> float | None:
        return self.score if self.verdict is None else self.verdict


def number_in(record: Mapping[str, Any], name: str, default: float | None = None) -> float | None:
    value = record.get(name)
    return float(value) if isinstance(value, (int, float)) and abs(value) <= MAX_AMOUNT else default


def is_whole_entry(record: Mapping[str, Any]) -> bool:
    """Whether it has all of its attempt's figures. Those of the first two releases do not."""
    return "run_id" in record and "attempt_id" in record and "spent" in record


def attempt_number(attempt_id: object) -> int | None:
    """None if no run made this id."""
    found = _NUMBERED.fullmatch(attempt_id) if isinstance(attempt_id, str) else None
    return int(found[1]) if found else None


def row_in(record: Mapping[str, Any]) -> AttemptRow | None:
    """None unless it is a run's record of an attempt. The caller's own records may be anything."""
    names = [record.get(name) for name in ("kind", "task_id", "run_id", "requirement", "agent_id")]
    number, spent = attempt_number(record.get("attempt_id")), number_in(record, "spent")
    if number is None or spent is None or not all(isinstance(name, str) for name in names):
        return None
    row = AttemptRow(record["run_id"], number, record["requirement"], record["agent_id"])
    row.weight, row.repeated = number_in(record, "weight"), number_in(record, "repeated") or 0.0
    row.resends = int(min(abs(number_in(record, "resends") or 0), _MOST_RESENDS))
    if "ending" in record:
        row.ending, row.took_ms = str(record["ending"]), number_in(record, "took_ms")
        row.estimated = number_in(record, "estimated") or 0.0
        row.billed = spent - row.estimated
    else:
        row.billed, row.estimated = spent, (number_in(record, "reserved") or 0.0) + row.repeated
    row.is_priced = bool(row.spent) or record.get("cost") is not None
    if record["kind"] == "verdict":
        row.verdict, row.is_audit = number_in(record, "step_score"), record.get("audit") is True
    elif record["kind"] == "completed" and not record.get("late"):
        row.score = number_in(record, "score")
    else:
        row.score = number_in(record, "step_score")
    return row


def column_values(row: AttemptRow, task_id: str) -> dict[str, Any]:
    values = asdict(row) | run_values(RunName(task_id, row.run_id))
    values |= {"step": name_column(row.step), "agent": row.agent_id and name_column(row.agent_id)}
    values |= {"is_priced": int(row.is_priced), "is_audit": int(row.is_audit)}
    return values | {"ending": row.ending and name_column(row.ending)}


def verdict_on_row(row: AttemptRow, task_id: str, score: float, audit: bool) -> list[Statement]:
    run, attempt_id = RunName(task_id, row.run_id), f"{task_id}#{row.number}"
    return [*inbox.giving_verdict(inbox.verdict_values(run, attempt_id, score, audit))]


def keeping_row(record: Mapping[str, Any]) -> Iterator[Statement]:
    """What `append` stores besides the record."""
    if not (row := row_in(record)):
        return
    task_id = record["task_id"]
    key = row_key(ascii([row.run_id, task_id, row.number]))
    values = column_values(row, task_id) | {"key": key, "has_ended": int(row.ending is not None)}
    yield _INSERT, values
    yield _UPDATE, values
    if row.verdict is not None and 0 <= row.verdict <= 1:
        for statement, verdict in verdict_on_row(row, task_id, row.verdict, row.is_audit):
            yield f"{statement} AND {_IS_FROM_LOG}", verdict
