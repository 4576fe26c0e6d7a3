"""What a run owes: actions to its caller, records to its log, and changes to its journal.

All of it waits here until it has been handed over, so an error on the way loses nothing. The order
is always the same: the caller's own log, then the commit, then a look at what other workers did.
"""

import threading
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Annotated, Any, NamedTuple, Protocol, runtime_checkable

from ..core import Core
from ..learning.update import Update
from ..model.fields import Id, JsonData
from ..model.value import Json, Value, builder, nested
from .actions import Action, Cancel, Start
from .changes import KeyedUpdate, store_appended_to
from .commits import Committer, Write

Log = Callable[[Json], object]


@runtime_checkable
class Blocking(Protocol):
    """A function with `blocks = True` may wait for a disk, so a driver calls it in a thread."""

    blocks: bool


def is_blocking(function: object) -> bool:
    is_marked = isinstance(function, Blocking) and function.blocks is True
    return is_marked or store_appended_to(function) is not None


def _check_action(value: Any, field: str) -> Action:
    cancels = isinstance(value, Cancel) or (isinstance(value, Mapping) and "reason" in value)
    return nested(Cancel)(value, field) if cancels else nested(Start)(value, field)


@dataclass(frozen=True, slots=True)
class SavedOutbox(Value):
    actions: tuple[Annotated[Action, _check_action], ...] = ()
    updates: Mapping[str, Update] = field(default_factory=dict)  # by key
    records: tuple[JsonData, ...] = ()
    unsettled: tuple[Id, ...] = ()  # ended attempts whose rows the journal may not have
    logs_to_journal: bool = False


class _Owed(NamedTuple):
    write: Write
    is_slow: bool
    entry: Json | KeyedUpdate


class Outbox:
    def __init__(
        self, saved: SavedOutbox, core: Core, log: Log | None, committer: Committer | None
    ) -> None:
        self._core, self.committer = core, committer
        self.actions = list(saved.actions)
        self.deliveries = 0
        self.defers = False  # slow writes are left for `next_slow_write`
        self._logs_to_journal = bool(committer and committer.is_appended_to_by(log))
        self.logged_to_journal = saved.logs_to_journal  # before it was restored
        self._log = None if self._logs_to_journal else log
        self._is_log_slow = self._log is not None and is_blocking(log)
        self._owed: deque[_Owed] = deque()  # to the caller's own log, or to a plain router
        self._turn, self._is_writing = threading.RLock(), False
        self._unlogged = () if log else saved.records  # kept for a later run that has a log
        for record in saved.records:
            self.log(record)
        for key, update in saved.updates.items():
            self.learn(key, update)

    def saved(self, is_being_committed: bool = False) -> SavedOutbox:
        """The save in a commit owes nothing: its actions are given out as soon as it is stored."""
        logs_to_journal = self._logs_to_journal or self.logged_to_journal
        if is_being_committed:
            return builder(SavedOutbox)(records=self._unlogged, logs_to_journal=logs_to_journal)
        own = [each.entry for each in tuple(self._owed)]
        staged = self.committer.uncommitted() if self.committer else []
        logged = staged if self._logs_to_journal else own
        records = (*self._unlogged, *(each for each in logged if isinstance(each, dict)))
        updates = dict(each for each in (*own, *staged) if isinstance(each, KeyedUpdate))
        unsettled = self.committer.unsettled() if self.committer else ()
        return SavedOutbox(tuple(self.actions), updates, records, unsettled, logs_to_journal)

    # Adding to it

    @property
    def is_logging(self) -> bool:
        return self._logs_to_journal or self._log is not None

    def log_to_journal_too(self) -> None:
        if not self._logs_to_journal and self.committer:
            self._logs_to_journal = True
            owed = [each.entry for each in self._owed if isinstance(each.entry, dict)]
            self.committer.entries[:0] = [*self._unlogged, *owed]
            self._unlogged = ()

    def log(self, record: Json, to_journal: bool = True) -> None:
        if self.committer and self._logs_to_journal and to_journal:
            self.committer.entries.append(dict(record) if self._log else record)
        if self._log is not None:
            self._owed.append(_Owed(partial(self._log, record), self._is_log_slow, record))

    def learn(self, key: str, update: Update) -> None:
        keyed = KeyedUpdate(key, update)
        if self.committer and self._core.recorder:
            self.committer.entries.append(keyed)
        else:
            self._owed.append(_Owed(partial(self._core.learn, update), False, keyed))

    # Handing it over

    def deliver(self) -> bool:
        """Whether nothing is left. If a write raises, the next call begins with it."""
        if self.defers:
            return self._write_quick_ones() and not (self.committer and self.committer.is_due())
        while not self._is_writing and (write := self.next_slow_write()):
            write()
        return not self._is_writing

    def next_slow_write(self) -> Write | None:
        """A call that may wait, and may be made in any thread. None if nothing is left."""
        while self._write_quick_ones():
            if not self.committer:
                return None
            if not self.committer.take_replies():  # which may have left more for the log
                return self.committer.next_write()
        return partial(self._write, self._owed[0]) if self._owed else None

    def _write_quick_ones(self) -> bool:
        """Whether that was all of them."""
        while self._owed and not self._owed[0].is_slow:
            if not self._write(self._owed[0]):
                break
        return not self._owed

    def _write(self, owed: _Owed) -> bool:
        """False within a write, as when a log steers its run. The outer call will do the rest."""
        with self._turn:  # a thread that was given up on may still be at this one
            if self._is_writing:
                return False
            if self._owed and self._owed[0] is owed:
                try:
                    self._is_writing = True
                    owed.write()
                finally:
                    self._is_writing = False
                self._owed.popleft()
                self.deliveries += 1
            return True

    # Actions

    @property
    def unsent(self) -> list[str]:
        """The attempts whose `Start` the caller has not yet been given."""
        return [action.attempt_id for action in self.actions if isinstance(action, Start)]

    def withdraw(self, attempt_id: str) -> bool:
        """Take back a `Start` that the caller has not yet been given, if there is one."""
        count = len(self.actions)
        self.actions = [action for action in self.actions if action.attempt_id != attempt_id]
        return len(self.actions) < count
