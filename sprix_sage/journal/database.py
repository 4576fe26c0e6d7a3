"""A journal's connection, shared by threads. It upgrades the tables before its first write."""

import inspect
import os
import re
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any, TypeVar

from ..model import checks
from ..model.errors import InputError
from . import schema
from .locks import Pause, Timeout, Turns, with_clean_up
from .postgres import PostgresStore, is_connection
from .sqlite import SQLiteStore
from .store import JournalError, Outcome, Placed, Rows, Statement, Store

T = TypeVar("T")

_NAME = re.compile(r":([a-z_]+)")
# More than the library has.
_STATEMENTS_REMEMBERED = 256
# The keywords of libpq that say where a database is, or who asks. No file is named so by design.
_KEYWORDS = re.compile(
    r"(^|[\s;])(host|hostaddr|port|dbname|user|(ssl)?password|passfile|service)\s*=", re.IGNORECASE
)
# Where a password begins, in any driver's connection string or URL.
PASSWORD = re.compile(
    r"""(password|passwd|pwd)(\s*=|["']\s*:)|(?<=\w:)[^\s@/\\][^\s@]*@""", re.IGNORECASE
)


class Database:
    def __init__(
        self,
        given: Any,
        timeout_ms: float,
        create: bool,
        schema: str | None,
        convert: Callable[["Database", Store], None],
    ) -> None:
        """`convert` fills the tables of version 4 from what an older journal holds."""
        self._convert = convert
        self.timeout, self._schema = Timeout(timeout_ms, Pause()), schema
        self._turns = Turns(self.timeout)
        self._store, self._marker = self.timeout.during(lambda: self._open(given, create))
        self._has_written = False

    @property
    def is_inherited(self) -> bool:
        """Whether this process was forked from the one that opened it."""
        return self._turns.is_inherited

    @property
    def has_written(self) -> bool:
        return self._has_written

    def read(self, statement: str, *values: object) -> Rows:
        return self._turns.take(lambda: self._store.read(statement, *values))

    def write(self, statement: str, *values: object) -> int:
        return self._turns.take(lambda: self._writable().write(statement, *values))

    def query(self, statement: str, /, **values: object) -> Rows:
        text, in_order = self._placed((statement, values))
        return self.read(text, *in_order)

    def transaction(
        self,
        statements: Sequence[Statement],
        guards: Sequence[Statement] = (),
        *,
        locks_runs: bool = False,
        locks_evidence: bool = False,
    ) -> Outcome:
        """As `Store.transaction`. A statement that a guard should stop must test `:allowed`."""
        placed = list(map(self._placed, statements)), list(map(self._placed, guards))
        return self._turns.take(
            lambda: self._writable().transaction(*placed, locks_runs, locks_evidence)
        )

    def unguarded(self, statement: Statement) -> Placed:
        """For `write`, inside a transaction that has no guards."""
        return self._placed((statement[0].replace(":allowed", "1 = 1"), statement[1]))

    def _placed(self, statement: Statement) -> Placed:
        text, names = _parsed(statement[0], self._store.now, self._store.allowed)
        return text, list(map(statement[1].__getitem__, names))

    def while_waiting(self, call: Callable[[], object] | None, every_s: float = 0.0) -> None:
        """Have this called while any other call waits for a lock."""
        self._store.while_waiting = call and (call, every_s)

    def upgrade(self) -> None:
        if not self._has_written:
            self._turns.take(self._writable)

    def in_turn(self, action: Callable[[], T]) -> T:
        """While no other thread uses this connection."""
        return self._turns.take(action)

    @property
    def journal_id(self) -> str:
        return self._marker.journal_id

    def exclusively(self, action: Callable[[], T]) -> T:
        """All of the action's writes or none, while nobody else adds evidence."""
        return self._turns.take(lambda: _transaction(self._writable(), action))

    def with_store(self, action: Callable[[Store], T]) -> T:
        return self._turns.take(lambda: action(self._store))

    def version(self) -> int:
        """That of the tables, which another worker may have upgraded since they were opened."""
        if self._marker.version < schema.FORMAT.version:
            self._marker = self._turns.take(lambda: schema.read_marker(self._store))
        return self._marker.version

    def reconnect(self, given: Any) -> None:
        def swap() -> None:
            store, marker = self._open(given, create=False)
            if marker.journal_id != self._marker.journal_id:
                store.close()
                raise JournalError(f"the journal {store.name} is not the one that was open before")
            old, self._store, self._marker, self._has_written = self._store, store, marker, False
            store.while_waiting = old.while_waiting
            old.close()

        self._turns.take(swap)

    def close(self) -> None:
        self._turns.take(lambda: self._store.close())

    def _open(self, given: Any, create: bool) -> tuple[Store, schema.Marker]:
        store = _store_for(given, self.timeout, create, self._schema)
        try:
            if create and not store.tables():
                store.prepare()
                _transaction(store, lambda: schema.create(store), has_tables=False)
            marker = schema.read_marker(store)
            if create:
                store.prepare()
            return store, marker
        except BaseException:
            store.close()
            raise

    def _writable(self) -> Store:
        store = self._store
        if not self._has_written:
            store.prepare()
            if self.version() < schema.FORMAT.version:
                conversions = {schema.ATTEMPTS: partial(self._convert, self)}
                _transaction(store, lambda: schema.upgrade(store, conversions))
            self._has_written = True
        return store


@lru_cache(_STATEMENTS_REMEMBERED)
def _parsed(statement: str, now: str, allowed: str) -> tuple[str, list[str]]:
    in_sql = {"now": now, "allowed": allowed}
    text = " ".join(_NAME.sub(lambda name: in_sql.get(name[1], "?"), statement).split())
    return text, [name for name in _NAME.findall(statement) if name not in in_sql]


def is_for_postgres(store: str) -> bool:
    """Whether it is one of libpq's URLs or strings of keywords. Either may hold a password."""
    return store.startswith(("postgresql://", "postgres://")) or bool(_KEYWORDS.search(store))


def is_for_another_driver(store: str) -> bool:
    """Whether it is some other URL or connection string. What begins with a folder is a path."""
    password = PASSWORD.search(store)
    return "://" in store or bool(password and not re.search(r"[/\\]", store[: password.start()]))


def _store_for(given: Any, timeout: Timeout, create: bool, schema: str | None) -> Store:
    if isinstance(given, (str, os.PathLike)):
        path = checks.identifier(os.fspath(given), "store")
        if is_for_postgres(path) or is_for_another_driver(path):
            raise InputError(
                "store is a URL or a connection string; "
                "pass psycopg.connect(...) of it, or a SQLite file's path"
            )
        if path.startswith("file:"):  # some builds of SQLite would read it as a URI, and some not
            raise InputError("store begins with 'file:'; pass the SQLite file's plain path")
        if schema is not None:
            raise InputError("schema is for PostgreSQL; in SQLite, give each journal its own file")
        return SQLiteStore(path, timeout, create)
    if is_connection(given) or inspect.isroutine(given) or isinstance(given, partial):
        return PostgresStore(given, timeout, schema)
    checks.refuse("store", "a path or a psycopg 3 Connection, or a function for one", type(given))


def _transaction(store: Store, action: Callable[[], T], **kind: bool) -> T:
    def whole() -> T:
        store.begin(**kind)
        result = action()
        store.commit()
        return result

    return with_clean_up(whole, store.roll_back)
