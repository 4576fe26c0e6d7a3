"""What the journal needs of a database, and what can go wrong with one."""

from collections.abc import Sequence
from typing import Any, Protocol

from ..model.errors import SageError

Rows = Sequence[Sequence[Any]]
Placed = tuple[str, Sequence[object]]  # a statement, and a value for each of its `?`


class JournalError(SageError, RuntimeError):
    """The journal cannot be used: it is locked, full, unreachable, foreign, newer or damaged."""


class StaleRunError(JournalError):
    """The journal holds a later save of this run, so another worker has taken it over."""


class StoreError(JournalError):
    """The database refused a statement, or could not be reached."""

    is_transient = True  # so `drive` does not give up attempts that are at work over it


class JournalWarning(UserWarning):
    """The journal is damaged or has gone back, and the call went on with what it holds."""


class Store(Protocol):
    """One connection, for one thread at a time. Statements mark their values with `?`.

    Outside `begin`, a statement has committed when it returns, and `StoreError` means that it has
    not. Values are numbers, None and ASCII text.
    """

    name: str  # for messages, and so without any password
    identity: str  # the type of a column that numbers its rows
    now: str  # the database's own time, in milliseconds since the epoch

    def read(self, statement: str, *values: object) -> Rows: ...

    def write(self, statement: str, *values: object, exclusive: bool = False) -> int:
        """How many rows changed. While it runs `exclusive`, nobody else is adding evidence."""

    def together(self, statements: Sequence[Placed], exclusive: bool) -> list[int]:
        """How many rows each changed, in one transaction. `exclusive` locks the limits."""

    def begin(self, *, has_tables: bool = True, is_brief: bool = False) -> None:
        """Start a transaction in which nobody else adds evidence, or sets the tables up.

        If it `is_brief`, a server may end it once its worker has been silent for the timeout.
        """

    def commit(self) -> None: ...

    def roll_back(self) -> None:
        """End the transaction that `begin` started, if it is still open. It never raises."""

    def tables(self) -> set[str]:
        """The tables that would be in a journal's way."""

    def prepare(self) -> None:
        """Suit the database to many writers, if it may be written."""

    def close(self) -> None: ...
