"""The roster, kept sorted by skill so that a decision reads only the first few agents."""

import heapq
from bisect import bisect_left, insort
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, fields
from enum import Enum
from itertools import islice
from math import fsum
from operator import attrgetter

from ..learning.predictor import Standing
from ..learning.prices import Tariff
from ..model.agent import Agent
from .checkpoint import Demands
from .eligibility import modes_suit

# Sorting one agent takes about as long as stepping past this many.
_STEPS_PER_SORTED = 8

Modes = tuple[Collection[str], Collection[str]]


@dataclass(slots=True)
class Listing:
    """An agent, with the figures that it is sorted by."""

    agent: Agent
    agent_id: str
    scores: Mapping[str, float]
    proven: Collection[str]
    cost: Tariff
    latency: Tariff
    is_failing: bool
    narrowness: float  # minus the sum of its claims
    log_odds: dict[str, float]  # of its scores, each worked out when a shortlist first needs it

    @classmethod
    def of(cls, agent: Agent, standing: Standing) -> "Listing":
        return cls(agent, agent.agent_id, *standing, -fsum(agent.skills.values()), {})


class Order(Enum):
    """The ways in which the agents of a skill are sorted, best first and then by id."""

    SCORE = "score"  # as corrected by the agent's own record
    PROVEN = "proven"  # the same, of agents with results alone, whom untried claims cannot bury
    CLAIM = "claim"  # as declared, which is what a step's minimum tests
    COST = "cost"
    LATENCY = "latency"
    BREADTH = "narrowness"  # a generalist can make a small team possible

    __hash__ = object.__hash__  # Enum's own is slow

    def figure(self, skill: str) -> Callable[[Listing], float]:
        if self is Order.CLAIM:
            return lambda listing: -listing.agent.skills[skill]
        if self in _BY_SCORE:
            return lambda listing: -listing.scores[skill]
        if self is Order.COST:
            return lambda listing: listing.cost.of(skill, 1.0, 1, 0.0)
        if self is Order.LATENCY:
            return lambda listing: listing.latency.of(skill, 1.0, 1, 0.0)
        return attrgetter(self.value)

    def key(self, skill: str) -> Callable[[Listing], tuple[float, str]]:
        if self in _BY_SCORE:  # in one call, since every result moves an agent in these
            return lambda listing: (-listing.scores[skill], listing.agent_id)
        figure = self.figure(skill)
        return lambda listing: (figure(listing), listing.agent_id)

    def lists(self, listing: Listing, skill: str) -> bool:
        return skill in listing.proven or self is not Order.PROVEN


_ALL_ORDERS = tuple(Order)
_BY_SCORE = Order.SCORE, Order.PROVEN

_Shelf = dict[Order, list[Listing]]  # the agents that share a skill and its media types


class Index:
    """The available agents. An update costs a few bisections for each of the agent's skills."""

    def __init__(self, listings: Iterable[Listing]) -> None:
        available = [listing for listing in listings if listing.agent.availability]
        available.sort(key=attrgetter("agent_id"))
        self.listings = {listing.agent_id: listing for listing in available}
        self._holders: dict[str, set[str]] = {}
        self._shelves: dict[str, dict[Modes, _Shelf]] = {}
        # By skill and tag: minus each claim, with its agent's id, so that the best come first.
        self._specialists: dict[tuple[str, str], list[tuple[float, str]]] = {}

        groups: dict[tuple[str, Modes], list[Listing]] = {}
        for listing in available:
            self._grant(listing.agent)
            for specialty, entry in _specialties(listing.agent):
                self._specialists.setdefault(specialty, []).append(entry)
            for place in _places(listing.agent):
                groups.setdefault(place, []).append(listing)
        for entries in self._specialists.values():
            entries.sort()
        for (skill, modes), group in groups.items():
            proven = [listing for listing in group if skill in listing.proven]
            self._shelves.setdefault(skill, {})[modes] = {
                order: sorted(proven if order is Order.PROVEN else group, key=order.figure(skill))
                for order in Order
            }

    def ranked(self, demands: Demands, order: Order) -> Iterator[Listing]:
        """The agents that list the step's skill and suit its modes, and may hold the permissions.

        This only narrows the search. The filter decides who may take a step.
        """
        skill, permissions = demands.skill or "", demands.permissions
        rows = []
        for (reads, writes), shelf in self._shelves.get(skill, {}).items():
            if modes_suit(reads, writes, demands):
                rows.append(shelf[order])
        everyone = iter(rows[0] if len(rows) == 1 else heapq.merge(*rows, key=order.key(skill)))
        if not permissions:
            return everyone
        holders = min((self._holders.get(name, ()) for name in permissions), key=len)
        return self._among(holders, everyone, skill, order)

    def specialists(self, skill: str, tag: str) -> Iterator[Listing]:
        """The agents that list the skill and claim the tag, highest claim first."""
        return (self.listings[name] for _, name in self._specialists.get((skill, tag), ()))

    def _among(
        self, holders: Collection[str], everyone: Iterator[Listing], skill: str, order: Order
    ) -> Iterator[Listing]:
        """Walk past those who lack a permission, until sorting its holders would be quicker."""
        seen = set()
        for listing in islice(everyone, _STEPS_PER_SORTED * len(holders)):
            if listing.agent_id in holders:
                seen.add(listing.agent_id)
                yield listing
        if next(everyone, None):
            rest = (self.listings[agent_id] for agent_id in holders if agent_id not in seen)
            listed = [x for x in rest if skill in x.scores and order.lists(x, skill)]
            yield from sorted(listed, key=order.key(skill))

    def add(self, listing: Listing) -> None:
        if listing.agent.availability:
            self.listings[listing.agent_id] = listing
            self._grant(listing.agent)
            for skill, modes in _places(listing.agent):
                shelves = self._shelves.setdefault(skill, {})
                shelves.setdefault(modes, {order: [] for order in Order})
            self._insert(listing, _ALL_ORDERS)
            for specialty, entry in _specialties(listing.agent):
                insort(self._specialists.setdefault(specialty, []), entry)

    def remove(self, agent_id: str) -> None:
        listing = self.listings.pop(agent_id, None)
        if listing is None:
            return
        self._delete(listing, _ALL_ORDERS)
        for specialty, entry in _specialties(listing.agent):
            entries = self._specialists[specialty]
            del entries[bisect_left(entries, entry)]
            if not entries:
                del self._specialists[specialty]
        for name in listing.agent.permissions:
            self._holders[name].remove(agent_id)
            if not self._holders[name]:
                del self._holders[name]
        for skill, modes in _places(listing.agent):
            if not self._shelves[skill][modes][Order.CLAIM]:
                del self._shelves[skill][modes]
            if not self._shelves[skill]:
                del self._shelves[skill]

    def revise(self, fresh: Listing) -> None:
        """Move an agent whose record has changed, though its claims have not."""
        listing = self.listings.get(fresh.agent_id)
        if listing is not None:
            orders = [*_BY_SCORE]
            orders += [Order.COST] * (fresh.cost != listing.cost)
            orders += [Order.LATENCY] * (fresh.latency != listing.latency)
            self._delete(listing, orders)
            for field in fields(Listing):  # in place, since the other orders hold it too
                setattr(listing, field.name, getattr(fresh, field.name))
            self._insert(listing, orders)

    def _grant(self, agent: Agent) -> None:
        for name in agent.permissions:
            self._holders.setdefault(name, set()).add(agent.agent_id)

    def _insert(self, listing: Listing, orders: Iterable[Order]) -> None:
        for row, key in self._rows(listing, orders):
            insort(row, listing, key=key)

    def _delete(self, listing: Listing, orders: Iterable[Order]) -> None:
        for row, key in self._rows(listing, orders):
            del row[bisect_left(row, key(listing), key=key)]

    def _rows(
        self, listing: Listing, orders: Iterable[Order]
    ) -> Iterator[tuple[list[Listing], Callable[[Listing], tuple[float, str]]]]:
        for skill, modes in _places(listing.agent):
            shelf = self._shelves[skill][modes]
            for order in orders:
                if order.lists(listing, skill):
                    yield shelf[order], order.key(skill)


def _places(agent: Agent) -> list[tuple[str, Modes]]:
    reads, writes = agent.input_modes, agent.output_modes
    return [(skill, (reads.get(skill, ()), writes.get(skill, ()))) for skill in agent.skills]


def _specialties(agent: Agent) -> list[tuple[tuple[str, str], tuple[float, str]]]:
    claims = agent.specialties.items()
    return [((s, tag), (-claim, agent.agent_id)) for tag, claim in claims for s in agent.skills]
