"""Saved runs: the latest save under each task id, who holds it, and who may save it next.

A long run is stored as one whole save and the changes since.
"""

from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from itertools import groupby
from typing import Any, NamedTuple

from ..running.changes import RunName
from .attempts import OF_RUN, run_values
from .database import Database
from .diffs import changes
from .lease import ALIVE, AT_WORK, Lease
from .records import Record
from .rows import PAGE, DamageError, dump, key_column, name_column, now_ms, unless_damaged
from .saves import Heading, assembled, heading_of, own_copy
from .schema import ATTEMPTS, SAVING, SHARING
from .store import Rows, StaleRunError, Statement

# Sends a guard and the statements of a save, in a transaction that may hold more. False if that
# guard did not hold.
Send = Callable[[Statement | None, Sequence[Statement]], bool]

# A save of up to this many bytes costs no more to write whole than its changes do.
_SHORT = 16_000
# Long runs whose last save a worker keeps in memory. Any other is written whole, once.
_BASES_KEPT = 256
# Unfinished runs that a worker remembers having held: about 20 MB.
_RUNS_REMEMBERED = 100_000
# Runs whose keys it need not hash again for their next commit: more than are usually at work.
_KEYS_REMEMBERED = 4_096

# A run that another has replaced under its task id leaves a row under its own key.
NOT_FENCED = """NOT EXISTS (
    SELECT 1 FROM sprix_runs r
    WHERE r.key IN (:task_key, :run) AND r.run = :run AND r.is_taken = 1 AND r.worker <> :me)"""

_ROW = "SELECT 1 FROM sprix_runs WHERE key = :task_key"
_IS_EARLIER = "COALESCE(run, :unnamed) = :run AND revision <= :known AND revision < :revision"
_IS_GONE = "EXISTS (SELECT 1 FROM sprix_runs WHERE key = :run)"
_MAY_SAVE = f"""NOT {_IS_GONE}
    AND NOT EXISTS ({_ROW} AND NOT ({_IS_EARLIER} AND (is_taken = 0 OR worker = :me)))"""
_IS_MINE = f"EXISTS ({_ROW} AND {_IS_EARLIER} AND worker = :me)"
_IS_AT_BASE = f"EXISTS ({_ROW} AND {_IS_EARLIER} AND worker = :me AND revision = :base)"
_IS_LAST = f"EXISTS ({_ROW} AND COALESCE(run, :unnamed) = :last AND is_finished = 1)"

_SET = """revision = :revision, is_finished = :is_finished, written_ms = :written_ms, worker = :me,
    task_id = :task_id, status = :status, code = :code"""
_DROP_CHANGES = "DELETE FROM sprix_run_changes WHERE key = :task_key AND :allowed"
_SAVE = (
    """INSERT INTO sprix_runs (
        key, revision, is_finished, written_ms, body, run, worker, task_id, status, code, began_ms)
    SELECT :task_key, :revision, :is_finished, :written_ms, :body, :run, :me, :task_id, :status,
        :code, :now
    WHERE :allowed ON CONFLICT (key) DO UPDATE SET """
    + _SET
    + ", body = excluded.body, run = :run, changes = 0",
    _DROP_CHANGES,
)
_SAVE_CHANGES = (
    f"UPDATE sprix_runs SET {_SET}, changes = changes + 1 WHERE key = :task_key AND :allowed",
    """INSERT INTO sprix_run_changes
    SELECT key, changes, :body FROM sprix_runs WHERE key = :task_key AND :allowed""",
)
_REPLACE = (
    """INSERT INTO sprix_runs (key, revision, is_finished, written_ms, body, run, worker, is_taken)
    SELECT :last, 0, 1, :written_ms, :empty, :last, '', 1 WHERE :allowed ON CONFLICT DO NOTHING""",
    "DELETE FROM sprix_runs WHERE key = :task_key AND :allowed",
    *_SAVE,
)
_STORED = """
    SELECT COALESCE(run, :unnamed), revision, is_finished, is_taken, worker = :me,
        EXISTS (SELECT 1 FROM sprix_runs WHERE key = :run)
    FROM sprix_runs WHERE key = :task_key"""
_TAKE = """
    UPDATE sprix_runs SET worker = :me, is_taken = 1, run = COALESCE(run, :unnamed)
    WHERE key = :task_key"""
_TAKE_ATTEMPTS = f"UPDATE sprix_attempts SET worker = :me WHERE is_live = 1 AND {OF_RUN}"


@lru_cache(_KEYS_REMEMBERED)
def fence_values(run: RunName, worker: str) -> Mapping[str, Any]:
    """Those that name a run's row, and `NOT_FENCED` needs. Runs of early releases have no id."""
    named, unnamed = key_column(list(run)), key_column([run.task_id, ""])
    return {"task_key": key_column(run.task_id), "run": named, "unnamed": unnamed, "me": worker}


def taken_error(task_id: str) -> StaleRunError:
    return StaleRunError(f"another worker has taken the run of {task_id!r}; drop this copy of it")


class CommitTerms(NamedTuple):
    """What a run's commit tells the save that is part of it."""

    send: Send
    known_revision: int  # no save that this copy of the run has made or come from is later
    is_late: bool  # so it takes the run from nobody
    may_be_stored: bool  # by an earlier try that raised


class _Base(NamedTuple):
    """A long run's last save, from which the next one's changes count."""

    revision: int
    saved: Record
    allowance: int  # bytes of changes, after which it is cheaper to read the run written whole


class RunTable:
    """What it remembers is changed only in the database's turn."""

    def __init__(self, database: Database, lease: Lease) -> None:
        self._database, self._lease = database, lease
        self._bases: OrderedDict[RunName, _Base] = OrderedDict()
        self._held: OrderedDict[RunName, str] = OrderedDict()  # with the status as saved
        self._found_free: OrderedDict[str, None] = OrderedDict()  # task ids, by `take`

    # Saving

    def save(self, saved: Mapping[str, Any], commit: CommitTerms | None = None) -> None:
        """Keep it in place of the last save, or raise `StaleRunError`."""
        heading = heading_of(saved)
        run, saved = heading.run, own_copy(saved, heading.run)
        known = commit.known_revision if commit else heading.revision
        send, is_late = (commit.send, commit.is_late) if commit else (self._send, False)
        values = self._values(heading) | {"known": known}

        def write(guard: str | None, statements: Sequence[str], **more: object) -> bool:
            filled = values | more
            renewal = [] if heading.is_finished else [self._lease.renewal()]
            each = [*renewal, *((statement, filled) for statement in statements)]
            return send((guard, filled) if guard else None, each)

        def save() -> None:
            base = self._bases.pop(run, None)
            allowance = 0
            if base and not heading.is_finished:
                body = dump({"changes": list(changes(base.saved, saved, []))})
                is_shorter = len(body) < base.allowance
                if is_shorter and write(_IS_AT_BASE, _SAVE_CHANGES, base=base.revision, body=body):
                    allowance = base.allowance - len(body)
            if not allowance:
                body = dump(saved)
                write_whole = partial(write, body=body)
                while not write_whole(_IS_MINE if is_late else _MAY_SAVE, _SAVE):
                    if self._after_refusal(heading, saved, values, write_whole, commit):
                        break
                allowance = len(body) if len(body) > _SHORT else 0
            self._note_saved(heading, _Base(heading.revision, saved, allowance))

        self._database.in_turn(save)

    def _send(self, guard: Statement | None, statements: Sequence[Statement]) -> bool:
        outcome = self._database.transaction(statements, [guard] if guard else [], locks_runs=True)
        return outcome.failed_guard is None

    def _after_refusal(
        self,
        heading: Heading,
        saved: Record,
        values: Mapping[str, Any],
        write: Callable[..., bool],
        commit: CommitTerms | None,
    ) -> bool:
        """Find out why a save was refused. True if it is stored after all; False to try again."""
        task_id, rows = heading.run.task_id, self._database.query(_STORED, **values)
        is_late = commit and commit.is_late
        if not rows and not is_late:  # it has just been pruned
            if self._database.query(f"SELECT 1 WHERE {_IS_GONE}", **values):
                raise StaleRunError(f"the run of {task_id!r} was canceled or replaced, and is gone")
            return False
        last, revision, is_finished, is_taken, is_mine, was_replaced = rows[0] if rows else [0] * 6
        if last == values["run"] and not was_replaced:
            if is_taken and not is_mine:
                raise taken_error(task_id)
            may_be_retry = commit is None or (is_mine and commit.may_be_stored)
            if may_be_retry and self.get(task_id) == saved:
                return True
            if commit and is_mine and revision <= values["known"]:
                return write(None, ())  # the caller has since stored a later save of this very copy
            raise StaleRunError(
                f"the journal holds another save of the run {task_id!r}, at revision {revision}, "
                "so another worker has it"
            )
        if is_late or was_replaced or task_id in self._found_free:
            self._found_free.pop(task_id, None)
            raise StaleRunError(f"another run has been saved under the task id {task_id!r} since")
        if not is_finished:
            raise StaleRunError(
                f"another run of {task_id!r} is unfinished; go on with it or cancel it, "
                "through take_run, or give this one a task id of its own"
            )
        return write(_IS_LAST, _REPLACE, last=last, empty="{}")

    def _note_saved(self, heading: Heading, base: _Base) -> None:
        self._found_free.pop(heading.run.task_id, None)
        if heading.is_finished:
            self._held.pop(heading.run, None)
            return
        _remember(self._held, heading.run, heading.status, _RUNS_REMEMBERED)
        if base.allowance:
            _remember(self._bases, heading.run, base, _BASES_KEPT)

    def _values(self, heading: Heading) -> dict[str, Any]:
        return {
            **fence_values(heading.run, self._lease.worker),
            "task_id": name_column(heading.run.task_id),
            "revision": heading.revision,
            "status": name_column(heading.status),
            "code": heading.code and name_column(heading.code),
            "is_finished": int(heading.is_finished),
            "written_ms": now_ms(),
        }

    # Fencing

    def take(self, task_id: str) -> Record | None:
        """Call it in the database's turn."""
        if seen := self.get(task_id):
            run = heading_of(seen).run
            values = {**fence_values(run, self._lease.worker), **run_values(run)}
            statements = [self._lease.renewal(), (_TAKE, values), (_TAKE_ATTEMPTS, values)]
            self._database.transaction(statements, locks_runs=True)
            if saved := self.get(task_id):  # its last holder may have saved it meanwhile
                if not (heading := heading_of(saved)).is_finished:
                    _remember(self._held, heading.run, heading.status, _RUNS_REMEMBERED)
                return saved
        # So that a worker which stalls here cannot replace a run that began meanwhile.
        _remember(self._found_free, task_id, None, _RUNS_REMEMBERED)
        return None

    def fence_for(self, task_id: object, run_id: object) -> Statement | None:
        """A record that a run's caller appends counts, unless this worker has lost the run."""
        run = RunName(str(task_id), str(run_id))
        is_held = isinstance(task_id, str) and isinstance(run_id, str) and run in self._held
        return (NOT_FENCED, fence_values(run, self._lease.worker)) if is_held else None

    # Reading

    def status_of(self, run: RunName) -> str | None:
        """As this worker last saved or took it. None if it never did, or the run is finished."""
        return self._held.get(run)

    def get(self, task_id: str) -> Record | None:
        rows = self.rows_of(key_column(task_id))
        return assembled(rows) if rows else None

    def rows_of(self, key: str) -> Rows:
        return self._select("r.key = :task_key", task_key=key)

    def unfinished(self, abandoned: bool) -> list[Record]:
        def select() -> Rows:
            version = self._database.version()
            holders = AT_WORK if version >= ATTEMPTS else ALIVE
            is_leased = abandoned and version >= SHARING
            has_lapsed = f" AND (worker IS NULL OR worker NOT IN {holders})" if is_leased else ""
            return self._select(f"is_finished = 0{has_lapsed}", "written_ms, r.key")

        each = groupby(self._database.timeout.during(select), lambda row: row[0])
        runs = [unless_damaged(partial(assembled, list(rows))) for _, rows in each]
        return [run for run in runs if run is not None]

    def damaged(self) -> list[str]:
        """Their keys."""
        found, last = [], ""
        page = f"(SELECT key FROM sprix_runs WHERE key > :last ORDER BY key LIMIT {PAGE})"
        while rows := self._select(f"r.key IN {page}", last=last):
            for last, its_rows in groupby(rows, lambda row: row[0]):
                try:
                    assembled(list(its_rows))
                except DamageError:
                    found.append(last)
        return found

    def _select(self, condition: str, order: str = "r.key", **values: object) -> Rows:
        """One statement, so that a save cannot come between a run and its changes."""

        def select() -> Rows:
            if (version := self._database.version()) < SAVING:
                return []
            source = "0, NULL, r.body FROM sprix_runs r"
            if version >= SHARING:
                source = """r.changes, c.body, CASE WHEN COALESCE(number, 1) = 1 THEN r.body END
                FROM sprix_runs r LEFT JOIN sprix_run_changes c ON c.key = r.key"""
            by = f"{order}, number" if version >= SHARING else order
            statement = f"SELECT r.key, {source} WHERE {condition} ORDER BY {by}"
            return self._database.query(statement, **values)

        return self._database.timeout.during(select)


def _remember(memory: OrderedDict[Any, Any], key: object, value: object, most: int) -> None:
    memory[key] = value
    memory.move_to_end(key)
    if len(memory) > most:
        memory.popitem(last=False)
