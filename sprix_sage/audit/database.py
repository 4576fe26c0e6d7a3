"""A journal's connection, shared by threads. It upgrades the tables before its first write."""

import inspect
import os
from collections.abc import Callable
from typing import Any, TypeVar

from ..model import checks
from ..model.errors import InputError
from . import schema
from .postgres import PostgresStore
from .sqlite import SQLiteStore
from .store import JournalError, Rows, Store
from .waiting import Patience, Turns, with_clean_up

T = TypeVar("T")


class Database:
    def __init__(self, given: Any, timeout_ms: float, create: bool) -> None:
        self.patience = Patience(timeout_ms)
        self._turns = Turns(self.patience)
        self._store, self._marker = self.patience.during(lambda: self._open(given, create))
        self._has_written = False

    def read(self, statement: str, *values: object) -> Rows:
        return self._turns.take(lambda: self._store.read(statement, *values))

    def write(self, statement: str, *values: object, alone: bool = False) -> int:
        return self._turns.take(lambda: self._writable().write(statement, *values, alone=alone))

    def transaction(self, action: Callable[[], T]) -> T:
        """All of the action's writes or none, while nobody else adds evidence."""
        return self._turns.take(lambda: _transaction(self._writable(), action))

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
            old.close()

        self._turns.take(swap)

    def close(self) -> None:
        self._turns.take(lambda: self._store.close())

    def _open(self, given: Any, create: bool) -> tuple[Store, schema.Marker]:
        store = _store_for(given, self.patience, create)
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
                _transaction(store, lambda: schema.upgrade(store))
            self._has_written = True
        return store


def _store_for(given: Any, patience: Patience, create: bool) -> Store:
    if isinstance(given, (str, os.PathLike)):
        path = checks.identifier(os.fspath(given), "store")
        if "://" in path:
            raise InputError("store is a URL; pass psycopg.connect(url), or a SQLite file's path")
        return SQLiteStore(path, patience, create)
    if hasattr(given, "pgconn") and not inspect.iscoroutinefunction(given.execute):
        return PostgresStore(given, patience)
    checks.refuse("store", "a path or a psycopg 3 Connection", type(given))


def _transaction(store: Store, action: Callable[[], T], has_tables: bool = True) -> T:
    def whole() -> T:
        store.begin(has_tables=has_tables)
        result = action()
        store.commit()
        return result

    return with_clean_up(whole, store.roll_back)
