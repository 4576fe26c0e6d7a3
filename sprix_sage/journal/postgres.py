"""A journal in PostgreSQL, through the caller's psycopg 3 connection. It imports no driver.

Each transaction goes out in one message with the settings that it needs, and the server runs that
message as one transaction. So nothing outlives it to leak through a pooler, and no lock is held
while the server waits for a worker that may have stopped. Such a message cannot have parameters.
"""

import inspect
import logging
import math
import time
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, TypeVar

from ..model import checks
from .locks import Timeout, with_clean_up
from .store import JournalError, Outcome, Placed, Rows, StoreError

T = TypeVar("T")

# A writer must see those that it waited for, and what it acknowledges must be on disk. A stricter
# synchronous_commit is left as it is.
_TO_WRITE = (
    "SET TRANSACTION ISOLATION LEVEL READ COMMITTED",
    "SELECT set_config('synchronous_commit', 'on', true)"
    " WHERE current_setting('synchronous_commit') = 'off'",
)
# Held to the commit, so positions commit in order. Readers do not wait for it.
_EVIDENCE_LOCK = "LOCK TABLE sprix_journal IN EXCLUSIVE MODE"
# Its numbers are the purpose's and the schema's, so that one journal never waits for another.
_ADVISORY_LOCK = "SELECT pg_advisory_xact_lock({}, {})"
# Any numbers serve that others are unlikely to choose. These are "spru" and "sprx" in ASCII. The
# first is for making the tables. The second is for runs and limits, as a table's lock would hold
# up its vacuum.
_SET_UP, _RUNS = 0x73707275, 0x73707278
# The timeout is for each lock, so after one it is cut by the time that has gone.
_WHAT_IS_LEFT = (
    "SELECT set_config('lock_timeout', GREATEST(1, {} - 1000 * EXTRACT(EPOCH FROM"
    " clock_timestamp() - statement_timestamp()))::integer::text, true)"
)
# A guard that failed by raising an error would put the whole message, outputs and all, in the
# server's log. So it sets a flag, which each later statement of the transaction reads.
_ALLOWED, _ALLOW = "current_setting('sprix.allowed') = 'yes'", "SET LOCAL sprix.allowed = 'yes'"
_GUARD = f"SELECT set_config('sprix.allowed', 'no', true) WHERE {_ALLOWED} AND NOT (<>)"
_LOCK_NOT_AVAILABLE = "55P03"
# The states of a connection, as libpq numbers them.
_IDLE, _BUSY, _OPEN, _FAILED = range(4)
_IN_TRANSACTION = _OPEN, _FAILED


class _LockTimeout(StoreError):
    """Nothing was stored."""


class PostgresStore:
    name = "in PostgreSQL"
    identity = "BIGINT GENERATED ALWAYS AS IDENTITY"
    now = "CAST(date_part('epoch', clock_timestamp()) * 1000 AS BIGINT)"
    allowed = _ALLOWED
    while_waiting: tuple[Callable[[], object], float] | None = None

    def __init__(self, given: Any, timeout: Timeout, schema: str | None) -> None:
        """`given` is a connection, or a function that makes one whenever the last has broken."""
        self._connect = None if is_connection(given) else given
        self._connection = _connection_from(given) if self._connect else given
        self._timeout, self._has_begun, self._has_set_autocommit = timeout, False, False
        try:
            found = self._find(schema)
        except BaseException:
            self.close()
            raise
        # Otherwise a name would be looked up along the whole path, and might be another journal's.
        self._in_schema = f"SET LOCAL search_path = {found}"
        number = zlib.crc32(found.encode()) >> 1
        self._set_up_lock = _ADVISORY_LOCK.format(_SET_UP, number)
        self._runs_lock = _ADVISORY_LOCK.format(_RUNS, number)

    def _find(self, schema: str | None) -> str:
        """The schema's name, quoted."""
        named = [] if schema is None else [f"SET LOCAL search_path = {_quoted(schema)}"]
        ((found,),), _ = self._send([*named, "SELECT quote_ident(current_schema())"])
        if found is None and schema is not None:
            raise JournalError(
                f"there is no schema {schema!r} that this account may use; CREATE SCHEMA makes one"
            )
        if found is None:
            raise JournalError("the connection's search_path names no schema that it may use")
        if "\N{REPLACEMENT CHARACTER}" in found:
            raise JournalError("the schema's name is not ASCII; connect with client_encoding=utf8")
        return str(found)

    def read(self, statement: str, *values: object) -> Rows:
        return self._with_retries(
            lambda: self._send([*self._settings(), _filled(statement, values)])
        )[0]

    def write(self, statement: str, *values: object) -> int:
        filled = _filled(statement, values)
        return self._with_retries(lambda: self._send([*self._settings(_TO_WRITE), filled]))[1][-1]

    def transaction(
        self,
        statements: Sequence[Placed],
        guards: Sequence[Placed],
        locks_runs: bool,
        locks_evidence: bool,
    ) -> Outcome:
        # Always in this order, so that no two writers wait for each other.
        locks = [_EVIDENCE_LOCK] * locks_evidence + [self._runs_lock] * locks_runs
        tests = [_filled(_GUARD.replace("<>", condition), values) for condition, values in guards]
        filled = [_ALLOW, *tests, *(_filled(statement, values) for statement, values in statements)]
        _, counts = self._with_retries(
            lambda: self._send([*self._settings(_TO_WRITE, locks), *filled])
        )
        counts = counts[len(counts) - len(guards) - len(statements) :]
        failed = next((number for number in range(len(guards)) if counts[number]), None)
        return Outcome(counts[len(guards) :], failed)

    def begin(self, *, has_tables: bool = True) -> None:
        def begin() -> None:
            self.roll_back()  # of a try that waited too long
            settings = self._settings(
                _TO_WRITE, [_EVIDENCE_LOCK if has_tables else self._set_up_lock]
            )
            self._refuse_callers_transaction()
            self._has_begun = True
            with_clean_up(lambda: self._send(["BEGIN", *settings]), self._roll_back_if_failed)

        self._with_retries(begin)

    def _roll_back_if_failed(self) -> None:
        if self._status() == _FAILED:
            self.roll_back()

    def _with_retries(self, send: Callable[[], T]) -> T:
        """Wait for locks in parts, and renew the lease between them: it has no other connection."""
        while True:
            try:
                return send()
            except _LockTimeout:
                if self._has_begun or not (self._timeout.left_s and self.while_waiting):
                    raise
            waiting, self.while_waiting = self.while_waiting, None
            try:
                waiting[0]()
            finally:
                self.while_waiting = waiting

    def commit(self) -> None:
        self._send(["COMMIT"])

    def roll_back(self) -> None:
        if self._has_begun and self._status() in _IN_TRANSACTION:
            with suppress(StoreError):
                self._send(["ROLLBACK"])
        self._has_begun = False

    def tables(self) -> set[str]:
        # A query of the catalogue, since a name that is looked up may come from a stale cache.
        found = self.read("SELECT tablename FROM pg_tables WHERE schemaname = current_schema()")
        return {name for (name,) in found} & {"sprix_journal", "sprix_records", "sprix_snapshots"}

    def prepare(self) -> None:
        """It needs nothing."""

    def request_scrub(self) -> None:
        """Deleted rows are left to the server's own vacuum."""

    def is_scrub_due(self) -> bool:
        return False

    def scrub_ms(self) -> int:
        return 0

    def scrub(self) -> None:
        """As `request_scrub`."""

    def close(self) -> None:
        """A connection that was passed in is the caller's to close."""
        if self._connect:
            self._connect = None
            self._connection.close()

    def _settings(self, first: Sequence[str] = (), locks: Sequence[str] = ()) -> list[str]:
        if self._has_begun:
            return []
        left_s = min(
            self._timeout.left_s, self.while_waiting[1] if self.while_waiting else math.inf
        )
        left_ms = max(1, math.floor(left_s * 1000))  # 0 would mean for ever
        locking = [each for lock in locks for each in (lock, _WHAT_IS_LEFT.format(left_ms))]
        return [*first, self._in_schema, f"SET LOCAL lock_timeout = {left_ms}", *locking]

    def _send(self, statements: Sequence[str]) -> tuple[Rows, list[int]]:
        """The last statement's rows, and how many each changed."""
        if self._connect and self._connection.closed and not self._has_begun:
            self._connection, self._has_set_autocommit = _connection_from(self._connect), False
        self._refuse_callers_transaction()
        connection, began = self._connection, time.monotonic()

        def exchange() -> tuple[Rows, list[int]]:
            if not connection.autocommit:
                self._has_set_autocommit = True
                connection.autocommit = True
            with connection.cursor(row_factory=lambda _: _as_text) as cursor:
                cursor.execute(";".join(statements), prepare=False)
                counts = [cursor.rowcount]
                while cursor.nextset():
                    counts.append(cursor.rowcount)
                return [] if cursor.rownumber is None else cursor.fetchall(), counts

        try:
            return with_clean_up(exchange, self._settle)
        except connection.Error as error:
            cause = str(error).partition("\n")[0]  # the rest quotes the statement
            is_lost = connection.closed and not self._connect
            advice = "; pass a new connection to reconnect()" if is_lost else ""
            kind = _LockTimeout if error.sqlstate == _LOCK_NOT_AVAILABLE else StoreError
            raise kind(f"cannot use the journal {self.name}: {cause}{advice}") from error
        finally:
            self._timeout.waited_since(began)

    def _settle(self) -> None:
        """Leave the connection as it was found. After an interrupt, psycopg leaves it busy."""
        connection = self._connection
        with suppress(connection.Error):
            if self._status() == _BUSY:
                connection.cancel()
                while connection.pgconn.get_result() is not None:
                    pass
            if self._has_set_autocommit and self._status() == _IDLE:
                connection.autocommit = False
                self._has_set_autocommit = False

    def _refuse_callers_transaction(self) -> None:
        if self._status() in _IN_TRANSACTION and not self._has_begun:
            raise StoreError(
                "the journal's connection is inside a transaction; "
                "commit it, or give the journal a connection of its own"
            )

    def _status(self) -> int:
        return int(self._connection.pgconn.transaction_status)


def is_connection(given: Any) -> bool:
    return hasattr(given, "pgconn") and not inspect.iscoroutinefunction(given.execute)


def _connection_from(connect: Callable[[], Any]) -> Any:
    try:
        connection = connect()
    except Exception as error:  # its text may quote a password
        cause = type(error).__name__
        logging.getLogger("sprix_sage").warning("cannot connect to the journal", exc_info=error)
        raise StoreError(f"cannot connect to the journal in PostgreSQL: {cause}") from None
    if not is_connection(connection):
        checks.refuse("what store() returns", "a psycopg 3 Connection", type(connection))
    return connection


def _quoted(name: str) -> str:
    """In ASCII, whatever the name."""
    return (
        'U&"'
        + "".join(c if c.isascii() and c.isalnum() else f"\\+{ord(c):06X}" for c in name)
        + '"'
    )


def _filled(statement: str, values: Sequence[object]) -> str:
    return statement.replace("?", "{}").format(*map(_literal, values))


def _literal(value: object) -> str:
    """In ASCII, an E string means the same under every encoding and setting."""
    if value is None:
        return "NULL"
    if type(value) in (int, float):
        return repr(value)
    if isinstance(value, str) and value.isascii() and "\0" not in value:
        return "E'" + value.replace("\\", "\\\\").replace("'", "''") + "'"
    raise TypeError(f"a journal stores numbers and ASCII text, not {value!r}")


def _as_text(row: Sequence[object]) -> tuple[object, ...]:
    """psycopg gives the text of a SQL_ASCII database as bytes."""
    return tuple(str(v, "ascii", "replace") if isinstance(v, bytes) else v for v in row)
