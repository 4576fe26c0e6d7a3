"""An attempt that is lost is tried again, so a loss costs that retry and not the whole step."""

from collections.abc import Mapping
from typing import NamedTuple

from .estimates import Offer
from .utility import Prices


class LossChance(NamedTuple):
    expected: float
    hoped: float  # less, when it is time to see whether an outage is over


def with_retries(
    offers: Mapping[str, Offer],
    losses: Mapping[str, LossChance],
    fees: Mapping[str, float],
    attempts: int,
    worth: float,
    prices: Prices,
) -> dict[str, Offer]:
    """The offers that may be lost, each with the best try that would follow its loss."""
    # A loss uses up an attempt, which the step may come to need: a quarter of the time if it is one
    # of two, and a ninth if it is one of three. So an agent that always crashes is never first.
    recovered = 1.0 - 1.0 / attempts**2

    def net(agent: str) -> float:
        offer = offers[agent]
        cost, time = offer.cost + fees[agent], offer.latency_ms + offer.wait_ms
        return prices.grid + (worth * offer.quality - (prices.cost * cost + prices.latency * time))

    best = max(offers, key=net)
    if prices.is_money and net(best) <= prices.grid:  # the run would stop
        return {}
    retry, changed = offers[best], {}
    for agent, (expected, hoped) in losses.items():
        offer, rescue = offers[agent], recovered * retry.quality
        quality = min(offer.quality + expected * rescue, 1.0)
        hope = min(offer.quality + offer.optimism + hoped * rescue, 1.0)
        changed[agent] = offer._replace(
            quality=quality,
            optimism=max(hope - quality, 0.0),
            failure=min(offer.failure * (1.0 - expected) + retry.failure * expected, 1.0 - quality),
            retry_cost=hoped * (retry.cost + fees[best] * (agent != best)),
            retry_ms=hoped * retry.latency_ms,
        )
    return changed
