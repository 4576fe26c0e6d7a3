"""Reading the rows of a task's attempts. It changes nothing, even in a journal that is older."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from .conversion import Converter, places
from .database import Database
from .logged import AttemptRow
from .record_table import Entry, RecordTable
from .rows import TASKS_AT_ONCE, in_parts, name_in, task_column
from .schema import ATTEMPTS

_SELECT = """
    SELECT task, run_id, number, step, agent, weight, billed, estimated + reserved, is_priced,
        resends, repeated, ending, took_ms, score, verdict, is_audit
    FROM sprix_attempts WHERE task IN ({}) ORDER BY task, number, is_from_log DESC"""


def attempts_of(database: Database, task_id: str) -> list[AttemptRow]:
    """Each run's are in the order that they began."""
    is_old = database.version() < ATTEMPTS
    entries = list(RecordTable(database).scan(task_id)) if is_old else []
    return _rows_of(database, {task_id: entries})[task_id]


def with_attempts(
    database: Database, tasks: Iterable[Sequence[Entry]]
) -> Iterator[tuple[Sequence[Entry], list[AttemptRow]]]:
    """Each task's records, and its rows."""
    for batch in map(by_task_id, in_parts(tasks, TASKS_AT_ONCE)):
        rows = _rows_of(database, batch)
        yield from ((entries, rows[task_id]) for task_id, entries in batch.items())


def by_task_id(tasks: Iterable[Sequence[Entry]]) -> dict[str, Sequence[Entry]]:
    return {str(entries[0].record.get("task_id")): entries for entries in tasks}


def _rows_of(
    database: Database, tasks: Mapping[str, Sequence[Entry]]
) -> dict[str, list[AttemptRow]]:
    if (version := database.version()) < ATTEMPTS:
        converted = Converter(database, version).convert(tasks)
        return {task_id: [each.row for each in rows] for task_id, rows in converted.items()}
    columns = list(map(task_column, tasks))
    found: defaultdict[str | None, dict[object, AttemptRow]] = defaultdict(dict)
    for task, run_id, number, step, agent, *figures in database.read(
        _SELECT.format(places(columns)), *columns
    ):
        row = AttemptRow(name_in(run_id), number, name_in(step), agent and name_in(agent), *figures)
        row.is_priced, row.is_audit = bool(row.is_priced), bool(row.is_audit)
        # A run's own row replaces one that was made from its records under another key.
        was = found[task].get(name := (run_id, number, step))
        if was and was.verdict is not None:
            row.verdict, row.is_audit = was.verdict, was.is_audit
        found[task][name] = row
    return {task_id: [*found[column].values()] for task_id, column in zip(tasks, columns)}
