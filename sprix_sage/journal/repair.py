"""Setting a journal's damaged rows aside, and giving every worker one state to go on from."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from ..learning.snapshot import Snapshot
from .compression import record_in
from .database import Database
from .evidence import blank_learner, read_evidence_row, read_snapshot_row, updated
from .journal import Journal, tables_of
from .records import TRACE, read_counted_trace
from .rows import PAGE, DamageError, checked, now_ms
from .tables import Tables


class Repair(NamedTuple):
    """How many rows were set aside, and what that cost."""

    records: int  # traces, log records and saved runs
    evidence: int
    snapshots: int
    lost: int  # pieces of evidence, damaged or missing, that are no longer part of what is learned

    def lines(self) -> list[str]:
        if not any(self):
            return ["Nothing is damaged."]
        loss = f"Pieces of evidence lost from what is learned: {self.lost:,}."
        return [
            f"Set aside in the table sprix_damaged: records {self.records:,}, "
            f"evidence {self.evidence:,}, snapshots {self.snapshots:,}.",
            loss if self.lost else "Nothing that was learned is lost.",
            "Workers can go on, and need no restart.",
        ]


def repair(journal: Journal) -> Repair:
    """Mend all of it or nothing, deleting nothing. Workers may be running."""
    tables = tables_of(journal)
    suspects = list(_damaged_records(tables))  # the slow part, so it is done under no lock
    return tables.database.exclusively(lambda: _mend(tables, suspects))


def _mend(tables: Tables, suspects: list[tuple[int, int | None]]) -> Repair:
    database = tables.database
    snapshots = database.read("SELECT position, body FROM sprix_snapshots ORDER BY position")
    last = max([tables.evidence.last_position(), *(position for position, _ in snapshots)])
    is_cut_short = last > tables.evidence.last_position()
    records = evidence = 0
    for row_id, position in suspects:
        if _set_aside(database, f"record {row_id}", "sprix_records", "id", row_id):
            records, evidence = records + (position is None), evidence + (position is not None)
    for key in tables.runs.damaged():
        records += _set_aside(database, f"saved run {key}", "sprix_runs", "key", key)
        _set_aside(database, f"a change to saved run {key}", "sprix_run_changes", "key", key)
    spoiled = [row[0] for row in snapshots if _is_damaged(read_snapshot_row, *row)]
    for position in spoiled:
        _set_aside(database, f"snapshot {position}", "sprix_snapshots", "position", position)

    snapshot, lost, has_gap = _what_survives(tables, last)
    if evidence or spoiled or has_gap or is_cut_short:
        # Some workers learned what is now gone, and some did not. This makes them all agree.
        tables.evidence.replace_all(snapshot, last + 1)
    return Repair(records, evidence, len(spoiled), lost)


def _damaged_records(tables: Tables) -> Iterator[tuple[int, int | None]]:
    present = "(body IS NOT NULL OR position IS NOT NULL)"
    for page in tables.records.pages("id, position, body", present):
        for row_id, position, body in page:
            if _is_damaged(_read_record if position is None else read_evidence_row, row_id, body):
                yield row_id, position


def _read_record(row_id: int, body: str) -> None:
    record = record_in(body, f"record {row_id}")
    if record.get("kind") == TRACE:
        checked(read_counted_trace, record, f"record {row_id}")


def _is_damaged(read: Callable[..., object], *row: Any) -> bool:
    try:
        read(*row)
    except DamageError:
        return True
    return False


def _set_aside(database: Database, what: str, table: str, column: str, value: object) -> int:
    """1, or 0 if it has gone meanwhile. A record keeps its key, as when it is pruned."""
    row = f"{column} = ?"
    if table == "sprix_records":
        row += " AND (body IS NOT NULL OR position IS NOT NULL)"
        removal = f"UPDATE {table} SET position = NULL, task = NULL, body = NULL WHERE {row}"
    else:
        removal = f"DELETE FROM {table} WHERE {row}"
    copy = f"INSERT INTO sprix_damaged SELECT ?, ?, body FROM {table} WHERE {row}"
    database.write(copy, what, now_ms(), value)
    return database.write(removal, value)


def _what_survives(tables: Tables, last: int) -> tuple[Snapshot, int, bool]:
    """What the newest snapshot and all evidence after it teach, how much of that evidence is lost,
    and whether any is missing. A restore replaces all before it, so it also makes good a loss."""
    newest = tables.evidence.snapshot_after(-1)
    learner = updated(blank_learner(), newest[1]) if newest else blank_learner()
    reached, lost, has_gap = newest[0].position if newest else 0, 0, False
    select = "SELECT position, body FROM sprix_records WHERE position > ? ORDER BY position"
    while page := tables.database.read(f"{select} LIMIT {PAGE}", reached):
        for position, body in page:
            change, missing = read_evidence_row(position, body), position - reached - 1
            learner, reached, has_gap = updated(learner, change), position, has_gap or missing > 0
            lost = 0 if isinstance(change, Snapshot) else lost + missing
    return learner.snapshot(), lost + last - reached, has_gap
