"""The journal's tables, as each version left them. To change them, add a version."""

import uuid
from collections.abc import Callable, Mapping
from typing import NamedTuple

from ..model.errors import InputError
from ..model.stored import Format, Upgrade
from .store import JournalError, Store, StoreError

MARKER_TABLE = "sprix_journal"

# A new journal runs them all, so it cannot differ from one that was upgraded.
_MIGRATIONS = {
    1: (
        "CREATE TABLE sprix_journal (format TEXT, schema_version INTEGER, journal_id TEXT)",
        # Evidence alone has a position. Positions commit in order, which ids do not, so a reader
        # that has seen one has seen all before it. A pruned record keeps nothing but its key.
        """CREATE TABLE sprix_records (
        id {identity} PRIMARY KEY,
        position BIGINT,
        key TEXT,
        task TEXT,
        written_ms BIGINT NOT NULL,
        body TEXT
    )""",
        "CREATE UNIQUE INDEX sprix_by_position ON sprix_records (position)"
        " WHERE position IS NOT NULL",
        "CREATE UNIQUE INDEX sprix_by_key ON sprix_records (key) WHERE key IS NOT NULL",
        "CREATE INDEX sprix_by_task ON sprix_records (task, id) WHERE task IS NOT NULL",
        "CREATE TABLE sprix_snapshots (position BIGINT PRIMARY KEY, body TEXT NOT NULL)",
    ),
    2: (
        """CREATE TABLE sprix_runs (
        key TEXT PRIMARY KEY,
        revision BIGINT NOT NULL,
        is_finished INTEGER NOT NULL,
        written_ms BIGINT NOT NULL,
        body TEXT NOT NULL
    )""",
        "CREATE INDEX sprix_unfinished ON sprix_runs (written_ms) WHERE is_finished = 0",
        "CREATE TABLE sprix_damaged (what TEXT NOT NULL, set_aside_ms BIGINT NOT NULL, body TEXT)",
    ),
    3: (
        "CREATE TABLE sprix_workers (worker TEXT PRIMARY KEY, expires_ms BIGINT NOT NULL)",
        # Once a run `is_taken`, only its worker may save it.
        "ALTER TABLE sprix_runs ADD COLUMN run TEXT",
        "ALTER TABLE sprix_runs ADD COLUMN worker TEXT",
        "ALTER TABLE sprix_runs ADD COLUMN is_taken INTEGER NOT NULL DEFAULT 0",
        "ALTER TABLE sprix_runs ADD COLUMN changes INTEGER NOT NULL DEFAULT 0",
        """CREATE TABLE sprix_run_changes (
        key TEXT NOT NULL,
        number INTEGER NOT NULL,
        body TEXT NOT NULL,
        PRIMARY KEY (key, number)
    )""",
        # A row with `queued_ms` is no attempt's: it is a worker's place in an agent's queue.
        """CREATE TABLE sprix_holds (
        key TEXT PRIMARY KEY,
        run TEXT,
        worker TEXT NOT NULL,
        agent TEXT,
        expected_ms DOUBLE PRECISION,
        pool TEXT,
        day INTEGER,
        reserved DOUBLE PRECISION,
        is_blind INTEGER,
        queued_ms BIGINT,
        written_ms BIGINT NOT NULL
    )""",
        """CREATE TABLE sprix_charges (
        key TEXT PRIMARY KEY,
        pool TEXT NOT NULL,
        day INTEGER NOT NULL,
        billed DOUBLE PRECISION NOT NULL,
        estimated DOUBLE PRECISION NOT NULL,
        has_ended INTEGER NOT NULL,
        written_ms BIGINT NOT NULL
    )""",
        # By the day, whatever a pool's period, so that workers who differ on it count one spend.
        """CREATE TABLE sprix_spend (
        pool TEXT NOT NULL,
        day INTEGER NOT NULL,
        billed DOUBLE PRECISION NOT NULL,
        estimated DOUBLE PRECISION NOT NULL,
        PRIMARY KEY (pool, day)
    )""",
    ),
    4: (
        # A closed worker has given up its runs, but its slots last until its lease ends.
        "ALTER TABLE sprix_workers ADD COLUMN is_closed INTEGER NOT NULL DEFAULT 0",
        "ALTER TABLE sprix_workers ADD COLUMN process TEXT",  # its host and pid, for `status`
        # For listing unfinished runs without reading their saves.
        "ALTER TABLE sprix_runs ADD COLUMN task_id TEXT",
        "ALTER TABLE sprix_runs ADD COLUMN status TEXT",
        "ALTER TABLE sprix_runs ADD COLUMN code TEXT",
        "ALTER TABLE sprix_runs ADD COLUMN began_ms BIGINT",
        # An attempt `is_live` while its worker holds its reservation, and any slot.
        # `score` is its judge's, and `verdict` a later one in place of that.
        # A row `is_from_log` if it was made from records, and no commit of its run has written it.
        """CREATE TABLE sprix_attempts (
        key TEXT PRIMARY KEY,
        task TEXT,
        run_id TEXT,
        number INTEGER,
        step TEXT,
        weight DOUBLE PRECISION,
        agent TEXT,
        pool TEXT,
        day INTEGER,
        billed DOUBLE PRECISION NOT NULL,
        estimated DOUBLE PRECISION NOT NULL,
        reserved DOUBLE PRECISION NOT NULL DEFAULT 0,
        is_priced INTEGER NOT NULL DEFAULT 1,
        resends INTEGER NOT NULL DEFAULT 0,
        repeated DOUBLE PRECISION NOT NULL DEFAULT 0,
        worker TEXT,
        is_live INTEGER NOT NULL DEFAULT 0,
        has_slot INTEGER NOT NULL DEFAULT 0,
        is_trial INTEGER NOT NULL DEFAULT 0,
        expected_ms DOUBLE PRECISION,
        ending TEXT,
        took_ms DOUBLE PRECISION,
        score DOUBLE PRECISION,
        verdict DOUBLE PRECISION,
        is_audit INTEGER NOT NULL DEFAULT 0,
        is_from_log INTEGER NOT NULL DEFAULT 0,
        written_ms BIGINT NOT NULL
    )""",
        "CREATE INDEX sprix_live_attempts ON sprix_attempts (worker) WHERE is_live = 1",
        "CREATE INDEX sprix_attempts_by_task ON sprix_attempts (task, number)",
        # Version 3 had an attempt in two tables, and did not say there how it had ended.
        """INSERT INTO sprix_attempts (key, pool, day, billed, estimated, ending, written_ms)
        SELECT SUBSTR(key, 1, 32), pool, day, billed, estimated,
            CASE WHEN has_ended = 1 THEN 'unknown' END, written_ms
        FROM sprix_charges""",
        """INSERT INTO sprix_attempts (
            key, agent, pool, day, billed, estimated, reserved, worker, is_live, has_slot,
            expected_ms, written_ms)
        SELECT SUBSTR(key, 1, 32), agent, pool, day, 0, 0, COALESCE(reserved, 0), worker, 1,
            CASE WHEN agent IS NULL THEN 0 ELSE 1 END, expected_ms, written_ms
        FROM sprix_holds WHERE queued_ms IS NULL
        ON CONFLICT (key) DO UPDATE SET agent = excluded.agent, reserved = excluded.reserved,
            worker = excluded.worker, is_live = 1, has_slot = excluded.has_slot,
            expected_ms = excluded.expected_ms""",
        "DROP TABLE sprix_charges",
        "DROP TABLE sprix_holds",
        # A worker's place in an agent's queue.
        """CREATE TABLE sprix_waiters (
        key TEXT PRIMARY KEY,
        worker TEXT NOT NULL,
        agent TEXT NOT NULL,
        queued_ms BIGINT NOT NULL,
        written_ms BIGINT NOT NULL
    )""",
        # A command `is_open` until its run has applied it.
        """CREATE TABLE sprix_inbox (
        task TEXT NOT NULL,
        run_id TEXT NOT NULL,
        number BIGINT NOT NULL,
        is_open INTEGER NOT NULL,
        written_ms BIGINT NOT NULL,
        body TEXT NOT NULL,
        PRIMARY KEY (task, run_id, number)
    )""",
        "CREATE INDEX sprix_open_commands ON sprix_inbox (written_ms) WHERE is_open = 1",
        # `trial` is the key of an unpriced agent's one attempt, until that has shown a cost.
        """CREATE TABLE sprix_agents (
        key TEXT PRIMARY KEY,
        agent TEXT NOT NULL,
        is_disabled INTEGER NOT NULL DEFAULT 0,
        switched_by TEXT,
        switched_ms BIGINT,
        trial TEXT
    )""",
        # Every agent that a worker's router has had.
        "CREATE TABLE sprix_roster (key TEXT PRIMARY KEY, agent TEXT NOT NULL)",
        # The terms that a worker last named. They are only shown: each worker applies its own.
        "CREATE TABLE sprix_pools (pool TEXT PRIMARY KEY, cap DOUBLE PRECISION, period TEXT)",
        "INSERT INTO sprix_pools (pool) SELECT DISTINCT pool FROM sprix_spend",
    ),
}
# The first versions to keep runs; to keep leases, slots and pools; and to keep attempts.
SAVING, SHARING, ATTEMPTS = 2, 3, 4
FORMAT = Format("sprix-sage-router/journal", {v: Upgrade() for v in _MIGRATIONS if v > 1})


class Marker(NamedTuple):
    version: int
    journal_id: str


def read_marker(store: Store) -> Marker:
    """Which journal this is, if this release can use it. It only reads."""
    rows = store.read("SELECT * FROM sprix_journal") if MARKER_TABLE in store.tables() else ()
    if len(rows) != 1 or len(rows[0]) < 3 or rows[0][0] != FORMAT.name:
        raise JournalError(f"the database {store.name} holds no journal of sprix-sage-router")
    stamp = {"format": rows[0][0], "schema_version": rows[0][1]}
    try:
        return Marker(FORMAT.version_of(stamp, f"journal {store.name}"), str(rows[0][2]))
    except InputError as error:
        raise JournalError(str(error)) from None


def create(store: Store) -> None:
    """Call it in a transaction."""
    if not store.tables():  # another worker may have been quicker
        _migrate(store, 0, {})
        marker = FORMAT.name, FORMAT.version, str(uuid.uuid4())
        store.write("INSERT INTO sprix_journal VALUES (?, ?, ?)", *marker)


def upgrade(store: Store, conversions: Mapping[int, Callable[[Store], None]]) -> None:
    """Call it in a transaction. Each conversion runs after the SQL of its version."""
    version = read_marker(store).version  # another worker may have been quicker
    if version == FORMAT.version:
        return
    try:
        _migrate(store, version, conversions)
        store.write("UPDATE sprix_journal SET schema_version = ?", FORMAT.version)
    except StoreError as error:
        raise StoreError(
            f"{error}; it is still at version {version}, and the first write upgrades it, "
            "as does `sprix-sage repair` from an account that may create tables"
        ) from error


def _migrate(
    store: Store, version: int, conversions: Mapping[int, Callable[[Store], None]]
) -> None:
    for next_version in range(version + 1, FORMAT.version + 1):
        for statement in _MIGRATIONS[next_version]:
            store.write(statement.format(identity=store.identity))
        if convert := conversions.get(next_version):
            convert(store)
