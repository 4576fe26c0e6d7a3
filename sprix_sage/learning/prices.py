"""An agent's quotes, corrected by its bills. The same code serves money and time."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from ..model.agent import Agent, Bid, slowdown
from ..model.frozen import EMPTY
from ..model.value import quickly
from ..model.work import Rate, rates_of
from .bills import NO_BILLING, NO_BILLS, QUOTE_WEIGHT, Billing, Bills
from .effects import StepKind
from .evidence import Evidence
from .hierarchy import price_on
from .kinds import BILLING_OF, NO_KINDS, Kind

# Bills are noisy, so until a skill has this many, the agent's other skills make up the number.
_ENOUGH_BILLS = 6.0
# A skill has its full say about the agent's other quotes after this many bills, or a wild one. So
# one unlucky bill does not price an agent out of all its other skills.
_FULL_SAY = 10.0


@dataclass(slots=True)
class Work:
    """A step, as far as a forecast depends on it."""

    name: str
    skill: str
    share: float  # of the work that a quote for a whole task covers
    size: float | None
    tags: Collection[str]
    words: str | None = None


def bid_for(work: Work, bids: Mapping[str | None, Bid]) -> Bid | None:
    return bids.get(work.name) or bids.get(None)


@dataclass(slots=True)
class Price:
    """One whole step."""

    quoted: float  # 0 if nothing was
    expected: float | None  # None with neither quote nor bills
    bills: Bills  # those behind the forecast
    rate: Rate | None
    is_share: bool  # of a quote for a whole task, rather than a price of the step's own


@dataclass(slots=True)
class Tariff:
    """An agent's usual price: for a whole task, and for a step of some skills."""

    whole: float
    by_step: Mapping[str, Rate]
    ratio: float  # of its bills to its quotes
    wholes: Mapping[str, float] = field(default_factory=dict)  # by skill, where bills differ

    def of(self, skill: str, share: float, steps: int, units: float) -> float:
        rate = self.by_step.get(skill)
        if rate is None:
            return self.wholes.get(skill, self.whole) * share
        return rate.fixed * steps + rate.per_unit * units


class PriceList:
    """A lone bill that may have been wild is set aside for the skills that are `stale`."""

    def __init__(self, agent: Agent, own: Evidence, in_time: bool, stale: Collection[str]) -> None:
        self._agent, self._own, self._in_time = agent, own, in_time
        whole = agent.latency_ms if in_time else agent.cost
        self._whole = None if whole is None else quickly(Rate, (whole, 0.0))
        self._tariff: Tariff | None = None
        self._usual: dict[str, tuple[object, Price]] = {}  # by skill, with what it was for
        self._stretch = slowdown(agent) if in_time else 1.0
        self._billings = own.latencies if in_time else own.costs
        if stale:
            self._billings = {
                s: b for s, b in self._billings.items() if not (s in stale and b.is_doubtful)
            }
        if agent.quotes:
            self._billings = {s: self._as_quoted(b, s) for s, b in self._billings.items()}
        # Each skill has a say about the agent's other quotes, of at most one vote.
        self._says: dict[str, tuple[float, float]] = {}
        self._votes = self._voted = QUOTE_WEIGHT
        for skill, billing in self._billings.items():
            ratios = billing.ratios_under(self._rate(skill), None)
            vote = min(ratios.weight / (1.0 if ratios.is_wild else _FULL_SAY), 1.0)
            self._says[skill] = vote, vote * ratios.mean
            self._votes, self._voted = self._votes + vote, self._voted + vote * ratios.mean

    def prices(
        self,
        works: Iterable[Work],
        kinds: Iterable[Sequence[StepKind]],
        bids: Mapping[str | None, Bid],
    ) -> list[Price]:
        """A bid replaces the agent's standing quote, for its step or else for the whole task."""
        own_quotes, billings, stretch = self._agent.quotes, self._billings, self._stretch
        whole, ratio, prices = self._whole and self._whole.fixed, self._voted / self._votes, []
        for work, its_kinds in zip(works, kinds):
            rate, quoted, is_share, has_bills = self._whole, whole, True, work.skill in billings
            if work.skill in own_quotes and (rate := self._rate(work.skill)):
                quoted, is_share = rate.at(work.size), False
            if bids and (bid := bid_for(work, bids)):
                quoted = bid.promised_latency_ms if self._in_time else bid.quoted_cost
                is_share = bid.requirement is None
                has_bills = has_bills and billings[work.skill].ratios.weight > 0.0
            if quoted:
                quoted *= stretch * work.share if is_share else stretch
            if has_bills:
                last = self._usual.get(work.skill)
                if last is None or last[0] != (quoted, work.size, is_share):
                    last = (
                        (quoted, work.size, is_share),
                        self._by_bills(work, quoted, rate, is_share),
                    )
                    self._usual[work.skill] = last
                prices.append(self._by_kind(work, its_kinds, last[1]) if its_kinds else last[1])
            else:
                expected = quoted and quoted * ratio
                prices.append(Price(quoted or 0.0, expected, NO_BILLS, rate, is_share))
        return prices

    def _by_bills(
        self, work: Work, quoted: float | None, rate: Rate | None, is_share: bool
    ) -> Price:
        billing = self._billings[work.skill]
        expected, bills = billing.forecast(quoted, rate, work.size, *self._borrowed(work.skill))
        is_share = is_share and bills is not billing.amounts
        return Price(quoted or 0.0, expected, bills, rate, is_share)

    def _borrowed(self, skill: str) -> tuple[float, float]:
        """The ratio on the agent's other skills, and its weight beside this skill's own bills."""
        (vote, voted), own = self._says[skill], self._billings[skill].ratios.weight
        elsewhere = max(self._voted - voted, 0.0) / (self._votes - vote)
        return elsewhere, min(self._votes - vote, max(_ENOUGH_BILLS - own, QUOTE_WEIGHT))

    def tariff(self) -> Tariff:
        self._tariff = self._tariff or self._new_tariff()
        return self._tariff

    def _new_tariff(self) -> Tariff:
        by_step, wholes, ratio = {}, {}, self._voted / self._votes
        for skill in (*self._agent.quotes, *self._billings):
            billing, rate = self._billings.get(skill, NO_BILLING), self._rate(skill)
            if billing.amounts.weight and not (rate and any(rate) and billing.ratios.weight):
                by_step[skill] = Rate(billing.amounts.mean)
            elif rate and rate is not self._whole:
                factor = self._stretch * billing.ratios_under(rate, None).toward(ratio)
                by_step[skill] = Rate(rate.fixed * factor, rate.per_unit * factor)
            elif rate:
                own = billing.ratios_under(rate, None).toward(*self._borrowed(skill))
                wholes[skill] = rate.fixed * self._stretch * own
        whole = self._whole.fixed * self._stretch * ratio if self._whole else 0.0
        return Tariff(whole, by_step or EMPTY, ratio, wholes or EMPTY)

    def _rate(self, skill: str) -> Rate | None:
        is_own = skill in self._agent.quotes
        return rates_of(self._agent, skill)[self._in_time] if is_own else self._whole

    def _as_quoted(self, billing: Billing, skill: str) -> Billing:
        return billing.by_the_step(self._rate(skill)) if skill in self._agent.quotes else billing

    def _by_kind(self, work: Work, kinds: Sequence[StepKind], usual: Price) -> Price:
        skill, billing_of = work.skill, BILLING_OF[self._in_time]
        if skill in self._agent.quotes:
            billing_of = partial(self._kind_as_quoted, skill)
        own, quote = self._own.by_kind.get(skill, NO_KINDS), (usual.quoted, usual.rate, work.size)
        found = price_on(
            kinds, own, billing_of, self._in_time, quote, (usual.expected or 0.0, usual.bills)
        )
        return Price(usual.quoted, *found, usual.rate, usual.is_share)

    def _kind_as_quoted(self, skill: str, kind: Kind) -> Billing:
        return self._as_quoted(kind.latency if self._in_time else kind.cost, skill)
