"""One run's commits: it gathers the run's changes, hands them to the store, and reads the reply.

Only `_commit` and `_read` wait for the database, and only they may run in another thread. They
change nothing of the run, and leave their replies for `take_replies`.
"""

import threading
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import NamedTuple, Protocol

from ..core import Core
from ..model.value import Json
from .changes import (
    AttemptChange,
    ChangeEntry,
    Changes,
    KeyedUpdate,
    Question,
    Receipt,
    RunName,
    RunStore,
    SharedState,
    store_appended_to,
)
from .commands import Command, CommandKind
from .ledger import Ledger
from .shared import JournalLimits

Write = Callable[[], object]


class CommittedRun(Protocol):
    """What a committer needs of its run."""

    @property
    def revision(self) -> int: ...

    @property
    def may_have_another_holder(self) -> bool:
        """Whether it is an unfinished run that was restored, and has yet to act."""

    def save_for_commit(self) -> Json: ...

    def apply_command(self, command: Command) -> None: ...

    def undo_starts(self, attempt_ids: Sequence[str]) -> bool:
        """Whether they are gone without trace. If not, they have ended as never sent."""


class Refresh(NamedTuple):
    """What to read once the changes are stored."""

    question: Question | None = None
    learns: bool = False  # what other workers have recorded
    reads_inbox: bool = False


class Committer:
    def __init__(
        self, store: RunStore, core: Core, ledger: Ledger, limits: JournalLimits, cursor: int
    ) -> None:
        self.store, self._core, self._ledger, self._limits = store, core, ledger, limits
        self.name = RunName(ledger.task.task_id, ledger.run_id)
        self.run: Callable[[], CommittedRun | None] = lambda: None  # a weak reference
        self.entries: list[ChangeEntry] = []
        self.is_attached = False  # whether each commit saves the run
        self.is_unsaved = False
        self.has_own_changes = False  # any that only the run's holder may make
        self.takes_over = False
        self.known_revision, self.inbox_cursor = 0, cursor
        # The run's revision when its last commit was gathered, and the same once that is stored.
        self._gathered_revision = self._saved_revision = -1
        self.stale: Exception | None = None  # why the last such changes were refused
        self._has_applied_commands = False
        self._in_flight: Changes | None = None  # handed out, and not known to be stored
        self._refresh: Refresh | None = None
        self._turn = threading.Lock()  # a thread that was given up on may still be writing
        self._receipt: Receipt | None = None
        self._state: SharedState | None = None
        self._commands: list[tuple[int, Command]] = []

    def is_appended_to_by(self, log: object) -> bool:
        return store_appended_to(log) is self.store

    # What is owed

    def is_due(self) -> bool:
        has_replies = self._state or self._commands
        return bool(self._in_flight or self._refresh or has_replies or self._has_changes())

    def _has_changes(self) -> bool:
        limits = self._limits
        must_save = self.is_attached and self.is_unsaved
        owed = self.entries or limits.settled or limits.allowed_trials
        return bool(owed or must_save or self._has_applied_commands or self.takes_over)

    def uncommitted(self) -> list[ChangeEntry]:
        flying = self._in_flight
        return [*(flying.entries if flying and not self._receipt else ()), *self.entries]

    def unsettled(self) -> tuple[str, ...]:
        flying = self._in_flight.attempts if self._in_flight else []
        ids = {*self._limits.settled, *(change.after.attempt_id for change in flying)}
        return tuple(sorted(each for each in ids if self._ledger.attempts[each].ending))

    def has_saved(self, revision: int) -> bool:
        return revision == self._saved_revision and not self.is_due()

    def note_save(self, revision: int) -> None:
        """The caller has a save of this revision, and may store it without us."""
        self.known_revision = max(self.known_revision, revision)
        if self._in_flight:
            self._in_flight.known_revision = self.known_revision

    def refresh(self, refresh: Refresh) -> None:
        """Add to what the next write reads."""
        if was := self._refresh:
            question = refresh.question or was.question
            learns, reads_inbox = (
                was.learns or refresh.learns,
                was.reads_inbox or refresh.reads_inbox,
            )
            refresh = Refresh(question, learns, reads_inbox)
        self._refresh = refresh

    def see_recent(self, question: Question, within_ms: float) -> bool:
        """Use what another run has just read, if there is that. Many may wait for one thing."""
        if state := self.store.recent_limits(question, within_ms):
            self._limits.see(state)
        return state is not None

    def forget(self) -> None:
        self._in_flight = None

    # Writing

    def next_write(self) -> Write | None:
        if self._in_flight is None and self._has_changes():
            self._in_flight = self._gather()
        return self._write if self._in_flight or self._refresh else None

    def _gather(self) -> Changes:
        limits, ledger, run = self._limits, self._ledger, self.run()
        changes = Changes(self.name, limits.shared_budget, limits.holder, self.entries)
        for attempt_id, (before, after) in limits.settled.items():
            attempt = ledger.attempts[attempt_id]
            weight = ledger.steps[attempt.requirement].weight
            changes.attempts.append(AttemptChange(before, after, attempt, weight))
        changes.reservations, changes.allowed_trials = limits.reserved, limits.allowed_trials
        changes.takes_over = self.takes_over
        changes.is_late = not (self.has_own_changes or self.takes_over or limits.reserved)
        changes.inbox_cursor, changes.known_revision = self.inbox_cursor, self.known_revision
        changes.has_applied_commands = self._has_applied_commands
        # A verdict reaches the holder by its inbox. To save this copy would make the holder stale.
        is_aside = run and run.may_have_another_holder and _has_only_verdicts(changes)
        if self.is_attached and run and not is_aside:
            changes.save = run.save_for_commit()
            self.known_revision, self._gathered_revision = changes.save["revision"], run.revision
        self.entries, self._has_applied_commands = [], False
        limits.settled, limits.reserved, limits.allowed_trials = {}, {}, set()
        self.is_unsaved = self.has_own_changes = self.takes_over = False
        return changes

    def _write(self) -> None:
        with self._turn:
            changes, refresh = self._in_flight, self._refresh
            has_read_inbox = has_learned = False
            if changes and not self._receipt:
                self._receipt = receipt = self._commit(changes)
                has_read_inbox = True
                if self._core.recorder and not receipt.lost_race and _has_evidence(changes):
                    has_learned = self._core.recorder.learn_committed()
            if refresh:
                learns = refresh.learns and not has_learned
                self._read(refresh.question, learns, refresh.reads_inbox and not has_read_inbox)
                if self._refresh is refresh:
                    self._refresh = None

    def _commit(self, changes: Changes) -> Receipt:
        try:
            return self.store.commit(changes)
        except BaseException:
            changes.may_be_stored = True
            raise

    def _read(self, question: Question | None, learns: bool, reads_inbox: bool) -> None:
        if learns and self._core.recorder:
            self._core.recorder.sync()
        if reads_inbox:
            self._commands = [*self.store.read_inbox(self.name, self.inbox_cursor)]
        if question:
            self._state = self.store.read_limits(question)
            self._share_slots(self._state)

    def _share_slots(self, state: SharedState) -> None:
        """Tell the router how full the agents are that have a limit."""
        if self._core.recorder:
            agents, health = self._core.roster.agents, self._core.health
            taken = {
                a: n for a, n in state.slots.items() if (x := agents.get(a)) and x.max_concurrent
            }
            # Another worker may have ended an attempt that an old copy here still counts.
            if in_doubt := health.slots_beyond(taken, agents):
                health.free(self.store.read_ended(in_doubt))
            health.see(taken)

    # Reading the replies

    def take_replies(self) -> bool:
        """Whether there were any."""
        changes, receipt, state, run = self._in_flight, self._receipt, self._state, self.run()
        if not (run and (receipt or state or self._commands)):
            return False
        commands, self._commands = self._commands, []
        if state:
            self._state = None
            self._limits.see(state)
        if changes and receipt:
            self._in_flight = self._receipt = None
            commands = [*commands, *receipt.commands]
            if receipt.lost_race or receipt.stale:
                self._take_refusal(run, changes, receipt.stale)
            elif changes.save:
                self._saved_revision = self._gathered_revision
        for number, command in sorted(commands, key=lambda each: each[0]):
            if number > self.inbox_cursor and not self.stale:
                self.inbox_cursor = number
                self._has_applied_commands |= command.kind is not CommandKind.VERDICT
                run.apply_command(command)
        return True

    def _take_refusal(self, run: CommittedRun, changes: Changes, stale: Exception | None) -> None:
        starts = [
            c.after.attempt_id for c in changes.attempts if c.after.key in changes.reservations
        ]
        if stale:
            # A run that is not attached finds out at its next start, or its next save.
            if changes.reservations or (changes.save and not changes.is_late):
                self.stale = stale
        else:
            self._put_back(changes)
        if starts and run.undo_starts(starts):
            self.entries = list(filter(partial(_is_not_about, starts), self.entries))

    def _put_back(self, changes: Changes) -> None:
        """Nothing of it was stored, so it all goes in the next commit, less its reservations."""
        limits, later = self._limits, self._limits.settled
        limits.settled = {c.after.attempt_id: (c.before, c.after) for c in changes.attempts}
        for before, after in later.values():
            limits.stage(before, after)
        limits.allowed_trials.update(changes.allowed_trials)
        self.entries[:0] = changes.entries
        self.takes_over |= changes.takes_over
        self.is_unsaved = self.has_own_changes = True
        self._has_applied_commands |= changes.has_applied_commands


def _has_only_verdicts(changes: Changes) -> bool:
    has_costs = any(change.before != change.after for change in changes.attempts)
    return changes.is_late and not (has_costs or changes.has_applied_commands)


def _has_evidence(changes: Changes) -> bool:
    return any(isinstance(entry, KeyedUpdate) for entry in changes.entries)


def _is_not_about(attempt_ids: Collection[str], entry: ChangeEntry) -> bool:
    return not (isinstance(entry, dict) and entry.get("attempt_id") in attempt_ids)
