"""Whether a pool can pay. Every back end decides that by the rules here."""

from typing import NamedTuple

from ..model import checks
from .periods import ALWAYS, Period, Span, span_of

# Sums of costs are off in their last digits, which must not put a run or a pool over its limit.
ROUNDING = 1.0 + 1e-9


class Spend(NamedTuple):
    """Money that was reported, and money that is thought to have gone besides."""

    billed: float
    estimated: float

    @property
    def total(self) -> float:
        return min(self.billed + self.estimated, checks.MAX_AMOUNT)


NO_SPEND = Spend(0.0, 0.0)


class Balance(NamedTuple):
    """A pool in one period."""

    spent: float = 0.0
    estimated: float = 0.0  # the part of `spent` for which no actual cost has come
    reserved: float = 0.0


class Budget(NamedTuple):
    """A pool's terms. Only a pool that a journal keeps has a name."""

    limit: float
    period: Period = None
    name: str | None = None

    def span(self, day: int) -> Span:
        return span_of(day, self.period)

    @property
    def most_committed(self) -> float:
        """What is spent and reserved may come to this."""
        return self.limit * ROUNDING

    @property
    def exhausted_at(self) -> float:
        """A pool that has spent this starts nothing, since any work may turn out to cost."""
        return self.limit / ROUNDING

    def has_room(self, balance: Balance, cost: float) -> bool:
        """Whether a start may reserve `cost` now."""
        committed = balance.spent + balance.reserved + cost
        return balance.spent < self.exhausted_at and committed <= self.most_committed

    def could_pay(self, balance: Balance, cost: float) -> bool:
        """Whether it could once the present reservations are gone. If so, a run waits for that."""
        return self.has_room(Balance(balance.spent), cost)

    def renews_for(self, day: int, cost: float) -> bool:
        """Whether a next period will come, and could pay for this."""
        return self.span(day).last < ALWAYS.last and self.has_room(Balance(), cost)

    def is_overdrawn(self, balance: Balance) -> bool:
        """Whether it could not honour every reservation."""
        return balance.spent + balance.reserved > self.most_committed
