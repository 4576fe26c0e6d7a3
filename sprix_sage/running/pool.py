"""One hard budget for many runs, and one run's account with it."""

import math
import threading
from collections import OrderedDict, defaultdict
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple
from weakref import ref

from ..limits.periods import ALWAYS, Period, Span, check_period, day_of, span_of
from ..model import checks
from .attempt import NO_SPEND, Spend
from .ledger import ROUNDING, Ledger

# So that a copy of a run which repeats old news is not charged again, the pool remembers what it
# charged for this many attempts: about 30 MB. For an older one it takes the run's word.
_ATTEMPTS_REMEMBERED = 100_000


class Reservation(NamedTuple):
    left: float  # of the attempt's forecast, after what it has billed
    is_blind: bool  # nothing is known of what the attempt will cost


class Balance(NamedTuple):
    """A pool in one period."""

    spent: float = 0.0
    estimated: float = 0.0
    reserved: float = 0.0
    is_blind: bool = False  # some reservation is


class _Charge(NamedTuple):
    spend: Spend
    has_ended: bool

    def merged(self, news: "_Charge") -> "_Charge":
        """A copy of a run may be behind, so no bill is undone, and no end."""
        if not (self.has_ended or news.has_ended):
            billed = max(self.spend.billed, news.spend.billed)
            return _Charge(Spend(billed, news.spend.estimated), False)
        latest = max(self, news, key=lambda c: (c.spend.billed, c.has_ended, -c.spend.estimated))
        return _Charge(latest.spend, True)


@dataclass(eq=False)
class _Holder:
    """Every copy of the run that holds a reservation keeps this alive."""


@dataclass(slots=True)
class _Sums:
    """Exact, so that no trace of an estimate is left once its bill has come."""

    spent: Fraction = Fraction(0)
    estimated: Fraction = Fraction(0)


class BudgetPool:
    """A start reserves its forecast, and bills are counted as they are reported.

    It is safe from many threads. With a `period`, the limit holds for each day or month in UTC, by
    the runs' clock, and the figures are those of the latest that a run has reached. `spent` is
    what had gone, in the first of them, before this process began.
    """

    def __init__(self, limit: float, *, spent: float = 0.0, period: Period = None) -> None:
        self._limit, self._period = checks.amount(limit, "limit"), check_period(period, "period")
        self._opening = checks.amount(spent, "spent")  # until a run says which period it is
        self._day: int | None = None
        self._lock = threading.RLock()
        self._sums: defaultdict[Span, _Sums] = defaultdict(_Sums)
        self._charges: OrderedDict[str, tuple[Span, _Charge]] = OrderedDict()  # the latest last
        self._held: dict[str, tuple[ref[_Holder], Span, Reservation]] = {}

    @property
    def limit(self) -> float:
        return self._limit

    @property
    def period(self) -> Period:
        return self._period

    @property
    def spent(self) -> float:
        """Bills, and estimates for the attempts that have ended or been forgotten without one."""
        return self._latest().spent

    @property
    def estimated(self) -> float:
        """The part of `spent` for which no bill has come."""
        return self._latest().estimated

    @property
    def reserved(self) -> float:
        return self._latest().reserved

    def spent_at(self, at_ms: float) -> float:
        """`spent`, for the period in which this time lies."""
        return self._balance(span_of(day_of(checks.signed(at_ms, "at_ms")), self._period)).spent

    def _latest(self) -> Balance:
        day = self._latest_day() if self._period else None
        return self._balance(span_of(day or 0, self._period))

    def _latest_day(self) -> int | None:
        return self._day

    def _balance(self, span: Span) -> Balance:
        with self._lock:
            self._charge_the_forgotten()
            sums = self._sums.get(span) or _Sums()
            held = [held for _, its_span, held in self._held.values() if its_span == span]
            return Balance(
                max(float(sums.spent) + self._opening, 0.0),
                max(float(sums.estimated), 0.0),
                math.fsum(reservation.left for reservation in held),
                any(reservation.is_blind for reservation in held),
            )

    def _reach(self, day: int) -> None:
        with self._lock:
            if self._day is None:
                self._sums[span_of(day, self._period)].spent += Fraction(self._opening)
            self._day, self._opening = day if self._day is None else max(day, self._day), 0.0

    def _charge_the_forgotten(self) -> None:
        """A run that nobody refers to will report nothing, though its agents may be at work."""
        for key in [key for key, (holder, _, _) in self._held.items() if holder() is None]:
            _, span, reservation = self._held.pop(key)
            self._charge(key, span, NO_SPEND, _Charge(Spend(0.0, reservation.left), False))

    def _charge(self, key: str, span: Span, before: Spend, news: _Charge) -> tuple[Span, _Charge]:
        """Revise an attempt's charge, and return it as it now stands, with its period."""
        span, known = self._charges.pop(key, (span, _Charge(before, False)))
        charge = known.merged(news)
        self._charges[key], before, after = (span, charge), known.spend, charge.spend
        if len(self._charges) > _ATTEMPTS_REMEMBERED:
            self._charges.popitem(last=False)
        if after != before:
            sums, change = self._sums[span], Fraction(after.estimated) - Fraction(before.estimated)
            sums.estimated += change
            sums.spent += change + Fraction(after.billed) - Fraction(before.billed)
        return span, charge

    def __repr__(self) -> str:
        period = f", period={self._period!r}" if self._period else ""
        return f"BudgetPool({self._limit:g}, spent={self.spent:g}{period})"

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError("a BudgetPool cannot be copied, since that would double the budget")


class Account:
    """One run's dealings with a pool. A key names one attempt among those of all runs."""

    def __init__(self, pool: BudgetPool, ledger: Ledger) -> None:
        self._pool, self._ledger = pool, ledger
        self._holders: dict[str, _Holder] = {}

    # Periods

    def span_at(self, at_ms: float) -> Span:
        return span_of(day_of(at_ms), self._pool.period)

    @property
    def span(self) -> Span:
        return self.span_at(self._ledger.now_ms)

    def tell_time(self) -> None:
        self._pool._reach(day_of(self._ledger.now_ms))

    def renews_for(self, cost: float) -> bool:
        """Whether a next period will come, and could pay for this."""
        return self.span.last < ALWAYS.last and self._fits(0.0, cost)

    # Room

    def balance(self, span: Span) -> Balance:
        return self._pool._balance(span)

    @property
    def unspent(self) -> float:
        return max(self._pool.limit - self.balance(self.span).spent, 0.0)

    def is_overdrawn_at(self, at_ms: float) -> bool:
        """Whether the pool could not honour every reservation of that period."""
        balance = self.balance(self.span_at(at_ms))
        return balance.reserved + balance.spent > self._pool.limit * ROUNDING

    def could_afford(self, cost: float) -> bool:
        """Whether it would fit if nothing else were reserved."""
        return self._fits(self.balance(self.span).spent, cost)

    def has_room(self, wanted: Reservation) -> bool:
        """Work of unknown cost goes one attempt at a time, until a bill shows what it costs."""
        balance = self.balance(self.span)
        if wanted.is_blind and balance.is_blind:
            return False
        return self._fits(balance.spent, balance.reserved + wanted.left)

    def _fits(self, spent: float, cost: float) -> bool:
        """A spent pool starts nothing, since any work may turn out to cost."""
        return spent + cost <= self._pool.limit * ROUNDING and spent * ROUNDING < self._pool.limit

    # Money

    def reserve(self, key: str, wanted: Reservation) -> bool:
        with self._pool._lock:
            if has_room := self.has_room(wanted):
                self._pool._charges.pop(key, None)  # another copy's start, whose charge stands
                self.post(key, self._ledger.now_ms, NO_SPEND, NO_SPEND, wanted)
            return has_room

    def forget(self) -> None:
        self._holders.clear()

    def post(
        self, key: str, began_ms: float, before: Spend, after: Spend, held: Reservation | None
    ) -> None:
        """Set what an attempt is charged, and what it still holds."""
        pool = self._pool
        with pool._lock:
            news = _Charge(after, held is None)
            span, charge = pool._charge(key, self.span_at(began_ms), before, news)
            known = pool._held.pop(key, None)
            if held is None or charge.has_ended:
                self._holders.pop(key, None)
            else:
                self._holders[key] = holder = (known and known[0]()) or _Holder()
                left = max(held.left - (charge.spend.billed - after.billed), 0.0)
                pool._held[key] = ref(holder), span, held._replace(left=left)
