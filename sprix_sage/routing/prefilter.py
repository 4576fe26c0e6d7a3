"""The shortlist: which of the permitted agents are worth estimating and searching."""

import math
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice, zip_longest
from operator import attrgetter
from statistics import median_high, median_low

from ..model import checks
from ..model.agent import slowdown
from ..model.settings import Settings
from .checkpoint import Checkpoint
from .eligibility import allowed_steps, meets
from .index import Index, Listing, Order
from .merit import Merit, Need
from .schedule import slacks
from .utility import Prices, Scales

# Agents read by score for each seat, since the best buy is seldom the very highest score.
_READ_PER_SEAT = 2
# Agents read from each of the other orders.
_READ_BESIDES = 3
# How many unaffordable agents to walk past before settling for the cheapest.
_LONGEST_WALK = 256
# Agents from the head of each need's queue that are tried in teams.
_TRIED_IN_TEAMS = 10
# With no limit, a typical quote counts as half of one. These many top claims say what is typical.
_QUOTES_IN_SCALE, _QUOTES_SAMPLED = 2.0, 8


def binding_limit(index: Index, settings: Settings) -> int | None:
    """The number of seats, or None if there is one for every agent."""
    limit = settings.candidate_limit
    return limit if limit is not None and limit < len(index.listings) else None


class Prefilter:
    """Reads the heads of the index for one decision. It never walks the whole roster."""

    def __init__(self, index: Index, checkpoint: Checkpoint) -> None:
        bids = {agent_id: own for agent_id, own in checkpoint.bids.items() if own}
        self._index, self._checkpoint, self._bids = index, checkpoint, bids
        self._bidders = {
            agent_id: self._as_bid(index.listings[agent_id])
            for agent_id in sorted(bids)
            if agent_id in index.listings
            and meets(index.listings[agent_id].agent, checkpoint.demands)
        }

    def scales(self) -> Scales:
        """What cost and time are shares of: the task's limits, or else typical quotes."""
        limits = self._checkpoint.task.budget, self._checkpoint.task.deadline_ms
        if all(map(_is_scale, limits)):
            return Scales(*limits)
        sample = dict(self._bidders)
        for need in self._needs():
            leaders = islice(self._permitted(need, Order.CLAIM), _QUOTES_SAMPLED)
            sample.update((listing.agent_id, listing) for listing in leaders)
        quotes = [self._declared_quote(listing) for listing in sample.values()]
        cost, latency = (_typical(quote[i] for quote in quotes) for i in range(2))
        return Scales(*(x if _is_scale(x) else y for x, y in zip(limits, (cost, latency))))

    def shortlist(self, settings: Settings, prices: Prices) -> Collection[str]:
        """Those already involved, a candidate for every step, then the best for each in turn."""
        checkpoint, listings = self._checkpoint, self._index.listings
        limit = binding_limit(self._index, settings)
        if limit is None:
            return listings
        involved = {checkpoint.owner, *checkpoint.state.active_agents, *checkpoint.holders}
        seats = {
            agent_id: listings[agent_id]
            for agent_id in involved
            if agent_id in listings and allowed_steps(listings[agent_id].agent, checkpoint)
        }
        needs = self._needs()
        merit = Merit(checkpoint, prices, settings.cost_activation_fraction)
        depth = _READ_PER_SEAT * limit
        queues = [merit.ranked_for(need, self._heads(need, depth, merit)) for need in needs]

        covered = _Coverage(seats.values())
        for need, queue in zip(needs, queues):
            if queue and not covered.serves(need, as_well_as=queue[0]):
                seats[queue[0].agent_id] = covered.add(queue[0])
        for listing in self._deal(needs, queues, merit, settings.max_collaborators):
            if len(seats) >= limit:
                break
            seats[listing.agent_id] = listing
        return seats

    def _needs(self) -> list[Need]:
        """The heaviest first."""
        needs: dict[object, Need] = {}
        steps = self._checkpoint.steps
        for step, slack in zip(steps, slacks(steps)):
            kind = step.demands, step.requirement.minimum
            if kind not in needs:
                needs[kind] = Need(step)
            needs[kind].add(step.share, slack)
        return sorted(needs.values(), key=attrgetter("share"), reverse=True)

    def _permitted(self, need: Need, order: Order) -> Iterator[Listing]:
        return filter(need.admits, self._index.ranked(need.step.demands, order))

    def _heads(self, need: Need, depth: int, merit: Merit) -> Iterable[Listing]:
        """The first few permitted agents in every order, and the bidders."""
        pool, fitting = {}, 0
        for x in islice(self._permitted(need, Order.SCORE), max(depth, _LONGEST_WALK)):
            pool[x.agent_id] = x
            fitting += merit.fits(x, need)
            if fitting == depth:
                break
        for order in (Order.PROVEN, Order.CLAIM, Order.COST, Order.LATENCY, Order.BREADTH):
            for x in islice(self._permitted(need, order), _READ_BESIDES):
                pool[x.agent_id] = x

        def is_viable(listing: Listing) -> bool:
            return need.is_met_by(listing) and merit.fits(listing, need)

        if not any(map(is_viable, pool.values())):  # then only a compromise can meet every limit
            for order in (Order.COST, Order.LATENCY):
                viable = filter(is_viable, islice(self._permitted(need, order), _LONGEST_WALK))
                pool.update((x.agent_id, x) for x in islice(viable, _READ_BESIDES))
        pool.update((i, x) for i, x in self._bidders.items() if need.admits(x))
        return pool.values()

    def _deal(
        self, needs: list[Need], queues: list[list[Listing]], merit: Merit, peers: int
    ) -> Iterator[Listing]:
        """Agents in the order that they are offered a seat."""
        served = [(need, queue) for need, queue in zip(needs, queues) if queue]
        frugal = _cheapest_and_fastest(served, merit)
        yield from chain.from_iterable(frugal[:1])

        pool = {x.agent_id: x for queue in queues for x in queue[:_TRIED_IN_TEAMS]}
        for need in needs:
            pool.update((x.agent_id, x) for x in islice(self._permitted(need, Order.BREADTH), 1))
        pool.update((i, x) for i, x in self._bidders.items() if i in pool)
        solo, *places = merit.teammates(needs, pool.values(), self._owner(), peers)
        yield from (queue[0] for queue in (solo, *places, *queues) if queue)
        for need, queue in served:
            yield from islice((x for x in queue if need.step.skill in x.proven), 1)
        yield from _in_turn([*places, [*chain.from_iterable(frugal[1:])]])
        yield from _in_turn([solo, *queues])

    def _owner(self) -> Listing | None:
        owner = self._checkpoint.owner or ""
        listing = self._bidders.get(owner) or self._index.listings.get(owner)
        return listing if listing and meets(listing.agent, self._checkpoint.demands) else None

    def _declared_quote(self, listing: Listing) -> tuple[float, float]:
        """The agent's cost and time for a whole task, by its bids if it made any."""
        bids = self._bids.get(listing.agent_id)
        if not bids:
            return listing.agent.cost, listing.agent.latency_ms
        if None in bids:
            return bids[None].quoted_cost, bids[None].promised_latency_ms
        checkpoint = self._checkpoint
        weight = math.fsum(checkpoint.requirements[name].weight for name in bids if name)
        whole = checkpoint.total_weight / weight
        return (
            whole * math.fsum(bid.quoted_cost for bid in bids.values()),
            whole * math.fsum(bid.promised_latency_ms for bid in bids.values()),
        )

    def _as_bid(self, listing: Listing) -> Listing:
        cost, latency_ms = self._declared_quote(listing)
        return replace(
            listing,
            cost=cost * listing.cost_ratio,
            latency_ms=latency_ms * slowdown(listing.agent) * listing.latency_ratio,
        )


class _Coverage:
    """The seated agents by skill."""

    def __init__(self, seated: Iterable[Listing]) -> None:
        self._by_skill: dict[str, list[Listing]] = {}
        for listing in seated:
            self.add(listing)

    def add(self, listing: Listing) -> Listing:
        for skill in listing.scores:
            self._by_skill.setdefault(skill, []).append(listing)
        return listing

    def serves(self, need: Need, as_well_as: Listing) -> bool:
        """Whether someone seated may take the steps, and meets their minimum if the other does."""
        return any(
            need.admits(x) and need.is_met_by(x) >= need.is_met_by(as_well_as)
            for x in self._by_skill.get(need.step.skill, ())
        )


def _cheapest_and_fastest(
    served: list[tuple[Need, list[Listing]]], merit: Merit
) -> list[list[Listing]]:
    """For each need, its cheapest agent if the budget binds, and its fastest if time does."""
    cost = sum(queue[0].cost * merit.billed(need) for need, queue in served)
    latency = sum(queue[0].latency_ms * need.share for need, queue in served)
    binding = [attrgetter("cost")] * (cost > merit.budget)
    binding += [attrgetter("latency_ms")] * (latency > merit.deadline)
    able = ([x for x in queue if need.is_met_by(x)] or queue for need, queue in served)
    return [[min(queue, key=figure) for figure in binding] for queue in able]


def _in_turn(queues: list[list[Listing]]) -> Iterator[Listing]:
    return filter(None, chain.from_iterable(zip_longest(*queues)))


def _is_scale(limit: float) -> bool:
    return checks.MIN_AMOUNT <= limit < math.inf


def _typical(quotes: Iterable[float]) -> float:
    """The median. Between two quotes it is geometric, so that the dearer cannot set the scale."""
    priced = [quote for quote in quotes if quote >= checks.MIN_AMOUNT]
    return _QUOTES_IN_SCALE * math.sqrt(median_low(priced) * median_high(priced)) if priced else 1.0
