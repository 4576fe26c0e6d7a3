"""How an agent's bills compare with its quotes, in money or in time."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Annotated

from ..model import checks
from ..model.fields import Amount
from ..model.value import Value, unchecked

# Quotes that nobody has checked tend to be hopeful.
_MARGIN = 0.10
# Bills after which half of the margin is left.
_MARGIN_HALF_LIFE = 5.0
# A quote counts for less than one real bill, so the first overcharge is felt at once.
_QUOTE_WEIGHT = 0.3
# The mean follows about this many bills: enough to quiet noise, few enough to track a price rise.
_MEMORY = 30.0
# A bill this many times the others is cut down to it, unless the next one bears it out.
_WILD = 5.0

UNPROVEN = 1.0 + _MARGIN

# The largest amount over the smallest: no real ratio is capped.
_LARGEST_RATIO = checks.MAX_AMOUNT / checks.MIN_AMOUNT
check_ratio = checks.number(0.0, 2 * _LARGEST_RATIO, "a ratio of at least 0")


def billed_ratio(billed: float | None, quoted: float) -> float | None:
    """None where there is nothing to learn: no bill, or a quote of zero."""
    if billed is None or quoted < checks.MIN_AMOUNT:
        return None
    return min(billed / quoted, _LARGEST_RATIO)


@dataclass(frozen=True, slots=True)
class Bills(Value):
    """The recent mean of billed over quoted, and the last such ratio."""

    weight: Amount = 0.0
    mean: Annotated[float, check_ratio] = 1.0
    last: Annotated[float, check_ratio] = 1.0

    def add(self, ratio: float, weight: float) -> "Bills":
        mean, believed = self.mean, ratio
        if self.weight:
            believed = min(ratio, _WILD * max(mean, self.last, 1.0))
        if self.weight <= 1.0:  # a lone first bill may itself have been the wild one
            mean = min(mean, _WILD * max(ratio, 1.0))
        total = min(self.weight + weight, _MEMORY)
        mean += (believed - mean) * (weight / total)
        return unchecked(Bills, weight=total, mean=max(mean, 0.0), last=ratio)


NO_BILLS = Bills()


def overall_ratio(bills: Iterable[Bills]) -> float:
    """What a quote should be multiplied by, over all of an agent's skills."""
    weight = total = 0.0
    for skill in bills:
        weight += skill.weight
        total += skill.weight * skill.mean
    return _expected(1.0, weight, total, weight)


def ratios(bills: Mapping[str, Bills], skills: Iterable[str]) -> list[float]:
    """What a quote should be multiplied by for each skill. The other skills set the prior."""
    seen = votes = voted = 0.0
    for own in bills.values():
        vote = _vote(own)
        seen, votes, voted = seen + own.weight, votes + vote, voted + vote * own.mean
    expected = []
    for skill in skills:
        own = bills.get(skill, NO_BILLS)
        vote = _vote(own)
        others = max(voted - vote * own.mean, 0.0)
        prior = (_QUOTE_WEIGHT + others) / (_QUOTE_WEIGHT + votes - vote)
        expected.append(_expected(prior, own.weight, own.weight * own.mean, seen))
    return expected


def _vote(bills: Bills) -> float:
    """A skill's say about the agent's other skills: at most one bill's worth."""
    return bills.weight if bills.weight < 1.0 else 1.0


def _expected(prior: float, weight: float, total: float, seen: float) -> float:
    margin = _MARGIN * _MARGIN_HALF_LIFE / (_MARGIN_HALF_LIFE + seen)
    return (_QUOTE_WEIGHT * prior + total) / (_QUOTE_WEIGHT + weight) * (1.0 + margin)
