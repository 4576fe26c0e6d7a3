"""A journal in one file, for the workers of one machine."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .store import ADD_EVIDENCE, SCHEMA, JournalError, Rows, StoreError

_ADD_EVIDENCE = ADD_EVIDENCE.format(*"????")
# SQLite's own wait backs off to 100 ms, which lets a busy worker starve the rest. This stays
# near the time that one commit takes.
_RETRY_S = 0.001


class SQLiteStore:
    def __init__(self, path: str, timeout_ms: float, create: bool) -> None:
        self.name, self._timeout_s = repr(path), timeout_ms / 1000.0
        if not (create or Path(path).exists()):
            raise JournalError(f"there is no journal at {self.name}")
        try:
            self._connection = sqlite3.connect(
                path, timeout=0, isolation_level=None, check_same_thread=False
            )
        except sqlite3.Error as error:
            raise self._failure(error) from error
        try:
            self.run("PRAGMA synchronous = FULL")  # some builds would not wait for the disk
        except StoreError:
            self.close()
            raise

    def run(self, statement: str, *values: object) -> Rows:
        give_up = time.monotonic() + self._timeout_s
        while True:
            try:
                return self._connection.execute(statement, values).fetchall()
            except sqlite3.Error as error:
                if str(error) != "database is locked" or time.monotonic() >= give_up:
                    raise self._failure(error) from error
            time.sleep(_RETRY_S)

    def add_evidence(self, key: str | None, task: str | None, now_ms: int, body: str) -> int | None:
        with self._transaction():
            self.run(_ADD_EVIDENCE, key, task, now_ms, body)
            added = self.run(
                "SELECT position FROM sprix_records WHERE id = last_insert_rowid() AND changes()"
            )
        return int(added[0][0]) if added else None

    def tables(self) -> set[str]:
        return {name for (name,) in self.run("SELECT tbl_name FROM sqlite_master")}

    @contextmanager
    def setting_up(self) -> Iterator[None]:
        self.run("PRAGMA journal_mode = WAL")  # so that a reader never holds up a writer
        with self._transaction():
            yield

    def create(self) -> None:
        for statement in SCHEMA:
            self.run(statement.format(identity="INTEGER"))

    def close(self) -> None:
        self._connection.close()

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        self.run("BEGIN IMMEDIATE")
        try:
            yield
            self.run("COMMIT")
        finally:
            if self._connection.in_transaction:
                self.run("ROLLBACK")

    def _failure(self, error: sqlite3.Error) -> StoreError:
        return StoreError(f"cannot use the journal {self.name}: {error}")
