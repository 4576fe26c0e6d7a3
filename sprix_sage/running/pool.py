"""One hard budget for many runs."""

import math
import threading
from collections import OrderedDict
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple
from weakref import ref

from ..model import checks
from .attempt import NO_SPEND, Spend
from .ledger import ROUNDING

# So that a copy of a run which repeats old news is not charged again, the pool remembers what it
# charged for this many attempts: about 30 MB. For an older one it takes the run's word.
_ATTEMPTS_REMEMBERED = 100_000


class Reservation(NamedTuple):
    left: float  # of the attempt's forecast, after what it has billed
    is_blind: bool  # nothing is known of what the attempt will cost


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


class BudgetPool:
    """A start reserves its forecast, and bills are counted as they are reported.

    It is safe from many threads. `spent` is what had gone before this process began.
    """

    def __init__(self, limit: float, *, spent: float = 0.0) -> None:
        self._limit = checks.amount(limit, "limit")
        self._lock = threading.RLock()
        # Exact sums, so that no trace of an estimate is left once its bill has come.
        self._spent, self._estimated = Fraction(checks.amount(spent, "spent")), Fraction(0)
        self._charges: OrderedDict[str, _Charge] = OrderedDict()  # by attempt, the latest last
        self._held: dict[str, tuple[ref[_Holder], Reservation]] = {}

    @property
    def limit(self) -> float:
        return self._limit

    @property
    def spent(self) -> float:
        """Bills, and estimates for the attempts that have ended or been forgotten without one."""
        with self._lock:
            self._charge_the_forgotten()
            return max(float(self._spent), 0.0)

    @property
    def estimated(self) -> float:
        """The part of `spent` for which no bill has come."""
        with self._lock:
            self._charge_the_forgotten()
            return max(float(self._estimated), 0.0)

    @property
    def reserved(self) -> float:
        with self._lock:
            self._charge_the_forgotten()
            return math.fsum(reservation.left for _, reservation in self._held.values())

    def _charge_the_forgotten(self) -> None:
        """A run that nobody refers to will report nothing, though its agents may be at work."""
        for key in [key for key, (holder, _) in self._held.items() if holder() is None]:
            _, reservation = self._held.pop(key)
            self._charge(key, NO_SPEND, _Charge(Spend(0.0, reservation.left), False))

    def _charge(self, key: str, before: Spend, news: _Charge) -> _Charge:
        """Revise an attempt's charge, and return it as it now stands."""
        known = self._charges.pop(key, _Charge(before, False))
        self._charges[key] = charge = known.merged(news)
        before, after = known.spend, charge.spend
        if len(self._charges) > _ATTEMPTS_REMEMBERED:
            self._charges.popitem(last=False)
        if after != before:
            change = Fraction(after.estimated) - Fraction(before.estimated)
            self._estimated += change
            self._spent += change + Fraction(after.billed) - Fraction(before.billed)
        return charge

    def __repr__(self) -> str:
        return f"BudgetPool({self._limit:g}, spent={self.spent:g})"

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError("a BudgetPool cannot be copied, since that would double the budget")


class Account:
    """One run's dealings with a pool. A key names one attempt among those of all runs."""

    def __init__(self, pool: BudgetPool) -> None:
        self._pool = pool
        self._holders: dict[str, _Holder] = {}

    @property
    def unspent(self) -> float:
        return max(self._pool.limit - self._pool.spent, 0.0)

    @property
    def is_overdrawn(self) -> bool:
        """Whether the pool could not honour every reservation."""
        with self._pool._lock:
            return self._pool.reserved + self._pool.spent > self._pool.limit * ROUNDING

    def could_afford(self, cost: float) -> bool:
        """Whether it would fit if nothing else were reserved. Any work may turn out to cost."""
        spent, limit = self._pool.spent, self._pool.limit
        return spent + cost <= limit * ROUNDING and spent * ROUNDING < limit

    def has_room(self, wanted: Reservation) -> bool:
        """Work of unknown cost goes one attempt at a time, until a bill shows what it costs."""
        pool = self._pool
        with pool._lock:
            reserved = pool.reserved
            if wanted.is_blind and any(held.is_blind for _, held in pool._held.values()):
                return False
            return self.could_afford(reserved + wanted.left)

    def reserve(self, key: str, wanted: Reservation) -> bool:
        with self._pool._lock:
            if has_room := self.has_room(wanted):
                self._pool._charges.pop(key, None)  # another copy's start, whose charge stands
                self.post(key, NO_SPEND, NO_SPEND, wanted)
            return has_room

    def post(self, key: str, before: Spend, after: Spend, held: Reservation | None) -> None:
        """Set what an attempt is charged, and what it still holds."""
        pool = self._pool
        with pool._lock:
            charge = pool._charge(key, before, _Charge(after, held is None))
            known = pool._held.pop(key, None)
            if held is None or charge.has_ended:
                self._holders.pop(key, None)
            else:
                self._holders[key] = holder = (known and known[0]()) or _Holder()
                left = max(held.left - (charge.spend.billed - after.billed), 0.0)
                pool._held[key] = ref(holder), held._replace(left=left)
