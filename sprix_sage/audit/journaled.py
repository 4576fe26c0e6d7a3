"""A router whose learning lives in a journal, so that any number of workers learn as one."""

import threading
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from ..core import Core
from ..learning.snapshot import write_snapshot
from ..learning.update import Update
from ..model import checks
from ..model.agent import Agent
from ..model.errors import NoRouteError
from ..router import SAGERouter, core_of
from ..routing.trace import RoutingTrace
from .evidence import BEFORE_ALL, Change, changes_after
from .journal import Journal
from .records import evidence_record, no_route_record, restore_record, trace_record
from .store import JournalError, StoreError

# Results between snapshots, which a new worker takes about a tenth of a second to learn. With
# more agents than this it is one for each, so that a snapshot never costs more than it saves.
_RESULTS_PER_SNAPSHOT = 1_000


class JournaledRouter(SAGERouter):
    """Appends evidence before it learns it, learns in the journal's order, and records each trace.

    It takes the options of `SAGERouter`. Recording also learns what other workers have recorded.
    """

    def __init__(
        self,
        agents: Iterable[Agent],
        journal: Journal,
        incumbent_id: str | None = None,
        **options: Any,
    ) -> None:
        if not isinstance(journal, Journal):
            checks.refuse("journal", "a Journal", type(journal))
        super().__init__(agents, incumbent_id, **options)
        self._recorder = core_of(self).recorder = _JournalRecorder(journal, core_of(self))

    def sync(self) -> None:
        """Learn what other workers have recorded."""
        self._recorder.sync()


class _JournalRecorder:
    def __init__(self, journal: Journal, core: Core) -> None:
        self._journal, self._core = journal, core
        self._in_order = threading.RLock()  # over the position; routing never waits for it
        self._position = self._snapshot_seen = BEFORE_ALL
        self._results_since_snapshot = 0
        if journal._snapshot_position() is None:  # the first worker's priors become everyone's
            journal._add_snapshot(0, write_snapshot(core.snapshot()))
        self.sync()

    def sync(self) -> None:
        with self._in_order:
            for position, change in changes_after(self._journal, self._position):
                self._follow(position, change)

    def decided(self, trace: RoutingTrace, unexamined: int) -> None:
        self._journal._append(trace_record(trace, unexamined))

    def refused(self, task_id: str, error: NoRouteError) -> None:
        self._journal._append(no_route_record(task_id, error))

    def commit(self, change: Change, key: str | None) -> bool:
        record = evidence_record(change) if isinstance(change, Update) else restore_record(change)
        with self._in_order:
            self._snapshot_if_due()  # first, since nothing may fail once the evidence is in
            position = self._journal._add_evidence(record, key)
            if position is not None and position <= self._position:
                raise JournalError(
                    f"the journal has gone back from position {self._position} to {position}, "
                    "as after a restore from a backup; start a new JournaledRouter"
                )
            if position == self._position + 1:
                self._follow(position, change)
            else:
                with suppress(StoreError):  # the evidence is safe, and the next call learns it
                    self.sync()
        return position is not None

    def _follow(self, position: int, change: Change) -> None:
        self._core.learn(change)
        if isinstance(change, Update):
            self._results_since_snapshot += len(change.lessons) or 1
        else:
            self._snapshot_seen, self._results_since_snapshot = position, 0
        self._position = position

    def _snapshot_if_due(self) -> None:
        if self._results_since_snapshot < max(_RESULTS_PER_SNAPSHOT, len(self._core.roster.agents)):
            return
        newest = self._journal._snapshot_position() or 0
        if newest <= self._snapshot_seen:  # or else another worker has just seen to it
            self._journal._add_snapshot(self._position, write_snapshot(self._core.snapshot()))
        self._snapshot_seen, self._results_since_snapshot = max(newest, self._position), 0
