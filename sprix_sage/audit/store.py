"""What the journal needs of a database, and the tables that it keeps there."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol

from ..model.errors import SageError

Rows = Sequence[Sequence[Any]]

MARKER_TABLE = "sprix_journal"
TABLES = (MARKER_TABLE, "sprix_records", "sprix_snapshots")

# Evidence alone has a position. Positions have no gaps and commit in order, which ids do not, so
# a reader that has seen one has seen all before it. A pruned record keeps nothing but its key.
SCHEMA = (
    "CREATE TABLE sprix_journal (format TEXT, schema_version INTEGER, journal_id TEXT)",
    """CREATE TABLE sprix_records (
        id {identity} PRIMARY KEY,
        position BIGINT,
        key TEXT,
        task TEXT,
        written_ms BIGINT NOT NULL,
        body TEXT
    )""",
    "CREATE UNIQUE INDEX sprix_by_position ON sprix_records (position) WHERE position IS NOT NULL",
    "CREATE UNIQUE INDEX sprix_by_key ON sprix_records (key) WHERE key IS NOT NULL",
    "CREATE INDEX sprix_by_task ON sprix_records (task, id) WHERE task IS NOT NULL",
    "CREATE TABLE sprix_snapshots (position BIGINT PRIMARY KEY, body TEXT NOT NULL)",
)

# Safe only while no other writer of evidence can run.
ADD_EVIDENCE = """
    INSERT INTO sprix_records (position, key, task, written_ms, body)
    VALUES (
        (SELECT COALESCE(MAX(position), 0) + 1 FROM sprix_records WHERE position IS NOT NULL),
        {}, {}, {}, {}
    )
    ON CONFLICT (key) WHERE key IS NOT NULL DO NOTHING"""


class JournalError(SageError, RuntimeError):
    """The journal cannot be used: it is locked, full, unreachable, foreign, newer or damaged."""


class StoreError(JournalError):
    """The database refused a statement, or could not be reached."""


class Store(Protocol):
    """Each call commits before it returns, except in `setting_up`, or raises `StoreError`."""

    name: str  # for messages, and so without any password

    def run(self, statement: str, *values: object) -> Rows: ...

    def add_evidence(self, key: str | None, task: str | None, now_ms: int, body: str) -> int | None:
        """Its position, or None if the key has been seen before."""

    def tables(self) -> set[str]:
        """The tables that would be in a journal's way."""

    def setting_up(self) -> AbstractContextManager[object]:
        """One transaction, in which no other worker is setting up."""

    def create(self) -> None: ...

    def close(self) -> None: ...
