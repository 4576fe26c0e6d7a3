"""A journal in one file, for the workers of one machine."""

import math
import os
import sqlite3
import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from .locks import Timeout, with_clean_up
from .store import JournalError, Outcome, Placed, Rows, StoreError

T = TypeVar("T")

# SQLite's own wait backs off to 100 ms, which lets a busy worker starve the rest. This stays
# near the time that one commit takes.
_RETRY_S = 0.001
_LOCKED, _IN_MEMORY = "database is locked", ":memory:"
_OWNER_ALONE = 0o600
# A long reader makes the write-ahead log grow. Afterwards it is cut back to its usual size: the
# 1,000 pages after which SQLite empties it, and the commit that passes them.
_LOG_BYTES = 1_100 * 4_096
# A scrub is allowed this long for each byte of the file: 10 MB a second, which a slow disk manages.
_SCRUB_MS_PER_BYTE = 1e-4
# The file's `user_version` is 0 if no scrub is due. During one, it is the minute since the epoch
# until which writers should wait for it. Before one it is this, a minute that is long past.
_SCRUB_IS_DUE = 1
# A waiting thread sees that a scrub is under way far more often than this.
_PAUSE_S = 0.1
# Emptying the log stops writers until readers have left it, so it waits this long at a time.
_READERS_MS = 100


class SQLiteStore:
    identity = "INTEGER"
    now = "CAST((julianday('now') - julianday('1970-01-01')) * 86400000 AS INTEGER)"
    allowed = "1 = 1"  # since nothing runs after a guard has failed
    while_waiting: tuple[Callable[[], object], float] | None = None  # no write could get through

    def __init__(self, path: str, timeout: Timeout, create: bool) -> None:
        self.name, self._timeout, self._file = repr(path), timeout, Path(os.path.realpath(path))
        exists = os.path.exists(path)
        if not (create or exists):
            raise JournalError(f"there is no journal at {self.name}")
        self._connection = None  # for a file that may only be read, each read makes its own
        if not exists or all(os.access(each, os.W_OK) for each in (self._file, self._file.parent)):
            if not exists and path != _IN_MEMORY:
                self._create_private()
            self._connection = self._with_retries(lambda: _connect(path))

    def _create_private(self) -> None:
        """SQLite gives the files that it keeps beside this one the same permissions."""
        try:
            with suppress(FileExistsError):  # another worker was quicker
                self._file.touch(_OWNER_ALONE, exist_ok=False)
        except OSError as error:
            raise self._failure(error.strerror) from error

    def read(self, statement: str, *values: object) -> Rows:
        if connection := self._connection:
            return self._with_retries(lambda: connection.execute(statement, values).fetchall())
        return self._with_retries(lambda: self._read_only(statement, values))

    def write(self, statement: str, *values: object) -> int:
        if connection := self._connection:
            return self._with_retries(lambda: connection.execute(statement, values).rowcount)
        raise self._failure("this user may not write the file, or its folder")

    def transaction(
        self,
        statements: Sequence[Placed],
        guards: Sequence[Placed],
        locks_runs: bool,
        locks_evidence: bool,
    ) -> Outcome:
        """Here a writer locks everything."""

        def run(execute: Callable[[str, Sequence[Any]], sqlite3.Cursor]) -> Outcome:
            for number, (condition, values) in enumerate(guards):
                if not execute(f"SELECT 1 WHERE {condition}", values).fetchall():
                    return Outcome(failed_guard=number)
            return Outcome(
                [execute(statement, values).rowcount for statement, values in statements]
            )

        def whole() -> Outcome:
            self.begin()
            try:
                outcome = run(self._connection.execute) if self._connection else Outcome()
            except sqlite3.Error as error:
                raise self._failure(error) from error
            if outcome.failed_guard is None:
                self.commit()
            return outcome

        return with_clean_up(whole, self.roll_back)

    def begin(self, *, has_tables: bool = True) -> None:
        self.write("BEGIN IMMEDIATE")

    def commit(self) -> None:
        self.write("COMMIT")

    def roll_back(self) -> None:
        with suppress(sqlite3.Error):
            if self._connection and self._connection.in_transaction:
                self._connection.rollback()

    def tables(self) -> set[str]:
        return {name for (name,) in self.read("SELECT tbl_name FROM sqlite_master")}

    def prepare(self) -> None:
        if self._connection:
            self.read("PRAGMA synchronous = FULL")  # some builds would not wait for the disk
            # So that a reader never holds up a writer. A copy by VACUUM INTO has lost it.
            self.read("PRAGMA journal_mode = WAL")
            self.read("PRAGMA secure_delete = ON")  # so that a replaced save leaves no old output
            self.read(f"PRAGMA journal_size_limit = {_LOG_BYTES}")

    def request_scrub(self) -> None:
        if not self.is_scrub_due():
            self.write(f"PRAGMA user_version = {_SCRUB_IS_DUE}")

    def is_scrub_due(self) -> bool:
        return bool(self.read("PRAGMA user_version")[0][0])

    def scrub_ms(self) -> int:
        ((pages,),), ((size,),) = self.read("PRAGMA page_count"), self.read("PRAGMA page_size")
        return math.ceil(int(pages) * int(size) * _SCRUB_MS_PER_BYTE)

    def scrub(self) -> None:
        """`secure_delete` misses the copies of a row that moving it between pages has left.

        Only rewriting the whole file removes those, and what earlier releases deleted.
        """
        pause, longest_s = self._timeout.pause, self.scrub_ms() / 1000
        try:
            self.write(f"PRAGMA user_version = {math.ceil((time.time() + longest_s) / 60)}")
            pause.until_s = time.monotonic() + longest_s
            self.write("VACUUM")
            self._empty_log()
        except StoreError as error:
            with suppress(StoreError):
                self.write(f"PRAGMA user_version = {_SCRUB_IS_DUE}")
            raise StoreError(
                f"{error}; the rows are erased, but their bytes may still be in the file, "
                "so run the same erase again"
            ) from error
        finally:
            pause.until_s = min(pause.until_s, time.monotonic())
        self.write("PRAGMA user_version = 0")

    def _empty_log(self) -> None:
        gives_up_s = time.monotonic() + self._timeout.timeout_ms / 1000
        self.read(f"PRAGMA busy_timeout = {_READERS_MS}")
        try:
            while self.read("PRAGMA wal_checkpoint(TRUNCATE)")[0][0]:
                if time.monotonic() > gives_up_s:
                    raise self._failure("another program is in the midst of reading it")
                time.sleep(_READERS_MS / 1000)
        finally:
            self.read("PRAGMA busy_timeout = 0")

    def _note_any_scrub(self) -> None:
        with suppress(sqlite3.Error):
            rows = self._connection.execute("PRAGMA user_version") if self._connection else ()
            if any(60 * until_minute > time.time() for (until_minute,) in rows):
                pause = self._timeout.pause
                pause.until_s = max(pause.until_s, time.monotonic() + _PAUSE_S)

    def close(self) -> None:
        if self._connection:
            self._connection.close()

    def _with_retries(self, action: Callable[[], T]) -> T:
        while True:
            began = time.monotonic()
            try:
                return action()
            except (sqlite3.Error, FileNotFoundError) as error:
                if str(error) != _LOCKED or not self._timeout.left_s:
                    raise self._failure(error) from error
            self._note_any_scrub()
            time.sleep(_RETRY_S)
            self._timeout.waited_since(began)

    def _read_only(self, statement: str, values: tuple[object, ...]) -> Rows:
        """SQLite reads a file in WAL mode through two more beside it, which only writers can make.

        While there are none, the file is whole. It is then read with no locks, as if it could not
        change, and read again if it did.
        """
        before = self._signs_of_writers()
        is_at_rest = not before[0]
        uri = f"{self._file.as_uri()}?{'immutable=1' if is_at_rest else 'mode=ro'}"
        try:
            with closing(_connect(uri, uri=True)) as connection:
                rows = connection.execute(statement, values).fetchall()
            if not is_at_rest or before == self._signs_of_writers():
                return rows
        except sqlite3.Error:
            if before == self._signs_of_writers():
                raise
        raise sqlite3.OperationalError(_LOCKED)

    def _signs_of_writers(self) -> tuple[bool, int, int]:
        is_in_use = any(os.path.exists(f"{self._file}-{log}") for log in ("wal", "journal"))
        status = self._file.stat()
        return is_in_use, status.st_mtime_ns, status.st_size

    def _failure(self, cause: object) -> StoreError:
        return StoreError(f"cannot use the journal {self.name}: {cause}")


def _connect(where: str, uri: bool = False) -> sqlite3.Connection:
    connection = sqlite3.connect(
        where, timeout=0, isolation_level=None, check_same_thread=False, uri=uri
    )
    # A damaged byte then spoils its own row, and not the whole page of rows that it was read with.
    connection.text_factory = partial(str, encoding="utf-8", errors="replace")
    return connection
