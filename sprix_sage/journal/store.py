"""What the journal needs of a database, and what can go wrong with one."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from ..model.errors import SageError, TransientError

Rows = Sequence[Sequence[Any]]
# A statement that marks its values with `:name`. The database's own time is `:now`, and `:allowed`
# is true unless a guard of its transaction has failed.
Statement = tuple[str, Mapping[str, object]]
Placed = tuple[str, Sequence[object]]  # a statement, and a value for each of its `?`


class JournalError(SageError, RuntimeError):
    """The journal cannot be used: it is locked, full, unreachable, foreign, newer or damaged."""


class StaleRunError(JournalError):
    """The journal holds a later save of this run, so another worker has taken it over."""


class StoreError(JournalError, TransientError):
    """The database refused a statement, or could not be reached."""


class JournalWarning(UserWarning):
    """The journal is damaged or has gone back, and the call went on with what it holds."""


class Outcome(NamedTuple):
    """Of a transaction."""

    counts: Sequence[int] = ()  # of the rows that each statement changed
    failed_guard: int | None = None  # the first, in which case no guarded statement changed any


class Store(Protocol):
    """One connection, for one thread at a time. Statements mark their values with `?`.

    Outside `begin`, a statement has committed when it returns, and `StoreError` means that it has
    not. Values are numbers, None and ASCII text.
    """

    name: str  # for messages, and so without any password
    identity: str  # the type of a column that numbers its rows
    now: str  # the database's own time, in milliseconds since the epoch
    allowed: str  # what `:allowed` stands for
    # While it waits for a lock, it calls this function every so many seconds if it can.
    while_waiting: tuple[Callable[[], object], float] | None

    def read(self, statement: str, *values: object) -> Rows: ...

    def write(self, statement: str, *values: object) -> int:
        """How many rows changed."""

    def transaction(
        self,
        statements: Sequence[Placed],
        guards: Sequence[Placed],
        locks_runs: bool,
        locks_evidence: bool,
    ) -> Outcome:
        """Run the statements if every guard, a condition in SQL, holds.

        With `locks_runs`, nobody else changes runs, attempts or inboxes meanwhile. With
        `locks_evidence`, nobody else adds evidence.
        """

    def begin(self, *, has_tables: bool = True) -> None:
        """Start a transaction in which nobody else adds evidence, or sets the tables up."""

    def commit(self) -> None: ...

    def roll_back(self) -> None:
        """End the transaction that `begin` started, if it is still open. It never raises."""

    def tables(self) -> set[str]:
        """The tables that would be in a journal's way."""

    def prepare(self) -> None:
        """Suit the database to many writers, if it may be written."""

    # Scrubbing takes deleted rows out of the database's own files, where a client can do that.

    def request_scrub(self) -> None:
        """Note in the database that a scrub is due, in case this process is killed before it."""

    def is_scrub_due(self) -> bool: ...

    def scrub_ms(self) -> int:
        """The longest that `scrub` should keep writers waiting, or 0 if it does nothing."""

    def scrub(self) -> None: ...

    def close(self) -> None: ...
