"""Seats and money that all the workers of a journal share, as one run deals with them.

A run does no I/O, so each look, ask and post waits in its outbox. It plans by what it last saw,
and starts only what the journal has granted.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Protocol

from ..core import Core
from ..limits.health import Occupancy
from ..limits.periods import Period, Span
from ..model.errors import InputError
from .attempt import Spend
from .ledger import Ledger
from .outbox import Outbox
from .pool import Account, Balance, BudgetPool, Reservation


class RunName(NamedTuple):
    task_id: str
    run_id: str


@dataclass(eq=False)
class Hold:
    """An attempt's seat and reservation. Once no run refers to it, it counts as forgotten."""

    key: str
    run: RunName
    agent_id: str
    seats: int | None  # the agent's limit, if it has one
    expected_ms: float
    pool: "SharedPool | None"
    day: int
    wanted: Reservation
    is_granted: bool | None = None  # None until the journal has answered
    may_be_stored: bool = False  # an ask that raised may have committed all the same

    @property
    def is_shared(self) -> bool:
        return self.seats is not None or self.pool is not None

    def serves_for(self, other: "Hold") -> bool:
        """Whether a start that a new decision wants can have this one, which is for its step."""
        terms, wanted = (self.seats, self.day, self.wanted.is_blind), other.wanted
        is_enough = self.pool is None or wanted.left <= self.wanted.left
        is_alike = terms == (other.seats, other.day, wanted.is_blind)
        return self.is_granted is not False and is_alike and is_enough


class Posting(NamedTuple):
    hold: Hold
    before: Spend
    after: Spend
    held: Reservation | None  # None once the attempt has ended
    is_seated: bool

    def changes(self, last: "Posting") -> bool:
        has_new_money = (self.after, self.held) != (last.after, last.held)
        return self.is_seated != last.is_seated or (has_new_money and self.hold.pool is not None)


class Holds(Protocol):
    """The journal's side. Each call is one transaction, and may be repeated."""

    journal_id: str
    has_seats: bool  # this worker has dealt in them

    def take(self, hold: Hold) -> bool:
        """Both the seat and the reservation, or neither."""

    def give_back(self, hold: Hold) -> None: ...

    def post(self, postings: Sequence[Posting]) -> None: ...

    def take_over(self, run: RunName, postings: Sequence[Posting]) -> None:
        """Post all of a restored run's attempts, and forget any others that it had begun."""

    def seats(self, waiting_for: Collection[str], may_be_recent: bool) -> Mapping[str, Occupancy]:
        """What is taken at each agent. Saying what it waits for gets this worker its turn."""

    def balance(self, pool: str, span: Span, may_be_recent: bool = False) -> Balance: ...

    def latest_day(self, pool: str) -> int | None: ...


class SharedPool(BudgetPool):
    """A pool whose money is in a journal. Reading one of its figures asks the database."""

    def __init__(self, holds: Holds, name: str, limit: float, period: Period) -> None:
        super().__init__(limit, period=period)
        self.holds, self.name = holds, name

    def _latest_day(self) -> int | None:
        days = super()._latest_day(), self.holds.latest_day(self.name)
        return max((day for day in days if day is not None), default=None)

    def _balance(self, span: Span) -> Balance:
        return self.holds.balance(self.name, span)

    def __repr__(self) -> str:
        return f"journal.pool({self.name!r}, {self.limit:g}, period={self.period!r})"


class _SharedAccount(Account):
    """It answers from the last look. The money itself moves with the holds."""

    def __init__(self, pool: SharedPool, ledger: Ledger) -> None:
        super().__init__(pool, ledger)
        self.seen: Mapping[Span, Balance] = {}

    def balance(self, span: Span) -> Balance:
        return self.seen.get(span, Balance())

    def reserve(self, key: str, wanted: Reservation) -> bool:
        return self.has_room(wanted)

    def post(
        self, key: str, began_ms: float, before: Spend, after: Spend, held: Reservation | None
    ) -> None:
        """Its run's `Sharing` does it."""


class Sharing:
    """With no journal it shares nothing, and only opens the run's account."""

    def __init__(self, core: Core, ledger: Ledger, outbox: Outbox, pool: BudgetPool | None) -> None:
        self._traffic, self._recorder, self._outbox = core.traffic, core.recorder, outbox
        self.run = RunName(ledger.task.task_id, ledger.run_id)
        self.pool = pool if isinstance(pool, SharedPool) else None
        self._account = _SharedAccount(self.pool, ledger) if self.pool else None
        self.account = self._account or (Account(pool, ledger) if pool else None)
        holds: Holds | None = getattr(core.recorder, "holds", None)
        if holds and self.pool and holds.journal_id != self.pool.holds.journal_id:
            raise InputError(
                f"the pool {self.pool.name!r} is of another journal than the router, "
                "so a seat and its money could not be taken together"
            )
        self.shares_seats = holds is not None
        self._holds = holds or (self.pool and self.pool.holds)

    @property
    def has_journal(self) -> bool:
        return bool(self._holds)

    def look(
        self, waiting_for: Collection[str], times_ms: Collection[float], is_routine: bool
    ) -> None:
        """See the seats, the pool in the periods of these times, and what others have learned."""
        # On an event loop many runs may be waiting, and one look serves them all.
        may_be_recent = self._outbox.defers and is_routine

        def look() -> None:
            if self._recorder and not is_routine:  # or a start would reserve an old price
                self._recorder.sync()
            self._look(waiting_for, times_ms, may_be_recent)

        self._outbox.put_off(look)

    def ask(self, hold: Hold, now_ms: float) -> None:
        def take(holds: Holds) -> None:
            is_granted = holds.take(hold)
            if not is_granted:
                self._look((), [now_ms], may_be_recent=False)
            hold.is_granted = is_granted

        if self._holds and hold.is_shared:
            self._outbox.put_off(partial(take, self._holds))
        else:
            hold.is_granted = True

    def give_back(self, hold: Hold) -> None:
        if self._holds and hold.is_granted is not False:
            self._outbox.put_off(partial(self._holds.give_back, hold))

    def post(self, posting: Posting) -> None:
        if self._holds:
            self._outbox.put_off(partial(self._holds.post, [posting]))

    def take_over(self, postings: Sequence[Posting]) -> None:
        if self._holds:
            self._outbox.put_off(partial(self._holds.take_over, self.run, postings))

    def _look(
        self, waiting_for: Collection[str], times_ms: Collection[float], may_be_recent: bool
    ) -> None:
        holds, pool, account = self._holds, self.pool, self._account
        if holds and self.shares_seats and holds.has_seats:
            self._traffic.see(holds.seats(waiting_for, may_be_recent))
        if holds and pool and account:
            spans = set(map(account.span_at, times_ms))
            seen = {span: holds.balance(pool.name, span, may_be_recent) for span in spans}
            account.seen = {**account.seen, **seen}
