"""What a run owes: actions to its caller, records to its log, and evidence to its router.

All of it waits here until it has been handed over, so an error on the way loses nothing.
"""

import threading
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Annotated, Any, NamedTuple

from ..core import Core
from ..learning.update import Update
from ..model.fields import JsonData
from ..model.value import Value, nested
from .actions import Action, Cancel, Start

Log = Callable[[dict[str, Any]], object]
Write = Callable[[], object]


def _check_action(value: Any, field: str) -> Action:
    cancels = isinstance(value, Cancel) or (isinstance(value, Mapping) and "reason" in value)
    return nested(Cancel)(value, field) if cancels else nested(Start)(value, field)


@dataclass(frozen=True, slots=True)
class SavedOutbox(Value):
    actions: tuple[Annotated[Action, _check_action], ...] = ()
    updates: Mapping[str, Update] = field(default_factory=dict)  # by key
    records: tuple[JsonData, ...] = ()


class _Item(NamedTuple):
    write: Write
    is_slow: bool  # it may wait for a disk or a network
    record: dict[str, Any] | None = None
    update: tuple[str, Update] | None = None


class Outbox:
    def __init__(self, saved: SavedOutbox, core: Core, log: Log | None) -> None:
        self._core, self._log = core, log
        self.actions = list(saved.actions)
        self.deliveries = 0
        self.defers = False  # slow writes are left for `next_slow_write`
        self._items: deque[_Item] = deque()
        self._turn, self._is_writing = threading.RLock(), False
        self._unlogged = () if log else saved.records  # kept for a later run that has a log
        for record in saved.records:
            self.note(record)
        for key, update in saved.updates.items():
            self.teach(key, update)

    def saved(self) -> SavedOutbox:
        items = tuple(self._items)
        records = (*self._unlogged, *(item.record for item in items if item.record))
        updates = dict(item.update for item in items if item.update)
        return SavedOutbox(tuple(self.actions), updates, records)

    @property
    def is_logging(self) -> bool:
        return self._log is not None

    def note(self, record: dict[str, Any]) -> None:
        if self._log is not None:
            is_slow = getattr(self._log, "blocks", False) is True
            self._items.append(_Item(partial(self._log, record), is_slow, record=record))

    def teach(self, key: str, update: Update) -> None:
        write, is_slow = partial(self._core.teach, update, key), self._core.recorder is not None
        self._items.append(_Item(write, is_slow, update=(key, update)))

    def put_off(self, write: Write) -> None:
        self._items.append(_Item(write, is_slow=True))

    def deliver(self) -> bool:
        """Whether nothing is left. If a write raises, the next call begins with it."""
        while self._items and not (self.defers and self._items[0].is_slow):
            if not self._write(self._items[0]):
                break
        return not self._items

    def next_slow_write(self) -> Write | None:
        return None if self.deliver() else partial(self._write, self._items[0])

    def _write(self, item: _Item) -> bool:
        """False within a write, as when a log steers its run. The outer call will do the rest."""
        with self._turn:  # a thread that was given up on may still be at this item
            if self._is_writing:
                return False
            if self._items and self._items[0] is item:
                try:
                    self._is_writing = True
                    item.write()
                finally:
                    self._is_writing = False
                self._items.popleft()
                self.deliveries += 1
            return True

    @property
    def unsent(self) -> list[str]:
        """The attempts whose `Start` the caller has not yet been given."""
        return [action.attempt_id for action in self.actions if isinstance(action, Start)]

    def withdraw(self, attempt_id: str) -> bool:
        """Take back a `Start` that the caller has not yet been given, if there is one."""
        count = len(self.actions)
        self.actions = [action for action in self.actions if action.attempt_id != attempt_id]
        return len(self.actions) < count
