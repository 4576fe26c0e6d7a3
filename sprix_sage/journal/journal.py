"""The durable record that workers share: evidence in one order, traces, logs and saved runs."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

from ..limits.periods import Period
from ..model import checks
from ..model.errors import InputError
from ..running.pool import BudgetPool
from ..running.run import TaskRun
from ..running.sharing import SharedPool
from .database import ALWAYS, Database
from .evidence import EvidenceLog
from .holds import HoldTable
from .lease import Lease
from .record_table import RecordTable
from .records import OWN_KINDS, Record
from .runs import RunTable
from .store import StoreError

F = TypeVar("F")

# Both databases count a timeout in 32 bits.
_check_timeout = checks.number(1, 2**31 - 1, "a number of milliseconds from 1 to 2147483647")
# Any shorter, and one slow commit would lose it.
_check_lease = checks.number(100, 2**31 - 1, "a number of milliseconds from 100 to 2147483647")
# PostgreSQL indexes about 2,700 bytes, and a character may take twelve.
_LONGEST_POOL_NAME = 200
_check_task_id = checks.optional(checks.identifier)


class Tables(NamedTuple):
    database: Database
    records: RecordTable
    evidence: EvidenceLog
    runs: RunTable
    holds: HoldTable


def _blocking(method: F) -> F:
    """Tells `drive` to call it in a worker thread, since it waits for the disk."""
    vars(method)["blocks"] = True
    return method


class Journal:
    """One worker's way into a SQLite file, or into tables in PostgreSQL.

    For PostgreSQL, `store` is a psycopg connection, or a function that makes one, which is called
    again whenever the last has broken. It is safe from many threads, but each process opens its
    own. A call that has waited `timeout_ms` for locks, or that the database refuses, raises
    `JournalError`. A worker that has not been heard of for `lease_ms` counts as dead.
    """

    def __init__(
        self,
        store: Any,
        *,
        timeout_ms: float = 10_000,
        create: bool = True,
        lease_ms: float = 30_000,
        schema: str | None = None,
    ) -> None:
        timeout_ms, create = _check_timeout(timeout_ms, "timeout_ms"), checks.flag(create, "create")
        lease_ms = round(_check_lease(lease_ms, "lease_ms"))
        schema = checks.optional(checks.identifier)(schema, "schema")
        database = Database(store, timeout_ms, create, schema)
        lease = Lease(database, lease_ms)
        runs = RunTable(database, lease)
        leased = runs, HoldTable(database, lease, runs)
        self._tables = Tables(database, RecordTable(database), EvidenceLog(database), *leased)

    def pool(self, name: str, limit: float, *, period: Period = None) -> BudgetPool:
        """The budget that all workers share under this name, for each "day", "month" or for good.

        The journal keeps the spend, and not the limit: each worker holds its own starts to the
        limit and period that it gives here, counting what every worker has spent under the name.
        """
        if len(checks.identifier(name, "name")) > _LONGEST_POOL_NAME:
            checks.refuse("name", f"at most {_LONGEST_POOL_NAME} characters long", name)
        return SharedPool(self._tables.holds, name, limit, period)

    @_blocking
    def append(self, record: Mapping[str, Any]) -> None:
        """Keep a JSON object, filed under its `task_id` if it has one. It is not learned from."""
        if not isinstance(record, Mapping):
            checks.refuse("record", "a mapping", record)
        if record.get("kind") in OWN_KINDS:
            raise InputError(f"records of the kind {record['kind']!r} are the router's to write")
        task_id = _check_task_id(record.get("task_id"), "task_id")
        is_ours = self._tables.runs.unless_taken(task_id, record.get("run_id"))
        only_if = ALWAYS if record.get("kind") == "verdict" else is_ours
        self._tables.records.add(checks.json_value(record, "record"), only_if)

    def records(self, task_id: str | None = None) -> list[Record]:
        """Every record that has not been pruned, or those of one task, oldest first."""
        entries = self._tables.records.scan(_check_task_id(task_id, "task_id"))
        return [entry.record for entry in entries]

    @_blocking
    def save_run(self, saved: TaskRun | Mapping[str, Any]) -> None:
        """Keep a run, its `to_dict()`, or a mapping with that under "run", in place of the last.

        Raises `StaleRunError` if another worker has taken the run or saved a later revision, or if
        another run of its task id is unfinished.
        """
        self._tables.runs.save(saved.to_dict(shared=True) if isinstance(saved, TaskRun) else saved)

    # Tells a dispatcher that saves may share their parts, which makes each cost what changed.
    vars(save_run)["only_reads"] = True

    @_blocking
    def take_run(self, task_id: str) -> Record | None:
        """The latest save of this task's run, if there is one, with its seats and reservations.

        From now on only this worker may save the run or start its attempts, until another takes it.
        """
        return self._tables.runs.take(checks.identifier(task_id, "task_id"))

    def saved_run(self, task_id: str) -> Record | None:
        """The latest save of this task's run, finished or not."""
        return self._tables.runs.get(checks.identifier(task_id, "task_id"))

    def unfinished_runs(self, *, abandoned: bool = False) -> list[Record]:
        """The latest save of each run that is neither done nor canceled, longest unsaved first.

        With `abandoned`, only those whose worker's lease has run out.
        """
        return self._tables.runs.unfinished(checks.flag(abandoned, "abandoned"))

    def prune(self, before_ms: float) -> int:
        """Drop the records and finished runs written before this epoch time, and count them.

        Evidence goes only once a snapshot holds it, and its key stays, so nothing is unlearned.
        """
        before_ms, tables = checks.signed(before_ms, "before_ms"), self._tables
        newest = tables.evidence.snapshot_after(0)
        # The evidence at the snapshot's own position stays, for the next position to follow.
        kept_from = newest[0].position if newest else 0
        tables.holds.prune(before_ms)
        return tables.runs.prune(before_ms) + tables.records.prune(before_ms, kept_from)

    def reconnect(self, store: Any) -> None:
        """Go on through a new connection to the same journal."""
        self._tables.database.reconnect(store)

    def close(self) -> None:
        """End the lease, and close the database. A connection that was passed in stays open."""
        with suppress(StoreError):  # the lease then runs out by itself
            self._tables.holds.end_lease()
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
