"""One hard budget for many runs."""

import math
import threading
from dataclasses import dataclass
from typing import Any
from weakref import WeakSet

from ..model import checks
from .history import ROUNDING


@dataclass(eq=False)
class Reservation:
    attempt_id: str
    left: float  # of the attempt's forecast, after what it has billed
    is_blind: bool  # nothing is known of what the attempt will cost


class BudgetPool:
    """A start reserves its forecast, and bills are counted as they are reported.

    It is safe from many threads. `spent` is what had gone before this process began.
    """

    def __init__(self, limit: float, *, spent: float = 0.0) -> None:
        self._limit, self._spent = checks.amount(limit, "limit"), checks.amount(spent, "spent")
        self._lock = threading.RLock()
        self._reservations: WeakSet[Reservation] = WeakSet()  # so a forgotten run frees its own

    @property
    def limit(self) -> float:
        return self._limit

    @property
    def spent(self) -> float:
        return self._spent

    @property
    def reserved(self) -> float:
        with self._lock:
            return math.fsum(reservation.left for reservation in self._reservations)

    def __repr__(self) -> str:
        return f"BudgetPool({self._limit:g}, spent={self._spent:g})"

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError("a BudgetPool cannot be copied, since that would double the budget")


class Account:
    """One run's dealings with a pool."""

    def __init__(self, pool: BudgetPool) -> None:
        self._pool = pool
        self._own: dict[str, Reservation] = {}

    @property
    def unspent(self) -> float:
        return max(self._pool.limit - self._pool.spent, 0.0)

    def could_afford(self, cost: float) -> bool:
        """Whether it would fit if nothing else were reserved. Any work may turn out to cost."""
        return self._pool.spent + cost <= self._pool.limit * ROUNDING and self.unspent > 0.0

    def has_room(self, cost: float, is_blind: bool) -> bool:
        """Work of unknown cost goes one attempt at a time, until a bill shows what it costs."""
        pool = self._pool
        with pool._lock:
            if is_blind and any(reservation.is_blind for reservation in pool._reservations):
                return False
            return self.could_afford(pool.reserved + cost)

    def reserve(self, attempt_id: str, cost: float, is_blind: bool) -> bool:
        with self._pool._lock:
            if has_room := self.has_room(cost, is_blind):
                self._own[attempt_id] = Reservation(attempt_id, cost, is_blind)
                self._pool._reservations.add(self._own[attempt_id])
            return has_room

    def adopt(self, attempt_id: str, left: float, is_blind: bool) -> None:
        """Reserve for a restored attempt, unless the pool still does."""
        with self._pool._lock:
            held = self._pool._reservations
            known = (reservation for reservation in held if reservation.attempt_id == attempt_id)
            self._own[attempt_id] = next(known, Reservation(attempt_id, left, is_blind))
            held.add(self._own[attempt_id])

    def charge(self, attempt_id: str, amount: float, has_ended: bool) -> None:
        with self._pool._lock:
            self._pool._spent = max(self._pool.spent + amount, 0.0)
            if reservation := self._own.get(attempt_id):
                reservation.left = max(reservation.left - amount, 0.0)
                if has_ended:
                    self._pool._reservations.discard(self._own.pop(attempt_id))

    def must_stop(self) -> bool:
        """Whether the pool is overdrawn, or would be and this run has used up a reservation."""
        pool = self._pool
        with pool._lock:
            has_overrun = any(not reservation.left for reservation in self._own.values())
            at_stake = pool.spent + (pool.reserved if has_overrun else 0.0)
            return at_stake > pool.limit * ROUNDING
