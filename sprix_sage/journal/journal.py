"""The durable record that workers share: evidence in one order, traces, logs and saved runs."""

from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from ..limits.budget import Budget
from ..limits.periods import Period, check_period
from ..limits.pool import BudgetPool, pool_of
from ..model import checks
from ..model.errors import InputError
from ..running.changes import StoredRun, StoreOwner
from ..running.commands import CommandKind
from ..running.run import TaskRun, attach, is_saved_in
from ..running.saved import DISPATCH, FORMAT, read_saved
from . import commands
from .commit import JournalCharges, JournalStore
from .database import Database
from .erasure import erase
from .logged import keeping_row
from .pruning import prune
from .record_table import adding
from .records import OWN_KINDS, Record
from .saves import heading_of
from .status import read_status
from .store import StoreError
from .tables import Tables
from .upgrade import to_version_4

# Both databases count a timeout in 32 bits.
_check_timeout = checks.number(1, 2**31 - 1, "a number of milliseconds from 1 to 2147483647")
# Any shorter, and one slow commit would lose it.
_check_lease = checks.number(100, 2**31 - 1, "a number of milliseconds from 100 to 2147483647")
# PostgreSQL indexes about 2,700 bytes, and a character may take twelve.
_LONGEST_POOL_NAME = 200
_check_task_id = checks.optional(checks.identifier)


class Journal(StoreOwner):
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
        database = Database(store, timeout_ms, create, schema, to_version_4)
        self._tables = Tables.of(database, lease_ms)
        self._run_store = self._store = JournalStore(self._tables)

    def pool(self, name: str, limit: float, *, period: Period = None) -> BudgetPool:
        """The budget that all workers share under this name, for each "day", "month" or for good.

        The journal keeps the spend, and not the limit: each worker holds its own starts to the
        limit and period that it gives here, counting what every worker has spent under the name.
        """
        if len(checks.identifier(name, "name")) > _LONGEST_POOL_NAME:
            checks.refuse("name", f"at most {_LONGEST_POOL_NAME} characters long", name)
        budget = Budget(checks.amount(limit, "limit"), check_period(period, "period"), name)
        return pool_of(JournalCharges(budget, self._tables, self._store))

    def append(self, record: Mapping[str, Any]) -> None:
        """Keep a JSON object, filed under its `task_id` if it has one. It is not learned from."""
        if not isinstance(record, Mapping):
            checks.refuse("record", "a mapping", record)
        if record.get("kind") in OWN_KINDS:
            raise InputError(f"records of the kind {record['kind']!r} are the router's to write")
        task_id = _check_task_id(record.get("task_id"), "task_id")
        is_late = record.get("kind") == "verdict"
        fence = None if is_late else self._tables.runs.fence_for(task_id, record.get("run_id"))
        record = checks.json_value(record, "record")
        row = [*keeping_row(record)]
        self._tables.database.transaction(
            [adding(record), *row], [fence] if fence else [], locks_runs=bool(row)
        )

    def records(self, task_id: str | None = None) -> list[Record]:
        """Every record that has not been pruned, or those of one task, oldest first."""
        entries = self._tables.records.scan(_check_task_id(task_id, "task_id"))
        return [entry.record for entry in entries]

    # Saved runs

    def attach(self, run: TaskRun, *, log: bool = False) -> None:
        """From now on, save the run in the same transaction as each of its changes.

        The run's router must be of this journal. With `log`, its records are kept here too.
        """
        if not isinstance(run, TaskRun):
            checks.refuse("run", "a TaskRun", run)
        if not attach(run, self._store, logs=checks.flag(log, "log")):
            raise InputError(
                f"the run of {run.task.task_id!r} does not use this Journal; "
                "give it a JournaledRouter that does"
            )

    def save_run(self, saved: TaskRun | Mapping[str, Any]) -> None:
        """Keep a run, or its `to_dict()`, in place of the last save under its task's id.

        A `TaskRun` that uses this journal is also attached. Raises `StaleRunError` if another
        worker has taken the run or saved a later revision, or if another run of its task id is
        unfinished.
        """
        if not isinstance(saved, TaskRun):
            self._tables.runs.save(saved)
        elif not is_saved_in(saved, self._store):
            self._tables.runs.save(saved.to_dict(shared=True))
            attach(saved, self._store)

    def take_run(self, task_id: str) -> Record | None:
        """The latest save of this task's run, if there is one, with its slots and reservations.

        From now on only this worker may save the run or start its attempts, until another takes it.
        """

        def take() -> Record | None:
            if saved := self._tables.runs.take(checks.identifier(task_id, "task_id")):
                self._store.holdings.note_taken(heading_of(saved).run)
            return saved and self._given_out(saved)

        return self._tables.database.in_turn(take)

    def saved_run(self, task_id: str) -> Record | None:
        """The latest save of this task's run, finished or not."""
        saved = self._tables.runs.get(checks.identifier(task_id, "task_id"))
        return saved and self._given_out(saved)

    def unfinished_runs(self, *, abandoned: bool = False) -> list[Record]:
        """The latest save of each run that is neither done nor canceled, longest unsaved first.

        With `abandoned`, only those whose worker has died or has closed its journal.
        """
        saves = self._tables.runs.unfinished(checks.flag(abandoned, "abandoned"))
        return list(map(self._given_out, saves))

    def _given_out(self, saved: Record) -> Record:
        if saved.get("format") == DISPATCH.name:
            saved = FORMAT.stamp(read_saved(saved).to_dict())
        elif "run" in saved:  # the caller keeps more than the run, so only the caller can save it
            return saved
        stored = StoredRun(saved)
        stored.store = self._store
        return stored

    # Commands. A run that is being driven obeys within two seconds, and any other when it next
    # runs. Each raises `InputError` if it does not fit the run. `by` names who gave it.

    def approve(self, task_id: str, by: str | None = None) -> None:
        """Let the decision that the task's run holds for approval act."""
        commands.give(self._tables, task_id, by, partial(commands.decision, CommandKind.APPROVE))

    def reject(self, task_id: str, by: str | None = None) -> None:
        """Refuse the decision that the task's run holds for approval."""
        commands.give(self._tables, task_id, by, partial(commands.decision, CommandKind.REJECT))

    def answer(self, task_id: str, step: str, text: Any, by: str | None = None) -> None:
        """Answer the question that an agent has asked at this step, with text or JSON data."""
        commands.give(self._tables, task_id, by, partial(commands.answer, step, text))

    def retry(self, task_id: str, by: str | None = None) -> None:
        """Give the task's blocked run its attempts again."""
        commands.give(self._tables, task_id, by, commands.retry)

    def cancel(self, task_id: str, by: str | None = None, *, reason: str = "canceled") -> None:
        """Give the task up, and have its run cancel what its agents are doing."""
        commands.give(self._tables, task_id, by, partial(commands.cancel, reason))

    def disable_agent(self, agent_id: str, by: str | None = None) -> None:
        """Let no worker's run start anything at this agent. Its live attempts finish."""
        self._switch(agent_id, True, by)

    def enable_agent(self, agent_id: str, by: str | None = None) -> None:
        """Let runs start attempts at a disabled agent again."""
        self._switch(agent_id, False, by)

    def _switch(self, agent_id: str, is_disabled: bool, by: str | None) -> None:
        agent_id, by = checks.identifier(agent_id, "agent_id"), _check_task_id(by, "by")
        self._tables.roster.require(agent_id)
        self._tables.limits.switch(agent_id, is_disabled, by)

    # Upkeep

    def status(self) -> dict[str, Any]:
        """The unfinished `runs`, and the `pools`, `agents` and `workers`, as JSON data.

        It only reads, and its time does not grow with the number of finished tasks.
        """
        return read_status(self._tables)

    def erase(self, task_id: str | None = None, labels: Mapping[str, str] | None = None) -> int:
        """Remove one task, or every task that has all of these labels, and count them.

        What was learned and what pools have spent stay. It raises `InputError`, and removes
        nothing, if there is no such task or if one of their runs is active.
        """
        return erase(self._tables, task_id, labels)

    def prune(self, before_ms: float) -> int:
        """Drop the records and saved runs written before this epoch time, and count them.

        A run that is running or waiting keeps all of its rows. What was learned, what pools have
        spent, and the keys of `observe`, `record_outcome` and imports stay.
        """
        return prune(self._tables, checks.signed(before_ms, "before_ms"))

    def reconnect(self, store: Any) -> None:
        """Go on through a new connection to the same journal."""
        self._tables.database.reconnect(store)

    def close(self) -> None:
        """Give up this worker's runs, and close the database. A given connection stays open.

        Its agents may still be at work, so their slots and reservations last for `lease_ms`.
        """
        if self._tables.database.is_inherited:  # both are the parent process's to end
            return
        with suppress(StoreError):  # the lease then runs out by itself
            self._tables.lease.close()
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
