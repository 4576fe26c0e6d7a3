"""One hard budget for many runs."""

import math
import threading
from collections import OrderedDict, defaultdict
from dataclasses import dataclass
from fractions import Fraction
from typing import Any
from weakref import ref

from ..model import checks
from .budget import Balance, Budget, Spend
from .periods import Period, Span, check_period, day_of
from .protocol import Usage

# So that a copy of a run which repeats an old event is not charged again, a pool remembers what it
# charged for this many attempts: about 40 MB. For an older one it takes the run's word.
_ATTEMPTS_REMEMBERED = 100_000


class BudgetPool:
    """A start reserves its forecast, and actual costs are counted as they are reported.

    It is safe from many threads. With a `period`, the limit holds for each day or month in UTC, by
    the runs' clock, and the figures are those of the latest that a run has reached. `spent` is
    what had gone, in the first of them, before this process began.
    """

    def __init__(self, limit: float, *, spent: float = 0.0, period: Period = None) -> None:
        budget = Budget(checks.amount(limit, "limit"), check_period(period, "period"))
        self._charges = Charges(budget, checks.amount(spent, "spent"))

    @property
    def limit(self) -> float:
        return self._charges.budget.limit

    @property
    def period(self) -> Period:
        return self._charges.budget.period

    @property
    def spent(self) -> float:
        """Actual costs, and estimates for attempts that ended or were forgotten without one."""
        return self._latest().spent

    @property
    def estimated(self) -> float:
        """The part of `spent` for which no actual cost has come."""
        return self._latest().estimated

    @property
    def reserved(self) -> float:
        return self._latest().reserved

    def spent_at(self, at_ms: float) -> float:
        """`spent`, for the period in which this time lies."""
        return self._charges.balance(day_of(checks.signed(at_ms, "at_ms"))).spent

    def _latest(self) -> Balance:
        day = self._charges.latest_day() if self.period else None
        return self._charges.balance(day or 0)

    def __repr__(self) -> str:
        if (name := self._charges.budget.name) is not None:
            return f"journal.pool({name!r}, {self.limit:g}, period={self.period!r})"
        period = f", period={self.period!r}" if self.period else ""
        return f"BudgetPool({self.limit:g}, spent={self.spent:g}{period})"

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError("a BudgetPool cannot be copied, since that would double the budget")


def charges_of(pool: BudgetPool) -> "Charges":
    """For the library's own runs. It is no part of the public interface."""
    return pool._charges


def pool_of(charges: "Charges") -> BudgetPool:
    pool = BudgetPool.__new__(BudgetPool)
    pool._charges = charges
    return pool


@dataclass(eq=False)
class Holder:
    """Each copy of a run keeps this alive. Once none does, what the run holds is released."""


@dataclass(slots=True)
class _PeriodSums:
    """Exact, so that no trace of an estimate is left once the actual cost has come."""

    spent: Fraction = Fraction(0)
    estimated: Fraction = Fraction(0)


class Charges:
    """What a pool has charged to each attempt, and the sums for each period, in memory."""

    def __init__(self, budget: Budget, opening: float = 0.0) -> None:
        self.budget, self.lock = budget, threading.RLock()
        self._opening = opening  # until a run says which period it is
        self._day: int | None = None
        self._sums: defaultdict[Span, _PeriodSums] = defaultdict(_PeriodSums)
        self._known: OrderedDict[str, Usage] = OrderedDict()  # by key, the latest last
        self._live: dict[str, tuple[ref[Holder], Span, Usage]] = {}

    def latest_day(self) -> int | None:
        return self._day

    def reach(self, day: int) -> None:
        """A run's clock has come to this day."""
        with self.lock:
            if self._day is None:
                self._sums[self.budget.span(day)].spent += Fraction(self._opening)
            self._day, self._opening = day if self._day is None else max(day, self._day), 0.0

    def balance(self, day: int) -> Balance:
        span = self.budget.span(day)
        with self.lock:
            self._release_the_forgotten()
            sums = self._sums.get(span) or _PeriodSums()
            live = (usage for _, its_span, usage in self._live.values() if its_span == span)
            return Balance(
                max(float(sums.spent) + self._opening, 0.0),
                max(float(sums.estimated), 0.0),
                math.fsum(usage.reserved for usage in live),
            )

    def drop(self, key: str) -> None:
        """Know nothing more of this attempt. What it has been charged stands."""
        with self.lock:
            self._known.pop(key, None)
            self._live.pop(key, None)

    def settle(self, before: Usage, after: Usage) -> Holder | None:
        """Revise an attempt's charge. While it is live, its run must keep what this returns."""
        with self.lock:
            usage, live = self._revise(before, after), self._live.pop(after.key, None)
            if usage.has_ended:
                return None
            holder = (live and live[0]()) or Holder()
            self._live[usage.key] = ref(holder), self.budget.span(usage.day), usage
            return holder

    def _revise(self, before: Usage, after: Usage) -> Usage:
        known = self._known.pop(after.key, before)
        usage = known.revised(after)
        self._known[usage.key] = usage
        if len(self._known) > _ATTEMPTS_REMEMBERED:
            self._known.popitem(last=False)
        if usage.spend != known.spend:
            sums = self._sums[self.budget.span(usage.day)]
            change = Fraction(usage.spend.estimated) - Fraction(known.spend.estimated)
            sums.estimated += change
            sums.spent += change + Fraction(usage.spend.billed) - Fraction(known.spend.billed)
        return usage

    def _release_the_forgotten(self) -> None:
        """A run that nobody refers to will report nothing, though its agents may be at work."""
        for key in [key for key, (holder, _, _) in self._live.items() if holder() is None]:
            usage = self._live.pop(key)[-1]
            spend = Spend(usage.spend.billed, usage.spend.estimated + usage.reserved)
            self._revise(usage, usage._replace(spend=spend, reserved=0.0))
