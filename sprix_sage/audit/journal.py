"""The durable record that workers share: evidence in one order, traces, logs and saved runs."""

from collections.abc import Mapping
from typing import Any, NamedTuple, TypeVar

from ..model import checks
from ..model.errors import InputError
from .database import Database
from .entries import RecordTable
from .evidence import EvidenceLog
from .records import OWN_KINDS, Record
from .runs import RunTable

F = TypeVar("F")

# Both databases count a timeout in 32 bits.
_check_timeout = checks.number(1, 2**31 - 1, "a number of milliseconds from 1 to 2147483647")
_check_task_id = checks.optional(checks.identifier)


class Tables(NamedTuple):
    database: Database
    records: RecordTable
    evidence: EvidenceLog
    runs: RunTable


def _blocking(method: F) -> F:
    """Tells `drive` to call it in a worker thread, since it waits for the disk."""
    vars(method)["blocks"] = True
    return method


class Journal:
    """A SQLite file, or tables in PostgreSQL behind the caller's psycopg connection.

    It is safe from many threads, but each process opens its own. A call that has waited
    `timeout_ms` for locks, or that the database refuses, raises `JournalError`.
    """

    def __init__(self, store: Any, *, timeout_ms: float = 10_000, create: bool = True) -> None:
        timeout_ms, create = _check_timeout(timeout_ms, "timeout_ms"), checks.flag(create, "create")
        database = Database(store, timeout_ms, create)
        self._tables = Tables(
            database, RecordTable(database), EvidenceLog(database), RunTable(database)
        )

    @_blocking
    def append(self, record: Mapping[str, Any]) -> None:
        """Keep a JSON object, filed under its `task_id` if it has one. It is not learned from."""
        if not isinstance(record, Mapping):
            checks.refuse("record", "a mapping", record)
        if record.get("kind") in OWN_KINDS:
            raise InputError(f"records of the kind {record['kind']!r} are the router's to write")
        _check_task_id(record.get("task_id"), "task_id")
        self._tables.records.add(checks.json_value(record, "record"))

    def records(self, task_id: str | None = None) -> list[Record]:
        """Every record that has not been pruned, or those of one task, oldest first."""
        entries = self._tables.records.scan(_check_task_id(task_id, "task_id"))
        return [entry.record for entry in entries]

    @_blocking
    def save_run(self, saved: Mapping[str, Any]) -> None:
        """Keep a run's `to_dict()`, or a mapping with that under "run", in place of the last.

        Raises `StaleRunError` unless its revision is above the stored one, or it is the same save.
        """
        self._tables.runs.save(saved)

    def saved_run(self, task_id: str) -> Record | None:
        """The latest save of this task's run, finished or not."""
        return self._tables.runs.get(checks.identifier(task_id, "task_id"))

    def unfinished_runs(self) -> list[Record]:
        """The latest save of each run that is neither done nor canceled, longest unsaved first."""
        return self._tables.runs.unfinished()

    def prune(self, before_ms: float) -> int:
        """Drop the records and finished runs written before this epoch time, and count them.

        Evidence goes only once a snapshot holds it, and its key stays, so nothing is unlearned.
        """
        before_ms, tables = checks.signed(before_ms, "before_ms"), self._tables
        newest = tables.evidence.snapshot_after(0)
        # The evidence at the snapshot's own position stays, for the next position to follow.
        kept_from = newest[0].position if newest else 0
        return tables.runs.prune(before_ms) + tables.records.prune(before_ms, kept_from)

    def reconnect(self, store: Any) -> None:
        """Go on through a new connection to the same journal."""
        self._tables.database.reconnect(store)

    def close(self) -> None:
        """Close the SQLite file. A connection that was passed in stays open."""
        self._tables.database.close()

    def __enter__(self) -> "Journal":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def tables_of(journal: Journal) -> Tables:
    """For the library's own router and command line. It is no part of the public interface."""
    if not isinstance(journal, Journal):
        checks.refuse("journal", "a Journal", type(journal))
    return journal._tables
