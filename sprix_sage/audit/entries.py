"""The table of records: every trace, log record and piece of evidence, as they were written."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from ..routing.trace import RoutingTrace
from .database import Database
from .records import EVIDENCE, RESTORE, TRACE, Change, Record, read_change, read_counted_trace
from .rows import PAGE, checked, dump, load, now_ms, task_column, unless_damaged
from .store import Rows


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
        insert = "INSERT INTO sprix_records (task, written_ms, body) VALUES (?, ?, ?)"
        self._database.write(insert, task_column(record.get("task_id")), now_ms(), dump(record))

    def scan(self, task_id: str | None = None, *, since_ms: float | None = None) -> Iterator[Entry]:
        """Oldest first, a page in memory at a time. A damaged row is skipped with a warning."""
        wanted = {"task = ?": task_column(task_id), "written_ms >= ?": since_ms}
        wanted = {condition: value for condition, value in wanted.items() if value is not None}
        condition = " AND ".join(["body IS NOT NULL", *wanted])
        for page in self.pages("id, written_ms, body", condition, *wanted.values()):
            for row_id, written_ms, body in page:
                record = unless_damaged(partial(load, body, f"record {row_id}"))
                if record is not None and task_id in (None, record.get("task_id")):
                    yield Entry(row_id, written_ms, record)

    def latest_tasks(self) -> list[str]:
        """The ids in the last page of records, newest first, as they are indexed."""
        chosen = f"task IS NOT NULL ORDER BY id DESC LIMIT {PAGE}"
        rows = self._database.read(f"SELECT task FROM sprix_records WHERE {chosen}")
        return list(dict.fromkeys(task for (task,) in rows))

    def prune(self, before_ms: float, before_position: int) -> int:
        """Drop old records, and old evidence before this position. A row with a key keeps that."""
        old = "written_ms < ? AND COALESCE(position, -1) < ? AND body IS NOT NULL"
        pruned = 0
        for page in self.pages("id", old, before_ms, before_position):
            values = page[0][0], page[-1][0], before_ms, before_position
            for change in (
                "DELETE FROM sprix_records WHERE key IS NULL AND",
                "UPDATE sprix_records SET position = NULL, task = NULL, body = NULL WHERE",
            ):
                pruned += self._database.write(f"{change} id BETWEEN ? AND ? AND {old}", *values)
        return pruned

    def pages(self, columns: str, condition: str, *values: object) -> Iterator[Rows]:
        """The rows that meet a condition. The first column must be `id`."""
        select = f"SELECT {columns} FROM sprix_records WHERE id > ? AND {condition} ORDER BY id"
        last = 0
        while page := self._database.read(f"{select} LIMIT {PAGE}", last, *values):
            yield page
            last = page[-1][0]
