"""A journal in PostgreSQL, through the caller's psycopg 3 connection. It imports no driver."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from .store import ADD_EVIDENCE, SCHEMA, TABLES, JournalError, Rows, StoreError

# The lock is held to the commit, so positions commit in order. Taken in a function, it is never
# held while the server waits for a worker, which may have stopped.
_ADD_EVIDENCE = f"""
    CREATE OR REPLACE FUNCTION sprix_add_evidence(TEXT, TEXT, BIGINT, TEXT, OUT added BIGINT)
    LANGUAGE plpgsql AS $$ BEGIN
        LOCK TABLE sprix_journal IN EXCLUSIVE MODE;
        {ADD_EVIDENCE.format("$1", "$2", "$3", "$4")} RETURNING position INTO added;
    END $$"""
# Any number serves that others are unlikely to choose. This one is "sprix" in ASCII.
_SET_UP_LOCK = 0x7370726978
# The states of a connection, as libpq numbers them, in which a transaction is open.
_IN_TRANSACTION = (2, 3)


class PostgresStore:
    name = "in PostgreSQL"

    def __init__(self, connection: Any, timeout_ms: float) -> None:
        self._connection, self._is_setting_up = connection, False
        ((isolation,),) = self.run("SHOW default_transaction_isolation")
        if isolation != "read committed":
            raise JournalError(
                f"the journal's connection has default_transaction_isolation {isolation!r}; "
                "set it to 'read committed', so that a writer sees those that it waited for"
            )
        self.run("SELECT set_config('lock_timeout', ?, false)", str(math.ceil(timeout_ms)))

    def run(self, statement: str, *values: object) -> Rows:
        with self._session(), self._connection.cursor(row_factory=lambda _: tuple) as cursor:
            cursor.execute(statement.replace("?", "%s"), values or None)
            return list(cursor.fetchall()) if cursor.rownumber is not None else []

    def add_evidence(self, key: str | None, task: str | None, now_ms: int, body: str) -> int | None:
        ((position,),) = self.run("SELECT sprix_add_evidence(?, ?, ?, ?)", key, task, now_ms, body)
        return None if position is None else int(position)

    def tables(self) -> set[str]:
        # A query of the catalogue, since a name that is looked up may come from a stale cache.
        found = self.run(
            "SELECT tablename FROM pg_tables WHERE schemaname = ANY (current_schemas(false))"
        )
        return {name for (name,) in found if name in TABLES}

    @contextmanager
    def setting_up(self) -> Iterator[None]:
        with self._session(), self._connection.transaction():
            self._is_setting_up = True
            try:
                self.run("SELECT pg_advisory_xact_lock(?)", _SET_UP_LOCK)
                yield
            finally:
                self._is_setting_up = False

    def create(self) -> None:
        for statement in SCHEMA:
            self.run(statement.format(identity="BIGINT GENERATED ALWAYS AS IDENTITY"))
        self.run(_ADD_EVIDENCE)

    def close(self) -> None:
        """The connection is the caller's to close."""

    @contextmanager
    def _session(self) -> Iterator[None]:
        """The connection in autocommit, so that what the journal acknowledges is on disk."""
        connection = self._connection
        if connection.pgconn.transaction_status in _IN_TRANSACTION and not self._is_setting_up:
            raise StoreError(
                "the journal's connection is inside a transaction; "
                "commit it, or give the journal a connection of its own"
            )
        was_autocommit = connection.autocommit
        try:
            if not was_autocommit:
                connection.autocommit = True
            yield
        except connection.Error as error:
            cause = str(error).partition("\n")[0]  # the rest quotes the statement
            advice = "; pass a new connection to reconnect()" if connection.closed else ""
            raise StoreError(f"cannot use the journal {self.name}: {cause}{advice}") from error
        finally:
            if not (was_autocommit or connection.closed):
                connection.autocommit = False
