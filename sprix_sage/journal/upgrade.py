"""What an upgrade of the tables does besides their SQL: it fills new columns from what is stored.

All of it runs in the upgrade's one transaction, so a kill midway leaves the journal as it was.
"""

from ..model.errors import InputError
from ..running.saved import read_saved
from ..running.usage import attempt_key
from .attempts import number_of, row_key
from .rows import DamageError, name_column, task_column
from .saves import assembled
from .store import Store

_UNFINISHED = """
    SELECT r.key, r.changes, c.body, CASE WHEN COALESCE(number, 1) = 1 THEN r.body END
    FROM sprix_runs r LEFT JOIN sprix_run_changes c ON c.key = r.key
    WHERE r.key = ? ORDER BY number"""
_NAME_RUN = """
    UPDATE sprix_runs SET task_id = ?, status = ?, code = ?, began_ms = written_ms WHERE key = ?"""
_NAME_ATTEMPT = """
    UPDATE sprix_attempts SET task = ?, run_id = ?, number = ?, step = ?, agent = ? WHERE key = ?"""


def to_version_4(store: Store) -> None:
    """Version 3 knew an unfinished run, and the attempts that it paid for, only by hashes."""
    for (key,) in store.read("SELECT key FROM sprix_runs WHERE is_finished = 0"):
        try:
            saved = assembled(store.read(_UNFINISHED, key))
            run = read_saved(saved.get("run", saved))
        except (DamageError, InputError):  # it stays as it is, for `repair` to find
            continue
        task_id, begun = run.task.task_id, dict[str, int]()
        store.write(_NAME_RUN, name_column(task_id), name_column(run.status), run.code, key)
        for attempt in run.attempts:
            step = attempt.requirement
            begun[step] = earlier = begun.get(step, -1) + 1
            names = task_column(task_id), task_column(run.run_id), number_of(attempt.attempt_id)
            row = row_key(attempt_key(run.run_id, task_id, step, earlier))
            store.write(
                _NAME_ATTEMPT, *names, name_column(step), name_column(attempt.agent_id), row
            )
