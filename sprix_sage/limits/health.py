"""Seats and benches: how each agent stands now, as the runs of one router have found it.

Nothing here is learned or saved. Claims are held weakly, so a run that is forgotten frees its own.
The seats of other workers are as a run last saw them in the journal.
"""

import math
import threading
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import chain, count
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary, WeakSet

from ..model.agent import Agent
from ..model.checks import MAX_AMOUNT
from ..model.state import Condition

# A refusal benches an agent this long at first, and twice as long each time up to the second.
FIRST_BACKOFF_MS, LONGEST_BACKOFF_MS = 100.0, 60_000.0
# A bench also ends after this many starts elsewhere, since runs need not share a clock.
_BENCH_STARTS = 50
# A refusal comes quickly, so a probe that is still out after this long has got through.
_PROBE_MS = 1_000.0
# A capacity that refusals have shown may have risen. So it grows by this much with each delivery,
# and is forgotten a minute after the last refusal.
_CAPACITY_GROWTH, _CAPACITY_KEPT_MS = 0.1, 60_000.0
# A run that is this late to look for its seat does not hold up those behind it.
_GRACE_MS = 1_000.0


@dataclass(eq=False)
class Claim:
    """A place in an agent's queue, which becomes a seat."""

    agent_id: str
    expected_ms: float
    since_ms: float
    ticket: int | None = None  # when its step first queued, for this agent or another
    place: int = 0  # in this queue, give or take those ahead that have left
    due_ms: float = math.inf  # when its run will look again
    due_to_start_ms: float = math.inf  # as was first forecast
    key: str | None = None  # of its attempt, once it is a seat


class Occupancy(NamedTuple):
    """The seats that are taken at one agent, and how long each is expected to be, on average."""

    seats: int = 0
    expected_ms: float = 0.0


@dataclass
class _Spell:
    """A stretch of time, cut short by starts elsewhere."""

    until_ms: float = -math.inf
    length_ms: float = 0.0
    until_starts: float = math.inf

    def left_ms(self, now_ms: float, starts: int) -> float:
        self.until_ms = min(self.until_ms, now_ms + self.length_ms)  # for a clock that is behind
        return max(self.until_ms - now_ms, 0.0) if starts < self.until_starts else 0.0


@dataclass
class _Station:
    """One agent."""

    seats: WeakSet[Claim] = field(default_factory=WeakSet)
    queue: WeakKeyDictionary[Claim, None] = field(default_factory=WeakKeyDictionary)
    places: Iterator[int] = field(default_factory=count)
    last_ticket: int = 0
    elsewhere: Occupancy = field(default_factory=Occupancy)  # by other routers of the journal
    capacity: float = math.inf  # as its refusals have shown
    capacity_holds: _Spell = field(default_factory=_Spell)
    bench: _Spell = field(default_factory=_Spell)
    refusals: int = 0  # in a row
    is_down: bool = False  # the last of them found nobody there
    probe: _Spell | None = None  # since then, an attempt has gone to see whether it is back

    def enqueue(self, claim: Claim, ticket: int) -> None:
        """By ticket, so that a step which changes queues cannot be overtaken for ever."""
        behind = []
        if ticket < self.last_ticket:
            behind = [other for other in self.queue if (other.ticket or 0) > ticket]
        claim.ticket, self.last_ticket = ticket, max(ticket, self.last_ticket)
        places = chain([other.place for other in behind], self.places)
        for each, place in zip((claim, *behind), places):
            self.queue.pop(each, None)
            self.queue[each], each.place = None, place

    def catch_up(self, now_ms: float, starts: int) -> None:
        if self.probe and not self.probe.left_ms(now_ms, starts):
            self.is_down, self.probe = False, None
        if not self.capacity_holds.left_ms(now_ms, starts):
            self.capacity = math.inf

    @property
    def taken(self) -> int:
        return len(self.seats) + self.elsewhere.seats

    def room(self, agent: Agent) -> float:
        """One attempt at a time finds out whether an agent that was down is back."""
        room = min(agent.max_concurrent or math.inf, 1.0 if self.is_down else self.capacity)
        return room if room == math.inf else math.floor(room)


class AgentHealth:
    """It is safe from many threads. A copy of a router starts with no traffic."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._stations: dict[str, _Station] = {}
        self._starts, self._tickets = 0, count(1)

    def __reduce__(self) -> tuple[Any, ...]:
        return AgentHealth, ()

    # Seats

    def take(self, claim: Claim, agent: Agent, now_ms: float) -> bool:
        """Seat the claim if its turn has come, and otherwise keep its place in the queue."""
        with self._lock:
            station = self._station(claim.agent_id)
            if self._has_turn(station, claim, agent, now_ms):
                station.queue.pop(claim, None)
                station.seats.add(claim)
                self._starts += 1
                if station.is_down:
                    station.probe = self._spell(_PROBE_MS, now_ms)
                return True
            if claim not in station.queue:
                station.enqueue(claim, claim.ticket or next(self._tickets))
            return False

    def has_turn(self, claim: Claim, agent: Agent, now_ms: float) -> bool:
        with self._lock:
            return self._has_turn(self._station(claim.agent_id), claim, agent, now_ms)

    def _has_turn(self, station: _Station, claim: Claim, agent: Agent, now_ms: float) -> bool:
        station.catch_up(now_ms, self._starts)
        free = station.room(agent) - station.taken
        if free <= 0 or station.bench.left_ms(now_ms, self._starts):
            return False
        for ahead in station.queue if free < math.inf else ():
            if ahead is claim or free <= 0:
                break
            free -= now_ms <= ahead.due_ms + _GRACE_MS
        return free > 0

    def adopt(self, claim: Claim) -> Claim:
        """The seat of a restored attempt: the one that it still has here, or else a new one."""
        with self._lock:
            seats = self._station(claim.agent_id).seats
            claim = next((seat for seat in seats if seat.key == claim.key), claim)
            seats.add(claim)
            return claim

    def release(self, claim: Claim) -> None:
        with self._lock:
            if station := self._stations.get(claim.agent_id):
                station.seats.discard(claim)
                station.queue.pop(claim, None)

    def see(self, everywhere: Mapping[str, Occupancy]) -> None:
        """Take the journal's count of each agent's seats, which includes this router's own."""
        with self._lock:
            for agent_id in self._stations.keys() | everywhere.keys():
                station = self._station(agent_id)
                seats, expected_ms = everywhere.get(agent_id, Occupancy())
                own = sum(claim.key is not None for claim in station.seats)
                station.elsewhere = Occupancy(max(seats - own, 0), expected_ms)

    # What attempts show

    def delivered(self, agent_id: str, now_ms: float) -> None:
        with self._lock:
            station = self._station(agent_id)
            station.capacity += _CAPACITY_GROWTH
            if station.is_down or not station.bench.left_ms(now_ms, self._starts):
                station.bench, station.refusals, station.is_down = _Spell(), 0, False

    def refused(
        self, agent_id: str, is_down: bool, retry_after_ms: float | None, now_ms: float
    ) -> None:
        """The agent was busy, or could not be reached. Its claim has been released."""
        with self._lock:
            station = self._station(agent_id)
            station.catch_up(now_ms, self._starts)
            station.is_down, station.probe = is_down, None
            if not is_down:
                station.capacity = min(station.capacity, max(station.taken, 1))
                station.capacity_holds = _Spell(now_ms + _CAPACITY_KEPT_MS, _CAPACITY_KEPT_MS)
            left_ms = station.bench.left_ms(now_ms, self._starts)
            station.refusals += not left_ms  # attempts that are refused together count as one
            length_ms = backoff_ms(station.refusals) if retry_after_ms is None else retry_after_ms
            station.bench = self._spell(min(max(length_ms, left_ms), LONGEST_BACKOFF_MS), now_ms)

    def _spell(self, length_ms: float, now_ms: float) -> _Spell:
        return _Spell(now_ms + length_ms, length_ms, self._starts + _BENCH_STARTS)

    # Reading

    def condition(self, agent: Agent, own: Collection[Claim], now_ms: float) -> Condition:
        """How the agent stands for the run that has these claims on it."""
        with self._lock:
            return self._condition(self._station(agent.agent_id), agent, own, now_ms)

    def conditions(
        self, agents: Mapping[str, Agent], own: Mapping[str, Collection[Claim]], now_ms: float
    ) -> dict[str, Condition]:
        """The same for every agent that is not at rest."""
        found = {}
        with self._lock:
            for agent_id, station in list(self._stations.items()):
                agent, is_in_use = agents.get(agent_id), station.taken or station.queue
                if agent and (is_in_use or station.refusals):
                    found[agent_id] = self._condition(station, agent, own.get(agent_id, ()), now_ms)
                elif not is_in_use:
                    del self._stations[agent_id]
        return found

    def _condition(
        self, station: _Station, agent: Agent, own: Collection[Claim], now_ms: float
    ) -> Condition:
        station.catch_up(now_ms, self._starts)
        wait_ms, health = station.bench.left_ms(now_ms, self._starts), 1.0
        if wait_ms and station.is_down:
            health = 0.5**station.refusals
        elif wait_ms:  # the longer it stays busy, the likelier that its quota is spent
            health = 1.0 - backoff_ms(station.refusals - 1) / LONGEST_BACKOFF_MS

        ahead, head = len(station.queue), next(iter(station.queue), None)
        for claim in own:
            if head and claim in station.queue:
                ahead = min(ahead, claim.place - head.place)
        load = ahead + station.taken - sum(claim in station.seats for claim in own)
        room = station.room(agent)
        if (must_end := load + 1 - room) > 0:
            claims = list(station.seats) or list(filter(None, [head]))
            usual_ms = sum(claim.expected_ms for claim in claims) / max(len(claims), 1)
            usual_ms = station.elsewhere.expected_ms if station.elsewhere.seats else usual_ms
            wait_ms += (must_end - 0.5) * max(usual_ms, 1.0) / room
        return Condition(health, min(wait_ms, MAX_AMOUNT), load, occupancy=min(load / room, 1.0))

    def _station(self, agent_id: str) -> _Station:
        if agent_id not in self._stations:
            self._stations[agent_id] = _Station()
        return self._stations[agent_id]


def backoff_ms(refusals: int) -> float:
    doublings = min(refusals - 1, math.ceil(math.log2(LONGEST_BACKOFF_MS / FIRST_BACKOFF_MS)))
    return min(FIRST_BACKOFF_MS * math.pow(2.0, doublings), LONGEST_BACKOFF_MS)
