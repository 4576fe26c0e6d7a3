"""Releasing the attempts that nobody will settle, since their run was dropped or their worker died.

The dropped run was     Its slots and reservations last
----------------------  ------------------------------------------------
never saved             no longer
saved as "waiting"      while its worker lives, since a person may answer
saved as anything else  for `lease_ms`, so that a retry can take it up
"""

import time
from collections import deque
from dataclasses import dataclass, field
from weakref import ref

from ..limits.pool import Holder
from ..running.changes import Changes, RunName
from .attempts import OF_RUN, releasing, run_values
from .tables import Tables

# A worker that was frozen finds its attempts as it left them, unless it was gone for a day.
_GONE_MS = 86_400_000
_GONE = f"FROM sprix_workers WHERE expires_ms < :now - {_GONE_MS}"


@dataclass(slots=True)
class _Holding:
    """One run's live attempts, and the copies of the run that may yet settle them."""

    keys: set[str] = field(default_factory=set)
    copies: list[ref[Holder]] = field(default_factory=list)

    @property
    def is_dropped(self) -> bool:
        return not any(copy() for copy in self.copies)


class Holdings:
    """What it remembers is changed only in the database's turn, apart from `_dropped`."""

    def __init__(self, tables: Tables) -> None:
        self._database, self._lease, self._runs = tables.database, tables.lease, tables.runs
        self._held: dict[RunName, _Holding] = {}
        self._dropped: deque[tuple[RunName, float]] = deque()  # the garbage collector adds to it
        self._due_s: dict[RunName, float] = {}
        self._lease.on_renewal, self._lease.on_tick = self._tidy, tables.inbox.poll

    def note(self, changes: Changes) -> None:
        """Call it before the commit, which may succeed and still raise."""
        run, dropped = changes.run, self._dropped
        holding = self._held.get(run) or _Holding()
        for row in changes.attempts:
            if not row.after.has_ended:
                holding.keys.add(row.after.key)
            elif not changes.may_be_stored:
                holding.keys.discard(row.after.key)
        if not holding.keys:
            self._held.pop(run, None)
        elif not any(copy() is changes.holder for copy in holding.copies):
            self._held[run] = holding
            self._due_s.pop(run, None)
            holding.copies.append(
                ref(changes.holder, lambda _: dropped.append((run, time.monotonic())))
            )

    def note_taken(self, run: RunName) -> None:
        """Until a restored copy of it acts, the run counts as dropped."""
        self._held.setdefault(run, _Holding())
        self._dropped.append((run, time.monotonic()))

    def release_the_forgotten(self) -> None:
        while self._dropped:
            run, dropped_s = self._dropped.popleft()
            if (holding := self._held.get(run)) and holding.is_dropped:
                del self._held[run]
                if (status := self._runs.status_of(run)) != "waiting":
                    self._due_s[run] = dropped_s + (self._lease.lease_ms / 1000 if status else 0)
        for run in [run for run, due_s in self._due_s.items() if due_s <= time.monotonic()]:
            values = run_values(run) | {"me": self._lease.worker}
            statements = releasing(f"{OF_RUN} AND worker = :me", values)
            self._database.transaction(statements, locks_runs=True)
            del self._due_s[run]

    def _tidy(self) -> None:
        self.release_the_forgotten()
        if self._database.query(f"SELECT 1 {_GONE} LIMIT 1"):
            gone = f"worker IN (SELECT worker {_GONE})"
            others = f"DELETE FROM sprix_waiters WHERE {gone}", f"DELETE {_GONE}"
            statements = [*releasing(gone, {}), *((statement, {}) for statement in others)]
            self._database.transaction(statements, locks_runs=True)
