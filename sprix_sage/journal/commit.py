"""Each change of a run as one transaction: its limits, its records, its evidence and its save.

The transaction begins with guards. If one fails, nothing is written, and the receipt says which:

    Guard      Fails when                             Then
    ---------  -------------------------------------  ---------------------------------------------
    the fence  another worker has taken the run, or   Only later costs and verdicts are stored, in
               has saved it since                     a second transaction. The run is stale.
    a limit    another worker was quicker to a slot   The run takes its starts back, looks at the
               or to money, or the agent is disabled  limits again, and commits the rest.
"""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

from ..core import FailedDecision, TracedDecision
from ..limits.budget import Balance, Budget
from ..limits.pool import Charges
from ..running.changes import (
    ChangeEntry,
    Changes,
    KeyedUpdate,
    Question,
    Receipt,
    RunName,
    RunStore,
    SharedState,
    StoreOwner,
)
from ..running.commands import Command
from . import attempts, inbox, record_table
from .holdings import Holdings
from .records import decision_record
from .rows import name_column
from .runs import NOT_FENCED, CommitTerms, fence_values, taken_error
from .store import StaleRunError, Statement, StoreError
from .tables import Tables


class _LostRace(Exception):
    """A guard on the limits has failed."""


class JournalStore(RunStore):
    def __init__(self, tables: Tables) -> None:
        self._tables, self._database, self._me = tables, tables.database, tables.lease.worker
        self.journal_id = self._database.journal_id
        self.holdings = Holdings(tables)

    def commit(self, changes: Changes) -> Receipt:
        return self._database.in_turn(lambda: self._commit(changes))

    def _commit(self, changes: Changes) -> Receipt:
        self.holdings.release_the_forgotten()
        self.holdings.note(changes)
        try:
            self._store(changes)
        except _LostRace:
            self._undo_earlier_try(changes)
            return Receipt(lost_race=True)
        except StaleRunError as error:
            self._store_late_part(changes)
            return Receipt(stale=error.with_traceback(None))
        self._tables.limits.committed(changes)
        try:
            return Receipt(self._tables.inbox.read(changes.run, changes.inbox_cursor))
        except StoreError:  # the commit stands, and its commands will keep for the next read
            return Receipt()

    def _store(self, changes: Changes) -> None:
        run = attempts.run_values(changes.run) | {"me": self._me}
        limits = [*self._tables.limits.guards(changes, run)] if changes.reservations else []
        statements = [*self._statements(changes, run)]

        def send(fence: Statement | None, save: Sequence[Statement]) -> bool:
            """False if the fence did not hold."""
            guards = [fence, *limits] if fence else limits
            outcome = self._transaction([*statements, *save], guards, changes.entries)
            if outcome is not None and guards[outcome] is not fence:
                raise _LostRace
            return outcome is None

        if changes.save:
            terms = CommitTerms(
                send, changes.known_revision, changes.is_late, changes.may_be_stored
            )
            self._tables.runs.save(changes.save, terms)
        elif not send(
            None if changes.is_late else (NOT_FENCED, fence_values(changes.run, self._me)), ()
        ):
            raise taken_error(changes.run.task_id)

    def _transaction(
        self, statements: list[Statement], guards: list[Statement], entries: Sequence[ChangeEntry]
    ) -> int | None:
        has_evidence = any(isinstance(entry, KeyedUpdate) for entry in entries)
        return self._database.transaction(
            statements, guards, locks_runs=True, locks_evidence=has_evidence
        ).failed_guard

    def _statements(self, changes: Changes, run: dict[str, Any]) -> Iterator[Statement]:
        if any(not row.after.has_ended for row in changes.attempts):
            yield self._tables.lease.renewal()
        if changes.takes_over:  # its live attempts are taken up again below, and any others stay so
            yield from attempts.releasing(attempts.OF_RUN, run)
        for row, values in zip(changes.attempts, self._rows(changes)):
            is_new = row.after.key in changes.reservations
            yield from attempts.reserving(values) if is_new else attempts.settling(values)
        yield from self._tables.limits.statements(changes)
        yield from self._entries(changes, changes.entries)
        if changes.has_applied_commands:
            yield inbox.closing(run, changes.inbox_cursor)

    def _rows(self, changes: Changes) -> Iterator[dict[str, Any]]:
        run = attempts.run_values(changes.run)
        pool = name_column(changes.budget.name or "") if changes.budget else None
        run["is_late"] = int(changes.is_late)
        return (run | attempts.row_values(row, pool, self._me) for row in changes.attempts)

    def _entries(self, changes: Changes, entries: Sequence[ChangeEntry]) -> Iterator[Statement]:
        """Records and evidence in the order that they happened, and then any verdicts."""
        verdicts = {
            a.attempt_id: inbox.verdict_values(
                changes.run, a.attempt_id, a.late_verdict, a.is_audit
            )
            for _, _, a, _ in changes.attempts
            if a.late_verdict is not None
        }
        for entry in entries:
            if isinstance(entry, KeyedUpdate):
                yield self._tables.evidence.adding(entry.update, entry.key)
            elif isinstance(entry, (TracedDecision, FailedDecision)):
                yield record_table.adding(decision_record(entry))
            elif entry["kind"] == "verdict" and entry["attempt_id"] in verdicts:
                yield record_table.adding(
                    entry, (attempts.HAS_NO_VERDICT, verdicts[entry["attempt_id"]])
                )
            else:
                yield record_table.adding(entry)
        for values in verdicts.values():
            yield from inbox.giving_verdict(values)

    def _store_late_part(self, changes: Changes) -> None:
        """What any copy of a run may store. It must use up no key of the holder's evidence."""
        entries = [entry for entry in changes.entries if changes.is_late or _is_late(entry)]
        statements: list[Statement] = []
        for values in self._rows(changes):
            statements += attempts.settling(
                values | {"is_late": 1, "is_stale": int(not changes.is_late)}
            )
        statements += self._entries(changes, entries)
        if statements:
            self._transaction(statements, [], entries)

    def _undo_earlier_try(self, changes: Changes) -> None:
        """A try that raised may have reserved after all, and the run is taking its starts back."""
        if changes.may_be_stored:
            rows = zip(changes.attempts, self._rows(changes))
            reserved = (values for row, values in rows if row.after.key in changes.reservations)
            self._transaction(
                [s for values in reserved for s in attempts.unreserving(values)], [], ()
            )

    # Reading. A run that reads is about to write, so it may as well upgrade the tables now.

    def read_limits(self, question: Question) -> SharedState:
        def read() -> SharedState:
            self._database.upgrade()
            self.holdings.release_the_forgotten()
            return self._tables.limits.read(question)

        return self._database.in_turn(read)

    def read_inbox(self, run: RunName, cursor: int) -> Sequence[tuple[int, Command]]:
        def read() -> Sequence[tuple[int, Command]]:
            self._database.upgrade()
            return self._tables.inbox.read(run, cursor)

        return self._database.in_turn(read)

    def read_ended(self, keys: Collection[str]) -> Collection[str]:
        return self._database.in_turn(lambda: self._tables.limits.ended(keys))

    def recent_limits(self, question: Question, within_ms: float) -> SharedState | None:
        return self._tables.limits.recent(question, within_ms)

    def has_commands_for(self, run: RunName) -> bool:
        return self._tables.inbox.has_commands_for(run)


def _is_late(entry: ChangeEntry) -> bool:
    if isinstance(entry, dict):
        return entry["kind"] == "verdict" or bool(entry.get("late"))
    return isinstance(entry, KeyedUpdate) and entry.is_late


class JournalCharges(Charges, StoreOwner):
    """The money of a `journal.pool`. Its runs' commits change it, and reading asks the database."""

    def __init__(self, budget: Budget, tables: Tables, store: JournalStore) -> None:
        super().__init__(budget)
        self._tables, self._run_store, self._holdings = tables, store, store.holdings

    def latest_day(self) -> int | None:
        days = super().latest_day(), self._tables.limits.latest_day(self.budget.name or "")
        return max((day for day in days if day is not None), default=None)

    def balance(self, day: int) -> Balance:
        def read() -> Balance:
            self._holdings.release_the_forgotten()
            return self._tables.limits.balance(self.budget.name, self.budget.span(day))

        return self._tables.database.in_turn(read)
