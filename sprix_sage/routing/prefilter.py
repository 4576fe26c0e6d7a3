"""The shortlist: which of the permitted agents are worth estimating and searching."""

import math
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from functools import cached_property, partial
from heapq import nlargest
from itertools import chain, islice, zip_longest
from operator import attrgetter
from statistics import median_high, median_low

from ..learning.predictor import Predictor
from ..learning.prices import Tariff
from ..model import checks
from ..model.agent import Agent, slowdown
from ..model.frozen import EMPTY
from ..model.settings import Settings
from .checkpoint import Checkpoint, Step
from .eligibility import allowed_steps, filter_for, meets
from .index import Index, Listing, Order
from .merit import Merit, Need
from .schedule import slacks
from .utility import Prices, Scales

# Agents read by score for each place, since the best buy is seldom the very highest score.
_READ_PER_PLACE = 2
# Agents read from each of the other orders.
_READ_BESIDES = 3
_OTHER_ORDERS = Order.PROVEN, Order.CLAIM, Order.COST, Order.LATENCY, Order.BREADTH
# How many unaffordable agents to walk past before settling for the cheapest.
_LONGEST_WALK = 256
# With a fallback behind it, an agent's quality counts for about this share of its worth.
_FIRST_TRY = 0.2
# Once a skill has this many results, each need gives so many places to those with most promise.
_RESULTS_BEFORE_TRIALS, _TRIALS = 10, 3
# Each kind of step gives so many places to the agents that suit it best.
_SPECIALISTS = 2
# The needs share this many full forecasts to find them with, which bounds the work.
_WEIGHED_FOR_TRIALS = 36
# Agents from the head of each need's queue that are tried in teams.
_TRIED_IN_TEAMS = 10
# With no limit, a typical quote counts as half of one. These many top claims say what is typical.
_QUOTES_IN_SCALE, _PEERS_SAMPLED = 2.0, 8


def binding_limit(index: Index, settings: Settings) -> int | None:
    """The length of the shortlist, or None if it has room for every agent."""
    limit = settings.candidate_limit
    return limit if limit is not None and limit < len(index.listings) else None


class Prefilter:
    """Reads the heads of the index for one decision. It never walks the whole roster."""

    def __init__(self, index: Index, checkpoint: Checkpoint, predictor: Predictor) -> None:
        self._index, self._checkpoint, self._predictor = index, checkpoint, predictor
        self._passed_over: Collection[str] = ()
        self._skips_failing = False
        self._bidders = {
            agent_id: self._as_bid(index.listings[agent_id])
            for agent_id, bids in sorted(checkpoint.bids.items())
            if bids
            and agent_id in index.listings
            and meets(index.listings[agent_id].agent, checkpoint.demands)
        }

    def scales(self, are_priced: bool) -> Scales:
        """What cost and time are shares of: the task's limits, or else typical prices."""
        task, scope = self._checkpoint.task, self._checkpoint.scope
        limits = task.budget, task.deadline_ms
        if all(map(_is_scale, limits)):
            return Scales(task.budget * scope, task.deadline_ms * scope)
        if not are_priced and min(limits) >= checks.MIN_AMOUNT:  # and nothing overruns no limit
            return Scales(*(x * scope if _is_scale(x) else 1.0 for x in limits))
        sample = {agent_id: listing.agent for agent_id, listing in self._bidders.items()}
        for need in self._needs:
            sample.update((agent.agent_id, agent) for agent in self.peers(need.step))
        prices = [self._whole_prices(agent) for agent in sample.values()]
        cost, latency = (_typical(price[i] for price in prices) for i in range(2))
        return Scales(*(x * scope if _is_scale(x) else y for x, y in zip(limits, (cost, latency))))

    def peers(self, step: Step) -> Iterator[Agent]:
        """A few agents that may take the step. Which ones depends on nothing that is learned."""
        ranked = (listing.agent for listing in self._index.ranked(step.demands, Order.CLAIM))
        return islice((agent for agent in ranked if meets(agent, step.demands)), _PEERS_SAMPLED)

    def shortlist(self, settings: Settings, prices: Prices) -> Collection[str]:
        limit = binding_limit(self._index, settings)
        if limit is None:
            return self._index.listings
        chosen = self._choose(limit, settings, prices)
        # The best may all be full, slow or failing, so the best of the others are weighed as well.
        conditions = self._checkpoint.state.conditions
        self._passed_over = {
            agent_id
            for agent_id, now in conditions.items()
            if now.wait_ms or now.health < 1.0 or now.slowness > 1.0
        }
        self._skips_failing = True
        if any(x.is_failing or x.agent_id in self._passed_over for x in chosen.values()):
            chosen |= self._choose(limit, settings, prices)
        return chosen

    def _choose(self, limit: int, settings: Settings, prices: Prices) -> dict[str, Listing]:
        """Those already involved, a candidate for every step, then the best for each in turn."""
        checkpoint, listings = self._checkpoint, self._index.listings
        involved = {checkpoint.owner, *checkpoint.state.active_agents, *checkpoint.holders}
        present = [listings[agent_id].agent for agent_id in involved if agent_id in listings]
        chosen = {agent_id: listings[agent_id] for agent_id in allowed_steps(present, checkpoint)}
        needs, model = self._needs, self._predictor.success_model
        merit = Merit(checkpoint, prices, model, settings.cost_activation_fraction)
        depth = _READ_PER_PLACE * limit
        queues = [merit.ranked_for(need, self._heads(need, depth, merit)) for need in needs]

        covered = _Coverage(chosen.values())
        for need, queue in zip(needs, queues):
            if queue and not covered.serves(need, as_well_as=queue[0]):
                chosen[queue[0].agent_id] = covered.add(queue[0])
        for listing in self._deal(needs, queues, merit, settings.max_collaborators):
            if len(chosen) >= limit:
                break
            chosen[listing.agent_id] = listing
        return chosen

    @cached_property
    def _needs(self) -> list[Need]:
        """The heaviest first."""
        needs: dict[object, Need] = {}
        steps = self._checkpoint.steps
        for step, slack in zip(steps, slacks(steps)):
            kind = step.demands, step.requirement.minimum
            if kind not in needs:
                needs[kind] = Need(step, filter_for(step.demands), {})
            needs[kind].add(step, slack)
        return sorted(needs.values(), key=attrgetter("share"), reverse=True)

    def _permitted(self, need: Need, order: Order) -> Iterator[Listing]:
        allows, passed_over, skips = need.allows, self._passed_over, self._skips_failing
        for x in self._index.ranked(need.step.demands, order):
            if x.agent_id not in passed_over and not (x.is_failing and skips) and allows(x.agent):
                yield x

    def _allowed(self, need: Need, listings: Iterable[Listing | None]) -> Iterator[Listing]:
        """Those that may take the need, among agents that the index has not narrowed down."""
        for x in listings:
            is_open = x and x.agent_id not in self._passed_over
            if x and is_open and meets(x.agent, need.step.demands) and need.is_met_by(x):
                yield x

    def _heads(self, need: Need, depth: int, merit: Merit) -> Collection[Listing]:
        """The first few permitted agents in every order, and the bidders."""
        pool, fitting, longest = {}, 0, max(depth, _LONGEST_WALK)
        for x in islice(self._permitted(need, Order.SCORE), longest):
            pool[x.agent_id] = x
            fitting += merit.fits(x, need)
            if fitting == depth:
                break
        if fitting == depth or len(pool) == longest:  # or else it holds everyone already
            pool |= {x.agent_id: x for x in self._other_heads(need, pool.values(), merit)}
        pool.update((i, x) for i, x in self._bidders.items() if need.allows(x.agent))
        return pool.values()

    def _other_heads(self, need: Need, read: Iterable[Listing], merit: Merit) -> list[Listing]:
        heads: list[Listing] = []
        for order in _OTHER_ORDERS:
            heads += islice(self._permitted(need, order), _READ_BESIDES)

        def is_viable(listing: Listing) -> bool:
            return need.is_met_by(listing) and merit.fits(listing, need)

        if not any(map(is_viable, chain(read, heads))):  # only a compromise can meet every limit
            for order in (Order.COST, Order.LATENCY):
                viable = filter(is_viable, islice(self._permitted(need, order), _LONGEST_WALK))
                heads += islice(viable, _READ_BESIDES)
        return heads

    def _deal(
        self, needs: list[Need], queues: list[list[Listing]], merit: Merit, peers: int
    ) -> Iterator[Listing]:
        """Agents in the order that they are offered a place."""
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
        yield from _in_turn([self._specialists(need, merit) for need, _ in served if need.works])
        yield from _in_turn([self._worth_trying(need, queue, merit) for need, queue in served])
        first_tries = [merit.ranked_for(n, q, _FIRST_TRY) for n, q in served if n.step.retries_left]
        if first_tries:
            yield from _in_turn([*first_tries, *queues])
        yield from _in_turn([*places, [*chain.from_iterable(frugal[1:])]])
        yield from _in_turn([solo, *queues])

    def _specialists(self, need: Need, merit: Merit) -> list[Listing]:
        """Those that claim, or have shown, the most on the steps' tags, sizes and topics."""
        found: list[Listing] = []
        for work in need.works.values():
            ids = [a for kind in self._predictor.kinds_of(work) for a in kind.effects.leaders]
            pool = [*self._allowed(need, map(self._index.listings.get, ids))]
            for tag in sorted(work.tags):
                claimants = islice(self._index.specialists(work.skill, tag), _LONGEST_WALK)
                pool += islice(self._allowed(need, claimants), _READ_BESIDES)
            promise = {
                x.agent_id: merit.at_best(x, need, self._predictor.prospect(x.agent, work)[0])
                for x in pool
            }
            best = nlargest(_SPECIALISTS, promise, key=promise.__getitem__)
            found += map(self._index.listings.__getitem__, best)
        return found

    def _worth_trying(self, need: Need, queue: list[Listing], merit: Merit) -> list[Listing]:
        """The agents that would be best if they were as good as they may well be."""
        if self._predictor.results_seen([need.step.skill]) < _RESULTS_BEFORE_TRIALS:
            return []

        def promise(x: Listing) -> float:
            return merit.at_best(x, need, sum(self._predictor.prospect(x.agent, need.step.work)))

        able, skill = [x for x in queue if need.is_met_by(x)], need.step.skill
        kinds = [x for x in able if skill not in x.proven], [x for x in able if skill in x.proven]
        weighed = max(_WEIGHED_FOR_TRIALS // len(self._needs), 2 * _TRIALS)
        return nlargest(_TRIALS, islice(_in_turn([*kinds]), weighed), key=promise)

    def _owner(self) -> Listing | None:
        owner = self._checkpoint.owner or ""
        listing = self._bidders.get(owner) or self._index.listings.get(owner)
        return listing if listing and meets(listing.agent, self._checkpoint.demands) else None

    def _whole_prices(self, agent: Agent) -> list[float]:
        """The agent's cost and time if it did every step, by its latest costs."""
        checkpoint, bidder = self._checkpoint, self._bidders.get(agent.agent_id)
        tariffs = self._predictor.tariffs(agent)
        if bidder:
            tariffs = self._bid_tariffs(agent, *tariffs)
        needs = [need for need in self._needs if need.step.skill in agent.skills]
        share = sum(need.share for need in needs)
        return [
            sum(t.of(n.step.skill, n.share * checkpoint.scope, n.steps, n.units) for n in needs)
            / share
            if t.by_step and share
            else t.whole * checkpoint.scope
            for t in tariffs
        ]

    def _as_bid(self, listing: Listing) -> Listing:
        cost, latency = self._bid_tariffs(listing.agent, listing.cost, listing.latency)
        return replace(listing, cost=cost, latency=latency)

    def _bid_tariffs(self, agent: Agent, cost: Tariff, latency: Tariff) -> tuple[Tariff, Tariff]:
        """As if the agent had bid for the whole task, at the rate of its bids for steps."""
        checkpoint, bids = self._checkpoint, self._checkpoint.bids[agent.agent_id]
        counted, whole = [bids[None]] if None in bids else list(bids.values()), 1.0
        if None not in bids:
            weight = math.fsum(checkpoint.requirements[name].weight for name in bids if name)
            whole = checkpoint.total_weight / checkpoint.scope / weight
        quoted = whole * math.fsum(bid.quoted_cost for bid in counted)
        promised = whole * math.fsum(bid.promised_latency_ms for bid in counted) * slowdown(agent)
        return (
            Tariff(quoted * cost.ratio, EMPTY, cost.ratio),
            Tariff(promised * latency.ratio, EMPTY, latency.ratio),
        )


class _Coverage:
    """The chosen agents by skill."""

    def __init__(self, chosen: Iterable[Listing]) -> None:
        self._by_skill: dict[str, list[Listing]] = {}
        for listing in chosen:
            self.add(listing)

    def add(self, listing: Listing) -> Listing:
        for skill in listing.scores:
            self._by_skill.setdefault(skill, []).append(listing)
        return listing

    def serves(self, need: Need, as_well_as: Listing) -> bool:
        """Whether someone chosen may take the steps, and meets their minimum if the other does."""
        return any(
            need.allows(x.agent) and need.is_met_by(x) >= need.is_met_by(as_well_as)
            for x in self._by_skill.get(need.step.skill, ())
        )


def _cheapest_and_fastest(
    served: list[tuple[Need, list[Listing]]], merit: Merit
) -> list[list[Listing]]:
    """For each need, its cheapest agent if the budget binds, and its fastest if time does."""
    binding = [
        figure
        for figure, limit in ((merit.cost, merit.budget), (merit.latency, merit.deadline))
        if sum(figure(queue[0], need) for need, queue in served) > limit
    ]
    if not binding:
        return []
    able = ((need, [x for x in queue if need.is_met_by(x)] or queue) for need, queue in served)
    return [[min(queue, key=partial(f, need=need)) for f in binding] for need, queue in able]


def _in_turn(queues: list[list[Listing]]) -> Iterator[Listing]:
    return filter(None, chain.from_iterable(zip_longest(*queues)))


def _is_scale(limit: float) -> bool:
    return checks.MIN_AMOUNT <= limit < math.inf


def _typical(quotes: Iterable[float]) -> float:
    """The median. Between two quotes it is geometric, so that the dearer cannot set the scale."""
    priced = [quote for quote in quotes if quote >= checks.MIN_AMOUNT]
    return _QUOTES_IN_SCALE * math.sqrt(median_low(priced) * median_high(priced)) if priced else 1.0
