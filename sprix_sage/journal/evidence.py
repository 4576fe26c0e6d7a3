"""The evidence log: all that has been learned, in the one order that every worker follows."""

import json
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from typing import NamedTuple

from ..learning.learner import Learner
from ..learning.snapshot import Snapshot, read_snapshot, write_snapshot
from ..learning.success import OnlineSuccessModel
from ..learning.update import Update
from .database import Database
from .records import Change, change_record, read_change
from .rows import PAGE, DamageError, checked, dump, key_column, load, now_ms, task_column, warn
from .store import JournalError, Rows, Statement

_INSERT = "INSERT INTO sprix_records (position, key, task, written_ms, body)"
_LAST = "SELECT COALESCE(MAX(position), 0) FROM sprix_records WHERE position IS NOT NULL"
_ONCE = "ON CONFLICT (key) WHERE key IS NOT NULL DO NOTHING"
_ADD = f"{_INSERT} SELECT ({_LAST}) + 1, :key, :task, :written_ms, :body WHERE :allowed {_ONCE}"
# More than one commit usually adds.
_JUST_ADDED = 8
# Keys in one statement: under the 999 values that an old SQLite allows.
_BATCH = 900
# A reader leaps to a snapshot if this many characters of evidence await it: a page of single tries.
_FAR_BEHIND = 500 * PAGE


class KeyTakenError(JournalError):
    """Evidence that was thought new is not, and nothing was stored."""


class Bundle(NamedTuple):
    """An update, and the keys of all the results in it."""

    update: Update
    key: str | None = None  # by which the update can be found
    other_keys: Sequence[str] = ()  # each kept alone, as a pruned record's is
    statements: Sequence[Statement] = ()  # what else to store with it


class Cursor(NamedTuple):
    """How far a reader has got. After a restore from a backup, other evidence takes the same
    positions, and only its time tells it apart."""

    position: int
    written_ms: int | None  # None if no evidence is there, as at the start


# The first writer's priors are the snapshot here. It is kept, so that later ones can be rebuilt.
START = Cursor(0, None)
# The body of the evidence that `add_checkpoint` adds.
CHECKPOINT = dump(change_record(Update()))


class EvidenceLog:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._damaged_snapshots: set[int] = set()  # by position
        self._just_added: dict[str, Change] = {}  # by body, which its writer need not parse again

    # Writing

    def start(self, priors: Callable[[], Snapshot]) -> None:
        """Give a journal that has no snapshot its first."""
        if not self._database.read("SELECT position FROM sprix_snapshots LIMIT 1"):
            insert = "INSERT INTO sprix_snapshots VALUES (0, ?) ON CONFLICT DO NOTHING"
            self._database.write(insert, dump(write_snapshot(priors())))

    def add(self, change: Change, key: str | None) -> bool:
        """False if the key has been seen before."""
        outcome = self._database.transaction([self.adding(change, key)], locks_evidence=True)
        return outcome.counts[0] > 0

    def adding(self, change: Change, key: str | None) -> Statement:
        """For a transaction that locks the evidence. It adds nothing if the key has been seen."""
        key, task, body = _columns(key, change)
        if len(self._just_added) >= _JUST_ADDED:
            self._just_added = {}
        self._just_added[body] = change
        return _ADD, {"key": key, "task": task, "written_ms": now_ms(), "body": body}

    def add_all(
        self, bundles: Iterable[Bundle], on_progress: Callable[[int], object] | None = None
    ) -> None:
        """Add all of them or none. If any key is taken by then, it raises `KeyTakenError`.

        They wait in a temporary file, so that other writers are not locked out while they are
        made. They are learned meanwhile, for a snapshot that spares each worker doing so.
        """

        def store() -> tuple[int, Cursor]:
            self.start(lambda: blank_learner().snapshot())
            first = last = self.last_position()
            written_ms, done = now_ms(), 0
            for (key, task, body), other_keys, count, more in map(json.loads, waiting):
                last, done = last + 1, done + count
                self._insert("(?, ?, ?, ?, ?)", [(last, key, task, written_ms, body)])
                self._insert(f"(NULL, ?, NULL, {written_ms}, NULL)", list(zip(other_keys)))
                for statement, values in more:
                    self._database.write(statement, *values)
                if on_progress:
                    on_progress(done)
            return first, Cursor(last, written_ms)

        learner, lessons = None, 0
        with suppress(DamageError):  # which is for the workers to report
            start, learner = self._learn()
        with tempfile.TemporaryFile("w+", encoding="ascii") as waiting:
            for update, key, other_keys, statements in bundles:
                row = _columns(key, update), list(map(key_column, other_keys)), len(update.lessons)
                waiting.write(dump([*row, list(map(self._database.unguarded, statements))]) + "\n")
                lessons += len(update.lessons)
                if learner:
                    learner.learn(update)
            waiting.seek(0)
            first, end = self._database.exclusively(store)
        if learner and lessons >= PAGE:
            with suppress(JournalError):  # the evidence is safe, and this only saves workers time
                if first != start.position:  # others wrote meanwhile, and theirs comes first
                    end, learner = self._learn()
                self.add_snapshot(end, learner.snapshot())

    def _insert(self, places: str, rows: Rows) -> None:
        for first in range(0, len(rows), _BATCH):
            batch = rows[first : first + _BATCH]
            insert = f"{_INSERT} VALUES {', '.join([places] * len(batch))} {_ONCE}"
            if self._database.write(insert, *chain.from_iterable(batch)) < len(batch):
                raise KeyTakenError("another writer has just added some of the same evidence")

    def add_snapshot(self, cursor: Cursor, snapshot: Snapshot) -> None:
        """Keep it in place of older ones, unless the journal no longer leads to this cursor."""
        is_current = "EXISTS (SELECT 1 FROM sprix_records WHERE position = ? AND written_ms = ?)"
        insert = (
            f"INSERT INTO sprix_snapshots SELECT ?, ? WHERE {is_current} "
            "ON CONFLICT (position) DO UPDATE SET body = excluded.body"
        )
        if self._database.write(insert, cursor.position, dump(write_snapshot(snapshot)), *cursor):
            older = "position > 0 AND position < ?"
            self._database.write(f"DELETE FROM sprix_snapshots WHERE {older}", cursor.position)

    def add_checkpoint(self) -> int:
        """Store a snapshot at a position after all the evidence so far, and return that position.

        The evidence at a snapshot's own position has to stay, so this adds some that is empty.
        """
        cursor, learner = self._learn()  # first, so that nothing is added to damaged evidence
        self.start(learner.snapshot)
        self.add(Update(), None)
        cursor, learner = self._learn_on(cursor, learner)
        self.add_snapshot(cursor, learner.snapshot())
        newest = self.snapshot_after(0)  # read back, as it will be the only copy
        if newest is None or newest[0].position < cursor.position:
            raise JournalError("a snapshot of what has been learned could not be stored")
        return newest[0].position

    def replace_all(self, snapshot: Snapshot, position: int) -> None:
        """Have every reader take this state, wherever it is. Call it in a transaction."""
        cursor, (*_, body) = Cursor(position, now_ms()), _columns(None, snapshot)
        self._database.write(f"{_INSERT} VALUES (?, NULL, NULL, ?, ?)", *cursor, body)
        self.add_snapshot(cursor, snapshot)

    # Reading

    def last_position(self) -> int:
        return int(self._database.read(_LAST)[0][0])

    def has_snapshot_after(self, position: int) -> bool:
        """One that is not known to be damaged."""
        rows = self._database.read(
            "SELECT position FROM sprix_snapshots WHERE position > ?", position
        )
        return any(found not in self._damaged_snapshots for (found,) in rows)

    def snapshot_after(self, position: int) -> tuple[Cursor, Snapshot] | None:
        """The newest that can be read."""
        for found, written_ms, body in self._database.read(
            "SELECT s.position, r.written_ms, s.body FROM sprix_snapshots s"
            " LEFT JOIN sprix_records r ON r.position = s.position"
            " WHERE s.position > ? ORDER BY s.position DESC",
            position,
        ):
            try:
                return Cursor(found, written_ms), read_snapshot_row(found, body)
            except DamageError as damage:
                self._damaged_snapshots.add(found)
                warn(f"{damage.finding}, so the evidence before it is read in its place")
        return None

    def changes_after(self, cursor: Cursor | None) -> Iterator[tuple[Cursor, Change]]:
        """What takes a reader from its cursor, or from nothing, to the journal's present.

        A reader that is far behind leaps to the newest snapshot. One whose cursor is not in the
        journal starts again.
        """
        while True:
            page = None if cursor is None else self._page_after(cursor)
            if cursor is None or page is None:
                cursor, snapshot = self._start_again(cursor)
                yield cursor, snapshot
                continue
            is_far = len(page) == PAGE or sum(len(body or "") for *_, body in page) >= _FAR_BEHIND
            newest = self.snapshot_after(cursor.position) if is_far else None
            try:
                for position, written_ms, body in () if newest else page:
                    if position != cursor.position + 1:
                        raise _missing_after(cursor.position)
                    change = self._change_in(position, body)
                    cursor = Cursor(position, written_ms)
                    yield cursor, change
            except DamageError:  # it may have been pruned, and either way a snapshot may hold it
                if not (newest := self.snapshot_after(cursor.position)):
                    raise
            if newest:
                cursor = newest[0]
                yield newest
            elif len(page) < PAGE:
                return

    def learned(self) -> Learner:
        """All that is learned from the journal."""
        return self._learn()[1]

    def _learn(self) -> tuple[Cursor, Learner]:
        return self._learn_on(None, blank_learner())

    def _learn_on(self, start: Cursor | None, learner: Learner) -> tuple[Cursor, Learner]:
        cursor = start or START
        for cursor, change in self.changes_after(start):  # noqa: B007
            learner = updated(learner, change)
        return cursor, learner

    def _change_in(self, position: int, body: str) -> Change:
        return self._just_added.pop(body, None) or read_evidence_row(position, body)

    def _page_after(self, cursor: Cursor) -> Rows | None:
        """None if what is at the cursor has gone, or is something else."""
        rows = self._database.read(
            "SELECT position, written_ms, CASE WHEN position > ? THEN body END FROM sprix_records"
            f" WHERE position >= ? ORDER BY position LIMIT {PAGE + 1}",
            cursor.position,
            cursor.position,
        )
        if cursor.written_ms is None:
            return rows[:PAGE] if not rows or rows[0][0] > cursor.position else None
        return rows[1:] if rows and Cursor(*rows[0][:2]) == cursor else None

    def _start_again(self, lost: Cursor | None) -> tuple[Cursor, Snapshot]:
        cursor, snapshot = self.snapshot_after(-1) or (START, blank_learner().snapshot())
        # Before the reader gives up what it knows, see that the evidence goes on from there.
        ((following,),) = self._database.read(
            "SELECT MIN(position) FROM sprix_records WHERE position > ?", cursor.position
        )
        is_cut_off = following is None and cursor != START and cursor.written_ms is None
        has_gap = is_cut_off or following not in (None, cursor.position + 1)
        if has_gap and not self.has_snapshot_after(cursor.position):  # or it has just been pruned
            raise _missing_after(cursor.position)
        if lost and cursor.position <= lost.position:
            warn(
                f"the journal no longer holds evidence {lost.position} as it was learned, as after "
                "a restore from a backup; this worker now learns again from what it does hold"
            )
        return cursor, snapshot


def read_evidence_row(position: int, body: str) -> Change:
    what = f"evidence {position}"
    return checked(read_change, load(body, what), what)


def read_snapshot_row(position: int, body: str) -> Snapshot:
    what = f"snapshot {position}"
    return checked(read_snapshot, load(body, what), what)


def blank_learner() -> Learner:
    return Learner((), OnlineSuccessModel())


def updated(learner: Learner, change: Change) -> Learner:
    """A learner outside any router takes its roster from each snapshot."""
    if isinstance(change, Snapshot):
        return Learner.restored(frozenset(change.roster), change)
    learner.learn(change)
    return learner


def _columns(key: str | None, change: Change) -> tuple[str | None, str | None, str]:
    record = change_record(change)
    return (
        None if key is None else key_column(key),
        task_column(record.get("task_id")),
        dump(record),
    )


def _missing_after(position: int) -> DamageError:
    return DamageError(f"evidence {position + 1}", "it is missing")
