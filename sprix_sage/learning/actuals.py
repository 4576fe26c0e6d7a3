"""What an agent's attempts really took, against its quotes and outright.

An "actual" is one such amount. The same code serves money and time, so "cost" here means either.
"""

import math
from dataclasses import dataclass, replace
from typing import Annotated

from ..model import checks
from ..model.fields import Amount
from ..model.value import Value, amended, builder
from ..model.work import Rate

# A quote counts for less than one real cost, so the first overcharge is felt at once.
QUOTE_WEIGHT = 0.3
# The mean follows about this many costs: enough to quiet noise, few enough to track a price rise.
_MEMORY = 30.0
# A cost this many times the others is cut down to it, unless the next one bears it out.
_WILD = 5.0
# The deviation of log costs until it is measured: most lie within a factor of two of their mean.
UNPROVEN_SPREAD = 0.5
# Even exact costs leave this much doubt.
_LEAST_SPREAD = 0.02
# After a change of quote, the old costs count for no more than this many.
_KEPT_PAST_A_QUOTE = 3.0
# Ratios and amounts of the same costs agree within this factor, though wild ones are cut unalike.
_AGREEMENT = 1.1
# A score or cost with less say than this is left out, since it would only add rounding error.
LEAST_WEIGHT = 1e-9

# The largest amount over the smallest: no real ratio is capped.
_LARGEST_RATIO = checks.MAX_AMOUNT / checks.MIN_AMOUNT
Ratio = Annotated[float, checks.number(0.0, 2 * _LARGEST_RATIO, "a number of at least 0")]
Weight = Annotated[float, checks.number(LEAST_WEIGHT, 1.0, "a number above 0, up to 1")]


def actual_ratio(billed: float, quoted: float) -> float | None:
    return min(billed / quoted, _LARGEST_RATIO) if quoted >= checks.MIN_AMOUNT else None


@dataclass(frozen=True, slots=True)
class Actual(Value):
    """One cost, and how much of a whole one it is worth."""

    ratio: Ratio | None  # to what was quoted, if anything was
    weight: Weight
    amount: Ratio | None = None  # for one whole step
    rate: Rate | None = None  # the agent's standing quote at the time

    def over(self, factor: float) -> "Actual":
        ratio, amount = (x and actual_ratio(x, factor) for x in (self.ratio, self.amount))
        return amended(self, ratio=ratio, amount=amount)


@dataclass(frozen=True, slots=True)
class Actuals(Value):
    """The recent mean of some figures, the last of them, and the deviation of their logs."""

    weight: Amount = 0.0
    mean: Ratio = 1.0
    last: Ratio = 1.0
    spread: Annotated[float, checks.number(_LEAST_SPREAD, _WILD, "a deviation")] = UNPROVEN_SPREAD
    revised: Amount = 0.0  # the weight of older costs revised, less that of new costs since

    def add(self, figure: float, weight: float, plausible: float, is_revised: bool) -> "Actuals":
        """No figure up to `plausible` is wild, whatever the others were."""
        mean, believed, variance = self.mean, figure, self.spread**2
        total = min(self.weight + weight, _MEMORY)
        if self.weight:
            most = _WILD * max(mean, self.last, plausible)
            # If revisions follow nothing but zeros, those were only holding their place.
            believed = figure if is_revised and not most else min(figure, most)
            if self.weight <= 1.0:  # a lone first cost may itself have been the wild one
                mean = min(mean, _WILD * max(figure, plausible))
            low, high = sorted((believed, mean))
            error = math.log(max(low / high, _WILD**-2)) if high else 0.0
            variance += (error * error - variance) * weight / (total + 1.0)
            mean += (believed - mean) * (weight / total)
        else:
            mean = figure
        spread = max(math.sqrt(variance), _LEAST_SPREAD)
        revised = self.revised if is_revised else max(self.revised - weight, 0.0)
        return builder(Actuals)(total, max(mean, 0.0), figure, spread, revised)

    def without(self, figure: float | None, weight: float) -> "Actuals":
        """These costs, less one that has been revised.

        In a heap of revisions, as from an invoice, most are of costs that it has forgotten.
        """
        revised = self.revised + weight * (figure != self.last)
        if figure is None or revised > _MEMORY:
            return self
        if (left := self.weight - weight) < LEAST_WEIGHT:
            return NO_ACTUALS
        mean = self.mean + (self.mean - min(figure, _WILD * self.mean)) * weight / left
        return amended(self, weight=left, mean=max(mean, 0.0), revised=revised)

    @property
    def is_wild(self) -> bool:
        """Whether these ratios are further from 1 than luck could make them."""
        return not 1.0 / _WILD < self.mean < _WILD

    def toward(self, prior: float, weight: float = QUOTE_WEIGHT) -> float:
        return (weight * prior + self.weight * self.mean) / (weight + self.weight)

    def lightened(self, weight: float) -> "Actuals":
        """These costs, counting for no more than `weight`."""
        return (
            self
            if self.weight <= weight
            else replace(self, weight=weight)
            if weight
            else NO_ACTUALS
        )


NO_ACTUALS = Actuals()


@dataclass(frozen=True, slots=True)
class ActualHistory(Value):
    """An agent's costs for some kind of step. The ratios were made under the quote `rate`."""

    ratios: Actuals = NO_ACTUALS
    amounts: Actuals = NO_ACTUALS
    rate: Rate | None = None

    def after(
        self, actual: Actual | None, size: float | None, former: Actual | None = None
    ) -> "ActualHistory":
        """With one more cost, if there is one, in place of any `former` one for the same try."""
        history = self._without(former) if former else self
        return history._with(actual, size, former is not None) if actual else history

    def _with(self, actual: Actual, size: float | None, is_revised: bool) -> "ActualHistory":
        ratios, amounts, rate = self.ratios, self.amounts, self.rate
        if actual.ratio is not None:
            ratios = self.ratios_under(actual.rate, size)
            if actual.rate and not rate:  # made under who knows what quote, perhaps a wild guess
                was_a_guess = ratios.mean > _WILD * max(actual.ratio, 1.0)
                ratios = ratios.lightened(0.0 if was_a_guess else _KEPT_PAST_A_QUOTE)
            ratios = ratios.add(actual.ratio, actual.weight, 1.0, is_revised)
            rate = actual.rate or rate
        if actual.amount is not None:
            amounts = amounts.add(actual.amount, actual.weight, 0.0, is_revised)
        return builder(ActualHistory)(ratios, amounts, rate)

    def _without(self, actual: Actual) -> "ActualHistory":
        ratios = self.ratios.without(actual.ratio, actual.weight)
        return amended(
            self, ratios=ratios, amounts=self.amounts.without(actual.amount, actual.weight)
        )

    def compared(self, actual: Actual, size: float | None) -> tuple[float | None, Actuals]:
        """The cost's figure, and the earlier ones that it is to be compared with."""
        if actual.ratio is None:
            return actual.amount, self.amounts
        return actual.ratio, self.ratios_under(actual.rate, size)

    def ratios_under(self, rate: Rate | None, size: float | None) -> Actuals:
        """The ratios as they would be under another quote.

        A new quote may be a correction, so that costs stay as they were, or a change of price, so
        that they move with it, or simply true. The median of those three forecasts is right in
        each case.
        """
        if rate == self.rate or rate is None or self.rate is None:
            return self.ratios
        old, new, mean = self.rate.at(size), rate.at(size), self.ratios.mean
        if old == new or min(old, new) < checks.MIN_AMOUNT:
            return self.ratios
        _, median, _ = sorted((mean * old / new, mean, 1.0))
        return replace(self.ratios.lightened(_KEPT_PAST_A_QUOTE), mean=median, last=median)

    def by_the_step(self, rate: Rate | None) -> "ActualHistory":
        """These costs under a quote for one step, though some were for a share of a whole task's.

        Ratios to such a share are too high for it, which shows in their passing the costs outright.
        """
        if not (rate and self.amounts.weight and rate.fixed >= checks.MIN_AMOUNT):
            return self
        most, ratios = max(self.amounts.mean / rate.fixed, 1.0), self.ratios_under(rate, None)
        if ratios.mean <= most * _AGREEMENT:
            return self
        return amended(self, ratios=amended(ratios, mean=most), rate=rate)

    @property
    def weight(self) -> float:
        return max(self.ratios.weight, self.amounts.weight)

    @property
    def is_doubtful(self) -> bool:
        """Whether it rests on one cost alone, which passed its quote or had none."""
        return 0.0 < self.weight <= 1.0 and (self.ratios.mean > 1.0 or not self.ratios.weight)

    def forecast(
        self,
        quoted: float | None,
        rate: Rate | None,
        size: float | None,
        prior: float = 1.0,
        prior_weight: float = 0.0,
    ) -> tuple[float, Actuals]:
        """The cost to expect, and the costs behind it. `prior` is a ratio to lean on."""
        if quoted and self.ratios.weight:
            ratios = self.ratios_under(rate, size)
            ratio = ratios.toward(prior, prior_weight) if prior_weight else ratios.mean
            return quoted * ratio, ratios
        return self.amounts.mean if self.amounts.weight else quoted or 0.0, self.amounts

    def lightened(self, weight: float) -> "ActualHistory":
        return ActualHistory(
            self.ratios.lightened(weight), self.amounts.lightened(weight), self.rate
        )


NO_HISTORY = ActualHistory()
