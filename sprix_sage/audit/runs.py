"""The table of saved runs: the latest save of each, so that another worker can pick it up."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from ..model import checks
from ..model.errors import InputError
from .database import Database
from .records import Record
from .rows import dump, key_column, load, now_ms, unless_damaged
from .store import Rows, StaleRunError

# A blocked run is not among them, since it can be retried.
_FINISHED = ("done", "canceled")
_FIRST_VERSION = 2  # of the journal, to have this table
_LARGEST_REVISION = 2**63 - 1  # that a column holds

_SAVE = """
    INSERT INTO sprix_runs VALUES (?, ?, ?, ?, ?)
    ON CONFLICT (key) DO UPDATE SET
        revision = excluded.revision, is_finished = excluded.is_finished,
        written_ms = excluded.written_ms, body = excluded.body
    WHERE excluded.revision > sprix_runs.revision"""


class RunTable:
    def __init__(self, database: Database) -> None:
        self._database = database

    def save(self, saved: Mapping[str, Any]) -> None:
        task_id, revision, status = _heading(saved)
        try:
            body = dump(dict(saved))
        except (TypeError, ValueError, RecursionError) as error:
            raise InputError(f"the saved run of {task_id!r} is not JSON data: {error}") from None
        row = key_column(task_id), revision, int(status in _FINISHED), now_ms(), body

        def unless_stale() -> None:
            is_stored = self._database.write(_SAVE, *row)
            if not is_stored and self.get(task_id) != load(body, "the run"):  # or it is a retry
                raise StaleRunError(
                    f"the journal holds another save of the run {task_id!r}, at revision "
                    f"{revision} or later: another worker has it, or its task id was used before"
                )

        self._database.patience.during(unless_stale)

    def get(self, task_id: str) -> Record | None:
        rows = self._select("key = ?", key_column(task_id))
        return load(rows[0][1], f"saved run {rows[0][0]}") if rows else None

    def unfinished(self) -> list[Record]:
        rows = self._select("is_finished = 0 ORDER BY written_ms, key")
        runs = [unless_damaged(partial(load, body, f"saved run {key}")) for key, body in rows]
        return [run for run in runs if run is not None]

    def prune(self, before_ms: float) -> int:
        old = "is_finished = 1 AND written_ms < ?"
        return self._database.write(f"DELETE FROM sprix_runs WHERE {old}", before_ms)

    def _select(self, condition: str, *values: object) -> Rows:
        def select() -> Rows:
            if self._database.version() < _FIRST_VERSION:
                return []
            statement = f"SELECT key, body FROM sprix_runs WHERE {condition}"
            return self._database.read(statement, *values)

        return self._database.patience.during(select)


def _heading(saved: Any) -> tuple[str, int, str]:
    """A wrapper's own revision counts, since what it keeps beside the run can change too."""
    try:
        run = saved.get("run", saved)
        task_id, status = run["task"]["task_id"], run["status"]
        revision = saved["revision"] if "revision" in saved else run["revision"]
    except (AttributeError, KeyError, TypeError):
        checks.refuse("saved", "a TaskRun's to_dict(), or a mapping with that under 'run'", saved)
    if checks.count(revision, "revision") > _LARGEST_REVISION:
        checks.refuse("revision", f"at most {_LARGEST_REVISION}", revision)
    return checks.identifier(task_id, "task_id"), int(revision), checks.text(status, "status")
