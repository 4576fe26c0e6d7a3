"""Saved runs: the latest save under each task id, who holds it, and who may save it next.

A long run is stored as one whole save and the changes since.
"""

import json
from collections import OrderedDict
from collections.abc import Mapping
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple

from ..model import checks
from ..model.errors import InputError
from ..model.unchanging import Unchanging
from ..running.sharing import RunName
from .database import ALWAYS, Clause, Database, placed
from .diffs import changed, changes
from .lease import ALIVE, Lease
from .records import Record
from .rows import PAGE, DamageError, dump, key_column, load, now_ms, unless_damaged
from .schema import SAVING, SHARING
from .store import Rows, StaleRunError

# A blocked run is not among them, since it can be retried.
_FINISHED = ("done", "canceled")
_LARGEST_REVISION = 2**63 - 1  # that a column holds
# A save of up to this many bytes costs no more to write whole than its changes do.
_SHORT = 16_000
# Long runs whose last save a worker keeps in memory. Any other is written whole, once.
_BASES_KEPT = 256
# Unfinished runs that a worker remembers having held: about 20 MB.
_RUNS_REMEMBERED = 100_000

# A run that another has replaced under its task id leaves a row under its own key.
NOT_FENCED = """NOT EXISTS (
    SELECT 1 FROM sprix_runs r
    WHERE r.key IN (:task, :run) AND r.run = :run AND r.is_taken = 1 AND r.worker <> :me)"""

_INSERT = """
    INSERT INTO sprix_runs (key, revision, is_finished, written_ms, body, run, worker)
    VALUES (:task, :revision, :is_finished, :written_ms, :body, :run, :me)"""
_SET = "revision = :revision, is_finished = :is_finished, written_ms = :written_ms, worker = :me"
_SAVE = f"""{_INSERT}
    ON CONFLICT (key) DO UPDATE SET {_SET}, body = excluded.body, run = :run, changes = 0
    WHERE COALESCE(sprix_runs.run, :unnamed) = :run AND sprix_runs.revision < :revision
        AND (sprix_runs.is_taken = 0 OR sprix_runs.worker = :me)"""
_DROP_CHANGES = """
    DELETE FROM sprix_run_changes
    WHERE key = :task AND NOT EXISTS (SELECT 1 FROM sprix_runs WHERE key = :task AND changes > 0)"""
_IS_AT_BASE = "key = :task AND run = :run AND worker = :me AND revision = :base"
_SAVE_CHANGES = (
    f"UPDATE sprix_runs SET changes = changes + 1 WHERE {_IS_AT_BASE}",  # which locks the row
    f"INSERT INTO sprix_run_changes SELECT key, changes, :body FROM sprix_runs WHERE {_IS_AT_BASE}",
    f"UPDATE sprix_runs SET {_SET} WHERE {_IS_AT_BASE}",
)
_IS_LAST = "key = :task AND COALESCE(run, :unnamed) = :last AND is_finished = 1"
_REPLACE = (
    f"""INSERT INTO sprix_runs (key, revision, is_finished, written_ms, body, run, worker, is_taken)
    SELECT :last, 0, 1, :written_ms, :empty, :last, '', 1 FROM sprix_runs WHERE {_IS_LAST}
    ON CONFLICT DO NOTHING""",
    f"""UPDATE sprix_runs SET {_SET}, body = :body, run = :run, changes = 0, is_taken = 0
    WHERE {_IS_LAST}""",
    _DROP_CHANGES,
)
_STORED = """
    SELECT COALESCE(run, :unnamed), is_finished, is_taken = 1 AND worker <> :me,
        EXISTS (SELECT 1 FROM sprix_runs WHERE key = :run)
    FROM sprix_runs WHERE key = :task"""
_TAKE = (
    """UPDATE sprix_runs SET worker = :me, is_taken = 1, run = COALESCE(run, :unnamed)
    WHERE key = :task""",
    """UPDATE sprix_holds SET worker = :me, written_ms = :now
    WHERE run = (SELECT run FROM sprix_runs WHERE key = :task)""",
)


def fence_values(run: RunName, worker: str) -> dict[str, Any]:
    """Those that `NOT_FENCED` needs."""
    return {"task": key_column(run.task_id), "run": _run_column(run), "me": worker}


def taken_error(task_id: str) -> StaleRunError:
    return StaleRunError(f"another worker has taken the run of {task_id!r}; drop this copy of it")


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

    def save(self, saved: Mapping[str, Any]) -> None:
        run, revision, status = _heading(saved)
        values = self._values(run) | {"revision": revision, "written_ms": now_ms()}
        values["is_finished"] = int(status in _FINISHED)
        saved = _own_copy(saved, run)

        def save() -> None:
            base = self._bases.pop(run, None)
            allowance = base and self._save_changes(base, saved, values)
            if not allowance:
                body = dump(saved)
                self._save_whole(run, saved, values | {"body": body})
                allowance = len(body) if len(body) > _SHORT else 0
            self._found_free.pop(run.task_id, None)
            if values["is_finished"]:
                self._held.pop(run, None)
                return
            _remember(self._held, run, status, _RUNS_REMEMBERED)
            if allowance:
                _remember(self._bases, run, _Base(revision, saved, allowance), _BASES_KEPT)

        self._database.in_turn(save)

    def _save_changes(self, base: _Base, saved: Record, values: Mapping[str, Any]) -> int:
        """What is left of the allowance, or 0 if it has stored nothing."""
        body = dump({"changes": list(changes(base.saved, saved, []))})
        if values["is_finished"] or values["revision"] <= base.revision:
            return 0
        if len(body) >= base.allowance:
            return 0
        values = {**values, "base": base.revision, "body": body}
        return self._write(_SAVE_CHANGES, values)[-1] and base.allowance - len(body)

    def _save_whole(self, run: RunName, saved: Record, values: Mapping[str, Any]) -> None:
        if self._write((_SAVE, _DROP_CHANGES), values)[0]:
            return
        task_id, rows = run.task_id, self._database.query(_STORED, **values)
        if not rows:  # it has just been pruned
            return self._save_whole(run, saved, values)
        ((last, is_finished, is_taken, was_replaced),) = rows
        if last == values["run"]:
            if is_taken:
                raise taken_error(task_id)
            if self.get(task_id) != saved:  # or it is a retry
                raise StaleRunError(
                    f"the journal holds another save of the run {task_id!r}, at revision "
                    f"{values['revision']} or later, so another worker has it"
                )
        elif was_replaced or task_id in self._found_free:
            self._found_free.pop(task_id, None)
            raise StaleRunError(f"another run has been saved under the task id {task_id!r} since")
        elif not is_finished:
            raise StaleRunError(
                f"another run of {task_id!r} is unfinished; go on with it or cancel it, "
                "through take_run, or give this one a task id of its own"
            )
        elif not self._write(_REPLACE, {**values, "last": last, "empty": "{}"})[1]:
            self._save_whole(run, saved, values)

    def _write(self, statements: tuple[str, ...], values: Mapping[str, Any]) -> list[int]:
        filled = [(statement, values) for statement in statements]
        if values["is_finished"]:
            return self._database.together(filled)
        return self._lease.holding(*filled)

    def _values(self, run: RunName) -> dict[str, Any]:
        """The runs of earlier releases have no id."""
        unnamed = _run_column(run._replace(run_id=""))
        return fence_values(run, self._lease.worker) | {"unnamed": unnamed}

    # Fencing

    def take(self, task_id: str) -> Record | None:
        def take() -> Record | None:
            values = self._values(RunName(task_id, ""))
            if self._select("r.key = :task", **values):
                self._lease.holding(*((statement, values) for statement in _TAKE), exclusive=True)
                if saved := self.get(task_id):
                    run, _, status = _heading(saved)
                    if status not in _FINISHED:
                        _remember(self._held, run, status, _RUNS_REMEMBERED)
                    return saved
            # So that a worker which stalls here cannot replace a run that began meanwhile.
            _remember(self._found_free, task_id, None, _RUNS_REMEMBERED)
            return None

        return self._database.in_turn(take)

    def unless_taken(self, task_id: object, run_id: object) -> Clause:
        """For what a run writes: it counts unless this worker held the run, and has lost it."""
        is_named = isinstance(task_id, str) and isinstance(run_id, str)
        if is_named and (run := RunName(str(task_id), str(run_id))) in self._held:
            return Clause(*placed(NOT_FENCED, fence_values(run, self._lease.worker)))
        return ALWAYS

    # Reading

    def status_of(self, run: RunName) -> str | None:
        """As this worker last saved or took it. None if it never did, or the run is finished."""
        return self._held.get(run)

    def get(self, task_id: str) -> Record | None:
        rows = self._select("r.key = :task", task=key_column(task_id))
        return _assembled(rows) if rows else None

    def unfinished(self, abandoned: bool) -> list[Record]:
        def select() -> Rows:
            is_leased = abandoned and self._database.version() >= SHARING
            has_lapsed = f" AND (worker IS NULL OR worker NOT IN {ALIVE})" if is_leased else ""
            return self._select(f"is_finished = 0{has_lapsed}", "written_ms, r.key")

        each = groupby(self._database.timeout.during(select), lambda row: row[0])
        runs = [unless_damaged(partial(_assembled, list(rows))) for _, rows in each]
        return [run for run in runs if run is not None]

    def damaged(self) -> list[str]:
        """Their keys."""
        found, last = [], ""
        page = f"(SELECT key FROM sprix_runs WHERE key > :last ORDER BY key LIMIT {PAGE})"
        while rows := self._select(f"r.key IN {page}", last=last):
            for last, its_rows in groupby(rows, lambda row: row[0]):
                try:
                    _assembled(list(its_rows))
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

    def prune(self, before_ms: float) -> int:
        """A finished run is always stored whole."""
        old = "is_finished = 1 AND written_ms < ?"
        return self._database.write(f"DELETE FROM sprix_runs WHERE {old}", before_ms)


def _assembled(rows: Rows) -> Record:
    key, expected, _, body = rows[0]
    what, bodies = f"saved run {key}", [row[2] for row in rows if row[2] is not None]
    if len(bodies) != expected:
        raise DamageError(what, f"it has {len(bodies)} of its {expected} changes")
    saved = load(body, what)
    try:
        for each in bodies:
            saved = changed(saved, load(each, what)["changes"])
    except (LookupError, TypeError, ValueError) as error:
        raise DamageError(what, f"a change does not fit: {error!r}") from None
    return saved


def _own_copy(saved: Mapping[str, Any], run: RunName) -> Record:
    """As JSON would give it back. A run's own frozen form is that already, and never changes."""
    if isinstance(saved, Unchanging):
        return saved
    shared = {name: part for name, part in saved.items() if isinstance(part, Unchanging)}
    try:
        copy: Record = json.loads(dump({**saved, **dict.fromkeys(shared)}))
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"the saved run of {run.task_id!r} is not JSON data: {error}") from None
    return copy | shared


def _remember(memory: OrderedDict[Any, Any], key: object, value: object, most: int) -> None:
    memory[key] = value
    memory.move_to_end(key)
    if len(memory) > most:
        memory.popitem(last=False)


def _run_column(run: RunName) -> str:
    return key_column(list(run))


def _heading(saved: Any) -> tuple[RunName, int, str]:
    """A wrapper's own revision counts, since what it keeps beside the run can change too."""
    try:
        run = saved.get("run", saved)
        task_id, run_id, status = run["task"]["task_id"], run.get("run_id", ""), run["status"]
        revision = saved["revision"] if "revision" in saved else run["revision"]
    except (AttributeError, KeyError, TypeError):
        checks.refuse(
            "saved", "a TaskRun, its to_dict(), or a mapping with that under 'run'", saved
        )
    if checks.count(revision, "revision") > _LARGEST_REVISION:
        checks.refuse("revision", f"at most {_LARGEST_REVISION}", revision)
    name = RunName(checks.identifier(task_id, "task_id"), checks.text(run_id, "run_id"))
    return name, int(revision), checks.text(status, "status")
