"""Who would follow if an agent's result were judged a failure, and what those tries are worth."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import NamedTuple

from ..learning.hardness import Hardness, threshold_of, with_score
from ..model.value import quickly
from ..model.work import NO_TRIES
from .checkpoint import Checkpoint, Step
from .estimates import Estimates, Offer
from .schedule import paths_around
from .utility import Prices

# Of a longer shortlist only this many are weighed as fallbacks, which keeps the work linear.
_WEIGHED = 16
# A chain ends where a further try is less likely to be needed than this.
_LEAST_NEED = 0.002

Offers = Sequence[tuple[str, Offer]]  # for one step, by agent


class _Spare(NamedTuple):
    """An agent that could follow. The figures are for a whole try, at a step of usual hardness."""

    place: int  # which settles a tie
    agent: str
    offer: Offer
    cost: float
    latency_ms: float
    price: float  # of both
    threshold: tuple[float, float]


class Try(NamedTuple):
    """The figures are for a whole try, given that all before it have failed."""

    spare: _Spare
    need: float  # the chance that it comes to this try
    quality: float
    cost: float
    latency_ms: float


@dataclass(slots=True)
class Chain:
    """The tries that would follow a first one, and what they add to its quality and its price."""

    tries: Sequence[Try]
    rescue: float
    cost: float
    price: float

    @property
    def next_agent(self) -> str:
        return self.tries[0].spare.agent


def chains(
    checkpoint: Checkpoint, estimates: Estimates, offers: Mapping[str, Offers], prices: Prices
) -> dict[str, dict[str, Chain]]:
    """By step and first agent. Each fallback is a candidate for the step: it passed the filter."""
    steps = checkpoint.steps
    if not any(step.retries_left for step in steps):
        return {}
    costs = [min([o.cost for _, o in offers[s.name]], default=0.0) for s in steps]
    times = [min([o.latency_ms for _, o in offers[s.name]], default=0.0) for s in steps]
    spare, found = checkpoint.budget_left - sum(costs), dict[str, dict[str, Chain]]()
    for step, cost, around in zip(steps, costs, paths_around(steps, times)):
        if step.retries_left:
            planner, found[step.name] = _Planner(step, offers[step.name], estimates, prices), {}
            for first, own in offers[step.name]:
                # All that the rest may use, if every other step is as cheap and quick as it can be.
                money = spare + cost - own.cost - estimates.candidates[first].fee
                time_ms = checkpoint.time_left_ms - around - own.wait_ms - own.latency_ms
                if chain := planner.behind(first, own, money, time_ms):
                    found[step.name][first] = chain
    return found


class _Planner:
    def __init__(self, step: Step, offers: Offers, estimates: Estimates, prices: Prices) -> None:
        self._prices, self._worth = prices, prices.value * step.share
        self._grid = prices.grid
        self._hardness = estimates.correlations.hardness
        self._most = 1 if estimates.is_before_chains else step.retries_left
        # A run's move uses up an attempt, so the agent that takes over has one fewer behind it.
        self._moved_from = step.holder if step.is_in_flight and step.attempts_left else None
        self._may_stop = prices.is_money and not estimates.is_before_chains
        spares = []
        for place, (agent, offer) in enumerate(offers):
            # Whoever is at work now could only be next by being moved off the step and back.
            is_spent = agent in step.attempts or (step.is_in_flight and agent == step.holder)
            if offer.remaining and offer.claim >= step.requirement.minimum and not is_spent:
                cost = (offer.cost + offer.retry_cost) / offer.remaining + estimates.candidates[
                    agent
                ].fee
                time = (offer.latency_ms + offer.retry_ms) / offer.remaining
                price = prices.cost * cost + prices.latency * time
                threshold = threshold_of(offer.quality)
                spares.append(quickly(_Spare, (place, agent, offer, cost, time, price, threshold)))
        if len(spares) > _WEIGHED:
            spares.sort(key=lambda s: s.price - self._worth * (s.offer.quality + s.offer.optimism))
            del spares[_WEIGHED:]
        # Ablest first, since no later one can then do better on a hard step than the one before it.
        self._spares = sorted(spares, key=attrgetter("offer.quality"), reverse=True)

    def behind(self, first: str, own: Offer, money: float, time_ms: float) -> Chain | None:
        """Greedily the best next try, each time, and then the same tries in a thriftier order."""
        taken, tries = {first}, list[Try]()
        failed, need = with_score(NO_TRIES, 0.0, own.quality), own.failure
        most = self._most - (self._moved_from not in (None, first))
        while most and (best := self._best(taken, self._hardness(failed), need, money, time_ms)):
            tries.append(best)
            if len(tries) == most or (need := need * _failure_of(best)) < _LEAST_NEED:
                break
            taken.add(best.spare.agent)
            money, time_ms = money - best.spare.cost, time_ms - best.spare.latency_ms
            failed = with_score(failed, 0.0, best.spare.offer.quality)
        if len(tries) < 2:
            return self._summed(tries) if tries else None
        greedy, thrifty = self._summed(tries), sorted(tries, key=self._price_of_a_pass)
        if thrifty == tries:
            return greedy
        other = self._summed(self._in_order(own, [each.spare for each in thrifty]))
        return other if self._gain(other) > self._gain(greedy) else greedy

    def _best(
        self, taken: set[str], hardness: Hardness, need: float, money: float, time_ms: float
    ) -> Try | None:
        prices, worth, grid = self._prices, self._worth, self._grid
        best, to_beat, quality = None, (-math.inf, 0), 1.0
        for spare in self._spares:
            place, agent, offer, cost, latency_ms, price, threshold = spare
            if agent in taken or cost > money or latency_ms > time_ms:
                continue
            # A failure makes no cost smaller, so this is the most that the agent could gain.
            if grid + (worth * (quality + offer.optimism) - price) < to_beat[0]:
                continue
            quality = hardness.quality_from(*threshold)
            if grid + (worth * (quality + offer.optimism) - price) < to_beat[0]:
                continue
            _, _, _, cost, latency_ms = found = _try_of(spare, hardness, need, quality)
            price, hope = prices.cost * cost + prices.latency * latency_ms, quality + offer.optimism
            if self._may_stop and prices.value * hope < price:  # even with the whole task at stake
                continue
            if (rank := (grid + (worth * hope - price), -place)) > to_beat:
                best, to_beat = found, rank
        return best

    def _in_order(self, own: Offer, spares: Iterable[_Spare]) -> list[Try]:
        tries, need, failed, last = [], own.failure, NO_TRIES, own
        for spare in spares:
            failed, last = with_score(failed, 0.0, last.quality), spare.offer
            hardness = self._hardness(failed)
            tries.append(_try_of(spare, hardness, need, hardness.quality_from(*spare.threshold)))
            need *= _failure_of(tries[-1])
        return tries

    def _summed(self, tries: Sequence[Try]) -> Chain:
        prices, rescue, spend, price = self._prices, 0.0, 0.0, 0.0
        for _, need, quality, cost, latency_ms in tries:
            rescue += need * quality
            spend += need * cost
            price += need * (prices.cost * cost + prices.latency * latency_ms)
        return Chain(tries, rescue, spend, price)

    def _gain(self, chain: Chain) -> float:
        return self._grid + (self._worth * chain.rescue - chain.price)

    def _price_of_a_pass(self, each: Try) -> float:
        quality = each.spare.offer.quality
        return self._grid + each.spare.price / quality if quality else math.inf


def _try_of(spare: _Spare, hardness: Hardness, need: float, quality: float) -> Try:
    _, _, offer, cost, latency_ms, _, _ = spare
    cost *= hardness.dearness(offer.cost_spread)
    latency_ms *= hardness.dearness(offer.latency_spread)
    return quickly(Try, (spare, need, quality, cost, latency_ms))


def _failure_of(each: Try) -> float:
    """As much of its shortfall is a judged failure as it would be on a first try."""
    offer = each.spare.offer
    short = 1.0 - offer.quality
    return (1.0 - each.quality) * (offer.failure / short if offer.failure < short else 1.0)
