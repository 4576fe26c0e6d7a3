"""A journal in PostgreSQL, through the caller's psycopg 3 connection. It imports no driver.

Each statement goes out in one message with the settings that it needs, and the server runs that
message as one transaction. So nothing outlives it to leak through a pooler, and no lock is held
while the server waits for a worker that may have stopped. Such a message cannot have parameters.
"""

import math
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from .store import JournalError, Rows, StoreError
from .waiting import Patience, with_clean_up

# A writer must see those that it waited for, and what it acknowledges must be on disk. A stricter
# synchronous_commit is left as it is.
_TO_WRITE = (
    "SET TRANSACTION ISOLATION LEVEL READ COMMITTED",
    "SELECT set_config('synchronous_commit', 'on', true)"
    " WHERE current_setting('synchronous_commit') = 'off'",
)
# Held to the commit, so positions commit in order. Readers do not wait for it.
_EVIDENCE_LOCK = "LOCK TABLE sprix_journal IN EXCLUSIVE MODE"
# Any number serves that others are unlikely to choose. This one is "sprix" in ASCII.
_SET_UP_LOCK = f"SELECT pg_advisory_xact_lock({0x7370726978})"
# The timeout is for each lock, so after one it is cut by the time that has gone.
_WHAT_IS_LEFT = (
    "SELECT set_config('lock_timeout', GREATEST(1, {} - 1000 * EXTRACT(EPOCH FROM"
    " clock_timestamp() - statement_timestamp()))::integer::text, true)"
)
# The states of a connection, as libpq numbers them.
_IDLE, _BUSY, _IN_TRANSACTION = 0, 1, (2, 3)


class PostgresStore:
    name = "in PostgreSQL"
    identity = "BIGINT GENERATED ALWAYS AS IDENTITY"

    def __init__(self, connection: Any, patience: Patience) -> None:
        self._connection, self._patience = connection, patience
        self._has_begun = self._has_set_autocommit = False
        ((schema,),), _ = self._send(["SELECT quote_ident(current_schema())"])
        if schema is None:
            raise JournalError("the connection's search_path names no schema that it may use")
        if "\N{REPLACEMENT CHARACTER}" in schema:
            raise JournalError("the schema's name is not ASCII; connect with client_encoding=utf8")
        # Otherwise a name would be looked up along the whole path, and might be another journal's.
        self._in_schema = f"SET LOCAL search_path = {schema}"

    def read(self, statement: str, *values: object) -> Rows:
        return self._send([*self._settings(), _filled(statement, values)])[0]

    def write(self, statement: str, *values: object, alone: bool = False) -> int:
        lock = _EVIDENCE_LOCK if alone else None
        return self._send([*self._settings(_TO_WRITE, lock), _filled(statement, values)])[1]

    def begin(self, *, has_tables: bool = True) -> None:
        settings = self._settings(_TO_WRITE, _EVIDENCE_LOCK if has_tables else _SET_UP_LOCK)
        self._refuse_callers_transaction()
        self._has_begun = True
        self._send(["BEGIN", *settings])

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

    def close(self) -> None:
        """The connection is the caller's to close."""

    def _settings(self, first: Sequence[str] = (), lock: str | None = None) -> list[str]:
        if self._has_begun:
            return []
        left_ms = max(1, math.floor(self._patience.left_s * 1000))  # 0 would mean for ever
        locking = [lock, _WHAT_IS_LEFT.format(left_ms)] if lock else []
        return [*first, self._in_schema, f"SET LOCAL lock_timeout = {left_ms}", *locking]

    def _send(self, statements: Sequence[str]) -> tuple[Rows, int]:
        """The last statement's rows, and how many it changed."""
        self._refuse_callers_transaction()
        connection, began = self._connection, time.monotonic()

        def exchange() -> tuple[Rows, int]:
            if not connection.autocommit:
                self._has_set_autocommit = True
                connection.autocommit = True
            with connection.cursor(row_factory=lambda _: _as_text) as cursor:
                cursor.execute(";".join(statements), prepare=False)
                while cursor.nextset():
                    pass
                return [] if cursor.rownumber is None else cursor.fetchall(), cursor.rowcount

        try:
            return with_clean_up(exchange, self._settle)
        except connection.Error as error:
            cause = str(error).partition("\n")[0]  # the rest quotes the statement
            advice = "; pass a new connection to reconnect()" if connection.closed else ""
            raise StoreError(f"cannot use the journal {self.name}: {cause}{advice}") from error
        finally:
            self._patience.waited_since(began)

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
