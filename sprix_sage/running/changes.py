"""What passes between a run and the journal that stores it.

    event -> TaskRun -> Changes -> store.commit(changes) -> Receipt -> actions

A run does no I/O. It gathers all that an event changed, and a store commits that in one
transaction. The run gives its caller no action until the commit has succeeded.
"""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..core import DecisionEntry
from ..learning.update import Update
from ..limits.budget import Balance, Budget
from ..limits.health import Occupancy
from ..limits.periods import Span
from ..limits.pool import Holder
from ..limits.protocol import Usage
from ..model.frozen import EMPTY
from ..model.value import Json
from .attempt import Attempt
from .commands import Command


class RunName(NamedTuple):
    task_id: str
    run_id: str


class KeyedUpdate(NamedTuple):
    """Evidence, and the key by which a journal takes it once from any copy of the run."""

    key: str
    update: Update

    @property
    def is_late(self) -> bool:
        """Whether it revises what was learned, which any copy of the run may do."""
        example = self.update.example
        revises_outcome = example is not None and example.former_success is not None
        return revises_outcome or any(each.is_revision for each in self.update.lessons)


# A log record, a piece of evidence, or a decision's trace.
ChangeEntry = Json | KeyedUpdate | DecisionEntry


class AttemptChange(NamedTuple):
    before: Usage  # as it was last committed
    after: Usage
    attempt: Attempt
    weight: float  # of its step


@dataclass(slots=True)
class Changes:
    """All that one transaction stores of a run."""

    run: RunName
    budget: Budget | None  # of its pool, if the journal keeps that
    holder: Holder  # the journal releases the run's attempts once nothing refers to this
    entries: list[ChangeEntry] = field(default_factory=list)  # in the order that they happened
    attempts: list[AttemptChange] = field(default_factory=list)
    # The attempts that are to start, by key, each with its agent's `max_concurrent`.
    reservations: Mapping[str, int | None] = field(default_factory=dict)
    allowed_trials: Collection[str] = ()  # agents
    takes_over: bool = False  # a restored run acts for the first time
    is_late: bool = False  # it has only later costs and verdicts, which any copy may bring
    save: Json | None = None  # the whole run, if it is attached to the journal
    known_revision: int = 0  # no save that this copy has made or come from is later
    inbox_cursor: int = 0  # the number of the last command that the run has applied
    has_applied_commands: bool = False
    may_be_stored: bool = False  # an earlier try raised, perhaps after its commit


class Receipt(NamedTuple):
    """How a commit went."""

    commands: Sequence[tuple[int, Command]] = ()  # from the run's inbox, each with its number
    lost_race: bool = False  # another worker took the room first, and nothing was stored
    stale: Exception | None = None  # another worker has the run: only the late part was stored


class Question(NamedTuple):
    """What a run needs to know of the shared limits."""

    pool: str | None
    spans: tuple[Span, ...]
    waiting_for: tuple[str, ...] = ()  # agents. Saying so gets this worker its turn at them.


class SharedState(NamedTuple):
    slots: Mapping[str, Occupancy] = EMPTY  # by agent
    balances: Mapping[Span, Balance] = EMPTY
    trials: Mapping[str, bool] = EMPTY  # as in a `View`
    disabled: Collection[str] = ()


class RunStore(ABC):
    """A journal, as runs use it. Each call may be repeated, and may come from any thread."""

    journal_id: str

    @abstractmethod
    def commit(self, changes: Changes) -> Receipt:
        """Store all of the changes, or none."""

    @abstractmethod
    def read_limits(self, question: Question) -> SharedState: ...

    @abstractmethod
    def read_inbox(self, run: RunName, cursor: int) -> Sequence[tuple[int, Command]]: ...

    @abstractmethod
    def read_ended(self, keys: Collection[str]) -> Collection[str]:
        """Those of these attempts that have ended."""

    # These two answer from memory, so that an idle run costs its journal nothing.

    @abstractmethod
    def recent_limits(self, question: Question, within_ms: float) -> SharedState | None:
        """What another run of this worker was told, no longer ago than this."""

    @abstractmethod
    def has_commands_for(self, run: RunName) -> bool:
        """Whether the worker's last look at all its inboxes found any for this run."""


class StoreOwner:
    """A journal, or its router's recorder, or one of its pools: a run finds the store here."""

    _run_store: RunStore


def store_of(thing: object) -> RunStore | None:
    return thing._run_store if isinstance(thing, StoreOwner) else None


def store_appended_to(log: object) -> RunStore | None:
    """The store of the journal whose `append` this is."""
    is_append = inspect.ismethod(log) and log.__name__ == "append"
    return store_of(log.__self__) if inspect.ismethod(log) and is_append else None


class StoredRun(Json):
    """A save as a journal gave it out. The run that is restored from it is attached again."""

    store: RunStore

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)
