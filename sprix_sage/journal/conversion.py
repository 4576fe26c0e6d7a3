"""The rows of attempts for a journal before version 4, from its records, saves and pools.

The upgrade stores them. Until then, a reader makes the same rows in memory.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

from ..model.errors import InputError
from ..running.attempt import Attempt
from ..running.saved import SavedRun, read_saved
from ..running.usage import attempt_key
from .attempts import KEY_LENGTH, number_of
from .database import Database
from .logged import UNKNOWN, AttemptRow
from .old_records import OldRun, old_runs
from .record_table import Entry, RecordTable
from .rows import DamageError, in_parts, key_column
from .saves import assembled
from .schema import ATTEMPTS, SAVING, SHARING
from .store import Rows

# Under the 999 values that an old SQLite allows in a statement.
MOST_VALUES = 900
# Attempts at one step that may have left no record. A run gives up long before so many refusals.
_MOST_MISSING = 100

_SAVES = {
    SAVING: "SELECT r.key, 0, NULL, r.body FROM sprix_runs r WHERE {} ORDER BY r.key",
    SHARING: """
        SELECT r.key, r.changes, c.body, CASE WHEN COALESCE(number, 1) = 1 THEN r.body END
        FROM sprix_runs r LEFT JOIN sprix_run_changes c ON c.key = r.key
        WHERE {} ORDER BY r.key, number""",
}
_IN_POOL = "CASE WHEN pool IS NULL THEN 0 ELSE 1 END"
# Each gives a key and the fields of a `_Charge`. The upgrade's SQL has put both tables in one.
_CHARGES = {
    SHARING: (
        "SELECT key, billed, estimated, 1, has_ended, 0 FROM sprix_charges",
        f"SELECT key, 0, COALESCE(reserved, 0), {_IN_POOL}, 0, 1 FROM sprix_holds",
    ),
    ATTEMPTS: (
        f"""SELECT key, billed, estimated + reserved, {_IN_POOL},
            CASE WHEN ending IS NULL THEN 0 ELSE 1 END, is_live FROM sprix_attempts""",
    ),
}


class _Charge(NamedTuple):
    """What version 3 kept of an attempt that had a slot, or was in a pool."""

    billed: float
    estimated: float
    is_in_pool: bool
    has_ended: bool
    is_live: bool


class Converted(NamedTuple):
    key: str
    row: AttemptRow


class _Draft(NamedTuple):
    task_id: str
    run: OldRun
    rows: list[AttemptRow]
    saved: Sequence[Attempt]
    keys: dict[str, list[str]]  # by step: those that its attempts may have had, in order


class Converter:
    """`version` is that of the tables as they now are."""

    def __init__(self, database: Database, version: int) -> None:
        self._database, self._version = database, version

    def convert(self, tasks: Mapping[str, Sequence[Entry]]) -> dict[str, list[Converted]]:
        """The rows of these tasks, given the records of each."""
        saves = {run.task.task_id: run for _, run in self.unfinished(map(key_column, tasks))}
        drafts = []
        for task_id, entries in tasks.items():
            runs, saved = old_runs(entries, self._is_taken), saves.get(task_id)
            if saved:
                runs.setdefault(saved.run_id, OldRun(saved.run_id))
            for run in runs.values():
                attempts = saved.attempts if saved and saved.run_id == run.run_id else ()
                drafts.append(_draft(task_id, run, attempts))
        charges = self._charges(key for d in drafts for keys in d.keys.values() for key in keys)
        found: dict[str, list[Converted]] = {task_id: [] for task_id in tasks}
        for draft in drafts:
            found[draft.task_id] += sorted(_joined(draft, charges), key=lambda c: c.row.number)
        return found

    def unfinished(self, keys: Iterable[str]) -> Iterator[tuple[str, SavedRun]]:
        if self._version < SAVING:
            return
        for some in in_parts(keys, MOST_VALUES):
            chosen = f"r.is_finished = 0 AND r.key IN ({places(some)})"
            rows = self._database.read(_SAVES[min(self._version, SHARING)].format(chosen), *some)
            for key, its_rows in groupby(rows, lambda row: str(row[0])):
                if run := _run_in(list(its_rows)):
                    yield key, run

    def _is_taken(self, key: str) -> bool:
        return bool(RecordTable(self._database).by_key([key]))

    def _charges(self, keys: Iterable[str]) -> dict[str, _Charge]:
        """By the part of each key that a row keeps."""
        found: dict[str, _Charge] = {}
        stored = (key[:KEY_LENGTH] for key in keys) if self._version == ATTEMPTS else keys
        for some in in_parts(stored, MOST_VALUES):
            for select in _CHARGES.get(self._version, ()):
                for key, *figures in self._database.read(
                    f"{select} WHERE key IN ({places(some)})", *some
                ):
                    charge = _Charge(*figures)
                    if was := found.get(key[:KEY_LENGTH]):  # and this is its reservation
                        charge = was._replace(
                            estimated=was.estimated + charge.estimated, is_live=True
                        )
                    found[key[:KEY_LENGTH]] = charge
        return found


def places(values: Sequence[object]) -> str:
    return ", ".join("?" * len(values))


def _run_in(rows: Rows) -> SavedRun | None:
    try:
        saved = assembled(rows)
        return read_saved(saved.get("run", saved))
    except (DamageError, InputError):  # it stays as it is, for `repair` to find
        return None


def _draft(task_id: str, run: OldRun, saved: Sequence[Attempt]) -> _Draft:
    """A key counts the step's earlier attempts, and with no log some may have left no record."""
    rows = run.rows(saved)
    steps = {number_of(a.attempt_id): a.requirement for a in saved}
    steps |= {row.number: row.step for row in rows}
    counts = Counter(steps.values())
    missing = min(max(max(steps, default=0) - len(steps), 0), _MOST_MISSING)
    keys = {
        step: [
            key_column(attempt_key(run.run_id, task_id, step, earlier))
            for earlier in range(count + missing)
        ]
        for step, count in counts.items()
    }
    return _Draft(task_id, run, rows, saved, keys)


def _joined(draft: _Draft, charges: Mapping[str, _Charge]) -> Iterator[Converted]:
    run_id, told = draft.run.run_id, {row.number: row for row in draft.rows}
    by_step: defaultdict[str, list[AttemptRow]] = defaultdict(list)
    saved = {number_of(a.attempt_id): a for a in draft.saved}
    for number in sorted(told.keys() | saved.keys()):
        row = told.get(number) or _row_of(run_id, saved[number])
        by_step[row.step].append(row)
    for step, rows in by_step.items():
        keys = [key[:KEY_LENGTH] for key in draft.keys[step]]
        place = 0
        for done, row in enumerate(rows):
            # An attempt that left no record was free, so it is not this one if this one cost money.
            while row.spent and len(keys) - place > len(rows) - done:
                if not (charge := charges.get(keys[place])) or charge.billed + charge.estimated:
                    break
                place += 1
            key, place = keys[place], place + 1
            if charge := charges.get(key):
                _take_charge(row, charge)
            if charge or row.number in told:
                yield Converted(key, row)
    if rest := draft.run.rest():
        yield Converted(key_column([run_id, draft.task_id])[:KEY_LENGTH], rest)


def _row_of(run_id: str, attempt: Attempt) -> AttemptRow:
    """Of an attempt that only the run's save tells of."""
    row = AttemptRow(run_id, number_of(attempt.attempt_id), attempt.requirement, attempt.agent_id)
    row.ending = attempt.ending and attempt.ending.value
    row.score = attempt.quality if attempt.has_result and attempt.ending else None
    row.verdict, row.billed = attempt.late_verdict, attempt.cost or 0.0
    row.estimated = 0.0 if attempt.ending else max(attempt.estimate.cost - row.billed, 0.0)
    row.is_priced = attempt.cost is not None or bool(row.spent)
    return row


def _take_charge(row: AttemptRow, charge: _Charge) -> None:
    """A pool's spend is the sum of its charges, so they stand, whatever the records say."""
    if charge.is_in_pool:
        row.billed, row.estimated = charge.billed, charge.estimated
        row.is_priced |= bool(row.spent)
    if charge.has_ended:
        row.ending = row.ending or UNKNOWN
    elif charge.is_live:  # its run has yet to settle it
        row.ending = None
