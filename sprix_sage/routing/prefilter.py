"""The shortlist: which of the permitted agents are worth estimating and searching."""

import math
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice, zip_longest
from operator import attrgetter
from statistics import median_high

from ..model import checks
from ..model.agent import slowdown
from ..model.settings import Settings
from .checkpoint import Bids, Checkpoint, Step
from .eligibility import allowed_steps, may_join, may_take
from .index import Index, Listing, Order
from .utility import Prices, Scales

# Agents read by score for each seat, since the best buy is seldom the very highest score.
_READ_PER_SEAT = 2
# Agents read from each of the other orders.
_READ_BESIDES = 3
# How many unaffordable agents to walk past before settling for the cheapest.
_LONGEST_WALK = 256
# Seats for the agents best at the whole task, since a team is small and a solo plan is cheap.
_ALL_ROUNDERS = 2
# A limit may bind once the best agent alone would use half of it: a team costs more than one.
_SLACK = 2.0
# With no limit, a typical quote counts as half of one. These many top claims say what is typical.
_QUOTES_IN_SCALE, _QUOTES_SAMPLED = 2.0, 8


@dataclass(slots=True)
class _Need:
    """Open steps that the same agents may take."""

    step: Step
    share: float
    permissions: frozenset[str]


class Prefilter:
    """Reads the heads of the index for one decision. It never walks the whole roster."""

    def __init__(self, index: Index, checkpoint: Checkpoint, bids: Bids) -> None:
        self._index, self._checkpoint, self._bids = index, checkpoint, bids
        self._budget = checkpoint.task.budget - checkpoint.state.spent
        self._deadline = checkpoint.task.deadline_ms - checkpoint.state.elapsed_ms
        self._bidders = {
            agent_id: self._as_bid(index.listings[agent_id])
            for agent_id in sorted(bids)
            if agent_id in index.listings and may_join(index.listings[agent_id].agent, checkpoint)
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
        checkpoint, listings, limit = (
            self._checkpoint,
            self._index.listings,
            settings.candidate_limit,
        )
        if limit is None or len(listings) <= limit:
            return listings
        involved = {checkpoint.owner, *checkpoint.state.active_agents, *checkpoint.holders}
        seats = {
            agent_id: listings[agent_id]
            for agent_id in involved
            if agent_id in listings and allowed_steps(listings[agent_id].agent, checkpoint)
        }
        needs = self._needs()
        fee = settings.cost_activation_fraction
        queues = [self._by_merit(need, _READ_PER_SEAT * limit, prices, fee) for need in needs]

        covered = _Coverage(seats.values())
        for need, queue in zip(needs, queues):
            if queue and not covered.serves(need, as_well_as=queue[0]):
                seats[queue[0].agent_id] = covered.add(queue[0])
        for listing in self._deal(needs, queues, prices):
            if len(seats) >= limit:
                break
            seats[listing.agent_id] = listing
        return seats

    def _needs(self) -> list[_Need]:
        """The heaviest first."""
        needs: dict[object, _Need] = {}
        for step in self._checkpoint.steps:
            asks = step.requirement
            kind = step.skill, asks.minimum, asks.permissions, asks.input_modes, asks.output_modes
            if kind not in needs:
                permissions = {*asks.permissions, *self._checkpoint.task.required_permissions}
                needs[kind] = _Need(step, 0.0, frozenset(permissions))
            needs[kind].share += step.share
        return sorted(needs.values(), key=attrgetter("share"), reverse=True)

    def _permitted(self, need: _Need, order: Order) -> Iterator[Listing]:
        ranked = self._index.ranked(need.step, need.permissions, order)
        checkpoint, step = self._checkpoint, need.step
        if not need.permissions and not checkpoint.state.failed_agents:
            return ranked
        return (x for x in ranked if may_join(x.agent, checkpoint) and may_take(x.agent, step))

    def _by_merit(self, need: _Need, depth: int, prices: Prices, fee: float) -> list[Listing]:
        """The heads of every order, ranked by a rough utility of taking just these steps."""
        skill, share, minimum = need.step.skill, need.share, need.step.requirement.minimum
        billed = share + fee * (1.0 - share)
        most_cost, most_latency = self._budget / billed, self._deadline / share

        pool, usable = {}, 0
        for x in islice(self._permitted(need, Order.SCORE), max(depth, _LONGEST_WALK)):
            pool[x.agent_id] = x
            usable += x.cost <= most_cost and x.latency_ms <= most_latency
            if usable == depth:
                break
        for order in (Order.PROVEN, Order.CLAIM, Order.COST, Order.LATENCY, Order.BREADTH):
            for x in islice(self._permitted(need, order), _READ_BESIDES):
                pool[x.agent_id] = x
        pool.update((i, x) for i, x in self._bidders.items() if may_take(x.agent, need.step))

        worth, per_cost, per_ms = prices.value * share, prices.cost * billed, prices.latency * share
        grid = prices.grid
        return sorted(
            pool.values(),
            key=lambda x: (
                x.agent.skills[skill] < minimum,
                x.cost > most_cost or x.latency_ms > most_latency,
                grid + (per_cost * x.cost + per_ms * x.latency_ms - worth * x.scores[skill]),
                x.agent_id,
            ),
        )

    def _deal(
        self, needs: list[_Need], queues: list[list[Listing]], prices: Prices
    ) -> Iterator[Listing]:
        """Agents in the order that they are offered a seat."""
        thrifty = []
        for need, queue in zip(needs, queues):
            able = [x for x in queue if _meets(x, need)] or queue
            for figure, room in (("cost", self._budget), ("latency_ms", self._deadline)):
                if able and getattr(able[0], figure) * self._checkpoint.open_share * _SLACK > room:
                    thrifty.append(min(able, key=attrgetter(figure)))
        yield from thrifty[:2]  # the cheapest and the fastest for the heaviest need, at least
        yield from self._all_rounders(needs, queues, prices)
        rounds = zip_longest(*queues)
        yield from filter(None, next(rounds, ()))
        for need, queue in zip(needs, queues):
            yield from islice((x for x in queue if need.step.skill in x.proven), 1)
        yield from thrifty[2:]
        yield from filter(None, chain.from_iterable(rounds))

    def _all_rounders(
        self, needs: list[_Need], queues: list[list[Listing]], prices: Prices
    ) -> list[Listing]:
        pool = {x.agent_id: x for queue in queues for x in queue}
        shares: dict[str, float] = {}
        for need in needs:
            shares[need.step.skill] = shares.get(need.step.skill, 0.0) + need.share

        def demerit(x: Listing) -> tuple[float, str]:
            skills = shares if len(shares) <= len(x.scores) else x.scores
            score = sum([shares.get(s, 0.0) * x.scores.get(s, 0.0) for s in skills])
            price = prices.cost * x.cost + prices.latency * x.latency_ms
            return prices.grid + (
                price * self._checkpoint.open_share - prices.value * score
            ), x.agent_id

        return sorted(pool.values(), key=demerit)[:_ALL_ROUNDERS]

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

    def serves(self, need: _Need, as_well_as: Listing) -> bool:
        """Whether someone seated may take the steps, and meets their minimum if the other does."""
        return any(
            may_take(x.agent, need.step) and _meets(x, need) >= _meets(as_well_as, need)
            for x in self._by_skill.get(need.step.skill, ())
        )


def _meets(listing: Listing, need: _Need) -> bool:
    return listing.agent.skills[need.step.skill] >= need.step.requirement.minimum


def _is_scale(limit: float) -> bool:
    return checks.MIN_AMOUNT <= limit < math.inf


def _typical(quotes: Iterable[float]) -> float:
    priced = [quote for quote in quotes if quote >= checks.MIN_AMOUNT]
    return _QUOTES_IN_SCALE * median_high(priced) if priced else 1.0
