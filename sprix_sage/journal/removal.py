"""What `erase` and `prune` share: how rows can go while workers run, and none of them notices.

Rows are read and removed a page at a time, so that no lock is held for long.
"""

import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from ..model.value import Json
from ..running.commands import CommandKind
from .database import Database
from .rows import PAGE, among, task_column
from .store import Rows, Statement
from .tables import Tables
from .unfinished import OpenRun, Unfinished

# A run that is being driven obeys within two seconds. After this long, nobody is driving it.
OBEYED_WITHIN_MS = 3_000
# Rows that one statement searches, which takes some tens of milliseconds.
_SEARCHED_AT_ONCE = 5 * PAGE

# What `RecordRemover` needs to know of a row. Only a row with a key needs its body read.
RECORD_COLUMNS = "id, position, task, CASE WHEN key IS NOT NULL THEN body END"

_IS_AS_SEEN = """EXISTS (SELECT 1 FROM sprix_runs
    WHERE key = :key AND revision = :revision AND COALESCE(worker, '') = :worker)
    AND (SELECT COUNT(*) FROM sprix_inbox WHERE task = :task AND is_open = 1) = :inbox_rows"""
# As for a run that another has replaced. A copy that has not read its cancel must not go on.
_FENCE = """
    INSERT INTO sprix_runs (key, revision, is_finished, written_ms, body, run, worker, is_taken)
    SELECT :run, 0, 1, :now, :empty, :run, '', 1 WHERE :allowed ON CONFLICT DO NOTHING"""


def ranges(database: Database, table: str) -> Iterator[Statement]:
    """Conditions that divide up a table's rows."""
    column, after = ("id", 0) if table == "sprix_records" else ("key", "")
    select = f"""SELECT MAX({column}) FROM (SELECT {column} FROM {table}
        WHERE {column} > :after ORDER BY {column} LIMIT {_SEARCHED_AT_ONCE}) AS page"""
    while (until := database.query(select, after=after)[0][0]) is not None:
        yield f"{column} > :after AND {column} <= :until", {"after": after, "until": until}
        after = until


def search(database: Database, table: str, columns: str, wanted: Statement) -> Iterator[Rows]:
    for in_range, bounds in ranges(database, table):
        select = f"SELECT {columns} FROM {table} WHERE {in_range} AND {wanted[0]}"
        if rows := database.query(select, **bounds, **wanted[1]):
            yield rows


def object_in(body: Any) -> Json:
    """Empty if the row is damaged."""
    try:
        found = json.loads(body)
    except (TypeError, ValueError, RecursionError):
        return {}
    return found if isinstance(found, dict) else {}


def is_active(run: OpenRun, found: Unfinished) -> bool:
    """Whether somebody may yet go on with the run, so that all of its rows must stay."""
    is_at_work = any(found.has_lease(attempt.worker) for attempt in run.attempts)
    if run.key is None:
        return is_at_work
    if (told_ms := run.told_ms(CommandKind.CANCEL)) is None:
        return run.status != "blocked" or run.told_ms(CommandKind.RETRY) is not None
    is_busy = run.status == "running" and is_at_work
    return found.is_alive(run.worker) and (is_busy or found.now_ms < told_ms + OBEYED_WITHIN_MS)


def is_as_seen(run: OpenRun) -> Statement:
    """The guard that nobody has saved or taken an unfinished run, or given it a command, since."""
    row = {"key": run.key, "revision": run.revision, "worker": run.worker or ""}
    return _IS_AS_SEEN, {**row, "task": task_column(run.task_id), "inbox_rows": run.inbox_rows}


def removing_saves(keys: Sequence[object], runs: Iterable[OpenRun]) -> Iterator[Statement]:
    """`runs` are the unfinished ones among them."""
    chosen, values = among("key", keys)
    for table in ("sprix_run_changes", "sprix_runs"):
        yield f"DELETE FROM {table} WHERE {chosen} AND :allowed", values
    for run in runs:
        if run.told_ms(CommandKind.CANCEL) is not None:
            yield _FENCE, {"run": run.run, "empty": "{}"}


class RecordRemover:
    """Evidence goes only once a later snapshot holds what it taught.

    A worker that finds a gap in the evidence, or its own place gone, leaps to that snapshot.
    """

    def __init__(self, tables: Tables) -> None:
        self._evidence = tables.evidence
        newest = tables.evidence.snapshot_after(0)
        self.snapshot_position = newest[0].position if newest else 0

    def cover(self, position: int) -> None:
        """See that the evidence at this position can go."""
        while position >= self.snapshot_position:
            self.snapshot_position = self._evidence.add_checkpoint()

    def removing(self, rows: Rows, still: Statement) -> Iterator[Statement]:
        """The rows have `RECORD_COLUMNS`. SQLite reuses ids, so each must `still` be as wanted.

        A run's own key goes with its row. A user's or an import's stays, so that the same result
        is still not learned twice.
        """
        self.cover(max((position or -1 for _, position, *_ in rows), default=-1))
        keyed = {row[0] for row in rows if row[-1] and object_in(row[-1]).get("run_id") is None}
        for ids, change in (
            ([row[0] for row in rows if row[0] not in keyed], "DELETE FROM sprix_records"),
            (sorted(keyed), "UPDATE sprix_records SET position = NULL, task = NULL, body = NULL"),
        ):
            if ids:
                listed = ", ".join(map(str, ids))
                yield f"{change} WHERE id IN ({listed}) AND {still[0]} AND :allowed", still[1]
