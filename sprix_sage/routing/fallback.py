"""Who would be next if an agent's result were judged a failure, and what that is worth."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from ..learning.hardness import lagging_score, with_score
from ..model.work import NO_TRIES
from .checkpoint import Checkpoint, Step
from .estimates import Estimates, Offer
from .schedule import paths_around
from .utility import Prices

# Of a longer shortlist only this many are weighed as fallbacks, which keeps the work linear.
_WEIGHED = 16

Offers = Sequence[tuple[str, Offer]]  # for one step, by agent


@dataclass(slots=True)
class Fallback:
    """The figures are for a whole try, given that the first one has failed."""

    agent: str
    chance: float  # that it is needed
    quality: float
    cost: float
    latency_ms: float

    def price(self, prices: Prices) -> float:
        return self.chance * (prices.cost * self.cost + prices.latency * self.latency_ms)


def fallbacks(
    checkpoint: Checkpoint, estimates: Estimates, offers: Mapping[str, Offers], prices: Prices
) -> dict[str, dict[str, Fallback]]:
    """By step and agent. A fallback is a candidate for the step, so it has passed the filter."""
    steps = checkpoint.steps
    if not any(step.retries_left for step in steps):
        return {}
    costs = [min((o.cost for _, o in offers[s.name]), default=0.0) for s in steps]
    times = [min((o.latency_ms for _, o in offers[s.name]), default=0.0) for s in steps]
    spare, found = checkpoint.budget_left - sum(costs), {}
    for step, cost, around in zip(steps, costs, paths_around(steps, times)):
        if step.retries_left:
            # All that the step may use, if every other step is as cheap and quick as it can be.
            room = spare + cost, checkpoint.time_left_ms - around
            found[step.name] = dict(_for_step(step, offers[step.name], room, estimates, prices))
    return found


def _for_step(
    step: Step,
    offers: Offers,
    room: tuple[float, float],
    estimates: Estimates,
    prices: Prices,
) -> Iterator[tuple[str, Fallback]]:
    (budget, time_ms), worth, grid = room, prices.value * step.share, prices.grid

    def gain(quality: float, optimism: float, cost: float, latency_ms: float) -> float:
        return worth * (quality + optimism) - prices.cost * cost - prices.latency * latency_ms

    # Whoever is at work now could only be next by being moved off the step and back.
    able = [
        (agent, offer, offer.cost / offer.remaining, offer.latency_ms / offer.remaining)
        for agent, offer in offers
        if offer.remaining
        and offer.claim >= step.requirement.minimum
        and not (step.is_in_flight and agent == step.holder)
        and agent not in step.attempts
    ]
    if len(able) > _WEIGHED:
        able.sort(key=lambda each: -gain(each[1].quality, each[1].optimism, *each[2:]))
        del able[_WEIGHED:]
    # Ablest first, since no later one can then do better on a hard step than the one before it.
    ranked = [
        (place, agent, offer, cost + estimates.candidates[agent].fee, latency_ms)
        for place, (agent, offer, cost, latency_ms) in enumerate(able)
    ]
    ranked.sort(key=lambda each: -each[2].quality)

    laggard = step.holder if step.name in estimates.lagging else None
    if laggard and step.retries_left == 1:  # a move would be that retry
        offers = [(agent, offer) for agent, offer in offers if agent == laggard]
    for first, own in offers:
        # The offers already count a lag as most of a failure, so only the rest would be news.
        score = lagging_score(own.quality, own.trust) if first == laggard else 0.0
        hardness = estimates.correlations.hardness(with_score(NO_TRIES, score, own.quality))
        best, to_beat, quality = None, (-math.inf, 0), 1.0
        left = budget - own.cost - estimates.candidates[first].fee
        ends_ms = own.wait_ms + own.latency_ms
        for place, agent, offer, cost, latency_ms in ranked:
            if agent == first or cost > left or ends_ms + latency_ms > time_ms:
                continue
            # A failure makes no bill smaller, so this is the most that the agent could gain.
            if grid + gain(quality, offer.optimism, cost, latency_ms) < to_beat[0]:
                continue
            quality = hardness.quality(offer.quality)
            cost *= hardness.dearness(offer.cost_spread)
            latency_ms *= hardness.dearness(offer.latency_spread)
            found = grid + gain(quality, offer.optimism, cost, latency_ms), -place
            if found > to_beat:
                best, to_beat = Fallback(agent, own.failure, quality, cost, latency_ms), found
        if best:
            yield first, best
