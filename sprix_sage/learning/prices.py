"""An agent's quotes, corrected by its costs. The same code serves money and time."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from ..model.agent import Agent, Bid, slowdown
from ..model.frozen import EMPTY
from ..model.value import quickly
from ..model.work import Rate, rates_of
from .actuals import NO_ACTUALS, NO_HISTORY, QUOTE_WEIGHT, ActualHistory, Actuals
from .effects import StepKind
from .evidence import Evidence
from .hierarchy import price_on
from .kinds import HISTORY_OF, NO_KINDS, Kind

# Costs are noisy, so until a skill has this many, the agent's other skills make up the number.
_ENOUGH_ACTUALS = 6.0
# A skill has its full say about the agent's other quotes after this many costs, or a wild one. So
# one unlucky cost does not price an agent out of all its other skills.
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
    expected: float | None  # None with neither quote nor costs
    actuals: Actuals  # those behind the forecast
    rate: Rate | None
    is_share: bool  # of a quote for a whole task, rather than a price of the step's own


@dataclass(slots=True)
class Tariff:
    """An agent's usual price: for a whole task, and for a step of some skills."""

    whole: float
    by_step: Mapping[str, Rate]
    ratio: float  # of its costs to its quotes
    wholes: Mapping[str, float] = field(default_factory=dict)  # by skill, where costs differ

    def of(self, skill: str, share: float, steps: int, units: float) -> float:
        rate = self.by_step.get(skill)
        if rate is None:
            return self.wholes.get(skill, self.whole) * share
        return rate.fixed * steps + rate.per_unit * units


class PriceList:
    """A lone cost that may have been wild is set aside for the skills that are `stale`."""

    def __init__(self, agent: Agent, own: Evidence, in_time: bool, stale: Collection[str]) -> None:
        self._agent, self._own, self._in_time = agent, own, in_time
        whole = agent.latency_ms if in_time else agent.cost
        self._whole = None if whole is None else quickly(Rate, (whole, 0.0))
        self._tariff: Tariff | None = None
        self._usual: dict[str, tuple[object, Price]] = {}  # by skill, with what it was for
        self._stretch = slowdown(agent) if in_time else 1.0
        self._histories = own.latencies if in_time else own.costs
        if stale:
            self._histories = {
                s: b for s, b in self._histories.items() if not (s in stale and b.is_doubtful)
            }
        if agent.quotes:
            self._histories = {s: self._as_quoted(b, s) for s, b in self._histories.items()}
        # Each skill has a say about the agent's other quotes, of at most one vote.
        self._says: dict[str, tuple[float, float]] = {}
        self._votes = self._voted = QUOTE_WEIGHT
        for skill, history in self._histories.items():
            ratios = history.ratios_under(self._rate(skill), None)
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
        own_quotes, histories, stretch = self._agent.quotes, self._histories, self._stretch
        whole, ratio, prices = self._whole and self._whole.fixed, self._voted / self._votes, []
        for work, its_kinds in zip(works, kinds):
            rate, quoted, is_share, has_actuals = self._whole, whole, True, work.skill in histories
            if work.skill in own_quotes and (rate := self._rate(work.skill)):
                quoted, is_share = rate.at(work.size), False
            if bids and (bid := bid_for(work, bids)):
                quoted = bid.promised_latency_ms if self._in_time else bid.quoted_cost
                is_share = bid.requirement is None
                has_actuals = has_actuals and histories[work.skill].ratios.weight > 0.0
            if quoted:
                quoted *= stretch * work.share if is_share else stretch
            if has_actuals:
                last = self._usual.get(work.skill)
                if last is None or last[0] != (quoted, work.size, is_share):
                    last = (
                        (quoted, work.size, is_share),
                        self._by_actuals(work, quoted, rate, is_share),
                    )
                    self._usual[work.skill] = last
                prices.append(self._by_kind(work, its_kinds, last[1]) if its_kinds else last[1])
            else:
                expected = quoted and quoted * ratio
                prices.append(Price(quoted or 0.0, expected, NO_ACTUALS, rate, is_share))
        return prices

    def _by_actuals(
        self, work: Work, quoted: float | None, rate: Rate | None, is_share: bool
    ) -> Price:
        history = self._histories[work.skill]
        expected, actuals = history.forecast(quoted, rate, work.size, *self._borrowed(work.skill))
        is_share = is_share and actuals is not history.amounts
        return Price(quoted or 0.0, expected, actuals, rate, is_share)

    def _borrowed(self, skill: str) -> tuple[float, float]:
        """The ratio on the agent's other skills, and its weight beside this skill's own costs."""
        (vote, voted), own = self._says[skill], self._histories[skill].ratios.weight
        elsewhere = max(self._voted - voted, 0.0) / (self._votes - vote)
        return elsewhere, min(self._votes - vote, max(_ENOUGH_ACTUALS - own, QUOTE_WEIGHT))

    def tariff(self) -> Tariff:
        self._tariff = self._tariff or self._new_tariff()
        return self._tariff

    def _new_tariff(self) -> Tariff:
        by_step, wholes, ratio = {}, {}, self._voted / self._votes
        for skill in (*self._agent.quotes, *self._histories):
            history, rate = self._histories.get(skill, NO_HISTORY), self._rate(skill)
            if history.amounts.weight and not (rate and any(rate) and history.ratios.weight):
                by_step[skill] = Rate(history.amounts.mean)
            elif rate and rate is not self._whole:
                factor = self._stretch * history.ratios_under(rate, None).toward(ratio)
                by_step[skill] = Rate(rate.fixed * factor, rate.per_unit * factor)
            elif rate:
                own = history.ratios_under(rate, None).toward(*self._borrowed(skill))
                wholes[skill] = rate.fixed * self._stretch * own
        whole = self._whole.fixed * self._stretch * ratio if self._whole else 0.0
        return Tariff(whole, by_step or EMPTY, ratio, wholes or EMPTY)

    def _rate(self, skill: str) -> Rate | None:
        is_own = skill in self._agent.quotes
        return rates_of(self._agent, skill)[self._in_time] if is_own else self._whole

    def _as_quoted(self, history: ActualHistory, skill: str) -> ActualHistory:
        return history.by_the_step(self._rate(skill)) if skill in self._agent.quotes else history

    def _by_kind(self, work: Work, kinds: Sequence[StepKind], usual: Price) -> Price:
        skill, history_of = work.skill, HISTORY_OF[self._in_time]
        if skill in self._agent.quotes:
            history_of = partial(self._kind_as_quoted, skill)
        own, quote = self._own.by_kind.get(skill, NO_KINDS), (usual.quoted, usual.rate, work.size)
        found = price_on(
            kinds, own, history_of, self._in_time, quote, (usual.expected or 0.0, usual.actuals)
        )
        return Price(usual.quoted, *found, usual.rate, usual.is_share)

    def _kind_as_quoted(self, skill: str, kind: Kind) -> ActualHistory:
        return self._as_quoted(kind.latency if self._in_time else kind.cost, skill)
