"""A router whose learning lives in a journal, so that any number of workers learn as one."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from ..core import Core, DecisionEntry
from ..learning.update import Update
from ..model import checks
from ..model.agent import Agent
from ..router import SAGERouter, core_of
from ..running.changes import StoreOwner, store_of
from .evidence import Cursor
from .journal import Journal, tables_of
from .locks import Turns
from .records import Change, decision_record
from .store import JournalError
from .verdicts import record_verdict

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
        tables_of(journal)  # which checks it
        super().__init__(agents, incumbent_id, **options)
        self.journal = journal
        self._recorder = core_of(self).recorder = _JournalRecorder(journal, core_of(self))

    def upsert_agent(self, agent: Agent) -> None:
        super().upsert_agent(agent)
        tables_of(self.journal).roster.note([agent.agent_id])

    def sync(self) -> None:
        """Learn what other workers have recorded."""
        self._recorder.sync()

    def record_verdict(self, task_id: str, step: str, score: float, *, audit: bool = False) -> bool:
        """Say how a completed step of any worker's run turned out, in place of its judge.

        It is for the latest run of the task that has completed the step. False if that step
        already has a verdict, from here or from `TaskRun.record_verdict`.
        """
        task_id, step = checks.identifier(task_id, "task_id"), checks.identifier(step, "step")
        return self._recorder.record_verdict(
            task_id, step, checks.score(score, "score"), checks.flag(audit, "audit")
        )


class _JournalRecorder(StoreOwner):
    def __init__(self, journal: Journal, core: Core) -> None:
        self._tables = tables = tables_of(journal)
        self._records, self._evidence, self._core = tables.records, tables.evidence, core
        self._run_store = store_of(journal) or checks.refuse("journal", "a Journal", journal)
        self._timeout = tables.database.timeout
        self._in_order = Turns(self._timeout)  # over the rest; routing does not wait for it
        self._cursor: Cursor | None = None  # None whenever the learner may not match a cursor
        self._must_reload = False
        self._snapshot_seen = self._results_since_snapshot = 0
        self._in_order.take(self._start)

    def sync(self) -> None:
        self._in_order.take(self._catch_up)

    def learn_committed(self) -> bool:
        def learn() -> None:
            self._catch_up()
            self._snapshot_if_due()

        try:
            self._in_order.take(learn)
        except JournalError:  # the evidence is safe, and the next call learns it
            return False
        return True

    def record(self, decision: DecisionEntry) -> None:
        def record() -> None:
            if self._must_reload:
                self.sync()
            self._records.add(decision_record(decision))
            self._tables.roster.store()

        self._timeout.during(record)

    def commit(self, change: Change, key: str | None) -> bool:
        return self._commit(lambda: self._evidence.add(change, key))

    def record_verdict(self, task_id: str, step: str, score: float, audit: bool) -> bool:
        return self._commit(lambda: record_verdict(self._tables, task_id, step, score, audit))

    def _commit(self, store: Callable[[], bool]) -> bool:
        def in_order() -> bool:
            # All that can fail comes first, so that a call which raises has stored nothing.
            self._catch_up()
            self._snapshot_if_due()
            is_new = store()
            with suppress(JournalError):  # the evidence is safe, and the next call learns it
                self._catch_up()
            return is_new

        return self._in_order.take(in_order)

    def _start(self) -> None:
        self._evidence.start(self._core.snapshot)
        self._catch_up()
        self._tables.roster.note(self._core.roster.agents)
        self._tables.roster.store(even_if_first_write=True)

    def _catch_up(self) -> None:
        self._tables.roster.store()
        try:
            self._follow()
        except JournalError:
            raise
        except BaseException:
            if self._cursor is None and self._core.recorder:  # it came in the midst of learning
                self._must_reload = True
                with suppress(JournalError):
                    self._follow()
            raise

    def _follow(self) -> None:
        for cursor, change in self._evidence.changes_after(self._cursor):
            self._cursor = None
            self._core.learn(change)
            if isinstance(change, Update):
                self._results_since_snapshot += len(change.lessons) or 1
            else:
                self._snapshot_seen, self._results_since_snapshot = cursor.position, 0
            self._cursor = cursor
        self._must_reload = False

    def _snapshot_if_due(self) -> None:
        enough = max(_RESULTS_PER_SNAPSHOT, len(self._core.roster.agents))
        if self._cursor is None or self._results_since_snapshot < enough:
            return
        if not self._evidence.has_snapshot_after(self._snapshot_seen):  # another worker's
            self._evidence.add_snapshot(self._cursor, self._core.snapshot())
        self._snapshot_seen, self._results_since_snapshot = self._cursor.position, 0
