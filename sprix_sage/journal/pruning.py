"""`prune`: drop what is old, so that a journal stops growing. No learning or spend changes."""

from .attempts import releasing
from .evidence import CHECKPOINT
from .lease import ALIVE
from .removal import (
    RECORD_COLUMNS,
    RecordRemover,
    is_active,
    is_as_seen,
    ranges,
    removing_saves,
    search,
)
from .rows import INDEXED_LENGTH, PAGE, TASKS_AT_ONCE, among, in_parts, now_ms, task_column
from .tables import Tables
from .unfinished import read_unfinished

_IS_OLD = "written_ms < :before"
_HAS_NO_WORKER = f"(worker IS NULL OR worker NOT IN {ALIVE})"
_IS_SETTLED = f"{_IS_OLD} AND (is_live = 0 OR {_HAS_NO_WORKER})"
# A finished run that began before the time, and was last saved after it, is kept whole.
_SPANS_THE_TIME = "written_ms >= :before AND COALESCE(began_ms, 0) < :before"
# A run's commands are numbered from its last, so they go all together or not at all.
_OLD_INBOXES = "SELECT task FROM sprix_inbox GROUP BY task HAVING MAX(written_ms) < :before"
_LEFTOVERS = (
    f"DELETE FROM sprix_waiters WHERE {_IS_OLD} AND {_HAS_NO_WORKER}",
    """DELETE FROM sprix_workers WHERE expires_ms < :before AND expires_ms < :now
    AND worker NOT IN (SELECT worker FROM sprix_attempts WHERE is_live = 1 AND worker IS NOT NULL)
    AND worker NOT IN (
        SELECT worker FROM sprix_runs WHERE is_finished = 0 AND worker IS NOT NULL)""",
    "DELETE FROM sprix_damaged WHERE set_aside_ms < :before",
)


def prune(tables: Tables, before_ms: float) -> int:
    """How many records and saved runs went.

    Saves go first. Nobody can then retry a blocked run whose other rows are going.
    """
    database = tables.database
    database.upgrade()
    old = {"before": min(before_ms, now_ms() + 1)}  # what workers write meanwhile stays
    database.transaction([(statement, old) for statement in _LEFTOVERS], locks_runs=True)
    count = 0
    for in_range, bounds in ranges(database, "sprix_runs"):  # a finished run has no changes
        drop = f"DELETE FROM sprix_runs WHERE {in_range} AND is_finished = 1 AND {_IS_OLD}"
        count += database.transaction([(drop, {**bounds, **old})], locks_runs=True).counts[0]
    count += _drop_stopped_runs(tables, old["before"])  # second, so that the fences it leaves stay

    ((last_id,),) = database.read("SELECT COALESCE(MAX(id), 0) FROM sprix_records")
    kept = _tasks_to_keep(tables, old)
    for rows in search(database, "sprix_attempts", "key, task", (_IS_SETTLED, old)):
        for keys in in_parts((key for key, task in rows if task not in kept), PAGE // 2):
            chosen, values = among("key", keys)
            which, values = f"{chosen} AND {_IS_SETTLED}", {**values, **old}
            drop = f"DELETE FROM sprix_attempts WHERE {which}"
            database.transaction([*releasing(which, values), (drop, values)], locks_runs=True)
    inboxes = (task for (task,) in database.query(_OLD_INBOXES, **old) if task not in kept)
    for tasks in in_parts(inboxes, TASKS_AT_ONCE):
        chosen, values = among("task", tasks)
        drop = f"DELETE FROM sprix_inbox WHERE {chosen} AND {_IS_OLD}"
        database.transaction([(drop, {**values, **old})], locks_runs=True)
    return count + _drop_records(tables, old, last_id, kept)


def _drop_stopped_runs(tables: Tables, before_ms: float) -> int:
    """Those that are blocked, and those that were told to cancel and that nobody drives."""
    found, count = read_unfinished(tables), 0
    stopped = (
        r for r in found.runs if r.key and r.written_ms < before_ms and not is_active(r, found)
    )
    for runs in in_parts(stopped, TASKS_AT_ONCE):
        while runs:
            statements = list(removing_saves([run.key for run in runs], runs))
            guards = list(map(is_as_seen, runs))
            changed = tables.database.transaction(statements, guards, locks_runs=True).failed_guard
            if changed is None:
                break
            del runs[changed]
        count += len(runs)
    return count


def _tasks_to_keep(tables: Tables, old: dict[str, float]) -> set[str | None]:
    found = read_unfinished(tables)
    kept = {task_column(run.task_id) for run in found.runs if run.key}
    kept.update(a.task for a in found.attempts if a.task and found.has_lease(a.worker))
    wanted = f"{_SPANS_THE_TIME} AND task_id IS NOT NULL", old
    for rows in search(tables.database, "sprix_runs", "task_id", wanted):
        kept.update(task[:INDEXED_LENGTH] for (task,) in rows)
    return kept


def _drop_records(
    tables: Tables, old: dict[str, float], last_id: int, kept: set[str | None]
) -> int:
    remover, count = RecordRemover(tables), 0
    # If no evidence has come since the last prune's checkpoint, another would gain nothing.
    wanted = f"""id <= :last_id AND {_IS_OLD} AND body IS NOT NULL
        AND NOT (body = :checkpoint AND COALESCE(position, 0) >= :head)"""
    values = {**old, "last_id": last_id, "checkpoint": CHECKPOINT}
    values["head"] = tables.evidence.last_position()
    for rows in search(tables.database, "sprix_records", RECORD_COLUMNS, (wanted, values)):
        for page in in_parts((row for row in rows if row[2] not in kept), PAGE):
            statements = list(remover.removing(page, (_IS_OLD, old)))
            count += sum(tables.database.transaction(statements).counts)
    return count
