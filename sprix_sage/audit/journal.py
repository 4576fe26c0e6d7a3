"""The durable record that workers share: evidence in one order, snapshots, traces and logs."""

import hashlib
import inspect
import json
import os
import threading
import time
import uuid
from collections.abc import Iterator, Mapping
from typing import Any

from ..model import checks
from ..model.errors import InputError
from ..model.stored import Format
from .postgres import PostgresStore
from .records import OWN_KINDS, Record
from .sqlite import SQLiteStore
from .store import MARKER_TABLE, JournalError, Rows, Store

_FORMAT = Format("sprix-sage-router/journal")

# Rows read or pruned at a time: few round trips, little memory, and no lock held for long.
PAGE = 1_000
# As much of a task's id as is indexed. PostgreSQL cannot index much more.
_INDEXED_LENGTH = 500
# Both databases count a timeout in 32 bits.
_check_timeout = checks.number(1, 2**31 - 1, "a number of milliseconds from 1 to 2147483647")


class Journal:
    """A SQLite file, or tables in PostgreSQL behind the caller's psycopg connection.

    It is safe from many threads, but each process opens its own. A call that cannot get a lock
    within `timeout_ms`, or that the database refuses, raises `JournalError`.
    """

    def __init__(self, store: Any, *, timeout_ms: float = 10_000, create: bool = True) -> None:
        self._timeout_ms = _check_timeout(timeout_ms, "timeout_ms")
        self._lock = threading.Lock()
        self._store, self._id = _open(store, self._timeout_ms, checks.flag(create, "create"))

    def append(self, record: Mapping[str, Any]) -> None:
        """Keep a JSON object, filed under its `task_id` if it has one. It is not learned from."""
        if not isinstance(record, Mapping):
            checks.refuse("record", "a mapping", record)
        if record.get("kind") in OWN_KINDS:
            raise InputError(f"records of the kind {record['kind']!r} are the router's to write")
        checks.optional(checks.identifier)(record.get("task_id"), "task_id")
        self._append(checks.json_value(record, "record"))

    def records(self, task_id: str | None = None) -> list[Record]:
        """Every record that has not been pruned, or those of one task, oldest first."""
        return list(self._scan(checks.optional(checks.identifier)(task_id, "task_id")))

    def prune(self, before_ms: float) -> int:
        """Drop the records written before this epoch time, and say how many went.

        Evidence goes only once a snapshot holds it, and its key stays, so nothing is unlearned.
        """
        before = checks.signed(before_ms, "before_ms"), self._snapshot_position() or 0
        # The evidence at the snapshot's own position stays, for the next position to follow.
        old = "written_ms < ? AND COALESCE(position, -1) < ? AND body IS NOT NULL"
        pruned = 0
        for page in self._pages("id", old, *before):
            for change in (
                "DELETE FROM sprix_records WHERE key IS NULL AND",
                "UPDATE sprix_records SET position = NULL, task = NULL, body = NULL WHERE",
            ):
                ids = page[0][0], page[-1][0]
                self._run(f"{change} id BETWEEN ? AND ? AND {old}", *ids, *before)
            pruned += len(page)
        return pruned

    def reconnect(self, store: Any) -> None:
        """Go on through a new connection to the same journal."""
        opened, journal_id = _open(store, self._timeout_ms, create=False)
        if journal_id != self._id:
            opened.close()
            raise JournalError(f"the journal {opened.name} is not the one that was open before")
        with self._lock:
            self._store.close()
            self._store = opened

    def close(self) -> None:
        """Close the SQLite file. A connection that was passed in stays open."""
        with self._lock:
            self._store.close()

    def __enter__(self) -> "Journal":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    # For the rest of this package

    def _append(self, record: Record) -> None:
        columns = "task, written_ms, body"
        self._run(f"INSERT INTO sprix_records ({columns}) VALUES (?, ?, ?)", *_row(record))

    def _add_evidence(self, record: Record, key: str | None) -> int | None:
        digest = None if key is None else hashlib.sha256(_dump(key).encode()).hexdigest()
        row = _row(record)
        with self._lock:
            return self._store.add_evidence(digest, *row)

    def _evidence_from(self, position: int) -> Rows:
        chosen = f"position >= ? ORDER BY position LIMIT {PAGE}"
        return self._run(f"SELECT position, body FROM sprix_records WHERE {chosen}", position)

    def _snapshot_after(self, position: int) -> Rows:
        chosen = "position > ? ORDER BY position DESC LIMIT 1"
        return self._run(f"SELECT position, body FROM sprix_snapshots WHERE {chosen}", position)

    def _snapshot_position(self) -> int | None:
        ((position,),) = self._run("SELECT MAX(position) FROM sprix_snapshots")
        return None if position is None else int(position)

    def _add_snapshot(self, position: int, snapshot: Record) -> None:
        insert = "INSERT INTO sprix_snapshots VALUES (?, ?) ON CONFLICT DO NOTHING"
        self._run(insert, position, _dump(snapshot))
        self._run("DELETE FROM sprix_snapshots WHERE position < ?", position)

    def _latest_tasks(self) -> list[str]:
        """The ids in the last page of records, newest first, as they are indexed."""
        chosen = f"task IS NOT NULL ORDER BY id DESC LIMIT {PAGE}"
        rows = self._run(f"SELECT task FROM sprix_records WHERE {chosen}")
        return list(dict.fromkeys(task for (task,) in rows))

    def _scan(self, task_id: str | None = None) -> Iterator[Record]:
        chosen = ("body IS NOT NULL",) if task_id is None else ("task = ?", _indexed(task_id))
        for page in self._pages("id, body", *chosen):
            for row_id, body in page:
                record = load(body, f"record {row_id}")
                if task_id in (None, record.get("task_id")):
                    yield record

    def _pages(self, columns: str, condition: str, *values: object) -> Iterator[Rows]:
        select = f"SELECT {columns} FROM sprix_records WHERE id > ? AND {condition} ORDER BY id"
        last = 0
        while page := self._run(f"{select} LIMIT {PAGE}", last, *values):
            yield page
            last = page[-1][0]

    def _run(self, statement: str, *values: object) -> Rows:
        with self._lock:
            return self._store.run(statement, *values)


def _open(given: Any, timeout_ms: float, create: bool) -> tuple[Store, str]:
    store: Store
    if isinstance(given, (str, os.PathLike)):
        path = checks.identifier(os.fspath(given), "store")
        if "://" in path:
            raise InputError("store is a URL; pass psycopg.connect(url), or a SQLite file's path")
        store = SQLiteStore(path, timeout_ms, create)
    elif hasattr(given, "pgconn") and not inspect.iscoroutinefunction(given.execute):
        store = PostgresStore(given, timeout_ms)
    else:
        checks.refuse("store", "a path or a psycopg 3 Connection", type(given))
    try:
        if create and not store.tables():
            with store.setting_up():
                if not store.tables():  # another worker may have been quicker
                    store.create()
                    marker = _FORMAT.name, _FORMAT.version, str(uuid.uuid4())
                    store.run("INSERT INTO sprix_journal VALUES (?, ?, ?)", *marker)
        return store, _identify(store)
    except BaseException:
        store.close()
        raise


def _identify(store: Store) -> str:
    """The journal's id, if this release can use it. It only reads."""
    rows = store.run("SELECT * FROM sprix_journal") if MARKER_TABLE in store.tables() else ()
    if len(rows) != 1 or rows[0][0] != _FORMAT.name:
        raise JournalError(f"the database {store.name} holds no journal of sprix-sage-router")
    try:
        _FORMAT.version_of(
            {"format": rows[0][0], "schema_version": rows[0][1]}, f"journal {store.name}"
        )
    except InputError as error:
        raise JournalError(str(error)) from None
    return str(rows[0][2])


def _row(record: Record) -> tuple[str | None, int, str]:
    task_id = record.get("task_id")
    return task_id and _indexed(task_id), round(time.time() * 1000), _dump(record)


def _indexed(task_id: str) -> str:
    return _dump(task_id)[1:-1][:_INDEXED_LENGTH]


def _dump(value: object) -> str:
    """ASCII, since an id may hold what a database's text cannot, such as a NUL."""
    return json.dumps(value, separators=(",", ":"), allow_nan=False)


def load(body: str, what: str) -> Record:
    try:
        return dict(json.loads(body))
    except (TypeError, ValueError) as error:
        raise JournalError(f"{what} of the journal is damaged: {error}") from None
