"""What an upgrade of the tables does besides their SQL: it fills new columns from what is stored.

All of it runs in the upgrade's one transaction, so a kill midway leaves the journal as it was. It
holds a page of records in memory at a time.
"""

from collections.abc import Mapping, Sequence
from itertools import chain

from ..running.changes import RunName
from . import inbox
from .attempt_rows import by_task_id
from .conversion import MOST_VALUES, Converter, places
from .database import Database
from .logged import column_values
from .record_table import Entry, RecordTable
from .rows import TASKS_AT_ONCE, in_parts, name_column, now_ms, task_column
from .schema import ATTEMPTS
from .store import Store

_UNFINISHED = f"""
    SELECT key FROM sprix_runs WHERE is_finished = 0 AND key > ?
    ORDER BY key LIMIT {TASKS_AT_ONCE}"""
_NAME_RUN = """
    UPDATE sprix_runs SET task_id = ?, status = ?, code = ?, began_ms = written_ms WHERE key = ?"""
_ANY_RECORD = "SELECT 1 FROM sprix_records WHERE task IS NOT NULL AND task = ? LIMIT 1"

_TOLD = """
    task run_id number step agent weight is_priced resends repeated ending took_ms score verdict
""".split()  # noqa: SIM905
_MONEY = "billed", "estimated"
_COLUMNS = "key", *_TOLD, *_MONEY, "is_from_log", "written_ms"
# The upgrade's SQL has made a row for each attempt that had a slot or a pool. A pool's stays as is.
_UNLESS_IN_POOL = """
    {0} = CASE WHEN sprix_attempts.pool IS NULL THEN excluded.{0} ELSE sprix_attempts.{0} END"""
_STORE = f"""
    INSERT INTO sprix_attempts ({", ".join(_COLUMNS)}) VALUES {{}}
    ON CONFLICT (key) DO UPDATE SET {", ".join(f"{name} = excluded.{name}" for name in _TOLD)},
        {", ".join(map(_UNLESS_IN_POOL.format, _MONEY))},
        reserved = CASE WHEN sprix_attempts.pool IS NULL THEN 0 ELSE sprix_attempts.reserved END"""


def to_version_4(database: Database, store: Store) -> None:
    """Earlier versions had no row for an attempt, and knew an unfinished run only by a hash."""
    converter = Converter(database, ATTEMPTS)
    tasks = RecordTable(database).by_task(0, is_summary_enough=True)
    for batch in in_parts(tasks, TASKS_AT_ONCE):
        _convert(database, store, converter, by_task_id(batch))
    last = ""
    while keys := [key for (key,) in store.read(_UNFINISHED, last)]:
        for key, run in converter.unfinished(keys):
            task_id = run.task.task_id
            store.write(_NAME_RUN, name_column(task_id), name_column(run.status), run.code, key)
            if not store.read(_ANY_RECORD, task_column(task_id)):
                _convert(database, store, converter, {task_id: ()})
        last = keys[-1]


def _convert(
    database: Database, store: Store, converter: Converter, tasks: Mapping[str, Sequence[Entry]]
) -> None:
    rows = []
    for task_id, converted in converter.convert(tasks).items():
        # As old as the task's last record, so that `prune` drops neither long before the other.
        written_ms = tasks[task_id][-1].written_ms if tasks[task_id] else now_ms()
        for key, row in converted:
            values = column_values(row, task_id)
            values |= {"key": key, "is_from_log": 1, "written_ms": written_ms}
            rows.append([values[name] for name in _COLUMNS])
            if row.verdict is not None and 0 <= row.verdict <= 1:
                run, attempt_id = RunName(task_id, row.run_id), f"{task_id}#{row.number}"
                verdict = inbox.verdict_values(run, attempt_id, row.verdict, is_audit=False)
                statement, in_order = database.unguarded(inbox.telling(verdict))
                store.write(statement, *in_order)
    for some in in_parts(rows, MOST_VALUES // len(_COLUMNS)):
        marks = ", ".join([f"({places(_COLUMNS)})"] * len(some))
        store.write(_STORE.format(marks), *chain.from_iterable(some))
