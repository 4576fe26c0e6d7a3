"""When a run should leave an attempt, and what each offer is worth with that cut-off in view.

Leaving is worth the best try by another agent, or nothing if no try is left. Going back from the
last row of a life table, an attempt is continued for as long as the rows ahead are worth more.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ..learning.hardness import CORRELATIONS, with_score
from ..learning.life import Curve, LifePoint
from ..model.work import NO_TRIES
from .checkpoint import Step
from .estimates import Offer
from .utility import Prices

# A cut-off must gain this share of the step's worth. Less is noise, and not worth a cancellation.
_LEAST_GAIN = 0.001
# The next agent is priced as following a failure by one that usually scores this.
_USUAL_FIRST_TRY = 0.5


class Clock(NamedTuple):
    """A life table that foretells scores, as it applies to one offer."""

    curve: Curve
    scale: float  # the step's length, as a multiple of the table's usual
    used: float = 0.0  # by the attempt in flight, on the table's scale
    in_time: bool = True


class _Cut(NamedTuple):
    """Stopping at one row. The last four are shares of running to the end."""

    worth: float
    amount: float = math.inf
    passes: float = 1.0
    failures: float = 1.0
    length: float = 1.0
    other: float = 1.0


class Cutoffs:
    """For one step. `attempts` may yet be paid for, the one in flight among them."""

    def __init__(
        self, step: Step, attempts: int, prices: Prices, may_stop: bool, clocks: Mapping[str, Clock]
    ) -> None:
        self._step, self._attempts, self._prices, self._clocks = step, attempts, prices, clocks
        self._worth, self._may_stop = prices.value * step.share, may_stop
        self._holder = step.holder if step.is_in_flight else None
        self.is_overdue = False  # whether leaving the attempt in flight pays now

    def applied(self, offers: Mapping[str, Offer]) -> dict[str, Offer]:
        """The offers that a cut-off changes."""
        followers, changed = self._followers(offers) if self._attempts > 1 else [], {}
        for agent, clock in self._clocks.items():
            offer, is_holder = offers[agent], agent == self._holder
            next_try = self._next_try(agent, followers)
            if next_try is None and not self._may_stop:
                continue
            leaving = next_try or 0.0
            # With no judge a failure brings no second try, and no chain prices a cut-off's.
            is_chained = next_try is not None and self._step.retries_left > 0
            cut = self._best(offer, clock, leaving, leaving if is_chained else 0.0)
            is_overdue = is_holder and cut.worth < leaving
            self.is_overdue |= is_overdue
            if cut.amount < math.inf and (is_holder or cut.worth > 0.0 or not self._may_stop):
                # Staying past one cut-off gets no credit for the next, which would go the same way.
                if (is_chained or next_try is None) and not is_overdue:
                    offer = _cut_short(offer, cut, clock.in_time)
                cutoff_ms = cut.amount * clock.scale if clock.in_time else None
                changed[agent] = offer._replace(cutoff_ms=cutoff_ms)
        return changed

    def _next_try(self, agent: str, followers: Sequence[tuple[float, str]]) -> float | None:
        """What the try after this agent's would be worth, or None if there would be none."""
        used = 1 if self._holder in (None, agent) else 2  # a move uses up the attempt in flight
        worth = next((worth for worth, other in followers if other != agent), None)
        if worth is None or used >= self._attempts or (worth <= 0.0 and self._may_stop):
            return None
        return worth

    def _followers(self, offers: Mapping[str, Offer]) -> list[tuple[float, str]]:
        """What each agent's try would be worth as the next one, best first."""
        hardness = CORRELATIONS.hardness(with_score(NO_TRIES, 0.0, _USUAL_FIRST_TRY))
        found = []
        for agent, offer in offers.items():
            if agent == self._holder or agent in self._step.attempts:
                continue
            if self._holder is None:  # or else the attempt in flight has shown the hardness
                offer = offer._replace(
                    quality=hardness.quality(offer.quality),
                    cost=offer.cost * hardness.dearness(offer.cost_spread),
                    latency_ms=offer.latency_ms * hardness.dearness(offer.latency_spread),
                )
            if (clock := self._clocks.get(agent)) and self._may_stop:
                worth = self._best(offer, clock, 0.0, 0.0).worth
            else:
                price = self._prices.cost * offer.cost + self._prices.latency * offer.latency_ms
                worth = self._worth * offer.quality - price
            found.append((worth, agent))
        return sorted(found, reverse=True)[:2]

    def _best(self, offer: Offer, clock: Clock, leaving: float, after_failure: float) -> _Cut:
        """The best row to stop at, which may be none."""
        quality, money = offer.quality, self._prices.cost * offer.cost
        time = self._prices.latency * offer.latency_ms
        own_price, other_price = (time, money) if clock.in_time else (money, time)
        passing, failing = self._worth * quality, after_failure * offer.failure
        whole = _Cut(passing + failing - time - money)
        curve = clock.curve if clock.used else clock.curve.on_a_step_of(quality)
        rows = _shares(curve.ahead(clock.used), clock.used, quality)
        best, to_beat = whole, whole.worth + _LEAST_GAIN * self._worth
        # In flight, what is left of a flat price has already been set aside.
        metered = 1.0 if clock.used else clock.curve.metered
        for amount, passes, failures, length in reversed(rows[:-1]):
            other = 1.0 - metered * (1.0 - length)
            going_on = 1.0 - quality * passes - (1.0 - quality) * failures
            worth = passing * passes + failing * failures + leaving * going_on
            worth -= own_price * length + other_price * other
            if worth > to_beat:
                best, to_beat = _Cut(worth, amount, passes, failures, length, other), worth
        return best


def _shares(
    ahead: Sequence[LifePoint], used: float, quality: float
) -> list[tuple[float, float, float, float]]:
    """For each row: its amount, and the shares of passes, failures and length that it covers."""
    all_passes = sum([point.passes for point in ahead]) or 1.0
    all_failures = sum([point.failures for point in ahead]) or 1.0
    rows, passes, failures, length = [], 0.0, 0.0, 0.0
    for amount, passing, failing in ahead:
        length += (amount - used) * max(1.0 - quality * passes - (1.0 - quality) * failures, 0.0)
        passes, failures = passes + passing / all_passes, failures + failing / all_failures
        used = amount
        rows.append((amount, passes, failures, length))
    return [(a, min(p, 1.0), min(f, 1.0), so_far / length) for a, p, f, so_far in rows if length]


def _cut_short(offer: Offer, cut: _Cut, in_time: bool) -> Offer:
    quality = offer.quality * cut.passes
    going_on = 1.0 - quality - (1.0 - offer.quality) * cut.failures
    time, money = (cut.length, cut.other) if in_time else (cut.other, cut.length)
    return offer._replace(
        quality=quality,
        optimism=offer.optimism * cut.passes,
        failure=min(offer.failure * cut.failures + max(going_on, 0.0), 1.0),
        cost=offer.cost * money,
        latency_ms=offer.latency_ms * time,
    )
