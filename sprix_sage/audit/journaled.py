"""A router whose learning lives in a journal, so that any number of workers learn as one."""

import threading
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from itertools import islice
from typing import Any

from ..learning.snapshot import Snapshot
from ..learning.update import Update
from ..model import checks
from ..model.agent import Agent, Bid
from ..model.decision import RouteDecision
from ..model.errors import NoRouteError
from ..model.state import ExecutionState
from ..model.task import Task
from ..router import SAGERouter
from ..routing.index import Order
from ..routing.table import Table
from ..routing.trace import RoutingTrace
from .evidence import BEFORE_ALL, Change, changes_after
from .journal import Journal
from .records import Record, evidence_record, no_route_record, restore_record, trace_record
from .store import JournalError, StoreError

# Results between snapshots, which a new worker takes about a tenth of a second to learn. With
# more agents than this it is one for each, so that a snapshot never costs more than it saves.
_RESULTS_PER_SNAPSHOT = 1_000
# `route` accounts for every agent in a roster up to this size, which adds about a millisecond.
_FULL_CENSUS = 500
# In a larger one, the reader of a trace will still ask after the best few claims to each skill.
_CLAIMS_EXAMINED = 3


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
        self._journal = journal
        self._in_order = threading.RLock()  # over the position; routing never waits for it
        self._position = self._snapshot_seen = BEFORE_ALL
        self._results_since_snapshot = 0
        if journal._snapshot_position() is None:  # the first worker's priors become everyone's
            journal._add_snapshot(0, self.export_state())
        self.sync()

    def sync(self) -> None:
        """Learn what other workers have recorded."""
        with self._in_order:
            for position, change in changes_after(self._journal, self._position):
                self._follow(position, change)

    # Deciding

    def route(
        self, task: Task, bids: Iterable[Bid] | None = None, state: ExecutionState | None = None
    ) -> RouteDecision:
        return self._recorded(task, bids, state, self._worth_examining).selected

    def route_with_trace(
        self, task: Task, bids: Iterable[Bid] | None = None, state: ExecutionState | None = None
    ) -> RoutingTrace:
        return self._recorded(task, bids, state, self._everyone)

    def _recorded(
        self,
        task: Task,
        bids: Iterable[Bid] | None,
        state: ExecutionState | None,
        examined: Callable[[Table], Mapping[str, Agent]],
    ) -> RoutingTrace:
        checkpoint, listed_bids = self._read(task, bids, state)
        try:
            trace, unexamined = self._trace(checkpoint, listed_bids, examined)
        except NoRouteError as error:
            self._journal._append(no_route_record(checkpoint.task.task_id, error))
            raise
        self._journal._append(trace_record(trace, unexamined))
        return trace

    def _worth_examining(self, table: Table) -> Mapping[str, Agent]:
        if len(self._roster) <= _FULL_CENSUS:
            return self._everyone(table)
        checkpoint = table.checkpoint
        involved = {checkpoint.owner, *table.rows, *checkpoint.active, *checkpoint.holders}
        involved.update(checkpoint.state.failed_agents, *(step.barred for step in table.steps))
        for step, *_ in checkpoint.by_skill.values():
            best = islice(self._index.ranked(step, (), Order.CLAIM), _CLAIMS_EXAMINED)
            involved.update(listing.agent_id for listing in best)
        return {name: self._roster[name] for name in filter(None, involved) if name in self._roster}

    # Learning

    def _teach(self, update: Update, key: str | None) -> None:
        self._commit(update, evidence_record(update), key)

    def _restore(self, snapshot: Snapshot) -> None:
        self._commit(snapshot, restore_record(snapshot), None)

    def _commit(self, change: Change, record: Record, key: str | None) -> None:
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

    def _follow(self, position: int, change: Change) -> None:
        if isinstance(change, Update):
            super()._teach(change, None)
            self._results_since_snapshot += len(change.lessons) or 1
        else:
            super()._restore(change)
            self._snapshot_seen, self._results_since_snapshot = position, 0
        self._position = position

    def _snapshot_if_due(self) -> None:
        if self._results_since_snapshot < max(_RESULTS_PER_SNAPSHOT, len(self._roster)):
            return
        newest = self._journal._snapshot_position() or 0
        if newest <= self._snapshot_seen:  # or else another worker has just seen to it
            self._journal._add_snapshot(self._position, self.export_state())
        self._snapshot_seen, self._results_since_snapshot = max(newest, self._position), 0
