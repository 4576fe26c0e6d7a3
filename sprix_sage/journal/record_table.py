"""The table of records: every trace, log record and piece of evidence, as they were written."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

from ..learning.update import Update
from ..routing.trace import RoutingTrace
from .compression import record_column, record_in
from .database import Database
from .records import EVIDENCE, RESTORE, TRACE, Change, Record, read_change, read_counted_trace
from .rows import (
    PAGE,
    checked,
    key_column,
    now_ms,
    task_column,
    unless_damaged,
)
from .store import Rows, Statement

# Tasks whose records are read at once: about a page of them.
_NEXT_TASKS = (
    "SELECT task FROM sprix_records WHERE task IS NOT NULL AND task > ?"
    f" GROUP BY task HAVING MAX(id) >= ? ORDER BY task LIMIT {PAGE // 10}"
)
_ADD = """
    INSERT INTO sprix_records (task, written_ms, body) SELECT :of_task, :written_ms, :body
    WHERE :allowed AND """
_ALWAYS: Statement = "1 = 1", {}


def adding(record: Record, only_if: Statement = _ALWAYS) -> Statement:
    row = {"of_task": task_column(record.get("task_id")), "body": record_column(record)}
    return _ADD + only_if[0], {**only_if[1], **row, "written_ms": now_ms()}


class Entry(NamedTuple):
    """A record with its place. What is not of the kind asked for is None, and so is damage."""

    id: int
    written_ms: int  # since the epoch, by the writer's clock
    record: Record

    def trace(self) -> RoutingTrace | None:
        if self.record.get("kind") != TRACE:
            return None
        return unless_damaged(lambda: checked(read_counted_trace, self.record, f"record {self.id}"))

    def change(self) -> Change | None:
        if self.record.get("kind") not in (EVIDENCE, RESTORE):
            return None
        return unless_damaged(lambda: checked(read_change, self.record, f"record {self.id}"))


class RecordTable:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, record: Record) -> None:
        self._database.transaction([adding(record)])

    def scan(self, task_id: str | None = None, *, since_ms: float | None = None) -> Iterator[Entry]:
        """Oldest first, a page in memory at a time. A damaged row is skipped with a warning."""
        wanted = {"task = ?": task_column(task_id), "written_ms >= ?": since_ms}
        wanted = {condition: value for condition, value in wanted.items() if value is not None}
        condition = " AND ".join(["body IS NOT NULL", *wanted])
        for page in self.pages("id, written_ms, body", condition, *wanted.values()):
            for entry in _entries(page):
                if task_id in (None, entry.record.get("task_id")):
                    yield entry

    def by_task(self, since_ms: float, is_summary_enough: bool) -> Iterator[list[Entry]]:
        """All the records of each task that has one since then, and perhaps of a few others."""
        read, last = self._database.read, ""
        first = "SELECT id FROM sprix_records WHERE written_ms >= ? ORDER BY id LIMIT 1"
        for (first_id,) in read(first, since_ms):
            while tasks := [task for (task,) in read(_NEXT_TASKS, last, first_id)]:
                found = defaultdict(list)
                for entry in self._of_tasks(tasks, "body IS NOT NULL", is_summary_enough):
                    found[str(entry.record.get("task_id"))].append(entry)
                yield from found.values()
                last = tasks[-1]

    def evidence_of(self, task_ids: Sequence[str]) -> Iterator[Update]:
        """Each task's, oldest first."""
        entries = self._of_tasks(list(map(task_column, task_ids)), "position IS NOT NULL")
        return (change for entry in entries if isinstance(change := entry.change(), Update))

    def by_key(self, keys: Sequence[str]) -> dict[str, Update | None]:
        """The evidence under those of these keys that are taken, or None if it has been pruned."""
        named, found = {key_column(key): key for key in keys}, dict[str, Update | None]()
        among = f"key IS NOT NULL AND key IN ({', '.join('?' * len(named))})"
        select = f"SELECT key, id, written_ms, body FROM sprix_records WHERE {among}"
        for key, *row in self._database.read(select, *named):
            entry = row[-1] and next(_entries([row]), None)
            change = entry and entry.change()
            found[named[key]] = change if isinstance(change, Update) else None
        return found

    def _of_tasks(
        self, tasks: Sequence[str | None], condition: str, is_summary_enough: bool = False
    ) -> Iterator[Entry]:
        among = f"task IS NOT NULL AND task IN ({', '.join('?' * len(tasks))}) AND {condition}"
        select = f"SELECT id, written_ms, body FROM sprix_records WHERE {among} ORDER BY task, id"
        return _entries(self._database.read(select, *tasks), is_summary_enough)

    def latest_tasks(self) -> list[str]:
        """The ids in the last page of records, newest first, as they are indexed."""
        chosen = f"task IS NOT NULL ORDER BY id DESC LIMIT {PAGE}"
        rows = self._database.read(f"SELECT task FROM sprix_records WHERE {chosen}")
        return list(dict.fromkeys(task for (task,) in rows))

    def pages(self, columns: str, condition: str, *values: object) -> Iterator[Rows]:
        """The rows that meet a condition. The first column must be `id`."""
        select = f"SELECT {columns} FROM sprix_records WHERE id > ? AND {condition} ORDER BY id"
        last = 0
        while page := self._database.read(f"{select} LIMIT {PAGE}", last, *values):
            yield page
            last = page[-1][0]


def _entries(rows: Rows, is_summary_enough: bool = False) -> Iterator[Entry]:
    for row_id, written_ms, body in rows:
        record = unless_damaged(partial(record_in, body, f"record {row_id}", is_summary_enough))
        if record is not None:
            yield Entry(row_id, written_ms, record)
